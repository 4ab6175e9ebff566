"""The sufficient statistics of a linear model with normal noise, and their least-squares fit."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from bayeslsq.kernels import Array
from bayeslsq.kernels.origin import origin_magnitude, residuals
from bayeslsq.kernels.rank import pin, prune, rank_tolerance


class LeastSquares(NamedTuple):
    """The least-squares solution of a triangle."""

    mean: Array  # (p,)
    #: ``root @ root.T`` is the covariance when the noise has sd 1.
    root: Array  # (p, p)
    #: The sds then.
    spread: Array  # (p,)
    #: The square root of the residual sum of squares.
    residual: float
    #: The size of the terms whose difference the residual is.
    magnitude: float
    #: The condition number once the columns are scaled to length one.
    growth: float
    #: Directions in which the coefficients are not determined.
    nulls: Array  # (p - rank, p)
    #: The mean less the triangle's origin, to more digits than their difference has.
    shift: Array  # (p,)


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


class Statistics(NamedTuple):
    """Rows of data, reduced to a triangle and two sums.

    With ``T`` the triangle, the log likelihood of coefficients ``b`` and noise sd ``s`` is
    ``log_scale - count * log(s * sqrt(2 pi)) - |T @ [b - origin, -1]|**2 / (2 s**2)``.
    """

    triangle: Array  # (p + 1, p + 1)
    #: Readings that the triangle stands for, after repeats, discounts and windows.
    count: float = 0.0  # type: ignore[assignment]
    #: The log Jacobian of weighting the rows and transforming the response.
    log_scale: float = 0.0
    #: The pilot fit that was subtracted from the response, if its offset called for one.
    origin: Array | None = None  # (p,)
    #: The least-squares coefficients to more digits than the triangle holds. New rows drop them.
    refined: Array | None = None  # (p,)

    @classmethod
    def empty(cls, width: int) -> "Statistics":
        """Return the statistics of no rows."""
        return cls(np.zeros((width + 1, width + 1)))

    def least_squares(self) -> LeastSquares:
        """Return the fit of the triangle alone."""
        return least_squares(self.triangle, self.count, self.origin)

    def about(self, origin: Array | None) -> "Statistics":
        """Return the statistics of the same data, measured from another origin."""
        if origin is self.origin:
            return self
        old, new = (0.0 if point is None else point for point in (self.origin, origin))
        triangle = self.triangle.copy()
        triangle[:, -1] = residuals(triangle[:, :-1], triangle[:, -1], np.subtract(new, old))
        return self._replace(triangle=triangle, origin=origin)
