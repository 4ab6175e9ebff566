"""Plots of the parameters: their histories, their densities and their joint region."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from bayeslsq.errors import BayesLsqError, ImproperError, listing, require_kind, suggestion
from bayeslsq.history import Path
from bayeslsq.inference.closed_form import ClosedForm
from bayeslsq.inference.marginals import NO_PROPER_POSTERIOR, Marginal, probability
from bayeslsq.kernels import Array
from bayeslsq.posterior import Posterior
from bayeslsq.report import style
from bayeslsq.report.digits import correlation, percent
from bayeslsq.report.plots.thinning import envelope
from bayeslsq.report.wording import priors_of
from bayeslsq.studies.crosscheck import CrossCheck

#: How many parameters are drawn unless they are named.
MOST_PANELS = 12
Names = str | Sequence[str] | None


def history(path: Path, names: Names = None, *, ax: Any = None) -> Any:
    """Plot each coefficient's mean after every row, in a band of two sds.

    Parameters
    ----------
    path : History or Path
        From `Posterior.track` or `Posterior.smooth`.
    names : str or sequence of str, optional
        By default the first twelve. For one name the result is its axes, and otherwise an array of them.
    ax : Axes or sequence of Axes, optional
        One for each name.
    """
    if not isinstance(path, Path) or not len(path):
        raise BayesLsqError("This plots a history of one row or more, as model.prior.track(data) gives.")
    model = path.posterior.model if hasattr(path, "posterior") else None

    def draw(ax: Any, name: str) -> None:
        mean, sd = path.mean[name].to_numpy(), path.sd[name].to_numpy()
        starts, lower, upper = envelope(mean - 2 * sd, mean + 2 * sd)
        marker = "o" if len(mean) <= 30 else None
        ax.plot(starts + 1, mean[starts], color=style.BLUE, marker=marker, markersize=4, label="mean")
        ax.fill_between(starts + 1, lower, upper, color=style.BLUE, alpha=0.2, linewidth=0, label="± 2 sd")
        ax.set(xlabel="row", ylabel=style.label(model, name) if model else style.literal(name))
        ax.xaxis.get_major_locator().set_params(integer=True, nbins=6)
        # The first rows of a long history are so vague that they would flatten all the rest.
        settled = np.append(lower, upper)[np.tile(starts >= len(mean) // 20, 2)]
        settled = settled[np.isfinite(settled)]
        if len(mean) > 30 and len(settled) and (margin := np.ptp(settled) / 8):
            ax.set_ylim(settled.min() - margin, settled.max() + margin)

    return _each(draw, names, path.mean.columns, ax, columns=1)


def prior_posterior(post: Posterior, names: Names = None, *, prob: float = 0.95, ax: Any = None) -> Any:
    """Plot each parameter's posterior density over its prior, and shade the interval that holds `prob`.

    `names` and `ax` are as for `history`.
    """
    require_kind(post, Posterior, "plot.prior_posterior")
    probability(prob)

    def draw(ax: Any, name: str) -> None:
        marginal, prior = post[name], _prior(post, name)
        low, high = _reach(marginal)
        if prior:  # Show as much of the prior as leaves the posterior's shape clear.
            ends, room = _reach(prior), 1.5 * (high - low)
            low, high = max(min(low, ends[0]), low - room), min(max(high, ends[1]), high + room)
        x = np.union1d(np.linspace(low, high, 200), np.linspace(*_reach(marginal), 200))
        ax.plot(x, marginal.pdf(x), color=style.BLUE, label="posterior")
        lower, upper = np.clip(marginal.interval(prob), low, high)
        inside = np.linspace(lower, upper, 200)
        ax.fill_between(
            inside, marginal.pdf(inside), color=style.BLUE, alpha=0.2, linewidth=0, label=percent(prob)
        )
        if prior:
            ax.plot(x, prior.pdf(x), "--", color=style.VERMILION, label="prior")
        elif stated := priors_of(post.model).get(name):
            ax.set_title(f"prior: {stated}", loc="left", fontsize="small", color=style.GREY)
        _density_axes(ax, post, name)

    return _each(draw, names, post.parameters, ax)


def crosscheck(check: Any, names: Names = None, *, ax: Any = None) -> Any:
    """Plot each exact density over a histogram of PyMC's draws.

    `check` is the result of `bayeslsq.crosscheck`. `names` and `ax` are as for `history`.
    """
    require_kind(check, CrossCheck, "plot.crosscheck")
    post = check.posterior

    def draw(ax: Any, name: str) -> None:
        marginal, draws = post[name], np.ravel(check.draws[name])
        ends = [*_reach(marginal), *np.quantile(draws, [0.05, 0.95])]
        counts, edges = np.histogram(draws, 40, (min(ends), max(ends)))
        heights = counts / np.diff(edges) / len(draws)  # Draws out of view count too.
        ax.stairs(heights, edges, fill=True, color=style.ORANGE, alpha=0.55, label="PyMC")
        x = np.union1d(np.linspace(edges[0], edges[-1], 200), np.linspace(ends[0], ends[1], 200))
        ax.plot(x, marginal.pdf(x), color=style.BLUE, label="exact")
        _density_axes(ax, post, name)

    return _each(draw, names, [name for name in post.parameters if name in check.draws], ax)


def ellipse(
    post: Posterior,
    names: Sequence[str] | None = None,
    *,
    prob: float | Sequence[float] = (0.68, 0.95),
    ax: Any = None,
) -> Any:
    """Plot the ellipses that hold two coefficients together with each probability in `prob`.

    `names` is the pair, by default the first two. Where the posterior is mixed over sigma, the size of
    each ellipse comes from seeded draws.
    """
    require_kind(post, Posterior, "plot.ellipse")
    known, levels = post.model.names, sorted(map(probability, np.atleast_1d(prob).tolist()), reverse=True)
    pair = _chosen(known[:2] if names is None else names, known)
    if len(set(pair)) != 2 or len(pair) != 2:
        raise BayesLsqError(f"An ellipse needs two different coefficients, but got {listing(pair)}.")
    centre, rho = post.mean[pair].to_numpy(), post.corr.loc[pair, pair].to_numpy()[0, 1]
    root, radii = _ellipse_sizes(post, pair, np.array(levels))
    angles, ax = np.linspace(0, 2 * math.pi, 200), style.axes(ax)
    outline = root @ [np.cos(angles), np.sin(angles)]
    for at, (level, radius) in enumerate(zip(levels, radii, strict=True)):
        colour = (style.BLUE, min(0.15 + 0.2 * at, 0.8))
        ax.fill(*(centre[:, None] + radius * outline), fc=colour, ec=style.BLUE, label=percent(level))
    ax.plot(*centre, "+", color=style.INK, label="mean")
    ax.set(xlabel=style.label(post.model, pair[0]), ylabel=style.label(post.model, pair[1]))
    ax.locator_params(nbins=5)
    corner = "upper left" if rho > 0 else "upper right"
    style.legend(ax, loc=corner, title=f"correlation {correlation(rho)}", title_fontsize="small")
    return ax


def _ellipse_sizes(post: Posterior, pair: list[str], levels: Array) -> tuple[Array, Array]:
    """Return a root of the pair's scale matrix, and the radius in those units that holds each level."""
    solution, at = post.solution, [post.model.names.index(name) for name in pair]
    if not isinstance(solution, ClosedForm):
        root = np.linalg.cholesky(solution.shape_matrix()[np.ix_(at, at)])
        gaps = post.sample(20_000, rng=0)[pair].to_numpy() - solution.mean[at]
        return root, np.quantile(np.hypot(*np.linalg.solve(root, gaps.T)), levels)
    if not 0 < solution.scale < math.inf:
        raise ImproperError(NO_PROPER_POSTERIOR)
    squares, dof = -2 * np.log1p(-levels), solution.dof
    radii = np.sqrt(squares if dof == math.inf else dof * np.expm1(squares / dof))
    return solution.scale * np.linalg.qr(solution.root[at].T, mode="r").T, radii


def _each(
    draw: Callable[[Any, str], None], names: Names, known: Iterable[str], ax: Any, columns: int = 3
) -> Any:
    """Draw one panel for each name."""
    known = list(known)
    chosen = known[:MOST_PANELS] if names is None else _chosen(names, known)
    axes = (
        style.panels(len(chosen), 2 if len(chosen) == 4 and columns > 1 else columns)
        if ax is None
        else np.ravel(ax)
    )
    if len(axes) != len(chosen):
        raise BayesLsqError(f"`ax` must hold one axes for each of {listing(chosen)}, but holds {len(axes)}.")
    for panel, name in zip(axes, chosen, strict=True):
        draw(panel, name)
    style.legend(axes[0])
    return axes[0] if isinstance(names, str) else axes


def _chosen(names: str | Sequence[str], known: Sequence[str]) -> list[str]:
    chosen = [names] if isinstance(names, str) else list(names)
    for name in chosen or [""]:
        if name not in known:
            raise BayesLsqError(f"This can plot {listing(known)}, not {name!r}.{suggestion(name, known)}")
    return chosen


def _prior(post: Posterior, name: str) -> Marginal | None:
    """Return a parameter's prior if it has a density."""
    try:
        prior = post.model.prior[name]
        _reach(prior)
    except BayesLsqError:
        return None
    return prior


def _reach(marginal: Marginal) -> tuple[float, float]:
    """Return a range that shows a density, without following a heavy tail so far as to hide its peak."""
    low, lower, upper, high = marginal.ppf([0.0005, 0.25, 0.75, 0.9995])
    if not lower < upper < math.inf:
        raise ImproperError(NO_PROPER_POSTERIOR)
    return max(low, lower - 3.5 * (upper - lower)), min(high, upper + 3.5 * (upper - lower))


def _density_axes(ax: Any, post: Posterior, name: str) -> None:
    ax.set(xlabel=style.label(post.model, name), ylabel="density", yticks=[], ylim=(0, None))
    ax.locator_params("x", nbins=4)
