"""Find the header among titles, settings and comments."""

from collections.abc import Iterable
from typing import NoReturn

from bayeslsq.errors import DataError
from bayeslsq.files.reading import headings
from bayeslsq.files.reading.layout import Layout
from bayeslsq.files.reading.request import Request, option
from bayeslsq.files.reading.row import Row, is_value

#: The header must be within this many lines of the top.
MOST_LINES_ABOVE = 2_000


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
        f"None of the first {MOST_LINES_ABOVE:,} lines is a header that names the columns. Add one, or "
        f"give the headings in the file's order, as in {option('header', names)}."
    )


def _gives_way(layout: Layout, row: Row, request: Request) -> bool:
    """Tell whether a later row may be the header, so that this one was only a title or a setting."""
    header = layout.header
    if layout.is_sure or not header.line or row.cells == header.cells:
        return False
    if row.is_commented and not header.is_commented:
        return False
    units = [headings.is_unit(headings.unbracketed(cell)) for cell in row.headings if cell.strip("-")]
    if not layout.below and row.filled <= header.filled and all(units):
        return False
    if request.wanted is not None:
        return True
    ends_settings = bool(layout.below) and row.filled == header.filled <= 2
    return row.filled > header.filled or header.is_commented or ends_settings


def _positions(row: Row, request: Request) -> list[int] | None:
    """Return where a row has the wanted headings, or None if it cannot be the header."""
    cells = row.headings
    if request.wanted is None:
        is_text = not any(map(is_value, cells)) and not row.is_rule
        return [place for place, cell in enumerate(cells) if cell] if is_text else None
    if all(is_value(cell) for cell in cells if cell):
        return None
    places = headings.candidates(request.wanted, cells)
    if all(places[column.name] for column in request.wanted if column.required):
        return [place for found in places.values() for place in found]
    return None
