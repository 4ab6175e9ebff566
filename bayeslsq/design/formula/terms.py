"""Expand the text of a formula into terms, within limits. Nothing is evaluated here."""

import itertools
import keyword
import re
from collections.abc import Iterable
from typing import Any, NoReturn, TypeAlias

from bayeslsq.design.base import MOST_COEFFICIENTS
from bayeslsq.design.parser import DEEPEST_NESTING
from bayeslsq.errors import ModelError

LONGEST_FORMULA = 20_000
#: The most factors that expanding one formula may write down, repeats included.
_MOST_WORK = 300_000
_MOST_POWERS = 1_000
TOO_DEEP = f"The formula nests more than {DEEPEST_NESTING} levels deep. Simplify it."

#: The factors that are multiplied together. The intercept has none.
Term: TypeAlias = tuple[str, ...]
_Terms: TypeAlias = dict[frozenset[str], Term]

# A string that is never closed runs to the end, so that no text is searched twice.
_STRING = "|".join(rf"{quote}(?:[^{quote}\\]|\\.?)*+(?:{quote}|$)" for quote in "'\"")
_PIECE = re.compile(rf"{_STRING}|%in%|`(?P<quoted>[^`]+)`|(?<!\w)(?P<name>[^\W\d]\w*)")
_STAND_IN = re.compile(r"_q\d+_")
_NAME = r"\s*[A-Za-z_]\w*\s*"
_PLAIN_SUM = re.compile(rf"{_NAME}~{_NAME}(?:\+{_NAME})*")
_RESERVED = frozenset(keyword.kwlist) - {"True", "False", "None"}


class Terms:
    """The terms of a formula, lowest degree first.

    Each factor is Python source, in which a name that Python would refuse or rewrite, such as `yield`,
    µ or one between backticks, has a stand-in.

    Attributes
    ----------
    response : str
    terms : list of Term
    """

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_FORMULA:
            raise ModelError(
                f"The formula has {len(text):,} characters, and the limit is {LONGEST_FORMULA:,}. "
                "State a model of that size as a design matrix."
            )
        self._text, self._work = text, 0
        self._stand_ins: dict[str, str] = {}
        source = re.sub(rf"({_STRING})|\^", lambda match: match[1] or "**", _PIECE.sub(self._mask, text))
        self._originals = {stand_in: name for name, stand_in in self._stand_ins.items()}
        if _PLAIN_SUM.fullmatch(source):  # The commonest formulas need not wait for formulaic to load.
            self.response, *names = re.findall(r"\w+", source)
            self.terms: list[Term] = [(), *((name,) for name in dict.fromkeys(names))]
        else:
            left, right = self._parse(source)
            if hasattr(left, "args") or left.kind.value == "value":
                self.refuse("its left side must be one column or function. Put arithmetic inside I(...)")
            self.response, self.terms = left.token, sorted(self._expand(right).values(), key=len)

    def column(self, name: str) -> str:
        """Return the column that a name in a factor's source stands for."""
        return self._originals.get(name, name)

    def label(self, source: str) -> str:
        """Return source as it appears in the names of coefficients."""

        def unmask(match: re.Match[str]) -> str:
            name = self.column(match[0])
            return name if name == match[0] or name.isidentifier() else f"`{name}`"

        return self._originals.get(source) or _PIECE.sub(unmask, source)

    def refuse(self, reason: str) -> NoReturn:
        """Raise an error about this formula."""
        shown = self._text if len(self._text) <= 120 else self._text[:117] + "..."
        raise ModelError(f"{shown!r} cannot be used as a formula: {reason}.") from None

    def _mask(self, match: re.Match[str]) -> str:
        name = match["name"]
        if match["quoted"] or (name and (name in _RESERVED or not name.isascii() or _STAND_IN.match(name))):
            return self._stand_ins.setdefault(name or match["quoted"], f"_q{len(self._stand_ins)}_")
        return match[0]

    def _parse(self, source: str) -> tuple[Any, Any]:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        code = re.sub(_STRING, "", source)
        depths = itertools.accumulate((symbol in "([{") - (symbol in ")]}") for symbol in code)
        if max(depths, default=0) > DEEPEST_NESTING:
            raise ModelError(TOO_DEEP)
        if code.count("**") > _MOST_POWERS:  # A tower of them takes quadratic time to parse.
            self.refuse(f"it holds more than {_MOST_POWERS:,} powers. State it as a design matrix")
        try:
            tree: Any = DefaultFormulaParser().get_ast(source)
        except (RecursionError, MemoryError):
            raise ModelError(TOO_DEEP) from None
        except (FormulaicError, SyntaxError, ValueError, LookupError, AttributeError) as error:
            detail = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
            self.refuse(
                f"{self.label(detail[:200]).rstrip('.')}. Join terms with +, put arithmetic inside I(...), "
                "and put backticks around an odd column name"
            )
        if len(getattr(tree, "args", ())) != 2 or tree.operator.symbol != "~":
            self.refuse("it needs a response on the left of one '~', as in 'y ~ x'")
        return tree.args[0], tree.args[1]

    def _expand(self, node: Any) -> _Terms:
        # A long sum is a deep tree, so its left edge is walked without recursion.
        edge = []
        while len(getattr(node, "args", ())) == 2:
            edge.append(node)
            node = node.args[0]
        terms = self._atom(node)
        for node in reversed(edge):
            symbol, right = node.operator.symbol, node.args[1]
            terms = self._power(terms, right) if symbol == "**" else self._join(symbol, terms, right)
            if len(terms) > MOST_COEFFICIENTS:
                self._refuse_size()
        return terms

    def _atom(self, node: Any) -> _Terms:
        if hasattr(node, "args"):
            if node.operator.symbol == ".":
                self.refuse("'.' would make the model depend on the table. Name the columns")
            if node.operator.symbol != "+":
                self.refuse(f"{node.operator.symbol!r} is misplaced. Put arithmetic inside I(...)")
            return self._expand(node.args[0])
        if node.kind.value != "value":
            return _indexed([(node.token,)])
        if node.token != "1":
            self.refuse(f"the constant {node.token[:40]} is not a term. Put arithmetic inside I(...)")
        return _indexed([()])

    def _join(self, symbol: str, left: _Terms, node: Any) -> _Terms:
        if symbol not in ("+", "-", "*", ":", "/", "in"):
            self.refuse(f"{symbol!r} is not supported. To fit each group apart, use fit_groups")
        right = self._expand(node)
        if symbol == "-":
            for key, term in right.items():
                if left.pop(key, None) is None:
                    self.refuse(
                        f"'-' removes terms, and {self._name(term)!r} is not among those before it. To "
                        "subtract, write I(a - b)"
                    )
            return left
        if symbol == "in":
            left, right = right, left
        if symbol in ("/", "in"):
            right = self._product(_indexed([tuple(dict.fromkeys(itertools.chain(*left.values())))]), right)
        elif symbol != "+":
            if len(left) == len(right) == 1 and (shared := next(iter(left)) & next(iter(right))):
                self._refuse_square((min(shared),), 2)
            crossed = self._product(left, right)
            if symbol == ":":
                return crossed
            right = _indexed([*right.values(), *crossed.values()])
        left.update({key: term for key, term in right.items() if key not in left})
        return left

    def _power(self, base: _Terms, node: Any) -> _Terms:
        text = getattr(node, "token", "")
        if not re.fullmatch("[1-9][0-9]{0,5}", text):
            self.refuse("'**' between terms takes a whole number. For a power of a column write I(x**0.5)")
        if len(base) == 1:
            self._refuse_square(next(iter(base.values())), int(text))
        terms = base
        for _ in range(min(int(text), len(base)) - 1):
            terms = self._product(terms, base)
        return terms

    def _product(self, left: _Terms, right: _Terms) -> _Terms:
        self._work += len(left) * sum(map(len, right)) + len(right) * sum(map(len, left))
        if self._work > _MOST_WORK:
            self._refuse_size()
        pairs = itertools.product(left.values(), right.values())
        return _indexed(tuple(dict.fromkeys(first + second)) for first, second in pairs)

    def _name(self, term: Term) -> str:
        return ":".join(map(self.label, term)) or "1"

    def _refuse_square(self, term: Term, power: int) -> NoReturn:
        name = self.label(f"I({'*'.join(term) or 1}**{power})" if len(term) < 2 else "I(...)")
        self.refuse(f"a term crossed with itself is that term again. For its power, write {name}")

    def _refuse_size(self) -> NoReturn:
        self.refuse(
            f"it expands to too many terms (a model has at most {MOST_COEFFICIENTS:,} coefficients). Use "
            "fewer terms, or interactions of lower order"
        )


def _indexed(terms: Iterable[Term]) -> _Terms:
    """Key terms so that a:b and b:a are one, which keeps its first spelling."""
    indexed: _Terms = {}
    for term in terms:
        indexed.setdefault(frozenset(term), term)
    return indexed
