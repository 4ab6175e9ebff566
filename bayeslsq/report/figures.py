"""The figures of a report, as pictures that are part of the page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from bayeslsq.dynamics import Static
from bayeslsq.errors import BayesLsqError
from bayeslsq.posterior import Posterior
from bayeslsq.report import plots
from bayeslsq.report.markup import html_text
from bayeslsq.report.plots.panels import tidy

_MOST_PARAMETERS = 9
_LARGE, _SMALL = (4.6, 3.8), (3.1, 2.1)
# Text stays text, so the browser's fonts can show any script. The salt makes the bytes repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "bayeslsq", "font.size": 9.5}


def fit_figures(post: Posterior, data: Any, prob: float) -> str:
    """Return the fit, the joint region, each prior and posterior and, under dynamics, each history."""
    names, large = post.model.names, []
    if data is not None:
        caption = "The readings, the fit and the residuals."
        large.append(_figure(partial(plots.fit, post, data, prob=prob), caption, _LARGE))
    if len(names) > 1:
        caption = f"The joint posterior of {names[0]} and {names[1]}."
        large.append(_figure(partial(plots.ellipse, post), caption, _LARGE))
    parts = [f'<div class="figures">{"".join(large)}</div>']
    draw = partial(plots.prior_posterior, post, prob=prob)
    parts.append(_panels(draw, post.parameters, "Prior and posterior"))
    if data is not None and names and not isinstance(post.model.dynamics, Static):
        draw = partial(plots.history, post.model.prior.track(data))
        parts.append(_panels(draw, names, "After every row"))
    return "\n".join(parts)


def crosscheck_figures(check: Any) -> str:
    """Return each exact density over the draws."""
    names = tuple(name for name in check.posterior.parameters if name in check.draws)
    return _panels(partial(plots.crosscheck, check), names, "Exact density over the draws")


def _panels(draw: Callable[..., Any], names: tuple[str, ...], caption: str) -> str:
    if not names:
        return ""
    if len(names) > _MOST_PARAMETERS:
        caption += f" (the first {_MOST_PARAMETERS} of {len(names):,})"
    figures = (_figure(partial(draw, name), name, _SMALL) for name in names[:_MOST_PARAMETERS])
    return f'<h3>{html_text(caption)}</h3><div class="figures small">{"".join(figures)}</div>'


def _figure(draw: Callable[..., Any], caption: str, size: tuple[float, float]) -> str:
    """Draw without pyplot, so that no window opens and the user's own figures and settings play no part."""
    output = io.BytesIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size, layout="constrained")
        try:
            draw(ax=tidy(figure.add_subplot()))
        except BayesLsqError as error:
            return f'<p class="note">Not drawn: {html_text(caption.rstrip("."))}. {html_text(error)}</p>'
        figure.savefig(output, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    picture, text = base64.b64encode(output.getvalue()).decode(), html_text(caption)
    below = f"<figcaption>{text}</figcaption>" if size == _LARGE else ""
    return f'<figure><img alt="{text}" src="data:image/svg+xml;base64,{picture}">{below}</figure>'
