"""The sufficient statistics of a linear model with normal noise."""

from typing import NamedTuple

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.kernels.origin import residuals
from bayeslsq.kernels.solution import LeastSquares, least_squares


class Statistics(NamedTuple):
    """Rows of data, reduced to a triangle and two sums.

    With ``T`` the triangle, the log likelihood of coefficients ``b`` and noise sd ``s`` is
    ``log_scale - count * log(s * sqrt(2 pi)) - |T @ [b - origin, -1]|**2 / (2 s**2)``.

    Attributes
    ----------
    triangle : array, shape (p + 1, p + 1)
    count : float
        Readings that the triangle stands for, after repeats, discounts and windows.
    log_scale : float
        The log Jacobian of weighting the rows and transforming the response.
    origin : array, shape (p,), or None
        The pilot fit that was subtracted from the response, if its offset called for one.
    refined : array, shape (p,), or None
        The least-squares coefficients to more digits than the triangle holds. New rows drop them.
    """

    triangle: Array
    count: float = 0.0  # type: ignore[assignment]
    log_scale: float = 0.0
    origin: Array | None = None
    refined: Array | None = None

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
