"""Below a header, tell the rows of data from units, comments, notes and broken lines."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NoReturn

import pyarrow as pa

from bayeslsq.design import units
from bayeslsq.errors import DataError
from bayeslsq.files.reading.blocks import Block
from bayeslsq.files.reading.cells import MISSING, quoted
from bayeslsq.files.reading.columns import Column
from bayeslsq.files.reading.footers import Ending
from bayeslsq.files.reading.header import SAMPLE_ROWS, Header, match_headings
from bayeslsq.files.reading.numerals import Conventions
from bayeslsq.files.reading.row import Row, is_rule, is_value


class Layout:
    """What a header and its first rows show of the table. `columns` are the wanted ones."""

    def __init__(self, header: Header, separator: str | None) -> None:
        _refuse_data_above(header)
        self.header, self._last_wanted = header, max(header.positions, default=-1)
        self._span = _span(header)
        self._annotations = _annotations(header, self._span)
        #: The line after which the data begin.
        self.start = [header.row, *_banners(header), *self._annotations][-1].line

        rows = [row for row in header.below if row.line > self.start]
        #: The first rows of data.
        self.sample = [row for row in rows if not row.is_commented][:SAMPLE_ROWS]
        _refuse_unclear_row_names(header, self.sample)
        lengths = [len(row.cells) for row in self.sample] or [len(header.headings)]
        #: The cells in a row: more than the headings if only the rows end with a separator, and fewer if
        #: the last headings name settings.
        self.row_length = max(min(lengths), min(max(lengths), len(header.headings)), self._last_wanted + 1)
        self._first_cells = [row.cells[0] for row in rows if len(row.cells) >= header.width]
        counts = Counter(at for row in self.sample for at, cell in enumerate(row.cells) if is_value(cell))
        #: The positions at which most of the sample has a number, date or time.
        self.numeric = {position for position, count in counts.items() if 2 * count > len(self.sample)}

        unit_rows = (row.headings for row in self._annotations if _holds_units(row, header, self._span))
        conventions = Conventions(separator, (cell for row in self.sample for cell in row.cells[:100]))
        found = match_headings(header.request.wanted, header.headings, next(unit_rows, []))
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
        below = [row for row in last_rows if row.line > self.start and not self._is_banner(row)]
        rows = [
            row
            for row in below
            if any(map(row.cell, self.header.positions)) and not row.is_commented and row.cells not in repeats
        ]
        return Ending(rows, [row.line for row in below if not row.filled], self._span)

    def _is_data(self, row: Row) -> bool:
        if not any(row.cells) or row.line <= self.start or row.cells == self.header.row.cells:
            return False
        if (row.is_commented and self._is_comment(row)) or self._is_note(row) or self._is_banner(row):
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

    def _is_banner(self, row: Row) -> bool:
        """Tell whether a line of a file with no header has neither the length of a row nor any digit."""
        is_odd = not self.header.row.line and row.filled and not self.header.fits(row)
        return bool(is_odd) and not any(map(str.isdigit, "".join(row.cells)))

    def _check_length(self, row: Row) -> None:
        length, width = len(row.cells), self.header.width
        if length > len(self.header.headings):
            # One separator too many pushes a value into the next column, even if that is the last.
            may_fill_last = self._last_wanted == width - 1 or length <= self.row_length
            if any(row.cells[width if may_fill_last else width - 1 :]):
                self._refuse_length(
                    row,
                    "Put quotes around a cell that holds the separator, such as 1,5. If each row starts with "
                    "its name, add a heading for that.",
                )
        elif length < width and (
            self.header.has_row_names or (self._last_wanted < length and length in self.numeric)
        ):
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


def _refuse_unclear_row_names(header: Header, sample: Sequence[Row]) -> None:
    """Refuse rows with one cell too many, if it may be at their start or at their end."""
    names = [row.cells[0] for row in sample]
    is_longer = len(sample) > 1 and all(len(row.cells) == len(header.headings) + 1 for row in sample)
    # With row names, the last heading would be over the empty cells, so it could not be one that is wanted.
    may_be_empty = header.row.line and header.request.wanted and header.width - 1 not in header.positions
    are_unique = len(set(names)) == len(names)
    are_quoted = header.row.is_quoted and are_unique and all(row.starts_with_name for row in sample)
    may_be_names = are_quoted or names == [str(at + 1) for at in range(len(names))]
    if (is_longer and may_be_empty and may_be_names) or (header.has_row_names and not are_unique):
        raise DataError(
            f"The rows have one more cell than the header in line {header.row.line}, so it is not clear "
            "which heading goes with which column. If each row starts with its name or number, as R writes "
            "it, add a heading at the start of that line. Otherwise add one at its end."
        )


def _span(header: Header) -> range:
    """Return the table's columns: the wanted ones and their neighbours, up to a column with no heading."""
    gaps = [position for position, heading in enumerate([*header.headings, ""]) if not heading]
    start = max((gap + 1 for gap in gaps if gap < min(header.positions, default=0)), default=0)
    return range(start, min(gap for gap in gaps if gap > max(header.positions, default=-1)))


def _banners(header: Header) -> list[Row]:
    """Return the lines above the first row of a file that has no header."""
    if header.row.line:
        return []
    above = list(
        itertools.takewhile(lambda row: not (header.fits(row) and header.has_value(row)), header.below)
    )
    starts_with_value = any(is_value(row.cells[0]) for row in header.below[len(above) :][:1])

    def is_banner(row: Row) -> bool:
        if any(map(is_value, row.cells)):  # A setting, unless it may be a row with too few or too many cells.
            return starts_with_value and not (is_value(row.cells[0]) or header.fits(row))
        return row is not above[-1] or not header.fits(row)  # That may be a header, or a failed reading.

    return list(itertools.takewhile(is_banner, above)) if len(above) < len(header.below) else []


def _annotations(header: Header, span: range) -> list[Row]:
    """Return the rows between the names and the data: ruled lines, units, and words next to the units."""
    if not header.row.line:
        return []
    found, has_units = [], False
    for row in header.below:
        is_remark = row.is_commented and len(row.cells) < header.width
        if not (row.is_rule or is_remark) and _holds_units(row, header, span):
            has_units = True
        elif row.is_commented and not row.is_rule:
            continue
        elif not (row.is_rule or _describes_columns(row, header)):
            break
        found.append(row)
    return found if has_units else list(itertools.takewhile(lambda row: row.is_rule, found))


def _numeric_below(row: Row, header: Header) -> set[int]:
    """Return the positions at which the first rows below this one have a number, date or time."""
    later = (other.cells for other in header.below if other.line > row.line)
    places = ({at for at, cell in enumerate(cells) if is_value(cell)} for cells in later)
    return set().union(*itertools.islice(filter(None, places), SAMPLE_ROWS))


def _describes_columns(row: Row, header: Header) -> bool:
    """Tell words such as "Avg" and "Max" above columns of numbers from a reading that failed in them all."""
    if any(re.match(r"\W*\d", cell) for cell in row.cells):
        return False
    numeric = _numeric_below(row, header)
    texts, gaps = {row.cell(place) for place in numeric}, {*MISSING, *header.request.options.na}
    has_word = any(map(str.isalpha, "".join(texts - gaps)))
    return has_word and len(texts) > 1 and not numeric.isdisjoint(header.positions)


def _holds_units(row: Row, header: Header, span: range) -> bool:
    """Tell a row of units from a row of data with words, such as OVERLOAD, in its columns of numbers."""
    numeric: Collection[int] = _numeric_below(row, header) or span
    texts = {place: text for place, text in enumerate(row.headings) if place in span and not is_rule(text)}
    bare = {place: units.unbracketed(text) for place, text in texts.items()}
    # "(1.5)" is an accountant's negative number, but "(1)" is the unit of a pure number. A number with
    # nothing below it is a setting, such as an oscilloscope's time step.
    values = {place for place in texts if is_value(bare[place]) and texts[place] not in ("(1)", "[1]")}
    if not values.isdisjoint({*numeric, *(header.positions if header.request.wanted else ())}):
        return False
    if any(units.is_unit(bare[place]) for place in texts if place in numeric):
        return True
    return bool(texts) and all(bare[place] not in (texts[place], *filter(None, MISSING)) for place in texts)
