"""The normal equations: the fast way through a wide table, taken only where it is provably safe."""

import numpy as np
from scipy.linalg import lapack

from bayeslsq.kernels import Array
from bayeslsq.kernels.rank import EPSILON

_RELATIVE_ERROR = 1e-12


def gram_matrix(design: Array, target: Array, multipliers: Array | None) -> Array:
    """Return ``A.T @ A`` for the weighted rows ``A = [design target]``."""
    if multipliers is not None:
        design, target = design * multipliers[:, None], target * multipliers
    gram = np.empty((design.shape[1] + 1,) * 2)
    with np.errstate(all="ignore"):
        gram[:-1, :-1] = design.T @ design
        gram[-1, :-1] = gram[:-1, -1] = target @ design
        gram[-1, -1] = target @ target
    return gram


def safe_cholesky(gram: Array) -> Array | None:
    """Return the triangle of `gram` if its condition number shows that twelve digits survive.

    The response's column counts too, because the residual is what cancels first.
    """
    squares = gram.diagonal()
    if not ((squares > 1e-250) & (squares < 1e250)).all():
        return None
    norms = np.sqrt(squares)
    values = np.linalg.eigvalsh(gram / norms / norms[:, None])
    if values[-1] * EPSILON > values[0] * _RELATIVE_ERROR:
        return None
    return np.ascontiguousarray(lapack.dpotrf(gram)[0])
