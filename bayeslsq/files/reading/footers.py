"""Find a row of statistics in a table's last rows, which would be fitted as one more reading.

Such a row gives itself away by its label, or by its numbers. Where it could well be a reading, it is kept.
"""

import math
import re
from collections import deque
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.errors import DataError, Line, option
from bayeslsq.files.reading.cells import MISSING, quoted
from bayeslsq.files.reading.row import Row, is_value

#: How many of a table's last rows are searched for a label, and how many for totals and means.
TAIL, _LAST_ROWS = 50, 5

_TOTAL = r"(?:grand |sub)?totals?|sum|mean|average|avg|summe|gesamt|mittelwert|totale|somme|合計|合计"
_STATISTIC = (
    rf"{_TOTAL}|(?:std?|standard)\.? ?(?:dev(?:iation)?|err(?:or)?)|std$|s\.?d|sem|variance|uncertainty"
    r"|median|min(?:imum)?|max(?:imum)?|range|slope|gradient|intercept|r\^?[2²]"
)
_TRIMMINGS = r"\.? ?(?:[(\[].*[)\]])? ?[:=]?"
_is_total = re.compile(f"(?i:{_TOTAL}){_TRIMMINGS}").fullmatch
_is_statistic = re.compile(f"(?i:{_STATISTIC}){_TRIMMINGS}").fullmatch
_names_statistic = re.compile(rf"(?i:^(?:{_STATISTIC})|\b(?:{_TOTAL}))\b").search
#: A number, or a sample's name such as "5b" or "Run 6".
_is_numbered = re.compile(r"\d.*|.*\d\w?").fullmatch


class Ending(NamedTuple):
    """The last rows of a table, the blank lines among them, and the table's columns."""

    rows: Sequence[Row]
    blank_lines: Collection[int]
    span: range

    def is_apart(self, at: int) -> bool:
        """Tell whether a row follows a blank line, in a table that is not double-spaced."""
        return at > 1 and self._follows_blank(at) and not self._follows_blank(at - 1)

    def _follows_blank(self, at: int) -> bool:
        return any(self.rows[at - 1].line < line < self.rows[at].line for line in self.blank_lines)


class Match(NamedTuple):
    """How a number agrees with the sum or the mean of those above it."""

    #: Whether a reading would hardly ever do so, which settles the matter.
    is_conclusive: bool
    #: Whether it agrees to the last digit, and does not simply repeat or continue the numbers before it.
    is_exact: bool
    #: Whether the column has enough digits for that to be more than luck.
    is_fine: bool
    #: The numbers, shifted and scaled, so that columns on one exact line count as one piece of
    #: evidence. It is None for a mean that an experimenter may have chosen, which is no evidence at all.
    pattern: tuple[float, ...] | None


class Tally:
    """The sum and the count of one column's numbers so far, and the last few of them.

    A number that the user has called `real` is never a sum or a mean.
    """

    def __init__(self, position: int, real: Collection[float]) -> None:
        self.position, self._real = position, real
        self._total, self.count = 0.0, 0
        self._last: deque[tuple[int, float | None]] = deque(maxlen=TAIL)

    def add(self, values: pa.Array, lines: Sequence[int]) -> None:
        """Take in the next cells, if they are numbers."""
        if pa.types.is_floating(values.type):
            self._total += pc.sum(values, min_count=0).as_py()
            self.count += len(values) - values.null_count
            self._last.extend(zip(lines[-TAIL:], values[-TAIL:].to_pylist(), strict=True))

    def numbers(self) -> dict[int, float]:
        """Return the last numbers, by line."""
        return {line: number for line, number in self._last if number is not None}

    def compare(self, line: int, is_marked: bool) -> Match | None:
        """Tell how a line's number agrees with the sum or the mean of those above it, if it does."""
        numbers = self.numbers()
        above = [number for at, number in numbers.items() if at < line]
        value, rest = numbers.get(line), list(numbers.values())[len(above) :]
        if value is None or value in self._real or len(above) < 3 or not math.isfinite(self._total):
            return None
        total, count = self._total - sum(rest), self.count - len(rest)
        usual_step, spread = min(map(_last_place, above)), max(above) - min(above)
        step = min(_last_place(value), usual_step)
        rounding = step / 2 + 1e-12 * abs(value)
        # A spreadsheet adds up the digits that it does not show, too. Whole numbers seldom hide any.
        hidden = step * math.sqrt(count) if step < 1 else 0.0
        goes_on = min(abs(value - above[-1]), abs(value - 2 * above[-1] + above[-2])) <= rounding
        pattern = tuple(round(abs(number - above[0]) / (spread or 1), 9) for number in (*above, value))
        if (miss := abs(value - total / count)) <= rounding + hidden / count:
            # A designed series often ends at its centre or at an earlier level. The response there is
            # near its own centre, and equals its mean as often as the noise is within one last digit.
            off_centre, is_fine = abs(value - min(above) - spread / 2), spread > 20 * step
            has_more_digits = (step < usual_step or spread > 1e6 * step) and off_centre > 1e-4 * spread
            is_noisy = spread > 100 * step and off_centre > 0.02 * spread and value not in above
            is_conclusive = has_more_digits or (is_marked and is_fine)
            evidence = pattern if is_noisy else None
            return Match(is_conclusive, miss <= rounding and not goes_on, is_fine, evidence)
        if (miss := abs(value - total)) <= rounding + hidden:
            # Designed series end with their own sum: 1.5 times the largest in 0, 1, 2, 3, and 2.5 times in
            # 10, 20, 30, 40, 100. A response in proportion does nearly the same.
            is_conclusive = abs(total) - hidden > (1.75 if is_marked else 2.75) * max(map(abs, above))
            return Match(is_conclusive, miss <= rounding and not goes_on, abs(total) > 20 * step, pattern)
        return None


def refuse_labelled(ending: Ending) -> None:
    """Refuse a row whose label, by its word or by its place, is not that of a reading."""
    for at, row in list(enumerate(ending.rows))[-TAIL:]:
        for place, cell in enumerate(row.cells[: ending.span.stop + 1]):
            if _is_text(cell) and _is_footer_label(ending, at, place):
                raise DataError(
                    "Line ",
                    Line(row.line),
                    f" is marked {quoted(cell)}, so it seems to sum up the other rows. Remove "
                    "every such row, or put '# ' before it. If it is a reading, label it as the others are.",
                )


def refuse_totals(ending: Ending, tallies: Sequence[Tally]) -> None:
    """Refuse a row in which every number is the sum or the mean of those above, unless chance explains it."""
    tallies = [tally for tally in tallies if tally.count]
    for at, row in list(enumerate(ending.rows))[-_LAST_ROWS:]:
        is_last = row is ending.rows[-1] and not _has_next_number(ending, at, tallies)
        is_marked = _has_odd_label(ending, at) or (is_last and ending.is_apart(at))
        matches = [match for tally in tallies if (match := tally.compare(row.line, is_marked))]
        is_conclusive = any(match.is_conclusive for match in matches) or (is_last and _agree(matches))
        if is_conclusive and len(matches) == len(tallies):
            raise DataError(
                "Line ",
                Line(row.line),
                " seems to sum up the other rows, because it holds their totals or means. "
                "Remove it, or put '# ' before it. If it is a reading, pass ",
                option("real", repr(tallies[-1].numbers()[row.line]).removesuffix(".0")),
                ".",
            )


def _agree(matches: Sequence[Match]) -> bool:
    """Tell whether all columns match to the last digit, and two of them are separate evidence."""
    is_exact = all(match.is_exact for match in matches) and any(match.is_fine for match in matches)
    return is_exact and len({match.pattern for match in matches} - {None}) > 1


def _has_next_number(ending: Ending, at: int, tallies: Sequence[Tally]) -> bool:
    """Tell whether a first column that is not fitted counts the rows, and counts this one too."""
    if any(tally.position == ending.span.start for tally in tallies):
        return False
    rows = ending.rows[max(at - 1, 0) : at + 1]
    counts = [re.findall(r"\d{1,9}", row.cell(ending.span.start)) for row in rows]
    return len(counts) == 2 and all(counts) and int(counts[1][-1]) == int(counts[0][-1]) + 1


def _is_footer_label(ending: Ending, at: int, place: int) -> bool:
    span, column = ending.span, [row.cell(place) for row in ending.rows]
    label, above = column[at], column[:at]
    if place not in span:
        beside = "" if place + 1 in span else ending.rows[at].cell(place + 1)
        if any(map(is_value, [beside, *column[at + 1 : at + 2]])):
            return False  # A note with a number of its own says nothing of this row.
    words, numbers = sum(map(_is_text, above)), sum(bool(is_value(cell)) for cell in above)
    if numbers > words or (at > 0 and place < span.start and not words):
        is_stranger = ending.is_apart(at) and not words and not _is_numbered(label)
        return is_stranger or bool(_names_statistic(label))
    # Among names and remarks, "slope" may be a site, "average" a grade, and a repeated word a category.
    if at < 2 or column.count(label) > 1 or (label.lower() == "average" and place > span.start):
        return False
    return bool(_is_statistic(label) if ending.is_apart(at) else _is_total(label))


def _has_odd_label(ending: Ending, at: int) -> bool:
    """Tell whether a row's first cell, or one in the margin, is empty or a word, unlike all those above."""
    for place in range(ending.span.start + 1):
        cells = [row.cell(place) for row in ending.rows[: at + 1]]
        *usual, own = [(bool(cell), bool(_is_numbered(cell))) for cell in cells]
        if own not in usual and not _is_numbered(cells[-1]):
            return True
    return False


def _is_text(cell: str) -> bool:
    return cell not in MISSING and not is_value(cell) and any(map(str.isalpha, cell))


def _last_place(value: float) -> float:
    """Return the worth of a number's last digit: 0.01 for 2.06, and 1 for 200."""
    return 10.0 ** min(int(Decimal(f"{value:.12g}").as_tuple().exponent), 0)
