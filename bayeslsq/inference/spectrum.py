"""Rotate the coefficients so that, given sigma, they are independent. Works on a stack of triangles.

After this one decomposition, the posterior at any sigma costs O(p).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import reorder
from bayeslsq.kernels.origin import origin_magnitude
from bayeslsq.kernels.rank import is_rounding, pin, prune, rank_tolerance, without_rounding
from bayeslsq.priors.joint import JointPrior

# Up to this ratio of singular values, the ordinary SVD gives the smallest to eleven digits.
_ORDINARY_RATIO = 1e5


class Spectrum(NamedTuple):
    """``coefficients = base + loading @ components + sigma * free @ (standard normal)``.

    There is one component for each of the k coefficients with a normal prior in its own units. Its
    prior is ``N(expected, 1)``, and the data read it as ``N(estimate, (sigma / strength)**2)``. The
    other f coefficients are free. Every field has a leading axis of states.
    """

    base: Array  # (states, p)
    loading: Array  # (states, p, k)
    free: Array  # (states, p, f)
    expected: Array  # (states, k)
    estimate: Array  # (states, k)
    strength: Array  # (states, k)
    #: The least possible residual sum of squares, or exactly zero for an exact fit.
    squares: Array  # (states,)
    #: The readings left over once the free coefficients are fitted.
    dof: Array  # (states,)
    #: What integrating over the free coefficients adds to the log evidence.
    log_volume: Array  # (states,)
    nulls: Array  # (states, f, p)
    #: What the rounding of `base` left out, which matters for very precise data.
    base_rounding: Array  # (states, p)

    def take(self, states: Array) -> "Spectrum":
        """Return the spectrum of some of the states, given in rising order."""
        return self if len(states) == len(self.dof) else Spectrum(*(field[states] for field in self))

    @property
    def residual_dof(self) -> Array:
        """The readings left over once all coefficients are fitted."""
        return np.asarray(self.dof - (self.strength > 0).sum(axis=1))

    def components(self, sigma: Array) -> tuple[Array, Array]:
        """Return the components' means and variances, (states, k, nodes), at `sigma`, (states, nodes)."""
        strength = self.strength[:, :, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratio = np.where(strength > 0, (strength / sigma[:, None, :]) ** 2, 0.0)
            variance, trust = 1 / (1 + ratio), 1 / (1 + 1 / ratio)
        return variance * self.expected[:, :, None] + trust * self.estimate[:, :, None], variance


def decompose(stack: Array, counts: Array, prior: JointPrior, origin: Array | None = None) -> Spectrum:
    """Decompose triangles that hold the data and the noise-scaled priors, but not the other priors.

    `origin` is that of all the triangles, or has a row for each.
    """
    positions, prior_mean, prior_root, whitening = prior.absolute
    states, width, split = len(stack), prior.width, prior.width - len(positions)
    others = np.delete(np.arange(width), positions)
    order = np.concatenate([others, positions])
    stack = np.ascontiguousarray(reorder(stack, order)) if (order[1:] < order[:-1]).any() else stack.copy()
    norms = np.sqrt(np.einsum("sij,sij->sj", stack, stack))
    centre = np.zeros((states, width)) + (0.0 if origin is None else origin[..., order])
    magnitude = norms[:, -1] + origin_magnitude(stack, centre)
    nulls, inverse, rank = _invert(stack, prior.error_count(counts), norms)
    fit = (inverse @ stack[:, :-1, -1:])[..., 0]
    residual = np.abs(stack[:, -1, -1])
    magnitude += (np.abs(fit) * norms[:, :-1]).sum(axis=1)
    exact = is_rounding(residual, magnitude)
    if (proven := exact & (counts > width)).any():  # With no sd to hide it, rounding must not show.
        spread = np.linalg.norm(inverse, axis=2)
        centre[proven] = without_rounding(centre + fit, spread, magnitude[:, None])[proven]
        stack[proven, :-1, -1], norms[proven, -1] = 0.0, rank_tolerance(0) * magnitude[proven]

    # Measure from a narrow prior's mean, but from the origin under a wide one, so that neither cancels.
    narrow = np.sqrt((prior_root**2).sum(axis=1)) * norms[:, split:-1] <= norms[:, -1:]
    start = np.where(narrow, prior_mean, centre[:, split:])
    informed = stack[:, :-1, split:-1]
    target = stack[:, :-1, -1:] - informed @ (start - centre[:, split:])[..., None]
    whitened = informed @ prior_root
    left, strength, right = _singular_values(whitened[:, split:])
    projected = (target[:, split:] * left).sum(axis=1)
    expected = ((prior_mean - start) @ whitening.T)[:, None, :] @ right

    base, loading = np.empty((states, width)), np.empty((states, width, len(positions)))
    free, free_nulls = np.zeros((states, width, split)), np.zeros((states, split, width))
    free_inverse = inverse[:, :split, :split]
    shift, rounding = (free_inverse @ target[:, :split])[..., 0], np.zeros_like(base)
    base[:, positions], base[:, others] = start, centre[:, :split] + shift
    rounding[:, others] = shift - (base[:, others] - centre[:, :split])
    loading[:, positions] = prior_root @ right
    loading[:, others] = -free_inverse @ whitened[:, :split] @ right
    free[:, others], free_nulls[:, :, others] = free_inverse, nulls[:, :split, :split]
    diagonal = np.abs(np.diagonal(stack, axis1=1, axis2=2)[:, :split])
    estimate = np.divide(projected, strength, out=np.zeros_like(strength), where=strength > 0)
    squares = np.where(exact, 0.0, residual**2)
    dof = counts + prior.pseudo_count - rank[:, :split].sum(axis=1)
    log_volume = -np.log(np.where(diagonal > 0, diagonal, 1.0)).sum(axis=1)
    return Spectrum(
        base,
        loading,
        free,
        expected[:, 0],
        estimate,
        strength,
        squares,
        dof,
        log_volume,
        free_nulls,
        rounding,
    )


def _invert(stack: Array, counts: Array, norms: Array) -> tuple[Array, Array, Array]:
    """Prune the stack in place. Return its nulls, its inverses, and which columns are independent."""
    square = stack[:, :-1, :-1]
    nulls, inverse = np.zeros_like(square), np.zeros_like(square)
    independent = np.ones(square.shape[:2], dtype=bool)
    tolerance = rank_tolerance(counts)[:, None]
    regular = (np.abs(np.diagonal(square, axis1=1, axis2=2)) > tolerance * norms[:, :-1]).all(axis=1)
    inverse[regular] = np.linalg.inv(square[regular])
    regular &= ((norms[:, None, :-1] @ np.abs(inverse))[:, 0] * tolerance < 1).all(axis=1)
    if not regular.all():
        pruned = stack[~regular]
        nulls[~regular] = directions = prune(pruned, counts[~regular])
        stack[~regular] = pruned
        independent[~regular] = kept = ~pin(pruned, directions)
        inverse[~regular] = np.linalg.inv(pruned[:, :-1, :-1]) * kept[:, :, None]
    return nulls, inverse, independent


def _singular_values(matrices: Array) -> tuple[Array, Array, Array]:
    """Return ``left, values, right`` with ``matrices = left * values @ right.T``, to relative accuracy."""
    left, values, used = np.zeros_like(matrices), np.zeros(matrices.shape[:2]), matrices.any(axis=2)
    filled = np.flatnonzero(used.any(axis=0))  # Few rows leave most of a wide triangle empty.
    left[:, filled, : len(filled)], values[:, : len(filled)], right = np.linalg.svd(matrices[:, filled])
    right = right.swapaxes(1, 2)
    if not values.size:
        return left, values, right
    real = np.arange(values.shape[1]) < used.sum(axis=1, keepdims=True)
    values *= real
    norms = np.abs(matrices).max(axis=1)
    graded = (real & (values * _ORDINARY_RATIO < values[:, :1])).any(axis=1)
    graded |= ((norms > 0) & (norms * _ORDINARY_RATIO < values[:, :1])).any(axis=1)
    for state in np.flatnonzero(graded):
        # Priors of very different widths grade the columns, which only a Jacobi SVD can resolve.
        rows = matrices[state, used[state]]
        found, right[state], vectors, scaling, _, _ = lapack.dgejsv(rows.T, joba=2, jobu=1, jobr=0, jobp=0)
        left[state], values[state] = 0.0, 0.0
        left[state, used[state], : len(rows)] = vectors
        values[state, : len(rows)] = found * scaling[0] / scaling[1]
    return left, values, right
