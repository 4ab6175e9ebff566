"""What a PyMC twin is made of: the stated priors and the raw rows.

Nothing here uses the triangles, the dynamics' own code or the posterior, so that a fault in those
cannot hide by being on both sides of a cross-check.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from bayeslsq.design.rows import Rows
from bayeslsq.dynamics import Drift, Dynamics, Forgetting, Window
from bayeslsq.errors import DataError, NotIdentifiedError
from bayeslsq.internals import likelihood_of, prior_of, rows_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.priors.coefficients import Flat, GPrior, NoiseScaled, Normal


class NormalBlock(NamedTuple):
    """A normal prior with covariance ``root @ root.T``, times ``sigma**2`` if it is `noise_scaled`."""

    positions: list[int]
    mean: Array
    root: Array
    noise_scaled: bool


class Problem(NamedTuple):
    """A model and its rows, laid out for a sampler.

    Attributes
    ----------
    model : Model
        As the data settle it.
    rows : Rows
        Those that still count.
    powers : array, shape (n,)
        What each row's log density is multiplied by: its count, times its discount.
    normals : list of NormalBlock
        A coefficient that is in none of them is flat.
    step_sds : dict
        The sds of the steps between the rows, by the position of each coefficient that drifts.
    """

    model: Model
    rows: Rows
    powers: Array
    normals: list[NormalBlock]
    step_sds: dict[int, Array]

    @classmethod
    def of(cls, model: Model, data: Any) -> "Problem":
        """Read the data, and weigh their rows as the dynamics stand after the last."""
        model, rows = rows_of(model, data)
        if not len(rows.target):
            raise DataError("The data have no rows, so there is nothing to sample given them. Pass some.")
        dynamics, rows = model.dynamics, model.dynamics.steps(rows)._replace(kept=None)
        powers = rows.dense_counts() * discounts(dynamics, rows)
        step_sds = {}
        if isinstance(dynamics, Drift) and len(powers) > 1:
            scales = np.sqrt(dynamics.elapsed(likelihood_of(model.prior), rows)[1:])
            step_sds = {at: sd * scales for at, sd in enumerate(dynamics.step_sds(model.names)) if sd}
        elif not powers.all() and powers.any():
            rows, powers = rows.take(powers > 0), powers[powers > 0]
        return cls(model, rows, powers, list(_normals(model, rows, powers)), step_sds)

    @property
    def unknowns(self) -> int:
        """The number of coefficients, and of the steps that they take."""
        return len(self.model.names) + len(self.step_sds) * (len(self.powers) - 1)


def discounts(dynamics: Dynamics, rows: Rows) -> Array:
    """Return how much each row still counts after the last."""
    if rows.kept is not None and isinstance(dynamics, Window | Forgetting):  # Dropped rows age the others.
        steps = dynamics.steps(rows)
        read = rows.kept if steps.kept is None else rows.kept[steps.kept]
        return np.asarray(discounts(dynamics, steps._replace(kept=None))[read])
    ages: Any = np.arange(len(rows.target))[::-1] if rows.times is None else rows.times[-1] - rows.times
    if (ages[1:] > ages[:-1]).any():
        raise DataError(f"The time column {dynamics.time!r} goes back. Sort the rows by time.")
    if isinstance(dynamics, Window | Forgetting):
        span = dynamics.size if isinstance(dynamics, Window) else dynamics.half_life
        if (ages.dtype.kind == "m") != isinstance(span, np.timedelta64):
            raise DataError(
                f"The time column {dynamics.time!r} and the length of time must both be numbers, or else "
                "dates and a duration such as '10min'."
            )
        if isinstance(dynamics, Window):
            return (ages < span) * 1.0
        return dynamics.factor**ages if dynamics.factor else 0.5 ** (ages / span)
    return np.ones(len(ages))


def whitened(rows: Rows, powers: Array, columns: Array) -> Array:
    """Return columns of data, shape (n, k), as rows with independent noise of sd sigma would hold them."""
    if rows.noise_root is not None:
        return np.asarray(solve_triangular(rows.noise_root, columns, lower=True))
    return columns * (np.sqrt(powers) / (1.0 if rows.noise is None else rows.noise))[:, None]


def _normals(model: Model, rows: Rows, powers: Array) -> Iterator[NormalBlock]:
    for covered, stated in prior_of(model).blocks:
        prior, scaled = (stated.prior, True) if isinstance(stated, NoiseScaled) else (stated, False)
        if isinstance(prior, GPrior):
            yield _zellner(model, list(covered), whitened(rows, powers, rows.design), prior.g or powers.sum())
        elif isinstance(prior, Normal):
            yield from (
                NormalBlock([at], np.array([prior.mean]), np.diag([prior.sd]), scaled) for at in covered
            )
        elif not isinstance(prior, Flat):
            yield NormalBlock(list(covered), np.array(prior.mean), np.linalg.cholesky(prior.cov), scaled)


def _zellner(model: Model, covered: list[int], design: Array, g: float) -> NormalBlock:
    flat = [at for at in range(design.shape[1]) if at not in covered]
    # Taken in reverse, the columns give a lower-triangular root of the precision, and so of its inverse.
    ordered = design[:, flat + covered[::-1]]
    upper = np.asarray(np.linalg.qr(ordered, mode="r"))
    if not has_full_rank(upper):
        raise NotIdentifiedError(model.names[at] for at in covered)
    root = np.linalg.inv(upper[len(flat) :, len(flat) :])[::-1, ::-1]
    return NormalBlock(covered, np.zeros(len(covered)), np.sqrt(g) * root * np.sign(root.diagonal()), True)


def has_full_rank(upper: Array) -> bool:
    """Return whether each column of a QR factor adds more than rounding to those before it."""
    if len(upper) < upper.shape[1]:
        return False
    return bool((np.abs(upper.diagonal()) > 1e-14 * np.linalg.norm(upper, axis=0)).all())
