"""Solve one triangle with LAPACK."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from bayeslsq.kernels import Array
from bayeslsq.kernels.origin import origin_magnitude
from bayeslsq.kernels.rank import pin, prune, rank_tolerance


class LeastSquares(NamedTuple):
    """The least-squares solution of a triangle.

    Attributes
    ----------
    mean : array, shape (p,)
    root : array, shape (p, p)
        ``root @ root.T`` is the covariance when the noise has sd 1.
    spread : array, shape (p,)
        The sds then.
    residual : float
        The square root of the residual sum of squares.
    magnitude : float
        The size of the terms whose difference the residual is.
    growth : float
        The condition number once the columns are scaled to length one.
    nulls : array, shape (p - rank, p)
        Directions in which the coefficients are not determined.
    shift : array, shape (p,)
        The mean less the triangle's origin, to more digits than their difference has.
    """

    mean: Array
    root: Array
    spread: Array
    residual: float
    magnitude: float
    growth: float
    nulls: Array
    shift: Array


def least_squares(triangle: Array, count: float, origin: Array | None = None) -> LeastSquares:
    """Solve a triangle made of `count` rows and measured from `origin`, whatever its rank."""
    norms = np.hypot.reduce(triangle)
    lengths, square = norms[:-1], triangle[:-1, :-1].copy("F")
    magnitude = norms.item(-1) + origin_magnitude(triangle, origin)
    root, singular = lapack.dtrtri(square)
    growth, nulls = math.inf, root[:0]
    if not singular and lapack.dlange("M", root) < 1e150:
        growth = max(lengths.dot(np.abs(root)).tolist())
    if growth * rank_tolerance(count) >= 1:
        stack = triangle[None].copy()
        directions = prune(stack, np.array([count], dtype=float))
        dependent = pin(stack, directions)[0]
        triangle, square, nulls = stack[0], stack[0, :-1, :-1], directions[0, dependent]
        root = lapack.dtrtri(square)[0]
        root[dependent] = 0.0
    shift = blas.dtrsv(square, triangle[:-1, -1])
    magnitude += blas.dasum(shift * lengths)
    mean, spread = shift if origin is None else origin + shift, np.hypot.reduce(root, axis=1, initial=0.0)
    return LeastSquares(mean, root, spread, abs(triangle.item(-1)), magnitude, growth, nulls, shift)
