"""Recognise rows that a fit already holds by their values, whatever their order, spelling or file."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from bayeslsq.cli.output import rows_text, source_name
from bayeslsq.errors import DataError
from bayeslsq.files.saved import Source
from bayeslsq.kernels import Array

if TYPE_CHECKING:
    import pandas as pd


class AlreadyHeld(DataError):
    """These rows are in the fit already."""


class Ledger:
    """The tables in a fit, to which those being read are added.

    Parameters
    ----------
    sources : iterable of Source
    strict : bool
        Whether to refuse a table that is one of them, or that starts with one, as a growing log does.
    """

    def __init__(self, sources: Iterable[Source] = (), strict: bool = False) -> None:
        self._earlier, self._strict = list(sources), strict
        self._path, self._rows, self._total = "", 0, np.uint64(0)

    @property
    def sources(self) -> list[Source]:
        """All the tables, with the last as far as it has been read."""
        name = os.fsencode(os.path.basename(source_name(self._path))).decode(errors="replace")
        return self._earlier + [Source(name, self._rows, f"{self._total:016x}")] * bool(self._rows)

    def add(self, path: str, frame: pd.DataFrame) -> None:
        """Take in the next rows of a table."""
        if path != self._path:
            self._earlier, self._path, self._rows, self._total = self.sources, path, 0, np.uint64(0)
        totals = np.append(self._total, _row_hashes(frame)).cumsum()
        for source in self._earlier if self._strict else ():
            position = source.rows - self._rows
            if 0 < position < len(totals) and source.fingerprint == f"{totals[position]:016x}":
                raise AlreadyHeld(
                    f"The fit already holds the first {rows_text(source.rows)} of {source_name(path)}, which "
                    f"it had from {source.name}. Pass only new rows or, to count these again, add --force."
                )
        self._rows, self._total = self._rows + len(frame), totals[-1]


def _row_hashes(frame: pd.DataFrame) -> Array:
    """Chain each row's cells through SplitMix64. Saved fits hold the sums, so this must never change."""
    hashes = np.zeros(len(frame), np.uint64)
    for name in sorted(frame.columns):
        hashes += _cell_bits(frame[name]).view(np.uint64) + 0x9E3779B97F4A7C15
        hashes = (hashes ^ (hashes >> 30)) * 0xBF58476D1CE4E5B9
        hashes = (hashes ^ (hashes >> 27)) * 0x94D049BB133111EB
        hashes ^= hashes >> 31
    return hashes


def _cell_bits(column: pd.Series) -> Array:
    if column.dtype.kind in "mM":
        return np.asarray(column.values).astype(f"{column.dtype.kind}8[ns]").view(np.int64)
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(float, na_value=np.nan) + 0.0  # This makes -0.0 into 0.0.
        return np.where(np.isnan(numbers), -1, numbers.view(np.int64))
    codes, labels = column.factorize()
    hashes = b"".join(hashlib.sha256(str(label).encode()).digest()[:8] for label in labels)
    return np.asarray(np.append(np.frombuffer(hashes, "<i8"), -1)[codes])
