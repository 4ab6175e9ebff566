"""Arithmetic expressions as trees: print them, list their names and evaluate them, without `eval`."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

#: Each function for arrays, and for lone floats, where `math` is ten times quicker.
FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "abs": (np.abs, abs),
    "sqrt": (np.sqrt, math.sqrt),
    "exp": (np.exp, math.exp),
    "expm1": (np.expm1, math.expm1),
    "log": (np.log, math.log),
    "ln": (np.log, math.log),
    "log10": (np.log10, math.log10),
    "log2": (np.log2, math.log2),
    "log1p": (np.log1p, math.log1p),
    "sin": (np.sin, math.sin),
    "cos": (np.cos, math.cos),
    "tan": (np.tan, math.tan),
    "asin": (np.arcsin, math.asin),
    "acos": (np.arccos, math.acos),
    "atan": (np.arctan, math.atan),
    "sinh": (np.sinh, math.sinh),
    "cosh": (np.cosh, math.cosh),
    "tanh": (np.tanh, math.tanh),
}
#: The natural log of each logarithm's base.
LOG_RATES = {"log": 1.0, "ln": 1.0, "log10": math.log(10), "log2": math.log(2)}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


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
    """One of `FUNCTIONS`, applied."""

    function: str
    argument: "Node"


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
        case Call(_, argument):
            return [argument]
        case Power(base, exponent):
            return [base, exponent]
        case Sum(parts) | Product(parts):
            return [part for _, part in parts]
    return []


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
        return f"({to_text(part)})" if isinstance(part, looser) else to_text(part)

    match node:
        case Number(value):
            return "pi" if value == math.pi else repr(value).removesuffix(".0")
        case Name(name):
            return quoted(name)
        case Call(function, argument):
            return f"{function}({to_text(argument)})"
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
        case Call(function, argument):
            apply, inner = FUNCTIONS[function][scalar], evaluator(argument, scalar)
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
