"""The fast ways through a whole table.

A long, narrow one goes by Householder reflections on cache-sized blocks. A wide one goes by the normal
equations, but only where that is provably safe.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from bayeslsq.kernels import Array
from bayeslsq.kernels.compiler import inlined
from bayeslsq.kernels.rank import EPSILON, SHORT_CUT_ERROR


def reflect_rows(design: Array, target: Array, multipliers: Array, block_rows: int) -> Array:
    """Return the triangle of the weighted rows. Empty `multipliers` mean no weights."""
    size = design.shape[1] + 1
    triangle = np.zeros((size, size))
    reflect_into(triangle, np.empty((size, block_rows)), design, target, multipliers)
    return triangle


@inlined
def reflect_into(triangle: Array, block: Array, design: Array, target: Array, multipliers: Array) -> None:
    """Absorb the weighted rows into `triangle`, as many at a time as `block` has room for."""
    (rows, width), block_rows = design.shape, block.shape[1]
    for start in range(0, rows, block_rows):
        length = min(block_rows, rows - start)
        part, targets = design[start : start + length], target[start : start + length]
        for k in range(width):
            for i in range(length):
                block[k, i] = part[i, k]
        for i in range(length):
            block[width, i] = targets[i]
        if len(multipliers):
            factors = multipliers[start : start + length]
            for k in range(width + 1):
                for i in range(length):
                    block[k, i] *= factors[i]
        reflect_block(triangle, block, length)


@inlined
def reflect_block(triangle: Array, block: Array, length: int) -> None:
    """Absorb the first `length` rows of `block`, which holds one data column in each of its rows."""
    size = len(triangle)
    for j in range(size):
        square = 0.0
        for i in range(length):
            square += block[j, i] * block[j, i]
        if square < 1e-290:
            continue
        pivot = triangle[j, j]
        diagonal = -math.copysign(math.sqrt(pivot * pivot + square), pivot)
        head = pivot - diagonal
        strength = 1.0 / (diagonal * head)
        triangle[j, j] = diagonal
        for k in range(j + 1, size):
            product = 0.0
            for i in range(length):
                product += block[j, i] * block[k, i]
            amount = (product + head * triangle[j, k]) * strength
            triangle[j, k] += amount * head
            for i in range(length):
                block[k, i] += amount * block[j, i]


def gram_matrix(design: Array, target: Array, multipliers: Array | None) -> Array:
    """Return the upper half of ``A.T @ A`` for the weighted rows ``A = [design target]``."""
    if multipliers is not None:
        design, target = design * multipliers[:, None], target * multipliers
    # NumPy and SciPy each bring a BLAS, and their idle threads spin against each other. So use SciPy's only.
    by_rows = not design.flags.f_contiguous
    matrix, gram = np.asfortranarray(design.T if by_rows else design), np.zeros((design.shape[1] + 1,) * 2)
    gram[:-1, :-1] = blas.dsyrk(1.0, matrix, trans=not by_rows)
    gram[:-1, -1] = blas.dgemv(1.0, matrix, target, trans=not by_rows)
    gram[-1, -1] = blas.ddot(target, target)
    return gram


def safe_cholesky(gram: Array) -> Array | None:
    """Return the triangle of `gram` if its condition number shows that twelve digits survive.

    The response's column counts too, because the residual is what cancels first.
    """
    squares = gram.diagonal()
    if not ((squares > 1e-250) & (squares < 1e250)).all():
        return None
    norms = np.sqrt(squares)
    values = lapack.dsyevd(gram / norms / norms[:, None], compute_v=False)[0]
    if not values[-1] * EPSILON <= values[0] * SHORT_CUT_ERROR:
        return None
    return np.ascontiguousarray(lapack.dpotrf(gram)[0])
