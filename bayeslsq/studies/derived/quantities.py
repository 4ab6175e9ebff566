"""The distribution of an expression of the parameters, and the probability of a condition on them."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from bayeslsq.arguments import Seed
from bayeslsq.design.expression import Call, Name, Node, descendants, names_in
from bayeslsq.design.functions import COMPARISONS
from bayeslsq.distributions.marginal import NO_PROPER_POSTERIOR, Linear, Marginal, Values
from bayeslsq.distributions.simulated import Simulated
from bayeslsq.distributions.transformed import Exponentiated, Transformed
from bayeslsq.errors import ImproperError, ModelError, UnsupportedError, require_kind
from bayeslsq.internals import prior_of, solution_of
from bayeslsq.kernels import Array
from bayeslsq.kernels.crossings import bisect, stretches
from bayeslsq.posterior import Posterior
from bayeslsq.studies.derived.expressions import (
    Reduction,
    at_draws,
    evaluate,
    function_of,
    is_smooth,
    linear_marginal,
    parse,
    reduce,
    require_defined,
)
from bayeslsq.studies.derived.moments import finite_order

#: Two grids must agree this well. A million draws are good to about 5e-4.
_MOST_DISAGREEMENT = 1e-6
#: The orders of the moments that must exist for a mean, and for an sd, to be found reliably.
_NEEDED = (2, 4)


def derive(post: Posterior, expression: str, *, draws: int = 1_000_000, rng: Seed = 0) -> Marginal:
    """Return the distribution of an expression of the parameters, such as ``"-b/R"``.

    It is exact if the expression is linear in the coefficients, or is smooth and monotone over the whole
    support of one parameter or one linear combination. Otherwise it comes from draws, and has quantiles
    but no mean and no sd. ``1/R`` and ``round(R)`` are such cases, because they jump.

    With hyperparameters, "exact" means within `Posterior.numerical_error`. There an expression has a mean and
    an sd if its form shows that they exist, as that of a share of the variance does.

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
    order = _order_of(post, node) if prior_of(post).has_hyperparameters else None
    if order is not None and isinstance(node, Name):
        return post[node.name]
    if reduction := reduce(post, node):
        if is_smooth(reduction.node) and (mapped := _monotone(reduction, order)):
            return mapped
        values = function_of(reduction.node)(reduction.inner.rvs(draws, rng))
    else:
        values = np.concatenate(list(at_draws(post, node, draws, rng)))
    require_defined(expression, float(np.isnan(values).mean()))
    values = values[~np.isnan(values)]
    # An average of draws settles only if what is averaged has a variance.
    shown = sum((order or 0) > needed for needed in _NEEDED)
    return Simulated(values, *[float(moment(values)).__float__ for moment in (np.mean, np.std)[:shown]])


def _order_of(post: Posterior, node: Node) -> float:
    priors = solution_of(post).priors
    sds = frozenset(name for name, prior in priors.items() if prior.support[0] >= 0)
    return finite_order(node, lambda name: float(post[name].tail), sds)


class _OfHyperparameter(Transformed):
    """A hyperparameter's table ends where its mass does, so only `tail` can vouch for the moments."""

    def mean(self) -> Values:
        return super().mean() if self.tail > _NEEDED[0] else self._refuse()

    def std(self) -> Values:
        return super().std() if self.tail > _NEEDED[1] else self._refuse()

    def _refuse(self) -> Values:
        raise UnsupportedError("This quantity may have no mean or sd. Use median() and interval().")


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


def _monotone(reduction: Reduction, order: float | None) -> Transformed | None:
    """Return the distribution of a function, if it has a value all over the grid and never turns back.

    `order` is that of `finite_order`, or None if the posterior has no hyperparameters.
    """
    inner, function, grid = reduction.inner, function_of(reduction.node), reduction.grid()
    values = function(grid)
    sign = 1.0 if values[-1] >= values[0] else -1.0
    values = sign * values
    if not (values[1:] >= values[:-1]).all():
        return None
    (lower, upper), (start, stop) = inner.interval(0.5), reduction.support

    def inverse(x: Array) -> Array:
        cell = np.searchsorted(values, sign * x, "right" if sign > 0 else "left")
        end = np.clip(cell, 1, len(grid) - 1)
        below, above = (end - 1, end) if sign > 0 else (end, end - 1)
        found = bisect(lambda at: function(at) <= x, grid[below], grid[above])
        return np.select([cell == 0, cell == len(grid)], [-np.inf, np.inf], found)

    def log_slope(point: Array) -> Array:
        step = 1e-5 * (
            upper - lower if isinstance(inner, Linear) else np.minimum(point - start, stop - point)
        )
        return np.asarray(np.log(np.abs((function(point + step) - function(point - step)) / (2 * step))))

    if order is None or isinstance(inner, Linear):
        return Transformed(inner, function, inverse, log_slope, rising=sign > 0)
    is_bounded = np.isfinite([start, stop, *function(np.array([start, stop]))]).all()
    return _OfHyperparameter(
        inner, function, inverse, log_slope, rising=sign > 0, tail=math.inf if is_bounded else order
    )


def probability(post: Posterior, condition: str, *, draws: int = 1_000_000, rng: Seed = 0) -> float:
    """Return the posterior probability of a condition, such as ``"abs(b) < 0.1"``.

    It is exact if the condition depends on one parameter or one linear combination, as ``"a > b"``
    does. Otherwise it is the share of draws that meet it. With hyperparameters, "exact" means within
    `Posterior.numerical_error`.

    Parameters
    ----------
    post : Posterior
    condition : str
        Comparisons by ``<``, ``<=``, ``>`` or ``>=``. They may be chained, and joined by ``and`` or ``or``.
    draws, rng
        The number of draws and their seed, if any are needed.
    """
    require_kind(post, Posterior, "probability")
    node = parse(post, condition, draws)
    if not _is_condition(node):
        raise ModelError(
            f"{condition!r} is not a comparison that can hold or fail. Write one with <, <=, > or >=, such "
            "as 'abs(b) < 0.1' or '4 < R < 6 and b > 0'. A parameter never equals one value exactly."
        )
    reduction = reduce(post, node)
    chances = _exact_chances(reduction) if reduction else None
    if chances is None:
        counts = [_outcomes(truths).sum(axis=1) for truths in at_draws(post, node, draws, rng)]
        chances = np.sum(counts, axis=0) / draws
    chance, undefined = chances
    require_defined(condition, undefined)
    return float(min(chance / (1 - undefined), 1.0))


def _is_condition(node: Node) -> bool:
    match node:
        case Call("&" | "|", parts):
            return all(map(_is_condition, parts))
        case Call("==" | "!=", (gap, _)):
            return not is_smooth(gap)
    return isinstance(node, Call) and node.function in COMPARISONS


def _outcomes(truths: Array) -> Array:
    """Return two rows: where a condition holds, and where it has no value."""
    return np.array([truths == 1, np.isnan(truths)])


def _exact_chances(reduction: Reduction) -> Array | None:
    """Cut the line wherever a comparison changes, and add up the mass of the pieces of each outcome.

    A grid finds the changes. If they are too close together for it, as in sin(1e6*b) > 0, return None.
    """
    inner, holds = reduction.inner, function_of(reduction.node)
    lower, upper = inner.interval(0.5)
    if not np.isfinite(upper - lower):
        raise ImproperError(NO_PROPER_POSTERIOR)
    if lower == upper:
        return _outcomes(holds(np.array([lower])))[:, 0].astype(float)

    def chances(grid: Array) -> Array:
        cuts = np.concatenate([grid, *_changes(reduction.node, grid)])
        edges = np.unique(np.clip(cuts, grid[0], grid[-1]))
        return _outcomes(holds(edges[:-1] + np.diff(edges) / 2)) @ _masses(inner, edges)

    grid = reduction.grid()
    first, second = chances(grid), chances(np.union1d(grid, grid[:-1] + 0.382 * np.diff(grid)))
    return second if abs(first[0] - second[0]) <= _MOST_DISAGREEMENT else None


def _changes(node: Node, grid: Array) -> Iterator[Array]:
    """Yield the points at which the two sides of a comparison meet or part."""
    for part in descendants(node):
        if isinstance(part, Call) and part.function in COMPARISONS:
            gap = function_of(part.arguments[0])
            # A narrow stretch, as in abs(b - 5) < 1e-6, may hide where the gap comes closest to zero.
            finer = np.union1d(grid, _dips(gap, grid))
            yield from (_signed_stretches(gap, sign, finer) for sign in (1, -1))


def _signed_stretches(gap: Callable[[Array], Array], sign: int, grid: Array) -> Array:
    return stretches(lambda at: sign * gap(at) > 0, grid).ravel()


def _dips(function: Callable[[Array], Array], grid: Array) -> Array:
    """Return, by ternary search, where a function turns after each approach to zero along the grid."""
    values = function(grid)
    sizes = np.abs(values)
    at = 1 + np.flatnonzero((sizes[1:-1] < sizes[:-2]) & (sizes[1:-1] <= sizes[2:]))
    low, high, sign = grid[at - 1], grid[at + 1], np.sign(values[at])
    for _ in range(90):
        left, right = low + (high - low) / 3, high - (high - low) / 3
        falling = sign * function(left) > sign * function(right)
        low, high = np.where(falling, left, low), np.where(falling, high, right)
    return low


def _masses(marginal: Marginal, edges: Array) -> Array:
    """Return the probability between each edge and the next. The outer pieces take the tails too."""
    below, above = marginal.cdf(edges), marginal.sf(edges)
    below[0], below[-1], above[-1] = 0.0, 1.0, 0.0
    return np.where(below[:-1] > 0.5, -np.diff(above), np.diff(below))
