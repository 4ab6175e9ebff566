"""Find the header among titles, settings and comments."""

from collections.abc import Iterable, Sequence
from typing import NoReturn

from bayeslsq.design import units
from bayeslsq.errors import DataError, option
from bayeslsq.files.reading import headings
from bayeslsq.files.reading.request import Request
from bayeslsq.files.reading.row import Row, is_value

#: The header must be within this many lines of the top.
MOST_LINES_ABOVE = 2_000
#: How many rows below a header are enough to show what the others are like.
SAMPLE_ROWS = 20
_MOST_SETTINGS = 200


class Header:
    """A row that may be the header, and the rows that were seen around it.

    Attributes
    ----------
    row : Row
        Its line is 0 if the user gave the headings.
    positions : sequence of int
        Where it has the wanted headings.
    width : int
        The number of columns up to the last that has a heading.
    above : Row or None
    below : list of Row
    is_sure : bool
        Whether a row of values has borne it out.
    has_row_names : bool
        Whether each row starts with a name that has no heading, as R writes them. The header is then
        taken to start with an empty cell.
    """

    def __init__(self, row: Row, positions: Sequence[int], above: Row | None, request: Request) -> None:
        self.row, self.positions, self.above, self.request = row, positions, above, request
        self.headings = row.headings
        self.width = max((place + 1 for place, heading in enumerate(self.headings) if heading), default=0)
        self.below: list[Row] = []
        self.is_sure = self.has_row_names = False

    @property
    def is_settled(self) -> bool:
        """Whether more lines would add nothing."""
        return self.is_sure and len(self.below) >= SAMPLE_ROWS

    def add(self, row: Row) -> None:
        """Take in the next row that is not blank."""
        if not self.below and self._is_named_by_r(row):
            self.row = self.row._replace(cells=["", *self.row.cells])
            self.headings, self.width = self.row.headings, self.width + 1
            self.positions, self.has_row_names = [position + 1 for position in self.positions], True
        self.below.append(row)
        if self.fits(row) and not (self.is_sure or row.is_commented or self._may_be_setting(row)):
            self.is_sure = self.has_value(row)

    def fits(self, row: Row) -> bool:
        """Tell whether a row has a cell for each heading, and nothing beyond."""
        return len(row.cells) >= self.width and not any(row.cells[len(self.headings) :])

    def has_value(self, row: Row) -> bool:
        """Tell whether a row has a number, date or time in some wanted column."""
        return any(is_value(row.cell(position)) for position in self.positions)

    def gives_way_to(self, row: Row) -> bool:
        """Tell whether a later row may be the header, so that this one was only a title or a setting."""
        own = self.row
        if self.is_sure or not own.line or row.cells == own.cells:
            return False
        if row.is_commented and row.cells[0] != "#" and not own.is_commented:  # "#" heads row numbers.
            return False
        if not self.below and row.filled <= own.filled and _are_all_units(row):
            return False
        if self.request.wanted is not None:
            return True
        ends_settings = bool(self.below) and row.filled == own.filled <= 2
        return row.filled > own.filled or own.is_commented or ends_settings

    def _is_named_by_r(self, row: Row) -> bool:
        """Tell whether a row is one cell too long because of its name, which R quotes like the headings."""
        cells = row.cells[1:]
        is_longer = len(cells) == self.width == len(self.headings) and cells[-1] and any(map(is_value, cells))
        return bool(is_longer) and self.row.is_quoted and row.starts_with_name

    def _may_be_setting(self, row: Row) -> bool:
        # One name, or none, may also be met among settings, as in "Measure,Voltage" above "Points,5".
        is_vague = len(self.positions) < 2 or self.request.wanted is None
        is_named_value = (
            self.width > 1 and not self.has_row_names and row.filled <= 2 and not is_value(row.cells[0])
        )
        return is_vague and is_named_value and len(self.below) < _MOST_SETTINGS


def find_header(rows: Iterable[Row], request: Request) -> Header | None:
    """Return the first header that a row of values bears out, or else the first that has rows below it."""
    given = request.options.header
    candidates = [Header(Row(0, list(given)), range(len(given)), None, request)] if given else []
    previous = None
    for row in (row for row in rows if row.filled):
        is_open = not candidates or candidates[-1].gives_way_to(row)
        if is_open and (positions := _wanted_positions(row, request)) is not None:
            candidates.append(Header(row, positions, previous, request))
        elif candidates:
            candidates[-1].add(row)
            if candidates[-1].is_settled:
                break
        previous = row
    if not candidates:
        return None
    last = candidates[-1]
    return last if last.is_sure else next((header for header in candidates if header.below), last)


def refuse_headless(nearest: Header | None, request: Request) -> NoReturn:
    """Say why no line serves as the header. `nearest` is the header that a search for any columns found."""
    if nearest and request.wanted:
        try:
            headings.match(request.wanted, nearest.headings)
        except DataError as error:
            if "".join(nearest.headings).isascii():
                raise
            remedy = " If the headings look garbled, name the encoding, as in "
            raise DataError(error, remedy, option("encoding", "cp1251"), ".") from None
    names = ",".join(column.heading for column in (request.wanted or ())[:12]) or "x,y"
    raise DataError(
        f"None of the first {MOST_LINES_ABOVE:,} lines is a header that names the columns. Add one, or "
        "give the headings in the file's order, as in ",
        option("header", names),
        ".",
    )


def _are_all_units(row: Row) -> bool:
    return all(units.is_unit(units.unbracketed(cell)) for cell in row.headings if cell.strip("-"))


def _wanted_positions(row: Row, request: Request) -> list[int] | None:
    """Return where a row has the wanted headings, or None if it cannot be the header."""
    cells = row.headings
    if request.wanted is None:
        is_text = not any(map(is_value, cells)) and not row.is_rule
        return [position for position, cell in enumerate(cells) if cell] if is_text else None
    if all(is_value(cell) for cell in cells if cell):
        return None
    best = headings.best_positions(request.wanted, cells)
    if all(best[column.name] for column in request.wanted if column.required):
        return [position for positions in best.values() for position in positions]
    return None
