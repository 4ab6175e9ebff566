"""Win back the digits that an ill-conditioned batch fit loses, with residuals in doubled precision.

Each number is cut into slices of 20 bits, whose products and sums a float holds exactly. Ordinary
matrix products then give the residuals and the gradient with 40 bits to spare.
"""

import math

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces
from bayeslsq.kernels.rank import EPSILON
from bayeslsq.kernels.sufficient import LeastSquares

_BITS = 20
_BLOCK_ROWS = 2048  # Sums of this many products of two slices stay exact.
_SMALL_TABLE_CELLS = 2048


def needs_refinement(fit: LeastSquares, rows: int) -> bool:
    """Tell whether rounding may have cost a fit of full rank enough digits to be worth a second pass.

    A small table is refined if any coefficient may have under 13 digits. A large one, where the pass
    costs more than the fit, is refined if the coefficients as a whole may have under 10.
    """
    error = EPSILON * (fit.magnitude + fit.growth * fit.residual)
    if rows * len(fit.mean) > _SMALL_TABLE_CELLS:
        return error * fit.growth > 1e-10 * fit.magnitude
    # Digits far below its standard error mean nothing in a coefficient that is about zero.
    if error * math.sqrt(rows) <= 1e-13 * fit.residual:
        return False
    pairs = zip(fit.mean.tolist(), fit.spread.tolist(), strict=True)
    return any(error * spread > 1e-13 * abs(mean) for mean, spread in pairs)


def refine(fit: LeastSquares, design: Array, target: Array, multipliers: Array | None) -> Array:
    """Return the coefficients of `fit`, corrected against the rows that it was made from."""
    mean = fit.mean
    for _ in range(2 if fit.growth > 1e6 else 1):
        parts = []
        for piece in pieces(len(target), _BLOCK_ROWS):
            block = np.vstack([design[piece].T, target[piece]])
            parts.append(_gradient(block if multipliers is None else block * multipliers[piece], mean))
        gradient = np.array([math.fsum(terms) for terms in np.hstack(parts)[:-1].tolist()])
        mean = mean + fit.root @ (gradient @ fit.root)
    return mean


def _gradient(block: Array, mean: Array) -> Array:
    """Return terms, shape (p + 1, terms), that add up to ``block @ residuals``. `block` is ``[X y].T``."""
    scales = np.ldexp(1.0, np.frexp(np.abs(block).max(axis=1))[1])
    sliced = _slices(block / scales[:, None], 1.0)
    weights = np.append(-mean, 1.0) * scales
    high, low = _compensated_sum((_slices(weights, np.abs(weights).max()) @ sliced).reshape(9, -1))
    residuals = _slices(high, np.abs(high).max())
    residuals[-1] += low
    return np.hstack(list(sliced @ residuals.T)) * scales[:, None]


def _slices(values: Array, bound: float) -> Array:
    """Cut values of at most `bound` into two slices of `_BITS` bits each, and the rest."""
    slices = np.empty((3, *values.shape))
    for index in range(2):
        shift = math.ldexp(1.5, math.frexp(bound)[1] + 52 - _BITS * (index + 1))
        np.subtract(values + shift, shift, out=slices[index])
        values = np.subtract(values, slices[index], out=slices[2])
    return slices


def _compensated_sum(terms: Array) -> tuple[Array, Array]:
    """Return the sum of the rows and its rounding error, by Knuth's two-sum."""
    sums = terms.cumsum(axis=0)
    added = sums[1:] - sums[:-1]
    return sums[-1], ((sums[:-1] - (sums[1:] - added)) + (terms[1:] - added)).sum(axis=0)
