"""The marginals of a posterior that is mixed over sigma."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeslsq.distributions.mixture import NormalMixture, mixed_log_generating
from bayeslsq.distributions.tabulated import Tabulated
from bayeslsq.distributions.transformed import Transformed, exponential
from bayeslsq.inference.predictive import NewReadings, log_predictive
from bayeslsq.inference.quadrature import Density, Rule
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces
from bayeslsq.priors.scalar import HalfNormal

_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class Combinations:
    """Linear combinations of the coefficients, plus noise. The arrays are those of `NewReadings`."""

    density: Density
    rule: Rule
    centre: Array
    loading: Array
    exposure: Array
    extra: Array

    def marginal(self, mean: Array, sd: Array) -> NormalMixture:
        """Return their distribution, given its mean and sd."""
        return NormalMixture(
            self.rule.weights[0],
            partial(self._components, self.rule.sigma),
            mean,
            sd,
            np.where(self.exposure > 0, self.density.upper_tail[0], np.inf).reshape(mean.shape),
            log_generating=partial(self._log_generating, mean.shape),
            far_logpdf=self._logpdf,
        )

    def _readings(self, rows: Array, gaps: Array) -> NewReadings:
        return NewReadings(gaps, self.centre, self.loading[rows], self.exposure[rows], self.extra[rows])

    def _components(self, sigma: Array, rows: Array) -> tuple[Array, Array]:
        gaps, sds = self._readings(rows, np.zeros(len(rows))).given(self.density.spectrum, sigma)
        return -gaps, sds

    def _logpdf(self, rows: Array, gaps: Array) -> Array:
        return log_predictive(
            self.density.spectrum, self.density.prior, self.rule, self._readings(rows, gaps)
        )

    def _log_generating(self, shape: tuple[int, ...], rate: float) -> Array:
        # The exponential lends weight to values of sigma far above the last node.
        density, rule = self.density, self.rule
        step = max(rule.step, 1 / 32)
        with np.errstate(divide="ignore", over="ignore"):
            beyond = np.arange(math.log(rule.sigma[0, -1]), density.span()[1][0] + 1, step)[1:]
            log_weights = np.append(
                np.log(rule.weights), _log_density(density, rule, beyond) + math.log(step)
            )
        components = partial(self._components, np.append(rule.sigma, np.exp(beyond))[None])
        # Of the priors on sigma, only a half-normal can outrun exp(constant * sigma**2).
        bearable = density.prior.scale**-2 if isinstance(density.prior, HalfNormal) else 0.0
        finite = (rate**2 * self.exposure <= bearable).reshape(shape)
        return np.where(finite, mixed_log_generating(rate, log_weights, components, shape), np.inf)


def sigma_marginal(density: Density, rule: Rule) -> Transformed:
    """Return the posterior of sigma, from its exact density and the nodes that locate its mass."""
    exact = partial(_log_density, density, rule)
    points = (np.log(rule.sigma[0])[:, None] + rule.step * np.arange(-16, 16) / 32).ravel()
    mean, mean_square = float(rule.mean[0]), float(rule.mean_square[0])
    if mean_square > 1.001 * mean**2:
        variance = mean_square - mean**2
    else:  # That difference would cancel.
        variance = (rule.sigma[0] - mean) ** 2 @ rule.weights[0] if mean < math.inf else math.inf
    log = Tabulated(points, np.exp(exact(points)), exact=exact)
    return Transformed(
        log, *exponential(), mean=mean, sd=math.sqrt(variance), tail=float(density.upper_tail[0])
    )


def _log_density(density: Density, rule: Rule, log_sigma: Array) -> Array:
    """Return the log of the posterior density of ``log(sigma)``."""
    result = np.empty(log_sigma.shape)
    with np.errstate(all="ignore"):
        for piece in pieces(result.size, _CELLS_AT_ONCE // (density.spectrum.strength.size + 1) + 1):
            result.flat[piece] = density.log_change(rule.anchor, log_sigma.flat[piece][None])[0]
    return np.asarray(result - rule.log_total[0, 0])
