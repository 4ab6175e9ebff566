"""Columns of labels, held as numbers."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from bayeslsq.design.base import read_vector
from bayeslsq.design.foreign import as_array, is_categorical, stated_levels, with_gaps
from bayeslsq.design.table import Table
from bayeslsq.errors import DataError
from bayeslsq.kernels import Array


class Coded(np.ndarray):
    """Positions in `labels`, as floats with NaN for a missing value.

    So rows are screened and dropped at the speed of numbers, and the labels go along with them.
    """

    labels: Any
    #: Whether the labels are a stated list, as those of a pandas Categorical are.
    is_stated: bool
    #: Names the first row of the table that holds a code.
    locate: Callable[[int], str] | None

    def __array_finalize__(self, source: Any) -> None:
        vars(self).update(getattr(source, "__dict__", {}))

    def __getitem__(self, key: Any) -> Any:
        # A message about one row should show its label, not its code.
        found = super().__getitem__(key)
        return self.labels[int(found)] if isinstance(key, int) and not np.isnan(found) else found

    def positions(self) -> Array:
        """Return the codes as plain whole numbers."""
        return np.asarray(self).astype(np.intp)


def coded(codes: Array, labels: Any, is_stated: bool = False, table: Table | None = None) -> Coded:
    """Attach labels to codes, of which a negative one is missing."""
    column = np.where(codes < 0, np.nan, codes).view(Coded)
    column.labels, column.is_stated, column.locate = labels, is_stated, None
    if table is not None:
        column.locate = lambda code: table.row_name(int(np.argmax(codes == code)))
    return column


def read_labels(table: Table, name: str, is_category: bool, known: Container[str], remedy: str) -> Array:
    """Return a column as `Coded` if it holds text or `is_category`, and else as floats.

    Empty text is a missing value, as it is in a file, unless it is among the `known` levels.
    """
    import pandas as pd

    column = source = table.column(name)
    stated = stated_levels(column)
    if isinstance(column, list | tuple):
        column = np.array(column, dtype=object)  # Else a NaN among strings would become "nan".
    elif (cells := with_gaps(column)) is not None:
        column = cells
    elif not isinstance(column, pd.Series | pd.Categorical):
        column = as_array(column, name)
    if column.ndim > 1:
        return read_vector(table, name, remedy)
    flat = column if column.ndim else column.reshape(1)
    if stated is not None:
        return coded(pd.Categorical(flat, categories=stated).codes, np.asarray(stated, object), True, table)
    if not (is_category or is_categorical(source)) and pd.api.types.infer_dtype(flat) not in (
        "string",
        "bytes",
    ):
        return read_vector(table, name, remedy)
    try:
        codes, labels = pd.factorize(flat)
    except TypeError:
        raise DataError(f"{name!r} must hold one label in each row, such as a string or a number.") from None
    if blanks := [at for at, text in enumerate(labels) if isinstance(text, str) and not text.strip()]:
        codes[np.isin(codes, [at for at in blanks if labels[at] not in known])] = -1
    return coded(codes.reshape(column.shape), labels, table=table)


def as_coded(values: Any) -> Coded:
    """Return labels or numbers as `Coded`."""
    if isinstance(values, Coded):
        return values
    labels, codes = np.unique(values, return_inverse=True)
    return coded(codes, labels)
