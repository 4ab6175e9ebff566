"""Labels: telling a column of them from numbers with a few bad cells, and spelling each in one way."""

import unicodedata
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.files.reading import dates, numerals

_TRUTHS = {"true": "True", "false": "False"}
_MOST_WATCHED = 10_000
_VALUE = f"{numerals.NUMBER}|{dates.DATE}|{dates.CLOCK}"
#: A number with something around it, such as "<0.1", "$5", "12 %" or "3.3 V".
_DECORATED = rf"[<>≤≥~≈$€£¥(-]{{0,2}} ?(?:{numerals.NUMBER}) ?[^\d\s]{{0,6}}"
_ORDINAL = r"\d+(?:st|nd|rd|th)"


def respelled(cells: pa.Array) -> pa.Array:
    """Return labels as they read whatever wrote them, with null for an empty cell."""
    encoded = pc.if_else(pc.equal(cells, ""), None, cells).dictionary_encode()
    labels = [_spelling(label) for label in encoded.dictionary.to_pylist()]
    return pa.array(labels, pa.string()).take(encoded.indices)


class Census:
    """How often each text has been seen in a column that may hold labels or numbers.

    If it is `wary`, text such as "<0.1" counts as a number gone wrong, and not as a label.
    """

    def __init__(self, wary: bool) -> None:
        self.counts: Counter[str] = Counter()
        self._pattern = f"{_VALUE}|{_DECORATED}" if wary else _VALUE

    def shows_labels(self, cells: pa.Array) -> bool:
        """Count more cells, and tell whether words now outnumber numbers, both in cells and in kinds."""
        if not self.counts and pc.all(numerals.matching(cells[:1000], _VALUE)).as_py():
            return False
        if len(self.counts) < _MOST_WATCHED:
            texts, counts = cells.drop_null().value_counts()[:_MOST_WATCHED].flatten()
            self.counts.update(dict(zip(texts.to_pylist(), counts.to_pylist(), strict=True)))
        texts = pa.array(list(self.counts), pa.string())
        are_numbers = pc.and_not(numerals.matching(texts, self._pattern), numerals.matching(texts, _ORDINAL))
        numbers = [self.counts[text] for text in texts.filter(are_numbers).to_pylist()]
        return 2 * len(numbers) < len(self.counts) and 2 * sum(numbers) < self.counts.total()

    def near_twins(self) -> tuple[str, str] | None:
        """Return two labels that differ only as "North" and "north." do, the rarer first."""
        usual: dict[str, str] = {}
        for text, _ in self.counts.most_common():
            label = _spelling(text)
            other = usual.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
            if other != label:
                return label, other
        return None


def _spelling(label: str) -> str:
    return _TRUTHS.get(label.lower()) or unicodedata.normalize("NFC", label)
