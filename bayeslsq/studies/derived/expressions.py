"""Expressions of the parameters: check them, and evaluate them at points or at draws."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from bayeslsq.design.expression import LOG_RATES, Call, Name, Node, Number, Power, Product, Sum, evaluator
from bayeslsq.design.parser import parse_expression
from bayeslsq.errors import BayesLsqError, ModelError, listing, suggestion
from bayeslsq.inference.arguments import Seed, random_generator
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces
from bayeslsq.posterior import Posterior

_MOST_DRAWS = 100_000_000
_LONGEST_TEXT = 10_000
_CELLS_AT_ONCE = 2_000_000
#: The share of the posterior at which an expression may have no value. It is left out.
_MOST_UNDEFINED = 0.001


def check_request(text: str, draws: int) -> None:
    """Refuse what is not text, and a text or a number of draws that would take too long."""
    if not isinstance(text, str):
        raise ModelError(f"Write the expression as text, such as '1/R' or 'b > 0', not {text!r}.")
    if len(text) > _LONGEST_TEXT:
        raise ModelError(f"The expression has {len(text):,} characters, and the limit is {_LONGEST_TEXT:,}.")
    if not hasattr(draws, "__index__") or not 1 <= draws <= _MOST_DRAWS:
        raise BayesLsqError(f"`draws` must be a whole number from 1 to {_MOST_DRAWS:,}, not {draws!r}.")


def parse(post: Posterior, text: str) -> Node:
    """Return an expression in which the only names are coefficients and an unknown sigma."""
    return _in_coefficients(post, parse_expression(text))


def evaluate(node: Node, values: Mapping[str, Any]) -> Array:
    """Return an expression at each of some points, with NaN where it has no value."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(evaluator(node)(values), np.shape(next(iter(values.values()))))


def draws_in_batches(post: Posterior, draws: int, rng: Seed) -> Iterator[dict[str, Array]]:
    """Yield joint draws of the parameters, a few at a time to bound the memory."""
    generator = random_generator(rng)
    for piece in pieces(draws, _CELLS_AT_ONCE // len(post.parameters)):
        sample = post.sample(piece.stop - piece.start, generator)
        yield dict(zip(post.parameters, sample.to_numpy().T, strict=True))


def require_defined(text: str, share: float) -> None:
    """Refuse an expression if the `share` of the posterior at which it has no value is not tiny."""
    if share > _MOST_UNDEFINED:
        raise ModelError(
            f"{text!r} has no value for {100 * share:.3g} % of the posterior, as with the root or the "
            "logarithm of a negative number. Rewrite it, for example with abs(...)."
        )


def scaled(factor: float, node: Node) -> Node:
    """Return `node` times a number."""
    return Product((("*", Number(float(factor))), ("*", node)))


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """Return `node` with each of its children changed."""
    match node:
        case Call(function, argument):
            return Call(function, change(argument))
        case Power(base, exponent):
            return Power(change(base), change(exponent))
        case Sum(parts) | Product(parts):
            return type(node)(tuple((symbol, change(part)) for symbol, part in parts))
    return node


def _in_coefficients(post: Posterior, node: Node) -> Node:
    design = post.model.reader.design
    match node:
        case Call(function, Name(name)) if function in LOG_RATES and name in design.antilogs:
            coefficient, rate = design.antilogs[name]
            return scaled(rate / LOG_RATES[function], Name(coefficient))
        case Name(name) if name in design.antilogs:
            coefficient, rate = design.antilogs[name]
            return Call("exp", scaled(rate, Name(coefficient)))
        case Name("sigma") if "sigma" not in post.parameters and post.model.reader.noise.is_known:
            return Number(post["sigma"].median())
        case Name(name) if name not in post.parameters:
            known = post.parameters
            raise ModelError(
                f"There is no parameter {name!r}, only {listing(known)}.{suggestion(name, known)} Put "
                "backticks around a name that holds brackets or spaces."
            )
    return rebuilt(node, lambda child: _in_coefficients(post, child))
