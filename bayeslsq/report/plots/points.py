"""The rows of some data as a plot needs them, and how they are drawn: as readings, or as residuals."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.dates import ConciseDateFormatter

from bayeslsq.design.foreign import as_array
from bayeslsq.design.rows import NewRows
from bayeslsq.design.units import DATES
from bayeslsq.distributions.joint_rows import JointRows
from bayeslsq.errors import DataError
from bayeslsq.internals import reader_of, rows_of, solution_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.prediction import rows_at
from bayeslsq.report.plots.style import GREY, INK, MOST_POINTS, PALETTE, distinct, label, legend, literal

_GRID_POINTS = 200
#: A level that no data have.
_NEW_GROUP = "\0new"
_ONE_GROUP = {None: slice(None)}
MOST_ERROR_BARS = 200
_MARKERS = "os^DvPX"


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
    design : Design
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
        self.design, screened = reader_of(self.model).design, reader_of(self.model).screened(data)
        self._columns = screened.values
        only_grouping = set(self.design.group_columns) - set(self.design.fixed_inputs)
        self._inputs = [name for name in self.design.inputs if name not in only_grouping]
        self._categories = [name for name in self.design.categories if name not in only_grouping]
        self.input: Abscissa | None = None
        self.groups: dict[Any, Any] = _ONE_GROUP
        inputs, groups = self._numeric_inputs(), self._levels()
        if len(inputs) != 1 or groups is None or len(only_grouping) < len(self.design.group_columns):
            return
        ((self._name, x),) = inputs.items()
        if self.design.is_verbatim:
            self.input = Abscissa(x, f"column that multiplies {literal(self._name)}")
        elif x.ndim == 1:
            is_dated = as_array(screened.table.column(self._name), self._name).dtype.kind == "M"
            text = label(self.model, self._name, is_column=True, with_unit=not is_dated)
            self.input = Abscissa(x, text, is_dated)
            self.groups = groups

    @property
    def response_label(self) -> str:
        """The axis label of the response."""
        return label(self.model, self.design.response, is_column=True)

    def table_at(self, x: Array, level: Any = None) -> dict[str, Any]:
        """Return the table that asks for predictions at these values of the input, for one group."""
        design = self.design
        if not design.is_verbatim:
            is_dated = self.model.units.get(self._name) == DATES
            values = (np.asarray(x) * 1e6).astype("datetime64[us]") if is_dated else x
            labels = dict.fromkeys(self._categories, level) | dict.fromkeys(design.group_columns, _NEW_GROUP)
            return {self._name: values} | labels
        table = {name: np.repeat(self._columns[name][:1], len(x), axis=0) for name in design.inputs}
        table["x"][:, design.names.index(self._name)] = x
        return table

    def rows_like(self, rows: Array, x: Array) -> NewRows:
        """Return some of the rows, with these values in place of their input."""
        columns = {name: self._columns[name][rows] for name in self.design.inputs}
        return rows_at(self.design, columns | {self._name: x}, len(x))

    def in_response_units(self, left: Array) -> Array:
        """Return values of the left side as written, with any logarithm undone."""
        rate = self.design.log_rate
        with np.errstate(over="ignore"):
            return np.exp(rate * left) if rate else left

    def left_side(self) -> Array:
        """Return the left side of each row, as read."""
        return self.rows.target if self.rows.offset is None else self.rows.target + self.rows.offset

    def fitted(self, post: Posterior, selection: Any = slice(None), noise: Any = 0.0) -> JointRows:
        """Return the left side at some rows, with their group effects and noise of sd ``noise * sigma``."""
        rows = self.rows._replace(noise_root=None).take(selection)
        new = NewRows(rows.design, 0.0 if rows.offset is None else rows.offset, None, {}, rows.groups, True)
        return solution_of(post).identified().linear(new, noise)

    def stated_sds(self) -> Array | None:
        """Return each row's sd on the scale of the left side, if the data state one."""
        rows, noise = self.rows, reader_of(self.model).noise
        if rows.noise_root is not None:
            return np.asarray(np.linalg.norm(rows.noise_root, axis=1))
        return rows.noise if noise.sds else None

    def _numeric_inputs(self) -> dict[str, Array]:
        design, rows = self.design, self.rows
        if not design.is_verbatim:
            return {name: self._columns[name] for name in self._inputs if name not in self._categories}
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


class Misses(NamedTuple):
    """How far each row lies from the fit or, under dynamics, from its forecast, which has `sds`."""

    x: Abscissa
    values: Array
    sds: Array | None = None


def misses_of(post: Posterior, readings: Readings, data: Any) -> Misses:
    """Return the residuals along the one input or the fitted values, or the innovations by row."""
    rows = readings.rows
    positions = np.arange(len(rows.target)) if rows.kept is None else np.flatnonzero(rows.kept)
    x = Abscissa(positions + 1.0, "row")
    if readings.model.dynamics.moves:
        history = readings.model.prior.track(data)
        errors, sds = history.innovation.to_numpy(), history.innovation_sd.to_numpy()
        return Misses(x, errors[positions], sds[positions])
    fitted = np.asarray(readings.fitted(post).mean())
    if readings.input:
        x = readings.input
    elif readings.design.inputs and np.ptp(fitted):
        x = Abscissa(readings.in_response_units(fitted), f"fitted {readings.response_label}")
    return Misses(x, readings.left_side() - fitted)


def draw_readings(ax: Any, readings: Readings, x: Abscissa) -> None:
    """Draw the readings with their error bars, and a legend of all that is on the axes."""
    y, sds = readings.rows.observed, readings.stated_sds()
    _markers(ax, readings, x, y, in_legend=True)
    if sds is not None and len(y) <= MOST_ERROR_BARS:
        ends = (readings.in_response_units(readings.left_side() + reach) for reach in (-sds, sds))
        ax.vlines(x.shown(x.values), *ends, INK, linewidth=0.8, label="± stated sd")
    ax.set_ylabel(readings.response_label)
    legend(ax, loc=_free_corner(x.values, y))


def draw_misses(ax: Any, readings: Readings, misses: Misses) -> Any:
    """Draw the residuals about a line at zero, and return the axes."""
    x, y, sds = misses.x, misses.values, readings.stated_sds()
    ax.axhline(0, color=GREY, linewidth=0.8)
    _markers(ax, readings, x, y, in_legend=False)
    if sds is not None and len(y) <= MOST_ERROR_BARS:
        ax.vlines(x.shown(x.values), y - sds, y + sds, INK, linewidth=0.8)
    design, y_label = readings.design, "innovation" if readings.model.dynamics.moves else "residual"
    if design.log_rate:
        y_label = f"log {y_label}"
    elif unit := readings.model.units.get(design.response):
        y_label = f"{y_label} ({unit})"
    ax.set(xlabel=x.label, ylabel=literal(y_label))
    ax.margins(y=0.15)
    return ax


def _markers(ax: Any, readings: Readings, x: Abscissa, y: Array, in_legend: bool) -> None:
    is_crowd = len(y) > MOST_POINTS
    look: dict[str, Any] = {"markersize": 4.5 if len(y) <= 60 else 2.5, "zorder": 3}
    if is_crowd:  # On top, it would hide the bands.
        look = {"markersize": 2.0, "zorder": 0.5, "rasterized": True}
    for at, (level, members) in enumerate(readings.groups.items()):
        if level is None:
            colour, name = "#999999" if is_crowd else INK, "readings"
        else:
            colour, name = PALETTE[at], literal(level)
        across, up = x.values[members], y[members]
        shown = distinct(across, up)
        (line,) = ax.plot(
            x.shown(across[shown]), up[shown], _MARKERS[at], color=colour, markeredgewidth=0, **look
        )
        if in_legend:
            line.set_label(name)
    if x.is_dated:
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))


def _free_corner(x: Array, y: Array) -> str:
    """Place a legend. Matplotlib's own search is slow among many points."""
    if len(x) <= MOST_POINTS:
        return "best"
    return "upper left" if (x - x.mean()) @ (y - y.mean()) > 0 else "upper right"
