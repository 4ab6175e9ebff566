"""One row at a time, where the cost of a call from Python is most of the cost."""

import math

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.kernels.compiler import inlined
from bayeslsq.kernels.rank import rank_tolerance
from bayeslsq.kernels.rotations import rotate_in
from bayeslsq.kernels.walks import age_columns, copy_triangle, diffuse, fade_triangle, refresh_columns


@inlined
def _joined(predictors: Array, target: float) -> tuple[Array, bool]:
    """Return ``[predictors target]``, and whether its values are usable."""
    row, total = np.empty(len(predictors) + 1), abs(target)
    for k in range(len(predictors)):
        row[k] = predictors[k]
        total += abs(row[k])
    row[-1] = target
    return row, total < 1e100


def step(triangle: Array, predictors: Array, target: float, result: Array) -> bool:
    """Write `triangle` with one more row into `result`. Return whether the row was usable."""
    row, usable = _joined(predictors, target)
    copy_triangle(triangle, result)
    rotate_in(result, row)
    return usable


def step_forgetting(
    triangle: Array, freshness: Array, discount: float, predictors: Array, target: float, result: Array
) -> bool:
    """Do as `step` after discounting the earlier rows. `freshness` is overwritten."""
    row, usable = _joined(predictors, target)
    age_columns(freshness, discount)
    fade_triangle(triangle, freshness, discount, result)
    refresh_columns(freshness, row)
    rotate_in(result, row)
    return usable


def step_drifting(triangle: Array, steps: Array, predictors: Array, target: float, result: Array) -> float:
    """Do as `step` after a step of the random walk. Return what that adds to the log evidence, or NaN."""
    row, usable = _joined(predictors, target)
    copy_triangle(triangle, result)
    log_scale = diffuse(result, steps, np.empty(len(row)))
    rotate_in(result, row)
    return log_scale if usable else np.nan


def forecast(triangle: Array, count: float, predictors: Array) -> tuple[float, float, float, float]:
    """Return the fitted value, its leverage, the residual and a bound on its magnitude, in O(p**2).

    The leverage is NaN unless a bound on the condition number, from Higham's comparison matrix,
    proves that the triangle has full rank.
    """
    width = len(predictors)
    norms, projected, bounds = np.zeros(width + 1), predictors.copy(), np.zeros(width + 1)
    fitted = leverage = growth = 0.0
    for j in range(width):
        norms[j] = math.sqrt(norms[j] + triangle[j, j] ** 2)
        reciprocal = 1.0 / triangle[j, j]
        entry, bound = projected[j] * reciprocal, (norms[j] + bounds[j]) * abs(reciprocal)
        for k in range(np.uint64(j + 1), np.uint64(width)):
            norms[k] += triangle[j, k] ** 2
            projected[k] -= entry * triangle[j, k]
            bounds[k] += bound * abs(triangle[j, k])
        fitted += entry * triangle[j, width]
        leverage += entry * entry
        growth += bound
        bounds[width] += bound * abs(triangle[j, width])
    if not (growth * rank_tolerance(count) < 1.0 and leverage < 1e200):
        leverage = np.nan
    return fitted, leverage, abs(triangle[width, width]), 2.0 * bounds[width]
