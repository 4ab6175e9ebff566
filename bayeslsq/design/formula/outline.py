"""Cut the text of a formula into operators and factors, and spell its parts for names and messages."""

import ast
import copy
import keyword
import re
from collections.abc import Iterator, Set
from typing import NamedTuple, NoReturn

from bayeslsq.design.parser import DEEPEST_NESTING, SPELLINGS
from bayeslsq.errors import ModelError

LONGEST_FORMULA = 20_000
SYNTAX_REMEDY = "Join terms with +, put arithmetic inside I(...), and put backticks around an odd column name"
_MOST_POWERS = 1_000
_TOO_DEEP = f"The formula nests more than {DEEPEST_NESTING} levels deep. Simplify it."

# A string that is never closed runs to the end, so that no text is searched twice.
_STRING = "|".join(rf"{quote}(?:[^{quote}\\]|\\.?)*+(?:{quote}|$)" for quote in "'\"")
_NAME = re.compile(rf"{_STRING}|%in%|`(?P<quoted>[^`]+)`|(?<!\w)(?P<name>[^\W\d]\w*)")
_TOKEN = re.compile(rf"{_STRING}|%in%|[0-9.]++[eE][-+][0-9]+|[\w.]+[(\[]?|\S")
_NUMBER = "[0-9.]+(?:[eE][-+]?[0-9]+)?"
_BETWEEN_FACTORS = re.compile(rf"[-+*/:~|()\[\]]|%in%|{_NUMBER}")
_OTHER_SPELLING = re.compile(rf"{_STRING}|[{re.escape(''.join(SPELLINGS))}]")
_STAND_IN = re.compile(r"_q\d+_")
_RESERVED = frozenset(keyword.kwlist) - {"True", "False", "None"}


class Pitfall(NamedTuple):
    """A part of a formula that has a meaning, but not the one that it seems to have.

    A new model refuses it. A saved fit that holds one keeps that meaning, so parsing only notes it.

    Attributes
    ----------
    reason : str
    position : int or None
        Where it is in the outline, if it looks like arithmetic between terms.
    if_numbers : tuple of set of str
        It misleads only if each of these sets of factors holds one that is not a category.
    """

    reason: str
    position: int | None = None
    if_numbers: tuple[Set[str], ...] = ()


class FormulaText:
    """A formula with its factors lifted out, so that ``y ~ a:log(x)`` becomes ``f0 ~ f1 : f2``.

    formulaic is given that outline alone, because its parser runs some of the Python that it meets.

    Attributes
    ----------
    outline : str
    trees : dict
        The syntax tree of each factor, by its name in `outline`. In a tree, a column that Python would
        refuse or rewrite, such as `yield`, µ or one between backticks, has a stand-in.
    pitfalls : list of Pitfall
    """

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_FORMULA:
            raise ModelError(
                f"The formula has {len(text):,} characters, and the limit is {LONGEST_FORMULA:,}. "
                "State a model of that size as a design matrix."
            )
        self._text = text
        self._stand_ins: dict[str, str] = {}
        self._factor_names: dict[str, str] = {}
        self.trees: dict[str, ast.expr] = {}
        self.pitfalls: list[Pitfall] = []
        source = _NAME.sub(self._mask, text)
        self._originals = {stand_in: name for name, stand_in in self._stand_ins.items()}
        source = _OTHER_SPELLING.sub(lambda match: SPELLINGS.get(match[0], match[0]), source)
        if source.count("**") > _MOST_POWERS:  # A tower of them takes quadratic time to parse.
            self.refuse(f"it holds more than {_MOST_POWERS:,} powers. State it as a design matrix")
        self.outline = " ".join(self._outlined(source))

    def with_outline(self, outline: str) -> "FormulaText":
        """Return a part of this formula, which has the same factors and is quoted whole in errors."""
        part = copy.copy(self)
        part.outline = outline
        return part

    def column(self, name: str) -> str:
        """Return the column that a name in a tree stands for."""
        return self._originals.get(name, name)

    def label(self, tree: ast.expr) -> str:
        """Return a tree as it appears in the names of coefficients."""
        return self.column(tree.id) if isinstance(tree, ast.Name) else self._unmasked(ast.unparse(tree))

    def refuse(self, reason: str, position: int | None = None) -> NoReturn:
        """Raise an error about this formula, and spell out the arithmetic at a `position` in the outline."""
        if position is not None:
            reason += f". For arithmetic, write I({self._arithmetic(position)})"
        shown = self._text if len(self._text) <= 120 else self._text[:117] + "..."
        raise ModelError(f"{shown!r} cannot be used as a formula: {reason}.") from None

    def _arithmetic(self, position: int) -> str:
        """Return the summand around a position in the outline, or all of the left side, as arithmetic."""
        left, _, right = self.outline.partition("~")
        parts = summands(right)
        at = len(summands(right[: position - len(left)])) - 1
        if position < len(left):
            chosen = left
        elif re.fullmatch(rf"[ +]*{_NUMBER} *", parts[at]):  # A lone constant belongs with its neighbour.
            chosen = "".join(parts[max(at - 1, 0) :][:2])
        else:  # So does what is subtracted.
            chosen = "".join(parts[max(at - parts[at].startswith("-"), 0) : at + 1])
        chosen = re.sub(r"(?<=[\w)])( [-+] | (?=\w))| ", r"\1", chosen)
        chosen = re.sub(r"\((f\d+)\)", r"\1", chosen)
        chosen = re.sub(r"^(f\d+)\*\1$", r"\1**2", re.sub(":|%in%", "*", chosen).lstrip("+"))
        spelt = re.sub(r"\bf\d+", lambda match: self._operand(self.trees[match[0]]), chosen)
        return spelt if len(spelt) <= 200 else "..."

    def _operand(self, tree: ast.expr) -> str:
        source = self._unmasked(ast.unparse(tree))
        return source if isinstance(tree, ast.Name | ast.Attribute | ast.Call) else f"({source})"

    def _mask(self, match: re.Match[str]) -> str:
        name = match["name"]
        if name in ("and", "or") and re.match(r"[\w.)`'\"]", self._text[: match.start()].rstrip()[-1:]):
            return name  # After a value it is the operator. Elsewhere it is a column.
        if match["quoted"] or (name and (name in _RESERVED or not name.isascii() or _STAND_IN.match(name))):
            return self._stand_ins.setdefault(name or match["quoted"], f"_q{len(self._stand_ins)}_")
        return match[0]

    def _unmasked(self, source: str) -> str:
        def unmask(match: re.Match[str]) -> str:
            name = self.column(match[0])
            return name if name == match[0] or name.isidentifier() else f"`{name}`"

        return _NAME.sub(unmask, source)

    def _outlined(self, source: str) -> Iterator[str]:
        """Yield the operators, and a name for each factor: a word, a call, or what is between braces."""
        depth = outer_depth = 0
        start = None  # Where the factor that is being read began.
        for token in _TOKEN.finditer(source):
            if start is None and not _BETWEEN_FACTORS.fullmatch(token[0]):
                start, outer_depth = token.start(), depth
            depth += (token[0][-1] in "([{") - (token[0] in ")]}")
            if depth > DEEPEST_NESTING:
                raise ModelError(_TOO_DEEP)
            if start is None:
                yield token[0]
            elif depth <= outer_depth:
                yield self._factor_name(source[start : token.end()])
                start = None
        if start is not None:
            self.refuse("a bracket is never closed")

    def _factor_name(self, source: str) -> str:
        """Parse a factor, and return a name that all its spellings share."""
        if source[0] + source[-1] == "{}":
            source = source[1:-1].strip()
        try:
            tree, spelling = _parsed(source)
        except (RecursionError, MemoryError):
            raise ModelError(_TOO_DEEP) from None
        except (SyntaxError, ValueError):
            self.refuse(f"{self._unmasked(source)[:80]!r} is not a name or a valid call. {SYNTAX_REMEDY}")
        name = self._factor_names.setdefault(spelling, f"f{len(self.trees)}")
        self.trees[name] = tree
        return name


def summands(outline: str) -> list[str]:
    """Cut part of an outline before each + or - that joins two terms outside all brackets."""
    cuts, depth = [0], 0
    for mark in re.finditer(r"[(\[)\]]|(?<=[\w.)\]] )[-+]", outline):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if not depth and mark[0] in "+-":
            cuts.append(mark.start())
    return [outline[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]


def _parsed(source: str) -> tuple[ast.expr, str]:
    """Return a tree and its standard spelling. One that is too deep to walk raises `RecursionError`."""
    if source.isidentifier() and not keyword.iskeyword(source):
        return ast.Name(source), source
    tree = ast.parse(source, mode="eval").body
    layer: list[ast.AST] = [tree]
    for _ in range(DEEPEST_NESTING + 2):
        if not (layer := [child for node in layer for child in ast.iter_child_nodes(node)]):
            return tree, ast.unparse(tree)
    raise RecursionError
