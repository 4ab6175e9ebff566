"""A covariance in the coordinates in which a recent triangle, the *anchor*, is the identity.

Updating a covariance subtracts, and loses digits with its condition number. Here that starts at one.
Two traces bound how far it has strayed since, which tells when a new anchor is due.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.kernels.compiler import inlined
from bayeslsq.kernels.rank import EPSILON, SHORT_CUT_ERROR


class Anchored(NamedTuple):
    """What the recursion carries, for noise of sd 1. Rows are padded with zeros to whole vectors.

    Attributes
    ----------
    root, whitener : array, shape (p, padded)
        The inverse of the anchor's R, and its transpose.
    cov : array, shape (p, padded)
        The covariance in the anchor's coordinates.
    mean, variances : array, shape (padded,)
        Those of the coefficients themselves.
    row, whitened, gain, shift : array, shape (padded,)
        Room for a row as given and in the anchor's coordinates, and for its effect there and on `mean`.
    """

    root: Array
    whitener: Array
    cov: Array
    mean: Array
    variances: Array
    row: Array
    whitened: Array
    gain: Array
    shift: Array


def allocate(width: int) -> Anchored:
    """Return room for a state of `width` coefficients."""
    padded = width if width < 4 else (width + 7) // 8 * 8
    cells = np.zeros((3 * width + 6) * padded + 8)
    # A vector that straddles two cache lines takes twice as long to load.
    rows = cells[-cells.ctypes.data // 8 % 8 :][: len(cells) - 8].reshape(-1, padded)
    return Anchored(*rows[6:].reshape(3, width, padded), *rows[:6])


@inlined
def is_safe(condition: float, excess: float, steps: int) -> bool:
    """Tell whether twelve digits survive. Each eigenvalue v has ``v + 1/v <= excess + 2``."""
    strayed = (excess / 2 + 2) ** 2 * (2 + math.sqrt(steps) / 3)
    return EPSILON * (strayed + condition * (excess + 2)) <= SHORT_CUT_ERROR


@inlined
def excess_of(state: Anchored, information: float) -> float:
    """Return the sum of ``v + 1/v - 2`` over the covariance's eigenvalues, given its inverse's trace."""
    for j in range(len(state.cov)):
        information += state.cov[j, j] - 2.0
    return abs(information)


@inlined
def set_anchor(state: Anchored, triangle: Array) -> tuple[float, float]:
    """Start afresh from `triangle`. Return the condition number of its scaled R, and the fit's magnitude."""
    width, padded = state.cov.shape
    condition, magnitude = 0.0, _column_square(triangle, width)
    for j in range(width - 1, -1, -1):
        value, reciprocal, square = triangle[j, width], 1.0 / triangle[j, j], 0.0
        for k in range(padded):
            state.root[j, k] = state.cov[j, k] = 1.0 if k == j else 0.0
        for i in range(j + 1, width):
            entry = triangle[j, i]
            value -= entry * state.mean[i]
            for k in range(padded):
                state.root[j, k] -= entry * state.root[i, k]
        for k in range(width):
            state.whitener[k, j] = state.root[j, k] = state.root[j, k] * reciprocal
            square += state.root[j, k] ** 2
        state.mean[j], state.variances[j], length = value * reciprocal, square, _column_square(triangle, j)
        condition += square * length
        magnitude += state.mean[j] ** 2 * length
    return math.sqrt(condition), math.sqrt(magnitude)


@inlined
def _column_square(triangle: Array, column: int) -> float:
    square = 0.0
    for i in range(column + 1):
        square += triangle[i, column] ** 2
    return square


@inlined
def _multiply(matrix: Array, vector: Array, result: Array) -> None:
    for j in range(len(matrix)):
        total = 0.0
        for k in range(len(vector)):
            total += matrix[j, k] * vector[k]
        result[j] = total


@inlined
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@inlined
def take_up(state: Anchored, design: Array, index: int) -> float:
    """Take up a row of the design, and return its squared length in the anchor's coordinates."""
    for k in range(design.shape[1]):
        state.row[k] = design[np.uint64(index), k]
    _multiply(state.whitener, state.row, state.whitened)
    return _dot(state.whitened, state.whitened)


@inlined
def absorb(state: Anchored, reading: float, weight: float) -> tuple[float, float, float]:
    """Add the row last taken up, or with a negative weight remove it.

    Returns its fitted value and its leverage before that, and the change in the sum of squares.
    """
    _multiply(state.cov, state.whitened, state.gain)
    fitted, leverage = _dot(state.row, state.mean), _dot(state.whitened, state.gain)
    error, precision = reading - fitted, weight / (1.0 + weight * leverage)
    _multiply(state.root, state.gain, state.shift)
    for j in range(len(state.cov)):
        for k in range(len(state.gain)):
            state.cov[j, k] -= precision * (state.gain[j] * state.gain[k])
    for k in range(len(state.shift)):
        state.mean[k] += state.shift[k] * (precision * error)
        state.variances[k] -= precision * state.shift[k] ** 2
    return fitted, leverage, precision * error * error


@inlined
def whiten_steps(triangle: Array, steps: Array, step_cov: Array) -> float:
    """Fill in the covariance of a step in the anchor's coordinates, and return its trace."""
    trace = 0.0
    for i in range(len(steps)):
        for j in range(i, len(steps)):
            total = 0.0
            for k in range(np.uint64(j), np.uint64(len(steps))):
                total += (triangle[i, k] * steps[k]) * (triangle[j, k] * steps[k])
            step_cov[i, j] = step_cov[j, i] = total
        trace += step_cov[i, i]
    return trace


@inlined
def move_anchor(state: Anchored, triangle: Array) -> float:
    """Turn the anchor into the present triangle, but for its corner. Return the gain in log determinant.

    With ``cov = U @ U.T`` for an upper-triangular U, the new R is ``inv(U) @ R``. U overwrites `cov`.
    """
    width, cov, log_gain = len(state.cov), state.cov, 0.0
    for j in range(width - 1, -1, -1):
        for i in range(j, -1, -1):
            total = cov[i, j]
            for k in range(np.uint64(j + 1), np.uint64(width)):
                total -= cov[i, k] * cov[j, k]
            cov[i, j] = math.sqrt(total) if i == j else total / cov[j, j]
        for i in range(j + 1, width):
            for k in range(np.uint64(i), np.uint64(width)):
                triangle[j, k] -= cov[j, i] * triangle[i, k]
        triangle[j, width] = 0.0
        for k in range(j, width):
            triangle[j, k] /= cov[j, j]
            triangle[j, width] += triangle[j, k] * state.mean[k]
        log_gain -= math.log(cov[j, j])
    return log_gain
