"""How much the results owe to the prior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.errors import UnsupportedError, require_kind
from bayeslsq.inference.priors import positive_number, widened
from bayeslsq.posterior import Posterior

if TYPE_CHECKING:
    import pandas as pd


def sensitivity(post: Posterior, weights: ArrayLike | None = None, prob: float = 0.95) -> pd.DataFrame:
    """Return the exact summary under stronger and weaker versions of the coefficients' priors.

    Parameters
    ----------
    post : Posterior
    weights : array_like, optional
        Powers to raise those priors to: a weight of 4 halves every prior sd. By default 1/100 to 100.
        The prior on sigma stays as it is.
    prob : float

    Returns
    -------
    pandas.DataFrame
        The columns of `Posterior.summary`, indexed by parameter and weight, and `shift`: how far the
        median has moved, in half-widths of the original 68 % interval, which are sds for a normal.
    """
    import pandas as pd

    require_kind(post, Posterior, "sensitivity")
    given = np.logspace(-2, 2, 17) if weights is None else np.ravel(weights)
    powers = sorted({positive_number(weight, "A prior's weight") for weight in given.tolist() or [weights]})
    tables = {power: rescaled(post, power**-0.5).summary(prob) for power in powers}
    original = post.summary(0.6826894921370859)
    for table in tables.values():
        table["shift"] = 2 * (table["median"] - original["median"]) / (original["upper"] - original["lower"])
    combined = pd.concat(tables, names=["weight", "parameter"]).swaplevel()
    return combined.loc[list(post.parameters)]


def rescaled(post: Posterior, factor: float) -> Posterior:
    """Return the posterior with every prior sd multiplied by `factor`."""
    model, count = post.model, post.digest.count
    if len(model.joint_prior.flat) == len(model.names):
        raise UnsupportedError(
            "Every coefficient's prior is flat, so there is no width to vary. Give a Normal prior."
        )
    return post.with_priors({key: widened(prior, factor, count) for key, prior in model.priors.items()})
