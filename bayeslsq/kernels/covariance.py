"""The covariance recursion: O(p**2) a row through a window or a drift, taken only where it is safe.

A new anchor is made whenever twelve digits are no longer assured. Where new anchors do not help, the
caller falls back on rotations.
"""

import math

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.kernels.anchored import (
    Anchored,
    absorb,
    allocate,
    excess_of,
    is_safe,
    move_anchor,
    set_anchor,
    take_up,
    whiten_steps,
)
from bayeslsq.kernels.compiler import compiled, inlined
from bayeslsq.kernels.reflections import reflect_into
from bayeslsq.kernels.stacks import Solved
from bayeslsq.kernels.walks import copy_triangle

_BLOCK_ROWS = 160
# A misfit leaves its rounding error in every coefficient, even in one that its row says nothing of. So
# a reading that is further than this many known sds from the fit is left to the rotations.
_WILDEST = 1e3


def recurse_window(
    prior: Array,
    sigma: float,
    design: Array,
    target: Array,
    multipliers: Array,
    starts: Array,
    room: tuple[Array, Array],
) -> Solved | None:
    """Solve the windows that `walk_window` describes, as `recurse` does, or return None.

    `sigma` is infinite if the noise is unknown.
    """
    solved = Solved.around(*room)
    state = allocate(design.shape[1])
    finished = compiled(_recurse_window)(
        state, prior, _WILDEST * sigma, design, target, multipliers, starts, solved
    )
    return solved if finished else None


def recurse_drift(
    triangle: Array,
    steps: Array,
    elapsed: Array,
    sigma: float,
    design: Array,
    target: Array,
    multipliers: Array,
    room: tuple[Array, Array],
) -> tuple[Solved, Array, float] | None:
    """Do as `walk_drifting`, or return None.

    Returns the states as `recurse` solves them, the last triangle, and what the steps add to the evidence.
    """
    solved, triangle = Solved.around(*room), triangle.copy()
    state = allocate(design.shape[1])
    log_scale = compiled(_recurse_drift)(
        state, triangle, steps, elapsed, _WILDEST * sigma, design, target, multipliers, solved
    )
    return None if math.isnan(log_scale) else (solved, triangle, log_scale)


def _recurse_window(
    state: Anchored,
    prior: Array,
    wildest: float,
    design: Array,
    target: Array,
    multipliers: Array,
    starts: Array,
    solved: Solved,
) -> bool:
    width, first_end = design.shape[1], len(target) - len(starts) + 1
    triangle, block = np.empty_like(prior), np.empty((width + 1, _BLOCK_ROWS))
    window = spent = 0
    while True:
        held = slice(starts[window], first_end + window)
        # Anchors that cost more than rotations would are no gain.
        if spent > (width + 4) * (window + len(starts) // 8):
            return False
        spent += held.stop - held.start + 4 * width
        copy_triangle(prior, triangle)
        reflect_into(triangle, block, design[held], target[held], multipliers[held])
        condition, magnitude = set_anchor(state, triangle)
        squares = most_squares = float(triangle[width, width]) ** 2
        condition = math.hypot(condition, magnitude / math.sqrt(squares))
        information, excess, first = float(width), 0.0, window
        # A row that both came and went since the anchor would escape the bound.
        while starts[window] <= held.stop:
            steps = window - first + starts[window] - held.start
            if not is_safe(condition, excess + abs(most_squares / squares - 1.0), steps):
                break
            if squares > wildest**2 * (first_end + window - starts[window]):
                return False
            _record(state, solved, window, squares, magnitude)
            if window == len(starts) - 1:
                return True
            index = first_end + window
            information += take_up(state, design, index) * multipliers[index] ** 2
            fitted, leverage, added = absorb(state, target[index], multipliers[index] ** 2)
            solved.fitted[window], solved.leverage[window] = fitted, leverage
            squares += added
            most_squares = max(most_squares, squares)
            excess = np.maximum(excess, excess_of(state, information))
            for index in range(starts[window], starts[window + 1]):
                information -= take_up(state, design, index) * multipliers[index] ** 2
                squares += absorb(state, target[index], -(multipliers[index] ** 2))[2]
                excess = np.maximum(excess, excess_of(state, information))
            window += 1
        if window == first:
            return False


def _recurse_drift(
    state: Anchored,
    triangle: Array,
    steps: Array,
    elapsed: Array,
    wildest: float,
    design: Array,
    target: Array,
    multipliers: Array,
    solved: Solved,
) -> float:
    rows, width = design.shape
    step_cov, squares = np.zeros_like(state.cov), float(triangle[width, width]) ** 2
    index, anchors, log_scale = 0, 0, 0.0
    while index < rows:
        condition, _ = set_anchor(state, triangle)
        step_trace = whiten_steps(triangle, steps, step_cov)
        information, first, anchors = float(width), index, anchors + 1
        while index < rows:
            weight, time = multipliers[index] ** 2, elapsed[index]
            # Drift only loses information, so what the rows have brought is a bound on it.
            information += take_up(state, design, index) * weight
            if not is_safe(condition, excess_of(state, information) + time * step_trace, index - first):
                break
            for j in range(width):
                state.variances[j] += time * steps[j] * steps[j]
                for k in range(len(state.row)):
                    state.cov[j, k] += time * step_cov[j, k]
            fitted, leverage, added = absorb(state, target[index], weight)
            if added > wildest**2:
                return np.nan
            squares += added
            log_scale -= math.log1p(weight * leverage) / 2
            solved.fitted[index], solved.leverage[index] = fitted, leverage
            index += 1
            _record(state, solved, index, squares, 0.0)
        if index == first or 4 * anchors > index + 64:
            return np.nan
        log_scale += move_anchor(state, triangle)
    triangle[width, width] = math.sqrt(squares)
    return log_scale


@inlined
def _record(state: Anchored, solved: Solved, index: int, squares: float, magnitude: float) -> None:
    solved.residual[index], solved.magnitude[index] = math.sqrt(squares), magnitude
    if index:
        for k in range(len(state.cov)):
            solved.mean[np.uint64(index - 1), k] = state.mean[k]
            solved.spread[np.uint64(index - 1), k] = math.sqrt(state.variances[k])
