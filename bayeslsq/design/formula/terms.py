"""Expand the operators of a formula into terms.

formulaic parses them. Its own expansion has no bound on time or memory, and lets ``x + x**2`` pass as ``x``.
"""

import ast
import itertools
import re
from collections.abc import Iterable
from typing import Any, NoReturn, TypeAlias

from bayeslsq.design.base import MOST_COEFFICIENTS
from bayeslsq.design.formula.text import SYNTAX_REMEDY, FormulaText

#: The most factors that expanding one formula may write down, repeats included.
_MOST_WORK = 300_000
_PLAIN_SUM = re.compile(r"f\d+ ~ f\d+(?: \+ f\d+)*")
_FACTOR = re.compile(r"\bf\d+")

#: The factors that are multiplied together. The intercept has none.
Term: TypeAlias = tuple[str, ...]
#: Terms in order, keyed so that a:b and b:a are one.
_Terms: TypeAlias = dict[frozenset[str], Term]


def expand(text: FormulaText) -> tuple[str, list[Term]]:
    """Return the response and the terms, lowest degree first, in the names of the text's outline."""
    if _PLAIN_SUM.fullmatch(text.outline):  # The commonest formulas need not wait for formulaic to load.
        response, *factors = _FACTOR.findall(text.outline)
        return response, [(), *((factor,) for factor in dict.fromkeys(factors))]
    left, right = _parse(text)
    if getattr(left, "token", None) not in text.trees:
        text.refuse("its left side must be one column or function. Put arithmetic inside I(...)")
    return left.token, sorted(_Expansion(text).terms(right).values(), key=len)


def _parse(text: FormulaText) -> list[Any]:
    """Return formulaic's trees of the two sides. It adds the intercept to the right, and reads 0 as -1."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        tree: Any = DefaultFormulaParser().get_ast(text.outline)
    except (FormulaicError, AttributeError) as error:  # The second comes of brackets that do not match.
        detail = str(error).partition("\n")[0] if isinstance(error, FormulaicError) else "Unmatched brackets"
        detail = _FACTOR.sub(lambda match: text.label(text.trees[match[0]])[:80], detail[:200])
        text.refuse(f"{detail.rstrip('.')}. {SYNTAX_REMEDY}")
    if len(getattr(tree, "args", ())) != 2 or tree.operator.symbol != "~":
        text.refuse("it needs a response on the left of one '~', as in 'y ~ x'")
    return list(tree.args)


class _Expansion:
    """Walks formulaic's tree, whose leaves have a `token` and whose other nodes have `args`."""

    def __init__(self, text: FormulaText) -> None:
        self._text, self._work = text, 0

    def terms(self, node: Any) -> _Terms:
        # A long sum is a deep tree, so its left edge is walked without recursion.
        operations = []
        while len(getattr(node, "args", ())) == 2:
            operations.append((node.operator.symbol, node.args[1]))
            node = node.args[0]
        terms = self._unary(node) if hasattr(node, "args") else self._leaf(node.token)
        for symbol, right in reversed(operations):
            terms = self._binary(terms, symbol, right)
            if len(terms) > MOST_COEFFICIENTS:
                self._refuse_size()
        return terms

    def _leaf(self, token: str) -> _Terms:
        if token != "1" and token not in self._text.trees:
            self._text.refuse(f"the constant {token[:40]} is not a term. Put arithmetic inside I(...)")
        return _keyed([() if token == "1" else (token,)])

    def _unary(self, node: Any) -> _Terms:
        if node.operator.symbol == ".":
            self._text.refuse("'.' would make the model depend on the table. Name the columns")
        if node.operator.symbol != "+":
            self._text.refuse(f"{node.operator.symbol!r} is misplaced. Put arithmetic inside I(...)")
        return self.terms(node.args[0])

    def _binary(self, left: _Terms, symbol: str, right: Any) -> _Terms:
        match symbol:
            case "+":
                return _keyed(self.terms(right).values(), left)
            case "-":
                return self._without(left, self.terms(right))
            case ":":
                return self._interaction(left, self.terms(right))
            case "*":
                others = self.terms(right)
                return _keyed([*others.values(), *self._interaction(left, others).values()], left)
            case "/":
                return self._nested(left, self.terms(right))
            case "in":
                return self._nested(self.terms(right), left)
            case "**":
                return self._power(left, getattr(right, "token", ""))
        self._text.refuse(f"{symbol!r} is not supported. To fit each group apart, use fit_groups")

    def _without(self, terms: _Terms, unwanted: _Terms) -> _Terms:
        for key, term in unwanted.items():
            if terms.pop(key, None) is None:
                name = ":".join(self._text.label(self._text.trees[factor]) for factor in term) or "1"
                self._text.refuse(
                    f"'-' removes terms, and {name!r} is not among those before it. To subtract, write "
                    "I(a - b)"
                )
        return terms

    def _interaction(self, left: _Terms, right: _Terms) -> _Terms:
        if len(left) == len(right) == 1 and (shared := next(iter(left)) & next(iter(right))):
            self._refuse_square((min(shared),), 2)
        return self._product(left, right)

    def _nested(self, outer: _Terms, inner: _Terms) -> _Terms:
        every_factor = tuple(dict.fromkeys(itertools.chain(*outer.values())))
        return _keyed(self._product(_keyed([every_factor]), inner).values(), outer)

    def _power(self, base: _Terms, exponent: str) -> _Terms:
        if not re.fullmatch("[1-9][0-9]{0,5}", exponent):
            self._text.refuse(
                "'**' between terms takes a whole number. For a power of a column write I(x**0.5)"
            )
        if len(base) == 1:
            self._refuse_square(next(iter(base.values())), int(exponent))
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = self._product(terms, base)
        return terms

    def _product(self, left: _Terms, right: _Terms) -> _Terms:
        self._work += len(left) * sum(map(len, right)) + len(right) * sum(map(len, left))
        if self._work > _MOST_WORK:
            self._refuse_size()
        pairs = itertools.product(left.values(), right.values())
        return _keyed(tuple(dict.fromkeys(first + second)) for first, second in pairs)

    def _refuse_square(self, term: Term, exponent: int) -> NoReturn:
        inside = "..."
        if len(term) == 1:
            power = ast.BinOp(self._text.trees[term[0]], ast.Pow(), ast.Constant(exponent))
            inside = "**".join(self._text.label(power).rsplit(" ** ", 1))
        self._text.refuse(f"a term crossed with itself is that term again. For its power, write I({inside})")

    def _refuse_size(self) -> NoReturn:
        self._text.refuse(
            f"it expands to too many terms (a model has at most {MOST_COEFFICIENTS:,} coefficients). Use "
            "fewer terms, or interactions of lower order"
        )


def _keyed(terms: Iterable[Term], earlier: _Terms | None = None) -> _Terms:
    """Add terms to `earlier`, in place. One that is there already keeps its place and its spelling."""
    keyed = earlier or {}
    for term in terms:
        keyed.setdefault(frozenset(term), term)
    return keyed
