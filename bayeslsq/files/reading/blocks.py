"""Turn a table's blocks of raw cells into frames of values."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayeslsq.errors import DataError
from bayeslsq.files.reading import footers
from bayeslsq.files.reading.cells import AmbiguityError
from bayeslsq.files.reading.columns import Column


class Block(NamedTuple):
    """Some rows: their line numbers, and an array for each column."""

    lines: Sequence[int]
    arrays: list[pa.Array]


class OpenTable(NamedTuple):
    """A table whose columns have been found, and whose rows are yet to be read."""

    columns: list[Column]
    blocks: Iterator[Block]
    #: Gives the last rows once the blocks are used up, if the format is one in which people write footers.
    ending: Callable[[], footers.Ending] | None = None
    #: Tells whether the text has ended, and within a line.
    is_cut: Callable[[], bool] = bool


def converted(table: OpenTable, patience: float) -> Iterator[Block]:
    """Yield converted blocks, holding back up to `patience` of them until a later one settles a doubt."""
    waiting: deque[Block] = deque()
    for block in table.blocks:
        waiting.append(block)
        try:
            if len(waiting) > 1:
                _convert(block, table.columns)  # The columns learn from it.
            while waiting:
                yield _convert(waiting[0], table.columns)
                waiting.popleft()
        except AmbiguityError:
            if len(waiting) > patience:
                _convert(waiting[0], table.columns)  # The error should name the first doubtful line.
                raise
    for block in waiting:
        yield _convert(block, table.columns)


def converted_at_once(table: OpenTable) -> Iterator[Block]:
    """Yield converted blocks without waiting. Halving finds the rows before a bad cell, which come first."""
    for block in table.blocks:
        try:
            yield _convert(block, table.columns)
        except DataError:
            if not (middle := len(block.lines) // 2):
                raise
            parts = (slice(middle), slice(middle, None))
            halves = (Block(block.lines[part], [array[part] for array in block.arrays]) for part in parts)
            yield from converted_at_once(table._replace(blocks=halves))


def checked(blocks: Iterator[Block], table: OpenTable, are_readings: bool) -> Iterator[Block]:
    """Pass converted blocks on, and then refuse what only the whole table shows: a far -999, or a footer.

    Only among readings do a footer's numbers show it.
    """
    tallies = [footers.Tally(column.position, column.real) for column in table.columns]
    for block in blocks:
        if table.ending:
            for tally, values in zip(tallies, block.arrays, strict=True):
                tally.add(values, block.lines)
        yield block
    for column in table.columns:
        column.sentinels.check()
        if are_readings:
            column.wraps.check()
    if table.ending:
        ending = table.ending()
        footers.refuse_labelled(ending)
        if are_readings:
            footers.refuse_totals(ending, tallies)


def as_frame(blocks: Sequence[Block], columns: list[Column]) -> pd.DataFrame:
    """Join converted blocks, with their lines as the index and their units in ``attrs``."""
    values = {
        column.name: _joined([block.arrays[at] for block in blocks]) for at, column in enumerate(columns)
    }
    frame = pd.DataFrame(values, pd.Index(joined_lines(blocks), name="line"), copy=False)
    frame.attrs["units"] = {column.name: column.unit for column in columns if column.unit}
    return frame


def joined_lines(blocks: Sequence[Block]) -> Any:
    """Return the line numbers of several blocks: a range, unless some line between them is not data."""
    spans = [block.lines for block in blocks]
    whole = range(spans[0][0], spans[-1][-1] + 1) if spans else range(0)
    if len(whole) == sum(map(len, spans)):
        return whole
    return np.concatenate(
        [np.arange(span.start, span.stop) if isinstance(span, range) else span for span in spans]
    )


def _convert(block: Block, columns: list[Column]) -> Block:
    """Convert each column. One that is in doubt gets a second try, after the others have had their say."""
    pairs, values = list(zip(columns, block.arrays, strict=True)), {}
    for column, array in pairs:
        with contextlib.suppress(AmbiguityError):
            values[column] = column.convert(array, block.lines)
    for column, array in pairs:
        if column not in values:
            values[column] = column.convert(array, block.lines)
    return Block(block.lines, [values[column] for column in columns])


def _joined(arrays: list[pa.Array]) -> Any:
    """Join the pieces of a column. A piece with no value at all has no type of its own."""
    typed = [array for array in arrays if array.type != pa.null()]
    kind = typed[0].type if typed else pa.float64()
    if pa.types.is_dictionary(kind) and all(array.dictionary == typed[0].dictionary for array in typed):
        return pa.chunked_array(array.cast(kind) for array in arrays).to_pandas().array
    if not (pa.types.is_floating(kind) or pa.types.is_temporal(kind)):
        # Pieces that each list their own levels say nothing of an order.
        return pa.chunked_array([array.cast(pa.large_string()) for array in arrays]).to_pandas().array
    arrays = [pa.nulls(len(array), kind) if array.type == pa.null() else array for array in arrays]
    return np.concatenate([array.to_numpy(zero_copy_only=False) for array in arrays] or [np.empty(0)])
