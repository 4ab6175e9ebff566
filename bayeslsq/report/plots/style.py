"""What all plots share: colours that colour-blind readers can tell apart, and labels shown as typed."""

import re
from typing import Any

from bayeslsq.internals import reader_of, specification_of
from bayeslsq.model import Model
from bayeslsq.terminal import one_line

# The palette of Okabe and Ito.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, INK, GREY = "#CC79A7", "#56B4E9", "#222222", "#777777"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)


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
