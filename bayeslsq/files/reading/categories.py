"""Labels: telling a column of them from numbers with a few bad cells, and spelling each in one way."""

import unicodedata
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.errors import option
from bayeslsq.files.reading.cells import MISSING, Cells, matching, quoted, spelt
from bayeslsq.files.reading.dates import STOPWATCH
from bayeslsq.files.reading.markers import without
from bayeslsq.files.reading.numerals import NUMBER
from bayeslsq.files.reading.row import VALUE

TRUTH = "(?i:true|false)"
_TRUTHS = {"true": "True", "false": "False"}
_MOST_WATCHED = 10_000
_MAY_BE_MISSING = pa.array([text for text in MISSING if text not in ("", "None")])
#: A number with something around it, such as "<0.1", "$5", "12 %" or "3.3 V".
_DECORATED = rf"[<>≤≥~≈$€£¥(-]{{0,2}} ?(?:{NUMBER}) ?[^\d\s]{{0,6}}"
_ORDINAL = r"\d+(?:st|nd|rd|th)"


def respelled(cells: Cells) -> Cells:
    """Return labels as they read whatever wrote them, with null for an empty cell."""
    labels = cells.holding(spelt(without(cells.array, [""]), _spelling))
    if (garbled := pc.match_substring(labels.array, "\ufffd")).true_count:
        remedy = "Name the file's encoding, as in ", option("encoding", "cp1252"), "."
        labels.refuse(garbled, "cannot be decoded", *remedy)
    return labels


class Census:
    """How often each text has been seen in a column that may hold labels or numbers.

    If it is `wary`, text such as "<0.1" counts as a number gone wrong, and not as a label.
    """

    def __init__(self, wary: bool) -> None:
        self.counts: Counter[str] = Counter()
        self._pattern = f"{VALUE}|{_DECORATED}|{STOPWATCH}" if wary else VALUE

    def shows_labels(self, cells: pa.Array) -> bool:
        """Count more cells, and tell whether words now outnumber numbers, both in cells and in kinds."""
        if not self.counts and pc.all(matching(cells[:1000], f"{VALUE}|{TRUTH}")).as_py():
            return False
        if len(self.counts) < _MOST_WATCHED:
            texts, counts = cells.drop_null().value_counts()[:_MOST_WATCHED].flatten()
            self.counts.update(dict(zip(texts.to_pylist(), counts.to_pylist(), strict=True)))
        texts = pa.array(list(self.counts), pa.string())
        are_numbers = pc.and_not(matching(texts, self._pattern), matching(texts, _ORDINAL))
        numbers = [self.counts[text] for text in texts.filter(are_numbers).to_pylist()]
        return 2 * len(numbers) < len(self.counts) and 2 * sum(numbers) < self.counts.total()

    def refuse_slips(self, labels: Cells, name: str) -> None:
        """Refuse a label that may be a missing value, or a slip for another."""
        declare = f"write C({name}) in the formula."
        if (doubtful := pc.is_in(labels.array, _MAY_BE_MISSING)).true_count:
            na = option("na", labels.array.filter(doubtful)[0].as_py())
            remedy = "If it is missing, pass ", na, f". If it is a label, {declare}"
            labels.refuse(doubtful, "may be a label or a missing value", *remedy)
        if twins := self._near_twins():
            here, other = twins if pc.equal(labels.array, twins[0]).true_count else twins[::-1]
            advice = f"Spell them alike or, if they are two categories, {declare}"
            labels.refuse(pc.equal(labels.array, here), f"is nearly the same as {quoted(other)}", advice)

    def _near_twins(self) -> tuple[str, str] | None:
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
