"""Find the one quantity, if there is one, through which some expressions depend on the parameters."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslsq.design.expression import (
    LOG_RATES,
    Call,
    Name,
    Node,
    Number,
    Power,
    Product,
    Sum,
    evaluator,
    names_in,
    to_text,
)
from bayeslsq.design.linearity import NotLinear, split_linear
from bayeslsq.errors import ModelError, NotIdentifiedError, listing, suggestion
from bayeslsq.inference.marginals import Linear, Marginal
from bayeslsq.kernels import Array
from bayeslsq.kernels.rank import is_determined
from bayeslsq.posterior import Posterior
from bayeslsq.studies.crossings import EVERY_SCALE, around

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


def in_coefficients(post: Posterior, node: Node) -> Node:
    """Check the names in an expression, and leave none but coefficients and an unknown sigma."""
    design = post.model.reader.design
    match node:
        case Call(function, Name(name)) if function in LOG_RATES and name in design.antilogs:
            coefficient, rate = design.antilogs[name]
            return _scaled(rate / LOG_RATES[function], Name(coefficient))
        case Name(name) if name in design.antilogs:
            coefficient, rate = design.antilogs[name]
            return Call("exp", _scaled(rate, Name(coefficient)))
        case Name("sigma") if "sigma" not in post.parameters and post.model.reader.noise.is_known:
            return Number(post["sigma"].median())
        case Name(name) if name not in post.parameters:
            known = post.parameters
            raise ModelError(
                f"There is no parameter {name!r}, only {listing(known)}.{suggestion(name, known)} Put "
                "backticks around a name that holds brackets or spaces."
            )
    return _rebuilt(node, lambda child: in_coefficients(post, child))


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
            return _rebuilt(node, rewrite)
        weights, offset = form
        if not weights.any():
            return Number(offset)
        directions.append(weights / (leading := weights[np.flatnonzero(weights)[0]]))
        return Sum((("+", _scaled(leading, Name(QUANTITY))), ("+", Number(offset))))

    rewritten = [rewrite(node) for node in nodes]
    first = directions[0] if directions else np.zeros(len(post.model.names))
    if set(names_in(*rewritten)) - {QUANTITY} or not np.allclose(directions or first, first, 1e-14, 0):
        return None
    return Reduction(_combine(post, first, 0.0), rewritten)


def _linear_form(post: Posterior, node: Node) -> tuple[Array, float] | None:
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
    nulls = post.solution.nulls
    if len(nulls) and not is_determined(weights, nulls, post.effective_n):
        raise NotIdentifiedError(np.array(post.model.names, dtype=object)[nulls.any(axis=0)])
    return post.solution.combine(weights, offset)


def _renamed(node: Node) -> Node:
    return Name(QUANTITY) if isinstance(node, Name) else _rebuilt(node, _renamed)


def _scaled(factor: float, node: Node) -> Node:
    return Product((("*", Number(float(factor))), ("*", node)))


def _rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """Return `node` with each of its children changed."""
    match node:
        case Call(function, argument):
            return Call(function, change(argument))
        case Power(base, exponent):
            return Power(change(base), change(exponent))
        case Sum(parts) | Product(parts):
            return type(node)(tuple((symbol, change(part)) for symbol, part in parts))
    return node
