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

from bayeslsq.errors import DataError, listing
from bayeslsq.files.fingerprints import Ledger
from bayeslsq.files.sources import STDIN, expand, name_of, naming
from bayeslsq.model import Model

if TYPE_CHECKING:
    import pandas as pd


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


def read_whole(
    paths: list[str], model: Model, reading: dict[str, Any], ledger: Ledger | None = None
) -> pd.DataFrame:
    """Return the rows of all the files as one table, and enter each in `ledger`."""
    import pandas as pd

    from bayeslsq.files.tables import read_each

    frames = []
    for path, frame in read_each(paths, model, reading, whole=True):
        if ledger:
            ledger.add(path, frame)
        if len(paths) == 1:
            return frame
        # An error that names "line 4" then names its file too.
        frame.index = (frame.index.astype(str) + f" of {name_of(path)}").rename("line")
        frames.append(frame)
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
    from bayeslsq.files.reading.headings import best_positions
    from bayeslsq.files.reading.request import request_for
    from bayeslsq.files.tables import read

    length = max(map(len, at.values()))
    if any(len(values) not in (1, length) or not all(values) for values in at.values()):
        raise click.UsageError("Each --at needs one value, or as many as the others have.")
    wanted = request_for(model, True, (), {}).wanted or ()
    positions = best_positions(wanted, list(at))
    left_out = [
        column.name for column in wanted if partial and column.required and not positions[column.name]
    ]
    cells = at | {name: ["NaN"] for name in left_out}
    columns = (values * (length // len(values)) for values in cells.values())
    file = io.StringIO()
    file.name = "--at"
    csv.writer(file).writerows([cells, *zip(*columns, strict=True)])
    file.seek(0)
    new = read(file, model, inputs_only=True, decimal=".", date_order=date_order)
    if len(new.columns) < len(cells):
        raise DataError(f"Of the names given with --at, the model reads only {listing(new.columns)}.")
    return new.drop(columns=left_out)


def blaming(paths: list[str]) -> AbstractContextManager[None]:
    """Add a lone file's name to an error about the table of `read_whole`. With several, its index does."""
    return naming(name_of(paths[0])) if len(paths) == 1 else nullcontext()
