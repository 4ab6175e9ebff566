"""What a fit remembers of the tables in it. Saved fits hold these hashes, so they must never change."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.kernels import Array
from bayeslsq.likelihood import Likelihood

#: A run is this many consecutive rows. Even coarse readings seldom repeat for so long by chance.
RUN = 32
#: One run is remembered in every so many rows.
STRIDE = 256
#: Each of a table's first and last rows is remembered: enough to contain a run of any table they overlap.
EDGE = STRIDE + RUN
_MULTIPLIER = 0x9E3779B97F4A7C15
#: How many rows are hashed at a time, so that they stay in the processor's cache.
_ROWS_AT_ONCE = 16_384


class LastLine(NamedTuple):
    """A last line with no line end, which its writer may yet make longer."""

    #: The length of the file in bytes, and a hash of its last bytes. For a pipe both are zero.
    size: int
    text: str
    #: The hash of the row that the line gave.
    row: int

    @classmethod
    def of_pipe(cls, row: int) -> "LastLine":
        """Return the record of a line that can be known again only by the rows before it."""
        return cls(0, "0" * 16, row)


class Source(NamedTuple):
    """A table that a fit has absorbed."""

    name: str
    rows: int = 0
    #: The sum of the rows' hashes, which does not depend on their order.
    fingerprint: int = 0
    #: The low 32 bits of the hashes of the first and last `EDGE` rows. Empty in version 1 of the format.
    edges: bytes = b""
    #: The 64-bit hash of the run that starts at each multiple of `STRIDE`.
    runs: bytes = b""
    #: A hash of the file's full path.
    place: str | None = None
    #: Whether the rows came to a running fit through a pipe, and so may exist nowhere else.
    streamed: bool = False
    last_line: LastLine | None = None
    #: For a text file, `edges` mixed with a hash of each row's whole line, unread columns included.
    lines: bytes = b""
    #: For each column of numbers, the most decimals in its first few rows, and their mean.
    opening: tuple[tuple[int, float], ...] = ()

    def extended(self, hashes: Array) -> "Source":
        """Return the sketch after further rows with these 64-bit hashes."""
        known, rows = np.append(self.edge_hashes(), hashes.astype("<u4")), self.rows + len(hashes)
        starts = np.arange(len(self.runs) // 8 * STRIDE, rows - RUN + 1, STRIDE) - rows + len(known)
        runs = run_hashes(known[starts[:, None] + np.arange(RUN)])
        edges = known if len(known) <= 2 * EDGE else np.append(known[:EDGE], known[-EDGE:])
        return self._replace(
            rows=rows,
            fingerprint=(self.fingerprint + int(hashes.sum())) % 2**64,
            edges=edges.tobytes(),
            runs=self.runs + runs.tobytes(),
        )

    def shortened(self, line: LastLine) -> "Source":
        """Return the sketch without its last row, which came from `line`."""
        return self._replace(
            rows=self.rows - 1,
            fingerprint=(self.fingerprint - line.row) % 2**64,
            edges=self.edges[:-4],
            runs=self.runs[: 8 * ((self.rows - 1 - RUN) // STRIDE + 1)],
            last_line=None,
            lines=self.lines[:-4],
        )

    def edge_hashes(self) -> Array:
        """Return `edges` as numbers."""
        return np.frombuffer(self.edges, "<u4")

    def is_at(self, other: "Source") -> bool:
        """Tell whether two tables were read from one path. Version 1 kept only a file's own name."""
        if self.place is None:
            return other.place is not None and not self.edges and self.name == other.name
        return self.place == other.place


class Undo(NamedTuple):
    """How to take the rows of last lines out of a fit again, should they prove half written."""

    #: The fit without any of them.
    without: Likelihood
    #: Each line, and the likelihood of its row alone. Under dynamics there is one, and it needs none.
    lines: tuple[tuple[LastLine, Likelihood | None], ...]

    def suits(self, likelihood: Likelihood) -> bool:
        """Tell whether the fit has had no other rows since."""
        seen = self.without.rows + self.without.dropped + len(self.lines)
        return seen == likelihood.rows + likelihood.dropped


class Reading(NamedTuple):
    """The options of `read` that say what values mean, and so must hold for all the files of a fit."""

    na: tuple[str, ...] = ()
    real: tuple[str, ...] = ()
    last_year: int | None = None

    def joined(self, later: "Reading") -> "Reading":
        """Return the options of both. Where they disagree, the later hold."""
        return Reading(
            tuple(sorted({*self.na} - {*later.real} | {*later.na})),
            tuple(sorted({*self.real} - {*later.na} | {*later.real})),
            later.last_year or self.last_year,
        )


class Sources(NamedTuple):
    """All that a posterior knows of where its rows came from."""

    tables: tuple[Source, ...] = ()
    undo: Undo | None = None
    reading: Reading = Reading()


NO_SOURCES = Sources()


def run_hashes(rows: Array) -> Array:
    """Return a hash of each stretch of row hashes along the last axis, which depends on their order."""
    powers = np.full(rows.shape[-1], _MULTIPLIER, np.uint64).cumprod()
    return np.asarray(rows.astype(np.uint64) @ powers, "<u8")


def row_hashes(frame: Any) -> Array:
    """Hash each row of a DataFrame by its values, by chaining its cells through SplitMix64."""
    hashes = np.zeros(len(frame), np.uint64)
    for name in sorted(frame.columns):
        bits = _cell_bits(frame[name]).view(np.uint64)
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            mixed = hashes[rows]
            mixed += bits[rows] + 0x9E3779B97F4A7C15
            mixed ^= mixed >> 30
            mixed *= 0xBF58476D1CE4E5B9
            mixed ^= mixed >> 27
            mixed *= 0x94D049BB133111EB
            mixed ^= mixed >> 31
    return hashes


def _cell_bits(column: Any) -> Array:
    if column.dtype.kind in "mM":
        return column.to_numpy().astype(f"{column.dtype.kind}8[ns]").view(np.int64)
    if column.dtype.kind == "f":
        numbers = column.to_numpy() + 0.0  # This makes -0.0 into 0.0.
        bits = numbers.view(np.int64)
        bits[np.isnan(numbers)] = -1
        return bits
    codes, labels = column.factorize()
    hashes = b"".join(hashlib.sha256(str(label).encode()).digest()[:8] for label in labels)
    return np.asarray(np.append(np.frombuffer(hashes, "<i8"), -1)[codes])
