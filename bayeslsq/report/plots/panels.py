"""Make axes, and choose which parameters get a panel."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from bayeslsq.errors import BayesLsqError, listing, suggestion
from bayeslsq.report.plots import style

Names = str | Sequence[str] | None

#: How many parameters are drawn unless they are named.
_MOST_PANELS = 12


def given_or_new(ax: Any) -> Any:
    """Return `ax`, or if that is None the axes of a new figure."""
    return _new(1, 1)[0] if ax is None else ax


def each(
    draw: Callable[[Any, str], None], names: Names, known: Iterable[str], ax: Any, columns: int = 3
) -> Any:
    """Call ``draw(axes, name)`` for each name. Return an array of the axes, or for a lone name its own."""
    known = list(known)
    shown = known[:_MOST_PANELS] if names is None else chosen(names, known)
    axes = _new(len(shown), columns) if ax is None else np.ravel(ax)
    if len(axes) != len(shown):
        raise BayesLsqError(f"`ax` must hold one axes for each of {listing(shown)}, but holds {len(axes)}.")
    for panel, name in zip(axes, shown, strict=True):
        draw(panel, name)
    style.legend(axes[0])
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
    ax.set_prop_cycle(color=style.PALETTE)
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
