"""Turn the observed variables of a PyMC model into the rows of a design-matrix model."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayeslsq.bridges.pymc.families import refusal
from bayeslsq.bridges.pymc.forms import NoSuchForm
from bayeslsq.bridges.pymc.graph import Distribution
from bayeslsq.bridges.pymc.source import Source
from bayeslsq.errors import DataError, listing
from bayeslsq.kernels import Array

#: The column that holds the part of the mean with no coefficient.
OFFSET = "constant term"
#: Correlated readings are fitted through one dense covariance matrix.
_MOST_CORRELATED = 5_000


class _Readings(NamedTuple):
    """The rows of one observed variable. `spread` holds their sds over sigma, or blocks of covariance."""

    name: str
    design: Array
    target: Array
    offset: Array
    spread: Array


def tabulate(source: Source, likelihoods: list[Distribution]) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return a table of the readings, and the arguments of Model that state what is known of the noise."""
    parts = [_readings(source, likelihood) for likelihood in likelihoods]
    data = {
        "x": np.vstack([part.design for part in parts]),
        "y": np.concatenate([part.target for part in parts]),
    }
    if (offset := np.concatenate([part.offset for part in parts])).any():
        data[OFFSET] = offset
    if any(part.spread.ndim > 1 for part in parts):
        return data, {"noise_cov": _covariance(parts)}
    sds = np.concatenate([part.spread for part in parts])
    if source.noise and (sds == 1).all():
        return data, {}
    if source.noise:
        return data | {"noise weight": sds**-2}, {"weights": "noise weight"}
    if np.unique(sds).size == 1:
        return data, {"noise_sd": float(sds[0])}
    return data | {"noise sd": sds}, {"noise_sd": "noise sd"}


def _readings(source: Source, likelihood: Distribution) -> _Readings:
    name, (mean, spread) = likelihood.name, likelihood.parameters
    try:
        design, offset = source.linear_form(mean)
    except NoSuchForm as reason:
        raise refusal(f"The mean of {name!r} is not linear in the coefficients: {reason}") from None
    observed, spread = source.observed[name], source.at_origin(spread).astype(float)
    shape, width = observed.shape, design.shape[-1]
    block = shape[-1:] if likelihood.family == "MvNormal" else ()
    # PyMC repeats the data to fill a larger stated shape, and so counts each reading more than once.
    stated = shape if likelihood.size is None else (*source.at_origin(likelihood.size).tolist(), *block)
    try:
        np.broadcast_to(np.broadcast_to(0, stated), shape)
        design = np.broadcast_to(design, (*shape, width)).reshape(-1, width)
        spreads = np.broadcast_to(spread, shape + block).reshape(-1, *block, *block)
        offset = np.broadcast_to(offset, shape).ravel()
    except ValueError:
        raise DataError(
            f"The data of {name!r} have shape {shape}, but it is stated to have {stated}, its mean has "
            f"{offset.shape} and its spread {spread.shape}. Make them agree."
        ) from None
    valid = np.isfinite(design).all(axis=1) & np.isfinite(observed.ravel())
    if not block:
        valid &= (spreads > 0) & (spreads < np.inf)
    if not valid.all():
        raise DataError(
            f"At position {valid.argmin()} of {name!r}, the data or the mean are not finite, or the sd is "
            "not above zero. Correct that row or leave it out."
        )
    return _Readings(name, design, observed.ravel(), offset, spreads)


def _covariance(parts: list[_Readings]) -> Array:
    if (count := sum(len(part.target) for part in parts)) > _MOST_CORRELATED:
        correlated = listing(part.name for part in parts if part.spread.ndim > 1)
        raise refusal(f"{correlated} is correlated, with {count:,} readings, over {_MOST_CORRELATED:,}")
    blocks = (part.spread if part.spread.ndim > 1 else [np.diag(part.spread**2)] for part in parts)
    return np.asarray(block_diag(*itertools.chain(*blocks)))
