"""Recognise rows that a fit already holds by their values, whatever their order, spelling or file."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta

from bayeslsq.errors import DataError
from bayeslsq.files.schema import Count, Record
from bayeslsq.files.sources import name_of
from bayeslsq.kernels import Array

if TYPE_CHECKING:
    import pandas as pd

_FORCE = "to count them twice, pass force=True (--force)."
#: How many rows are hashed at a time, so that they stay in the processor's cache.
_ROWS_AT_ONCE = 16_384


class Source(Record):
    """A table that a fit has absorbed, as a saved fit records it."""

    name: str
    rows: Count
    fingerprint: Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]


class AlreadyHeld(DataError):
    """These rows are in the fit already."""


class Ledger:
    """The tables in a fit. It refuses one that repeats another, or starts with it as a growing log does.

    Parameters
    ----------
    sources : iterable of Source
        The tables so far.
    force : bool
        Whether to accept such a table after all.
    """

    def __init__(self, sources: Iterable[Source] = (), force: bool = False) -> None:
        self._force = force
        self._earlier: list[Source] = []
        # The same tables again, as arrays, since there may be very many to search.
        self._lengths, self._totals = np.empty(0, np.int64), np.empty(0, np.uint64)
        self._enter(list(sources))
        self._holders: dict[str, str] = {}
        # The table that is being read: its source, its rows so far, and the sum of their hashes.
        self._source: Any = None
        self._rows, self._total = 0, np.uint64(0)

    @property
    def sources(self) -> list[Source]:
        """All the tables, with the last as far as it has been read."""
        return self._earlier + self._current()

    def add(self, source: Any, frame: pd.DataFrame) -> None:
        """Take in the next rows of a path or stream."""
        if source != self._source:
            self._enter(self._current())
            self._source, self._rows, self._total = source, 0, np.uint64(0)
        totals = np.append(self._total, _row_hashes(frame)).cumsum()
        # An earlier table of n rows is repeated if its total is that of the first n rows here.
        ends = self._lengths - self._rows
        ending_here = np.flatnonzero((ends > 0) & (ends < len(totals)))
        repeated = ending_here[totals[ends[ending_here]] == self._totals[ending_here]]
        if len(repeated) and not self._force:
            earlier = self._earlier[repeated[0]]
            rows = "row" if earlier.rows == 1 else f"{earlier.rows:,} rows"
            raise AlreadyHeld(
                f"The fit already holds the first {rows} of {name_of(source)}, which it had from "
                f"{earlier.name}. Give only new rows or, {_FORCE}"
            )
        self._rows, self._total = self._rows + len(frame), totals[-1]

    def include(self, holder: Any, sources: Iterable[Source]) -> None:
        """Take in the tables of a fit that was made apart, from the file `holder`."""
        name, sources = name_of(holder), list(sources)
        for source in sources:
            other = self._holders.setdefault(source.fingerprint, name)
            if other != name and not self._force:
                raise AlreadyHeld(
                    f"{other!r} and {name!r} both hold the rows of {source.name}. Leave one out or, {_FORCE}"
                )
        self._enter(sources)

    def _current(self) -> list[Source]:
        if not self._rows:
            return []
        # A file's name need not be valid Unicode, but JSON must be.
        name = os.fsencode(os.path.basename(name_of(self._source))).decode(errors="replace")
        return [Source(name, self._rows, f"{self._total:016x}")]

    def _enter(self, sources: list[Source]) -> None:
        self._earlier += sources
        self._lengths = np.append(self._lengths, np.array([source.rows for source in sources], np.int64))
        totals = np.array([int(source.fingerprint, 16) for source in sources], np.uint64)
        self._totals = np.append(self._totals, totals)


def _row_hashes(frame: pd.DataFrame) -> Array:
    """Chain each row's cells through SplitMix64. Saved fits hold the sums, so this must never change."""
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


def _cell_bits(column: pd.Series) -> Array:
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
