"""Plots of studies: prior sensitivity, calibration ranks and change tests."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslsq.report import style

if TYPE_CHECKING:
    import pandas as pd

    from bayeslsq.studies.change import ChangeTest
    from bayeslsq.studies.priors.calibration import Calibration

_MOST_POINTS = 4000


def sensitivity(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw each parameter's median and interval against the prior's weight, and return the axes.

    Parameters
    ----------
    table : pandas.DataFrame
        From `bayeslsq.sensitivity`. Select rows first to draw fewer parameters.
    ax : sequence of Axes, optional
        One for each parameter.
    """
    names = table.index.unique("parameter")
    axes = _panels(ax, len(names))
    for panel, name in zip(axes, names, strict=True):
        rows = table.xs(name, level="parameter")
        panel.fill_between(
            rows.index, rows["lower"], rows["upper"], color=style.BLUE, alpha=0.2, lw=0, label="interval"
        )
        panel.plot(rows.index, rows["median"], color=style.BLUE, label="median")
        panel.axvline(1, color=style.GREY, ls=":", label="as stated")
        panel.set(xscale="log", xlabel="weight of the prior", ylabel=style.literal(name))
    style.legend(axes[0])
    return axes


def ranks(calibration: Calibration, ax: Any = None) -> Any:
    """Draw a histogram of each parameter's ranks, and return the axes.

    A U shape means posteriors that are too narrow, a hump too wide, and a slope biased.

    Parameters
    ----------
    calibration : Calibration
        From `bayeslsq.calibrate`.
    ax : sequence of Axes, optional
        One for each parameter.
    """
    from scipy.stats import binom

    table, bins = calibration.ranks, 20
    axes = _panels(ax, table.shape[1])
    band = binom.interval(0.99, len(table), 1 / bins)
    for panel, name in zip(axes, table, strict=True):
        panel.axhspan(*band, color=style.GREY, alpha=0.25, lw=0, label="99 % of bars, if calibrated")
        panel.hist(table[name], bins, range=(0, 1), color=style.BLUE, alpha=0.8, rwidth=0.9)
        panel.set(xlabel=f"rank of the true {style.literal(name)}", ylabel="simulations", xlim=(0, 1))
        panel.margins(y=0.25)
    style.legend(axes[0], loc="upper center")
    return axes


def cusum(test: ChangeTest, ax: Any = None) -> Any:
    """Draw a change test between its bounds, and return the axes.

    Parameters
    ----------
    test : ChangeTest
        From `bayeslsq.cusum` or `bayeslsq.cusum_of_squares`.
    ax : Axes, optional
    """
    ax, table = style.axes(ax), test.table.iloc[:: len(test.table) // _MOST_POINTS + 1]
    ax.fill_between(
        table.index, table["lower"], table["upper"], color=style.GREY, alpha=0.2, lw=0, label="bounds"
    )
    ax.plot(table.index, table["statistic"], color=style.BLUE, label=test.name)
    if test.changed:
        ax.axvline(test.first_crossing, color=style.VERMILION, ls="--", label="first crossing")
    ax.set(xlabel=style.literal(table.index.name or "row"), ylabel=test.name)
    style.legend(ax)
    return ax


def _panels(axes: Any, count: int) -> Any:
    return style.panels(count, 1 if count < 4 else 2) if axes is None else np.ravel(axes)
