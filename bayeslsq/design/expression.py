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
_LOOSE = OPERATIONS.keys() - {*FUNCTIONS, "**"}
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
    """A function such as "log", or an operator such as "**" or "<", applied. `OPERATIONS` lists them."""

    function: str
    arguments: tuple["Node", ...]


@dataclass(frozen=True)
class Sum:
    """Terms, each with its sign, "+" or "-". A flat list keeps long sums from nesting deeply."""

    parts: tuple[tuple[str, "Node"], ...]


@dataclass(frozen=True)
class Product:
    """Factors, each with its operator, "*" or "/"."""

    parts: tuple[tuple[str, "Node"], ...]


Node: TypeAlias = Number | Name | Call | Sum | Product
Evaluator: TypeAlias = Callable[[Mapping[str, Any]], Any]
ONE = Number(1.0)


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """Return `node` with each of its children changed."""
    match node:
        case Call(function, arguments):
            return Call(function, tuple(map(change, arguments)))
        case Sum(parts) | Product(parts):
            return type(node)(tuple((symbol, change(part)) for symbol, part in parts))
    return node


def descendants(node: Node) -> Iterator[Node]:
    """Yield `node` and everything below it, from left to right."""
    yield node
    match node:
        case Call(_, arguments):
            for argument in arguments:
                yield from descendants(argument)
        case Sum(parts) | Product(parts):
            for _, part in parts:
                yield from descendants(part)


def names_in(*nodes: Node) -> tuple[str, ...]:
    """Return the names that the nodes use, once each, in order of appearance."""
    found = (part.name for node in nodes for part in descendants(node) if isinstance(part, Name))
    return tuple(dict.fromkeys(found))


def quoted(name: str) -> str:
    """Return a name as an expression must spell it."""
    return name if name.isidentifier() and name != "pi" else f"`{name}`"


def to_text(node: Node) -> str:
    """Return an expression that parses back to the same value."""

    def operand(part: Node, *looser: object) -> str:
        kind = part.function if isinstance(part, Call) else type(part)
        return f"({to_text(part)})" if kind in looser or kind in _LOOSE else to_text(part)

    match node:
        case Number(value):
            return "pi" if value == math.pi else repr(value).removesuffix(".0")
        case Name(name):
            return quoted(name)
        case Call(function, arguments) if function in FUNCTIONS:
            return f"{function}({', '.join(map(to_text, arguments))})"
        case Call("**", (base, exponent)):
            return f"{operand(base, Sum, Product, '**')}**{operand(exponent, Sum, Product)}"
        case Call(symbol, arguments):
            return f" {symbol} ".join(operand(part, Sum, Product) for part in arguments)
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
        case Sum(parts) | Product(parts) if len(parts) > 2:  # A loop, so that a long sum cannot nest deeply.
            first = evaluator(type(node)(parts[:2]), scalar)
            rest = [(_OPERATORS[symbol], evaluator(part, scalar)) for symbol, part in parts[2:]]

            def fold(values: Mapping[str, Any]) -> Any:
                result = first(values)
                for combine, part in rest:
                    result = combine(result, part(values))
                return result

            return fold
    apply, operands = _operation(node, scalar)
    match [evaluator(operand, scalar) for operand in operands]:
        case [only]:
            return lambda values: apply(only(values))
        case [left, right]:
            return lambda values: apply(left(values), right(values))
        case several:
            return lambda values: apply(*[each(values) for each in several])


def _operation(node: Call | Sum | Product, scalar: bool) -> tuple[Callable[..., Any], tuple[Node, ...]]:
    """Return what a call or a short sum or product applies, and to what."""
    if not isinstance(node, Call):
        (symbol, first), *rest = node.parts
        if rest:
            left = type(node)(node.parts[:1]) if symbol in "-/" else first
            return _OPERATORS[rest[0][0]], (left, rest[0][1])
        return {"-": operator.neg, "/": lambda value: 1 / value}.get(symbol, lambda value: value), (first,)
    symbol, operands = node.function, node.arguments
    if symbol in COMPARISONS and not names_in(operands[0]):
        symbol, operands = symbol.translate(_MIRRORED), operands[::-1]
    is_against_constant = symbol in COMPARISONS and not names_in(operands[1])
    if is_against_constant and math.isfinite(number := constant_value(operands[1])):
        holds = against(COMPARISONS[symbol], number)  # It takes in the constant side.
        return (lambda value: float(holds(value))) if scalar else holds, operands[:1]
    return OPERATIONS[symbol].on_floats if scalar else OPERATIONS[symbol].on_arrays, operands


def constant_value(node: Node) -> float:
    """Return the value of an expression that holds no name. It is NaN or infinite if there is none."""
    with np.errstate(all="ignore"):
        return float(evaluator(node)({}))
