"""Number the groups that key columns define."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslsq.design.foreign import as_labels, factorised, index_of, require_aligned
from bayeslsq.design.label_values import sort_key
from bayeslsq.design.screening import SKIP_REMEDY
from bayeslsq.design.table import Table
from bayeslsq.errors import DataError, ModelError
from bayeslsq.kernels import Array


def group_codes(table: Table, by: Any, length: int, drops_missing: bool) -> tuple[Array, pd.Index]:
    """Return the position of each row's key, or -1 where it is missing, and the keys in order.

    `by` is a column's name, a list of names, or an array that holds the keys.
    """
    if isinstance(by, str):
        by = [by]
    if isinstance(by, Sequence) and len(by) and all(isinstance(name, str) for name in by):
        columns = {name: table.column(name) for name in by}
    elif hasattr(by, "__len__") and len(by) == length and np.ndim(by) == 1:
        require_aligned(index_of(by), table.index, "`by`")
        columns = {getattr(by, "name", None) or "group": by}
    else:
        raise ModelError(f"`by` must be a column's name, a list of names, or an array of {length:,} keys.")
    parts = {name: _numbered(column, name, length) for name, column in columns.items()}
    for name, (codes, _) in parts.items():
        if not drops_missing and length and codes.min() < 0:
            raise DataError(
                f"The key {name!r} is missing in {table.row_name(int(codes.argmin()))}.", *SKIP_REMEDY
            )
    return _combined(list(parts.values()))


def position_of(keys: pd.Index, key: Any) -> int | None:
    """Return where a key is, or None if it does not name exactly one group."""
    try:
        if not isinstance(keys, pd.MultiIndex):
            key = _as_held(keys, key)
        elif isinstance(key, tuple) and len(key) == keys.nlevels:
            key = tuple(map(_as_held, keys.levels, key))
        position = keys.get_loc(key)
    except (KeyError, TypeError, pd.errors.InvalidIndexError):
        return None
    return int(position) if isinstance(position, int | np.integer) else None


def _as_held(keys: pd.Index, key: Any) -> Any:
    """Return a key in the type of an index, which may not be that of the table's column."""
    return pd.Timestamp(key) if isinstance(key, datetime.date) and keys.dtype.kind == "M" else key


def _numbered(column: Any, name: str, length: int) -> tuple[Array, pd.Index]:
    zone = getattr(getattr(column, "dtype", None), "time_zone", None)
    if isinstance(column, Sequence) and not isinstance(column, str):
        column = pd.Series(column)
    elif type(column) is not np.ndarray:
        column = as_labels(column, name)
    if zone:
        column = pd.DatetimeIndex(column, tz="UTC").tz_convert(zone)
    if column.shape != (length,):
        raise DataError(f"The key {name!r} must hold one label for each of the {length:,} rows.")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and length:
        whole = np.asarray(column, dtype=np.intp)
        lowest, highest = int(whole.min()), int(whole.max())
        if highest - lowest < 2 * length:  # Counting is several times quicker than hashing.
            codes = whole - lowest if lowest else whole
            present = np.zeros(highest - lowest + 1, bool)
            present[codes] = True
            keys: Any = pd.Index(np.flatnonzero(present) + lowest, name=name)
            return (codes if len(keys) == len(present) else (present.cumsum() - 1)[codes]), keys
    codes, labels = factorised(column, name, sort=True)
    keys = pd.Index(labels, name=name, tupleize_cols=False)
    # A file's keys are text, and its "2" comes before its "10". Words are in order already.
    if keys.inferred_type == "string" and keys.str.match(r"[-+.]?\d").any():
        order = np.array(sorted(range(len(keys)), key=list(map(sort_key, keys)).__getitem__))
        codes, keys = np.append(order.argsort(), -1)[codes], keys[order]
    return codes.astype(np.intp, copy=False), keys


def _combined(parts: list[tuple[Array, pd.Index]]) -> tuple[Array, pd.Index]:
    if len(parts) == 1:
        return parts[0]
    known = np.logical_and.reduce([codes >= 0 for codes, _ in parts])
    # Numbering again after each key keeps the product of their sizes from overflowing.
    joint = np.zeros(known.sum(), np.intp)
    for codes, keys in parts:
        joint, _ = _numbered(joint * len(keys) + codes[known], "", len(joint))
    example = np.empty(joint.max(initial=-1) + 1, np.intp)
    example[joint] = np.flatnonzero(known)
    numbered = np.full(len(known), -1)
    numbered[known] = joint
    levels: Any = [keys for _, keys in parts]
    positions: Any = [codes[example] for codes, _ in parts]
    return numbered, pd.MultiIndex(levels, positions, names=[keys.name for keys in levels])
