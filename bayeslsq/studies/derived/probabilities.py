"""The probability of a condition on the parameters."""

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.design.expression import (
    Node,
    Sum,
)
from bayeslsq.errors import ImproperError, ModelError, require_kind
from bayeslsq.inference.arguments import Seed
from bayeslsq.inference.marginals import NO_PROPER_POSTERIOR, Marginal, StudentT
from bayeslsq.kernels import Array
from bayeslsq.posterior import Posterior
from bayeslsq.studies.crossings import stretches
from bayeslsq.studies.derived.expressions import (
    check_request,
    draws_in_batches,
    evaluate,
    parse,
    require_defined,
)
from bayeslsq.studies.derived.reduction import QUANTITY, Reduction, function_of, reduce

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS |= {"≤": operator.le, "≥": operator.ge}
_OUTSIDE_BACKTICKS = "(?=[^`]*(?:`[^`]*`[^`]*)*$)"


class _Comparison(NamedTuple):
    """The statement ``compare(gap, 0)``, where `gap` is the left side less the right."""

    compare: Callable[[Array, float], Array]
    gap: Node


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
    check_request(condition, draws)
    comparisons = list(_comparisons(post, condition))
    if reduction := reduce(post, [comparison.gap for comparison in comparisons]):
        reduced = [old._replace(gap=gap) for old, gap in zip(comparisons, reduction.nodes, strict=True)]
        chance, undefined = _exact_chances(reduced, reduction)
    else:
        counts = [_outcomes(comparisons, batch).sum(axis=1) for batch in draws_in_batches(post, draws, rng)]
        chance, undefined = np.sum(counts, axis=0) / draws
    require_defined(condition, undefined)
    return float(min(chance / (1 - undefined), 1.0))


def _comparisons(post: Posterior, condition: str) -> Iterator[_Comparison]:
    for clause in re.split(r"\band\b" + _OUTSIDE_BACKTICKS, condition):
        parts = re.split("([<>]=?|[≤≥])" + _OUTSIDE_BACKTICKS, clause)
        if len(parts) < 3:
            raise ModelError(
                f"{clause.strip()!r} is not a comparison. Write one with <, <=, > or >=, such as "
                "'abs(b) < 0.1' or '4 < R < 6 and b > 0'."
            )
        sides = [parse(post, part) for part in parts[::2]]
        for symbol, (left, right) in zip(parts[1::2], itertools.pairwise(sides), strict=True):
            yield _Comparison(_OPERATORS[symbol], Sum((("+", left), ("-", right))))


def _outcomes(comparisons: Sequence[_Comparison], values: Mapping[str, Any]) -> Array:
    """Return two rows: where every comparison holds, and where one has no value."""
    gaps = [evaluate(comparison.gap, values) for comparison in comparisons]
    holds = [comparison.compare(gap, 0) for comparison, gap in zip(comparisons, gaps, strict=True)]
    return np.array([np.all(holds, axis=0), np.isnan(gaps).any(axis=0)])


def _exact_chances(comparisons: Sequence[_Comparison], reduction: Reduction) -> Array:
    """Cut the line wherever a comparison changes, and add up the mass of the pieces of each outcome."""
    inner, grid = reduction.inner, reduction.grid()
    lower, upper = inner.interval(0.5)
    if not np.isfinite(upper - lower):
        raise ImproperError(NO_PROPER_POSTERIOR)
    if lower == upper:
        return _outcomes(comparisons, {QUANTITY: np.array([lower])})[:, 0].astype(float)
    cuts = np.concatenate([grid, *(_changes(comparison, grid) for comparison in comparisons)])
    edges = np.unique(np.clip(cuts, grid[0], grid[-1]))
    return _outcomes(comparisons, {QUANTITY: edges[:-1] + np.diff(edges) / 2}) @ _masses(inner, edges)


def _changes(comparison: _Comparison, grid: Array) -> Array:
    """Return the points at which a comparison starts or stops holding."""
    gap = function_of(comparison.gap)
    # A narrow stretch, as in abs(b - 5) < 1e-6, may hide where the gap comes closest to zero.
    finer = np.union1d(grid, _dips(gap, grid))
    return stretches(lambda at: comparison.compare(gap(at), 0), finer).ravel()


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
    below = marginal.cdf(edges)
    below[0], below[-1] = 0.0, 1.0
    if not isinstance(marginal, StudentT):
        return np.diff(below)
    # By symmetry, a far upper tail need not be lost in 1 - cdf.
    above = np.append(marginal.cdf(2 * marginal.loc - edges[:-1]), 0.0)
    return np.where(below[:-1] > 0.5, -np.diff(above), np.diff(below))
