"""Find the one quantity, if there is one, through which some expressions depend on the parameters."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslsq.design.expression import (
    Name,
    Node,
    Number,
    Sum,
    evaluator,
    names_in,
    to_text,
)
from bayeslsq.design.linearity import NotLinear, split_linear
from bayeslsq.errors import ModelError
from bayeslsq.inference.marginals import Linear, Marginal
from bayeslsq.kernels import Array
from bayeslsq.posterior import Posterior
from bayeslsq.prediction import require_determined
from bayeslsq.studies.crossings import EVERY_SCALE, around
from bayeslsq.studies.derived.expressions import evaluate, rebuilt, scaled

#: What a reduced expression calls its one quantity. No parameter can be spelt so.
QUANTITY = "`"


class Reduction(NamedTuple):
    """Expressions rewritten in `QUANTITY` alone, whose distribution is `inner`."""

    inner: Marginal
    nodes: list[Node]

    def grid(self) -> Array:
        """Return rising points that cover the support of `inner`, most closely where its mass is."""
        lower, upper = self.inner.interval(0.5)
        points = np.union1d(EVERY_SCALE, around(self.inner.median(), upper - lower))
        return points if isinstance(self.inner, Linear) else points[points > 0]


def function_of(node: Node) -> Callable[[Array], Array]:
    """Return a reduced expression as a function of its one quantity."""
    return lambda points: evaluate(node, {QUANTITY: points})


def linear_marginal(post: Posterior, node: Node) -> Linear | None:
    """Return the distribution of an expression that is linear in the coefficients, and else None."""
    form = _linear_form(post, node)
    return form and _combine(post, *form)


def reduce(post: Posterior, nodes: list[Node]) -> Reduction | None:
    """Rewrite expressions in one linear combination or in sigma, or return None if they need more."""
    used = names_in(*nodes)
    if len(used) == 1 and used[0] not in post.model.names:
        # A posterior from PyMC may hold the noise under any name, or as a logarithm of either sign.
        noise = post[used[0]]
        return Reduction(noise, [_renamed(node) for node in nodes]) if noise.ppf(0.0) >= 0 else None
    directions: list[Array] = []

    def rewrite(node: Node) -> Node:
        form = _linear_form(post, node)
        if form is None:
            return rebuilt(node, rewrite)
        weights, offset = form
        if not weights.any():
            return Number(offset)
        leading = weights[np.flatnonzero(weights)[0]]
        directions.append(weights / leading)
        return Sum((("+", scaled(leading, Name(QUANTITY))), ("+", Number(offset))))

    rewritten = [rewrite(node) for node in nodes]
    first = directions[0] if directions else np.zeros(len(post.model.names))
    are_parallel = all(np.allclose(other, first, rtol=1e-14, atol=0) for other in directions[1:])
    if not are_parallel or set(names_in(*rewritten)) - {QUANTITY}:
        return None
    return Reduction(_combine(post, first, 0.0), rewritten)


def _linear_form(post: Posterior, node: Node) -> tuple[Array, float] | None:
    """Return the weight of each coefficient and the constant, if the expression is linear in them."""
    names, used = post.model.names, names_in(node)
    if not set(used) <= set(names):
        return None
    try:
        terms = split_linear(node, {Name(name): name for name in used})
    except NotLinear:
        return None
    with np.errstate(all="ignore"):
        values = {name: float(evaluator(term)({})) for name, term in terms.items()}
    if not all(map(math.isfinite, values.values())):
        raise ModelError(
            f"{to_text(node)!r} has no finite value. Check it for a division by zero or the like."
        )
    return np.array([values.get(name, 0.0) for name in names]), values.get(None, 0.0)


def _combine(post: Posterior, weights: Array, offset: float) -> Linear:
    require_determined(post, weights)
    return post.solution.combine(weights, offset)


def _renamed(node: Node) -> Node:
    return Name(QUANTITY) if isinstance(node, Name) else rebuilt(node, _renamed)
