"""What a reader needs in order to repeat a fit."""

import datetime
import hashlib
import os
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from bayeslsq import __version__
from bayeslsq.design.rows import Rows
from bayeslsq.errors import FileError
from bayeslsq.internals import rows_of
from bayeslsq.posterior import Posterior

File = str | os.PathLike[str]

_PACKAGES = ("numpy", "scipy", "numba", "pandas", "matplotlib")


def reproduction(
    post: Posterior,
    data: Any,
    source: File | Sequence[File] | None,
    seed: int | None,
    *,
    sampled: bool,
    derives: bool,
) -> dict[str, str]:
    """Return the model, the hashes of the data, the seeds, the versions and the time, by heading.

    `sampled` says whether there was a cross-check, and `derives` whether there are derived quantities.
    """
    facts = {"Model": repr(post.model)}
    files = [source] if isinstance(source, str | os.PathLike) else list(source or ())
    for number, file in enumerate((file for file in files if os.fspath(file) != "-"), start=1):
        facts[f"File {number}" if len(files) > 1 else "File"] = _file_hash(Path(file))
    if data is not None:
        facts["Rows"] = _rows_hash(rows_of(post.model, data)[1])
    seeds = [str(seed)] if seed is not None else ["not recorded"] if sampled else []
    if derives:
        seeds.append("0 for derived quantities that need draws")
    facts["Seed"] = "; ".join(seeds) or "none: the results use no random numbers"
    packages = (*_PACKAGES, "pymc", "arviz") if sampled else _PACKAGES
    versions = [f"bayeslsq {__version__}", f"Python {platform.python_version()}"]
    facts["Versions"] = ", ".join(versions + [f"{name} {metadata.version(name)}" for name in packages])
    facts["Written"] = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC"
    return facts


def _rows_hash(rows: Rows) -> str:
    rows, digest = rows.independent(), hashlib.sha256()  # So that noise_cov counts too.
    for values in (rows.design, rows.target, rows.dense_multipliers()):
        digest.update(np.ascontiguousarray(values, "<f8").data)
    return f"{len(rows.target):,} as fitted, SHA-256 {digest.hexdigest()}"


def _file_hash(file: Path) -> str:
    if file.exists() and not file.is_file():  # A pipe cannot be read a second time.
        return file.name
    try:
        with file.open("rb") as stream:
            return f"{file.name}, SHA-256 {hashlib.file_digest(stream, 'sha256').hexdigest()}"
    except OSError as error:
        raise FileError(f"Cannot read the source {str(file)!r} to hash it: {error.strerror}.") from None
