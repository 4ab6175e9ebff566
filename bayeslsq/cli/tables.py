"""Join the files of DATA into one table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from bayeslsq.cli.fingerprints import Ledger
from bayeslsq.cli.output import source_name
from bayeslsq.errors import DataError
from bayeslsq.model import Model

if TYPE_CHECKING:
    import pandas as pd


def read_whole(paths: list[str], model: Model, reading: dict[str, Any], ledger: Ledger | None = None) -> Any:
    """Return the rows of all the files as one table."""
    import pandas as pd

    from bayeslsq.files.tables import read

    frames = [read(path, model, **reading) for path in paths]
    for path, frame in zip(paths, frames, strict=True):
        if ledger:
            ledger.add(path, frame)
        if len(paths) > 1:  # An error that names "line 4" then names its file too.
            frame.index = (frame.index.astype(str) + f" of {source_name(path)}").rename("line")
    table = pd.concat(frames) if len(frames) > 1 else frames[0]
    table.attrs["units"] = _common_units(frames, paths)
    return table


def _common_units(frames: Sequence[pd.DataFrame], origins: Sequence[str]) -> dict[str, str]:
    """Return the units of tables that are to be joined, which must agree."""
    found: dict[str, tuple[str, str]] = {}
    for origin, frame in zip(origins, frames, strict=True):
        for name, unit in frame.attrs.get("units", {}).items():
            first_unit, first_origin = found.setdefault(name, (unit, origin))
            if unit != first_unit:
                raise DataError(
                    f"{origin!r} gives {name!r} in {unit!r}, but {first_origin!r} gives it in "
                    f"{first_unit!r}. Convert the values, and the column's heading with them."
                )
    return {name: unit for name, (unit, _) in found.items()}


def blaming(paths: list[str]) -> AbstractContextManager[None]:
    """Add a lone file's name to an error that names only a line. With several, the index names them."""
    from bayeslsq.files.chunks import naming

    return naming(source_name(paths[0])) if len(paths) == 1 else nullcontext()
