"""Predictions at several later times, whose rows share the path that drifting coefficients take."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslsq.distributions.marginal import Linear
from bayeslsq.inference.solution import LinearRows
from bayeslsq.kernels import Array


@dataclass(frozen=True, eq=False)
class WanderingRows(LinearRows):
    """Rows to whose coefficients one random walk is added, each after its own `elapsed` time."""

    #: The sd of each coefficient's walk after one unit of time.
    step_sds: Any = None  # (p,)
    elapsed: Any = None  # (m,)

    def marginal(self) -> Linear:
        walked = np.sqrt(self.elapsed * self._variance(self.design))
        marginal = self.solution.combine(self.design, self.offset, self.noise, np.hypot(self.extra, walked))
        marginal._joint = self
        return marginal

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        draws, (order, intervals) = super().draw(count, generator), self._intervals()
        for position in np.flatnonzero(self.step_sds):
            path = generator.normal(0, self.step_sds[position] * np.sqrt(intervals), draws.shape).cumsum(1)
            draws[:, order] += path * self.design[order, position]
        return draws

    def cov(self) -> Array:
        exposure = self.design * self.step_sds
        shared = np.minimum.outer(self.elapsed, self.elapsed) * (exposure @ exposure.T)
        np.fill_diagonal(shared, 0.0)  # The marginals hold that part.
        return np.asarray(super().cov() + shared)

    def combine(self, weights: Array) -> Linear:
        # Each stretch of the walk moves all the rows that come after it.
        order, intervals = self._intervals()
        later = (weights[:, None] * self.design)[order[::-1]].cumsum(axis=0)[::-1]
        noise, extra = (np.linalg.norm(weights * sd) for sd in (self.noise, self.extra))
        extra = np.sqrt(extra**2 + intervals @ self._variance(later))
        return self.solution.combine(weights @ self.design, (weights * self.offset).sum(), noise, extra)

    def take(self, rows: Array) -> "WanderingRows":
        parts = {name: getattr(self, name) for name in ("design", "offset", "noise", "extra", "elapsed")}
        return dataclasses.replace(
            self, **{name: part[rows] for name, part in parts.items() if np.ndim(part)}
        )

    def sums_with(self, row: int) -> Linear:
        own, both = self.elapsed * self._variance(self.design), np.minimum(self.elapsed, self.elapsed[row])
        walked = own + own[row] + 2 * both * (self.design @ (self.design[row] * self.step_sds**2))
        return super().sums_with(row).widened(np.sqrt(np.maximum(walked, 0.0)))  # type: ignore[attr-defined, no-any-return]

    def _variance(self, design: Array) -> Array:
        """Return the variance that one unit of time adds to each row."""
        return np.asarray(design**2 @ self.step_sds**2)

    def _intervals(self) -> tuple[Array, Array]:
        """Return the rows in order of time, and the time from each one's predecessor."""
        order = np.argsort(self.elapsed)
        return order, np.diff(self.elapsed[order], prepend=0.0)
