"""Find a row of statistics below a table, which would be fitted as one more reading.

Such a row gives itself away by its label, or by its numbers.
"""

import math
import re
from collections import deque
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.errors import DataError
from bayeslsq.files.reading.cells import MISSING, quoted
from bayeslsq.files.reading.row import Row, is_value
from bayeslsq.kernels import Array

#: How many of a table's last rows are looked at.
TAIL = 50
#: How many rows a footer may have if no blank line sets it off, and how many if it looks like the readings.
_FOOTER_ROWS, _PLAIN_FOOTER_ROWS = 5, 3
#: How seldom a reading may match the totals by chance, for a match to be taken for a footer. A row that looks
#: unlike the others needs less proof.
_RARE, _UNLIKELY = 1e-4, 0.05

_is_total = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|mean|average|avg\.?|summe|gesamt|mittelwert|totale|somme|合計|合计) ?:?",
    re.IGNORECASE,
).fullmatch
#: These may also name a sample or a site, so the word alone is not enough.
_is_statistic = re.compile(
    r"(?:(?:std?|standard)\.? ?(?:dev(?:iation)?|err(?:or)?)|std|sd|sem|variance|median|min(?:imum)?"
    r"|max(?:imum)?|slope|gradient|intercept|r\^?[2²])\.? ?:?",
    re.IGNORECASE,
).fullmatch
#: A sample's name, such as "5b" or "Run 6".
_is_numbered = re.compile(r"\d.*|.*\d\w?").fullmatch


class Ending(NamedTuple):
    """The last rows of a table, the blank lines among them, and the table's header and columns."""

    rows: Sequence[Row]
    blank_lines: Collection[int]
    header: Row
    span: range

    def follows_blank(self, at: int) -> bool:
        """Tell whether a blank line parts a row from the one before."""
        return at > 0 and any(self.rows[at - 1].line < line < self.rows[at].line for line in self.blank_lines)

    def is_apart(self, at: int) -> bool:
        """Tell whether a row follows a blank line, in a table that is not double-spaced."""
        return at > 1 and self.follows_blank(at) and not self.follows_blank(at - 1)


class _Match(NamedTuple):
    """How a value compares with the sum and the mean of those above it."""

    #: How often a reading would come as close to one of them, or infinity if it is close to neither.
    chance: float
    has_more_digits: bool
    rows_above: int


class Tally:
    """The sum of one column's numbers so far, and the last few of them."""

    def __init__(self) -> None:
        self._total, self._count = 0.0, 0
        self._last: deque[tuple[int, float | None]] = deque(maxlen=TAIL)

    def add(self, values: pa.Array, lines: Sequence[int]) -> None:
        """Take in the next cells, if they are numbers."""
        if pa.types.is_floating(values.type):
            self._total += pc.sum(values, min_count=0).as_py()
            self._count += len(values) - values.null_count
            self._last.extend(zip(lines[-TAIL:], values[-TAIL:].to_pylist(), strict=True))

    def match(self, line: int) -> _Match | None:
        """Compare a line's number with the sum and the mean of those above it, if there are enough."""
        numbers = {at: number for at, number in self._last if number is not None}
        above = [number for at, number in numbers.items() if at < line]
        if line not in numbers or len(above) < 3 or not math.isfinite(self._total):
            return None
        value, rest = numbers[line], list(numbers.values())[len(above) :]
        total, count = self._total - sum(rest), self._count - len(rest)
        own_step, usual_step = _last_place(value), min(map(_last_place, above))
        step = min(own_step, usual_step)
        # A spreadsheet adds up the digits that it does not show, too. Whole numbers seldom hide any.
        hidden = 2 * usual_step * math.sqrt(count) if usual_step < 1 else 0.0
        for statistic, width in ((total / count, step + hidden / count), (total, step + hidden)):
            if abs(value - statistic) <= width / 2 + 1e-12 * abs(value):
                return _Match(_chance(value, width, np.array(above)), own_step < usual_step, count)
        return _Match(math.inf, False, count)


def refuse_labelled(ending: Ending) -> None:
    """Refuse a row whose label, by its word or by its place, is not that of a reading."""
    for at, row in list(enumerate(ending.rows))[-TAIL:]:
        place = next((place for place, cell in enumerate(row.cells) if _is_text(cell)), None)
        if place is not None and _is_footer_label(ending, at, place):
            raise DataError(
                f"Line {row.line} is marked {quoted(row.cells[place])}, so it seems to sum up the other "
                "rows. Remove it, or put '# ' before it. If it is a reading, label it as the others are."
            )


def refuse_totals(ending: Ending, tallies: Sequence[Tally]) -> None:
    """Refuse a row in which every number is the sum or the mean of those above it, beyond chance."""
    for at in range(len(ending.rows))[-_FOOTER_ROWS:]:
        if _holds_totals(ending, at, tallies):
            raise DataError(
                f"Line {ending.rows[at].line} seems to sum up the other rows, because it holds their totals "
                "or means. Remove it, or put '# ' before it. If it is a reading, move it to the top."
            )


def _holds_totals(ending: Ending, at: int, tallies: Sequence[Tally]) -> bool:
    matches = [match for tally in tallies if (match := tally.match(ending.rows[at].line))]
    if not matches or any(match.chance == math.inf for match in matches):
        return False
    # Columns go together, so the agreement of all may be no rarer than that of one.
    best = min(matches)
    if _looks_odd(ending, at):
        return best.chance < _UNLIKELY
    if at < len(ending.rows) - _PLAIN_FOOTER_ROWS:
        return False
    if any(match.has_more_digits for match in matches):
        return best.chance < _UNLIKELY
    # In 0, 1, 2, 3 the last is the sum of three, and so it is in every multiple of that column.
    return best.chance < _RARE and best.rows_above > 3


def _is_footer_label(ending: Ending, at: int, place: int) -> bool:
    row = ending.rows[at]
    if place > ending.span.stop and is_value(row.cell(place + 1)):
        return False  # A label with a number of its own, beside the table, says nothing of this row.
    column = [other.cell(place) for other in ending.rows]
    label, above, others = column[at], column[:at], column[:at] + column[at + 1 :]
    # A label stands where the readings have a number, or in the margin. A remark has its own column.
    is_in_margin = place < ending.span.start and not ending.header.cell(place)
    is_misplaced = not any(map(_is_text, above)) and (is_in_margin or any(map(is_value, above)))
    if is_misplaced and ending.is_apart(at) and not _is_numbered(label):
        return True
    if at < len(column) - _FOOTER_ROWS or label in others:
        return False
    if _is_total(label):
        # "average" may be a grade or a remark, but not in the first column, or in one of numbers.
        return place == 0 or "total" in label.lower() or not any(cell[:1].isalpha() for cell in others)
    return bool(_is_statistic(label)) and (is_misplaced or ending.is_apart(at))


def _looks_odd(ending: Ending, at: int) -> bool:
    """Tell whether a row stands apart, or lacks a value or a label where all the rows above have one."""
    row, above = ending.rows[at], ending.rows[:at]
    return ending.is_apart(at) or any(
        not holds(row.cell(place)) and all(holds(other.cell(place)) for other in above)
        for place in ending.span
        for holds in (is_value, bool)
    )


def _is_text(cell: str) -> bool:
    return cell not in MISSING and not is_value(cell) and any(map(str.isalpha, cell))


def _last_place(value: float) -> float:
    """Return the worth of a number's last digit: 0.01 for 2.06, and 1 for 200."""
    return 10.0 ** min(int(Decimal(f"{value:.12g}").as_tuple().exponent), 0)


def _chance(value: float, width: float, readings: Array) -> float:
    """Return roughly how often one more such reading would fall in an interval of `width` at `value`."""
    with np.errstate(all="ignore"):
        spread = np.hypot(readings.std(ddof=1), width)
        density = np.exp(-(((value - readings.mean()) / spread) ** 2) / 2) / (spread * math.sqrt(math.tau))
    return float(width * density)
