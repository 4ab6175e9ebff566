"""Posteriors that need the integral over sigma: a normal for each sigma, mixed."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.errors import ImproperError
from bayeslsq.inference.closed_form import ClosedForm, InverseChi
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.joint_prior import JointPrior
from bayeslsq.inference.marginals import NO_PROPER_POSTERIOR, Linear, Marginal, StudentT, times
from bayeslsq.inference.mixture_marginals import NormalMixture, NumericalSigma
from bayeslsq.inference.noise_priors import NoisePrior
from bayeslsq.inference.quadrature import Density, Rule, integrate
from bayeslsq.inference.spectrum import Spectrum, decompose
from bayeslsq.kernels import Array


class Averaged(NamedTuple):
    """The components of a spectrum, averaged over sigma. Every field has a leading axis of states.

    Attributes
    ----------
    mean : array, shape (states, k)
    within : array, shape (states, k)
        The average of the variances at each sigma.
    between : array, shape (states, k, k)
        The covariance of the means at each sigma.
    """

    spectrum: Spectrum
    rule: Rule
    mean: Array
    within: Array
    between: Array

    @classmethod
    def over(cls, spectrum: Spectrum, rule: Rule) -> "Averaged":
        """Average the states of `spectrum`, which are those that `rule` covers."""
        means, variances = spectrum.components(rule.sigma)
        weights = rule.weights[:, :, None]
        mean, within = means @ weights, (variances @ weights)[..., 0]
        deviations = means - mean
        if not rule.step:  # With no residual to size the noise, what the data touch has no known spread.
            unsized = (rule.sigma == 0) & np.isinf(rule.mean)[:, None] & (spectrum.strength > 0)
            within[unsized] = np.inf
        return cls(spectrum, rule, mean[..., 0], within, deviations @ (deviations.swapaxes(1, 2) * weights))

    def moments(
        self, weights: Array | None = None, offset: Any = 0.0, noise: Any = 0.0
    ) -> tuple[Array, Array]:
        """Return the mean and sd of each coefficient, or of combinations, shape (states, m, p), of them."""
        base, loading, free = self.spectrum.base[..., None], self.spectrum.loading, self.spectrum.free
        if weights is not None:
            base, loading, free = weights @ base, weights @ loading, weights @ free
        variance = (times(loading**2, self.within[:, None, :]) + loading @ self.between * loading).sum(axis=2)
        variance += times((free**2).sum(axis=2) + noise**2, self.rule.mean_square[:, None])
        return (base + loading @ self.mean[..., None])[..., 0] + offset, np.sqrt(variance)

    def cov(self, weights: Array | None = None) -> Array:
        """Return the covariance of the coefficients, or of ``weights @ coefficients``."""
        loading, free, unsized = self.spectrum.loading, self.spectrum.free, np.isinf(self.within)
        if weights is not None:
            loading, free = weights @ loading, weights @ free
        inner = self.between + np.where(unsized, 0.0, self.within)[:, None, :] * np.eye(unsized.shape[1])
        cov = loading @ inner @ loading.swapaxes(1, 2)
        unbounded = free @ free.swapaxes(1, 2) + (loading * unsized[:, None, :]) @ loading.swapaxes(1, 2)
        return np.asarray(cov + times(unbounded, self.rule.mean_square[:, None, None]))


class Mixture:
    """The posterior for any prior on sigma. It has the methods of `ClosedForm`."""

    def __init__(self, prior: JointPrior, digest: Digest, combined: Array) -> None:
        assert isinstance(prior.sigma, NoisePrior)
        self._prior, self._digest = prior, digest
        self.spectrum = decompose(combined[None], np.array([digest.count], dtype=float), prior, digest.origin)
        self.density = Density(self.spectrum, prior.sigma)
        (self.rule,) = integrate(self.density)
        self._averaged = Averaged.over(self.spectrum, self.rule)
        (self.mean,), (self._sd,) = self._averaged.moments()
        self.nulls = self.spectrum.nulls[0, self.spectrum.nulls[0].any(axis=1)]

    def sd(self) -> Array:
        """Return the sds of the coefficients."""
        return np.array(self._sd)

    def cov(self, weights: Array | None = None) -> Array:
        """Return the covariance of the coefficients, or of ``weights @ coefficients``."""
        return np.asarray(self._averaged.cov(weights)[0])

    def shape_matrix(self) -> Array:
        """Return the covariance or, where that is infinite or zero, its shape at a typical sigma."""
        if ((self._sd > 0) & (self._sd < np.inf)).all():
            return self.cov()
        loading, free = self.spectrum.loading[0], self.spectrum.free[0]
        sigma = (
            self.sigma.median()
            if self.rule.step
            else 1e-8 * np.abs(self.spectrum.strength).max(initial=1e-30)
        )
        variances = self.spectrum.components(np.array([[sigma]]))[1][0, :, 0]
        return np.asarray(loading * variances @ loading.T + sigma**2 * free @ free.T)

    def combine(self, weights: Array, offset: Any = 0.0, noise: Any = 0.0, extra: Any = 0.0) -> Linear:
        """Return the distribution of ``weights @ coefficients + offset`` plus noise.

        The noise has sd ``noise * sigma``, and the known sd `extra` besides.
        """
        shape = weights.shape[:-1]
        weights = np.atleast_2d(weights)
        (mean,), (sd,) = self._averaged.moments(weights[None], offset, noise)
        mean, sd = mean.reshape(shape), np.hypot(sd, extra).reshape(shape)
        if not self.rule.step:
            return StudentT(mean, sd)
        exposure = ((weights @ self.spectrum.free[0]) ** 2).sum(axis=1) + noise**2
        loading = weights @ self.spectrum.loading[0]
        return NormalMixture(
            self.density, self.rule, self._averaged.mean[0], mean, sd, loading, exposure, extra
        )

    @cached_property
    def sigma(self) -> Marginal:
        """The distribution of the noise sd."""
        if self.rule.step:
            return NumericalSigma(self.density, self.rule)
        return StudentT(0.0, 0.0) if self.rule.mean[0] == 0 else InverseChi(math.inf, 0.0)

    def sample(self, draws: int, generator: np.random.Generator) -> tuple[Array, Array]:
        """Return joint draws of the coefficients, shape (draws, p), and of sigma."""
        if not self.rule.step:
            raise ImproperError(NO_PROPER_POSTERIOR)
        sigma = self.sigma.rvs(draws, generator)
        (means,), (variances,) = self.spectrum.components(sigma[None])
        base, loading, free = (field[0] for field in self.spectrum[:3])
        components = means + np.sqrt(variances) * generator.standard_normal(means.shape)
        unit = generator.standard_normal((free.shape[1], draws))
        return base + (loading @ components + sigma * (free @ unit)).T, sigma

    def log_evidence(self) -> float:
        """Return the log marginal likelihood, which an improper prior leaves off by a constant."""
        if not self.rule.step:
            raise ImproperError(NO_PROPER_POSTERIOR)
        digest = self._digest
        integral = self.density.log_value(self.rule.anchor) + self.rule.log_total
        volume = self._prior.log_volume(digest) + self.spectrum.log_volume[0]
        count = digest.count - len(self._prior.flat)
        return float(digest.log_scale - count / 2 * math.log(2 * math.pi) + volume + integral[0, 0])


def solve(prior: JointPrior, digest: Digest, combined: Array) -> ClosedForm | Mixture:
    """Return the posterior, in closed form if it has one. The parameters are those of `ClosedForm`."""
    return (ClosedForm if prior.is_closed_form else Mixture)(prior, digest, combined)
