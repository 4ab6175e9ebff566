"""The posterior of sigma under a conjugate prior."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayeslsq.distributions.marginal import Marginal, Values, plain
from bayeslsq.kernels import Array


class InverseChi(Marginal):
    """The posterior of sigma when ``dof * (scale / sigma)**2`` is chi-square.

    Attributes
    ----------
    scale : float
        With flat priors, the classical residual sd.
    dof : float
        At zero nothing is known of sigma: its interval runs from zero to infinity.
    """

    def __init__(self, scale: float, dof: float) -> None:
        self.scale, self.dof = scale, max(dof, 0.0)
        self.tail = self.dof

    def mean(self) -> Values:
        return self.scale * math.exp(self._log_mean_ratio()) if self.dof > 1 else math.inf

    def std(self) -> Values:
        if self.dof <= 2:
            return math.inf
        return self.mean() * math.sqrt(math.expm1(-math.log1p(-2 / self.dof) - 2 * self._log_mean_ratio()))

    def logpdf(self, x: ArrayLike) -> Values:
        x, half = np.asarray(x, dtype=float), self._gamma_variable(x)
        with np.errstate(all="ignore"):
            density = np.log(2 / x) + self.dof / 2 * np.log(half) - half - math.lgamma(self.dof / 2 or 1.0)
        return plain(np.where((x <= 0) | (self.dof == 0), -np.inf, density))

    def cdf(self, x: ArrayLike) -> Values:
        return plain(scipy.special.gammaincc(self.dof / 2, self._gamma_variable(x)))

    def ppf(self, q: ArrayLike) -> Values:
        if self.dof == 0:
            return plain(np.where(np.less(q, 0.5), 0.0, np.inf))
        with np.errstate(divide="ignore"):
            half = scipy.special.gammainccinv(self.dof / 2, np.asarray(q, float))
            return plain(self.scale * np.sqrt(self.dof / 2 / half))

    def _log_mean_ratio(self) -> float:
        half = self.dof / 2
        if half > 200:  # The log gammas would cancel, so use their asymptotic series.
            return (3 / 8 + (1 / 8 + (3 / 64 + 1 / 64 / half) / half) / half) / half
        return math.log(half) / 2 + math.lgamma(half - 0.5) - math.lgamma(half)

    def _gamma_variable(self, x: ArrayLike) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.dof / 2 * (self.scale / np.maximum(x, 0.0)) ** 2)

    def _draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Values:
        return self.scale * np.sqrt(self.dof / generator.chisquare(self.dof, shape))

    def _is_improper(self) -> Any:
        return self.dof == 0
