"""Fit Dask collections and files on a cluster. Workers send back a triangle each, never rows."""

import math
import os
from collections.abc import Callable
from typing import Any

from bayeslsq.design.arrays import Basis, Matrix
from bayeslsq.design.formula import Survey, merge_surveys
from bayeslsq.dynamics import Static
from bayeslsq.errors import BayesLsqError, DataError, FileError, UnsupportedError, import_extra
from bayeslsq.files.chunks import (
    SPLIT_COVARIANCE,
    expand,
    fit_files,
    glance_at,
    is_file,
    naming,
    settle,
    survey_chunk,
    survey_files,
)
from bayeslsq.merging import merge
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior

_MERGED_AT_ONCE = 8


def update_from_dask(posterior: Posterior, data: Any, y: Any = None, noise_cov: Any = None) -> Posterior:
    """Return `posterior` after the rows of a Dask DataFrame or array, on whichever scheduler is current.

    Every task is a pure function of its partition, so one that Dask runs again still counts once.
    """
    delayed, model = import_extra("dask", "dask").delayed, posterior.model
    if noise_cov is not None or model.reader.noise.cov is not None:
        raise UnsupportedError(SPLIT_COVARIANCE)
    parts = [(f"Partition {number}", *part) for number, part in enumerate(_partitions(model, data, y))]
    if not model.names:

        def scan(unsettled: Model, count: int | None = None) -> Survey:
            shared = delayed(unsettled, traverse=False)
            surveys = [delayed(survey_chunk)(shared, place, rows) for place, rows, _ in parts[:count]]
            return dict(_tree(delayed(merge_surveys), surveys).compute())

        model = settle(model, scan, scan(model, 1))
        if not model.names:
            raise DataError("The data have no usable row, so the formula has no columns. Pass some rows.")
        posterior = Posterior(model, model.prior.digest._replace(dropped=posterior.dropped))
    if not isinstance(model.dynamics, Static):  # The order matters, so each partition waits for the last.
        state = delayed(posterior, traverse=False)
        for part in parts:
            state = delayed(_absorb)(state, *part)
        return state.compute()
    prior = delayed(model.prior, traverse=False)
    return merge(
        posterior, _tree(delayed(merge), [delayed(_absorb)(prior, *part) for part in parts]).compute()
    )


def fit_files_on_cluster(
    model: Model,
    paths: Any,
    address: str,
    *,
    progress: Callable[[Any, int], None] | None = None,
    **options: Any,
) -> Posterior:
    """Do what `fit_files` does with one task for each file, on the Dask scheduler at `address`.

    The workers need bayeslsq, and must see the files at the same paths. `progress` is called as
    ``progress(path, rows)`` for each file.
    """
    distributed = import_extra("distributed", "dask")
    if not isinstance(model.dynamics, Static):
        raise UnsupportedError(
            f"{type(model.dynamics).__name__} takes its rows in order, so a cluster cannot help. Fit the "
            "files without a scheduler."
        )
    if model.reader.noise.cov is not None:
        raise UnsupportedError(SPLIT_COVARIANCE)
    sources = expand(paths)
    if not all(map(is_file, sources)):
        raise FileError("Workers can read only files, not a pipe or a folder. Name the files.")
    files = [os.path.abspath(source) for source in sources]
    if not address:  # Dask would start a cluster of its own.
        raise BayesLsqError("Give the scheduler's address, such as tcp://127.0.0.1:8786.")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise BayesLsqError(
            f"No Dask scheduler answers at {address!r} ({error}). Check the address, and that it is running."
        ) from None
    with client:

        def scan(unsettled: Model) -> Survey:
            surveys = [client.submit(survey_files, unsettled, [file], options, pure=False) for file in files]
            return merge_surveys(*client.gather(surveys))

        if not model.names:
            model = settle(
                model, scan, client.submit(glance_at, model, files[0], options, pure=False).result()
            )
        posterior = model.prior
        fits = [client.submit(fit_files, model, file, pure=False, **options) for file in files]
        for source in sources:
            part = fits.pop(0).result()
            posterior = merge(posterior, part)
            if progress:
                progress(source, part.n + part.dropped)
    return posterior


def _absorb(posterior: Posterior, place: str, data: Any, y: Any) -> Posterior:
    with naming(place):
        return posterior.update(data, y)


def _tree(combine: Any, tasks: list[Any]) -> Any:
    while len(tasks) > 1:
        tasks = [combine(*tasks[at : at + _MERGED_AT_ONCE]) for at in range(0, len(tasks), _MERGED_AT_ONCE)]
    return tasks[0]


def _partitions(model: Model, data: Any, y: Any) -> list[tuple[Any, Any]]:
    """Return the delayed arguments of `update` for each partition."""
    reader = model.reader
    if y is not None and not isinstance(reader.design, Matrix | Basis):
        reader.design.arrange(data, y)  # This refuses it.
    if hasattr(data, "numblocks"):
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
        if y is not None and not math.isnan(length := data.shape[0]):
            y = import_extra("dask.array", "dask").asarray(y)
            if y.shape[:1] != (length,):
                raise DataError(f"`x` has {length:,} rows, but `y` has shape {y.shape}. Give one y for each.")
            y = y.rechunk((data.chunks[0], *y.shape[1:]))
    elif hasattr(data, "columns"):
        names = (*reader.names, *reader.design.parts)
        wanted = {*names, *(reader.aliases.get(name, name) for name in names)}
        has = [
            reader.aliases.get(name, name) in data.columns or name in data.columns
            for name in reader.design.parts or reader.names
        ]
        # Dask then reads no other column. If one is lacking, the error should list them all.
        if has and all(has):
            data = data[[column for column in data.columns if column in wanted]]
    elif not hasattr(data, "divisions"):
        raise DataError(f"A Dask {type(data).__name__} cannot be fitted. Pass a Dask DataFrame or array.")
    blocks = _blocks(data)
    responses = _blocks(y) if hasattr(y, "to_delayed") else [None] * len(blocks) * (y is None)
    if len(responses) != len(blocks):
        raise DataError("`y` must be a Dask collection with the same partitions as `x`. Repartition it.")
    return list(zip(blocks, responses, strict=True))


def _blocks(collection: Any) -> list[Any]:
    blocks = collection.to_delayed()
    return list(getattr(blocks, "flat", blocks))
