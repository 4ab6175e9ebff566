"""Find where a condition on one number starts and stops holding, over the whole range of floats."""

from collections.abc import Callable

import numpy as np

from bayeslsq.kernels import Array

_MAGNITUDES = np.geomspace(1e-100, 1e100, 2001)
#: Zero, and ten points in every power of ten on either side.
EVERY_SCALE = np.concatenate([-_MAGNITUDES[::-1], [0.0], _MAGNITUDES])


def around(centre: float, width: float) -> Array:
    """Return points out to 1e13 widths from `centre`, spaced by 1 % of `width` or of their distance."""
    if not 0 < width < np.inf:
        return np.array([centre])
    return np.asarray(centre + width * np.sinh(np.arange(-3100, 3101) / 100))


def bisect(holds: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Return the point in each bracket at which `holds` changes."""
    if not np.size(low):
        return low
    at_low = holds(low)
    for _ in range(64):
        middle = low + (high - low) / 2
        same = holds(middle) == at_low
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    # Of two neighbouring floats, the one nearer zero lets a domain end at exactly zero.
    return np.where(np.abs(low) < np.abs(high), low, high)


def stretches(holds: Callable[[Array], Array], grid: Array) -> Array:
    """Return the ends, shape (k, 2), of each stretch where `holds`. One that leaves the grid is endless."""
    flags = holds(grid)
    changes = np.flatnonzero(flags[1:] != flags[:-1])
    cuts = bisect(holds, grid[changes], grid[changes + 1])
    return np.concatenate([[-np.inf] * int(flags[0]), cuts, [np.inf] * int(flags[-1])]).reshape(-1, 2)
