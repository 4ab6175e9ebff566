"""The normal equations: the fast way through a wide table, taken only where it is provably safe."""

import numpy as np
from scipy.linalg import blas, lapack

from bayeslsq.kernels import Array
from bayeslsq.kernels.rank import EPSILON, SHORT_CUT_ERROR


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
