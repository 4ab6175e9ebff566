"""Draw no more than a screen can show, so that a million rows are quick and no stray one is lost."""

import numpy as np

from bayeslsq.kernels import Array

MOST_POINTS = 2_000
_CELLS = 250


def distinct(x: Array, y: Array) -> Array:
    """Return the positions of the finite points, or of one from each small cell of the plot if many."""
    positions = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(positions) <= MOST_POINTS:
        return positions
    column, row = (
        ((values - values.min()) / (np.ptp(values) or 1.0) * (_CELLS - 1)).astype(np.intp)
        for values in (x[positions], y[positions])
    )
    cells = np.full(_CELLS**2, -1)
    cells[column * _CELLS + row] = positions
    return cells[cells >= 0]


def envelope(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """Return where each short run of rows starts, its least `lower` and its greatest `upper`."""
    # The first rows stay apart, because a history changes fastest there.
    starts = np.union1d(
        np.arange(min(len(lower), 100)), np.arange(0, len(lower), len(lower) // MOST_POINTS + 1)
    )
    return starts, np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts)
