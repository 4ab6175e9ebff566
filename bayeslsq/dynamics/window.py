"""A moving window."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslsq.design.rows import Rows
from bayeslsq.dynamics.base import Dynamics, Recursion, Walk, empty_stack, kernel_rows
from bayeslsq.dynamics.clock import Span, checked_span, ticks
from bayeslsq.errors import ModelError
from bayeslsq.inference.digest import Digest
from bayeslsq.kernels import Array, walks
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.covariance import recurse_window
from bayeslsq.kernels.factor import triangularise
from bayeslsq.kernels.origin import residuals
from bayeslsq.kernels.rank import EPSILON
from bayeslsq.kernels.stacks import merge_stacks
from bayeslsq.priors.joint import JointPrior


class Held(NamedTuple):
    """The rows in a window. `times` are in nanoseconds if they are dates, and empty without a clock."""

    design: Array
    target: Array
    multipliers: Array
    counts: Array
    log_scales: Array
    times: Array


@dataclass(frozen=True, init=False)
class Window(Dynamics):
    """Fit only the latest rows. A row that leaves the window leaves no trace.

    Parameters
    ----------
    size : int, float, str or timedelta
        A number of rows, dropped ones included, or with `time` a length of time in that column's units.
        For a column of dates give a duration, such as ``"10min"``. At time t the window is ``(t - size, t]``.
    time : str, optional
        The column of times, which may be irregular but must not go back.
    """

    size: float | np.timedelta64
    time: str | None

    def __init__(self, size: Span, *, time: str | None = None) -> None:
        span = checked_span(size, time, "The window's size")
        if time is None and span != int(span):
            raise ModelError(
                f"A window of rows needs a whole number, not {size!r}. For a time, pass time='...'."
            )
        object.__setattr__(self, "size", span if time else int(span))
        object.__setattr__(self, "time", time)

    def start(self, prior: JointPrior) -> Digest:
        clock = np.int64 if isinstance(self.size, np.timedelta64) else float
        nothing = np.empty(0)
        held = Held(np.empty((0, prior.width)), nothing, nothing, nothing, nothing, np.empty(0, clock))
        return Digest.empty(prior.width)._replace(memory=held)

    def _absorb(self, digest: Digest, rows: Rows, prior: JointPrior) -> Digest:
        recent = rows if self.time else rows.take(slice(-min(int(self.size), len(rows.target)), None))
        held = self._extended(digest.memory, recent)
        (start,) = self._starts(held, 1)
        held = Held(*(field[start:].copy() for field in held))
        return Digest(
            triangularise(held.design, residuals(held.design, held.target, digest.origin), held.multipliers),
            digest.rows + len(rows.target),
            float(held.counts.sum()),
            float(held.log_scales.sum()),
            digest.dropped,
            held,
            origin=digest.origin,
        )

    def walk(self, digest: Digest, rows: Rows, prior: JointPrior) -> Walk:
        held, starts, counts = self._windows(digest, rows)
        older, newer = empty_stack(len(starts), prior), empty_stack(len(starts), prior)
        compiled(walks.walk_window)(prior.triangle_for(digest), *held[:3], starts, older, newer)
        merge_stacks(older, newer)
        return Walk(older, counts)

    def recurse(
        self, digest: Digest, rows: Rows, prior: JointPrior, room: tuple[Array, Array]
    ) -> Recursion | None:
        held, starts, counts = self._windows(digest, rows)
        sigma = prior.sigma if isinstance(prior.sigma, float) else np.inf
        solved = recurse_window(prior.triangle_for(digest), sigma, *held[:3], starts, room)
        return solved and Recursion(solved, counts)

    def rows_remembered(self, digest: Digest) -> int:
        return len(digest.memory.target)

    def _windows(self, digest: Digest, rows: Rows) -> tuple[Held, Array, Array]:
        """Return all the rows less the origin, and each window's first row and count, from before them on."""
        held, length = self._extended(digest.memory, rows), len(rows.target)
        starts = np.append(0, self._starts(held, length))
        counts = np.empty(len(starts))
        compiled(walks.window_sums)(held.counts, starts, counts)
        return held._replace(target=residuals(held.design, held.target, digest.origin)), starts, counts

    def _extended(self, held: Held, rows: Rows) -> Held:
        times, log_scales = held.times[:0], rows.log_scales()
        if self.time:
            times, _ = ticks(rows.times, self.size, held.times[-1] if len(held.times) else None, self.time)
        log_scales = np.zeros(len(rows.target)) if log_scales is None else log_scales
        new = Held(*kernel_rows(rows, None), rows.dense_counts(), log_scales, times)
        return Held(*map(np.concatenate, zip(held, new, strict=True)))

    def _starts(self, held: Held, last: int) -> Array:
        """Return the first row of the window that ends at each of the `last` rows."""
        ends = np.arange(len(held.target) - last, len(held.target))
        if self.time is None:
            return np.maximum(ends + 1 - min(int(self.size), len(held.target)), 0)
        now = held.times[-last:]
        if isinstance(self.size, np.timedelta64):
            span = int(self.size.astype(np.int64))
            edges = np.maximum(now, np.iinfo(np.int64).min + span) - span
        else:  # Times such as 0.1 or 1.7e18 are rounded, and miss the open edge either way.
            rounded = (now % 1 + self.size % 1 > 0) | (np.abs(now) > 2.0**53)
            edges = now - self.size + 2 * EPSILON * np.maximum(np.abs(now), self.size) * rounded
        return np.minimum(np.searchsorted(held.times, edges, side="right"), ends)
