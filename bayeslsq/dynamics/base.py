"""What every kind of dynamics provides, and the kind in which nothing changes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslsq.design.base import PlainRow
from bayeslsq.design.rows import Rows
from bayeslsq.errors import UnsupportedError
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.joint_prior import JointPrior
from bayeslsq.kernels import Array, walks
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.factor import merge, triangularise
from bayeslsq.kernels.recursion import recurse
from bayeslsq.kernels.stacks import Solved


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
    #: Whether an input that stands still brings the triangle to rest.
    reaches_steady_state = False

    @abstractmethod
    def absorb(self, digest: Digest, rows: Rows, prior: JointPrior) -> Digest:
        """Return the digest after one or more uncorrelated rows."""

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

    def absorb(self, digest: Digest, rows: Rows, prior: JointPrior) -> Digest:
        return joined(digest, digest_of(rows)) if digest.rows or digest.dropped else digest_of(rows)

    def walk(self, digest: Digest, rows: Rows, prior: JointPrior) -> Walk:
        stack = empty_stack(len(rows.target) + 1, prior)
        compiled(walks.walk)(self.combined(digest, prior), *kernel_rows(rows), stack)
        return Walk(stack, running_counts(digest, rows))

    def check(self, prior: JointPrior) -> None:
        pass

    def recurse(
        self, digest: Digest, rows: Rows, prior: JointPrior, room: tuple[Array, Array]
    ) -> Recursion | None:
        counts = running_counts(digest, rows)
        solved = recurse(self.combined(digest, prior), counts[-1], room, *kernel_rows(rows))
        return solved and Recursion(solved, counts)


def digest_of(rows: Rows) -> Digest:
    """Return the digest of uncorrelated rows on their own."""
    length, log_scales = len(rows.target), rows.log_scales()
    return Digest(
        triangularise(rows.design, rows.target, rows.multipliers()),
        length,
        float(length if rows.counts is None else rows.counts.sum()),
        0.0 if log_scales is None else float(log_scales.sum()),
    )


def joined(first: Digest, second: Digest) -> Digest:
    """Return the digest of two sets of rows together."""
    return Digest(
        merge(first.triangle, second.triangle) if first.count else second.triangle,
        first.rows + second.rows,
        first.count + second.count,
        first.log_scale + second.log_scale,
        first.dropped + second.dropped,
    )


def running_counts(digest: Digest, rows: Rows) -> Array:
    """Return the count before the first row and after each."""
    if rows.counts is None:
        return np.arange(len(rows.target) + 1.0) + digest.count
    return np.append(0.0, rows.counts).cumsum() + digest.count


def kernel_rows(rows: Rows) -> tuple[Array, Array, Array]:
    """Return the design, target and multipliers in one layout, so that each kernel is compiled once."""
    design, target = (np.require(array, requirements=["C", "W"]) for array in (rows.design, rows.target))
    return design, target, rows.dense_multipliers()


def empty_stack(states: int, prior: JointPrior) -> Array:
    """Return room for triangles."""
    return np.empty((states, prior.width + 1, prior.width + 1))
