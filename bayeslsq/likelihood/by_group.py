"""The likelihoods of many groups that share no parameter, kept as arrays so as to be solved all at once."""

from typing import NamedTuple, cast

import numpy as np

from bayeslsq.design.rows import Rows
from bayeslsq.kernels import Array
from bayeslsq.kernels.grouping import group_triangles
from bayeslsq.kernels.origin import FEW_ROWS, better_origin, is_far, residuals
from bayeslsq.kernels.stacks import merge_stacks, solve_stack
from bayeslsq.kernels.sufficient import Statistics
from bayeslsq.likelihood.static import StaticLikelihood
from bayeslsq.priors.joint import JointPrior


class ByGroup(NamedTuple):
    """The fields of a `StaticLikelihood`, each with one entry for each group."""

    stack: Array
    counts: Array
    log_scales: Array
    rows: Array
    dropped: Array
    origins: Array | None = None

    @classmethod
    def of(cls, rows: Rows, codes: Array, dropped: Array) -> "ByGroup":
        """Reduce rows, given the number of each one's group, and how many rows each group has dropped."""
        size, log_scales = len(dropped), rows.log_scales()
        sizes = np.bincount(codes, minlength=size)
        return cls(
            group_triangles(rows.design, rows.target, rows.multipliers(), codes, sizes),
            (sizes if rows.counts is None else np.bincount(codes, rows.counts, size)).astype(float),
            np.zeros(size) if log_scales is None else np.bincount(codes, log_scales, size),
            sizes,
            dropped,
        )

    def centred(self, rows: Rows, codes: Array, prior: JointPrior) -> "ByGroup":
        """Reduce the same rows again if some group's offset calls for an origin."""
        origins = prior.origin_for(self.stack, _origins(self.stack, self.rows, self.counts))
        if origins is None:
            return self
        target = residuals(rows.design, rows.target, origins[codes])
        stack = group_triangles(rows.design, target, rows.multipliers(), codes, self.rows)
        return self._replace(stack=stack, origins=origins)

    def likelihood(self, group: int) -> StaticLikelihood:
        """Return the likelihood of one group."""
        count, log_scale, rows, dropped = (field[group].item() for field in self[1:5])
        origin = None if self.origins is None else self.origins[group].copy()
        return StaticLikelihood(Statistics(self.stack[group].copy(), count, log_scale, origin), rows, dropped)

    def with_prior(self, prior: JointPrior) -> Array:
        """Return each group's triangle merged with the priors that can be written as rows."""
        if not prior.pseudo_count:
            return self.stack
        rows = prior.triangle_for(Statistics(self.stack, cast(float, self.counts), origin=self.origins))
        merge_stacks(merged := self.stack.copy(), rows.reshape(-1, *rows.shape[-2:]))
        return merged


def _origins(stack: Array, sizes: Array, counts: Array) -> Array | None:
    """Return a pilot fit for each group whose offset calls for one and zeros for the rest, or else None."""
    origins, long = np.zeros((len(stack), stack.shape[1] - 1)), np.flatnonzero(sizes >= FEW_ROWS)
    solved = solve_stack(stack[long], counts[long], origins[long])
    far = is_far(solved.magnitude, solved.residual, counts[long])
    origins[long[far]] = solved.mean[far]
    for group in np.flatnonzero(np.isnan(origins).any(axis=1)):  # Its rows leave some coefficient open.
        pilot = better_origin(stack[group], counts[group], None)
        origins[group] = 0.0 if pilot is None else pilot
    return origins if far.any() else None
