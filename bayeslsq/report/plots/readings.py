"""Data as a plot needs them: along what they lie, and in which groups."""

from typing import Any, NamedTuple

import numpy as np

from bayeslsq.design.foreign import as_array
from bayeslsq.design.units import DATES
from bayeslsq.dynamics import Static
from bayeslsq.errors import DataError
from bayeslsq.internals import reader_of, rows_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.report.plots.style import PALETTE, label, literal

_GRID_POINTS = 200
_ONE_GROUP = {None: slice(None)}


class Abscissa(NamedTuple):
    """Where each row lies across a plot. Dates are in Unix seconds."""

    values: Array
    label: str
    is_dated: bool = False

    def grid(self) -> Array:
        """Return evenly spaced values across the rows."""
        low, high = self.values.min(), self.values.max()
        margin = (abs(low) or 1.0) / 20 if low == high else 0.0
        return np.linspace(low - margin, high + margin, _GRID_POINTS)

    def shown(self, values: Array) -> Array:
        """Return values as the axis takes them: dates as dates."""
        return (values * 1e6).astype("datetime64[us]") if self.is_dated else values


class Readings:
    """The rows of some data.

    Attributes
    ----------
    model : Model
    rows : Rows
    input : Abscissa or None
        The one numeric input along which a curve can be drawn, if there is one.
    groups : dict
        With such an input and one category, which rows have each level. Otherwise ``{None: all}``.
    """

    def __init__(self, model: Model, data: Any) -> None:
        self.model, self.rows = rows_of(model, data)
        if not len(self.rows.target):
            raise DataError("The data have no rows to plot.")
        design, screened = reader_of(self.model).design, reader_of(self.model).screened(data)
        self._columns = screened.values
        self._categories: tuple[str, ...] = design.categories
        self.input: Abscissa | None = None
        self.groups: dict[Any, Any] = _ONE_GROUP
        inputs, groups = self._numeric_inputs(), self._levels()
        if len(inputs) != 1 or groups is None:
            return
        ((self._name, x),) = inputs.items()
        if design.is_verbatim:
            self.input = Abscissa(x, f"column that multiplies {literal(self._name)}")
        elif x.ndim == 1:
            is_dated = as_array(screened.table.column(self._name), self._name).dtype.kind == "M"
            text = label(self.model, self._name, is_column=True, with_unit=not is_dated)
            self.input = Abscissa(x, text, is_dated)
            self.groups = groups

    @property
    def moves(self) -> bool:
        """Whether the parameters change, so that no one curve suits all the rows."""
        return not isinstance(self.model.dynamics, Static)

    @property
    def response_label(self) -> str:
        """The axis label of the response."""
        return label(self.model, reader_of(self.model).design.response, is_column=True)

    def table_at(self, x: Array, level: Any = None) -> dict[str, Any]:
        """Return the table that asks for predictions at these values of the input, for one group."""
        design = reader_of(self.model).design
        if not design.is_verbatim:
            is_dated = self.model.units.get(self._name) == DATES
            values = (np.asarray(x) * 1e6).astype("datetime64[us]") if is_dated else x
            return {self._name: values} | dict.fromkeys(self._categories, level)
        table = {name: np.repeat(self._columns[name][:1], len(x), axis=0) for name in design.inputs}
        table["x"][:, design.names.index(self._name)] = x
        return table

    def in_response_units(self, left: Array) -> Array:
        """Return values of the left side as written, with any logarithm undone."""
        rate = reader_of(self.model).design.log_rate
        with np.errstate(over="ignore"):
            return np.exp(rate * left) if rate else left

    def left_side(self, coefficients: Array | None = None) -> Array:
        """Return the left side of each row, as read or as `coefficients` fit it."""
        rows = self.rows
        values = rows.target if coefficients is None else rows.design @ coefficients
        return values if rows.offset is None else values + rows.offset

    def stated_sds(self) -> Array | None:
        """Return each row's sd on the scale of the left side, if the data state one."""
        rows, noise = self.rows, reader_of(self.model).noise
        if rows.noise_root is not None:
            return np.asarray(np.linalg.norm(rows.noise_root, axis=1))
        return rows.noise if noise.sds else None

    def _numeric_inputs(self) -> dict[str, Array]:
        design, rows = reader_of(self.model).design, self.rows
        if not design.is_verbatim:
            return {name: self._columns[name] for name in design.inputs if name not in self._categories}
        if rows.offset is not None and np.ptp(rows.offset):
            return {}
        # A matrix is a curve if just one of its columns varies.
        return {name: x for name, x in zip(design.names, rows.design.T, strict=True) if np.ptp(x)}

    def _levels(self) -> dict[Any, Any] | None:
        """Return the rows of each level, or None if there are too many to give each a colour."""
        if len(self._categories) != 1:
            return None if self._categories else _ONE_GROUP
        column: Any = self._columns[self._categories[0]]
        codes = column.positions()
        seen = np.flatnonzero(np.bincount(codes))
        return {column.labels[code]: codes == code for code in seen} if len(seen) <= len(PALETTE) else None
