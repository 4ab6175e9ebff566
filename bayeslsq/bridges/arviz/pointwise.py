"""The values that ArviZ keeps for each draw and each reading: a log density, and a replica."""

import math

import numpy as np
from scipy.linalg import cho_solve

from bayeslsq.design.rows import Rows
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces

_CELLS_AT_ONCE = 1_000_000


def log_densities(rows: Rows, coefficients: Array, sigma: Array) -> Array:
    """Return the log density of each response in its own units, with shape (draws, rows).

    That of a correlated reading is given all the others, as leaving it out needs.
    """
    precision, relative_sd = None, 1.0 if rows.noise is None else rows.noise
    if rows.noise_root is not None:
        precision = cho_solve((rows.noise_root, True), np.eye(len(rows.target)))
        relative_sd = precision.diagonal() ** -0.5
    constant = (0.0 if rows.log_slope is None else rows.log_slope) - math.log(2 * math.pi) / 2
    result = np.empty((len(sigma), len(rows.target)))
    for piece in _pieces(result):
        gap, sd = rows.target - coefficients[piece] @ rows.design.T, sigma[piece, None] * relative_sd
        if precision is not None:
            gap = gap @ precision * relative_sd**2
        result[piece] = constant - np.log(sd) - (gap / sd) ** 2 / 2
    return result


def replicas(
    rows: Rows, coefficients: Array, sigma: Array, log_rate: float | None, generator: np.random.Generator
) -> Array:
    """Return new responses in their own units, with shape (draws, rows)."""
    result = generator.standard_normal((len(sigma), len(rows.target)))
    for piece in _pieces(result):
        noise = result[piece] if rows.noise is None else result[piece] * rows.noise
        if rows.noise_root is not None:
            noise = result[piece] @ rows.noise_root.T
        result[piece] = coefficients[piece] @ rows.design.T + sigma[piece, None] * noise
    if rows.offset is not None:
        result += rows.offset
    if log_rate:
        result *= log_rate
        with np.errstate(over="ignore"):
            np.exp(result, out=result)
    return result


def _pieces(result: Array) -> list[slice]:
    """Split the draws, so that no working array is nearly as large as the result."""
    return pieces(len(result), max(1, _CELLS_AT_ONCE // max(result.shape[1], 1)))
