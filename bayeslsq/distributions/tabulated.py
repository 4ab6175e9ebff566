"""A distribution that is known at closely spaced points."""

import math
from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayeslsq.distributions.marginal import Marginal, Values, plain
from bayeslsq.kernels import Array


class Tabulated(Marginal):
    """A smooth distribution whose density is known, up to a factor, at rising points.

    Between two points the cdf is the cubic that has the right value and slope at both.
    `masses` are the probabilities between neighbouring points, if they are known. `exact` is the log
    density everywhere on the line, and with it `density` must need no factor.
    """

    def __init__(
        self,
        points: Array,
        density: Array,
        masses: Array | None = None,
        exact: Callable[[Array], Array] | None = None,
    ) -> None:
        self._points, self._widths, self._exact = points, np.diff(points), exact
        if masses is None:  # The trapezoid rule, less the error that the density's bend gives it.
            trapezoids = self._widths * (density[1:] + density[:-1]) / 2
            slopes = density * np.gradient(np.log(np.maximum(density, 1e-300)), points)
            bends = self._widths**2 / 12 * np.diff(slopes)
            masses = trapezoids - np.clip(bends, -trapezoids / 4, trapezoids / 4)
        total = 1.0 if exact else masses.sum()
        self._density, self._masses = density / total, masses / total
        self._below = np.append(0.0, self._masses.cumsum())

    @classmethod
    def through(cls, quantiles: Array, scores: Array) -> "Tabulated":
        """Return the distribution with these quantiles at these normal scores, and normal tails."""
        beyond = np.arange(1, 31) / 10
        slopes = (quantiles[[8, -1]] - quantiles[[0, -9]]) / (scores[[8, -1]] - scores[[0, -9]])
        scores = np.concatenate([scores[0] - beyond[::-1], scores, scores[-1] + beyond])
        points = np.concatenate(
            [quantiles[0] - slopes[0] * beyond[::-1], quantiles, quantiles[-1] + slopes[1] * beyond]
        )
        density = np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi) / np.gradient(points, scores)
        return cls(points, density, np.diff(scipy.special.ndtr(scores)))

    def mean(self) -> Values:
        median = self.median()
        return median + self.moment(lambda x: x - median, 1)

    def std(self) -> Values:
        mean = self.mean()
        return math.sqrt(self.moment(lambda x: x - mean, 2))

    def moment(self, function: Callable[[Array], Array], order: int) -> float:
        if self._exact:
            return super().moment(function, order)
        shares = 0.5 + math.sqrt(0.15) * np.arange(-1, 2)[:, None]  # Three-point Gauss-Legendre in each cell.
        weights = self._cubic(np.arange(len(self._widths)), shares)[1] * np.array([[5], [8], [5]]) / 18
        return float((weights * function(self._points[:-1] + shares * self._widths) ** order).sum())

    def logpdf(self, x: ArrayLike) -> Values:
        if self._exact:
            return plain(self._exact(np.asarray(x, dtype=float)))
        cell, share = self._locate(x)
        inside = (self._points[0] <= np.asarray(x)) & (np.asarray(x) <= self._points[-1])
        with np.errstate(divide="ignore"):
            return plain(np.log(np.maximum(self._cubic(cell, share)[1], 0) * inside / self._widths[cell]))

    def cdf(self, x: ArrayLike) -> Values:
        cell, share = self._locate(x)
        return plain(np.clip(self._below[cell] + self._cubic(cell, share)[0], 0, 1))

    def ppf(self, q: ArrayLike) -> Values:
        q = np.asarray(q, dtype=float)
        cell = np.clip(np.searchsorted(self._below, q) - 1, 0, len(self._widths) - 1)
        wanted = q - self._below[cell]
        share = np.clip(wanted / (self._masses[cell] + 1e-300), 0, 1)
        for _ in range(3):
            mass, slope = self._cubic(cell, share)
            share = np.clip(share + (wanted - mass) / np.maximum(slope, 1e-300), 0, 1)
        start, end = (-np.inf, np.inf) if self._exact else self._points[[0, -1]]
        inner = self._points[cell] + share * self._widths[cell]
        return plain(np.select([(q > 0) & (q < 1), q == 0, q == 1], [inner, start, end], np.nan))

    def _locate(self, x: ArrayLike) -> tuple[Array, Array]:
        after = np.searchsorted(self._points, np.asarray(x, dtype=float))
        cell = np.clip(after - 1, 0, len(self._widths) - 1)
        return cell, np.clip((x - self._points[cell]) / self._widths[cell], 0, 1)

    def _cubic(self, cell: Array, share: Array) -> tuple[Array, Array]:
        """Return the mass in the first `share` of each cell, and its derivative by that share."""
        mass, width = self._masses[cell], self._widths[cell]
        left, right = self._density[cell] * width, self._density[cell + 1] * width
        second, third = 3 * mass - 2 * left - right, left + right - 2 * mass
        slope = left + share * (2 * second + 3 * share * third)
        return share * (left + share * (second + share * third)), slope
