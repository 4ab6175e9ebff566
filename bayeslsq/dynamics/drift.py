"""Coefficients that take a random walk: the Kalman filter and its smoother."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslsq.arguments import finite_number
from bayeslsq.design.base import PlainRow
from bayeslsq.design.rows import Rows
from bayeslsq.dynamics.base import (
    Dynamics,
    Recursion,
    Walk,
    empty_stack,
    kernel_rows,
    origin_through,
    running_counts,
)
from bayeslsq.dynamics.clock import between, check_name, in_order
from bayeslsq.errors import DataError, ModelError, UnsupportedError, listing, option, suggestion
from bayeslsq.inference.digest import Digest, new_tuple
from bayeslsq.kernels import Array, single_row, walks
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.covariance import recurse_drift
from bayeslsq.kernels.factor import pieces
from bayeslsq.kernels.stacks import merge_stacks
from bayeslsq.priors.joint import JointPrior

_PIECE_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class Drift(Dynamics):
    """Let coefficients take a normal step between one row and the next. The noise must be known.

    The prior describes the coefficients at the first row. It drifts with them, so the digest's
    triangle holds it from the start. A row that is dropped for a missing value is still a step.

    Parameters
    ----------
    step_sd : float or mapping
        The sd of one step, for every coefficient or by name. Those left out stay constant.
    time : str, optional
        The column of times, which may be irregular but must not go back. `step_sd` is then for one unit
        of that column, or one second of dates, and a step's sd grows as the root of the time it takes.
    """

    step_sd: float | Mapping[str, float]
    time: str | None = None
    is_sequential = True
    rounding_margin = 1.0

    def __post_init__(self) -> None:
        check_name(self.time)
        given = self.step_sd
        steps = (
            {name: _step(sd) for name, sd in given.items()} if isinstance(given, Mapping) else _step(given)
        )
        object.__setattr__(self, "step_sd", steps)

    def step_sds(self, names: tuple[str, ...]) -> Array:
        """Return the sd of a step of each coefficient."""
        if not isinstance(self.step_sd, Mapping):
            return np.full(len(names), self.step_sd)
        for name in self.step_sd:
            if name not in names:
                raise ModelError(
                    f"step_sd names {name!r}, but the coefficients are {listing(names)}."
                    f"{suggestion(name, names)}"
                )
        return np.array([self.step_sd.get(name, 0.0) for name in names])

    def elapsed(self, digest: Digest, rows: Rows) -> Array:
        """Return the time that passes before each row. None passes before the very first."""
        if rows.times is None:
            return np.append(float(digest.rows + digest.dropped > 0), np.ones(len(rows.target) - 1))
        times = in_order(rows.times, digest.memory, self.time)
        gaps = between(np.append(times[0] if digest.memory is None else digest.memory, times[:-1]), times)
        return gaps if gaps.dtype.kind == "f" else gaps / 1e9

    def time_until(self, digest: Digest, times: Array | None) -> Array:
        """Return the time from the last row to each of some new rows, which may be in any order."""
        if times is None:
            raise DataError(
                f"The coefficients drift until a new reading is taken, so it needs its time. Add the column "
                f"{self.time!r} to the new rows. The curve, which is that at the last row, needs none."
            )
        order, elapsed = np.argsort(times), np.empty(len(times))
        try:
            rows = Rows(elapsed, elapsed, None, elapsed, times=times[order])
            elapsed[order] = self.elapsed(digest, rows).cumsum() if len(times) else 0.0
        except DataError:
            raise DataError(
                f"A new reading's {self.time!r} must be of the same kind as the last row's, and not before "
                "it. For the coefficients at earlier times, use `smooth`."
            ) from None
        return elapsed

    def check(self, prior: JointPrior) -> None:
        super().check(prior)
        self.step_sds(prior.names)
        if not isinstance(prior.sigma, float):
            raise UnsupportedError(
                "Drift needs known noise, because its steps are weighed against it. State ",
                option("noise_sd"),
                " as a number or a column, or use Forgetting or Window, which can estimate the noise.",
            )

    def start(self, prior: JointPrior) -> Digest:
        return Digest(prior.triangle)

    def combined(self, digest: Digest, prior: JointPrior) -> Array:
        return digest.triangle

    def readable(self, digest: Digest, prior: JointPrior) -> Digest:
        return digest

    def _absorb(self, digest: Digest, rows: Rows, prior: JointPrior) -> Digest:
        for piece in pieces(len(rows.target), _PIECE_ROWS):
            part, room = rows.take(piece), np.empty((2, piece.stop - piece.start, prior.width))
            # The first piece seldom starts well conditioned, and a short table should not compile twice.
            recursion = self.recurse(digest, part, prior, (room[0], room[1])) if piece.start else None
            digest = (recursion and recursion.end) or self._filter(
                digest, part, self.elapsed(digest, part), prior, empty_stack(0, prior)
            )
        return digest

    def step(self, digest: Digest, row: PlainRow, prior: JointPrior) -> Digest | None:
        if self.time:
            return None
        old, rows, count, log_scale, dropped, memory, _, origin = digest
        triangle = np.empty(old.shape)
        log_scale += compiled(single_row.step_drifting)(old, self._steps(prior), row[0], row[1], triangle)
        fields = triangle, rows + 1, count + 1.0, log_scale + row[2], dropped, memory, None, origin
        return None if math.isnan(log_scale) else new_tuple(Digest, fields)

    def ahead(self, digest: Digest, prior: JointPrior) -> Digest:
        if self.time:
            raise UnsupportedError(
                "Under Drift with `time`, the coefficients move by an unknown amount before a reading of "
                "unknown time. Use `predict` with that time, or invert the curve alone: ",
                option("mean_response", True),
                ".",
            )
        nothing = np.zeros(1)
        silent = Rows(np.zeros((1, prior.width)), nothing, None, nothing, counts=nothing)
        return self._absorb(digest, silent, prior)

    def walk(self, digest: Digest, rows: Rows, prior: JointPrior) -> Walk:
        stack, elapsed = empty_stack(len(rows.target) + 1, prior), self.elapsed(digest, rows)
        stack[0], added = digest.triangle, elapsed * (rows.design**2 @ self._steps(prior) ** 2)
        end = self._filter(digest, rows, elapsed, prior, stack[1:])
        return Walk(stack, running_counts(digest, rows), added, end)

    def recurse(
        self, digest: Digest, rows: Rows, prior: JointPrior, room: tuple[Array, Array]
    ) -> Recursion | None:
        assert isinstance(prior.sigma, float)
        steps, elapsed = self._steps(prior), self.elapsed(digest, rows)
        result = digest.rows and recurse_drift(
            digest.triangle, steps, elapsed, prior.sigma, *kernel_rows(rows, digest.origin), room
        )
        if not result:
            return None
        solved, triangle, log_scale = result
        return Recursion(solved, running_counts(digest, rows), end=_after(digest, rows, triangle, log_scale))

    def smoothed(
        self, digest: Digest, chunks: list[Rows], prior: JointPrior
    ) -> Iterator[tuple[Array, Array | None]]:
        """Yield for each chunk, last first, the triangles at its rows given all rows, and their origin.

        A random walk looks the same backwards, so the same filter, run from the end with no prior,
        gives what the later rows say.
        """
        starts = []
        for chunk in chunks:
            end = self.absorb(digest, chunk, prior)
            starts.append(digest.about(origin_through(chunk, end)))
            digest = end
        backward, following = Digest.empty(prior.width), 0.0
        for start, chunk in zip(starts[::-1], chunks[::-1], strict=True):
            stack, later = (empty_stack(len(chunk.target), prior) for _ in range(2))
            elapsed = self.elapsed(start, chunk)
            self._filter(start, chunk, elapsed, prior, stack)
            reverse, gaps = chunk.take(slice(None, None, -1)), np.append(following, elapsed[:0:-1])
            backward = self._filter(backward.about(start.origin), reverse, gaps, prior, later, before=True)
            following = elapsed[0]
            merge_stacks(stack, later[::-1].copy())
            yield stack, start.origin

    def _steps(self, prior: JointPrior) -> Array:
        """Return the sds of a step over the noise sd, which a stream asks for at every row."""
        key = prior.names, prior.sigma
        if key not in self._known_steps:
            assert isinstance(prior.sigma, float)
            self._known_steps[key] = self.step_sds(prior.names) / prior.sigma
        return self._known_steps[key]

    @cached_property
    def _known_steps(self) -> dict[Any, Array]:
        return {}

    def _filter(
        self,
        digest: Digest,
        rows: Rows,
        elapsed: Array,
        prior: JointPrior,
        stack: Array,
        before: bool = False,
    ) -> Digest:
        triangle = digest.triangle.copy()
        walk = compiled(walks.walk_drifting)
        log_scale = walk(
            triangle, self._steps(prior), elapsed, *kernel_rows(rows, digest.origin), stack, before
        )
        return _after(digest, rows, triangle, log_scale)


def _after(digest: Digest, rows: Rows, triangle: Array, log_scale: float) -> Digest:
    """Return the digest after `rows`, given what the filter made of them. Its memory is the last time."""
    log_scales = rows.log_scales()
    return Digest(
        triangle,
        digest.rows + len(rows.target),
        digest.count + float(rows.dense_counts().sum()),
        digest.log_scale + log_scale + (0.0 if log_scales is None else float(log_scales.sum())),
        digest.dropped,
        None if rows.times is None else in_order(rows.times[-1:], None, None).item(),
        origin=digest.origin,
    )


def _step(sd: float) -> float:
    if (number := finite_number(sd, "step_sd")) < 0:
        raise ModelError(f"step_sd must not be negative, but is {sd!r}.")
    return number
