"""The distribution of a monotone function of one quantity."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.distributions.marginal import Linear, Marginal, Values, plain
from bayeslsq.kernels import Array
from bayeslsq.studies.crossings import bisect

_STEP = 1 / 64
#: The growth of the function is measured across this many nodes at each end.
_TAIL_NODES = 200
#: Where the log density is below this, no value that a float can hold adds to a moment.
_NEGLIGIBLE = -1500.0


class Monotone(Marginal):
    """The distribution of ``function(X)``. Its quantiles are those of X, mapped.

    Parameters
    ----------
    inner : Marginal
        The distribution of X.
    function : callable
        Monotone over all the support of X.
    grid : array
        Rising points that cover that support.
    """

    def __init__(self, inner: Marginal, function: Callable[[Array], Array], grid: Array) -> None:
        self._inner, self._function, self._grid = inner, function, grid
        self._values = function(grid)
        self._sign = 1.0 if self._values[-1] >= self._values[0] else -1.0
        lower, upper = inner.interval(0.5)
        self._centre, self._width = inner.median(), upper - lower

    @staticmethod
    def suits(function: Callable[[Array], Array], grid: Array) -> bool:
        """Tell whether a function has a value all over the grid, and never turns back."""
        values = function(grid)
        return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())

    def mean(self) -> Values:
        median = self.median()
        shift = self._moment(1, median)
        return median if math.isnan(shift) else median + shift  # Both tails are endless: give the centre.

    def std(self) -> Values:
        mean = self.mean()
        return math.sqrt(self._moment(2, mean)) if math.isfinite(mean) else math.inf

    def logpdf(self, x: ArrayLike) -> Values:
        point = self._inverse(x)
        with np.errstate(all="ignore"):
            step = 1e-5 * (self._width if isinstance(self._inner, Linear) else point)
            slope = (self._function(point + step) - self._function(point - step)) / (2 * step)
            density = self._inner.logpdf(point) - np.log(np.abs(slope))
        return plain(np.where(np.isfinite(point), density, -np.inf))

    def cdf(self, x: ArrayLike) -> Values:
        below = self._inner.cdf(self._inverse(x))
        return below if self._sign > 0 else 1 - below

    def ppf(self, q: ArrayLike) -> Values:
        q = np.asarray(q, dtype=float)
        return plain(self._function(np.asarray(self._inner.ppf(q if self._sign > 0 else 1 - q))))

    def _draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Values:
        return self._function(np.asarray(self._inner.rvs(shape, generator)))

    def _inverse(self, x: ArrayLike) -> Array:
        """Return the X that divides the values at or below `x` from the others. It may be infinite."""
        x = np.asarray(x, dtype=float)
        cell = np.searchsorted(
            self._sign * self._values, self._sign * x, "right" if self._sign > 0 else "left"
        )
        end = np.clip(cell, 1, len(self._grid) - 1)
        below, above = (end - 1, end) if self._sign > 0 else (end, end - 1)
        found = bisect(lambda at: self._function(at) <= x, self._grid[below], self._grid[above])
        return np.select([cell == 0, cell == len(self._grid)], [-np.inf, np.inf], found)

    def _moment(self, order: int, about: float) -> float:
        """Return a moment. It is infinite if one tail diverges, and NaN if both do and cancel."""
        if not 0 < self._width < math.inf:
            return 0.0 if self._width == 0 else math.nan if order == 1 else math.inf
        with np.errstate(all="ignore"):
            points, log_weights = self._nodes()
            gaps = self._function(points) - about
            terms = np.sign(gaps) ** order * np.exp(order * np.log(np.abs(gaps)) + log_weights)
            total = terms[log_weights > _NEGLIGIBLE].sum()
            for near, far in ((_TAIL_NODES, 0), (-1 - _TAIL_NODES, -1)):
                if self._diverges(order, points[[near, far]], gaps[[near, far]]):
                    total += np.sign(gaps[far]) ** order * np.inf
        return float(total)

    def _nodes(self) -> tuple[Array, Array]:
        """Return the points and log weights of a trapezoid rule that reaches far into the tails of X."""
        steps = np.arange(-70, 70, _STEP)
        distances, slopes = self._width * np.sinh(steps), self._width * np.cosh(steps)
        if isinstance(self._inner, Linear):
            points = self._centre + distances
        else:  # Sigma is positive, so the steps are taken in its logarithm.
            kept = np.abs(distances) < 70 * self._centre
            points = self._centre * np.exp(distances[kept] / self._centre)
            slopes = slopes[kept] / self._centre * points
        return points, self._inner.logpdf(points) + np.log(slopes * _STEP)

    def _diverges(self, order: int, points: Array, gaps: Array) -> bool:
        """Tell from two far points whether the function grows faster than that tail of X falls."""
        inner = self._inner
        if not np.isfinite(gaps).all():
            return not (isinstance(inner, Linear) and np.isfinite(inner.log_generating(order)))
        sizes, distances = np.log(np.abs(gaps)), np.log(np.abs(points))
        return bool(
            distances[1] > distances[0] and order * np.diff(sizes) >= (inner.tail - 1e-6) * np.diff(distances)
        )
