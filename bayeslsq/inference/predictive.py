"""The density of a new reading under the integral over sigma, however far out the reading lies.

The posterior's own nodes do for an ordinary reading. One far in the tail is best explained by a sigma
that those nodes leave out, so for it the integral is taken again, with the reading's density inside.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeslsq.distributions.mixture import is_far, mixed_logpdf
from bayeslsq.inference.quadrature import Density, Rule, integrate
from bayeslsq.inference.spectrum import Spectrum
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces
from bayeslsq.priors.scalar import NoisePrior

_COMPONENTS_AT_ONCE = 2000


class NewReadings(NamedTuple):
    """Readings that lie `gap` from their forecasts.

    Given sigma, a gap is normal: ``loading @ (components - centre)``, plus noise of variance
    ``exposure * sigma**2 + extra``. Each field has a leading axis of readings, but `centre` one of states.
    """

    gap: Array
    centre: Array
    loading: Array
    exposure: Array
    extra: Array

    def given(self, spectrum: Spectrum, sigma: Array) -> tuple[Array, Array]:
        """Return each gap less its mean at each `sigma`, and its sd there, both (readings, nodes)."""
        means, variances = spectrum.components(sigma)
        loading = self.loading[None] if len(sigma) == 1 else self.loading[:, None]
        shape = len(self.gap), sigma.shape[1]
        gaps = self.gap[:, None] - (loading @ (means - self.centre[..., None])).reshape(shape)
        variance = (loading**2 @ variances).reshape(shape) + self.exposure[:, None] * sigma**2
        return gaps, np.sqrt(np.maximum(variance + self.extra[:, None], 1e-300))


def log_predictive(spectrum: Spectrum, prior: NoisePrior, rule: Rule, readings: NewReadings) -> Array:
    """Return the log density of each reading. There is one state for each, or one for all."""
    gaps, sds = readings.given(spectrum, rule.sigma)
    result = mixed_logpdf(gaps, sds, rule.weights)
    far = np.flatnonzero(is_far(result, gaps, sds, rule.weights))
    for piece in pieces(len(far), _COMPONENTS_AT_ONCE // (readings.loading.shape[1] + 1) + 1):
        rows = far[piece]
        states = rows if len(rule.sigma) > 1 else np.zeros_like(rows)
        picked = NewReadings(*(field[states if field is readings.centre else rows] for field in readings))
        density = _WithReading(_repeated(spectrum, states), prior, picked)
        for found in integrate(density):
            at, before = states[found.states], Density(density.take(found.states).spectrum, prior)
            moved = before.log_change(rule.anchor[at], found.anchor)[0]
            result[rows[found.states]] = (found.log_total + moved - rule.log_total[at])[:, 0]
    return result


class _WithReading(Density):
    """The posterior of ``log(sigma)`` in each state, times the density of one more reading."""

    def __init__(self, spectrum: Spectrum, prior: NoisePrior, readings: NewReadings) -> None:
        super().__init__(spectrum, prior)
        self._readings = readings

    def take(self, states: Array) -> "_WithReading":
        readings = NewReadings(*(field[states] for field in self._readings))
        return _WithReading(self.spectrum.take(states), self.prior, readings)

    def log_change(self, anchor: Array, log_sigma: Array) -> tuple[Array, Array]:
        change, curvature = super().log_change(anchor, log_sigma)
        spectrum, sigma, loading = self.spectrum, np.exp(log_sigma), self._readings.loading[:, None]
        gaps, sds = self._readings.given(spectrum, sigma)
        scores, shares = np.abs(gaps / sds), spectrum.components(sigma)[1]
        # The reading bends the density only as far as its forecast's mean and sd still change with sigma.
        changing = shares * (1 - shares)
        conflict = np.abs(loading * (spectrum.estimate - spectrum.expected)[:, None])
        drift = 2 * (conflict @ changing)[:, 0] / sds
        growth = ((loading**2 @ changing)[:, 0] + self._readings.exposure[:, None] * sigma**2) / sds**2
        curvature += 2 + drift**2 + 6 * scores * drift + 4 * scores**2 * growth
        return change - scores**2 / 2 - np.log(math.sqrt(2 * math.pi) * sds), curvature

    def _stretch(self, log_sigma: Array) -> Array:
        gaps, sds = self._readings.given(self.spectrum, np.exp(log_sigma)[:, None])
        return np.log1p(np.abs(gaps / sds))[:, 0]


def _repeated(spectrum: Spectrum, states: Array) -> Spectrum:
    """Return states that may repeat, without the matrices that a density does not read."""
    return Spectrum(*(field[states] if field.ndim < 3 else states for field in spectrum))
