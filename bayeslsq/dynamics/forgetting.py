"""Exponential forgetting."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.arguments import positive_number
from bayeslsq.design.base import PlainRow
from bayeslsq.design.rows import Rows
from bayeslsq.dynamics.base import Dynamics, Recursion, Walk, empty_stack, kernel_rows
from bayeslsq.dynamics.clock import Span, between, checked_span, ticks
from bayeslsq.errors import ModelError
from bayeslsq.inference.digest import Digest, new_tuple
from bayeslsq.kernels import Array, single_row, walks
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.factor import merge, triangularise
from bayeslsq.kernels.origin import residuals
from bayeslsq.kernels.recursion import recurse
from bayeslsq.kernels.stacks import merge_stacks
from bayeslsq.priors.joint import JointPrior


class Fading(NamedTuple):
    """What forgetting remembers.

    Attributes
    ----------
    freshness : array, shape (p + 1,)
        The discount of the last row in which each column was not zero. Once that is below rounding
        the column is cleared, which is what keeps an idle coefficient's sd from overflowing.
    last_time : number or None
        In nanoseconds if the times are dates.
    """

    freshness: Array
    last_time: Any = None


@dataclass(frozen=True, init=False)
class Forgetting(Dynamics):
    """Let old rows count for less. The prior is never discounted.

    Parameters
    ----------
    factor : float, optional
        Each new row, even a dropped one, multiplies the weight of all earlier ones by this, in (0, 1].
    half_life : float, str or timedelta, optional
        Instead of `factor`, the age at which a row counts half: in rows, or with `time` in that
        column's units. For a column of dates give a duration, such as ``"10min"``.
    time : str, optional
        The column of times, which may be irregular but must not go back.
    """

    factor: float | None
    half_life: float | np.timedelta64 | None
    time: str | None
    # A fading coefficient is then given up before rounding has moved it by a twentieth of its sd.
    rounding_margin = 4.0

    def __init__(
        self, factor: float | None = None, *, half_life: Span | None = None, time: str | None = None
    ) -> None:
        if (factor is None) == (half_life is None) or (factor is not None and time is not None):
            raise ModelError(
                "Give Forgetting either a factor for each row, as in Forgetting(0.98), or a half-life, as in "
                "Forgetting(half_life=50) or Forgetting(half_life='10min', time='t')."
            )
        if factor is not None and (factor := positive_number(factor, "The forgetting factor")) > 1:
            raise ModelError(f"The forgetting factor must be at most 1, not {factor:g}. Is it a half_life?")
        object.__setattr__(self, "factor", factor)
        object.__setattr__(
            self, "half_life", half_life if half_life is None else checked_span(half_life, time, "half_life")
        )
        object.__setattr__(self, "time", time)

    def start(self, prior: JointPrior) -> Digest:
        return Digest.empty(prior.width)._replace(memory=Fading(np.zeros(prior.width + 1)))

    def log_weights(self, rows: Rows, last_time: Any = None) -> tuple[Array, Any]:
        """Return the log weights, after the last row, of what came before and of each row; and the time."""
        if self.time is None:
            return np.arange(len(rows.target), -1.0, -1.0) * self._log_factor, None
        assert self.half_life is not None
        times, half_life = ticks(rows.times, self.half_life, last_time, self.time)
        ages = between(np.append(times[0] if last_time is None else last_time, times), times[-1:])
        return ages / half_life * -math.log(2), times[-1].item()

    def about(self, digest: Digest, origin: Array | None) -> Digest:
        if origin is digest.origin:
            return digest
        # The new response is a mix of all the columns.
        freshness = np.append(digest.memory.freshness[:-1], digest.memory.freshness.max())
        return digest.about(origin)._replace(memory=digest.memory._replace(freshness=freshness))

    def _absorb(self, digest: Digest, rows: Rows, prior: JointPrior) -> Digest:
        log_weights, last_time = self.log_weights(rows, digest.memory.last_time)
        discounts = np.exp(log_weights / 2)
        earlier = _discounted(digest, float(discounts[0]))
        # Rows so old that their squares would underflow cannot matter.
        first = int(np.searchsorted(discounts[1:], 1e-100))
        recent, discounts = rows.take(slice(first, None)), discounts[1 + first :]
        multipliers = recent.dense_multipliers() * discounts
        target = residuals(recent.design, recent.target, digest.origin)
        freshness = earlier.memory.freshness.copy()
        # As a rule the last few rows inform every column, so look no further back than is needed.
        for span in (slice(-8, None), slice(None)):
            informs = np.column_stack([recent.design[span], target[span]]) != 0
            ages = informs * (discounts[span] * (multipliers[span] > 0))[:, None]
            np.maximum(freshness, ages.max(axis=0), out=freshness)
            if ages.any(axis=0).all():
                break
        freshness[freshness < walks.FORGOTTEN] = 0.0
        triangle = merge(earlier.triangle, triangularise(recent.design, target, multipliers))
        count = earlier.count + float((recent.dense_counts() * discounts**2).sum())
        return digest._replace(
            triangle=triangle * (freshness > 0),
            rows=digest.rows + len(rows.target),
            count=count,
            memory=Fading(freshness, last_time),
        )

    def step(self, digest: Digest, row: PlainRow, prior: JointPrior) -> Digest | None:
        if self.time:
            return None
        old, rows, count, log_scale, dropped, memory, _, origin = digest
        triangle, freshness, discount = np.empty(old.shape), memory.freshness.copy(), self._row_discount
        if not compiled(single_row.step_forgetting)(old, freshness, discount, row[0], row[1], triangle):
            return None
        count, memory = count * discount**2 + 1.0, new_tuple(Fading, (freshness, None))
        return new_tuple(Digest, (triangle, rows + 1, count, log_scale, dropped, memory, None, origin))

    def ahead(self, digest: Digest, prior: JointPrior) -> Digest:
        return digest if self.time else _discounted(digest, self._row_discount)

    def walk(self, digest: Digest, rows: Rows, prior: JointPrior) -> Walk:
        discounts, counts = self._steps(digest, rows)
        stack = empty_stack(2 * len(discounts), prior)
        freshness = digest.memory.freshness.copy()
        compiled(walks.walk_forgetting)(
            digest.triangle, freshness, *kernel_rows(rows, digest.origin), discounts, stack
        )
        if prior.pseudo_count:
            merge_stacks(stack, prior.triangle_for(digest)[None])
        return Walk(stack, counts)

    def recurse(
        self, digest: Digest, rows: Rows, prior: JointPrior, room: tuple[Array, Array]
    ) -> Recursion | None:
        if prior.pseudo_count:  # The prior is not discounted, so each step changes the inverse in full.
            return None
        discounts, counts = self._steps(digest, rows)
        solved = recurse(
            digest.triangle,
            prior.wear(counts.max()),
            room,
            *kernel_rows(rows, digest.origin),
            discounts,
            digest.memory.freshness,
        )
        return solved and Recursion(solved, counts, discounts)

    @cached_property
    def _row_discount(self) -> float:
        return math.exp(self._log_factor / 2)

    @property
    def _log_factor(self) -> float:
        return math.log(self.factor) if self.factor else -math.log(2) / float(self.half_life)  # type: ignore[arg-type]

    def _steps(self, digest: Digest, rows: Rows) -> tuple[Array, Array]:
        """Return what multiplies the triangle before each row, and the counts as in `Walk`."""
        discounts = np.exp(np.diff(self.log_weights(rows, digest.memory.last_time)[0]) / -2)
        counts = np.empty(2 * len(discounts))
        compiled(walks.discounted_sums)(digest.count, np.array(rows.dense_counts()), discounts, counts)
        return discounts, counts


def _discounted(digest: Digest, discount: float) -> Digest:
    freshness = digest.memory.freshness.copy()
    walks.age_columns(freshness, discount)
    return digest._replace(
        triangle=digest.triangle * (discount * (freshness > 0)),
        count=digest.count * discount**2,
        memory=digest.memory._replace(freshness=freshness),
    )
