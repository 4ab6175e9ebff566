"""A prior on one number as a distribution, to draw it or to set a posterior against it."""

import numpy as np

from bayeslsq.distributions.marginal import Marginal
from bayeslsq.distributions.tabulated import Tabulated
from bayeslsq.distributions.transformed import Transformed
from bayeslsq.priors.scalar import ScalarPrior


def marginal_of(prior: ScalarPrior) -> Marginal:
    """Return a proper prior, tabulated closely enough for its quantiles. Do not ask it for moments."""
    low, high, beyond = min(prior.landmarks), max(prior.landmarks), np.geomspace(1e-3, 60, 500)
    points = np.unique(np.concatenate([low - beyond, np.linspace(low, high, 1000), high + beyond]))
    with np.errstate(all="ignore"):
        table = Tabulated(points, np.exp(prior.log_density_at(points)))
    return Transformed(table, prior.value, prior.coordinate, prior.log_slope)
