"""Turn raw cells into numbers, dates or labels, in the same way for every block of a file."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.errors import DataError
from bayeslsq.files.reading import dates, numerals
from bayeslsq.files.reading.headings import DATES, Found, is_unit
from bayeslsq.files.reading.labels import Census, respelled
from bayeslsq.files.reading.numerals import MISSING, matching
from bayeslsq.files.reading.request import AmbiguityError, Kind, Request, option, quoted

#: Taken off both ends of every cell. Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
PADDING = " \t\r\n\0\x1a\u00a0\u3000\u200b\ufeff"
_MAY_BE_MISSING = pa.array([text for text in MISSING if text not in ("", "None")])


class Block(NamedTuple):
    """Some rows: their line numbers, and an array for each column."""

    lines: Sequence[int]
    cells: list[pa.Array]


def joined_lines(blocks: Sequence[Block]) -> Any:
    """Return the line numbers of several blocks: a range, unless some line between them is not data."""
    spans = [block.lines for block in blocks]
    if not spans or sum(map(len, spans)) == spans[-1][-1] + 1 - spans[0][0]:
        return range(spans[0][0], spans[-1][-1] + 1) if spans else range(0)
    return np.concatenate(
        [np.arange(span.start, span.stop) if isinstance(span, range) else span for span in spans]
    )


class Conventions:
    """What a file has shown of its decimal mark, for the sake of columns that show nothing themselves."""

    def __init__(self, separator: str | None = None, sample: Iterable[str] = ()) -> None:
        self.separator = separator
        self.in_sample = set(numerals.marks_shown(sample))
        self.in_columns: set[str] = set()

    @property
    def implies_point(self) -> bool:
        return self.separator == "," and "," not in self.in_sample | self.in_columns

    def mark(self, seen: str, cells: pa.Array) -> str | None:
        """Return the decimal mark of cells such as 1,234 whose own mark is `seen`, or None if in doubt."""
        if self.in_columns:
            return min(self.in_columns) if len(self.in_columns) == 1 else None
        if self.in_sample == {seen}:
            return seen
        # A column that is not read may hold versions or times, so it alone never makes 1,234 a thousand.
        if seen == ",":
            return "." if self.separator == "," and self.in_sample == {"."} else None
        beside_hundreds = self.separator == "\t" and pc.any(matching(cells, r"-?[1-9]\d\d")).as_py()
        return None if self.in_sample or self.separator == ";" or beside_hundreds else "."


class Column:
    """A column of a file, and what its cells have settled so far.

    Attributes
    ----------
    is_plain : bool
        Whether its last cells were numbers that need no cleaning, so that the parser may convert the next.
    """

    def __init__(self, found: Found, request: Request, conventions: Conventions) -> None:
        self.name, self.kind = found.wanted.name, found.wanted.kind
        self.position, self.heading, self.unit = found.position, found.heading, found.unit
        self.is_plain = False
        self._conventions, self._mark = conventions, request.options.decimal
        self._orders = [request.options.date_order] if request.options.date_order else None
        # Only a formula can be told, by C(...), that a doubtful column holds labels.
        self._is_wary = request.wanted is not None and self.kind is Kind.EITHER
        self._is_presumed = found.wanted.is_presumed
        self._parse: Callable[[pa.Array, Sequence[int]], pa.Array] | None = None
        self._census = Census(self._is_wary)

    def preview(self, sample: list[str]) -> None:
        """Learn from a few cells that the column holds numbers, if their decimal mark is in no doubt."""
        shows_mark = self._conventions.separator == "," or numerals.marks_shown(sample)
        if sample and shows_mark and all(re.fullmatch(numerals.NUMBER, cell) for cell in sample):
            with contextlib.suppress(DataError):
                self.convert(pa.array(sample, pa.string()), range(len(sample)))

    def convert(self, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        """Return floats, moments, durations or labels. A missing value is null."""
        values = self._from_text(cells, lines) if pa.types.is_string(cells.type) else cells
        if values.null_count < len(values):
            self._settle_unit(values, cells, lines)
        return values

    def _from_text(self, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        cells = pc.utf8_trim(cells, PADDING)
        if self.kind is Kind.LABELS:
            return self._labels(cells, lines)
        values = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
        if self.kind is Kind.EITHER and not self._parse and self._names_categories(values):
            return self._labels(cells, lines)
        if values.null_count == len(values) and not self._parse:
            return pa.nulls(len(values))
        self._parse = self._parse or self._parser(values.drop_null()[:100])
        return self._parse(values, lines)

    def _settle_unit(self, values: pa.Array, cells: pa.Array, lines: Sequence[int]) -> None:
        """Dates and times count in seconds, so they must not be mixed with numbers that count in days."""
        is_date = pa.types.is_timestamp(values.type)
        if self.unit == DATES and not is_date:
            remedy = "The model's earlier data had dates there, so write it as one, such as 2021-01-31."
            self._refuse(cells, lines, values.is_valid(), "is not a date", remedy)
        if pa.types.is_temporal(values.type) and self.unit != "s":
            if self.unit and is_unit(self.unit):
                remedy = "Write plain numbers, or take the unit away."
                self._refuse(cells, lines, values.is_valid(), f"counts in seconds, not {self.unit!r}", remedy)
            # Any other unit was a format or a zone, as in "Time (hh:mm)".
            self.unit = DATES if is_date else None

    def _names_categories(self, values: pa.Array) -> bool:
        first_label = next(iter(self._census.counts), None)
        shows_labels = self._census.shows_labels(values)
        if first_label and not shows_labels:
            raise DataError(
                f"The column {self.heading!r} starts with text, such as {quoted(first_label)}, and goes on "
                f"with numbers. Correct those cells.{self._category_hint()}"
            )
        return shows_labels

    def _labels(self, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        labels = respelled(cells)
        if (garbled := pc.match_substring(labels, "\ufffd")).true_count:
            remedy = f"Name the file's encoding, as in {option('encoding', 'cp1252')}."
            self._refuse(labels, lines, garbled, "cannot be decoded", remedy)
        if not self._is_wary:
            return labels
        declare = f"write C({self.name}) in the formula."
        if (doubtful := pc.is_in(labels, _MAY_BE_MISSING)).true_count:
            remedy = f"If it is missing, empty the cell. If it is a label, {declare}"
            self._refuse(labels, lines, doubtful, "may be a label or a missing value", remedy)
        if twins := self._census.near_twins():
            here, other = twins if pc.equal(labels, twins[0]).true_count else twins[::-1]
            remedy = f"Spell them alike or, if they are two categories, {declare}"
            self._refuse(
                labels, lines, pc.equal(labels, here), f"is nearly the same as {quoted(other)}", remedy
            )
        return labels

    def _parser(self, sample: pa.Array) -> Callable[[pa.Array, Sequence[int]], pa.Array]:
        parsers = {
            numerals.NUMBER: self._numbers,
            dates.DATE: self._dates,
            dates.CLOCK: self._durations,
            "(?i:true|false)": self._truths,
        }
        return parsers[max(parsers, key=lambda pattern: matching(sample, pattern).true_count)]

    def _numbers(self, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        has_suffix = bool(self.unit and is_unit(self.unit) and pc.any(pc.ends_with(cells, self.unit)).as_py())
        if has_suffix:
            cells = pc.replace_substring_regex(cells, rf"(\d) ?\Q{self.unit}\E$", r"\1")
        self._mark = self._mark or self._settled_mark(cells, lines)
        values = numerals.plain_numbers(cells, self._mark or ".")
        is_point = self._mark == "." if self._mark else self._conventions.implies_point
        self.is_plain = values is not None and is_point and not has_suffix
        if values is None:
            values = numerals.spelled_numbers(cells, self._mark or ".")
        return self._complete(values, cells, lines, "a number")

    def _settled_mark(self, cells: pa.Array, lines: Sequence[int]) -> str | None:
        if mark := numerals.own_mark(cells):
            self._conventions.in_columns.add(mark)
            return mark
        seen = [mark for mark in ".," if pc.any(pc.match_substring(cells, mark)).as_py()]
        if not seen or not (doubtful := matching(cells, numerals.TWO_WAY)).true_count:
            return None
        if len(seen) == 1 and (mark := self._conventions.mark(seen[0], cells)):
            return mark
        remedy = f"Say which is the decimal mark, with {option('decimal', ',')} or {option('decimal', '.')}."
        self._refuse(cells, lines, doubtful, "may be in units or in thousands", remedy, AmbiguityError)

    def _dates(self, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        if (values := dates.iso_dates(cells)) is not None:
            return values
        readings = dates.readings(cells, self._orders)
        values, *others = readings.values()
        in_order = f" in {self._orders[0]} order" if self._orders and len(self._orders) == 1 else ""
        self._complete(values, cells, lines, f"a date{in_order}")
        self._orders = list(readings)
        for other in others:
            if not values.equals(other):
                choices = " or ".join(option("date_order", order) for order in readings)
                doubtful = pc.not_equal(values, other).fill_null(False)
                remedy = f"Give the order of day, month and year, with {choices}."
                self._refuse(cells, lines, doubtful, "may be more than one date", remedy, AmbiguityError)
        return values

    def _durations(self, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        return self._complete(dates.durations(cells), cells, lines, "a time such as 13:05:30")

    def _truths(self, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        values = pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"])).cast(pa.float64())
        return self._complete(values, cells, lines, "true or false")

    def _complete(self, values: pa.Array, cells: pa.Array, lines: Sequence[int], what: str) -> pa.Array:
        """Return the values, once sure that every cell has given one."""
        if values.null_count == cells.null_count:
            return values
        bad = pc.and_(values.is_null(), cells.is_valid())
        remedy = f"Correct it, or empty the cell to mark the value as missing.{self._category_hint()}"
        if what == "a number" and self._mark and matching(cells.filter(bad)[:1], numerals.NUMBER).true_count:
            what += f" with {self._mark!r} as its decimal mark"
            remedy = f"Correct it, or pass {option('decimal', ',' if self._mark == '.' else '.')}."
        self._refuse(cells, lines, bad, f"is not {what}", remedy)

    def _category_hint(self) -> str:
        if self._is_presumed:
            return " If the column names categories, a stream must declare them with `levels` (--levels)."
        hint = f" If the column names categories, write C({self.name}) in the formula."
        return hint if self._is_wary else ""

    def _refuse(
        self,
        cells: pa.Array,
        lines: Sequence[int],
        bad: pa.Array,
        fault: str,
        remedy: str,
        error: type[DataError] = DataError,
    ) -> NoReturn:
        row = pc.index(bad, True).as_py()
        cell = quoted(str(cells[row].as_py()))
        raise error(f"In line {lines[row]}, column {self.heading!r} holds {cell}, which {fault}. {remedy}")


class Opened(NamedTuple):
    """A table whose columns have been found, and whose rows are yet to be read."""

    columns: list[Column]
    blocks: Iterator[Block]
