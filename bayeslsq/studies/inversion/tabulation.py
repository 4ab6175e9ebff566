"""The posterior of the unknown input, from its prior and its likelihood on a grid."""

import math
from collections.abc import Callable

import numpy as np

from bayeslsq.distributions.tabulated import Tabulated
from bayeslsq.errors import (
    ModelError,
    option,
)
from bayeslsq.kernels import Array
from bayeslsq.kernels.crossings import around
from bayeslsq.priors.coefficients import Normal
from bayeslsq.studies.inversion.curve import Range, checked_range

_POINTS = 20_000
#: A density below this share of the highest is taken for none.
_NEGLIGIBLE = 1e-30


def tabulate(
    prior: Normal | Range, log_likelihood: Callable[[Array], Array], near: Array, bounds: Range
) -> Tabulated:
    """Return the posterior within `bounds`. The points `near` must resolve the peak of the likelihood."""
    if isinstance(prior, Normal):
        centre, sd, ends = prior.mean, prior.sd, bounds
    else:
        low, high = checked_range(prior, "prior")
        centre, sd, ends = (low + high) / 2, math.inf, (max(low, bounds[0]), min(high, bounds[1]))
        if not 0 < ends[1] - ends[0] < math.inf:
            raise ModelError(
                "A uniform prior on x needs two finite ends that overlap ", option("bounds"), "."
            )

    def density(x: Array) -> Array:
        logs = np.nan_to_num(log_likelihood(x) - ((x - centre) / sd) ** 2 / 2, nan=-np.inf, neginf=-np.inf)
        if not np.isfinite(logs.max()):
            raise ModelError("The curve has no value where the prior on x lies. Check the prior's units.")
        return np.asarray(np.exp(logs - logs.max()))

    own = around(centre, min(sd, (ends[1] - ends[0]) / 8))
    points = np.unique(np.clip(np.concatenate([near, own]), *ends))
    for _ in range(2):  # Trim the points to those that hold the mass, and fill in between them.
        held = np.flatnonzero(density(points) > _NEGLIGIBLE)
        points = points[max(held[0] - 1, 0) : held[-1] + 2]
        finer = np.linspace(0, len(points) - 1, (len(points) - 1) * max(1, _POINTS // len(points)) + 1)
        points = np.unique(np.interp(finer, np.arange(len(points)), points))
    return Tabulated(points, density(points))
