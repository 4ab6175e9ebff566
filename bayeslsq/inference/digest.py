"""All that a posterior keeps of its data."""

from typing import Any, NamedTuple

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.kernels.origin import residuals
from bayeslsq.kernels.solution import LeastSquares, least_squares

#: Makes a named tuple from all its fields, in half the time that its own constructor takes.
new_tuple = tuple.__new__


class Digest(NamedTuple):
    """The data, reduced to what the likelihood needs.

    With ``T`` the triangle, the log likelihood of coefficients ``b`` and noise sd ``s`` is
    ``log_scale - count * log(s * sqrt(2 pi)) - |T @ [b - origin, -1]|**2 / (2 s**2)``.

    Attributes
    ----------
    triangle : array, shape (p + 1, p + 1)
    rows : int
        Rows absorbed so far.
    count : float
        Readings that the triangle stands for, after repeats, discounts and windows.
    log_scale : float
        The log Jacobian of weighting the rows and transforming the response.
    dropped : int
        Rows skipped for a missing value.
    memory : tuple or None
        What the dynamics must remember.
    refined : array, shape (p,), or None
        The least-squares coefficients to more digits than the triangle holds. Any change drops them.
    origin : array, shape (p,), or None
        The pilot fit that was subtracted from the response, if its offset called for one.
    """

    triangle: Array
    rows: int = 0
    count: float = 0.0  # type: ignore[assignment]
    log_scale: float = 0.0
    dropped: int = 0
    memory: Any = None
    refined: Array | None = None
    origin: Array | None = None

    @classmethod
    def empty(cls, width: int) -> "Digest":
        """Return the digest of no rows."""
        return cls(np.zeros((width + 1, width + 1)))

    def least_squares(self) -> LeastSquares:
        """Return the fit of the triangle alone."""
        return least_squares(self.triangle, self.count, self.origin)

    def about(self, origin: Array | None) -> "Digest":
        """Return the digest of the same data, measured from another origin."""
        if origin is self.origin:
            return self
        old, new = (0.0 if point is None else point for point in (self.origin, origin))
        triangle = self.triangle.copy()
        triangle[:, -1] = residuals(triangle[:, :-1], triangle[:, -1], np.subtract(new, old))
        return self._replace(triangle=triangle, origin=origin)
