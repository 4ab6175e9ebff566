"""Read a table from a spreadsheet: xlsx, xlsb, xls or ods."""

import datetime
import re
from collections.abc import Iterator
from typing import IO, Any

import python_calamine as calamine

from bayeslsq.errors import DataError, FileError, listing, suggestion
from bayeslsq.files.reading.columns import PADDING, Block, Column, Opened
from bayeslsq.files.reading.layout import TAIL, Layout
from bayeslsq.files.reading.numerals import TWO_WAY
from bayeslsq.files.reading.request import Kind, Request, option
from bayeslsq.files.reading.row import Row
from bayeslsq.files.reading.search import MOST_LINES_ABOVE, find_layout, refuse_headless

#: A sheet is held as a full grid, so one stray cell in a far corner could fill the memory.
_MOST_CELLS = 50_000_000
_is_two_way = re.compile(TWO_WAY).fullmatch


def open_workbook(file: IO[bytes], request: Request) -> Opened:
    """Find the one sheet that has the wanted columns, and return its table."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = _sheet_names(book, request.options.sheet)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except calamine.CalamineError as error:
        raise FileError(
            f"This is not a workbook that can be read ({error}). Save it again, or as CSV."
        ) from None
    layouts = _layouts(sheets, request)
    if not layouts:
        refuse_headless(next(iter(_layouts(sheets, request._replace(wanted=None)).values()), None), request)
    if len(layouts) > 1:
        raise DataError(
            f"The sheets {listing(layouts)} each hold such a table. Choose one, as in "
            f"{option('sheet', next(iter(layouts)))}."
        )
    [(name, layout)] = layouts.items()
    columns = layout.columns(None)
    return Opened(columns, _blocks(_grid(sheets[name]), layout, columns, request.options.decimal or "."))


def _sheet_names(book: Any, choice: str | int | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if choice is None:
        return [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    known = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if isinstance(choice, int) and 1 <= choice <= len(names):
        return [names[choice - 1]]
    if choice not in known:
        raise DataError(
            f"There is no sheet {choice!r}, only {listing(names)}.{suggestion(choice, names)} Give a name, "
            f"or a number from 1, as in {option('sheet', '1')}."
        )
    return [known[str(choice)]]


def _layouts(sheets: dict[str, Any], request: Request) -> dict[str, Layout]:
    """Return the sheets that have a header: if any has values below it, only those."""
    layouts = {}
    for name, sheet in sheets.items():
        grid = _grid(sheet, MOST_LINES_ABOVE)
        rows = (Row(line, list(map(_text, cells))) for line, cells in enumerate(grid, 1))
        if layout := find_layout(rows, request):
            layouts[name] = layout
    return {name: layout for name, layout in layouts.items() if layout.is_sure} or layouts


def _grid(sheet: Any, count: int | None = None) -> list[list[Any]]:
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > _MOST_CELLS:
        raise FileError(f"The sheet {sheet.name!r} spans over {_MOST_CELLS:,} cells. Save the table as CSV.")
    return list(sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True))


def _blocks(grid: list[list[Any]], layout: Layout, columns: list[Column], mark: str) -> Iterator[Block]:
    numeric = [column.position for column in columns if column.kind is not Kind.LABELS]
    rows = [Row(line, list(map(_text, cells))) for line, cells in enumerate(grid, 1)]
    for row, cells in zip(rows, grid, strict=True):
        for place in numeric:
            if place < len(cells) and isinstance(cells[place], float):
                # A stored number is never in doubt, and one more zero keeps 1.234 from seeming so.
                text = row.cells[place]
                row.cells[place] = (text + "0" if _is_two_way(text) else text).replace(".", mark)
    yield from layout.blocks(rows, columns)
    layout.refuse_totals(rows[-10 * TAIL :])


def _text(cell: Any) -> str:
    """Write a cell as a CSV file would hold it, with all its digits, so that the two are read alike."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return cell.value if isinstance(cell, calamine.CellError) else str(cell).strip(PADDING)
