"""Read files whose columns have types: Parquet, a partitioned folder of it, and Stata's."""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayeslsq.design.foreign import lists_levels
from bayeslsq.design.label_values import plain_level
from bayeslsq.errors import DataError, FileError
from bayeslsq.files.paths import expand
from bayeslsq.files.reading import markers, stream
from bayeslsq.files.reading.blocks import Block, OpenTable
from bayeslsq.files.reading.cells import spelt
from bayeslsq.files.reading.columns import Column
from bayeslsq.files.reading.header import match_headings
from bayeslsq.files.reading.numerals import Conventions
from bayeslsq.files.reading.request import Kind, Request

#: Some rows, and the text that their folders' names give to each key column.
_Part = tuple[pa.RecordBatch, Mapping[str, pa.Scalar]]
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(file: IO[bytes], request: Request) -> OpenTable:
    """Return the file's table."""
    schema = pq.read_schema(file)
    columns = _columns(schema.names, request, _stored_units(schema))
    return OpenTable(columns, _blocks(_parts(file, columns, {}), columns))


def open_folder(folder: Any, request: Request) -> OpenTable:
    """Return the table in a folder of Parquet files. A subfolder such as ``site=north`` adds a column."""
    files = _partitions(folder)
    schemas = list(map(_schema_of, files))
    names = list(dict.fromkeys([*schemas[0].names, *next(iter(files.values()))]))
    columns = _columns(names, request, _stored_units(schemas[0]))
    wanted = {column.heading for column in columns}
    for (path, keys), schema in zip(files.items(), schemas, strict=True):
        for heading in wanted - {*schema.names, *keys}:
            raise DataError(f"{path} has no column {heading!r}. Give every partition the same columns.")
    # This refuses a column that has dates in one file and numbers in another.
    needed = [pa.schema(field for field in schema if field.name in wanted) for schema in schemas]
    pa.unify_schemas(needed, promote_options="permissive")
    # No number is written as 01, so such a key is a label. Only a plain string gets parsed.
    coded = {key for keys in files.values() for key, text in keys.items() if re.fullmatch(r"0\d+", text)}
    coded &= {column.heading for column in columns if column.kind is Kind.EITHER}
    cells = (
        {key: pa.scalar(text, pa.large_string() if key in coded else None) for key, text in keys.items()}
        for keys in files.values()
    )
    parts = (part for path, keys in zip(files, cells, strict=True) for part in _parts(path, columns, keys))
    return OpenTable(columns, _blocks(parts, columns))


def open_stata(file: IO[bytes], request: Request) -> OpenTable:
    """Return the file's table, as pandas reads it: a column with value labels is an ordered category."""
    try:
        frame = pd.read_stata(file)
    except Exception as error:  # pandas lets through whatever a damaged file causes.
        raise FileError(f"This Stata file cannot be read ({error}). Save it again, or as CSV.") from None
    columns = _columns(list(frame.columns), request, {})
    table = pa.Table.from_pandas(frame[list({column.heading for column in columns})], preserve_index=False)
    return OpenTable(columns, _blocks(((batch, {}) for batch in table.to_batches()), columns))


def _partitions(folder: Any) -> dict[str, dict[str, str]]:
    """Return the folder's data files in counting order, each with its keys."""
    if os.path.exists(os.path.join(folder, "_delta_log")):
        raise FileError("This is a Delta table, whose folder keeps deleted rows too. Export it as Parquet.")
    files = {}
    for path in filter(os.path.isfile, expand(os.path.join(glob.escape(os.fspath(folder)), "**"))):
        *subfolders, name = Path(path).relative_to(folder).parts
        # Writers start the names of their own notes and unfinished work with an underscore.
        if not any(part.startswith("_") for part in (name, *subfolders) if "=" not in part):
            pairs = (part.split("=", 1) for part in subfolders if "=" in part)
            files[path] = {unquote(key): unquote(text).replace(_NO_KEY, "") for key, text in pairs}
    if not files:
        raise FileError("This folder holds no data files. Check its name.")
    return files


def _schema_of(path: str) -> pa.Schema:
    try:
        return pq.read_schema(path)
    except pa.ArrowInvalid:
        raise FileError(
            f"A folder is read as one Parquet table, but {path} is not whole Parquet. Move it out or, for "
            "other formats, name the files with a pattern such as 'folder/*.csv'."
        ) from None


def _stored_units(schema: pa.Schema) -> Mapping[str, Any]:
    """Return the ``attrs["units"]`` that pandas wrote with a frame."""
    try:
        return dict(json.loads(schema.metadata[b"PANDAS_ATTRS"])["units"])
    except (KeyError, TypeError, ValueError):
        return {}


def _columns(names: list[str], request: Request, units: Mapping[str, Any]) -> list[Column]:
    conventions = Conventions(",")  # As between commas, a point in a key is a decimal point.
    found = match_headings(request.wanted, names, [str(units.get(name) or "") for name in names])
    return [Column(column, request, conventions) for column in found]


def _parts(file: Any, columns: list[Column], keys: Mapping[str, pa.Scalar]) -> Iterator[_Part]:
    with pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False) as parquet:
        wanted = {column.heading for column in columns}
        names = [name for name in parquet.schema_arrow.names if name in wanted]
        length = max(stream.BLOCK_BYTES // (8 * len(wanted) or 1), 1)
        for batch in parquet.iter_batches(length, columns=names):
            yield batch, keys


def _blocks(parts: Iterable[_Part], columns: list[Column]) -> Iterator[Block]:
    """Yield the parts that have rows. Those have no lines, so they are numbered from one."""
    line = 1
    for batch, keys in parts:
        if lines := range(line, line + len(batch)):
            arrays = [
                _cells(batch[column.heading], batch.schema, column)
                if column.heading in batch.schema.names
                else _key_cells(keys[column.heading], len(batch), column)
                for column in columns
            ]
            yield Block(lines, arrays)
            line = lines.stop


def _key_cells(key: pa.Scalar, count: int, column: Column) -> pa.Array:
    cells = pa.repeat(key, count)
    return cells if key.type == pa.string() else markers.without(cells, ("", *column.na))


def _is_pandas_category(schema: pa.Schema, heading: str) -> bool:
    """Tell whether pandas wrote a column as a category. Parquet itself keeps that only for text."""
    fields = (schema.pandas_metadata or {}).get("columns", ())
    return any(
        (field.get("field_name"), field.get("pandas_type")) == (heading, "categorical") for field in fields
    )


def _cells(array: pa.Array, schema: pa.Schema, column: Column) -> pa.Array:
    """Return a column in its own type, unless the model needs another. Only a plain string gets parsed."""
    if pa.types.is_dictionary(array.type):
        if column.kind is not Kind.NUMBERS and lists_levels(array.type, schema):
            levels = markers.without(_labels(array.dictionary, column), column.na).drop_null()
            codes = pc.index_in(_labels(array.dictionary_decode(), column), levels)
            return pa.DictionaryArray.from_arrays(codes, levels, ordered=True)
        array = array.dictionary_decode()
    kind = array.type
    is_category = column.kind is Kind.EITHER and _is_pandas_category(schema, column.heading)
    if column.kind is not Kind.LABELS and not is_category:
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            return array.cast(pa.float64(), safe=False)
        if pa.types.is_decimal(kind):  # By way of text, since the direct cast is not correctly rounded.
            return array.cast(pa.string()).cast(pa.float64())
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return array.cast(pa.timestamp(getattr(kind, "unit", "us")))
        if pa.types.is_duration(kind) or pa.types.is_null(kind):
            return array
        if pa.types.is_time(kind) or column.kind is Kind.NUMBERS:
            return _labels(array, column).cast(pa.string()).fill_null("")
    return markers.without(_labels(array, column), ("", *column.na))


def _labels(array: pa.Array, column: Column) -> pa.Array:
    """Return values as the labels that they would be in a table in memory."""
    kind = array.type
    # Saved fits of the first format name a duration by its count of Arrow's units.
    is_counted = pa.types.is_duration(kind) and column.known and all(map(str.isdigit, column.known))
    if (pa.types.is_temporal(kind) or pa.types.is_boolean(kind)) and not is_counted:
        array = spelt(array, plain_level)
    if pa.types.is_floating(kind):
        array = pc.if_else(pc.is_nan(array), None, array)
    try:
        return array.cast(pa.large_string())
    except pa.ArrowException:
        raise DataError(
            f"The column {column.heading!r} holds values of type {kind}. Store numbers, dates or text in it."
        ) from None
