"""Parse arithmetic into a tree.

Python's own parser would refuse columns named `lambda` or `yield`, and would rewrite a name such as µ.
"""

import math
import re
from collections.abc import Callable
from typing import NoReturn

from bayeslsq.design.expression import FUNCTIONS, Call, Name, Node, Number, Power, Product, Sum
from bayeslsq.errors import ModelError, suggestion

LONGEST_TEXT = 100_000
DEEPEST_NESTING = 50

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^\W\d]\w*)"
    r"|`(?P<quoted>[^`]+)`|(?P<symbol>\*\*|\S)"
)
_SPELLINGS = {"^": "**", "−": "-", "×": "*", "·": "*"}


def parse_expression(text: str) -> Node:
    """Parse arithmetic such as ``log(2)/b``."""
    parser = _Parser(text)
    node = parser.sum()
    parser.expect("")
    return node


def parse_equation(text: str) -> tuple[Node, Node]:
    """Parse ``left = right``."""
    parser = _Parser(text)
    left = parser.sum()
    parser.expect("=")
    right = parser.sum()
    parser.expect("")
    return left, right


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_TEXT:
            raise ModelError(
                f"The expression has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}. "
                "State a model of that size as a design matrix."
            )
        self._text, self._tokens = text, list(_TOKEN.finditer(text))
        self._position = self._depth = 0

    def sum(self) -> Node:
        return self._chain(Sum, ("+", "-"), lambda: self._chain(Product, ("*", "/"), self._signed))

    def expect(self, symbol: str) -> None:
        if self._symbol() != symbol:
            wanted = {"": "an operator", "=": "an operator or '=' (as in 'y = a + b*x')"}
            self._fail(wanted.get(symbol, f"an operator or {symbol!r}"))
        self._position += 1

    def _chain(
        self, kind: type[Sum | Product], symbols: tuple[str, str], operand: Callable[[], Node]
    ) -> Node:
        parts = [(symbols[0], operand())]
        while (symbol := self._symbol()) in symbols:
            self._position += 1
            parts.append((str(symbol), operand()))
        return kind(tuple(parts)) if len(parts) > 1 else parts[0][1]

    def _signed(self) -> Node:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise ModelError(f"The expression nests more than {DEEPEST_NESTING} levels deep. Simplify it.")
        node: Node
        if (sign := self._symbol()) in ("+", "-"):
            self._position += 1
            node = Sum(((str(sign), self._signed()),))
        else:
            node = self._atom()
            if self._symbol() == "**":
                self._position += 1
                node = Power(node, self._signed())
        self._depth -= 1
        return node

    def _atom(self) -> Node:
        if self._symbol() == "(":
            return self._bracketed()
        if self._symbol() is not None:
            self._fail("a number, a name or '('")
        token = self._tokens[self._position]
        if token["number"] and math.isinf(float(token["number"])):
            self._fail("a finite number")
        self._position += 1
        if token["number"]:
            return Number(float(token["number"]))
        name = token["name"]
        if name and self._symbol() == "(":
            if name not in FUNCTIONS:
                raise ModelError(
                    f"{name!r} is not one of the functions: {', '.join(FUNCTIONS)}."
                    f"{suggestion(name, FUNCTIONS)}"
                    " Write a product with '*', and a column name that holds brackets between backticks."
                )
            return Call(name, self._bracketed())
        return Number(math.pi) if name == "pi" else Name(name or token["quoted"])

    def _bracketed(self) -> Node:
        self._position += 1
        node = self.sum()
        self.expect(")")
        return node

    def _symbol(self) -> str | None:
        """Return the next symbol, "" at the end, or None if a name or a number comes next."""
        if self._position >= len(self._tokens):
            return ""
        symbol = self._tokens[self._position]["symbol"]
        return _SPELLINGS.get(symbol, symbol)

    def _fail(self, wanted: str) -> NoReturn:
        found = "the end"
        if self._position < len(self._tokens):
            token = self._tokens[self._position]
            found = f"{token[0][:40]!r} at character {token.start() + 1}"
        shown = self._text if len(self._text) <= 120 else self._text[:117] + "..."
        raise ModelError(
            f"{shown!r} is not plain arithmetic: expected {wanted}, but found {found}. Use numbers, names, "
            "+ - * / ** and functions such as log(x), with backticks around an odd column name."
        )
