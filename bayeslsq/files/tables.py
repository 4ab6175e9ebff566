"""Read the columns that a model needs from a data file or a live pipe."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from bayeslsq.errors import DataError, listing
from bayeslsq.model import Model


def _names(model: Model, inputs_only: bool, extra: Sequence[str]) -> list[str]:
    design = model.reader.design
    names = design.inputs if inputs_only else model.reader.names
    if design.is_verbatim:
        names = (*design.names, *(name for name in names if name != "x"))
    return list(dict.fromkeys([*names, *extra]))


def _select(
    frame: pd.DataFrame, model: Model | None, inputs_only: bool, extra: Sequence[str]
) -> pd.DataFrame:
    frame.index = pd.Index(frame.index + 2, name="line")
    if model is None:
        return frame
    stems = {re.sub(r"\s*[(\[].*", "", heading).casefold(): heading for heading in frame}
    columns, units = {}, {}
    for name in _names(model, inputs_only, extra):
        alias = model.reader.aliases.get(name, name)
        heading = alias if alias in frame else stems.get(name.casefold())
        if heading is None:
            raise DataError(f"The data have no column {alias!r}; they have {listing(frame)}.")
        columns[name] = frame[heading]
        if unit := re.search(r"[(\[](.*)[)\]]$", heading):
            units[name] = unit[1]
    frame = pd.DataFrame(columns)
    frame.attrs["units"] = units
    return frame


def read(
    source: Any,
    model: Model | None = None,
    *,
    inputs_only: bool = False,
    extra: Sequence[str] = (),
    **options: Any,
) -> pd.DataFrame:
    """Read a data file."""
    parquet = str(source).endswith(".parquet")
    frame = pd.read_parquet(source) if parquet else pd.read_csv(source, float_precision="round_trip")
    return _select(frame, model, inputs_only, extra)


def read_chunks(source: Any, model: Model, **options: Any) -> Iterator[pd.DataFrame]:
    """Read a data file in pieces."""
    yield read(source, model, **options)


def follow(
    stream: Any, model: Model, *, inputs_only: bool = False, extra: Sequence[str] = (), **options: Any
) -> Iterator[pd.DataFrame]:
    """Yield the rows of a live pipe as they arrive."""
    rows = csv.reader(line if isinstance(line, str) else line.decode() for line in stream)
    header = next(rows)
    for position, row in enumerate(rows):
        yield _select(pd.DataFrame([row], [position], header).astype(float), model, inputs_only, extra)
