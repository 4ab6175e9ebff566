"""The distribution of a quantity that is known only by draws."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.arguments import probability
from bayeslsq.distributions.marginal import Marginal, Values, plain
from bayeslsq.errors import UnsupportedError
from bayeslsq.kernels import Array


def _unknown() -> float:
    raise UnsupportedError(
        "This quantity is known by draws, which cannot show that it has a mean or an sd: a ratio has "
        "neither. Use median() and interval()."
    )


class Simulated(Marginal):
    """A distribution known by independent draws. It has a mean and an sd only if they are known otherwise.

    Attributes
    ----------
    draws : array
        In rising order.
    """

    def __init__(
        self, draws: Array, mean: Callable[[], float] = _unknown, sd: Callable[[], float] = _unknown
    ) -> None:
        self.draws, self._mean, self._sd = np.sort(draws), mean, sd

    @property
    def numerical_error(self) -> float:
        """The standard error of an end of the 95 % interval, in half-widths of the central 68 %."""
        reach = math.sqrt(0.025 * 0.975 / len(self.draws))
        low, high = self.ppf([[0.025 - reach, 0.975 - reach, 0.1587], [0.025 + reach, 0.975 + reach, 0.8413]])
        return float((high - low)[:2].max() / ((high - low)[2] or 1.0))

    def mean(self) -> Values:
        return self._mean()

    def std(self) -> Values:
        return self._sd()

    def logpdf(self, x: ArrayLike) -> Values:
        """Return the log of a density estimated from the draws nearest to `x`."""
        count, position = len(self.draws), np.searchsorted(self.draws, np.asarray(x, dtype=float))
        reach = 1 + (np.minimum(position, count - position) ** 0.7).astype(int)
        low, high = (np.clip(position + step, 0, count - 1) for step in (-reach, reach))
        with np.errstate(divide="ignore", invalid="ignore"):
            density = np.log((high - low) / count / (self.draws[high] - self.draws[low]))
        return plain(np.where((position > 0) & (position < count), density, -np.inf))

    def cdf(self, x: ArrayLike) -> Values:
        return plain(np.searchsorted(self.draws, np.asarray(x, dtype=float), "right") / len(self.draws))

    def ppf(self, q: ArrayLike) -> Values:
        return plain(np.quantile(self.draws, np.asarray(q, dtype=float), method="inverted_cdf"))

    def hdi(self, prob: float = 0.95) -> tuple[Values, Values]:
        inside = math.ceil(probability(prob) * len(self.draws)) - 1
        start = int((self.draws[inside:] - self.draws[: len(self.draws) - inside]).argmin())
        return float(self.draws[start]), float(self.draws[start + inside])
