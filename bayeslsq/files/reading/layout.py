"""Below a header, tell the rows of data from units, comments, totals and broken lines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NoReturn

import pyarrow as pa

from bayeslsq.errors import DataError
from bayeslsq.files.reading import headings
from bayeslsq.files.reading.columns import Block, Column, Conventions
from bayeslsq.files.reading.footers import refuse_footer
from bayeslsq.files.reading.request import Request, quoted
from bayeslsq.files.reading.row import Row, is_value

#: How many of the last rows `refuse_totals` needs.
TAIL = 50
_SAMPLE = 20
_MOST_SETTINGS = 200


class Layout:
    """A header, and the rows that were seen below it.

    Attributes
    ----------
    is_sure : bool
        Whether a row of values has borne the header out.
    """

    def __init__(self, header: Row, positions: Sequence[int], request: Request) -> None:
        self.header, self._positions, self._request = header, positions, request
        self.headings = header.headings
        self.width = max((place + 1 for place, heading in enumerate(self.headings) if heading), default=0)
        self._last_wanted = max(positions, default=-1)
        self.above: Row | None = None
        self.below: list[Row] = []
        self.is_sure = False

    def add(self, row: Row) -> None:
        """Take in the next row that is not blank."""
        self.below.append(row)
        fits = len(row.cells) >= self.width and not any(row.cells[len(self.headings) :])
        if self.is_sure or row.is_commented or not fits:
            return
        # One name, or none, may also be met among settings, as in "Measure,Voltage" above "Points,5".
        is_vague = len(self._positions) < 2 or self._request.wanted is None
        is_setting = self.width > 1 and row.filled <= 2 and not is_value(row.cells[0])
        if not (is_vague and is_setting and len(self.below) < _MOST_SETTINGS):
            self.is_sure = any(is_value(row.cell(place)) for place in self._positions)

    @cached_property
    def _annotations(self) -> list[Row]:
        """The rows between the header and the data that hold units, or only a ruled line."""
        numeric = {place for row in self.below for place, cell in enumerate(row.cells) if is_value(cell)}
        found = []
        for row in self.below if self.header.line else ():
            is_remark = row.is_commented and len(row.cells) < self.width
            if row.is_rule or (not is_remark and row.holds_units(numeric or self._span, self._span)):
                found.append(row)
            elif not row.is_commented:
                break
        return found

    @property
    def is_settled(self) -> bool:
        """Whether more lines would add nothing."""
        return self.is_sure and len(self.below) >= _SAMPLE

    @cached_property
    def sample(self) -> list[Row]:
        """The first rows of data."""
        return [row for row in self.below if row.line > self.start and not row.is_commented][:_SAMPLE]

    @cached_property
    def row_length(self) -> int:
        """The cells in a row: more than the headings, if only the rows end with a separator."""
        return max(len(self.headings), min((len(row.cells) for row in self.sample), default=0))

    @cached_property
    def start(self) -> int:
        """The line after which the data begin."""
        return [self.header, *self._annotations][-1].line

    def columns(self, separator: str | None) -> list[Column]:
        """Return the wanted columns, or say why the header does not give them."""
        above, request = self.above, self._request
        if above and len(above.cells) == len(self.headings) > 1 and all(map(is_value, above.cells)):
            raise DataError(
                f"Line {above.line} looks like data, but is above the header in line {self.header.line}. "
                "Move it below, or put '# ' before it."
            )
        units = next((row.headings for row in self._annotations if not row.is_rule), [])
        conventions = Conventions(separator, (cell for row in self.sample for cell in row.cells[:100]))
        found = headings.match(request.wanted, self.headings, units)
        return [Column(column, request, conventions) for column in found]

    def blocks(self, rows: Iterable[Row], columns: Sequence[Column]) -> Iterator[Block]:
        """Yield the wanted cells of the rows that are data. The rows before a faulty one come first."""
        kept: list[Row] = []
        try:
            kept.extend(filter(self._is_data, rows))
        finally:
            cells = [pa.array([row.cell(column.position) for row in kept], pa.string()) for column in columns]
            if kept:
                yield Block([row.line for row in kept], cells)

    def refuse_totals(self, tail: Iterable[Row]) -> None:
        """Refuse a last row that sums up the others, which would be fitted as one more reading."""
        below = [row for row in tail if row.line > self.start]
        repeats = [row.cells for row in (self.header, *self._annotations)]
        rows = [
            row
            for row in below
            if any(map(row.cell, self._positions)) and not row.is_commented and row.cells not in repeats
        ]
        refuse_footer(rows[-TAIL:], [row.line for row in below if not row.filled], self.header, self._span)

    @cached_property
    def _span(self) -> range:
        """The table's columns: the wanted ones and their neighbours, up to a column with no heading."""
        gaps = [place for place, heading in enumerate([*self.headings, ""]) if not heading]
        first = min(self._positions, default=0)
        start = max((place + 1 for place in gaps if place < first), default=0)
        return range(start, min(place for place in gaps if place > self._last_wanted))

    def _is_note(self, row: Row) -> bool:
        """Tell whether a row holds only a note, with an empty column between it and the table."""
        is_clear = not any(row.cells[max(self._span.start - 1, 0) : self._span.stop + 1])
        # Bare numbers may be a reading that has slipped sideways.
        return is_clear and not is_value(next(filter(None, row.cells)))

    @cached_property
    def _numeric(self) -> set[int]:
        """The columns in which most rows have a value."""
        counts = Counter(
            place for row in self.sample for place, cell in enumerate(row.cells) if is_value(cell)
        )
        return {place for place, count in counts.items() if 2 * count > len(self.sample)}

    @cached_property
    def _first_column(self) -> list[str]:
        return [row.cells[0] for row in self.below if row.line > self.start and len(row.cells) >= self.width]

    def _is_data(self, row: Row) -> bool:
        cells = row.cells
        if not any(cells) or row.line <= self.start or cells == self.header.cells:
            return False
        if (row.is_commented and self._is_comment(row)) or self._is_note(row):
            return False
        if len(cells) > len(self.headings):
            # One separator too many pushes a value into the next column, even if that is the last.
            is_last_wanted = self._last_wanted == self.width - 1 or len(cells) <= self.row_length
            if any(cells[self.width - (not is_last_wanted) :]):
                self._refuse_length(row, "Put quotes around a cell that holds the separator, such as 1,5.")
        elif self._last_wanted < len(cells) < self.width and len(cells) in self._numeric:
            # A remark may be left off. If a number is, there is no telling which.
            self._refuse_length(row, "Keep the separators of an empty cell, or remove the row.")
        return all(cells != other.cells or other.is_rule for other in self._annotations)

    def _is_comment(self, row: Row) -> bool:
        """Tell a comment from a row whose first cell is a label such as #12."""
        first = row.cells[0]
        if len(row.cells) < self.width or first[1:2] in " #`" or any(map(is_value, self._first_column)):
            return True
        if not any(is_value(row.cell(place)) for place in self._positions):
            return True
        if len(self._first_column) > 1 and all(cell.startswith("#") for cell in self._first_column):
            return False
        raise DataError(
            f"Line {row.line} starts with {quoted(first)}, so it may be a comment or data. For a comment, "
            "put a space after the '#'. For data, remove the '#'."
        )

    def _refuse_length(self, row: Row, remedy: str) -> NoReturn:
        header = f"the header in line {self.header.line}" if self.header.line else "the header that was given"
        raise DataError(
            f"Line {row.line} has {len(row.cells)} cells, but {header} has {len(self.headings)}: "
            f"{quoted(' | '.join(row.cells))}. {remedy}"
        )
