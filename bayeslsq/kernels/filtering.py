"""Take rows one at a time and keep the triangle at every step, under each kind of dynamics."""

import math

import numpy as np

from bayeslsq.kernels import Array, Readings
from bayeslsq.kernels.compiler import inlined
from bayeslsq.kernels.rank import EPSILON
from bayeslsq.kernels.rotations import load_row, rotate_in

#: Below this multiplier a row is smaller than the rounding error of a new one.
FORGOTTEN = EPSILON


@inlined
def copy_triangle(source: Array, destination: Array) -> None:
    """Copy by loops, which compile far faster than a slice assignment does."""
    for i in range(len(source)):
        for j in range(len(source)):
            destination[i, j] = source[i, j]


@inlined
def age_columns(freshness: Array, discount: float) -> bool:
    """Discount the multiplier of each column's last non-zero entry. Tell whether one just ran out."""
    expired = False
    for j in range(len(freshness)):
        faded = freshness[j] * discount
        if faded < FORGOTTEN:
            expired = expired or freshness[j] > 0.0
            faded = 0.0
        freshness[j] = faded
    return expired


@inlined
def fade_triangle(source: Array, freshness: Array, discount: float, destination: Array) -> None:
    """Discount a triangle, clearing the columns that have run out."""
    for i in range(len(source)):
        for j in range(len(source)):
            destination[i, j] = source[i, j] * discount if freshness[j] > 0.0 else 0.0


@inlined
def refresh_columns(freshness: Array, row: Array) -> None:
    """Note the columns that `row` informs."""
    for j in range(len(freshness)):
        if row[j] != 0.0:
            freshness[j] = 1.0


def filter_forgetting(
    triangle: Array, freshness: Array, readings: Readings, discounts: Array, stack: Array
) -> None:
    """Fill `stack`, of 2n states, with the triangles just before each row and then those just after."""
    design, target, multipliers = readings
    rows, size = len(target), len(triangle)
    row = np.empty(size)
    for index in range(rows):
        previous = stack[rows + index - 1] if index else triangle
        age_columns(freshness, discounts[index])
        fade_triangle(previous, freshness, discounts[index], stack[index])
        copy_triangle(stack[index], stack[rows + index])
        load_row(row, design, target, multipliers, index)
        refresh_columns(freshness, row)
        rotate_in(stack[rows + index], row)


def discounted_sums(start: float, amounts: Array, discounts: Array, sums: Array) -> None:
    """Fill `sums`, of 2n, with a running total of `amounts` just before and just after each row."""
    for index in range(len(amounts)):
        start *= discounts[index] * discounts[index]
        sums[index] = start
        start += amounts[index]
        sums[len(amounts) + index] = start


def window_sums(amounts: Array, starts: Array, sums: Array) -> None:
    """Fill `sums` with the total of `amounts` in each window of `filter_window`, also with no subtraction."""
    offset = len(amounts) - len(starts) + 1
    older, pivot, newer = np.zeros(len(amounts) + 1), -1, 0.0
    for window in range(len(starts)):
        if starts[window] > pivot:
            pivot, newer = offset + window, 0.0
            for index in range(pivot - 1, starts[window] - 1, -1):
                older[index] = older[index + 1] + amounts[index]
        else:
            newer += amounts[offset + window - 1]
        sums[window] = older[starts[window]] + newer


def filter_window(prior: Array, readings: Readings, starts: Array, older: Array, newer: Array) -> None:
    """Split each of the last windows of the rows in two, and store the triangles of both halves.

    Window i runs from row ``starts[i]`` to the i-th of the last ``len(starts)`` rows. Both halves grow
    outwards from a pivot row, so no row is ever subtracted and none leaves a trace. The older half
    holds the triangle `prior` too.
    """
    design, target, multipliers = readings
    size, windows = design.shape[1] + 1, len(starts)
    offset = len(target) - windows + 1
    row, triangle = np.empty(size), np.empty((size, size))
    first = 0
    while first < windows:
        pivot, stop = offset + first, first + 1
        while stop < windows and starts[stop] <= pivot:
            stop += 1
        copy_triangle(prior, triangle)
        index = pivot
        for window in range(stop - 1, first - 1, -1):
            while index > starts[window]:
                index -= 1
                load_row(row, design, target, multipliers, index)
                rotate_in(triangle, row)
            copy_triangle(triangle, older[window])
        triangle[:] = 0.0
        for window in range(first, stop):
            if window > first:
                load_row(row, design, target, multipliers, offset + window - 1)
                rotate_in(triangle, row)
            copy_triangle(triangle, newer[window])
        first = stop


def filter_drift(
    triangle: Array, steps: Array, elapsed: Array, readings: Readings, stack: Array, before: bool
) -> float:
    """Run a square-root information filter on `triangle`, in place.

    `steps` are the random walk's sds over the noise sd, and `elapsed` the time before each row.
    Unless `stack` is empty, it gets the triangle at each row: before that row is absorbed if `before`,
    and else after. Returns what the steps add to the log evidence.
    """
    design, target, multipliers = readings
    row = np.empty(len(triangle))
    log_scale = 0.0
    for index in range(len(target)):
        if elapsed[index]:
            log_scale += diffuse(triangle, steps, math.sqrt(elapsed[index]), row)
        if len(stack) and before:
            copy_triangle(triangle, stack[index])
        load_row(row, design, target, multipliers, index)
        rotate_in(triangle, row)
        if len(stack) and not before:
            copy_triangle(triangle, stack[index])
    return log_scale


@inlined
def diffuse(triangle: Array, steps: Array, scale: float, row: Array) -> float:
    """Add independent steps of sd ``steps * scale``, and integrate them out one at a time.

    The step is one more unknown, whose own row starts as its prior. Rotating its column away from
    the bottom up leaves the triangle triangular, at O(p**2) for each drifting coefficient.
    """
    size, log_scale = len(triangle), 0.0
    for j in range(size - 1):
        if steps[j] == 0.0:
            continue
        for k in range(size):
            row[k] = 0.0
        square = pivot = 1.0
        for i in range(j, -1, -1):
            entry = triangle[i, j] * (steps[j] * scale)
            square += entry * entry
            length = math.sqrt(square)
            cosine, sine, pivot = pivot / length, entry / length, length
            for k in range(np.uint64(i), np.uint64(size)):
                upper, lower = row[k], triangle[i, k]
                row[k] = cosine * upper + sine * lower
                triangle[i, k] = cosine * lower - sine * upper
        log_scale -= math.log(pivot)
    return log_scale
