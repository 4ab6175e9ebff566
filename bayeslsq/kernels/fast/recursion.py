"""Recursive least squares at O(p**2) a row, with sds: one set of rotations moves R and its inverse.

Row j of the work array holds column j of ``inv(R)`` up to its diagonal, then the rest of row j of the
triangle. The diagonal of R is kept apart. Each rotation is thus one pass over one full row.
"""

import math

import numpy as np

from bayeslsq.kernels import Array, Readings
from bayeslsq.kernels.compiler import compiled, inlined
from bayeslsq.kernels.filtering import age_columns, refresh_columns
from bayeslsq.kernels.rank import rank_tolerance
from bayeslsq.kernels.rotations import load_row
from bayeslsq.kernels.stacks import Solved

# The inverse is recomputed from R before it has changed enough for its rounding errors to matter.
_LARGEST_CHANGE = 30.0
_ROWS_BETWEEN_INVERSIONS = 1024
_NOTHING = np.empty(0)


def recurse(
    triangle: Array,
    count: float,
    room: tuple[Array, Array],
    readings: Readings,
    discounts: Array = _NOTHING,
    freshness: Array = _NOTHING,
) -> Solved | None:
    """Solve the n + 1 states that n rows pass through, probing each with the next, once discounted.

    The means and spreads are those after each row, and go into the two arrays of `room`. Returns None
    if a state comes near to losing rank, which `solve_stack` must then judge.
    """
    solved = Solved.around(*room)
    limit = 0.5 / _LARGEST_CHANGE / rank_tolerance(count)
    finished = compiled(_recurse)(triangle, freshness.copy(), limit, readings, discounts, solved)
    return solved if finished else None


def _recurse(
    triangle: Array, freshness: Array, limit: float, readings: Readings, discounts: Array, solved: Solved
) -> bool:
    design, target, multipliers = readings
    mean, spread, residual, magnitude, fitted, leverage, _, _ = solved
    rows, width = design.shape
    # Padding to whole vectors spares each pass its scalar remainder.
    padded = width + 1 if width < 4 else (width + 8) // 8 * 8
    work, row = np.zeros((width, padded)), np.zeros(padded)
    diagonal, squares = np.empty(width), np.zeros(padded)
    means, variances = np.empty(padded), np.empty(padded)
    for j in range(width + 1):
        for i in range(min(j + 1, width)):
            work[i, j] = triangle[i, j]
        for i in range(j + 1):
            squares[j] += triangle[i, j] ** 2
    for j in range(width):
        diagonal[j] = triangle[j, j]
    corner, change, inverted_at = triangle[width, width] ** 2, np.inf, 0

    for state in range(rows + 1):
        if not change < _LARGEST_CHANGE or state - inverted_at >= _ROWS_BETWEEN_INVERSIONS:
            if not _invert(work, diagonal, squares, limit):
                return False
            change, inverted_at = 1.0, state
            # Rotating in a row of zeros changes nothing, and adds up the moments.
            row[:] = 0.0
            _rotate(work, diagonal, row, means, variances)
        size = 0.0
        for k in range(width):
            size += means[k] * means[k] * squares[k]
        if state:
            for k in range(width):
                mean[np.uint64(state - 1), k] = means[k]
                spread[np.uint64(state - 1), k] = math.sqrt(variances[k])
        residual[state], magnitude[state] = math.sqrt(corner), math.sqrt(size) + math.sqrt(squares[width])
        if state == rows:
            break

        value = 0.0
        for k in range(width):
            value += design[state, k] * means[k]
        load_row(row, design, target, multipliers, state)
        if len(discounts):
            discount = discounts[state]
            if age_columns(freshness, discount):
                return False
            refresh_columns(freshness, row)
            _discount(work, diagonal, squares, discount)
            corner *= discount * discount
            change /= discount
        for k in range(padded):
            squares[k] += row[k] * row[k]
        shrinkage = _rotate(work, diagonal, row, means, variances)
        corner += row[width] * row[width]
        change /= shrinkage
        fitted[state] = value
        weight = multipliers[state] ** 2
        leverage[state] = (1.0 / (shrinkage * shrinkage) - 1.0) / weight if weight else np.nan
    return True


@inlined
def _rotate(work: Array, diagonal: Array, row: Array, means: Array, variances: Array) -> float:
    """Absorb `row`, add up the new means and variances, and return the product of the cosines."""
    shrinkage, width = 1.0, len(diagonal)
    for k in range(len(row)):
        means[k] = variances[k] = 0.0
    for j in range(len(diagonal)):
        pivot, entry = diagonal[j], row[j]
        square = pivot * pivot + entry * entry
        # The root and the division run side by side, which shortens the wait for the next column.
        diagonal[j] = math.sqrt(square)
        reciprocal = diagonal[j] * (1.0 / square)
        cosine, sine = pivot * reciprocal, entry * reciprocal
        shrinkage *= cosine
        projection = cosine * work[j, width] + sine * row[width]
        for k in range(len(row)):
            upper, lower = work[j, k], row[k] if k != j else 0.0
            work[j, k] = rotated = cosine * upper + sine * lower
            row[k] = cosine * lower - sine * upper
            inverse = rotated if k <= j else 0.0
            means[k] += inverse * projection
            variances[k] += inverse * inverse
    return abs(shrinkage)


@inlined
def _discount(work: Array, diagonal: Array, squares: Array, discount: float) -> None:
    inflation = 1.0 / discount
    for j in range(len(diagonal)):
        diagonal[j] *= discount
        for k in range(len(squares)):
            work[j, k] *= inflation if k <= j else discount
    for k in range(len(squares)):
        squares[k] *= discount * discount


@inlined
def _invert(work: Array, diagonal: Array, squares: Array, limit: float) -> bool:
    """Recompute the inverse from R. Tell whether the condition number is below `limit`."""
    for j in range(len(diagonal)):
        if not abs(diagonal[j]) > 1e-140:
            return False
        for k in range(j):
            work[j, k] = 0.0
        work[j, j] = 1.0
        for i in range(j):
            for k in range(i + 1):
                work[j, k] -= work[i, j] * work[i, k]
        growth = 0.0
        for k in range(j + 1):
            work[j, k] /= diagonal[j]
            growth += abs(work[j, k]) * math.sqrt(squares[k])
        if not growth < limit:
            return False
    return True
