"""The distribution of an expression of the parameters."""

from collections.abc import Callable

import numpy as np

from bayeslsq.arguments import Seed
from bayeslsq.design.expression import Call, names_in
from bayeslsq.distributions.marginal import Linear, Marginal
from bayeslsq.distributions.simulated import Simulated
from bayeslsq.distributions.transformed import Exponentiated, Transformed
from bayeslsq.errors import require_kind
from bayeslsq.internals import solution_of
from bayeslsq.kernels import Array
from bayeslsq.kernels.crossings import bisect
from bayeslsq.posterior import Posterior
from bayeslsq.studies.derived.expressions import (
    at_draws,
    evaluate,
    function_of,
    is_smooth,
    linear_marginal,
    parse,
    reduce,
    require_defined,
)


def derive(post: Posterior, expression: str, *, draws: int = 1_000_000, rng: Seed = 0) -> Marginal:
    """Return the distribution of an expression of the parameters, such as ``"-b/R"``.

    It is exact if the expression is linear in the coefficients, or is smooth and monotone over the whole
    support of one parameter or one linear combination. Otherwise it comes from draws, and has quantiles
    but no mean and no sd. ``1/R`` and ``round(R)`` are such cases, because they jump.

    Parameters
    ----------
    post : Posterior
    expression : str
        Arithmetic, as in an equation. It is parsed, never run as code.
    draws, rng
        The number of draws and their seed, if any are needed.
    """
    require_kind(post, Posterior, "derive")
    node = parse(post, expression, draws)
    if linear := linear_marginal(post, node):
        return linear
    if isinstance(node, Call) and node.function == "exp" and (log := linear_marginal(post, *node.arguments)):
        return Exponentiated(log)
    if reduction := reduce(post, node):
        function, grid = function_of(reduction.node), reduction.grid()
        if is_smooth(reduction.node) and (mapped := _monotone(reduction.inner, function, grid)):
            return mapped
        values = function(reduction.inner.rvs(draws, rng))
    else:
        values = np.concatenate(list(at_draws(post, node, draws, rng)))
    require_defined(expression, float(np.isnan(values).mean()))
    return Simulated(values[~np.isnan(values)])


def linearised(post: Posterior, expression: str) -> Linear | None:
    """Return the distribution of an expression's tangent at the estimates, or None if it has none."""
    node, names = parse(post, expression), post.model.names
    used = names_in(node)
    if not used or not set(used) <= set(names):
        return None
    picks = np.array([[name == other for other in names] for name in used], dtype=float)
    coefficients = solution_of(post).combine(picks)
    centre, (lower, upper) = coefficients.median(), coefficients.interval(0.5)

    def at(points: Array) -> Array:
        return evaluate(node, dict(zip(used, points.T, strict=True)))

    with np.errstate(all="ignore"):
        # Small beside both the value and its spread, yet clear of rounding.
        steps = np.diag(np.clip(1e-5 * np.abs(centre), 1e-5 * (upper - lower), 1e-2 * (upper - lower)))
        above, below = centre + steps, centre - steps
        slopes = (at(above) - at(below)) / np.diag(above - below)
        offset = at(centre) - slopes @ centre
    return solution_of(post).combine(slopes @ picks, offset) if np.isfinite(offset) else None


def _monotone(inner: Marginal, function: Callable[[Array], Array], grid: Array) -> Transformed | None:
    """Return the distribution of a function, if it has a value all over the grid and never turns back."""
    values = function(grid)
    sign = 1.0 if values[-1] >= values[0] else -1.0
    values = sign * values
    if not (values[1:] >= values[:-1]).all():
        return None
    lower, upper = inner.interval(0.5)

    def inverse(x: Array) -> Array:
        cell = np.searchsorted(values, sign * x, "right" if sign > 0 else "left")
        end = np.clip(cell, 1, len(grid) - 1)
        below, above = (end - 1, end) if sign > 0 else (end, end - 1)
        found = bisect(lambda at: function(at) <= x, grid[below], grid[above])
        return np.select([cell == 0, cell == len(grid)], [-np.inf, np.inf], found)

    def log_slope(point: Array) -> Array:
        step = 1e-5 * (upper - lower if isinstance(inner, Linear) else point)
        return np.asarray(np.log(np.abs((function(point + step) - function(point - step)) / (2 * step))))

    return Transformed(inner, function, inverse, log_slope, rising=sign > 0)
