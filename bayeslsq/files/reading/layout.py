"""Find a table among titles, settings and comments, and tell its rows from the lines that are not data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, NoReturn

import pyarrow as pa

from bayeslsq.errors import DataError
from bayeslsq.files.reading import dates, headings, numerals
from bayeslsq.files.reading.columns import Block, Column, Conventions
from bayeslsq.files.reading.request import Request, option, quoted

#: The header must be within this many lines of the top.
MOST_LINES_ABOVE = 2_000
#: How many of the last rows `refuse_totals` needs.
TAIL = 50
_SAMPLE = 20

is_value = re.compile(f"{numerals.NUMBER}|{dates.DATE}|{dates.CLOCK}").fullmatch
_is_rule = re.compile(r"[-–=_:+ ]*").fullmatch
_is_formula_error = re.compile(r"#(?:N/A|[A-ZÄÖÜ/0_]+[!?]|NV|#+)").fullmatch
_is_total = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|mean|average|avg\.?|summe|gesamt|mittelwert|totale|somme|合計|合计) ?:?",
    re.I,
).fullmatch


class Row(NamedTuple):
    """The cells of a line, without padding."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_commented(self) -> bool:
        return self.cells[0].startswith(("#", "```")) and not _is_formula_error(self.cells[0])

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


class Layout:
    """A header, and the rows that were seen below it.

    Attributes
    ----------
    is_sure : bool
        Whether a row of values has borne the header out.
    """

    def __init__(self, header: Row, positions: Sequence[int], request: Request) -> None:
        self.header, self._positions, self._request = header, positions, request
        self.headings = _headings(header)
        self.width = max((place + 1 for place, heading in enumerate(self.headings) if heading), default=0)
        self.above: Row | None = None
        self.below: list[Row] = []
        self.is_sure = False

    def add(self, row: Row) -> None:
        """Take in the next row that is not blank."""
        self.below.append(row)
        is_setting = len(self._positions) < 2 or self._request.wanted is None
        is_setting = (
            is_setting and row.filled <= 2 and not any(map(is_value, row.cells[: len(row.cells) - 1]))
        )
        self.is_sure = self.is_sure or (
            len(row.cells) >= self.width
            and not any(row.cells[len(self.headings) :])
            and any(is_value(row.cell(place)) for place in self._positions or range(self.width))
            and not (is_setting and self.width > 1 and not is_value(row.cells[0]))
            and not row.is_commented
        )

    @cached_property
    def _annotations(self) -> list[Row]:
        """The rows between the header and the data that hold units, or only a ruled line."""
        numeric = {place for row in self.below for place, cell in enumerate(row.cells) if is_value(cell)}
        found = []
        for row in self.below if self.header.line else ():
            if all(map(_is_rule, row.cells)) or _holds_units(row, numeric or range(self.width)):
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
                f"Line {above.line} looks like data, but is above the header in line {self.header.line}. Move "
                "it below, or put '# ' before it."
            )
        units = next((_headings(row) for row in self._annotations if not all(map(_is_rule, row.cells))), ())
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
        rows = [row for row in tail if row.filled and row.line > self.start and not row.is_commented][-TAIL:]
        for row in rows[-5:]:
            place = next((place for place, cell in enumerate(row.cells) if cell and not is_value(cell)), 0)
            label = row.cells[place]
            is_alone = sum(other.cell(place) == label for other in rows) == 1
            # "average" may be a grade or a remark, but not in the first column, or in one of numbers.
            stands_out = place == 0 or not any(
                other.cell(place)[:1].isalpha() for other in rows if other != row
            )
            if _is_total(label) and is_alone and (stands_out or "total" in label.lower()):
                raise DataError(
                    f"Line {row.line} is marked {quoted(label)}, so it seems to sum up the other rows. Remove "
                    "it, or put '# ' before it. If it is a reading, give it another label."
                )

    @cached_property
    def _first_column(self) -> list[str]:
        return [row.cells[0] for row in self.below if row.line > self.start and len(row.cells) >= self.width]

    def _is_data(self, row: Row) -> bool:
        cells = row.cells
        if not any(cells) or row.line <= self.start or cells == self.header.cells:
            return False
        if row.is_commented and self._is_comment(row):
            return False
        if len(cells) > len(self.headings):
            # One separator too many pushes a value into the next column, even if that is the last.
            is_last_wanted = self.width - 1 in self._positions or len(cells) <= self.row_length
            if any(cells[self.width - (not is_last_wanted) :]):
                self._refuse_long(row)
        return not any(
            cells == other.cells and any(map(str.isalpha, "".join(cells))) for other in self._annotations
        )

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
            f"Line {row.line} starts with {quoted(first)}, so it may be a comment or data. For a comment, put a "
            "space after the '#'. For data, remove the '#'."
        )

    def _refuse_long(self, row: Row) -> NoReturn:
        source = f"the header in line {self.header.line}" if self.header.line else "the header that was given"
        raise DataError(
            f"Line {row.line} has {len(row.cells)} cells, but {source} has {len(self.headings)}: "
            f"{quoted(' | '.join(row.cells))}. Put quotes around a cell that holds the separator, such as a "
            "number with a comma, and give every column a heading."
        )


def find_layout(rows: Iterable[Row], request: Request) -> Layout | None:
    """Return the first header that a row of values bears out, or else the first line that may be one."""
    first = current = previous = None
    if (given := request.options.header) is not None:
        first = current = Layout(Row(0, list(given)), range(len(given)), request)
    for row in rows:
        if not row.filled:
            continue
        may_replace = current is None or _gives_way(current, row, request)
        if may_replace and (positions := _positions(row, request)) is not None:
            is_overtaken = first is current and not (current and current.below)
            current = Layout(row, positions, request)
            current.above = previous
            first = current if is_overtaken else first
        elif current:
            current.add(row)
            if current.is_settled:
                break
        previous = row
    return current if current and current.is_sure else first


def refuse_headless(nearest: Layout | None, request: Request) -> NoReturn:
    """Say why no line serves as the header. `nearest` is the header that a search for any columns found."""
    if nearest and request.wanted:
        try:
            headings.match(request.wanted, nearest.headings)
        except DataError as error:
            if "".join(nearest.headings).isascii():
                raise
            remedy = f"If the headings look garbled, name the encoding, as in {option('encoding', 'cp1251')}."
            raise DataError(f"{error} {remedy}") from None
    names = ",".join(column.heading for column in (request.wanted or ())[:12]) or "x,y"
    raise DataError(
        f"None of the first {MOST_LINES_ABOVE:,} lines is a header that names the columns. Add one, or give the "
        f"headings in the file's order, as in {option('header', names)}."
    )


def _gives_way(layout: Layout, row: Row, request: Request) -> bool:
    """Tell whether a later row may be the header, so that this one was only a title or a setting."""
    header = layout.header
    if layout.is_sure or not header.line or row.cells == header.cells:
        return False
    if row.is_commented and not header.is_commented:
        return False
    if request.wanted is not None:
        return True
    if row.filled <= header.filled and _holds_units(row, range(len(row.cells))):
        return False
    return row.filled > header.filled or header.is_commented or bool(layout.below)


def _positions(row: Row, request: Request) -> list[int] | None:
    """Return where a row has the wanted headings, or None if it cannot be the header."""
    cells = _headings(row)
    if request.wanted is None:
        is_text = not any(map(is_value, cells)) and not all(map(_is_rule, cells))
        return [place for place, cell in enumerate(cells) if cell] if is_text else None
    if all(is_value(cell) for cell in cells if cell):
        return None
    places = headings.candidates(request.wanted, cells)
    if all(places[column.name] for column in request.wanted if column.required):
        return [place for found in places.values() for place in found]
    return None


def _headings(row: Row) -> list[str]:
    return [" ".join(cell.split()) for cell in (row.cells[0].lstrip("#"), *row.cells[1:])]


def _holds_units(row: Row, numeric: Iterable[int]) -> bool:
    """Tell a row of units from a row of data with words, such as OVERLOAD, in place of numbers."""
    row = Row(row.line, _headings(row))
    texts = [row.cell(place) for place in numeric if not _is_rule(row.cell(place))]
    known = [text for text in texts if headings.is_unit(text) or not headings.split_unit(text)[0]]
    has_values = any(is_value(cell) and cell != "1" for cell in row.cells)
    return bool(known) and not has_values and not ("1" in row.cells and len(known) < 2)
