"""Givens rotations: take one row into a triangle."""

import math

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.kernels.compiler import inlined


@inlined
def rotate_in(triangle: Array, row: Array) -> None:
    """Absorb `row` into `triangle`, overwriting both."""
    for j in range(len(row)):
        rotate_column(triangle, row, j)


@inlined
def rotate_column(triangle: Array, row: Array, j: int) -> None:
    """Fold entry j of `row`, whose earlier entries are spent, into row j of `triangle`."""
    if row[j] != 0.0:
        pivot, entry = triangle[j, j], row[j]
        square = pivot * pivot + entry * entry
        # The slower hypot is needed only where the squares leave the range of a float.
        length = math.sqrt(square) if 1e-290 < square < 1e290 else math.hypot(pivot, entry)
        cosine, sine, triangle[j, j] = pivot / length, entry / length, length
        # An unsigned index spares Numba the test for wrap-around, so the loop vectorises.
        for k in range(np.uint64(j + 1), np.uint64(len(row))):
            upper, lower = triangle[j, k], row[k]
            triangle[j, k] = cosine * upper + sine * lower
            row[k] = cosine * lower - sine * upper


@inlined
def load_row(row: Array, design: Array, target: Array, multipliers: Array, index: int) -> None:
    """Fill `row` with the weighted ``[x y]`` of data row `index`."""
    for k in range(design.shape[1]):
        row[k] = design[index, k] * multipliers[index]
    row[design.shape[1]] = target[index] * multipliers[index]
