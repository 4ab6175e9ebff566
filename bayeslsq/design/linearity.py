"""Split an expression into what multiplies each parameter, or show that it is not linear."""

from collections.abc import Mapping

from bayeslsq.design.expression import (
    ONE,
    Call,
    Name,
    Node,
    Number,
    Product,
    Sum,
    descendants,
    rebuilt,
    to_text,
)


class NotLinear(Exception):
    """An expression is not linear in `parameter`, because of the part `culprit`."""

    def __init__(self, parameter: str, culprit: Node) -> None:
        self.parameter, self.culprit = parameter, culprit


def split_linear(node: Node, parameters: Mapping[Node, str]) -> dict[str | None, Node]:
    """Return the factor of each parameter in `node` and, under None, the terms that have none.

    `parameters` names the sub-expressions that stand for parameters, such as ``b`` or ``log(a)``.
    """
    if isinstance(node, Name | Call) and node in parameters:
        return {parameters[node]: ONE}
    if isinstance(node, Sum):
        terms: dict[str | None, list[tuple[str, Node]]] = {}
        for sign, part in node.parts:
            for name, factor in split_linear(part, parameters).items():
                terms.setdefault(name, []).append((sign, factor))
        return {name: _joined(Sum, tuple(parts)) for name, parts in terms.items()}
    if isinstance(node, Product):
        return _split_product(node, parameters)
    match node:
        case Call("where", (condition, *branches)) if not _first_parameter(condition, parameters):
            # Each branch must be linear. A parameter that one lacks has the factor 0 there.
            first, second = (split_linear(branch, parameters) for branch in branches)
            return {
                name: Call("where", (condition, first.get(name, Number(0.0)), second.get(name, Number(0.0))))
                for name in first | second
            }
    if inside := _first_parameter(node, parameters):
        raise NotLinear(inside, node)
    return {None: node}


def log_form(left: Node, right: Node, parameters: Mapping[Node, str]) -> tuple[str, list[str]] | None:
    """Return the logarithm of a product equation and its parameters, if taking logs makes it linear."""
    terms: list[tuple[str, Node]] = []
    logged = dict(parameters)

    def take_log(node: Node) -> Node:
        if isinstance(node, Name) and node in logged:
            logged[Call("log", (node,))] = f"log({logged.pop(node)})"
        return Call("log", (node,))

    for symbol, factor in right.parts if isinstance(right, Product) else (("*", right),):
        match factor:
            case Call("exp", (term,)):
                pass
            case Call("**" | "power", (base, exponent)):
                term = Product((("*", exponent), ("*", take_log(base))))
            case _:
                term = take_log(factor)
        terms.append(("+" if symbol == "*" else "-", term))
    try:
        names = split_linear(Sum(tuple(terms)), logged)
    except NotLinear:
        return None
    return f"log({to_text(left)}) = {to_text(Sum(tuple(terms)))}", [name for name in names if name]


def without_divisors(node: Node, inverses: Mapping[Node, Node]) -> Node:
    """Return `node` with each division by a key of `inverses` turned into a product with its value."""
    if isinstance(node, Product):
        divisors = {("/", divisor): ("*", inverse) for divisor, inverse in inverses.items()}
        node = Product(tuple(divisors.get(part, part) for part in node.parts))
    return rebuilt(node, lambda child: without_divisors(child, inverses))


def _split_product(node: Product, parameters: Mapping[Node, str]) -> dict[str | None, Node]:
    holders = [
        (position, name)
        for position, (_, part) in enumerate(node.parts)
        if (name := _first_parameter(part, parameters))
    ]
    if not holders:
        return {None: node}
    position, name = holders[-1]
    symbol, holder = node.parts[position]
    if len(holders) > 1 or symbol == "/":
        raise NotLinear(name, node)
    others = node.parts[:position] + node.parts[position + 1 :]
    return {
        name: _joined(Product, others if factor == ONE else (("*", factor), *others))
        for name, factor in split_linear(holder, parameters).items()
    }


def _first_parameter(node: Node, parameters: Mapping[Node, str]) -> str | None:
    candidates = (part for part in descendants(node) if isinstance(part, Name | Call))
    return next((parameters[part] for part in candidates if part in parameters), None)


def _joined(kind: type[Sum | Product], parts: tuple[tuple[str, Node], ...]) -> Node:
    return parts[0][1] if len(parts) == 1 and parts[0][0] in "+*" else kind(parts)
