"""Read the wanted columns of a Parquet file, a batch of rows at a time."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayeslsq.design.formula.levels import plain_level
from bayeslsq.errors import DataError
from bayeslsq.files.reading import headings, stream
from bayeslsq.files.reading.blocks import Block, OpenTable
from bayeslsq.files.reading.columns import Column
from bayeslsq.files.reading.numerals import Conventions
from bayeslsq.files.reading.request import Kind, Request


def open_parquet(file: IO[bytes], request: Request) -> OpenTable:
    """Return the file's table. Its rows have no lines, so they are numbered from one."""
    parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    conventions = Conventions()
    found = headings.match(request.wanted, parquet.schema_arrow.names)
    columns = [Column(column, request, conventions) for column in found]
    return OpenTable(columns, _blocks(parquet, columns))


def _blocks(parquet: pq.ParquetFile, columns: list[Column]) -> Iterator[Block]:
    names, line = list(dict.fromkeys(column.heading for column in columns)), 1
    rows_at_once = max(stream.BLOCK_BYTES // (8 * len(names) or 1), 1)
    for batch in parquet.iter_batches(rows_at_once, columns=names):
        lines = range(line, line + len(batch))
        yield Block(lines, [_cells(batch[column.heading], column) for column in columns])
        line = lines.stop


def _cells(array: pa.Array, column: Column) -> pa.Array:
    """Return stored numbers and times as they are, and anything else as the text that a CSV would hold."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
        if column.kind is Kind.EITHER:
            column.kind = Kind.LABELS
    kind = array.type
    if column.kind is not Kind.LABELS:
        if pa.types.is_floating(kind) or pa.types.is_integer(kind):
            return array.cast(pa.float64(), safe=False)
        if pa.types.is_decimal(kind):  # By way of text, since the direct cast is not correctly rounded.
            return array.cast(pa.string()).cast(pa.float64())
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return array.cast(pa.timestamp(getattr(kind, "unit", "us")))
        if pa.types.is_duration(kind):
            return array
    if pa.types.is_timestamp(kind):  # Arrow's own text would add a midnight and six zeros to a date.
        moments = array.dictionary_encode()
        array = pa.array(map(plain_level, moments.dictionary.to_pylist()), pa.string()).take(moments.indices)
    if pa.types.is_floating(kind):
        array = pc.if_else(pc.is_nan(array), None, array)
    try:
        return array.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        raise DataError(
            f"The column {column.heading!r} holds values of type {kind}. Store numbers, dates or text in it."
        ) from None
