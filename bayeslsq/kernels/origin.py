"""Measure the response from a pilot fit, so that rounding scales with the noise and not with the readings.

A frequency of 9,192,631,770 Hz, read to a millihertz, spends 13 of a float's 16 digits on what never changes.
The rounding of thousands of such rows would move their fit by many sds. So the triangle is made of
``[X, y - X @ origin]``, where the *origin* is a set of coefficients near the fit, and its solution is the fit
less the origin. None stands for an origin of zeros, which serves all but very precise data.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import merge, pieces
from bayeslsq.kernels.rank import EPSILON, rank_tolerance

# The origin moves once rounding could shift an estimate by this many of its sds.
_TOLERATED_SDS = 1e-4
# A pilot fit follows the data only in directions where they lie this many sds from the old origin.
_SIGNIFICANT_SDS = 5.0
#: Fewer rows than this gather too little rounding to move their own fit.
FEW_ROWS = 64
_BLOCK_ROWS = 8_192


def is_far(magnitude: Any, residual: Any, count: Any) -> Any:
    """Tell whether the rounding of terms of this `magnitude` matters beside the scatter of `count` rows."""
    return rank_tolerance(count) * magnitude * count**0.5 > _TOLERATED_SDS * residual


def better_origin(triangle: Array, count: float, origin: Array | None) -> Array | None:
    """Return the origin that a triangle should be measured from: `origin` itself, if that will do."""
    if count < len(triangle):  # No row is left over to show the size of the noise.
        return None
    if origin is None and _is_plainly_near(triangle, count):
        return None
    if not lapack.dlange("M", triangle.T) < 1e140:  # The caller refuses such rows.
        return origin
    shift, residual, lengths = _pilot_fit(triangle, count)
    pilot = shift if origin is None else origin + shift
    magnitude = lengths @ np.abs(pilot)
    if not is_far(magnitude, residual, count):
        return None
    # The readings are themselves rounded, so even an exact fit has that much scatter.
    scatter = max(residual, EPSILON * magnitude)
    return pilot if origin is None or is_far(lengths @ np.abs(shift), scatter, count) else origin


def _is_plainly_near(triangle: Array, count: float) -> bool:
    """Tell in a microsecond or two that the data need no origin. False only means "look closer"."""
    residual = abs(triangle.item(-1))
    if count < FEW_ROWS:  # Only a plain offset, in many such fits that are then merged, could add up.
        return bool(abs(triangle.item(0, -1)) < 1e9 * residual)
    # The largest entry times the sum of the coefficients is a crude bound on the magnitude.
    lower = triangle.T
    bound = lapack.dlange("M", lower) * blas.dasum(blas.dtrsv(lower, triangle[-1], 1, 0, 1, 1))
    return bool(bound < math.inf and not is_far(bound, residual, count))


def _pilot_fit(triangle: Array, count: float) -> tuple[Array, float, Array]:
    """Return a fit that leaves out what is ill determined, its residual, and the lengths of the columns."""
    lengths = np.hypot.reduce(triangle)[:-1]
    dependent = np.abs(triangle.diagonal()[:-1]) <= np.maximum(16 * rank_tolerance(count) * lengths, 1e-150)
    if dependent.any():  # One more row for each holds its coefficient at zero.
        triangle = merge(triangle, np.diag(np.append(dependent * np.maximum(lengths, 1.0), 0.0)))
    residual, projections = abs(triangle.item(-1)), triangle[:-1, -1]
    significant = np.abs(projections) > _SIGNIFICANT_SDS * residual / math.sqrt(count - len(lengths))
    return blas.dtrsv(triangle[:-1, :-1], projections * significant), residual, lengths


def origin_magnitude(triangles: Array, origin: Array | None) -> Any:
    """Return what an origin has taken out of the magnitude of a fit, for one triangle or a stack."""
    if origin is None:
        return 0.0
    lengths = np.sqrt(np.einsum("...ij,...ij->...j", triangles, triangles))[..., :-1]
    return 2 * (lengths * np.abs(origin)).sum(axis=-1)  # The terms count once, and once more in the response.


def residuals(design: Array, target: Array, coefficients: Array | None) -> Array:
    """Return ``target - design @ coefficients`` in doubled precision, or `target` itself for None.

    `coefficients` has shape (p,), or (n, p) to give each row its own.
    """
    if coefficients is None:
        return target
    result = np.empty(len(target))
    with np.errstate(all="ignore"):  # A value that is not finite shows in the result.
        for piece in pieces(len(target), _BLOCK_ROWS):
            factors = coefficients if coefficients.ndim == 1 else coefficients[piece].T
            result[piece] = residual(design[piece].T, target[piece], factors)
    return result


def residual(predictors: Any, target: Any, coefficients: Any) -> Any:
    """Do as `residuals` for one row of floats, or for a sequence of columns.

    Dekker's product and Knuth's sum each give their own rounding error exactly, and those are added last.
    """
    error = 0.0
    for predictor, coefficient in zip(predictors, coefficients, strict=True):
        if isinstance(coefficient, float) and not coefficient:
            continue
        (high, low), (upper, lower) = _halves(predictor), _halves(coefficient)
        product = predictor * coefficient
        error -= high * upper - product + high * lower + low * upper + low * lower
        difference = target - product
        change = difference - target
        error += (target - (difference - change)) - (product + change)
        target = difference
    return target + error


def _halves(value: Any) -> tuple[Any, Any]:
    """Cut a float into two of 26 bits each, whose products are exact."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high
