"""Check the factors of a formula against a list of what is allowed, and turn them into functions.

Python's parser reads each factor, but nothing is handed to `eval`.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bayeslsq.design import expression
from bayeslsq.design.formula.comparisons import COMPARISONS, Quoted, against, compare, truths
from bayeslsq.design.formula.splines import SPLINES
from bayeslsq.design.formula.text import FormulaText
from bayeslsq.design.formula.transforms import SIMPLE_TRANSFORMS, Transform
from bayeslsq.errors import suggestion

TRANSFORMS = SIMPLE_TRANSFORMS | SPLINES
_UNARY: dict[str, Callable[..., Any]] = {name: pair[0] for name, pair in expression.FUNCTIONS.items()} | {
    name: getattr(np, name)
    for name in ("arcsin", "arccos", "arctan", "ceil", "exp2", "floor", "sign", "square")
}
_BINARY = {"maximum": np.maximum, "minimum": np.minimum, "power": np.power}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    # Truth values are 0 and 1 here, and NaN must carry through.
    ast.BitAnd: lambda left, right: np.abs(np.sign(left * right)),
    ast.BitOr: lambda left, right: np.sign(np.abs(left) + np.abs(right)),
}
_FUNCTIONS = ("I", "C", "Q", "offset", *TRANSFORMS, *_UNARY, *_BINARY)


class Value(NamedTuple):
    """A compiled expression, the `columns` that it reads, and the transforms whose constants it `needs`."""

    #: Takes the columns, or one row's scalars, and the constants that each transform has learnt.
    evaluate: Callable[[Mapping[str, Any], Mapping[str, Any]], Any]
    columns: tuple[str, ...] = ()
    needs: frozenset[str] = frozenset()

    def then(self, function: Callable[[Any], Any]) -> "Value":
        """Return a function of this value."""
        inner = self.evaluate
        return self._replace(evaluate=lambda columns, constants: function(inner(columns, constants)))


class Compiler:
    """Turns the syntax trees of one formula into values, and notes what they use.

    Attributes
    ----------
    numbers : set of str
        The columns that are used in arithmetic.
    quoted : list of Quoted
        The text that columns are tested against.
    learners : dict
        Each transform that has constants to learn, and its argument, by label.
    has_bare_pi : bool
        Whether `pi` has been read as the number.
    """

    def __init__(self, text: FormulaText) -> None:
        self._text, self.has_bare_pi = text, False
        self.numbers: set[str] = set()
        self.quoted: list[Quoted] = []
        self.learners: dict[str, tuple[Transform, Value]] = {}

    def column(self, node: ast.expr) -> str | None:
        """Return the column that `node` names, if that is all that it is."""
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                return name
            case ast.Name(name) if name != "pi":
                return self._text.column(name)
            case ast.Attribute(base, name) if (head := self.column(base)) and head not in ("np", "numpy"):
                return f"{head}.{self._text.column(name)}"
        return None

    def value(self, node: ast.expr) -> Value:
        """Return arithmetic on columns as a function."""
        if (name := self.column(node)) is not None:
            self.numbers.add(name)
            return lookup(name)
        function = function_name(node)
        match node:
            case ast.Constant(int(number) | float(number)):
                return self._constant(node, np.float64(number) if abs(number) < 1e308 else np.inf)
            case ast.Name("pi") | ast.Attribute(ast.Name("np" | "numpy"), "pi"):
                self.has_bare_pi |= isinstance(node, ast.Name)
                return self._constant(node, np.float64(math.pi))
            case ast.BinOp(left, symbol, right) if type(symbol) in _OPERATORS:
                return self._applied(node, _OPERATORS[type(symbol)], left, right)
            case ast.UnaryOp(symbol, operand) if type(symbol) in _OPERATORS:
                return self._applied(node, _OPERATORS[type(symbol)], operand)
            case ast.Compare(left, [test], [ast.Constant(str(text))]) if type(test) in COMPARISONS:
                return self._compared_with_text(node, COMPARISONS[type(test)], left, text)
            case ast.Compare(left, [test], [right]) if type(test) in COMPARISONS:
                return self._compared(COMPARISONS[type(test)], left, right)
            case ast.Call(_, [argument], []) if function == "I":
                return self.value(argument)
            case ast.Call(_, [argument], []) if function in _UNARY:
                return self._applied(node, _UNARY[function], argument)
            case ast.Call(_, [first, second], []) if function in _BINARY:
                return self._applied(node, _BINARY[function], first, second)
            case ast.Call(_, [_, *_]) if function in TRANSFORMS:
                transform, value = self.transform(node)
                if transform.fields is None:
                    return value
        self.refuse(node)

    def labels(self, node: ast.expr) -> Value:
        """Return a value that is to be read as labels."""
        if (name := self.column(node)) is not None:
            return lookup(name)
        value = self.value(node)
        return value.then(truths) if isinstance(node, ast.Compare) else value

    def transform(self, node: ast.Call) -> tuple[Transform, Value]:
        """Return the one of `TRANSFORMS` that `node` calls, and its result."""
        label, argument = self._text.label(node), self.value(node.args[0])
        self.require_column(node, argument)
        transform = self.called(node, functools.partial(TRANSFORMS[function_name(node)], label), skip=1)
        if transform.shapes:
            self.learners[label] = transform, argument

        def evaluate(columns: Mapping[str, Any], constants: Mapping[str, Any]) -> Any:
            return transform.apply(argument.evaluate(columns, constants), constants.get(label, {}))

        needs = argument.needs | {label} if transform.shapes else argument.needs
        return transform, Value(evaluate, argument.columns, needs)

    def called(self, node: ast.Call, function: Callable[..., Any], skip: int = 0) -> Any:
        """Call one of our own functions with the literal arguments of `node`."""
        arguments = [self.literal(argument) for argument in node.args[skip:]]
        keywords = {str(keyword.arg): self.literal(keyword.value) for keyword in node.keywords}
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            self.refuse(node, f"its arguments do not fit ({str(error).partition(') ')[2] or error})")

    def literal(self, node: ast.expr) -> Any:
        """Return an option: text, a number, arithmetic on numbers, or a list of those."""
        match node:
            case ast.Constant(str() | int() | None as constant):
                return constant
            case ast.List(items) | ast.Tuple(items):
                return [self.literal(item) for item in items]
        value = self.value(node)
        if value.columns:
            self.refuse(node, "an option must be written out, as a number, a quoted string or a list")
        return float(value.evaluate({}, {}))

    def require_column(self, node: ast.expr, value: Value) -> None:
        """Refuse a value that is the same in every row."""
        if not value.columns:
            self.refuse(node, "it reads no column")

    def refuse(self, node: ast.expr, reason: str = "") -> NoReturn:
        """Raise an error about part of a factor."""
        function = function_name(node)
        if not reason and isinstance(node, ast.Call) and function not in _FUNCTIONS:
            name = self._text.label(node.func)
            reason = (
                f"the functions are {', '.join(_FUNCTIONS)}.{suggestion(name, _FUNCTIONS)} Put backticks "
                "around a column name that holds brackets"
            )
        elif not reason:
            reason = (
                "inside a function use numbers, columns, arithmetic, comparisons and functions of them. "
                "C, offset, poly and splines must stand alone, and each function needs its own arguments"
            )
        self._text.refuse(f"{self._text.label(node)[:80]!r} is not allowed, because {reason}")

    def _compared_with_text(
        self, node: ast.expr, test: Callable[..., Any], left: ast.expr, text: str
    ) -> Value:
        name = self.column(left)
        quoted = Quoted(name or self._text.label(left), text)
        if name is not None:
            self.quoted.append(quoted)
        if test in (operator.eq, operator.ne):
            matches = (self.value(left) if name is None else lookup(name)).then(quoted.matches)
            return matches if test is operator.eq else matches.then(lambda ones: 1 - ones)
        if not quoted.is_ordered:
            self.refuse(node, "text has no order, unless it is a date such as '2024-01-31'. Use == or !=")
        return self.value(left).then(functools.partial(quoted.compare, test))

    def _compared(self, test: Callable[..., Any], *operands: ast.expr) -> Value:
        left, right = map(self.value, operands)
        if left.columns and right.columns:
            return _combined(functools.partial(compare, test), left, right)
        if right.columns:
            return right.then(against(lambda value, number: test(number, value), left.evaluate({}, {})))
        return left.then(against(test, right.evaluate({}, {})))

    def _applied(self, node: ast.expr, function: Callable[..., Any], *operands: ast.expr) -> Value:
        if len(operands) == 1:
            value = self.value(operands[0]).then(function)
        else:
            value = _combined(function, *map(self.value, operands))
        if value.columns:
            return value
        with np.errstate(all="ignore"):
            return self._constant(node, value.evaluate({}, {}))

    def _constant(self, node: ast.expr, number: Any) -> Value:
        if not np.isfinite(number):
            self.refuse(node, "it is not a finite number")
        return Value(lambda columns, constants: number)


def lookup(name: str) -> Value:
    """Return a column as a value."""
    return Value(lambda columns, constants: columns[name], (name,))


def function_name(node: ast.expr) -> str:
    """Return the function that `node` calls, without NumPy's prefix, or "" for anything else."""
    match node:
        case ast.Call(ast.Name(name)):
            return name
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), name)) if name in _UNARY or name in _BINARY:
            return name
    return ""


def _combined(function: Callable[[Any, Any], Any], first: Value, second: Value) -> Value:
    left, right = first.evaluate, second.evaluate
    return Value(
        lambda columns, constants: function(left(columns, constants), right(columns, constants)),
        first.columns + second.columns,
        first.needs | second.needs,
    )
