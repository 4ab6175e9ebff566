"""One row at a time, where the cost of a call from Python is most of the cost."""

import math

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.kernels.compiler import brief, inlined
from bayeslsq.kernels.filtering import age_columns, diffuse, fade_triangle, refresh_columns
from bayeslsq.kernels.rank import rank_tolerance
from bayeslsq.kernels.rotations import rotate_column, rotate_in


@inlined
def _join(predictors: Array, target: float, row: Array) -> bool:
    """Fill `row` with ``[predictors target]``, and tell whether its values are usable."""
    total = abs(target)
    for k in range(len(predictors)):
        row[k] = predictors[k]
        total += abs(row[k])
    row[-1] = target
    return total < 1e100


@brief
def step(stack: Array, predictors: Array, target: float) -> bool:
    """Take one row into each triangle of `stack`. Return whether the row was usable."""
    rows, usable = np.empty(stack.shape[:2]), True
    for state in range(len(stack)):
        usable = _join(predictors, target, rows[state])
    # Each rotation waits for the one before, so the triangles take turns.
    for j in range(stack.shape[1]):
        for state in range(len(stack)):
            rotate_column(stack[state], rows[state], j)
    return usable


@brief
def step_forgetting(
    stack: Array, freshness: Array, discount: float, predictors: Array, target: float
) -> bool:
    """Do as `step` for one triangle, after discounting the earlier rows and their `freshness`."""
    triangle, row = stack[0], np.empty(stack.shape[1])
    usable = _join(predictors, target, row)
    age_columns(freshness, discount)
    fade_triangle(triangle, freshness, discount, triangle)
    refresh_columns(freshness, row)
    rotate_in(triangle, row)
    return usable


@brief
def step_drifting(stack: Array, steps: Array, predictors: Array, target: float) -> float:
    """Do as `step` after a step of the random walk. Return what that adds to the log evidence, or NaN."""
    triangle, row = stack[0], np.empty(stack.shape[1])
    log_scale = diffuse(triangle, steps, 1.0, row)
    usable = _join(predictors, target, row)
    rotate_in(triangle, row)
    return log_scale if usable else np.nan


@brief
def forecast(stack: Array, count: float, predictors: Array) -> tuple[float, float, float, float]:
    """Return the fitted value, its leverage, the residual and a bound on its magnitude.

    They are those of the last triangle of `stack`. The leverage is NaN unless a bound on the condition
    number, from Higham's comparison matrix, proves that it has full rank.
    """
    triangle, width = stack[-1], len(predictors)
    room = np.zeros((3, width + 1))
    norms, projected, bounds = room[0], room[1], room[2]
    fitted = leverage = growth = 0.0
    for j in range(width):
        norms[j] = math.sqrt(norms[j] + triangle[j, j] ** 2)
        reciprocal = 1.0 / triangle[j, j]
        entry, bound = (predictors[j] + projected[j]) * reciprocal, (norms[j] + bounds[j]) * abs(reciprocal)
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
