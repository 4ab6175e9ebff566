"""Data as a plot needs them: along what they lie, and in which groups."""

from typing import Any

import numpy as np

from bayeslsq.design.table import as_array
from bayeslsq.dynamics import Static
from bayeslsq.errors import DataError
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.report.style import PALETTE, label, literal

_GRID_POINTS = 200


class Readings:
    """The rows of some data.

    Attributes
    ----------
    model : Model
    rows : Rows
    name : str or None
        The one numeric input along which a curve can be drawn, if there is one.
    x : array
        Its values.
    groups : dict
        For each level of the one category, if there is one, which rows have it. Otherwise ``{None: all}``.
    """

    def __init__(self, model: Model, data: Any) -> None:
        self.model, self.rows = model.rows(data)
        if not len(self.rows.target):
            raise DataError("The data have no rows to plot.")
        design, screened = self.model.reader.design, self.model.reader.screened(data)
        self._categories: tuple[str, ...] = getattr(design, "categories", ())
        numeric = {name: screened.values[name] for name in design.inputs if name not in self._categories}
        if design.is_verbatim:  # A matrix is a curve if just one of its columns varies.
            numeric = {name: x for name, x in zip(design.names, self.rows.design.T, strict=True) if np.ptp(x)}
        self.name: str | None
        self.x: Array
        self.name, self.x = next(iter(numeric.items()), (None, np.empty(0)))
        self.groups: dict[Any, Any] = {None: slice(None)}
        for category in self._categories[:1]:
            column: Any = screened.values[category]
            codes = column.positions()
            seen = np.flatnonzero(np.bincount(codes))[: len(PALETTE) + 1]
            self.groups = {column.labels[code]: codes == code for code in seen}
        if (
            len(numeric) != 1
            or self.x.ndim != 1
            or len(self._categories) > 1
            or len(self.groups) > len(PALETTE)
        ):
            self.name, self.groups = None, {None: slice(None)}
        raw = screened.table.column(self.name) if self.name and not design.is_verbatim else []
        self.is_dated = as_array(raw, str(self.name)).dtype.kind == "M"

    @property
    def moves(self) -> bool:
        """Whether the parameters change, so that no one curve suits all the rows."""
        return not isinstance(self.model.dynamics, Static)

    @property
    def response_label(self) -> str:
        """The axis label of the response."""
        return label(self.model, self.model.reader.design.response, is_column=True)

    def along(self, level: Any = None) -> tuple[Array, dict[str, Any]]:
        """Return evenly spaced values of the input, and the table that asks for predictions there."""
        low, high = self.x.min(), self.x.max()
        if low == high:
            low, high = low - (abs(low) or 1.0) / 20, high + (abs(high) or 1.0) / 20
        grid, design = np.linspace(low, high, _GRID_POINTS), self.model.reader.design
        if not design.is_verbatim:
            return grid, {str(self.name): grid} | dict.fromkeys(self._categories, level)
        matrix = np.tile(self.rows.design[0], (len(grid), 1))
        matrix[:, design.names.index(self.name)] = grid
        return grid, {"x": matrix}

    def input_label(self) -> str:
        """Return the axis label of the input."""
        if self.model.reader.design.is_verbatim:
            return f"column that multiplies {literal(self.name)}"
        return label(self.model, str(self.name), is_column=True)

    def shown(self, x: Array) -> Array:
        """Return values of the input as its axis takes them: dates as dates."""
        return (x * 1e6).astype("datetime64[us]") if self.is_dated else x

    def in_response_units(self, left: Array) -> Array:
        """Return values of the left side as written, with any logarithm undone."""
        rate = self.model.reader.design.log_rate
        with np.errstate(over="ignore"):
            return np.exp(rate * left) if rate else left

    def left_side(self, coefficients: Array | None = None) -> Array:
        """Return the left side of each row, as read or as `coefficients` fit it."""
        rows = self.rows
        values = rows.target if coefficients is None else rows.design @ coefficients
        return values if rows.offset is None else values + rows.offset

    def stated_sds(self) -> Array | None:
        """Return each row's sd on the scale of the left side, if the data state one."""
        rows, noise = self.rows, self.model.reader.noise
        if rows.noise_root is not None:
            return np.asarray(np.linalg.norm(rows.noise_root, axis=1))
        return rows.noise if noise.sd_column else None
