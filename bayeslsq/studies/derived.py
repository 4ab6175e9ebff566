"""Quantities and probabilities that are derived from the parameters."""

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from bayeslsq.design.expression import Call, Node, Sum, evaluator, names_in
from bayeslsq.design.parser import parse_expression
from bayeslsq.errors import BayesLsqError, ImproperError, ModelError, require_kind
from bayeslsq.inference.marginals import NO_PROPER_POSTERIOR, Exponentiated, Linear, Marginal, Seed, StudentT
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces
from bayeslsq.posterior import Posterior
from bayeslsq.studies.crossings import stretches
from bayeslsq.studies.distributions import Simulated
from bayeslsq.studies.monotone import Monotone
from bayeslsq.studies.reduction import QUANTITY, Reduction, in_coefficients, linear_marginal, reduce

MOST_DRAWS = 100_000_000
LONGEST_TEXT = 10_000
_CELLS_AT_ONCE = 2_000_000
#: The share of the posterior at which an expression may have no value. It is left out.
_MOST_UNDEFINED = 0.001
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS |= {"≤": operator.le, "≥": operator.ge}


def derive(post: Posterior, expression: str, *, draws: int = 1_000_000, rng: Seed = 0) -> Marginal:
    """Return the distribution of an expression of the parameters, such as ``"-b/R"``.

    It is exact if the expression is linear in the coefficients, or is monotone over the whole support
    of one parameter or one linear combination. Otherwise it comes from draws, and has quantiles but no
    mean and no sd. ``1/R`` is such a case, because it jumps at zero.

    Parameters
    ----------
    post : Posterior
    expression : str
        Arithmetic, as in an equation. It is parsed, never run as code.
    draws, rng
        The number of draws and their seed, if any are needed.
    """
    require_kind(post, Posterior, "derive")
    node = _parsed(post, _checked(expression, draws))
    if linear := linear_marginal(post, node):
        return linear
    if isinstance(node, Call) and node.function == "exp" and (log := linear_marginal(post, node.argument)):
        return Exponentiated(log)
    if reduction := reduce(post, [node]):
        function, grid = _function_of(reduction.nodes[0]), reduction.grid()
        if Monotone.suits(function, grid):
            return Monotone(reduction.inner, function, grid)
        batches: Any = [{QUANTITY: reduction.inner.rvs(draws, rng)}]
        node = reduction.nodes[0]
    else:
        batches = _batches(post, draws, rng)
    values = np.concatenate([_evaluate(node, batch) for batch in batches])
    _require_defined(expression, float(np.isnan(values).mean()))
    return Simulated(values[~np.isnan(values)])


def probability(post: Posterior, condition: str, *, draws: int = 1_000_000, rng: Seed = 0) -> float:
    """Return the posterior probability of a condition, such as ``"abs(b) < 0.1"``.

    It is exact if the condition depends on one parameter or one linear combination, as ``"a > b"``
    does. Otherwise it is the share of draws that meet it.

    Parameters
    ----------
    post : Posterior
    condition : str
        Comparisons by ``<``, ``<=``, ``>`` or ``>=``. They may be chained, and joined by ``and``.
    draws, rng
        The number of draws and their seed, if any are needed.
    """
    require_kind(post, Posterior, "probability")
    tests, gaps = zip(*_comparisons(post, _checked(condition, draws)), strict=True)
    if reduction := reduce(post, list(gaps)):
        chance, undefined = _exact_chances(reduction, tests)
    else:
        counts = sum(_outcomes(tests, gaps, batch).sum(axis=1) for batch in _batches(post, draws, rng))
        chance, undefined = np.divide(counts, draws)
    _require_defined(condition, undefined)
    return float(min(chance / (1 - undefined), 1.0))


def linearised(post: Posterior, expression: str) -> Linear | None:
    """Return the distribution of an expression's tangent at the estimates, or None if it has none."""
    node, names = _parsed(post, expression), post.model.names
    used = names_in(node)
    if not used or not set(used) <= set(names):
        return None
    picks = np.array([[name == other for other in names] for name in used], dtype=float)
    coefficients = post.solution.combine(picks)
    centre, (lower, upper) = coefficients.median(), coefficients.interval(0.5)
    with np.errstate(all="ignore"):
        # Small beside both the value and its spread, yet clear of rounding.
        steps = np.diag(np.clip(1e-5 * np.abs(centre), 1e-5 * (upper - lower), 1e-2 * (upper - lower)))
        above, below = centre + steps, centre - steps
        high, low, (value,) = (
            _evaluate(node, dict(zip(used, points.T, strict=True)))
            for points in (above, below, np.array([centre]))
        )
        slopes = (high - low) / np.diag(above - below)
        offset = value - slopes @ centre
    return post.solution.combine(slopes @ picks, offset) if np.isfinite(offset) else None


def _comparisons(post: Posterior, condition: str) -> Iterator[tuple[Any, Node]]:
    """Yield each comparison as an operator, and the difference that it compares with zero."""
    outside_backticks = "(?=[^`]*(?:`[^`]*`[^`]*)*$)"
    for clause in re.split(r"\band\b" + outside_backticks, condition):
        parts = re.split("([<>]=?|[≤≥])" + outside_backticks, clause)
        if len(parts) < 3:
            raise ModelError(
                f"{clause.strip()!r} is not a comparison. Write one with <, <=, > or >=, such as "
                "'abs(b) < 0.1' or '4 < R < 6 and b > 0'."
            )
        sides = [_parsed(post, part) for part in parts[::2]]
        for symbol, (left, right) in zip(parts[1::2], itertools.pairwise(sides), strict=True):
            yield _COMPARISONS[symbol], Sum((("+", left), ("-", right)))


def _exact_chances(reduction: Reduction, tests: tuple[Any, ...]) -> Array:
    """Cut the line wherever a comparison changes, and add up the mass of the pieces of each outcome."""
    inner, nodes, grid = reduction.inner, reduction.nodes, reduction.grid()
    lower, upper = inner.interval(0.5)
    if not np.isfinite(upper - lower):
        raise ImproperError(NO_PROPER_POSTERIOR)
    if lower == upper:
        return _outcomes(tests, nodes, {QUANTITY: np.array([lower])})[:, 0].astype(float)
    cuts = [grid]
    for test, node in zip(tests, nodes, strict=True):
        function = _function_of(node)
        values = np.abs(function(grid))
        # A narrow stretch, as in abs(b - 5) < 1e-6, may hide where the difference comes closest to zero.
        fine = np.union1d(grid, _dips(function, grid, values))
        cuts.append(stretches(lambda at: test(function(at), 0), fine).ravel())  # noqa: B023
    edges = np.unique(np.clip(np.concatenate(cuts), grid[0], grid[-1]))
    below = inner.cdf(edges)
    below[0], below[-1] = 0.0, 1.0
    masses = np.diff(below)
    if isinstance(inner, StudentT):  # By symmetry, a far upper tail need not be lost in 1 - cdf.
        above = np.append(inner.cdf(2 * inner.loc - edges[:-1]), 0.0)
        masses = np.where(below[:-1] > 0.5, -np.diff(above), masses)
    return _outcomes(tests, nodes, {QUANTITY: edges[:-1] + np.diff(edges) / 2}) @ masses


def _dips(function: Callable[[Array], Array], grid: Array, sizes: Array) -> Array:
    """Return the turning points next to the grid points at which `sizes` has a local minimum."""
    at = 1 + np.flatnonzero((sizes[1:-1] < sizes[:-2]) & (sizes[1:-1] <= sizes[2:]))
    low, high, sign = grid[at - 1], grid[at + 1], np.sign(function(grid[at]))
    for _ in range(90):
        left, right = low + (high - low) / 3, high - (high - low) / 3
        falling = sign * function(left) > sign * function(right)
        low, high = np.where(falling, left, low), np.where(falling, high, right)
    return low


def _outcomes(tests: tuple[Any, ...], gaps: Any, values: Mapping[str, Any]) -> Array:
    """Return two rows: where every comparison holds, and where one has no value."""
    found = [_evaluate(gap, values) for gap in gaps]
    holds = np.all([test(gap, 0) for test, gap in zip(tests, found, strict=True)], axis=0)
    return np.array([holds, np.isnan(found).any(axis=0)])


def _batches(post: Posterior, draws: int, rng: Seed) -> Iterator[dict[str, Array]]:
    generator = np.random.default_rng(rng)
    for piece in pieces(draws, _CELLS_AT_ONCE // len(post.parameters)):
        sample = post.sample(piece.stop - piece.start, generator)
        yield dict(zip(post.parameters, sample.to_numpy().T, strict=True))


def _evaluate(node: Node, values: Mapping[str, Any]) -> Array:
    with np.errstate(all="ignore"):
        return np.broadcast_to(evaluator(node)(values), np.shape(next(iter(values.values()))))


def _function_of(node: Node) -> Callable[[Array], Array]:
    return lambda points: _evaluate(node, {QUANTITY: points})


def _parsed(post: Posterior, text: str) -> Node:
    return in_coefficients(post, parse_expression(text))


def _checked(text: str, draws: int) -> str:
    if not isinstance(text, str):
        raise ModelError(f"Write the expression as text, such as '1/R' or 'b > 0', not {text!r}.")
    if len(text) > LONGEST_TEXT:
        raise ModelError(f"The expression has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}.")
    if not hasattr(draws, "__index__") or not 1 <= draws <= MOST_DRAWS:
        raise BayesLsqError(f"`draws` must be a whole number from 1 to {MOST_DRAWS:,}, not {draws!r}.")
    return text


def _require_defined(text: str, share: float) -> None:
    if share > _MOST_UNDEFINED:
        raise ModelError(
            f"{text!r} has no value for {100 * share:.3g} % of the posterior, as with the root or the "
            "logarithm of a negative number. Rewrite it, for example with abs(...)."
        )
