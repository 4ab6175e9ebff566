"""Turn raw cells into numbers, dates or labels, in the same way for every block of a file."""

import contextlib
import re
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.design.label_values import plain_level
from bayeslsq.design.units import DATES, is_unit
from bayeslsq.errors import DataError, option
from bayeslsq.files.reading import categories, dates, markers, numerals
from bayeslsq.files.reading.cells import MISSING, PADDING, Cells, matching, quoted, spelt
from bayeslsq.files.reading.header import Found
from bayeslsq.files.reading.request import Kind, Request

#: The levels of a factorial design or of a test strip, which are labels though they have no letter.
_SIGNS = "[-−+±/]+"


class Column:
    """A column of a file, and what its cells have settled so far."""

    def __init__(self, found: Found, request: Request, conventions: numerals.Conventions) -> None:
        self.name, self.kind = found.wanted.name, found.wanted.kind
        self.position, self.heading, self.unit = found.position, found.heading, found.unit
        #: Whether its last cells were numbers that need no cleaning, so the parser may convert the next.
        self.is_plain = False
        #: The user's markers of a missing value, and the labels that the model already has for it.
        self.na, self.known = request.options.na, found.wanted.known or frozenset()
        self._na_numbers, self._is_live = markers.numbers_in(self.na), request.live
        #: What the user has named as readings, though they look like markers or totals.
        self.real = markers.numbers_in(request.options.real)
        self.sentinels = markers.SentinelSearch(self.heading, self.real)
        self.wraps, self._last_year = dates.WrapSearch(self.heading), request.options.last_year
        self._has_signs = False
        # A category's dates are rewritten as a typed table gives them, unless the model has them as written.
        is_rewritten = found.wanted.known is not None and not any(map(_is_local_date, self.known))
        self._labels_are_dates = None if is_rewritten else False
        self._conventions, self._mark = conventions, request.options.decimal
        self._orders = [request.options.date_order] if request.options.date_order else None
        self._parse: Callable[[Cells], pa.Array] | None = None
        # Only a formula can be told, by C(...), that a doubtful column holds labels.
        self._is_wary = found.wanted.is_undecided and self.kind is Kind.EITHER
        self._census = categories.Census(self._is_wary)
        self._hint = ""
        if self._is_wary:
            self._hint = f" If the column names categories, write C({self.name}) in the formula."
        elif found.wanted.is_undecided and request.live:
            self._hint = " If the column names categories, a stream must declare their levels first."

    def preview(self, sample: list[str]) -> None:
        """Learn from a few cells that the column holds numbers, if their decimal mark is in no doubt."""
        shows_mark = self._conventions.separator == "," or numerals.marks_shown(sample)
        if sample and shows_mark and all(re.fullmatch(numerals.NUMBER, cell) for cell in sample):
            with contextlib.suppress(DataError):
                self._from_text(Cells(pa.array(sample, pa.string()), range(len(sample)), self.heading))

    def convert(self, array: pa.Array, lines: Sequence[int]) -> pa.Array:
        """Return floats, moments, durations or labels. A missing value is null."""
        cells = Cells(array, lines, self.heading)
        values = self._from_text(cells) if pa.types.is_string(array.type) else array
        if pa.types.is_floating(values.type):
            values = markers.without(values, self._na_numbers)
            self.sentinels.add(cells.holding(values))
            if self._is_live:
                self.sentinels.check(lines[-1])
        elif pa.types.is_temporal(values.type) and pa.types.is_string(array.type):
            self.wraps.add(cells, values)
            if self._is_live:
                self.wraps.check(lines[-1])
        if values.null_count < len(values):
            self._settle_unit(values, cells)
        return values

    def _from_text(self, raw: Cells) -> pa.Array:
        text = self._without_gaps(pc.utf8_trim(raw.array, PADDING))
        if self.kind is Kind.LABELS:
            return self._labels(raw.holding(text))
        present = markers.without(text, MISSING)
        if self._parse is None:
            if self.kind is Kind.EITHER and self._names_categories(present):
                return self._labels(raw.holding(text))
            if present.null_count == len(present):
                return pa.nulls(len(present))
            self._parse = self._parser(present.drop_null()[:100])
        return self._parse(raw.holding(present))

    def _without_gaps(self, text: pa.Array) -> pa.Array:
        """Return text with null for the user's markers, and for a cell with no letter or digit."""
        text = markers.without(text, self.na)
        if self.kind is Kind.LABELS and not self.known:  # C(...) takes every cell as it is written.
            return text
        marks = markers.punctuation(text)
        self._has_signs |= "+" in marks and self.kind is Kind.EITHER and self._parse is None
        signs = {mark for mark in marks if self._has_signs and re.fullmatch(_SIGNS, mark)}
        return markers.without(text, marks - signs - self.known)

    def _settle_unit(self, values: pa.Array, cells: Cells) -> None:
        """Dates and times count in seconds, so they must not be mixed with numbers that count in days."""
        is_date = pa.types.is_timestamp(values.type)
        if self.unit == DATES and not is_date:
            remedy = "The model's earlier data had dates there, so write it as one, such as 2021-01-31."
            cells.refuse(values.is_valid(), "is not a date", remedy)
        if pa.types.is_temporal(values.type) and self.unit != "s":
            if self.unit and is_unit(self.unit) and not is_date:
                remedy = "Write plain numbers, or take the unit away."
                cells.refuse(values.is_valid(), f"counts in seconds, not {self.unit!r}", remedy)
            # Any other unit was a format or a zone, as in "Time (hh:mm)". A date states its own.
            self.unit = DATES if is_date else None

    def _names_categories(self, present: pa.Array) -> bool:
        first_label = next(iter(self._census.counts), None)
        shows_labels = self._census.shows_labels(present)
        if first_label and not shows_labels:
            raise DataError(
                f"The column {self.heading!r} starts with text, such as {quoted(first_label)}, and goes on "
                f"with numbers. Correct those cells.{self._hint}"
            )
        return shows_labels

    def _labels(self, cells: Cells) -> pa.Array:
        labels = categories.respelled(cells)
        if self._labels_are_dates is None and len(present := labels.array.drop_null()[:100]):
            self._labels_are_dates = all(map(_is_local_date, present.to_pylist()))
        if self._labels_are_dates:
            return spelt(self._dates(labels.holding(markers.without(labels.array, MISSING))), plain_level)
        if self._is_wary:
            self._census.refuse_slips(labels, self.name)
        return labels.array

    def _parser(self, sample: pa.Array) -> Callable[[Cells], pa.Array]:
        """Return the parser that suits most of the sample."""
        parsers = {
            numerals.NUMBER: self._numbers,
            dates.DATE: self._dates,
            dates.CLOCK: self._durations,
            categories.TRUTH: self._truths,
        }
        return parsers[max(parsers, key=lambda pattern: matching(sample, pattern).true_count)]

    def _numbers(self, cells: Cells) -> pa.Array:
        has_suffix = self.unit and is_unit(self.unit) and pc.ends_with(cells.array, self.unit).true_count
        if has_suffix:
            cells = cells.holding(pc.replace_substring_regex(cells.array, rf"(\d) ?\Q{self.unit}\E$", r"\1"))
        self._mark = self._mark or self._conventions.mark_of(cells)
        values = numerals.plain_numbers(cells.array, self._mark or ".")
        is_point = self._mark == "." if self._mark else self._conventions.implies_point
        self.is_plain = values is not None and is_point and not has_suffix
        if values is None:
            values = numerals.spelled_numbers(cells.array, self._mark or ".")
            self._refuse_other_mark(values, cells)
        return self._complete(values, cells, "a number")

    def _refuse_other_mark(self, values: pa.Array, cells: Cells) -> None:
        bad = _unread(values, cells)
        if self._mark and matching(cells.array.filter(bad)[:1], numerals.NUMBER).true_count:
            remedy = "Correct it, or pass ", option("decimal", numerals.OTHER_MARK[self._mark]), "."
            cells.refuse(bad, f"is not a number with {self._mark!r} as its decimal mark", *remedy)

    def _dates(self, cells: Cells) -> pa.Array:
        if (values := dates.iso_dates(cells.array)) is not None:
            return values
        by_order = dates.in_each_order(cells.array, self._orders, self._last_year)
        values, *others = by_order.values()
        in_order = f" in {self._orders[0]} order" if self._orders and len(self._orders) == 1 else ""
        self._complete(values, cells, f"a date{in_order}")
        self._orders = list(by_order)
        for other in others:
            if not values.equals(other):
                unclear, question = pc.not_equal(values, other), "Give the order of day, month and year"
                cells.doubt(unclear, "may be more than one date", question, "date_order", by_order)
        return values

    def _durations(self, cells: Cells) -> pa.Array:
        return self._complete(dates.durations(cells.array), cells, "a time such as 13:05:30")

    def _truths(self, cells: Cells) -> pa.Array:
        values = pc.index_in(pc.utf8_lower(cells.array), pa.array(["false", "true"])).cast(pa.float64())
        return self._complete(values, cells, "true or false")

    def _complete(self, values: pa.Array, cells: Cells, what: str) -> pa.Array:
        """Return the values, once sure that every cell has given one."""
        if values.null_count != cells.array.null_count:
            bad = _unread(values, cells)
            cell = cells.array.filter(bad)[0].as_py()
            remedy: Sequence[object]
            remedy = "Correct it or, if it marks a missing value, pass ", option("na", cell), "."
            if re.fullmatch(dates.STOPWATCH, cell):
                remedy = ("Write every time in the column as seconds, or with its hours, as in 0:01:30.5.",)
            elif re.fullmatch(dates.DATE, cell):
                remedy = ("Correct it. A year from 40 to 49 needs all four digits.",)
            cells.refuse(bad, f"is not {what}", *remedy, self._hint)
        return values


def _is_local_date(text: str) -> bool:
    return bool(re.fullmatch(dates.DATE, text) and re.fullmatch(dates.LOCAL_DATE, text))


def _unread(values: pa.Array, cells: Cells) -> pa.Array:
    return pc.and_(values.is_null(), cells.array.is_valid())
