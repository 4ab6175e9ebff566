"""Show from the form of an expression that it has a mean and an sd, which draws alone never can."""

import math
from collections import Counter
from collections.abc import Callable

from bayeslsq.design.expression import Call, Name, Node, Number, Product, Sum, names_in
from bayeslsq.design.functions import COMPARISONS, LOG_RATES

_BOUNDED = {"sin", "cos", "tanh", "atan", "arctan", "sign", "&", "|", *COMPARISONS}


def finite_order(node: Node, tail: Callable[[str], float], sds: frozenset[str]) -> float:
    """Return an order below which the moments are sure to exist. Zero shows nothing.

    `tail` gives that order for a parameter, and `sds` names those that are positive.
    """

    def order(node: Node) -> float:
        match node:
            case _ if not names_in(node):
                return math.inf
            case Name(name):
                return tail(name)
            case Sum(parts):
                return min(order(part) for _, part in parts)
            case Product(parts):
                above = [part for symbol, part in parts if symbol == "*" and names_in(part)]
                below = [part for symbol, part in parts if symbol == "/" and names_in(part)]
                if below:
                    return math.inf if len(above) == len(below) == 1 and is_share(*above, *below) else 0.0
                orders = [order(part) for part in above]  # Hölder's inequality.
                return min(orders) and 1 / max(sum(1 / own for own in orders), 1e-300)
            case Call("**" | "power", (base, Number(power))) if power > 0:
                return order(base) / power
            case Call("sqrt" | "square" | "abs" | "hypot" as function, parts):
                return min(map(order, parts)) * {"sqrt": 2.0, "square": 0.5}.get(function, 1.0)
            case Call(function, (Name(name),)) if function in LOG_RATES and name in sds:
                return math.inf  # Both tails of an sd fall as a power or faster.
        return math.inf if isinstance(node, Call) and node.function in _BOUNDED else 0.0

    def is_share(part: Node, whole: Node) -> bool:
        """Tell whether `part` is some of the terms of `whole`, none of which can be negative."""
        return Counter(_terms(part)) <= Counter(_terms(whole)) and all(map(is_positive, _terms(whole)))

    def is_positive(node: Node) -> bool:
        match node:
            case Name(name):
                return name in sds
            case Number(value):
                return value >= 0
            case Product(parts):
                return all(is_positive(part) for _, part in parts)
            case Call("**" | "power", (base, Number(power))):
                return power % 2 == 0 or is_positive(base)
        return isinstance(node, Call) and node.function in ("square", "abs", "sqrt", "exp")

    return order(node)


def _terms(node: Node) -> list[Node]:
    if isinstance(node, Sum) and all(sign == "+" for sign, _ in node.parts):
        return [term for _, part in node.parts for term in _terms(part)]
    return [node]
