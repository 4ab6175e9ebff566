"""Numbers as people write them: either decimal mark, grouped digits, a typographic minus."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

#: What a column of numbers or dates may hold for "no value".
MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "NaT", "null", "NULL", "None")
_OTHER = {".": ",", ",": "."}
_SPACES = " \u00a0\u2009\u202f'\u2019"


def _pattern(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_SPACES}]\d{{3}})+"
    return rf"[-+−–]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+|[dD][-+]\d+)?"


# Python's re and Arrow's RE2 both read these patterns.
_PATTERNS = {mark: _pattern(mark) for mark in _OTHER}
_INFINITY = r"[-+]?(?i:inf|infinity)"
NUMBER = "|".join([*_PATTERNS.values(), _INFINITY])
#: A number that is a thousand times larger if its mark is not the decimal mark.
TWO_WAY = r"[-+−–]?[1-9]\d{0,2}[.,]\d{3}"


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    """Tell for each cell whether all of it matches a pattern."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def marks_shown(cells: Iterable[str]) -> list[str]:
    """Return the decimal mark of each cell that can be read in one way only."""
    readers = {mark: re.compile(pattern).fullmatch for mark, pattern in _PATTERNS.items()}
    readings = ([mark for mark, reads in readers.items() if reads(cell)] for cell in cells)
    return [marks[0] for marks in readings if len(marks) == 1]


def own_mark(cells: pa.Array) -> str | None:
    """Return the decimal mark that most of a column's cells show, or None if no cell shows one."""
    if shown := marks_shown(cells[:100].drop_null().to_pylist()):
        return max(".,", key=shown.count)
    marked = cells.filter(pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ",")))
    shown = marks_shown(marked.filter(pc.invert(matching(marked, TWO_WAY)))[:100].to_pylist())
    return max(".,", key=shown.count) if shown else None


def plain_numbers(cells: pa.Array, mark: str) -> pa.Array | None:
    """Return the cells as floats if they need no more than a change of decimal mark, and else None."""
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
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
    for old, new in ((f"[{_OTHER[mark]}{_SPACES}]", ""), ("[−–]", "-"), ("[dD]", "e"), (",", ".")):
        cells = pc.replace_substring_regex(cells, old, new)
    return cells.cast(pa.float64())
