"""Posteriors with a closed form: normal for known noise, Student-t for conjugate noise."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bayeslsq.design.rows import Rows
from bayeslsq.distributions.inverse_chi import InverseChi
from bayeslsq.distributions.marginal import (
    NO_PROPER_POSTERIOR,
    Marginal,
    StudentT,
    sd_over_scale,
    times,
)
from bayeslsq.errors import ImproperError
from bayeslsq.inference.downdating import Conditioned, in_pieces
from bayeslsq.inference.solution import Solution
from bayeslsq.kernels import Array
from bayeslsq.kernels.rank import is_rounding, without_rounding
from bayeslsq.kernels.sufficient import Statistics, least_squares
from bayeslsq.priors.joint import JointPrior

#: A subtraction that leaves less than this share has lost too many digits.
_LEAST_REMAINDER = 1e-3


def noise_estimate(
    prior: JointPrior, residual: Any, magnitude: Any, count: Any, rank: Any
) -> tuple[Any, Any]:
    """Return the scale of the noise and its degrees of freedom, for one state or an array of them."""
    if isinstance(prior.sigma, float):
        return prior.sigma, math.inf
    assert prior.sigma.conjugate is not None
    prior_dof, prior_squares = prior.sigma.conjugate
    dof = count + (prior.pseudo_count + prior_dof) - rank
    noiseless = is_rounding(residual, magnitude)
    if not isinstance(dof, np.ndarray):
        squares = prior_squares + (0.0 if noiseless else residual**2)
        return (math.sqrt(squares / dof) if dof > 0 else math.inf), dof
    totals = prior_squares + np.where(noiseless, 0.0, residual**2)
    return np.sqrt(np.divide(totals, dof, out=np.full_like(dof, np.inf), where=dof > 0)), dof


def sd_factor(scale: Any, dof: Any) -> Any:
    """Return what turns a spread at unit noise into a posterior sd."""
    if not isinstance(dof, np.ndarray) and dof > 2:
        return scale / math.sqrt(1 - 2 / dof)
    return times(scale, sd_over_scale(dof))


class ClosedForm(Solution):
    """A multivariate Student-t over the coefficients, which is normal when the noise is known.

    `combined` is the triangle of the data's rows and the prior's together. `root` and `nulls` are those of
    its least-squares `fit`, and the scale matrix is ``scale**2 * root @ root.T``.
    """

    def __init__(self, prior: JointPrior, pooled: Statistics, combined: Array) -> None:
        self.names = prior.names
        self._prior, self._pooled, self._combined = prior, pooled, combined
        self.fit = fit = least_squares(combined, prior.error_count(pooled.count), pooled.origin)
        self.mean = fit.mean if pooled.refined is None or prior.pseudo_count else pooled.refined
        self.root, self.nulls = fit.root, fit.nulls
        rank = prior.width - len(self.nulls)
        self.scale, self.dof = noise_estimate(prior, fit.residual, fit.magnitude, pooled.count, rank)
        if self.scale == 0:
            self.mean = without_rounding(self.mean, fit.spread, fit.magnitude)
        elif pooled.origin is not None:
            self._split_mean = pooled.origin, fit.shift

    def sd(self) -> Array:
        spread, factor = self.fit.spread, sd_factor(self.scale, self.dof)
        return spread * factor if factor < math.inf else times(spread, factor)

    def cov(self, weights: Array | None = None) -> Array:
        root = self.root if weights is None else weights @ self.root
        return times(root @ root.T, sd_factor(self.scale, self.dof) ** 2)

    def shape_matrix(self) -> Array:
        return self.root @ self.root.T

    def scale_root(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self.root * self.scale

    def combine(self, weights: Array, offset: Any = 0.0, noise: Any = 0.0, extra: Any = 0.0) -> StudentT:
        projected = weights @ self.root
        scale = times(np.sqrt(np.einsum("...i,...i", projected, projected) + noise**2), self.scale)
        marginal = StudentT(self.fitted(weights, offset), scale, self.dof)
        return marginal.widened(extra) if np.any(extra) else marginal

    @cached_property
    def sigma(self) -> Marginal:
        if self.dof == math.inf or self.scale == 0:
            return StudentT(self.scale, 0.0)
        return InverseChi(self.scale, self.dof)

    def draw(self, draws: int, generator: np.random.Generator) -> tuple[Array, Array]:
        if not 0 < self.scale < math.inf:
            raise ImproperError(NO_PROPER_POSTERIOR)
        sigma = self.sigma.rvs(draws, generator)
        unit = generator.standard_normal((draws, len(self.mean))) @ self.root.T
        return self.mean + sigma[:, None] * unit, sigma

    def log_evidence(self) -> float:
        prior, pooled, diagonal = self._prior, self._pooled, np.abs(self._combined.diagonal())
        occam = prior.log_volume(pooled) - np.log(diagonal[:-1]).sum()
        shared, squares = pooled.log_scale + occam, diagonal[-1] ** 2
        count = pooled.count - len(prior.flat)
        if isinstance(prior.sigma, float):
            shared -= count * math.log(math.sqrt(2 * math.pi) * prior.sigma)
            return float(shared - squares / 2 / prior.sigma**2)
        if not 0 < self.scale < math.inf:
            raise ImproperError(NO_PROPER_POSTERIOR)
        assert prior.sigma.conjugate is not None
        prior_dof, prior_squares = prior.sigma.conjugate
        if prior_squares:
            shared += prior_dof / 2 * math.log(prior_squares) - math.lgamma(prior_dof / 2)
        else:  # The density of sigma is then a bare power, as it is in the numerical integral.
            shared += (prior_dof / 2 - 1) * math.log(2)
        total = math.log(prior_squares + squares)
        shared -= count / 2 * math.log(math.pi)
        return float(shared + math.lgamma(self.dof / 2) - self.dof / 2 * total)

    def leave_one_out(self, rows: Rows) -> Array:
        return in_pieces(self._left_out, self, rows, len(self.names))

    def _left_out(self, readings: Conditioned) -> Array:
        """Return the scores under a normal or a Student-t. The first is NaN where a row needs a refit."""
        design, residual, noise, removed = readings
        projected = design @ self.root
        leverage = np.einsum("ij,ij->i", projected, projected) / noise**2
        remainder, scale, dof = 1 - removed * leverage, self.scale, self.dof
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
        score = np.where(sound, forecast.logpdf(error), np.nan)
        return np.array([score, forecast.cdf(error), leverage, fitted])
