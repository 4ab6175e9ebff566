"""Read the columns that a model needs from a data file or a live pipe."""

import contextlib
import io
import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayeslsq.errors import BayesLsqError, DataError, FileError
from bayeslsq.files.reading import source as sources
from bayeslsq.files.reading.columns import Block, Column, Opened, joined_lines
from bayeslsq.files.reading.delimited import open_text
from bayeslsq.files.reading.request import AmbiguityError, Options, Request, wanted_columns
from bayeslsq.model import Model

_PARQUET, _WORKBOOKS = b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
#: How many blocks `read_chunks` holds back while it waits for a row that settles a doubt.
_MOST_BLOCKS_HELD = 8


def read(
    source: Any,
    model: Model | None = None,
    *,
    inputs_only: bool = False,
    extra: Sequence[str] = (),
    **options: Any,
) -> pd.DataFrame:
    """Read a table as an instrument or a spreadsheet saved it.

    The header is found by the model's names, below any titles and settings. Whatever could be misread is
    an error that gives the line and the remedy.

    Parameters
    ----------
    source : path, "-" or file
        CSV, TSV, aligned text, a workbook or Parquet, told apart by content. "-" is standard input.
    model : Model, optional
        Says which columns to read, in what units, and which are categories. If left out, all are read.
    inputs_only : bool
        Whether to read only what a prediction needs.
    extra : sequence of str
        More columns, read as labels.
    decimal : {".", ","}, optional
        The decimal mark, if the numbers do not show it, as with ``1,234``.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, if the dates do not show it, as with ``02/09/2021``.
    encoding : str, optional
        The encoding, if it is neither Unicode nor Windows-1252.
    sheet : str or int, optional
        A sheet's name, or its number from 1, if several have the columns.
    header : sequence of str, optional
        The headings, if the file has none.

    Returns
    -------
    pandas.DataFrame
        The columns under the model's names, indexed by line number, with units in ``attrs["units"]``.
    """
    with _table(source, _request(model, inputs_only, extra, options)) as table:
        return _frame(list(_converted(table, math.inf)), table.columns)


def read_chunks(
    source: Any, model: Model, *, inputs_only: bool = False, extra: Sequence[str] = (), **options: Any
) -> Iterator[pd.DataFrame]:
    """Yield what `read` gives, as one or more frames. Text and Parquet are read in bounded memory."""
    with _table(source, _request(model, inputs_only, extra, options)) as table:
        frames = (_frame([block], table.columns) for block in _converted(table, _MOST_BLOCKS_HELD))
        yield next(frames, _frame([], table.columns))
        yield from frames


def follow(
    stream: Any, model: Model, *, inputs_only: bool = False, extra: Sequence[str] = (), **options: Any
) -> Iterator[pd.DataFrame]:
    """Yield the rows of a live pipe as they arrive: each frame holds all that have come since the last.

    The parameters are those of `read`. The rows before a bad one are yielded before its error is raised.
    """
    with _table(stream, _request(model, inputs_only, extra, options, live=True)) as table:
        for block in table.blocks:
            for part in _up_to_fault(block, table.columns):
                yield _frame([part], table.columns)


def _request(
    model: Model | None, inputs_only: bool, extra: Sequence[str], options: dict[str, Any], live: bool = False
) -> Request:
    wanted = None if model is None else wanted_columns(model, inputs_only, extra, live)
    return Request(wanted, Options.checked(options), live)


@contextlib.contextmanager
def _table(source: Any, request: Request) -> Iterator[Opened]:
    """Open a source of any format, and put its name on every error."""
    name = sources.name_of(source)
    try:
        with sources.opened(source) as stream:
            yield _by_content(stream, request)
    except BayesLsqError as error:
        kind = DataError if isinstance(error, DataError) else type(error)
        raise kind(f"{name}: {error}") from None
    except (OSError, UnicodeError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(". \n")
        raise FileError(f"Cannot read {name}: {reason}.") from error


def _by_content(stream: Any, request: Request) -> Opened:
    pieces = sources.pieces_of(stream, request.live)
    first = next(pieces, b"")
    if isinstance(first, str) or not first.startswith((_PARQUET, *_WORKBOOKS)):
        return open_text(sources.text_blocks(first, pieces, request.options.encoding), request)
    # These formats keep their contents list at the end, so a pipe must be taken in whole.
    file = (
        stream if hasattr(stream, "seekable") and stream.seekable() else io.BytesIO(first + b"".join(pieces))
    )
    file.seek(0)
    if first.startswith(_PARQUET):
        from bayeslsq.files.reading.parquet import open_parquet

        return open_parquet(file, request)
    from bayeslsq.files.reading.workbook import open_workbook

    return open_workbook(file, request)


def _convert(block: Block, columns: list[Column]) -> Block:
    """Convert each column. One that is in doubt gets a second try, after the others have had their say."""
    values = {}
    for column, cells in zip(columns, block.cells, strict=True):
        with contextlib.suppress(AmbiguityError):
            values[column] = column.convert(cells, block.lines)
    pairs = zip(columns, block.cells, strict=True)
    return Block(
        block.lines,
        [
            values[column] if column in values else column.convert(cells, block.lines)
            for column, cells in pairs
        ],
    )


def _converted(table: Opened, patience: float) -> Iterator[Block]:
    """Yield converted blocks, holding back up to `patience` of them until a later one settles a doubt."""
    waiting: deque[Block] = deque()
    for block in table.blocks:
        waiting.append(block)
        try:
            if len(waiting) > 1:
                _convert(block, table.columns)
            while waiting:
                yield _convert(waiting[0], table.columns)
                waiting.popleft()
        except AmbiguityError:
            if len(waiting) > patience:
                break
    for block in waiting:
        yield _convert(block, table.columns)


def _up_to_fault(block: Block, columns: list[Column]) -> Iterator[Block]:
    """Yield a block converted or, if it has a bad cell, its rows up to that one."""
    try:
        yield _convert(block, columns)
    except DataError:
        if len(block.lines) == 1:
            raise
        middle = len(block.lines) // 2
        for half in (slice(middle), slice(middle, None)):
            yield from _up_to_fault(Block(block.lines[half], [cells[half] for cells in block.cells]), columns)


def _frame(blocks: list[Block], columns: list[Column]) -> pd.DataFrame:
    values = {
        column.name: _joined([block.cells[place] for block in blocks]) for place, column in enumerate(columns)
    }
    frame = pd.DataFrame(values, pd.Index(joined_lines(blocks), name="line"), copy=False)
    frame.attrs["units"] = {column.name: column.unit for column in columns if column.unit}
    return frame


def _joined(arrays: list[pa.Array]) -> Any:
    """Join the pieces of a column. A piece with no value at all has no type of its own."""
    kind = next((array.type for array in arrays if array.type != pa.null()), pa.float64())
    arrays = [pa.nulls(len(array), kind) if array.type == pa.null() else array for array in arrays]
    if pa.types.is_string(kind):
        return pa.chunked_array(arrays, kind).to_pandas().array
    return np.concatenate([array.to_numpy(zero_copy_only=False) for array in arrays] or [np.empty(0)])
