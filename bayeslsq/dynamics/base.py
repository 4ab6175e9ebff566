"""What every kind of dynamics provides, and the kind in which nothing changes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslsq.design.base import PlainRow
from bayeslsq.design.rows import Rows
from bayeslsq.errors import UnsupportedError
from bayeslsq.inference.digest import Digest
from bayeslsq.kernels import Array, walks
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.factor import merge, triangularise
from bayeslsq.kernels.origin import better_origin, origin_magnitude, residuals
from bayeslsq.kernels.rank import EPSILON
from bayeslsq.kernels.recursion import recurse
from bayeslsq.kernels.stacks import Solved
from bayeslsq.priors.joint import JointPrior

# Each pass gains some 13 digits, so these suffice to come back from an overload code such as 9.9e37.
_MOST_PASSES = 6


class Walk(NamedTuple):
    """The triangles, prior included, that n rows pass through.

    The first n states are those just before each row, and the last n those just after. The two
    overlap unless the dynamics discount between rows.

    Attributes
    ----------
    stack, counts : array
    added_leverage : array or float
        The variance that drift adds to each row's forecast, over ``sigma**2``.
    end : Digest or None
        The digest after the last row, if the walk is the quickest way to it.
    """

    stack: Array
    counts: Array
    added_leverage: Array | float = 0.0
    end: Digest | None = None


class Recursion(NamedTuple):
    """The n + 1 solved states of a walk, each row's discount if any, and the rest as in `Walk`."""

    solved: Solved
    counts: Array
    discounts: Array | None = None
    end: Digest | None = None


class Dynamics(ABC):
    """A rule for what earlier rows say about the parameters now."""

    #: The column of times, if the rule runs by the clock.
    time: str | None = None
    #: Whether rows can only be absorbed one after another, so that `absorb` costs as much as `walk`.
    is_sequential = False
    #: If a steady input makes the same rounding error recur at every row, how many times their sum a column
    #: must exceed to count as independent. Otherwise zero.
    rounding_margin = 0.0

    def absorb(self, digest: Digest, rows: Rows, prior: JointPrior) -> Digest:
        """Return the digest after uncorrelated rows, and after those that were dropped from among them."""
        steps, start = self.steps(rows), digest
        if len(steps.target):
            digest = centred(
                lambda origin: self._absorb(self.about(start, origin), steps, prior), start.origin
            )
        return counting_dropped(digest, rows, steps)

    def steps(self, rows: Rows) -> Rows:
        """Return the rows that the parameters move through. They move while a reading is missing too."""
        return rows.with_gaps()

    def skip(self, digest: Digest, count: int, prior: JointPrior) -> Digest:
        """Return the digest after `count` dropped rows of which nothing is known."""
        if self.time:
            return digest._replace(dropped=digest.dropped + count)
        nothing = np.empty(0)
        rows = Rows(np.empty((0, prior.width)), nothing, None, nothing, kept=np.zeros(count, bool))
        return self.absorb(digest, rows, prior)

    @abstractmethod
    def _absorb(self, digest: Digest, rows: Rows, prior: JointPrior) -> Digest:
        """Absorb one or more rows, and keep the digest's origin."""

    @abstractmethod
    def walk(self, digest: Digest, rows: Rows, prior: JointPrior) -> Walk:
        """Return every state on the way through the rows."""

    def check(self, prior: JointPrior) -> None:
        """Refuse a prior that has no meaning under these dynamics."""
        if prior.zellner:
            raise UnsupportedError(
                f"A GPrior is made from the whole design, so it cannot be used with {type(self).__name__}. "
                "Use NoiseScaled or Normal priors."
            )

    def start(self, prior: JointPrior) -> Digest:
        """Return the digest before any rows."""
        return Digest.empty(prior.width)

    def combined(self, digest: Digest, prior: JointPrior) -> Array:
        """Return the triangle of the data and of the priors that can be written as rows."""
        return merge(digest.triangle, prior.triangle_for(digest)) if prior.pseudo_count else digest.triangle

    def about(self, digest: Digest, origin: Array | None) -> Digest:
        """Return the digest as measured from another origin."""
        return digest.about(origin)

    def readable(self, digest: Digest, prior: JointPrior) -> Digest:
        """Return the digest as measured from an origin that suits the priors too."""
        if digest.origin is None:
            return digest
        return self.about(digest, prior.origin_for(digest.triangle, digest.origin))

    def ahead(self, digest: Digest, prior: JointPrior) -> Digest:
        """Return the digest as the next row will find it."""
        return digest

    def recurse(
        self, digest: Digest, rows: Rows, prior: JointPrior, room: tuple[Array, Array]
    ) -> Recursion | None:
        """Solve the states of `walk` in O(p**2) each, or return None if that cannot be done safely."""
        return None

    def step(self, digest: Digest, row: PlainRow, prior: JointPrior) -> Digest | None:
        """Absorb one unweighted row with the least overhead, or return None to leave it to `absorb`."""
        return None

    def rows_remembered(self, digest: Digest) -> int:
        """Return how many earlier rows each call of `walk` goes through again."""
        return 0


@dataclass(frozen=True)
class Static(Dynamics):
    """The parameters do not change."""

    def _absorb(self, digest: Digest, rows: Rows, prior: JointPrior) -> Digest:
        added = _digest_about(rows, digest.origin)
        return _sum(digest, added) if digest.rows or digest.dropped else added

    def walk(self, digest: Digest, rows: Rows, prior: JointPrior) -> Walk:
        stack = empty_stack(len(rows.target) + 1, prior)
        compiled(walks.walk)(self.combined(digest, prior), *kernel_rows(rows, digest.origin), stack)
        return Walk(stack, running_counts(digest, rows))

    def check(self, prior: JointPrior) -> None:
        pass

    def steps(self, rows: Rows) -> Rows:
        return rows

    def recurse(
        self, digest: Digest, rows: Rows, prior: JointPrior, room: tuple[Array, Array]
    ) -> Recursion | None:
        counts = running_counts(digest, rows)
        solved = recurse(self.combined(digest, prior), counts[-1], room, *kernel_rows(rows, digest.origin))
        return solved and Recursion(solved, counts)


def counting_dropped(digest: Digest, rows: Rows, steps: Rows) -> Digest:
    """Return a digest that has absorbed `steps`, with those that are not among `rows` counted as dropped."""
    if rows.kept is None:
        return digest
    gaps = len(steps.target) - len(rows.target)
    return digest._replace(rows=digest.rows - gaps, dropped=digest.dropped + rows.dropped)


def centred(digest_about: Callable[[Array | None], Digest], origin: Array | None) -> Digest:
    """Make a digest about `origin`, and make it again about a better one for as long as it shows one."""
    for _ in range(_MOST_PASSES):
        digest = digest_about(origin)
        if (origin := better_origin(digest.triangle, digest.count, origin)) is digest.origin:
            break
    return digest


def origin_through(rows: Rows, end: Digest) -> Array | None:
    """Return one origin for all the states on the way through `rows`, given the digest after them.

    It is that digest's, unless it would swamp some of the readings, as when the last are overload codes.
    """
    if end.origin is None:
        return None
    scatter = max(abs(end.triangle[-1, -1]), EPSILON * origin_magnitude(end.triangle, end.origin))
    excess = np.abs(rows.design @ end.origin) - 1e3 * np.abs(rows.target)
    swamped = excess * rows.dense_multipliers() * end.count**0.5 > 1e3 * scatter
    return None if swamped.any() else end.origin


def digest_of(rows: Rows) -> Digest:
    """Return the digest of uncorrelated rows on their own."""
    return centred(lambda origin: _digest_about(rows, origin), None)


def joined(first: Digest, second: Digest) -> Digest:
    """Return the digest of two sets of rows together."""
    start = second.origin if first.origin is None else first.origin
    return centred(lambda origin: _sum(first.about(origin), second.about(origin)), start)


def _digest_about(rows: Rows, origin: Array | None) -> Digest:
    length, log_scales = len(rows.target), rows.log_scales()
    return Digest(
        triangularise(rows.design, residuals(rows.design, rows.target, origin), rows.multipliers()),
        length,
        float(length if rows.counts is None else rows.counts.sum()),
        0.0 if log_scales is None else float(log_scales.sum()),
        origin=origin,
    )


def _sum(first: Digest, second: Digest) -> Digest:
    return Digest(
        merge(first.triangle, second.triangle) if first.count else second.triangle,
        first.rows + second.rows,
        first.count + second.count,
        first.log_scale + second.log_scale,
        first.dropped + second.dropped,
        origin=first.origin,
    )


def running_counts(digest: Digest, rows: Rows) -> Array:
    """Return the count before the first row and after each."""
    if rows.counts is None:
        return np.arange(len(rows.target) + 1.0) + digest.count
    return np.append(0.0, rows.counts).cumsum() + digest.count


def kernel_rows(rows: Rows, origin: Array | None) -> tuple[Array, Array, Array]:
    """Return the design, target and multipliers in one layout, so that each kernel is compiled once."""
    design, target = (np.require(array, requirements=["C", "W"]) for array in (rows.design, rows.target))
    return design, residuals(design, target, origin), rows.dense_multipliers()


def empty_stack(states: int, prior: JointPrior) -> Array:
    """Return room for triangles."""
    return np.empty((states, prior.width + 1, prior.width + 1))
