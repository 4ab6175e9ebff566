"""Expand the operators of a formula into terms.

formulaic parses them. Its own expansion has no bound on time or memory, and lets ``x + x**2`` pass as ``x``.
"""

import itertools
import re
from collections.abc import Iterable
from typing import Any, NoReturn, TypeAlias

from bayeslsq.design.base import MOST_COEFFICIENTS
from bayeslsq.design.formula.outline import SYNTAX_REMEDY, FormulaText, Pitfall

#: The most factors that expanding one formula may write down, repeats included.
_MOST_WORK = 300_000
_PLAIN_SUM = re.compile(r"f\d+ ~ (?:1|f\d+)(?: \+ f\d+)*")
_FACTOR = re.compile(r"\bf\d+")
_SELF_CROSSED = "a term crossed with itself is that term again"

#: The factors that are multiplied together. The intercept has none.
Term: TypeAlias = tuple[str, ...]
#: Terms in order, keyed so that a:b and b:a are one.
_Terms: TypeAlias = dict[frozenset[str], Term]


def expand(text: FormulaText) -> tuple[str, list[Term]]:
    """Return the response and the terms, lowest degree first, in the names of the text's outline."""
    factors = _FACTOR.findall(text.outline)
    # The commonest formulas need not wait for formulaic to load.
    if _PLAIN_SUM.fullmatch(text.outline) and len(set(factors)) == len(factors):
        return factors[0], [(), *((factor,) for factor in factors[1:])]
    if re.search(r"[\w)] 0", text.outline):  # formulaic would read x 0, a slip for x0, as x - 1.
        text.pitfalls.append(Pitfall("a 0 follows a term with no operator between them"))
    left, right = _parse(text)
    if getattr(left, "token", None) not in text.trees:
        text.refuse("its left side must be one column or function", 0)
    return left.token, sorted(_Expansion(text).terms(right).values(), key=len)


def _parse(text: FormulaText) -> list[Any]:
    """Return formulaic's trees of the two sides. It adds the intercept to the right, and reads 0 as -1."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        tree: Any = DefaultFormulaParser().get_ast(text.outline)
    except (FormulaicError, AttributeError) as error:  # The second comes of brackets that do not match.
        if operators := re.search(r"[*/] [-/0]", text.outline):
            text.refuse("an operator lacks the term that it acts on", operators.start())
        detail = str(error).partition("\n")[0] if isinstance(error, FormulaicError) else "Unmatched brackets"
        detail = _FACTOR.sub(lambda match: text.label(text.trees[match[0]])[:80], detail[:200])
        text.refuse(f"{detail.rstrip('.')}. {SYNTAX_REMEDY}")
    if len(getattr(tree, "args", ())) != 2 or tree.operator.symbol != "~":
        text.refuse("it needs a response on the left of one '~', as in 'y ~ x'")
    return list(tree.args)


class _Expansion:
    """Walks formulaic's tree, whose leaves have a `token` and whose other nodes have `args`."""

    def __init__(self, text: FormulaText) -> None:
        self._text, self._work, self._crossed = text, 0, set[str]()
        self._position = len(text.outline) - 1  # Where the latest leaf is in the outline.

    def terms(self, node: Any) -> _Terms:
        # A long sum is a deep tree, so its left edge is walked without recursion.
        operations = []
        while len(getattr(node, "args", ())) == 2:
            operations.append((node.operator.symbol, node.args[1]))
            node = node.args[0]
        terms = self._unary(node) if hasattr(node, "args") else self._leaf(node)
        for symbol, right in reversed(operations):
            if symbol == "**":
                terms = self._power(terms, getattr(right, "token", ""))
            else:
                terms = self._binary(terms, symbol, self.terms(right))
            if len(terms) > MOST_COEFFICIENTS:
                self._refuse_size()
        return terms

    def _leaf(self, leaf: Any) -> _Terms:
        self._position = leaf.source_start or self._position  # The intercept that formulaic adds has none.
        if leaf.token != "1" and leaf.token not in self._text.trees:
            self._refuse(f"the constant {self._text.outline[self._position :].split()[0][:40]} is not a term")
        return _keyed([() if leaf.token == "1" else (leaf.token,)])

    def _unary(self, node: Any) -> _Terms:
        if node.operator.symbol == ".":
            self._text.refuse("'.' would make the model depend on the table. Name the columns")
        terms = self.terms(node.args[0])
        if node.operator.symbol != "+":
            self._refuse(f"{node.operator.symbol!r} is misplaced")
        return terms

    def _binary(self, left: _Terms, symbol: str, right: _Terms) -> _Terms:
        if symbol == "+":
            # Crossings may overlap, as in a*b + a*c. Any other repeat was written out twice.
            if any(key - self._crossed for key in left.keys() & right.keys()):
                self._text.pitfalls.append(Pitfall("a term that is written twice counts once. Remove one"))
            return _keyed(right.values(), left)
        if symbol == "-":
            for key, term in right.items():
                if left.pop(key, None) is None:
                    self._refuse(
                        f"'-' removes terms, and {self._name(term)!r} is not among those before it. "
                        "So a - b is not I(a - b)"
                    )
            return left
        self._note_intercept(left, right)
        for factor in sorted(_factors(left) & _factors(right)):
            if len(left) == len(right) == 1 and symbol in (":", "*"):
                self._refuse(_SELF_CROSSED)
            self._note(_SELF_CROSSED, {factor})
        if symbol == ":":
            return self._product(left, right)
        if symbol == "*":
            return _keyed([*right.values(), *self._product(left, right).values()], left)
        if symbol == "/":
            self._note("between terms a/b means a + a:b, not a ratio", _factors(left), _factors(right))
        elif symbol != "in":
            self._text.refuse(f"{symbol!r} is misplaced")
        outer, inner = (left, right) if symbol == "/" else (right, left)
        every_factor = tuple(dict.fromkeys(itertools.chain(*outer.values())))
        return _keyed(self._product(_keyed([every_factor]), inner).values(), outer)

    def _power(self, base: _Terms, exponent: str) -> _Terms:
        if not re.fullmatch("[1-9][0-9]{0,5}", exponent):
            self._refuse("'**' between terms takes a whole number, the order of their interactions")
        if len(base) == 1:
            self._refuse(_SELF_CROSSED)
        self._note_intercept(base)
        # With more factors, as in (a + b + c)**2, this is the usual way to ask for every pair.
        if len(factors := _factors(base)) <= int(exponent):
            reason = "between terms (a + b)**2 means a*b, which has no square in it"
            self._note(reason, *({factor} for factor in factors))
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = self._product(terms, base)
        return terms

    def _product(self, left: _Terms, right: _Terms) -> _Terms:
        self._work += len(left) * sum(map(len, right)) + len(right) * sum(map(len, left))
        if self._work > _MOST_WORK:
            self._refuse_size()
        self._crossed |= _factors(left) | _factors(right)
        pairs = itertools.product(left.values(), right.values())
        return _keyed(tuple(dict.fromkeys(first + second)) for first, second in pairs)

    def _name(self, term: Term) -> str:
        return ":".join(self._text.label(self._text.trees[factor]) for factor in term) or "1"

    def _note_intercept(self, *operands: _Terms) -> None:
        if any(frozenset() in terms for terms in operands):
            self._note("between terms 1 is the intercept, which can only be added or removed")

    def _note(self, reason: str, *if_numbers: set[str]) -> None:
        self._text.pitfalls.append(Pitfall(reason, self._position, if_numbers))

    def _refuse(self, reason: str) -> NoReturn:
        self._text.refuse(reason, self._position)

    def _refuse_size(self) -> NoReturn:
        self._text.refuse(
            f"it expands to too many terms (a model has at most {MOST_COEFFICIENTS:,} coefficients). Use "
            "fewer terms, or interactions of lower order"
        )


def _factors(terms: _Terms) -> set[str]:
    return set().union(*terms)


def _keyed(terms: Iterable[Term], earlier: _Terms | None = None) -> _Terms:
    """Add terms to `earlier`, in place. One that is there already keeps its place and its spelling."""
    keyed = earlier or {}
    for term in terms:
        keyed.setdefault(frozenset(term), term)
    return keyed
