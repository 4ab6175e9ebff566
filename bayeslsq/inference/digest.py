"""All that a posterior keeps of its data."""

from typing import Any, NamedTuple

import numpy as np

from bayeslsq.kernels import Array


class Digest(NamedTuple):
    """The data, reduced to what the likelihood needs.

    With ``T`` the triangle, the log likelihood of coefficients ``b`` and noise sd ``s`` is
    ``log_scale - count * log(s * sqrt(2 pi)) - |T @ [b, -1]|**2 / (2 s**2)``.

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
    """

    triangle: Array
    rows: int = 0
    count: float = 0.0  # type: ignore[assignment]
    log_scale: float = 0.0
    dropped: int = 0
    memory: Any = None
    refined: Array | None = None

    @classmethod
    def empty(cls, width: int) -> "Digest":
        """Return the digest of no rows."""
        return cls(np.zeros((width + 1, width + 1)))
