"""The marginal of a variance, a precision or a log sd, which PyMC models state in place of sigma."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.distributions.marginal import Marginal, Values, plain
from bayeslsq.kernels import Array


class PowerOfSigma(Marginal):
    """The distribution of ``factor * sigma**power``, such as a variance or a precision, or of its log."""

    def __init__(self, sigma: Marginal, factor: float, power: float, is_log: bool) -> None:
        self._sigma, self._log_factor, self._power, self._is_log = sigma, math.log(factor), power, is_log
        # Rows that do not fit exactly make every negative moment of sigma finite.
        self.tail = sigma.tail / power if power > 0 and not is_log else math.inf

    def mean(self) -> Values:
        values, weights = self._nodes()
        return float(weights @ values) if self.tail > 1 else math.inf

    def std(self) -> Values:
        if self.tail <= 2:
            return math.inf
        values, weights = self._nodes()
        return float(np.linalg.norm(np.sqrt(weights) * (values - weights @ values)))

    def logpdf(self, x: ArrayLike) -> Values:
        with np.errstate(all="ignore"):
            sigma = self._to_sigma(x)
            slope = np.log(sigma / abs(self._power)) - (0.0 if self._is_log else np.log(x))
            return plain(np.where(np.isfinite(slope), self._sigma.logpdf(sigma) + slope, -np.inf))

    def cdf(self, x: ArrayLike) -> Values:
        below = self._sigma.cdf(self._to_sigma(x))
        return below if self._power > 0 else 1 - below

    def ppf(self, q: ArrayLike) -> Values:
        return plain(self._from_sigma(self._sigma.ppf(q if self._power > 0 else np.subtract(1, q))))

    def _from_sigma(self, sigma: Any) -> Any:
        with np.errstate(all="ignore"):
            log = self._log_factor + self._power * np.log(sigma)
            return log if self._is_log else np.exp(log)

    def _to_sigma(self, x: ArrayLike) -> Any:
        with np.errstate(all="ignore"):
            log = np.asarray(x, dtype=float) if self._is_log else np.log(np.maximum(x, 0.0))
            return np.exp((log - self._log_factor) / self._power)

    def _nodes(self) -> tuple[Array, Array]:
        """Return values and weights of a trapezoidal rule in log sigma, whose steps widen in the tails."""
        low, high = np.log(self._sigma.interval(0.5))
        grid = np.linspace(-1, 1, 8001) * np.arcsinh(100 / (high - low))
        sigma = np.exp((low + high) / 2 + (high - low) * np.sinh(grid))
        weights = self._sigma.pdf(sigma) * sigma * np.cosh(grid)
        return self._from_sigma(sigma[weights > 0]), weights[weights > 0] / weights.sum()

    def _is_improper(self) -> Any:
        return self._sigma._is_improper()
