"""Let the data choose the width of the prior."""

import math

import numpy as np

from bayeslsq.dynamics import Forgetting
from bayeslsq.errors import ImproperError, NotIdentifiedError, UnsupportedError, require_kind
from bayeslsq.posterior import Posterior
from bayeslsq.studies.sensitivity import rescaled

_LOG_FACTORS = np.arange(-30.0, 31.0)


def maximize_evidence(post: Posterior) -> Posterior:
    """Return the posterior with all prior sds scaled by the one factor that makes the data most probable.

    This is empirical Bayes, as in scikit-learn's BayesianRidge, except that unknown noise is integrated
    out, not fixed at its best value. Flat priors stay flat. Read the chosen priors from the result's
    ``model.priors``. Its intervals leave out the uncertainty of that choice.
    """
    from scipy.optimize import minimize_scalar

    require_kind(post, Posterior, "maximize_evidence")
    if isinstance(post.model.dynamics, Forgetting):
        raise UnsupportedError("Discounted rows have no evidence. Compare the sums of history.log_score.")

    # The constant of an improper prior is the same at every width, so it does not move the maximum.
    def loss(log_factor: float) -> float:
        solution = rescaled(post, math.exp(log_factor)).solution
        return math.inf if len(solution.nulls) else -solution.log_evidence()

    losses = np.array([loss(log_factor) for log_factor in _LOG_FACTORS])
    best = int(losses.argmin())
    if np.isinf(losses[best]):
        raise NotIdentifiedError(post.model.names)
    if best == len(losses) - 1:
        raise ImproperError("The evidence still rises with priors 1e13 times as wide. Start from wider ones.")
    if losses[0] - losses[best] < 1e-6:
        raise ImproperError(
            "The evidence has no peak: the data fit the prior means so well that it is highest for a prior "
            "of no width, which would claim certainty. Keep the stated priors, or remove these terms."
        )
    bounds = _LOG_FACTORS[best - 1], _LOG_FACTORS[best + 1]
    found = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-8})
    return rescaled(post, math.exp(found.x))
