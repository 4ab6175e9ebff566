"""Plots of the data: the fit, its residuals, and the curve after each row."""

import contextlib
from typing import Any

import numpy as np
from matplotlib import colormaps

from bayeslsq.arguments import probability
from bayeslsq.digits import percent
from bayeslsq.distributions.marginal import StudentT
from bayeslsq.errors import BayesLsqError, DataError, UnsupportedError, require_kind
from bayeslsq.inference.solution import Solution
from bayeslsq.internals import fit_of, reader_of, solution_of
from bayeslsq.kernels import Array
from bayeslsq.posterior import Posterior
from bayeslsq.report.plots import style
from bayeslsq.report.plots.points import (
    MOST_ERROR_BARS,
    Abscissa,
    Misses,
    Readings,
    draw_misses,
    draw_readings,
    misses_of,
)
from bayeslsq.report.plots.style import envelope, given_or_new, tidy

_MOST_CURVES = 8
#: How many groups get a curve of their own, and at how many points.
_MOST_GROUPS, _GROUP_POINTS = 60, 40


def fit(post: Posterior, data: Any, *, prob: float = 0.95, residuals: bool = True, ax: Any = None) -> Any:
    """Plot the readings and the fitted curve, with bands for the curve and for a new reading.

    One category gives a curve for each level. With more inputs the readings are drawn against their
    fitted values, and under dynamics against the forecast of each row from those before it. A
    multilevel fit has the population's curve, and those of up to 60 groups faintly.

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
    misses, ax = misses_of(post, readings, data), given_or_new(ax)
    if readings.model.dynamics.moves:
        _forecasts(ax, readings, misses, prob)
    elif readings.input:
        _curves(ax, post, readings, readings.input, prob)
        if readings.rows.groups:
            _group_curves(ax, post, readings, readings.input)
    else:
        _against_fitted(ax, post, readings, misses.x.values, prob)
    draw_readings(ax, readings, misses.x)
    if residuals and ax.get_subplotspec():
        draw_misses(_strip_below(ax), readings, misses)
    else:
        ax.set_xlabel(misses.x.label)
    return ax


def residuals(post: Posterior, data: Any, *, ax: Any = None) -> Any:
    """Plot each reading less its fitted value, on the scale on which the noise adds.

    Under dynamics these are the innovations. The parameters are those of `fit`.
    """
    require_kind(post, Posterior, "plot.residuals")
    readings = Readings(post.model, data)
    misses = misses_of(post, readings, data)
    return draw_misses(given_or_new(ax), readings, misses)


def updates(post: Posterior, data: Any, *, ax: Any = None) -> Any:
    """Plot the curve after each row, as the model's prior absorbs `data`. Of many, eight are drawn.

    The parameters are those of `fit`. The model must have one numeric input.
    """
    require_kind(post, Posterior, "plot.updates")
    readings = Readings(post.model, data)
    if readings.rows.groups:
        raise UnsupportedError("A multilevel fit has no one curve after each row. Use plot.fit.")
    if not readings.input or None not in readings.groups:
        raise UnsupportedError(
            "A curve after each row needs a model with one numeric input and no category. Plot the "
            "coefficients instead, with plot.history(model.prior.track(data))."
        )
    x, solutions = readings.input, _some_solutions(readings)
    grid = x.grid()
    new, ax = reader_of(readings.model).read_new(readings.table_at(grid)), given_or_new(ax)
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(solutions)))[::-1]
    for row, colour in zip(solutions, colours, strict=True):
        curve = readings.in_response_units(solutions[row].linear(new).marginal().mean())
        width = 2.0 if row == max(solutions) else 1.2
        ax.plot(x.shown(grid), curve, color=colour, linewidth=width, label=f"after row {row:,}")
    draw_readings(ax, readings, x)
    ax.set_xlabel(x.label)
    return ax


def _some_solutions(readings: Readings) -> dict[int, Solution]:
    """Return the posterior after a few of the rows, by row number, wherever it is determined."""
    fit, solutions = fit_of(readings.model.prior), {}
    rows = fit.likelihood.steps(readings.rows.independent())
    length = len(rows.target)
    spaced = np.linspace if readings.model.dynamics.moves or length <= _MOST_CURVES else np.geomspace
    stops = np.unique(spaced(1, length, _MOST_CURVES).round().astype(int))
    numbers = stops if rows.kept is None else np.flatnonzero(rows.kept)[stops - 1] + 1
    for start, stop, number in zip(np.append(0, stops), stops, numbers.tolist(), strict=False):
        fit = fit.absorbing(rows.take(slice(start, stop)))
        # The first rows may be too few to give a posterior.
        with contextlib.suppress(*[BayesLsqError] * int(stop < length)):
            solutions[number] = fit.solution.identified()
    return solutions


def _strip_below(ax: Any) -> Any:
    """Give the foot of some axes to new ones, and return those."""
    upper, lower = ax.get_subplotspec().subgridspec(2, 1, height_ratios=(3, 1), hspace=0.06)
    ax.set_subplotspec(upper)
    ax.tick_params(labelbottom=False)
    ax.xaxis.get_offset_text().set_visible(False)
    return tidy(ax.figure.add_subplot(lower, sharex=ax))


def _curves(ax: Any, post: Posterior, readings: Readings, x: Abscissa, prob: float) -> None:
    """Draw a curve with its bands for each level of the category."""
    grid, is_multilevel = x.grid(), bool(readings.rows.groups)
    line, reading = ("population", "a reading in a new group") if is_multilevel else ("fit", "a new reading")
    for at, level in enumerate(readings.groups):
        table, colour = readings.table_at(grid, level), style.PALETTE[at]
        curve = post.predict(table, groups="population").curve
        median = np.broadcast_to(curve.median(), grid.shape)
        ax.plot(
            x.shown(grid),
            median,
            color=colour,
            zorder=2 + 2 * is_multilevel,
            label=line if level is None else None,
        )
        bands = [("the curve", curve, 0.3)]
        with contextlib.suppress(DataError):  # Between the rows, a reading's noise may not be known.
            bands.append((reading, post.predict(table, groups="new").observation, 0.12))
        for name, marginal, alpha in bands:
            lower, upper = marginal.interval(prob)
            if np.isfinite(upper - lower).any():
                text = None if at else f"{percent(prob)} for {name}"
                style.band(ax, x.shown(grid), lower, upper, text, colour, alpha)


def _group_curves(ax: Any, post: Posterior, readings: Readings, x: Abscissa) -> None:
    """Draw the curves of the factor with the most levels, each across its own readings."""
    groups = readings.rows.groups
    finest = int(np.argmax([len(own.labels) for own in groups]))
    _, firsts, codes = np.unique(groups[finest].codes, return_index=True, return_inverse=True)
    shown = np.unique(np.linspace(0, len(firsts) - 1, _MOST_GROUPS).round().astype(int))
    spans = [x.values[codes == code] for code in shown]
    across = np.array([np.linspace(span.min(), span.max(), _GROUP_POINTS) for span in spans])
    if not np.ptp(across, axis=1).any():
        return
    new = readings.rows_like(firsts[shown].repeat(_GROUP_POINTS), across.ravel())
    # A factor that is crossed with this one has no one effect in a group, so it is left out.
    nests = [np.array_equal(own.codes[firsts][codes], own.codes) for own in groups]
    kept = tuple(
        own._replace(columns=own.columns * nest) for own, nest in zip(new.groups, nests, strict=True)
    )
    up = readings.in_response_units(
        solution_of(post).linear(new._replace(groups=kept, allows_new_groups=True)).mean()
    )
    lines = ax.plot(
        x.shown(across.T), up.reshape(across.shape).T, color=style.GREY, alpha=0.45, linewidth=0.7
    )
    name = style.literal(readings.design.grouping[finest].name)
    lines[0].set_label(f"each {name}" if len(shown) == len(firsts) else f"{len(shown)} levels of {name}")


def _against_fitted(ax: Any, post: Posterior, readings: Readings, x: Array, prob: float) -> None:
    """Draw both intervals at some of the rows, since each row has its own."""
    rows, sample = readings.rows, np.unique(np.linspace(0, len(x) - 1, MOST_ERROR_BARS).astype(int))
    sample = sample[np.argsort(x[sample])]
    sds = readings.stated_sds()
    noise = np.broadcast_to(next(sd for sd in (sds, rows.noise, 1.0) if sd is not None), len(x))[sample]
    for name, size, alpha in (("the curve", 0.0, 0.45), ("a new reading", noise, 0.15)):
        marginal = readings.fitted(post, sample, size).marginal()
        ends = map(readings.in_response_units, marginal.interval(prob))
        ax.vlines(x[sample], *ends, style.BLUE, alpha=alpha, linewidth=3, label=f"{percent(prob)} for {name}")
    ax.plot(x[sample], readings.in_response_units(marginal.mean()), color=style.BLUE, label="fit")


def _forecasts(ax: Any, readings: Readings, misses: Misses, prob: float) -> None:
    """Draw the forecast of each row from those before it."""
    centre, reach = readings.left_side() - misses.values, StudentT(0.0, 1.0).ppf((1 + prob) / 2)
    starts, *ends = envelope(centre - reach * misses.sds, centre + reach * misses.sds)
    x, (lower, upper) = misses.x.values[starts], map(readings.in_response_units, ends)
    style.band(ax, x, lower, upper, f"forecast ± {reach:.2f} sd")
    forecast = readings.in_response_units(centre[starts])
    ax.plot(x, forecast, color=style.BLUE, linewidth=1, zorder=4, label="forecast from earlier rows")
    # The first forecasts can be so vague as to flatten all the rest.
    observed = readings.rows.observed
    if margin := np.ptp(observed) / 3:
        ax.set_ylim(observed.min() - margin, observed.max() + margin)
