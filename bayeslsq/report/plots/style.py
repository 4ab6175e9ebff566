"""What all plots share: their axes, colours and labels, and drawing no more than a screen can show."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from bayeslsq.errors import BayesLsqError, listing, suggestion
from bayeslsq.internals import reader_of, specification_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.terminal import one_line

# The palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, INK, GREY = "#CC79A7", "#56B4E9", "#222222", "#777777"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)
Names = str | Sequence[str] | None

#: How many parameters are drawn unless they are named.
MOST_PANELS = 12
MOST_POINTS = 2_000
_CELLS = 250


def literal(text: object) -> str:
    """Return text that Matplotlib draws as typed, never as mathematics."""
    return one_line(text).replace("$", r"\$")


def label(model: Model, name: str, is_column: bool = False, with_unit: bool = True) -> str:
    """Return an axis label for a column or a parameter, with its unit."""
    text = reader_of(model).aliases.get(name, name) if is_column else name
    unit = (model.units if is_column else specification_of(model).units).get(name) if with_unit else None
    stated = unit is None or text.endswith((f"({unit})", f"[{unit}]"))
    return literal(text if stated else f"{text} ({unit})")


def band(
    ax: Any, x: Any, lower: Any, upper: Any, text: str | None, colour: str = BLUE, alpha: float = 0.2
) -> None:
    """Shade between two curves. `text` is for the legend."""
    ax.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0, label=text)


def legend(ax: Any, **options: Any) -> None:
    """Add a legend. Unlike Matplotlib's own, it keeps a label that starts with an underscore."""
    artists = [artist for artist in ax.get_children() if isinstance(artist.get_label(), str)]
    shown = [artist for artist in artists if not re.fullmatch(r"(_child\d+|_nolegend_)?", artist.get_label())]
    # An invisible first character gets such a label past Matplotlib's filter.
    labels = [re.sub("^_", "\u200b_", artist.get_label()) for artist in shown]
    ax.legend(shown, labels, **{"edgecolor": "none", "framealpha": 0.7, "fontsize": "small"} | options)


def given_or_new(ax: Any) -> Any:
    """Return `ax`, or if that is None the axes of a new figure."""
    return _new(1, 1)[0] if ax is None else ax


def each(
    draw: Callable[[Any, str], None], names: Names, known: Iterable[str], ax: Any, columns: int = 3
) -> Any:
    """Call ``draw(axes, name)`` for each name. Return an array of the axes, or for a lone name its own."""
    known = list(known)
    shown = known[:MOST_PANELS] if names is None else chosen(names, known)
    axes = _new(len(shown), columns) if ax is None else np.ravel(ax)
    if len(axes) != len(shown):
        raise BayesLsqError(f"`ax` must hold one axes for each of {listing(shown)}, but holds {len(axes)}.")
    for panel, name in zip(axes, shown, strict=True):
        draw(panel, name)
    legend(axes[0])
    return axes[0] if isinstance(names, str) else axes


def chosen(names: str | Sequence[str], known: Sequence[str]) -> list[str]:
    """Return one name or more as a list, and refuse any that is not known."""
    listed = [names] if isinstance(names, str) else list(names)
    if not listed:
        raise BayesLsqError(f"There is nothing to plot. Name one or more of {listing(known)}.")
    for name in listed:
        if name not in known:
            raise BayesLsqError(f"This can plot {listing(known)}, not {name!r}.{suggestion(name, known)}")
    return listed


def tidy(ax: Any) -> Any:
    """Give new axes the look of these plots."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_prop_cycle(color=PALETTE)
    return ax


def _new(count: int, most_columns: int) -> Any:
    """Return a flat array of `count` axes on a new figure."""
    from matplotlib import pyplot  # A report draws without it, so that no window can open.

    columns = min(most_columns, 2 if count == 4 else count)
    rows = -(-count // columns)
    size = (6.4 if columns < 3 else 9.0, 4.4 if count == 1 else 0.8 + 2.0 * rows)
    _, grid = pyplot.subplots(rows, columns, squeeze=False, figsize=size, layout="constrained")
    for spare in grid.flat[count:]:
        spare.remove()
    return np.array([tidy(ax) for ax in grid.flat[:count]])


def distinct(x: Array, y: Array) -> Array:
    """Return the positions of the finite points, or of one from each small cell of the plot if many."""
    positions = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(positions) <= MOST_POINTS:
        return positions
    column, row = (
        ((values - values.min()) / (np.ptp(values) or 1.0) * (_CELLS - 1)).astype(np.intp)
        for values in (x[positions], y[positions])
    )
    cells = np.full(_CELLS**2, -1)
    cells[column * _CELLS + row] = positions
    return cells[cells >= 0]


def envelope(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """Return where each short run of rows starts, its least `lower` and its greatest `upper`."""
    # The first rows stay apart, because a history changes fastest there.
    starts = np.union1d(
        np.arange(min(len(lower), 100)), np.arange(0, len(lower), len(lower) // MOST_POINTS + 1)
    )
    return starts, np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts)
