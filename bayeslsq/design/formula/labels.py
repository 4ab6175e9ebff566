"""Columns of labels, and the levels that they hold."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayeslsq.design.base import MOST_COEFFICIENTS, read_vector
from bayeslsq.design.table import Table, as_array
from bayeslsq.errors import DataError, ModelError, listing
from bayeslsq.kernels import Array

Level: TypeAlias = str | int | float | bool
_LARGEST_EXACT = 2**53
_NOT_LEVELS = (type(None), list, tuple, Mapping, np.ndarray)
# Numerals that lose nothing as numbers, unlike "007" or "1.10".
_WHOLE, _DECIMAL = re.compile(r"(0|-?[1-9][0-9]{0,30})(?:\.0+)?"), re.compile(r"-?[0-9]+\.[0-9]+")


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
        found = super().__getitem__(key)
        return self.labels[int(found)] if isinstance(key, int) and found == found else found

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


def read_labels(table: Table, name: str, is_category: bool) -> Array:
    """Return a column as `Coded` if it holds text or `is_category`, and else as floats."""
    import pandas as pd

    column = table.column(name)
    stated = getattr(getattr(column, "dtype", None), "categories", None)
    if isinstance(column, np.ma.MaskedArray):
        column = column.tolist()  # None takes the place of what is masked.
    if not isinstance(column, pd.Series | pd.Categorical):
        # NumPy would turn the NaN in a list of strings into the string "nan".
        column = (
            np.array(column, dtype=object) if isinstance(column, list | tuple) else as_array(column, name)
        )
    if column.ndim > 1:
        return read_vector(table, name)
    flat = column if column.ndim else column.reshape(1)
    if stated is not None:
        return coded(pd.Categorical(flat, categories=stated).codes, np.asarray(stated, object), True, table)
    if not is_category and pd.api.types.infer_dtype(flat) not in ("string", "bytes"):
        return read_vector(table, name)
    try:
        codes, labels = pd.factorize(flat)
    except TypeError:
        raise DataError(f"{name!r} must hold one label in each row, such as a string or a number.") from None
    return coded(codes.reshape(column.shape), labels, table=table)


def as_coded(values: Any) -> Coded:
    """Return labels or numbers as `Coded`."""
    if isinstance(values, Coded):
        return values
    labels, codes = np.unique(values, return_inverse=True)
    return coded(codes, labels)


def plain_level(label: Any) -> Level:
    """Return a label as JSON can hold it, the same whether it came from a text file or a typed table."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        import pandas as pd

        label = pd.Index([label])[0]
    elif isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str):
        if whole := _WHOLE.fullmatch(label):
            return int(whole[1])
        return float(label) if _DECIMAL.fullmatch(label) and repr(float(label)) == label else str(label)
    if isinstance(label, int | float):
        return label
    return (
        label.decode(errors="replace") if isinstance(label, bytes) else str(label).removesuffix(" 00:00:00")
    )


def level_key(label: Any) -> str:
    """Return what identifies a level, so that 1, 1.0 and "1" agree."""
    level = plain_level(label)
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def checked_levels(levels: Any, name: str) -> list[Level]:
    """Return a stated list of levels as plain data."""
    if isinstance(levels, str | bytes | Mapping | set | frozenset) or not hasattr(levels, "__len__"):
        raise ModelError(f"The levels of {name!r} must be a list, with the baseline first.")
    require_few(len(levels), name)
    plain = [plain_level(level) for level in levels if not isinstance(level, _NOT_LEVELS)]
    usable = [level for level in plain if not isinstance(level, float) or math.isfinite(level)]
    if len(levels) < 2 or len(set(map(level_key, usable))) < len(levels):
        raise ModelError(
            f"The levels of {name!r} must be two or more different strings or finite numbers, but are "
            f"{listing(levels) or 'none'}."
        )
    return _whole_if_possible(usable)


def require_few(count: int, name: str) -> None:
    """Refuse a category with more levels than a model may have coefficients."""
    if count > MOST_COEFFICIENTS:
        raise ModelError(
            f"{name!r} has at least {count:,} levels, and a model has at most {MOST_COEFFICIENTS:,} "
            "coefficients. If it holds measurements, convert it to numbers. To fit each level apart, use "
            "fit_groups."
        )


class Seen(NamedTuple):
    """The levels found in some data, by their keys. A column of numbers has none."""

    name: str
    levels: dict[str, Level]
    is_stated: bool = False

    @classmethod
    def of(cls, name: str, column: Coded) -> "Seen":
        """Return the levels that occur in a column, or all that its type lists."""
        labels = (
            column.labels if column.is_stated else column.labels[np.bincount(column.positions()).nonzero()[0]]
        )
        require_few(len(labels), name)
        return cls(name, {level_key(label): plain_level(label) for label in labels}, column.is_stated)

    def merged(self, other: "Seen") -> "Seen":
        """Return the levels of two sets of rows."""
        if bool(self.levels) != bool(other.levels):
            raise DataError(
                f"{self.name!r} holds numbers in some rows, but text in others, such as "
                f"{listing((self.levels | other.levels).values())}. Correct them or, if it names categories, "
                "put it inside C(...)."
            )
        levels = self.levels | other.levels
        require_few(len(levels), self.name)
        # Each partition may list its own levels only, which says nothing of their order.
        return Seen(
            self.name, levels, self.is_stated and other.is_stated and list(self.levels) == list(other.levels)
        )

    def ordered(self) -> list[Level]:
        """Return the levels, sorted unless their order was stated."""
        levels = _whole_if_possible(self.levels.values())
        return levels if self.is_stated else sorted(levels, key=lambda level: (isinstance(level, str), level))

    def look_like_measurements(self) -> bool:
        """Tell whether the labels are mostly numerals, but not plain whole numbers such as postcodes."""
        if self.is_stated or all(key.isdigit() for key in self.levels):
            return False
        return 2 * sum(map(_is_numeral, self.levels)) > len(self.levels)


def _whole_if_possible(levels: Iterable[Level]) -> list[Level]:
    """Undo the conversion to floats that one missing value causes in a column of whole numbers."""
    levels = list(levels)
    if all(
        level.is_integer() and abs(level) < _LARGEST_EXACT for level in levels if isinstance(level, float)
    ):
        return [int(level) if isinstance(level, float) else level for level in levels]
    return [float(level) if type(level) is int else level for level in levels]


def _is_numeral(text: str) -> bool:
    try:
        float(text.replace(",", ""))
    except ValueError:
        return False
    return True
