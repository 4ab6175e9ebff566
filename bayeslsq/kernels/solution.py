"""Solve one triangle with LAPACK."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayeslsq.kernels import Array
from bayeslsq.kernels.rank import pin, prune, rank_tolerance


class LeastSquares(NamedTuple):
    """The least-squares solution of a triangle.

    Attributes
    ----------
    mean : array, shape (p,)
    root : array, shape (p, p)
        ``root @ root.T`` is the covariance when the noise has sd 1.
    residual : float
        The square root of the residual sum of squares.
    magnitude : float
        The size of the terms whose difference the residual is.
    nulls : array, shape (p - rank, p)
        Directions in which the coefficients are not determined.
    """

    mean: Array
    root: Array
    residual: float
    magnitude: float
    nulls: Array


def least_squares(triangle: Array, count: float) -> LeastSquares:
    """Solve a triangle made of `count` rows, whatever its rank."""
    width = len(triangle) - 1
    norms = np.hypot.reduce(triangle, axis=0)
    root, singular = lapack.dtrtri(triangle[:width, :width])
    nulls = root[:0]
    if singular or not lapack.dlange("M", root) < 1e150 or growth(root, norms) * rank_tolerance(count) >= 1:
        stack = triangle[None].copy()
        directions = prune(stack, np.array([count], dtype=float))
        dependent = pin(stack, directions)[0]
        triangle, nulls = stack[0], directions[0, dependent]
        root = lapack.dtrtri(triangle[:width, :width])[0]
        root[dependent] = 0.0
    mean = lapack.dtrtrs(triangle[:width, :width], triangle[:width, width])[0]
    magnitude = norms[width] + np.abs(mean).dot(norms[:width])
    return LeastSquares(mean, root, abs(triangle[width, width]), magnitude, nulls)


def growth(root: Array, norms: Array) -> float:
    """Return the condition number of a triangle whose columns are scaled to length one."""
    return float(max(norms[: len(root)].dot(np.abs(root)).tolist()))
