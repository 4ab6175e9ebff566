"""Read each column that a formula needs, as numbers or as labels."""

from typing import Any

from bayeslsq.design.base import read_vector
from bayeslsq.design.foreign import is_categorical, stated_levels
from bayeslsq.design.formula.coded import read_labels
from bayeslsq.design.formula.encoding import Encoding
from bayeslsq.design.formula.statement import Factor
from bayeslsq.design.label_values import level_key, sort_key
from bayeslsq.design.table import Table
from bayeslsq.errors import DataError, option
from bayeslsq.kernels import Array


class ColumnReader:
    """Reads columns as an encoding needs them. `is_declared` says that the model has `levels`."""

    def __init__(self, encoding: Encoding, is_declared: bool) -> None:
        self._statement = statement = encoding.statement
        self._categories, self._undecided = encoding.label_columns()
        factors, levels = statement.factors, encoding.levels
        self._level_keys = {
            factors[label].name: set(map(level_key, own)) for label, own in levels.items() if own
        }
        # The factors without levels whose column is read as numbers whatever its type, by that column.
        self._mistakable = {
            factor.column: factor
            for factor in sorted(factors.values(), key=lambda factor: factor.is_bare)
            if factor.column
            and not levels.get(factor.label)
            and (factor.column in statement.numbers or (factor.is_bare and is_declared))
        }

    def known_labels(self, name: str) -> frozenset[str]:
        """Return a column's levels so far, and any text that it is compared with, as they are spelt."""
        compared = (quoted.key for quoted in self._statement.quoted if quoted.name == name)
        return frozenset({*self._level_keys.get(name, ()), *compared})

    def read(self, table: Table, name: str) -> Array:
        """Return one of the table's columns."""
        values = self._values(table, name)
        # Floats that pandas lends unconverted are no category, and asking for their type is slow.
        if name in self._mistakable and (table.index is None or values.base is None):
            _require_type_kept(table.column(name), self._mistakable[name])
        for quoted in self._statement.quoted:
            if quoted.name == name and quoted.key not in self._level_keys.get(name, ()):
                quoted.check(table, values)
        return values

    def _values(self, table: Table, name: str) -> Array:
        remedy = "declare its levels or put it inside C(...), and fit again"
        if name in self._statement.numbers:
            remedy = "use it only as a term of the right side"
        remedy = f"Correct it or, if the column names categories, {remedy}."
        if name in self._categories or name in self._undecided:
            return read_labels(table, name, name in self._categories, self._level_keys.get(name, ()), remedy)
        return read_vector(table, name, remedy)


def _require_type_kept(column: Any, factor: Factor) -> None:
    """Refuse a categorical column that reading as numbers would make a slope, or give another baseline."""
    if not is_categorical(column):
        return
    stated = stated_levels(column)
    levels = [] if stated is None else list(stated)
    if factor.is_bare or levels != sorted(levels, key=sort_key):
        raise DataError(
            f"{factor.name!r} has a categorical type, but the model reads it as numbers, because another "
            "term computes with it or ",
            option("levels"),
            " leaves it out. For a category, list its levels, as in "
            f"C({factor.name}, levels=[...]). For a slope, write I({factor.name}).",
        )
