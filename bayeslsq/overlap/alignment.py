"""Find where two tables share rows, and how likely it is that they do so by chance."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayeslsq.kernels import Array
from bayeslsq.sources import EDGE, RUN, STRIDE, Source, run_hashes


class Marks(NamedTuple):
    """The hashes that are known of a table, and the position of the row at which each starts."""

    positions: Array
    hashes: Array

    def unrepeated(self) -> "Marks":
        """Return the marks whose hash occurs once, which alone can show a position."""
        _, first, counts = np.unique(self.hashes, return_index=True, return_counts=True)
        return Marks(self.positions[first[counts == 1]], self.hashes[first[counts == 1]])

    def compare(self, other: "Marks", offset: int) -> tuple[Array, int]:
        """Return the positions in `other` that agree with these moved by `offset`, and how many do not."""
        both, own, others = np.intersect1d(self.positions + offset, other.positions, True, True)
        agree = self.hashes[own] == other.hashes[others]
        return both[agree], int((~agree).sum())


class Unpacked:
    """A sketch as arrays."""

    def __init__(self, source: Source) -> None:
        self.source, hashes = source, source.edge_hashes()
        positions = np.arange(len(hashes))
        positions[EDGE:] += source.rows - len(hashes)
        self.rows = Marks(positions, hashes)

    def stretches(self, length: int) -> Marks:
        """Return the marks of each `length` consecutive rows within the edges."""
        positions, hashes = self.rows
        if len(hashes) < length:
            return Marks(positions[:0], np.empty(0, np.uint64))
        starts = positions[: len(hashes) - length + 1]
        is_whole = positions[length - 1 :] - starts == length - 1
        return Marks(starts[is_whole], run_hashes(sliding_window_view(hashes, length))[is_whole])

    @cached_property
    def runs(self) -> Marks:
        """The runs within the edges, and those at each stride."""
        at_edges, at_strides = self.stretches(RUN), np.frombuffer(self.source.runs, "<u8")
        starts = np.append(at_edges.positions, STRIDE * np.arange(len(at_strides)))
        positions, first = np.unique(starts, return_index=True)
        return Marks(positions, np.append(at_edges.hashes, at_strides)[first])


class Chance(NamedTuple):
    """The probability that separate readings would be equal in some rows."""

    #: Going by how often rows are seen to repeat. It is zero if none does.
    seen: float
    #: Allowing for the repeats that so few rows may have failed to show.
    most: float


def alignments(
    earlier: Unpacked, later: Unpacked, hashes: Array | None = None
) -> Iterator[tuple[int, int, Chance, int, int]]:
    """Yield each likely way in which the later table could continue, repeat or precede the earlier.

    That is the start and the stop of its rows that lie over the earlier, the chance of that, and how many
    of the rows that the sketches let us compare are equal and how many are not.
    """
    first, second = earlier.source, later.source
    sample = max(earlier.rows.hashes, later.rows.hashes, key=len)
    for offset in sorted({0, second.rows - first.rows, *_joins(first, second), *_votes(earlier, later)}):
        rows, unequal_rows = earlier.rows.compare(later.rows, offset)
        runs, unequal_runs = earlier.runs.compare(later.runs, offset)
        # The `hashes` of all the later rows let every run that is known of the earlier table be compared.
        if hashes is not None and not (unequal_rows or unequal_runs):
            starts = earlier.runs.positions + offset
            starts = starts[(starts >= 0) & (starts + RUN <= second.rows)]
            found = run_hashes(hashes[starts[:, None] + np.arange(RUN)].astype(np.uint32))
            unequal_runs = earlier.runs.compare(Marks(starts, found), offset)[1]
        is_equal = np.isin(later.rows.positions, np.append(rows, runs[:, None] + np.arange(RUN)))
        if len(shared := later.rows.hashes[is_equal]):
            unequal = unequal_rows or unequal_runs
            chance = chance_of(shared, sample, in_order=not unequal)
            span = max(offset, 0), min(offset + first.rows, second.rows)
            yield *span, chance, len(shared), unequal


def chance_of(shared: Array, sample: Array, in_order: bool) -> Chance:
    """Return the chance of meeting the `shared` rows again, going by a `sample` of the same readings.

    Unless they were met `in_order`, only the rows that do not repeat in the sample count.
    """
    values, counts = np.unique(sample, return_counts=True)
    size = len(sample)
    # A steady reading repeats for as long as it likes, so only a change is evidence.
    changes = shared[np.append(True, shared[1:] != shared[:-1])]
    at = np.minimum(values.searchsorted(changes), len(values) - 1)
    count = np.where(values[at] == changes, counts[at], 0)
    equal_pairs = float(counts @ (counts - 1))
    common = count / size if in_order else np.ones(len(count))
    common[0] = max(common[0], (sample[1:] == sample[:-1]).sum() / size)

    # Readings that go round a cycle repeat whole stretches, however many different rows they have.
    text, part = sample.tobytes(), len(shared) - len(shared) // 4
    stretches = shared[:part].tobytes(), shared[-part:].tobytes()
    least = 1 / size if all(text.find(stretch) != text.rfind(stretch) for stretch in stretches) else 0.0

    def product(pairs: float) -> float:
        return max(math.prod(np.where(count > 1, common, min(pairs / size**2, 1 / size)).tolist()), least)

    return Chance(product(equal_pairs), product(equal_pairs + 2))


def _joins(first: Source, second: Source) -> Iterator[int]:
    """Yield the offsets at which one table ends with the rows that start the other, if under a run."""
    for length in range(1, min(first.rows, second.rows, RUN)):
        if first.edges.endswith(second.edges[: 4 * length]):
            yield length - first.rows
        if second.edges.endswith(first.edges[: 4 * length]):
            yield second.rows - length


def _votes(earlier: Unpacked, later: Unpacked) -> Iterator[int]:
    """Yield the offsets that bring the most equal rows, or runs, together."""
    fewest_rows = min(later.source.rows, 2)
    for marks, fewest in (((earlier.rows, later.rows), fewest_rows), ((earlier.runs, later.runs), 1)):
        first, second = (one.unrepeated() for one in marks)
        _, own, others = np.intersect1d(first.hashes, second.hashes, True, True)
        offsets, votes = np.unique(second.positions[others] - first.positions[own], return_counts=True)
        yield from (int(offsets[best]) for best in votes.argsort()[-2:] if votes[best] >= fewest)
