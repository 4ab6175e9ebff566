"""Score each row under the posterior of the others, fitting again where taking it out would lose digits."""

import numpy as np

from bayeslsq.design.foreign import row_name
from bayeslsq.design.rows import Rows
from bayeslsq.distributions.marginal import NO_PROPER_POSTERIOR
from bayeslsq.errors import ImproperError
from bayeslsq.inference.downdating import conditioned
from bayeslsq.inference.over_sigma import solve
from bayeslsq.inference.solution import Solution
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import merge
from bayeslsq.kernels.rank import is_determined
from bayeslsq.kernels.sufficient import Statistics
from bayeslsq.likelihood.static import StaticLikelihood
from bayeslsq.priors.joint import JointPrior


def score_left_out(prior: JointPrior, pooled: Statistics, solution: Solution, rows: Rows) -> Array:
    """Return four arrays: each row's log density left out, its PIT, its leverage, and its density left in."""
    if np.any(solution.sigma._is_improper()) or solution.sigma.mean() == 0:
        raise ImproperError(NO_PROPER_POSTERIOR)
    readings, scores = conditioned(rows), solution.leave_one_out(rows)
    prior_rows = prior.triangle_for(pooled)
    for row in np.flatnonzero(np.isnan(scores[0])).tolist():
        design, target, noise, _ = (field[row] for field in readings)
        rest = StaticLikelihood.of(_without(rows, row).independent()).pooled.about(pooled.origin)
        refit = solve(prior, rest, merge(rest.triangle, prior_rows))
        forecast = refit.combine(design, noise=noise)
        scores[:2, row] = forecast.logpdf(target), forecast.cdf(target)
        if not (is_determined(design, refit.nulls, rest.count) and np.isfinite(scores[0, row])):
            position = row if rows.kept is None else int(np.flatnonzero(rows.kept)[row])
            raise ImproperError(
                f"The reading in {row_name(rows.index, position)} cannot be predicted from the others: it "
                "alone determines a coefficient or the size of the noise. Give proper priors, or add rows "
                "like it."
            )
    return scores


def _without(rows: Rows, row: int) -> Rows:
    if rows.noise_root is None:
        counts = rows.dense_counts().copy()
        counts[row] = max(counts[row] - 1, 0)
        return rows._replace(counts=counts)
    others = np.arange(len(rows.target)) != row
    root = rows.noise_root[others]
    return rows._replace(noise_root=None).take(others)._replace(noise_root=np.linalg.cholesky(root @ root.T))
