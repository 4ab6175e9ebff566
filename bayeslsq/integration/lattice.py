"""The trapezoid rule in one or two coordinates, on those cells of a lattice that hold any mass.

For a smooth density its error falls exponentially with the step. So the difference from the rule that
takes every second node is the error of that coarser rule, and far more than this one's.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayeslsq.distributions.tabulated import Tabulated
from bayeslsq.integration.modes import Mode
from bayeslsq.integration.rule import LEVELS, Rule, Stage, Target, sobol
from bayeslsq.kernels import Array

#: A node matters unless its log density is this far below the peak.
_DEPTH = 20.0
#: The longest step. A density of a log sd is smooth on this scale however wide it is.
_LONGEST_STEP = 0.15
_BLOCK = 8
_MOST_NODES = 300_000
_SCATTERED_NODES = 16_384
_POINTS_IN_A_STEP = 8


class Lattice(Stage):
    """The nodes ``origin + cells * steps``, where `cells` are whole numbers."""

    def __init__(self, target: Target, origin: Array, steps: Array, cells: Array, logs: Array) -> None:
        self._target, self._origin, self._steps, self._cells, self._logs = target, origin, steps, cells, logs
        self.rule = Rule.of(origin + cells * steps, logs)
        self.log_total = float(logs.max() - np.log(self.rule.weights.max()) + np.log(steps).sum())
        self._even = cells % 2 == 0
        self.total_errors = np.abs(2 * self.rule.weights @ self._even - 1)

    @classmethod
    def around(cls, target: Target, modes: Sequence[Mode]) -> "Lattice | None":
        """Return a lattice that resolves every mode, or None if it would be too large."""
        # With the others held fixed, a coordinate's sd is that of the precision's diagonal.
        sds = np.min([1 / np.linalg.norm(np.linalg.inv(mode.root), axis=0) for mode in modes], axis=0)
        steps, origin = np.minimum(0.38 * sds, _LONGEST_STEP), modes[0].centre
        ball = 12 * sobol(len(origin), 256) - 6
        ball = np.vstack([0 * origin, ball[np.linalg.norm(ball, axis=1) < 6]])
        seeds = np.vstack([mode.centre + ball @ mode.root.T for mode in modes])
        return cls._filled(target, origin, steps, np.round((seeds - origin) / steps).astype(np.int64))

    @classmethod
    def _filled(cls, target: Target, origin: Array, steps: Array, seeds: Array) -> "Lattice | None":
        """Spread from the seeds, a block of cells at a time, until no node on the border matters."""
        dimensions = len(origin)
        block = np.indices((_BLOCK,) * dimensions).reshape(dimensions, -1).T
        moves = np.vstack([np.eye(dimensions, dtype=int), -np.eye(dimensions, dtype=int)])
        cells, logs = np.empty((0, dimensions), np.int64), np.empty(0)
        seen: set[tuple[int, ...]] = set()
        while fresh := sorted(set(map(tuple, _distinct(seeds // _BLOCK).tolist())) - seen):
            seen.update(fresh)
            if len(seen) * len(block) > _MOST_NODES:
                return None
            new = (np.array(fresh)[:, None] * _BLOCK + block).reshape(-1, dimensions)
            cells, logs = np.vstack([cells, new]), np.append(logs, target.log_density(origin + new * steps))
            matters = logs + np.maximum(cells * steps, 0) @ target.orders > logs.max() - _DEPTH
            seeds = (new[matters[-len(new) :], None] + moves).reshape(-1, dimensions)
        return cls(target, origin, steps, cells[matters], logs[matters])

    def errors(self, features: Array) -> Array:
        weights = self.rule.weights
        halves = weights * self._even.T
        return np.abs((halves / halves.sum(axis=1, keepdims=True) - weights) @ features)

    def marginal(self, axis: int, values: Array) -> tuple[Tabulated, Array]:
        cells, at = np.unique(self._cells[:, axis], return_inverse=True)
        masses, even = np.bincount(at, self.rule.weights), cells % 2 == 0
        origin, step = self._origin[axis], self._steps[axis]
        fine, coarse = (
            _table(origin, step, cells, masses),
            _table(origin, 2 * step, cells[even] // 2, masses[even]),
        )
        errors = np.zeros((len(self._steps), len(LEVELS)))
        # The spline is of degree seven, so halving the step gains a factor of 256. Count on a tenth of that.
        errors[axis] = np.abs(fine.ppf(LEVELS) - coarse.ppf(LEVELS)) / 25
        return fine, errors

    def thinned(self, features: Callable[[Rule], Array], aim: float) -> tuple[Rule, Array]:
        coarse = self._even.all(axis=1)
        errors = self.errors(features(self.rule)).max(axis=1, initial=0.0)
        return Rule.of(self.rule.nodes[coarse], self._logs[coarse]), errors

    def scattered(self) -> Rule:
        # Each shifted copy of the coarser lattice is as good a rule as that is.
        coarse = self.rule.nodes[self._even.all(axis=1)]
        copies = 2 ** math.ceil(math.log2(max(_SCATTERED_NODES / len(coarse), 1)))
        shifts = (2 * sobol(len(self._steps), copies) - 1) * self._steps
        nodes = (coarse + shifts[:, None]).reshape(-1, len(self._steps))
        return Rule.of(nodes, self._target.log_density(nodes))

    def refined(self, too_coarse: Array) -> "Lattice | None":
        split = 1 + too_coarse
        return self._filled(self._target, self._origin, self._steps / split, self._cells * split)


def _distinct(cells: Array) -> Array:
    """Return the distinct rows, of one or two columns. NumPy's `unique` is far slower on rows."""
    return cells[np.unique(cells[:, 0] + 1j * cells[:, -1], return_index=True)[1]]


def _table(origin: float, step: float, cells: Array, masses: Array) -> Tabulated:
    """Interpolate the log density along each unbroken run of cells."""
    from scipy.interpolate import make_interp_spline

    points, logs = [], []
    for run in np.split(np.arange(len(cells)), np.flatnonzero(np.diff(cells) > 1) + 1):
        spline = make_interp_spline(
            cells[run], np.log(masses[run] + 1e-300), k=min(7, len(run) - 1), check_finite=False
        )
        finer = np.arange(_POINTS_IN_A_STEP * (len(run) - 1) + 1) / _POINTS_IN_A_STEP + cells[run[0]]
        points.append(origin + step * np.concatenate([finer[:1] - 1e-3, finer, finer[-1:] + 1e-3]))
        logs.append(np.pad(spline(finer), 1, constant_values=-np.inf))
    return Tabulated(np.concatenate(points), np.exp(np.concatenate(logs)))
