"""Below a header, tell the rows of data from units, comments, notes and broken lines."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NoReturn

import pyarrow as pa

from bayeslsq.design import units
from bayeslsq.errors import DataError
from bayeslsq.files.reading import headings
from bayeslsq.files.reading.blocks import Block
from bayeslsq.files.reading.cells import MISSING, quoted
from bayeslsq.files.reading.columns import Column
from bayeslsq.files.reading.footers import Ending
from bayeslsq.files.reading.numerals import Conventions
from bayeslsq.files.reading.row import Row, is_rule, is_value
from bayeslsq.files.reading.search import SAMPLE_ROWS, Header


class Layout:
    """What a header and its first rows show of the table.

    Attributes
    ----------
    columns : list of Column
        The wanted columns.
    start : int
        The line after which the data begin.
    sample : list of Row
        The first rows of data.
    row_length : int
        The cells in a row: more than the headings, if only the rows end with a separator.
    """

    def __init__(self, header: Header, separator: str | None) -> None:
        _refuse_data_above(header)
        self.header, self._last_wanted = header, max(header.positions, default=-1)
        self._span = _span(header)
        self._annotations = _annotations(header, self._span)
        self.start = [header.row, *self._annotations][-1].line

        rows = [row for row in header.below if row.line > self.start]
        self.sample = [row for row in rows if not row.is_commented][:SAMPLE_ROWS]
        self.row_length = max(len(header.headings), min((len(row.cells) for row in self.sample), default=0))
        self._first_cells = [row.cells[0] for row in rows if len(row.cells) >= header.width]
        counts = Counter(_value_positions(self.sample))
        self._numeric = {position for position, count in counts.items() if 2 * count > len(self.sample)}

        unit_row = next((row.headings for row in self._annotations if not row.is_rule), [])
        conventions = Conventions(separator, (cell for row in self.sample for cell in row.cells[:100]))
        found = headings.match(header.request.wanted, header.headings, unit_row)
        self.columns = [Column(column, header.request, conventions) for column in found]

    def blocks(self, rows: Iterable[Row]) -> Iterator[Block]:
        """Yield the wanted cells of the rows that are data. The rows before a faulty one come first."""
        kept: list[Row] = []
        try:
            kept.extend(filter(self._is_data, rows))
        finally:
            if kept:
                cells = ([row.cell(column.position) for row in kept] for column in self.columns)
                yield Block([row.line for row in kept], [pa.array(texts, pa.string()) for texts in cells])

    def ending(self, last_rows: Iterable[Row]) -> Ending:
        """Pick out, from the last rows of the file, those in which to look for a footer."""
        repeats = [row.cells for row in (self.header.row, *self._annotations)]
        below = [row for row in last_rows if row.line > self.start]
        rows = [
            row
            for row in below
            if any(map(row.cell, self.header.positions)) and not row.is_commented and row.cells not in repeats
        ]
        return Ending(rows, [row.line for row in below if not row.filled], self._span)

    def _is_data(self, row: Row) -> bool:
        if not any(row.cells) or row.line <= self.start or row.cells == self.header.row.cells:
            return False
        if (row.is_commented and self._is_comment(row)) or self._is_note(row):
            return False
        self._check_length(row)
        return all(row.cells != other.cells or other.is_rule for other in self._annotations)

    def _is_comment(self, row: Row) -> bool:
        """Tell a comment from a row whose first cell is a label such as #12."""
        first = row.cells[0]
        if len(row.cells) < self.header.width or first[1:2] in " #`":
            return True
        if any(map(is_value, self._first_cells)) or not self.header.has_value(row):
            return True
        if len(self._first_cells) > 1 and all(cell.startswith("#") for cell in self._first_cells):
            return False
        raise DataError(
            f"Line {row.line} starts with {quoted(first)}, so it may be a comment or data. For a comment, "
            "put a space after the '#'. For data, remove the '#'."
        )

    def _is_note(self, row: Row) -> bool:
        """Tell whether a row holds only a note, with an empty column between it and the table."""
        is_clear = not any(row.cells[max(self._span.start - 1, 0) : self._span.stop + 1])
        # Bare numbers may be a reading that has slipped sideways.
        return is_clear and not is_value(next(filter(None, row.cells)))

    def _check_length(self, row: Row) -> None:
        length, width = len(row.cells), self.header.width
        if length > len(self.header.headings):
            # One separator too many pushes a value into the next column, even if that is the last.
            may_fill_last = self._last_wanted == width - 1 or length <= self.row_length
            if any(row.cells[width if may_fill_last else width - 1 :]):
                self._refuse_length(row, "Put quotes around a cell that holds the separator, such as 1,5.")
        elif self._last_wanted < length < width and length in self._numeric:
            # A remark may be left off. If a number is, there is no telling which.
            self._refuse_length(row, "Keep the separators of an empty cell, or remove the row.")

    def _refuse_length(self, row: Row, remedy: str) -> NoReturn:
        line = self.header.row.line
        header = f"the header in line {line}" if line else "the header that was given"
        raise DataError(
            f"Line {row.line} has {len(row.cells)} cells, but {header} has {len(self.header.headings)}: "
            f"{quoted(' | '.join(row.cells))}. {remedy}"
        )


def _refuse_data_above(header: Header) -> None:
    above = header.above
    if above and len(above.cells) == len(header.headings) > 1 and all(map(is_value, above.cells)):
        raise DataError(
            f"Line {above.line} looks like data, but is above the header in line {header.row.line}. "
            "Move it below, or put '# ' before it."
        )


def _span(header: Header) -> range:
    """Return the table's columns: the wanted ones and their neighbours, up to a column with no heading."""
    gaps = [position for position, heading in enumerate([*header.headings, ""]) if not heading]
    start = max((gap + 1 for gap in gaps if gap < min(header.positions, default=0)), default=0)
    return range(start, min(gap for gap in gaps if gap > max(header.positions, default=-1)))


def _value_positions(rows: Sequence[Row]) -> list[int]:
    return [position for row in rows for position, cell in enumerate(row.cells) if is_value(cell)]


def _annotations(header: Header, span: range) -> list[Row]:
    """Return the rows between the header and the data that hold units, or only a ruled line."""
    if not header.row.line:
        return []
    numeric, found = set(_value_positions(header.below)) or span, []
    for row in header.below:
        is_remark = row.is_commented and len(row.cells) < header.width
        if row.is_rule or (not is_remark and _holds_units(row, numeric, span)):
            found.append(row)
        elif not row.is_commented:
            break
    return found


def _holds_units(row: Row, numeric: Collection[int], span: range) -> bool:
    """Tell a row of units from a row of data with words, such as OVERLOAD, in its `numeric` columns."""
    texts = {place: text for place, text in enumerate(row.headings) if place in span and not is_rule(text)}
    bare = {place: units.unbracketed(text) for place, text in texts.items()}
    # "(1.5)" is an accountant's negative number, but "(1)" is the unit of a pure number.
    if any(is_value(bare[place]) and texts[place] not in ("(1)", "[1]") for place in texts):
        return False
    if any(units.is_unit(bare[place]) for place in texts if place in numeric):
        return True
    return bool(texts) and all(bare[place] not in (texts[place], *filter(None, MISSING)) for place in texts)
