"""Numbers as people write them: either decimal mark, grouped digits, a typographic minus."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.files.reading.cells import Cells, matching

OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \u00a0\u2009\u202f'\u2019"


def _pattern(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]}{_SPACES}]\d{{3}})+"
    return rf"[-+−–]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+|[dD][-+]\d+)?"


# Python's re and Arrow's RE2 both read these patterns.
_PATTERNS = {mark: _pattern(mark) for mark in OTHER_MARK}
_INFINITY = r"[-+]?(?i:inf|infinity)"
NUMBER = "|".join([*_PATTERNS.values(), _INFINITY])
#: A number that is a thousand times larger if its mark is not the decimal mark.
TWO_WAY = r"[-+−–]?[1-9]\d{0,2}[.,]\d{3}"


class Conventions:
    """What a file has shown of its decimal mark, for the sake of columns that show nothing themselves.

    `sample` holds the cells of the first rows, in all columns, wanted or not.
    """

    def __init__(self, separator: str | None = None, sample: Iterable[str] = ()) -> None:
        self.separator = separator
        self._in_sample = set(marks_shown(sample))
        self._in_columns: set[str] = set()

    @property
    def implies_point(self) -> bool:
        """Whether a point can be expected in a column that has had only whole numbers."""
        return self.separator == "," and "," not in self._in_sample | self._in_columns

    def mark_of(self, cells: Cells) -> str | None:
        """Return the decimal mark of a column, or None if these cells read the same with either."""
        if mark := _own_mark(cells.array):
            self._in_columns.add(mark)
            return mark
        seen = [mark for mark in ".," if pc.match_substring(cells.array, mark).true_count]
        if not seen or not (unclear := matching(cells.array, TWO_WAY)).true_count:
            return None
        if len(seen) == 1 and (mark := self._inferred(seen[0], cells.array)):
            return mark
        cells.doubt(
            unclear, "may be in units or in thousands", "Say which is the decimal mark", "decimal", ",."
        )

    def _inferred(self, seen: str, cells: pa.Array) -> str | None:
        """Return the decimal mark of cells such as 1,234 whose own mark is `seen`, or None if in doubt."""
        if self._in_columns:
            return min(self._in_columns) if len(self._in_columns) == 1 else None
        if self._in_sample == {seen}:
            return seen
        # A column that is not read may hold versions or times, so it alone never makes 1,234 a thousand.
        if seen == ",":
            return "." if self.separator == "," and self._in_sample == {"."} else None
        beside_hundreds = self.separator == "\t" and matching(cells, r"-?[1-9]\d\d").true_count
        return None if self._in_sample or self.separator == ";" or beside_hundreds else "."


def marks_shown(cells: Iterable[str]) -> list[str]:
    """Return the decimal mark of each cell that can be read in one way only."""
    readers = {mark: re.compile(pattern).fullmatch for mark, pattern in _PATTERNS.items()}
    readings = ([mark for mark, reads in readers.items() if reads(cell)] for cell in cells)
    return [marks[0] for marks in readings if len(marks) == 1]


def plain_numbers(cells: pa.Array, mark: str) -> pa.Array | None:
    """Return the cells as floats if they need no more than a change of decimal mark, and else None."""
    if mark == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def spelled_numbers(cells: pa.Array, mark: str) -> pa.Array:
    """Return the cells as floats, with null for each that is not a number."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # Full-width digits. Normalising every cell would turn 10² into 102.
        cells = pc.if_else(matching(cells, "[ -~\uff0b-\uff19]+"), pc.utf8_normalize(cells, "NFKC"), cells)
    cells = pc.if_else(matching(cells, f"{_PATTERNS[mark]}|{_INFINITY}"), cells, None)
    for old, new in ((f"[{OTHER_MARK[mark]}{_SPACES}]", ""), ("[−–]", "-"), ("[dD]", "e"), (",", ".")):
        cells = pc.replace_substring_regex(cells, old, new)
    return cells.cast(pa.float64())


def _own_mark(cells: pa.Array) -> str | None:
    """Return the decimal mark that most of a column's cells show, or None if no cell shows one."""
    shown = marks_shown(cells[:100].drop_null().to_pylist())
    if not shown:
        marked = cells.filter(pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ",")))
        shown = marks_shown(marked.filter(pc.invert(matching(marked, TWO_WAY)))[:100].to_pylist())
    return max(".,", key=shown.count) if shown else None
