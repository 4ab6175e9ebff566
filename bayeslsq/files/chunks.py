"""Fit files of any size, one chunk at a time."""

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from bayeslsq.design.formula import Formula, Survey, merge_surveys
from bayeslsq.errors import DataError, FileError, ModelError, UnsupportedError
from bayeslsq.files.tables import read_chunks
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior

SPLIT_COVARIANCE = (
    "noise_cov ties all the rows together, so they cannot be fitted piece by piece. Read them into one "
    "table, and fit that."
)


def fit_files(
    model: Model, paths: Any, *, progress: Callable[[Any, pd.DataFrame], None] | None = None, **options: Any
) -> Posterior:
    """Return the posterior given the rows of all the files, holding only a few chunks in memory.

    A formula's levels and constants are learnt from all the rows, so the result is that of one table.
    If there are any to learn, the files are read twice.

    Parameters
    ----------
    model : Model
    paths : path, glob pattern, or a list of them
        The matches of a pattern are read in the order of their names, with ``part-2`` before ``part-10``.
    progress : callable, optional
        Called as ``progress(path, frame)`` after each chunk is absorbed.
    **options
        As for `read`.
    """
    if not isinstance(model, Model):
        raise ModelError(f"fit_files takes a Model first, not {type(model).__name__}.")
    sources = expand(paths)
    chunks = _chunks(model, sources, options)
    head = list(itertools.islice(chunks, 2))
    if len(head) > 1 and model.reader.noise.cov is not None:
        raise UnsupportedError(SPLIT_COVARIANCE)
    if len(head) > 1 and not model.names:
        glance = _survey(model, head)
        model = settle(model, lambda unsettled: survey_files(unsettled, sources, options), glance)
    posterior = model.prior
    for source, frame in itertools.chain((head.pop(0) for _ in range(len(head))), chunks):
        with naming(_name(source)):
            posterior = posterior.update(frame)
        if progress:
            progress(source, frame)
    return posterior


def expand(paths: Any) -> list[Any]:
    """Return the files that paths and patterns stand for, each of which must be there once only."""
    is_one = isinstance(paths, str | bytes | os.PathLike) or hasattr(paths, "read")
    sources: list[Any] = []
    for path in [paths] if is_one or not isinstance(paths, Iterable) else paths:
        if not isinstance(path, str | os.PathLike) and not hasattr(path, "read"):
            raise FileError(f"Expected a path or a glob pattern, not {type(path).__name__}.")
        if hasattr(path, "read") or path == "-" or os.path.exists(path):
            sources.append(path)
        elif matches := glob.glob(os.path.expanduser(path), recursive=True):
            sources += sorted(matches, key=_in_counting_order)
        else:
            raise FileError(f"No file matches {os.fspath(path)!r}. Check the name and the folder.")
    if not sources:
        raise FileError("There are no files to fit. Give at least one path.")
    seen = set()
    for source in filter(is_file, sources):
        if (real := os.path.realpath(source)) in seen:
            raise FileError(f"{_name(source)} is named twice, so its rows would count twice. Name it once.")
        seen.add(real)
    return sources


def is_file(source: Any) -> bool:
    """Tell whether `source` can be opened again, as a pipe cannot."""
    return isinstance(source, str | os.PathLike) and source != "-" and os.path.isfile(source)


def settle(model: Model, scan: Callable[[Model], Survey], glance: Survey | None = None) -> Model:
    """Return a model whose formula is settled over data in pieces. See `Formula.settled_by`."""
    formula = model.reader.design
    assert isinstance(formula, Formula)
    settled = formula.settled_by(lambda unsettled: scan(model.replace(statement=unsettled)), glance)
    return model.replace(statement=settled)


def survey_chunk(model: Model, place: str, data: Any) -> Survey:
    """Return what one chunk shows of the encoding of the model's formula."""
    formula = model.reader.design
    assert isinstance(formula, Formula)
    with naming(place):
        return formula.survey(model.reader.screened(data).values, compact=True)


def survey_files(model: Model, sources: list[Any], options: dict[str, Any]) -> Survey:
    """Return what all the rows of some files show of the encoding of the model's formula."""
    if not all(map(is_file, sources)):
        raise DataError(
            "This formula learns levels or constants from all the rows, and a long stream cannot be read "
            "twice. Declare `levels` and write out the constants, or save the data to a file."
        )
    return _survey(model, _chunks(model, sources, options))


def glance_at(model: Model, source: Any, options: dict[str, Any]) -> Survey:
    """Return what the first chunk of a file shows of the encoding of the model's formula."""
    return _survey(model, itertools.islice(_chunks(model, [source], options), 1))


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Add to an error about a row the file or partition that holds it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{place}: {error}") from None


def _survey(model: Model, chunks: Iterable[tuple[Any, pd.DataFrame]]) -> Survey:
    survey: Survey = {}
    for source, frame in chunks:
        survey = merge_surveys(survey, survey_chunk(model, _name(source), frame))
    return survey


def _chunks(model: Model, sources: list[Any], options: dict[str, Any]) -> Iterator[tuple[Any, pd.DataFrame]]:
    for source in sources:
        for frame in read_chunks(source, model, **options):
            units = frame.attrs["units"]
            yield source, frame
        # Later files are held to what this one showed, such as that a column holds dates.
        if units.keys() - model.units.keys():
            model = model.replace(units={**units, **model.units})


def _name(source: Any) -> str:
    return os.fspath(source) if is_file(source) else "The input"


def _in_counting_order(path: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", path))]
