"""Plots of the data: the fit, its residuals, and the curve after each row."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.dates import ConciseDateFormatter

from bayeslsq.errors import UnsupportedError, require_kind
from bayeslsq.inference.marginals import StudentT, probability
from bayeslsq.kernels import Array
from bayeslsq.posterior import Posterior
from bayeslsq.report import style
from bayeslsq.report.digits import percent
from bayeslsq.report.plots.readings import Readings
from bayeslsq.report.plots.thinning import MOST_POINTS, distinct, envelope

_MOST_ERROR_BARS = 200
_MOST_CURVES = 8
_MARKERS = "os^DvPX"


def fit(post: Posterior, data: Any, *, prob: float = 0.95, residuals: bool = True, ax: Any = None) -> Any:
    """Plot the readings and the fitted curve, with bands for the curve and for a new reading.

    One category gives a curve for each level. With more inputs the readings are drawn against their
    fitted values, and under dynamics against the forecast of each row from those before it.

    Parameters
    ----------
    post : Posterior
    data : mapping or table
    prob : float
        The probability that each band holds, at each point.
    residuals : bool
        Whether to give the foot of the axes to a strip of residuals.
    ax : Axes, optional
    """
    require_kind(post, Posterior, "plot.fit")
    readings, prob = Readings(post.model, data), probability(prob)
    x, misses, x_label, y_label = _misses(post, readings, data)
    ax = style.axes(ax)
    if readings.moves:
        _forecasts(ax, readings, x, misses[0], misses[1], prob)
    elif readings.name:
        _curves(ax, post, readings, prob)
    else:
        _against_fitted(ax, post, readings, x, prob)
    _points(ax, readings, x, readings.rows.observed, named=True)
    ax.set_ylabel(readings.response_label)
    style.legend(ax, loc=_free_corner(x, readings.rows.observed))
    if residuals and ax.get_subplotspec():
        upper, lower = ax.get_subplotspec().subgridspec(2, 1, height_ratios=(3, 1), hspace=0.06)
        ax.set_subplotspec(upper)
        ax.tick_params(labelbottom=False)
        ax.xaxis.get_offset_text().set_visible(False)
        _strip(style.tidy(ax.figure.add_subplot(lower, sharex=ax)), readings, x, misses[0], x_label, y_label)
    else:
        ax.set_xlabel(x_label)
    return ax


def residuals(post: Posterior, data: Any, *, ax: Any = None) -> Any:
    """Plot each reading less its fitted value, on the scale on which the noise adds.

    Under dynamics these are the innovations. The parameters are those of `fit`.
    """
    require_kind(post, Posterior, "plot.residuals")
    readings = Readings(post.model, data)
    x, misses, *labels = _misses(post, readings, data)
    return _strip(style.axes(ax), readings, x, misses[0], *labels)


def updates(post: Posterior, data: Any, *, ax: Any = None) -> Any:
    """Plot the curve after each row, as the model's prior absorbs `data`. Of many, eight are drawn.

    The parameters are those of `fit`. The model must have one numeric input.
    """
    require_kind(post, Posterior, "plot.updates")
    readings = Readings(post.model, data)
    if not readings.name or None not in readings.groups:
        raise UnsupportedError(
            "A curve after each row needs a model with one numeric input and no category. Plot the "
            "coefficients instead, with plot.history(model.prior.track(data))."
        )
    means, (grid, table) = _some_means(readings), readings.along()
    new, ax = readings.model.reader.read_new(table), style.axes(ax)
    for row, colour in zip(means, colormaps["viridis"](np.linspace(0, 0.85, len(means)))[::-1], strict=True):
        curve = readings.in_response_units(new.design @ means[row] + new.offset)
        width = 2.0 if row == max(means) else 1.2
        ax.plot(readings.shown(grid), curve, color=colour, linewidth=width, label=f"after row {row:,}")
    _points(ax, readings, readings.x, readings.rows.observed, named=True)
    ax.set(xlabel=readings.input_label(), ylabel=readings.response_label)
    style.legend(ax, loc=_free_corner(readings.x, readings.rows.observed))
    return ax


def _some_means(readings: Readings) -> dict[int, Array]:
    """Return the coefficients after a few of the rows, by row number, wherever they are determined."""
    model, rows = readings.model, readings.rows.independent()
    length = len(rows.target)
    spaced = np.linspace if readings.moves or length <= _MOST_CURVES else np.geomspace
    stops = np.unique(spaced(1, length, _MOST_CURVES).round().astype(int))
    numbers = stops if rows.kept is None else np.flatnonzero(rows.kept)[stops - 1] + 1
    digest, means = model.prior.digest, {}
    for start, stop, number in zip(np.append(0, stops), stops, numbers.tolist(), strict=False):
        digest = model.dynamics.absorb(digest, rows.take(slice(start, stop)), model.joint_prior)
        post = Posterior(model, digest)
        if not len(post.solution.nulls) or stop == length:
            means[number] = post.mean.to_numpy()
    return means


def _misses(post: Posterior, readings: Readings, data: Any) -> tuple[Array, tuple[Array, ...], str, str]:
    """Return where to draw each row, its residual (and its forecast's sd), and the two axis labels."""
    design = readings.model.reader.design
    y_label = "log residual" if design.log_rate else "residual"
    if readings.moves:
        history = readings.model.prior.track(data)
        kept = slice(None) if readings.rows.kept is None else readings.rows.kept
        misses = tuple(series.to_numpy()[kept] for series in (history.innovation, history.innovation_sd))
        return (
            np.arange(1.0, len(history) + 1)[kept],
            misses,
            "row",
            y_label.replace("residual", "innovation"),
        )
    fitted = readings.left_side(post.mean.to_numpy())
    misses = (readings.left_side() - fitted,)
    if readings.name:
        return readings.x, misses, readings.input_label(), y_label
    if not design.inputs or not np.ptp(fitted):
        return np.arange(1.0, len(fitted) + 1), misses, "row", y_label
    return readings.in_response_units(fitted), misses, f"fitted {readings.response_label}", y_label


def _curves(ax: Any, post: Posterior, readings: Readings, prob: float) -> None:
    noise = post.model.reader.noise
    for at, (level, colour) in enumerate(zip(readings.groups, style.PALETTE, strict=False)):
        grid, table = readings.along(level)
        prediction, x = post.predict(table), readings.shown(grid)
        ax.plot(x, prediction.curve.median(), color=colour, label="fit" if level is None else None)
        bands = {"the curve": (prediction.curve, 0.3)}
        if not noise.sd_column and noise.cov is None:
            bands["a new reading" + " of weight 1" * bool(noise.weights)] = prediction.observation, 0.12
        for name, (marginal, alpha) in bands.items():
            lower, upper = marginal.interval(prob)
            if np.isfinite(upper - lower).any():
                text = None if at else f"{percent(prob)} for {name}"
                ax.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0, label=text)


def _against_fitted(ax: Any, post: Posterior, readings: Readings, x: Array, prob: float) -> None:
    """Draw both intervals at some of the rows, since each row has its own."""
    rows, sample = readings.rows, np.unique(np.linspace(0, len(x) - 1, _MOST_ERROR_BARS).astype(int))
    sample = sample[np.argsort(x[sample])]
    offset = np.broadcast_to(0.0 if rows.offset is None else rows.offset, len(x))[sample]
    sds = readings.stated_sds()
    noise = np.broadcast_to(next(sd for sd in (sds, rows.noise, 1.0) if sd is not None), len(x))[sample]
    for name, size, alpha in (("the curve", 0.0, 0.45), ("a new reading", noise, 0.15)):
        marginal = post.solution.combine(rows.design[sample], offset, size)
        ends = map(readings.in_response_units, marginal.interval(prob))
        ax.vlines(x[sample], *ends, style.BLUE, alpha=alpha, linewidth=3, label=f"{percent(prob)} for {name}")
    ax.plot(x[sample], readings.in_response_units(marginal.mean()), color=style.BLUE, label="fit")


def _forecasts(ax: Any, readings: Readings, x: Array, errors: Array, sds: Array, prob: float) -> None:
    centre, reach = readings.left_side() - errors, StudentT(0.0, 1.0).ppf((1 + prob) / 2)
    starts, *ends = envelope(centre - reach * sds, centre + reach * sds)
    lower, upper = map(readings.in_response_units, ends)
    text = f"forecast ± {reach:.2f} sd"
    ax.fill_between(x[starts], lower, upper, color=style.BLUE, alpha=0.2, linewidth=0, label=text)
    forecast = readings.in_response_units(centre[starts])
    ax.plot(x[starts], forecast, color=style.BLUE, linewidth=1, zorder=4, label="forecast from earlier rows")
    # The first forecasts can be so vague as to flatten all the rest.
    observed = readings.rows.observed
    if margin := np.ptp(observed) / 3:
        ax.set_ylim(observed.min() - margin, observed.max() + margin)


def _strip(ax: Any, readings: Readings, x: Array, misses: Array, x_label: str, y_label: str) -> Any:
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    _points(ax, readings, x, misses, named=False)
    model = readings.model
    unit = None if model.reader.design.log_rate else model.units.get(model.reader.design.response)
    ax.set(xlabel=x_label, ylabel=style.literal(f"{y_label} ({unit})" if unit else y_label))
    ax.margins(y=0.15)
    return ax


def _points(ax: Any, readings: Readings, x: Array, y: Array, named: bool) -> None:
    """Draw the readings if `named`, and else their residuals."""
    many, sds = len(x) > MOST_POINTS, readings.stated_sds()
    place = readings.shown if x is readings.x else np.asarray
    for (level, members), colour, marker in zip(
        readings.groups.items(), style.PALETTE, _MARKERS, strict=False
    ):
        across, up = x[members], y[members]
        shown = distinct(across, up)
        ax.plot(
            place(across[shown]),
            up[shown],
            marker,
            color=colour if level is not None else "#999999" if many else style.INK,
            markersize=4.5 if len(x) <= 60 else 2.5 if not many else 2.0,
            markeredgewidth=0,
            rasterized=many,
            zorder=0.5 if many else 3,  # A crowd would hide the bands.
            label=None if not named else "readings" if level is None else style.literal(level),
        )
    if readings.is_dated and x is readings.x:
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if sds is not None and len(x) <= _MOST_ERROR_BARS:
        ends = [(readings.left_side() if named else y) + sign * sds for sign in (-1, 1)]
        ends = [readings.in_response_units(end) for end in ends] if named else ends
        ax.vlines(place(x), *ends, style.INK, linewidth=0.8, label="± stated sd" if named else None)


def _free_corner(x: Array, y: Array) -> str:
    """Place a legend. Matplotlib's own search is slow among many points."""
    if len(x) <= MOST_POINTS:
        return "best"
    return "upper left" if (x - x.mean()) @ (y - y.mean()) > 0 else "upper right"
