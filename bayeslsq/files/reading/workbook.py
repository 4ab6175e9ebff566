"""Read a table from a spreadsheet: xlsx, xlsb, xls or ods."""

import contextlib
import datetime
from collections.abc import Iterator, Sequence
from typing import IO, Any

import python_calamine as calamine

from bayeslsq.errors import DataError, FileError, listing, option, suggestion
from bayeslsq.files.reading.blocks import OpenTable
from bayeslsq.files.reading.cells import PADDING
from bayeslsq.files.reading.footers import TAIL
from bayeslsq.files.reading.header import MOST_LINES_ABOVE, Header, find_header, refuse_headless
from bayeslsq.files.reading.request import Kind, Request
from bayeslsq.files.reading.row import Row
from bayeslsq.files.reading.table_layout import Layout

#: A sheet is held as a full grid, so one stray cell in a far corner could fill the memory.
_MOST_CELLS = 50_000_000


def open_workbook(file: IO[bytes], request: Request) -> OpenTable:
    """Find the one sheet that has the wanted columns, and return its table."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = _sheet_names(book, request.options.sheet)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in names}
    except calamine.CalamineError as error:
        raise FileError(
            f"This is not a workbook that can be read ({error}). Save it again, or as CSV."
        ) from None
    headers = _headers(sheets, request)
    if not headers:
        refuse_headless(next(iter(_headers(sheets, request._replace(wanted=None)).values()), None), request)
    name, *others = headers
    if others:
        raise DataError(
            f"The sheets {listing(headers)} each hold such a table. Choose one, as in ",
            option("sheet", name),
            ".",
        )
    layout = Layout(headers[name], separator=None)
    numeric = [
        column.position
        for column in layout.columns
        if column.kind is Kind.NUMBERS or (column.kind is Kind.EITHER and column.position in layout.numeric)
    ]
    rows = list(_rows(sheets[name], None, numeric))
    with contextlib.suppress(calamine.MergedCellsNotSupported):
        _fill_merged(rows, sheets[name].merged_cell_ranges, layout)
    # A sheet may end with many rows that hold only notes or formatting.
    return OpenTable(layout.columns, layout.blocks(rows), lambda: layout.ending(rows[-10 * TAIL :]))


def _sheet_names(book: Any, choice: str | int | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if choice is None:
        return [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if name := choice if choice in names else by_number.get(str(choice)):
        return [str(name)]
    raise DataError(
        f"There is no sheet {choice!r}, only {listing(names)}.{suggestion(choice, names)} Give a name, or a "
        "number from 1, as in ",
        option("sheet", 1),
        ".",
    )


def _headers(sheets: dict[str, Any], request: Request) -> dict[str, Header]:
    """Return the sheets that have a header: if any has values below it, only those."""
    found = {name: find_header(_rows(sheet, MOST_LINES_ABOVE), request) for name, sheet in sheets.items()}
    headers = {name: header for name, header in found.items() if header}
    return {name: header for name, header in headers.items() if header.is_sure} or headers


def _fill_merged(rows: list[Row], ranges: Sequence[Any], layout: Layout) -> None:
    """Give the value of a merged cell to each of its rows, unless that would repeat a whole reading."""
    has_own = [any(map(row.cell, layout.header.positions)) for row in rows] if ranges else []
    for (top, left), (bottom, _) in ranges:
        if top >= layout.start and left in layout.header.positions:
            for at in filter(has_own.__getitem__, range(top + 1, min(bottom + 1, len(rows)))):
                rows[at].cells[left] = rows[top].cells[left]


def _rows(sheet: Any, count: int | None, numeric: Sequence[int] = ()) -> Iterator[Row]:
    """Yield a sheet's rows as text."""
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > _MOST_CELLS:
        raise FileError(f"The sheet {sheet.name!r} spans over {_MOST_CELLS:,} cells. Save the table as CSV.")
    rows = sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
    for line, cells in enumerate(rows, 1):
        texts = list(map(_text, cells))
        for position in numeric:
            if position < len(cells) and isinstance(cells[position], float) and "." in texts[position]:
                # Written as 1234e-3, a stored number says nothing of the decimal mark of text beside it.
                digits, _, exponent = texts[position].partition("e")
                whole, _, decimals = digits.partition(".")
                texts[position] = f"{whole}{decimals}e{int(exponent or 0) - len(decimals)}"
        yield Row(line, texts)


def _text(cell: Any) -> str:
    """Write a cell as a CSV file would hold it, with all its digits, so that the two are read alike."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return cell.value if isinstance(cell, calamine.CellError) else str(cell).strip(PADDING)
