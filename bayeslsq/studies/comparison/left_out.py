"""Take each row back out of a posterior.

Given sigma, removing a row of leverage h divides its residual, and the variance of its fitted value,
by ``1 - h``. Where that subtraction would cancel, or would move sigma beyond the nodes of its
integral, the few rows concerned are fitted again instead.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from bayeslsq.design.foreign import row_name
from bayeslsq.design.rows import Rows
from bayeslsq.dynamics.base import digest_of
from bayeslsq.errors import ImproperError
from bayeslsq.inference.closed_form import ClosedForm
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.joint_prior import JointPrior
from bayeslsq.inference.marginals import NO_PROPER_POSTERIOR, StudentT
from bayeslsq.inference.mixture import Mixture, solve
from bayeslsq.inference.predictive import mixed_logpdf
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import merge, pieces
from bayeslsq.kernels.rank import is_determined

_CELLS_AT_ONCE = 100_000
#: A subtraction that leaves less than this share has lost too many digits.
_LEAST_REMAINDER = 1e-3


class Conditioned(NamedTuple):
    """Each row given the noise of the others, and how much of it is removed: one repeat at most."""

    design: Array
    target: Array
    noise: Array
    removed: Array


def score_left_out(prior: JointPrior, digest: Digest, solution: ClosedForm | Mixture, rows: Rows) -> Array:
    """Return four arrays: each row's log density left out, its PIT, its leverage, and its density left in."""
    if np.any(solution.sigma._is_improper()) or solution.sigma.mean() == 0:
        raise ImproperError(NO_PROPER_POSTERIOR)
    readings, scores = conditioned(rows), np.empty((4, len(rows.target)))
    nodes = 1 if isinstance(solution, ClosedForm) else solution.rule.sigma.size
    for piece in pieces(len(rows.target), _CELLS_AT_ONCE // max(nodes, prior.width) + 1):
        part = Conditioned(*(field[piece] for field in readings))
        with np.errstate(all="ignore"):
            scores[:, piece] = (
                _closed(solution, part) if isinstance(solution, ClosedForm) else _mixed(solution, part)
            )
    prior_rows = prior.triangle_for(digest)
    for row in np.flatnonzero(np.isnan(scores[0])).tolist():
        design, target, noise, _ = (field[row] for field in readings)
        rest = digest_of(_without(rows, row).independent()).about(digest.origin)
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


def conditioned(rows: Rows) -> Conditioned:
    """Return each row less what all the others tell of its noise, which is nothing unless they correlate."""
    removed = np.minimum(rows.dense_counts(), 1.0)
    if rows.noise_root is None:
        noise = np.ones_like(removed) if rows.noise is None else rows.noise
        return Conditioned(rows.design, rows.target, noise, removed)
    precision = cho_solve((rows.noise_root, True), np.eye(len(removed)))
    blend = precision / precision.diagonal()[:, None]
    return Conditioned(blend @ rows.design, blend @ rows.target, precision.diagonal() ** -0.5, removed)


def _without(rows: Rows, row: int) -> Rows:
    if rows.noise_root is None:
        counts = rows.dense_counts().copy()
        counts[row] = max(counts[row] - 1, 0)
        return rows._replace(counts=counts)
    others = np.arange(len(rows.target)) != row
    root = rows.noise_root[others]
    return rows._replace(noise_root=None).take(others)._replace(noise_root=np.linalg.cholesky(root @ root.T))


def _closed(solution: ClosedForm, readings: Conditioned) -> Array:
    """Return the scores under a normal or a Student-t. The first is NaN where a row needs a refit."""
    design, target, noise, removed = readings
    projected, residual = design @ solution.root, target - design @ solution.mean
    leverage = np.einsum("ij,ij->i", projected, projected) / noise**2
    remainder, scale, dof = 1 - removed * leverage, solution.scale, solution.dof
    fitted = StudentT(0.0, scale * noise * np.sqrt(1 + leverage), dof).logpdf(residual)
    sound = remainder > _LEAST_REMAINDER
    if dof < math.inf:
        # The row takes its share of the sum of squares, and its degree of freedom, with it.
        kept_share = 1 - removed * (residual / noise) ** 2 / remainder / (dof * scale**2)
        lower_dof = dof - (1.0 if (removed == 1).all() else removed)  # One number is quicker.
        scale, dof = scale * np.sqrt(kept_share * dof / lower_dof), lower_dof  # type: ignore[assignment]
        sound &= (kept_share > _LEAST_REMAINDER) & (lower_dof > 0)
    forecast = StudentT(0.0, scale * noise * np.sqrt(1 + leverage / remainder), dof)
    error = residual / remainder
    return np.array([np.where(sound, forecast.logpdf(error), np.nan), forecast.cdf(error), leverage, fitted])


def _mixed(solution: Mixture, readings: Conditioned) -> Array:
    """Return the same by the integral over sigma. The arrays here have shape (rows, nodes)."""
    from scipy.special import ndtr

    spectrum, (sigma,), (weights,) = solution.spectrum, solution.rule.sigma, solution.rule.weights
    (means,), (variances,) = spectrum.components(sigma[None])
    design, target = readings.design, readings.target
    noise, removed = readings.noise[:, None] * sigma, readings.removed[:, None]
    loading, free = design @ spectrum.loading[0], design @ spectrum.free[0]
    residual = (target - design @ spectrum.base[0])[:, None] - loading @ means
    leverage = (loading**2 @ variances + (free**2).sum(axis=1)[:, None] * sigma**2) / noise**2
    remainder = 1 - removed * leverage
    error, sd = residual / remainder, noise * np.sqrt(1 + leverage / remainder)

    # Dividing out the row's likelihood gives the weights of sigma without it.
    misfit = removed * (residual / noise) ** 2 / remainder
    logs = np.log(weights) + (misfit - np.log(remainder)) / 2 + removed * np.log(sigma)
    without = np.exp(logs - logs.max(axis=1, keepdims=True))
    without /= without.sum(axis=1, keepdims=True)

    # The nodes will do only if those weights still vanish wherever the nodes stop.
    gaps = np.flatnonzero(np.diff(np.log(sigma)) > 1.5 * solution.rule.step)
    at_edges = without[:, [0, *gaps, *gaps + 1, -1]].max(axis=1)
    sound = (at_edges < 1e-11) & (remainder[:, 0] > 0.5) & (misfit[:, 0] < spectrum.dof[0] / 2)
    return np.array(
        [
            np.where(sound, mixed_logpdf(error, sd, without), np.nan),
            (ndtr(error / sd) * without).sum(axis=1),
            leverage @ weights,
            solution.combine(design, noise=readings.noise).logpdf(target),
        ]
    )
