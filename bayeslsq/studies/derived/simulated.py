"""The distribution of a quantity that is known only by draws."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.errors import UnsupportedError
from bayeslsq.inference.arguments import probability
from bayeslsq.inference.marginals import Marginal, Values, plain
from bayeslsq.kernels import Array


class Simulated(Marginal):
    """A distribution known by independent draws. It has quantiles, but no mean and no sd.

    Attributes
    ----------
    draws : array
        In rising order.
    """

    def __init__(self, draws: Array) -> None:
        self.draws = np.sort(draws)

    def mean(self) -> Values:
        raise UnsupportedError(
            "This quantity is known by draws, which cannot show that it has a mean or an sd: a ratio has "
            "neither. Use median() and interval()."
        )

    def std(self) -> Values:
        return self.mean()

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
