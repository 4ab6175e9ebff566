"""What the argument DATA stands for, and the option --at in its place."""

from __future__ import annotations

import csv
import io
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from bayeslsq.cli.output import tell_skipped
from bayeslsq.errors import DataError, listing
from bayeslsq.files.paths import STDIN, expand, name_of, naming, snapshot
from bayeslsq.labels import pd
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior

if TYPE_CHECKING:
    from bayeslsq.files.ingestion import Chunk


def paths_from(patterns: Sequence[str]) -> list[str]:
    """Return the files that DATA names. With none, that is whatever is piped in."""
    if not patterns and sys.stdin.isatty():
        raise click.UsageError("Name a data file, or pipe the data in.")
    if patterns.count(STDIN) > 1:
        raise click.UsageError("Standard input can be read only once.")
    return expand(patterns or STDIN)


def is_stream(path: str) -> bool:
    """Tell whether the data can be read only once, as from standard input or a named pipe."""
    return path == STDIN or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


def read_tables(paths: list[str], model: Model, reading: dict[str, Any]) -> list[Chunk]:
    """Return each file with all its rows."""
    from bayeslsq.files.tables import read_each

    return list(read_each(list(map(snapshot, paths)), model, reading, whole=True))


def new_rows(start: Posterior, tables: list[Chunk], force: bool) -> pd.DataFrame:
    """Return as one table the rows that are neither in a fit nor in an earlier file."""
    from bayeslsq.files.ingestion import Ingestion

    if force or (len(tables) == 1 and not start.n):
        return one_table(tables, len(tables))
    ingestion = Ingestion(start, {}, absorb=None)
    chunks = list(ingestion.take(tables))
    tell_skipped(ingestion)
    return one_table(chunks or [(source, frame[:0]) for source, frame in tables], len(tables))


def one_table(chunks: list[Chunk], file_count: int) -> pd.DataFrame:
    """Join the rows of some files."""
    if file_count == 1:
        return chunks[0][1]
    # An error that names "line 4" then names its file too.
    frames = [
        frame.set_axis((frame.index.astype(str) + f" of {name_of(source)}").rename("line"))
        for source, frame in chunks
    ]
    # A file with no rows has columns of no particular type, which would spoil those of the others.
    table = pd.concat([frame for frame in frames if len(frame)] or frames)
    table.attrs["units"] = {name: unit for frame in frames for name, unit in frame.attrs["units"].items()}
    return table


def read_at(
    at: dict[str, list[str]], model: Model, date_order: str | None, partial: bool = False
) -> pd.DataFrame:
    """Read --at by way of CSV, so that names, units, dates and categories mean what they do in a file.

    If it is `partial`, it may leave inputs out.
    """
    from bayeslsq.files.reading.header import best_positions
    from bayeslsq.files.reading.request import request_for
    from bayeslsq.files.tables import read

    length = max(map(len, at.values()))
    if any(len(values) not in (1, length) or not all(values) for values in at.values()):
        raise click.UsageError("Each --at needs one value, or as many as the others have.")
    wanted = request_for(model, True, (), {}).wanted or ()
    positions = best_positions(wanted, list(at))
    left_out = [column.name for column in wanted if column.required and not positions[column.name]]
    if left_out and not partial:
        raise DataError(f"The model also needs {listing(left_out)}. Give each input its own --at NAME=VALUE.")
    cells = at | {name: ["NaN"] for name in left_out}
    columns = (values * (length // len(values)) for values in cells.values())
    file = io.StringIO()
    file.name = "--at"
    csv.writer(file).writerows([cells, *zip(*columns, strict=True)])
    file.seek(0)
    typed = [value for values in at.values() for value in values]  # These are meant, however odd.
    new = read(file, model, inputs_only=True, decimal=".", date_order=date_order, real=typed)
    if len(new.columns) < len(cells):
        raise DataError(f"Of the names given with --at, the model reads only {listing(new.columns)}.")
    return new.drop(columns=left_out)


def blaming(paths: list[str]) -> AbstractContextManager[None]:
    """Add a lone file's name to an error about the table of `one_table`. With several, its index does."""
    return naming(name_of(paths[0])) if len(paths) == 1 else nullcontext()
