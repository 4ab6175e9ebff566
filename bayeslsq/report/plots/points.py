"""Draw the rows themselves: as readings, or as residuals."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.dates import ConciseDateFormatter

from bayeslsq.internals import reader_of
from bayeslsq.kernels import Array
from bayeslsq.posterior import Posterior
from bayeslsq.report.plots import style
from bayeslsq.report.plots.readings import Abscissa, Readings
from bayeslsq.report.plots.thinning import MOST_POINTS, distinct

MOST_ERROR_BARS = 200
_MARKERS = "os^DvPX"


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
    if readings.moves:
        history = readings.model.prior.track(data)
        errors, sds = history.innovation.to_numpy(), history.innovation_sd.to_numpy()
        return Misses(x, errors[positions], sds[positions])
    fitted = readings.left_side(post.mean.to_numpy())
    if readings.input:
        x = readings.input
    elif reader_of(readings.model).design.inputs and np.ptp(fitted):
        x = Abscissa(readings.in_response_units(fitted), f"fitted {readings.response_label}")
    return Misses(x, readings.left_side() - fitted)


def draw_readings(ax: Any, readings: Readings, x: Abscissa) -> None:
    """Draw the readings with their error bars, and a legend of all that is on the axes."""
    y, sds = readings.rows.observed, readings.stated_sds()
    _markers(ax, readings, x, y, in_legend=True)
    if sds is not None and len(y) <= MOST_ERROR_BARS:
        ends = (readings.in_response_units(readings.left_side() + reach) for reach in (-sds, sds))
        ax.vlines(x.shown(x.values), *ends, style.INK, linewidth=0.8, label="± stated sd")
    ax.set_ylabel(readings.response_label)
    style.legend(ax, loc=_free_corner(x.values, y))


def draw_misses(ax: Any, readings: Readings, misses: Misses) -> Any:
    """Draw the residuals about a line at zero, and return the axes."""
    x, y, sds = misses.x, misses.values, readings.stated_sds()
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    _markers(ax, readings, x, y, in_legend=False)
    if sds is not None and len(y) <= MOST_ERROR_BARS:
        ax.vlines(x.shown(x.values), y - sds, y + sds, style.INK, linewidth=0.8)
    design, y_label = reader_of(readings.model).design, "innovation" if readings.moves else "residual"
    if design.log_rate:
        y_label = f"log {y_label}"
    elif unit := readings.model.units.get(design.response):
        y_label = f"{y_label} ({unit})"
    ax.set(xlabel=x.label, ylabel=style.literal(y_label))
    ax.margins(y=0.15)
    return ax


def _markers(ax: Any, readings: Readings, x: Abscissa, y: Array, in_legend: bool) -> None:
    is_crowd = len(y) > MOST_POINTS
    look: dict[str, Any] = {"markersize": 4.5 if len(y) <= 60 else 2.5, "zorder": 3}
    if is_crowd:  # On top, it would hide the bands.
        look = {"markersize": 2.0, "zorder": 0.5, "rasterized": True}
    for at, (level, members) in enumerate(readings.groups.items()):
        if level is None:
            colour, name = "#999999" if is_crowd else style.INK, "readings"
        else:
            colour, name = style.PALETTE[at], style.literal(level)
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
