"""Hash rows by their values, whatever their spelling or file."""

import hashlib

import numpy as np
import pandas as pd

from bayeslsq.kernels import Array

#: How many rows are hashed at a time, so that they stay in the processor's cache.
_ROWS_AT_ONCE = 16_384


def row_hashes(frame: pd.DataFrame) -> Array:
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
