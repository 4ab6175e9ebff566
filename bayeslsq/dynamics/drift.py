"""Coefficients that take a random walk: the Kalman filter and its smoother."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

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
from bayeslsq.errors import ModelError, UnsupportedError, listing, suggestion
from bayeslsq.inference.arguments import finite_number
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.joint_prior import JointPrior
from bayeslsq.kernels import Array, single_row, walks
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.covariance import recurse_drift
from bayeslsq.kernels.factor import pieces
from bayeslsq.kernels.stacks import merge_stacks

_PIECE_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class Drift(Dynamics):
    """Let coefficients take a normal step between one row and the next. The noise must be known.

    The prior describes the coefficients at the first row. It drifts with them, so the digest's
    triangle holds it from the start.

    Parameters
    ----------
    step_sd : float or mapping
        The sd of one step, for every coefficient or by name. Those left out stay constant.
    """

    step_sd: float | Mapping[str, float]
    is_sequential = True
    rounding_margin = 1.0

    def __post_init__(self) -> None:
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

    def check(self, prior: JointPrior) -> None:
        super().check(prior)
        self.step_sds(prior.names)
        if not isinstance(prior.sigma, float):
            raise UnsupportedError(
                "Drift needs known noise, because its steps are weighed against it. State `noise_sd` as a "
                "number or a column, or use Forgetting or Window, which can estimate the noise."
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
            digest = (recursion and recursion.end) or self._filter(digest, part, prior, empty_stack(0, prior))
        return digest

    def step(self, digest: Digest, row: PlainRow, prior: JointPrior) -> Digest | None:
        old, rows, count, log_scale, dropped, memory, _, origin = digest
        triangle = np.empty(old.shape)
        log_scale += compiled(single_row.step_drifting)(old, self._steps(prior), row[0], row[1], triangle)
        return (
            None
            if math.isnan(log_scale)
            else Digest(triangle, rows + 1, count + 1.0, log_scale + row[2], dropped, memory, None, origin)
        )

    def ahead(self, digest: Digest, prior: JointPrior) -> Digest:
        nothing = np.zeros(1)
        silent = Rows(np.zeros((1, prior.width)), nothing, None, nothing, counts=nothing)
        return self._absorb(digest, silent, prior)

    def walk(self, digest: Digest, rows: Rows, prior: JointPrior) -> Walk:
        stack, added = (
            empty_stack(len(rows.target) + 1, prior),
            ((rows.design * self._steps(prior)) ** 2).sum(axis=1),
        )
        stack[0] = digest.triangle
        added[0] *= digest.rows > 0
        return Walk(stack, running_counts(digest, rows), added, self._filter(digest, rows, prior, stack[1:]))

    def recurse(
        self, digest: Digest, rows: Rows, prior: JointPrior, room: tuple[Array, Array]
    ) -> Recursion | None:
        assert isinstance(prior.sigma, float)
        steps = self._steps(prior)
        result = digest.rows and recurse_drift(
            digest.triangle, steps, prior.sigma, *kernel_rows(rows, digest.origin), room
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
        backward = Digest.empty(prior.width)
        for start, chunk in zip(starts[::-1], chunks[::-1], strict=True):
            stack, later = (empty_stack(len(chunk.target), prior) for _ in range(2))
            self._filter(start, chunk, prior, stack)
            reverse = chunk.take(slice(None, None, -1))
            backward = self._filter(backward.about(start.origin), reverse, prior, later, before=True)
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
        self, digest: Digest, rows: Rows, prior: JointPrior, stack: Array, before: bool = False
    ) -> Digest:
        triangle, started = digest.triangle.copy(), digest.rows > 0
        walk = compiled(walks.walk_drifting)
        log_scale = walk(
            triangle, self._steps(prior), started, *kernel_rows(rows, digest.origin), stack, before
        )
        return _after(digest, rows, triangle, log_scale)


def _after(digest: Digest, rows: Rows, triangle: Array, log_scale: float) -> Digest:
    """Return the digest after `rows`, given what the filter made of them."""
    log_scales = rows.log_scales()
    return Digest(
        triangle,
        digest.rows + len(rows.target),
        digest.count + float(rows.dense_counts().sum()),
        digest.log_scale + log_scale + (0.0 if log_scales is None else float(log_scales.sum())),
        digest.dropped,
        origin=digest.origin,
    )


def _step(sd: float) -> float:
    if (number := finite_number(sd, "step_sd")) < 0:
        raise ModelError(f"step_sd must not be negative, but is {sd!r}.")
    return number
