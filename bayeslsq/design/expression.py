"""The tree under every equation, formula, weight and derived quantity: print it and evaluate it.

Nothing is handed to `eval`. `parser` makes a tree from text, and `functions` lists what it can apply.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bayeslsq.design.functions import COMPARISONS, FUNCTIONS, OPERATIONS, against

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_MIRRORED = str.maketrans("<>", "><")


@dataclass(frozen=True)
class Number:
    """A constant."""

    value: float


@dataclass(frozen=True)
class Name:
    """A column or a parameter."""

    name: str


@dataclass(frozen=True)
class Call:
    """A function such as "log", or an operator such as "<", applied. `OPERATIONS` lists them."""

    function: str
    arguments: tuple["Node", ...]


@dataclass(frozen=True)
class Power:
    """``base ** exponent``."""

    base: "Node"
    exponent: "Node"


@dataclass(frozen=True)
class Sum:
    """Terms, each with its sign, "+" or "-". A flat list keeps long sums from nesting deeply."""

    parts: tuple[tuple[str, "Node"], ...]


@dataclass(frozen=True)
class Product:
    """Factors, each with its operator, "*" or "/"."""

    parts: tuple[tuple[str, "Node"], ...]


Node: TypeAlias = Number | Name | Call | Power | Sum | Product
Evaluator: TypeAlias = Callable[[Mapping[str, Any]], Any]
ONE = Number(1.0)


def children(node: Node) -> list[Node]:
    """Return the nodes directly below `node`."""
    match node:
        case Call(_, arguments):
            return list(arguments)
        case Power(base, exponent):
            return [base, exponent]
        case Sum(parts) | Product(parts):
            return [part for _, part in parts]
    return []


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """Return `node` with each of its children changed."""
    match node:
        case Call(function, arguments):
            return Call(function, tuple(map(change, arguments)))
        case Power(base, exponent):
            return Power(change(base), change(exponent))
        case Sum(parts) | Product(parts):
            return type(node)(tuple((symbol, change(part)) for symbol, part in parts))
    return node


def descendants(node: Node) -> Iterator[Node]:
    """Yield `node` and everything below it, from left to right."""
    yield node
    for child in children(node):
        yield from descendants(child)


def names_in(*nodes: Node) -> tuple[str, ...]:
    """Return the names that the nodes use, once each, in order of appearance."""
    found = (part.name for node in nodes for part in descendants(node) if isinstance(part, Name))
    return tuple(dict.fromkeys(found))


def quoted(name: str) -> str:
    """Return a name as an expression must spell it."""
    return name if name.isidentifier() and name != "pi" else f"`{name}`"


def to_text(node: Node) -> str:
    """Return an expression that parses back to the same value."""

    def operand(part: Node, *looser: type) -> str:
        is_operator = isinstance(part, Call) and part.function not in FUNCTIONS
        return f"({to_text(part)})" if is_operator or isinstance(part, looser) else to_text(part)

    match node:
        case Number(value):
            return "pi" if value == math.pi else repr(value).removesuffix(".0")
        case Name(name):
            return quoted(name)
        case Call(function, arguments) if function in FUNCTIONS:
            return f"{function}({', '.join(map(to_text, arguments))})"
        case Call(symbol, arguments):
            return f" {symbol} ".join(operand(part, Sum, Product) for part in arguments)
        case Power(base, exponent):
            return f"{operand(base, Sum, Product, Power)}**{operand(exponent, Sum, Product)}"
        case Sum(parts):
            text = "".join(f" {sign} {operand(part, Sum)}" for sign, part in parts)
            return text[3:] if parts[0][0] == "+" else "-" + text[3:]
        case Product(parts):
            text = "".join(f"{symbol}{operand(part, Sum, Product)}" for symbol, part in parts)
            return text[1:] if parts[0][0] == "*" else "1" + text


def evaluator(node: Node, scalar: bool = False) -> Evaluator:
    """Return a function from a mapping of names to the value of `node`.

    For arrays it gives NaN or infinity where there is no value. With `scalar` it takes floats, and
    raises `ArithmeticError` or `ValueError` there.
    """
    match node:
        case Number(value):
            constant = value if scalar else np.float64(value)
            return lambda _: constant
        case Name(name):
            return operator.itemgetter(name)
        case Call() | Sum((("-", _),)):
            apply, operands = _operation(node, scalar)
            inner, *others = (evaluator(operand, scalar) for operand in operands)
            if others:
                return lambda values: apply(inner(values), *[other(values) for other in others])
            return lambda values: apply(inner(values))
        case Power(base, exponent):
            power = math.pow if scalar else operator.pow
            lower, upper = evaluator(base, scalar), evaluator(exponent, scalar)
            return lambda values: power(lower(values), upper(values))
        case Sum(parts) | Product(parts):
            if parts[0][0] in "-/":
                parts = (("+", Number(0.0)) if isinstance(node, Sum) else ("*", ONE), *parts)
            first = evaluator(parts[0][1], scalar)
            rest = [(_OPERATORS[symbol], evaluator(part, scalar)) for symbol, part in parts[1:]]

            def fold(values: Mapping[str, Any]) -> Any:
                result = first(values)
                for combine, part in rest:
                    result = combine(result, part(values))
                return result

            return fold if rest else first


def _operation(node: Node, scalar: bool) -> tuple[Callable[..., Any], list[Node]]:
    """Return what a call or a minus sign applies, and to what. A comparison takes in its constant side."""
    if not isinstance(node, Call):
        return operator.neg, children(node)
    operands = list(node.arguments)
    if (test := COMPARISONS.get(node.function)) and sum(not names_in(side) for side in operands) == 1:
        if not names_in(operands[0]):
            test, operands = COMPARISONS[node.function.translate(_MIRRORED)], operands[::-1]
        if math.isfinite(number := constant_value(operands[1])):
            holds = against(test, number)
            return (lambda value: float(holds(value))) if scalar else holds, operands[:1]
    function = OPERATIONS[node.function]
    return function.on_floats if scalar else function.on_arrays, children(node)


def constant_value(node: Node) -> float:
    """Return the value of an expression that holds no name. It is NaN or infinite if there is none."""
    with np.errstate(all="ignore"):
        return float(evaluator(node)({}))
