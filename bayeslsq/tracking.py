"""Run rows through a posterior in chunks, and gather what each row did to it."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from bayeslsq.design.rows import Rows
from bayeslsq.dynamics.base import Dynamics, Recursion, Walk, origin_through
from bayeslsq.inference.closed_form import noise_estimate
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.states import (
    Estimates,
    Forecasts,
    Probes,
    read_states,
    student_estimates,
    student_forecasts,
)
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import COMPILED_FROM_ROWS, pieces
from bayeslsq.kernels.origin import better_origin, origin_magnitude, residuals
from bayeslsq.kernels.rank import is_rounding
from bayeslsq.kernels.threads import parallel_map
from bayeslsq.priors.joint import JointPrior

_CHUNK_ROWS = COMPILED_FROM_ROWS
_STACK_BYTES = 2**22
_LARGEST_STACK_BYTES = 2**27
# Shorter runs are not worth the wait for a second kernel to be compiled.
_RECURSION_FROM_ROWS = 512
# A short memory gathers little rounding and may change its level often. So a chunk is halved only while its
# rows, times the readings that are remembered, exceed this.
_WORTH_HALVING = 16_384


class Record(NamedTuple):
    """The arrays of a history, with one entry for each row. Those not asked for are None."""

    estimates: Estimates
    forecasts: Forecasts
    gain: Array | None


class Tracker:
    """Fills a `Record`. The state at the start of each chunk is cheap to find, so chunks run in threads."""

    def __init__(self, dynamics: Dynamics, prior: JointPrior, rows: Rows, gain: bool, cov: bool) -> None:
        self._dynamics, self._prior, self._rows, self._roots = dynamics, prior, rows, gain or cov
        length, width, closed = len(rows.target), prior.width, prior.is_closed_form
        unknown = closed and not isinstance(prior.sigma, float)

        def room(wanted: bool, *shape: int) -> Array | None:
            return np.empty((length, *shape)) if wanted else None

        self.record = Record(
            Estimates(np.empty((length, width)), np.empty((length, width)), room(cov, width, width)),
            Forecasts(
                np.empty(length),
                room(not closed),
                room(closed),
                room(unknown),
                room(unknown),
                room(not closed),
            ),
            room(gain, width),
        )

    def run(self, digest: Digest) -> Digest:
        """Fill the record, and return the digest after the last row."""
        self._digest = digest
        sequential, length = self._dynamics.is_sequential, len(self._rows.target)
        jobs = self._reading_jobs() if sequential else self._chunk_jobs()
        fills_stacks = 8 * length * (self._prior.width + 1) ** 2 > 2 * _STACK_BYTES
        if not (fills_stacks if sequential else length > _CHUNK_ROWS):
            for job in jobs:
                job()
        else:
            parallel_map(operator.call, jobs)
        return self._digest

    def _chunks(self) -> Iterator[slice]:
        """Cut the rows up. The caller moves the digest to the end of each chunk before it takes the next."""
        start, length, opening = 0, len(self._rows.target), 4 * self._prior.width
        while start < length:
            # The first rows seldom determine the fit, so keep them from slowing a whole chunk.
            size = opening + 64 if start == 0 and self._digest.rows < opening else _CHUNK_ROWS
            stop = min(start + max(size, self._dynamics.rows_remembered(self._digest)), length)
            yield slice(start, stop)
            start = stop

    def _chunk_jobs(self) -> Iterator[Callable[[], None]]:
        for chunk in self._chunks():
            start, self._digest = self._digest, self._absorb(self._digest, chunk)
            yield partial(self._fill, start, self._digest, chunk)

    def _reading_jobs(self) -> Iterator[Callable[[], None]]:
        """Walk here, because the rows cannot be skipped over, and leave only the reading to the jobs."""
        for chunk in self._chunks():
            start, origin = self._digest, None
            opening = start.count < 4 * self._prior.width
            # Finding a chunk's origin takes a pass of its own, which data with no offset are spared.
            if opening or better_origin(start.triangle, start.count, start.origin) is not None:
                origin = origin_through(self._rows.take(chunk), self._absorb(start, chunk))
            self._digest = self._dynamics.about(start, origin)
            if recursion := self._recurse(self._digest, chunk):
                yield partial(self._store_recursion, recursion, chunk, origin)
                self._digest = cast(Digest, recursion.end)
                continue
            for part in split(chunk, self._prior.width):
                walk = self._dynamics.walk(self._digest, self._rows.take(part), self._prior)
                yield partial(self._store_walk, walk, part, origin)
                self._digest = cast(Digest, walk.end)

    def _absorb(self, digest: Digest, chunk: slice) -> Digest:
        return self._dynamics.absorb(digest, self._rows.take(chunk), self._prior)

    def _fill(self, digest: Digest, end: Digest, chunk: slice) -> None:
        """Fill in a chunk, given the digests at its two ends."""
        dynamics, rows = self._dynamics, self._rows.take(chunk)
        origin = origin_through(rows, digest if end.origin is None else end)
        worthwhile = (len(rows.target) - 1) * min(digest.count, end.count) > _WORTH_HALVING
        if worthwhile and not all(_suits(origin, state) for state in (digest, end)):
            # Precise readings have changed their level, so each part needs an origin of its own.
            middle = (chunk.start + chunk.stop) // 2
            halfway = self._absorb(digest, slice(chunk.start, middle))
            self._fill(digest, halfway, slice(chunk.start, middle))
            self._fill(halfway, end, slice(middle, chunk.stop))
            return
        origin = self._prior.origin_for(end.triangle, origin)
        if recursion := self._recurse(dynamics.about(digest, origin), chunk):
            self._store_recursion(recursion, chunk, origin)
            return
        for part in split(chunk, self._prior.width, dynamics.rows_remembered(digest)):
            walk = dynamics.walk(dynamics.about(digest, origin), self._rows.take(part), self._prior)
            self._store_walk(walk, part, origin)
            if part.stop < chunk.stop:
                digest = self._absorb(digest, part)

    def _recurse(self, digest: Digest, chunk: slice) -> Recursion | None:
        rows, (mean, sd, *_) = self._rows.take(chunk), self.record.estimates
        if self._roots or not self._prior.is_closed_form or len(rows.target) < _RECURSION_FROM_ROWS:
            return None
        recursion = self._dynamics.recurse(digest, rows, self._prior, (mean[chunk], sd[chunk]))
        if recursion and digest.origin is not None and not isinstance(self._prior.sigma, float):
            # A recursion does not see the origin, so it cannot tell an exact fit from a close one.
            every_row = np.vstack([digest.triangle, np.column_stack([rows.design, rows.target])])
            every_row[len(digest.triangle) :] *= rows.dense_multipliers()[:, None]
            if is_rounding(recursion.solved.residual.min(), origin_magnitude(every_row, digest.origin)):
                return None
        return recursion

    def _store_recursion(self, recursion: Recursion, chunk: slice, origin: Array | None) -> None:
        (solved, counts, discounts, _), rows = recursion, self._rows.take(chunk)
        residual, magnitude, length = solved.residual, solved.magnitude, len(rows.target)
        if discounts is not None:
            residual, magnitude = (
                np.append(part[:-1] * discounts, part[1:]) for part in (residual, magnitude)
            )
        if origin is not None:
            solved.mean[:] += origin
        noise = noise_estimate(self._prior, residual, magnitude, counts, self._prior.width)
        estimates = student_estimates(solved, *_take(noise, slice(-length, None)))
        error = residuals(rows.design, rows.target, origin) - solved.fitted[:-1]
        forecasts = student_forecasts(error, solved.leverage[:-1], _noise(rows), *_take(noise, slice(length)))
        self._store(chunk, estimates, forecasts)

    def _store_walk(self, walk: Walk, part: slice, origin: Array | None) -> None:
        stack, rows, length = walk.stack, self._rows.take(part), part.stop - part.start
        probes = Probes(np.zeros((len(stack), self._prior.width)), np.zeros(len(stack)), np.ones(len(stack)))
        probes.design[:length] = rows.design
        probes.target[:length] = residuals(rows.design, rows.target, origin)
        probes.noise[:length] = np.sqrt(_noise(rows) ** 2 + walk.added_leverage)
        estimates, forecasts = read_states(stack, walk.counts, self._prior, probes, self._roots, origin)
        after, before = _take(estimates, slice(-length, None)), _take(forecasts, slice(length))
        self._store(part, Estimates(*after), Forecasts(*before))

    def _store(self, chunk: slice, estimates: Estimates, forecasts: Forecasts) -> None:
        record = self.record
        for whole, part in zip((*record.estimates, *record.forecasts), (*estimates, *forecasts), strict=True):
            if whole is not None:
                whole[chunk] = part
        if record.gain is not None:
            rows = self._rows.take(chunk)
            weighted = rows.design * rows.dense_multipliers()[:, None] ** 2
            record.gain[chunk] = np.where(
                weighted[:, None] == 0, 0.0, estimates.unit_cov * weighted[:, None]
            ).sum(axis=2)
            record.gain[chunk][np.isnan(estimates.mean)] = np.nan


def split(chunk: slice, width: int, remembered: int = 0) -> Iterator[slice]:
    """Cut a run of rows into parts whose stacks of triangles stay small."""
    triangle_bytes = 8 * (width + 1) ** 2
    size = max(
        _STACK_BYTES // triangle_bytes, min(max(remembered, 32), _LARGEST_STACK_BYTES // triangle_bytes), 1
    )
    for part in pieces(chunk.stop - chunk.start, size):
        yield slice(chunk.start + part.start, chunk.start + part.stop)


def _suits(origin: Array | None, digest: Digest) -> bool:
    """Tell whether a digest can be measured from `origin` without losing what its own origin has kept."""
    if digest.origin is None or origin is digest.origin:
        return True
    return origin is not None and better_origin(digest.about(origin).triangle, digest.count, origin) is origin


def _noise(rows: Rows) -> Array | float:
    return 1.0 if rows.noise is None else rows.noise


def _take(fields: tuple[Array | float | None, ...], selection: slice) -> list[Array]:
    return [field[selection] if isinstance(field, np.ndarray) else field for field in fields]  # type: ignore[misc]
