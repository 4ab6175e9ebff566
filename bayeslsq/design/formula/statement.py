"""What a formula says before it has met data."""

import ast
import functools
from typing import Any, NamedTuple

from bayeslsq.design.expression import LOG_RATES
from bayeslsq.design.formula.compiler import Compiler, Value, function_name, lookup
from bayeslsq.design.formula.labels import Level, checked_levels
from bayeslsq.design.formula.terms import Terms
from bayeslsq.design.formula.transforms import TRANSFORMS, Transform

_CONTRASTS = {
    spelling: name.lower()
    for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")
    for spelling in (name, f"contr.{name.lower()}")
}


class Factor(NamedTuple):
    """One of the things that a term multiplies.

    Attributes
    ----------
    label : str
    value : Value
    column : str or None
        The column that `value` merely reads, if it is a bare name or the inside of ``C(...)``.
    is_category : bool
        Whether it is ``C(...)``. A bare name is a category only if its column holds labels.
    levels, contrast, baseline
        What ``C(...)`` says of them.
    basis : Transform or None
        The transform, if it gives several columns.
    """

    label: str
    value: Value
    column: str | None = None
    is_category: bool = False
    levels: list[Level] | None = None
    contrast: str = "treatment"
    baseline: Any = None
    basis: Transform | None = None


class Statement:
    """A checked formula. It never changes, so equal texts share one.

    Attributes
    ----------
    terms : list of tuple of str
        The labels of each term's factors.
    factors, offsets : dict
        By label.
    observed : Value
        The left side or, if that is a logarithm, what is inside it.
    numbers, labels, transforms
        As in `Compiler`.
    """

    def __init__(self, text: str) -> None:
        terms = self._terms = Terms(text)
        compiler = self._compiler = Compiler(terms)
        self.numbers, self.labels, self.transforms = compiler.numbers, compiler.labels, compiler.transforms
        self.factors: dict[str, Factor] = {}
        self.offsets: dict[str, Value] = {}
        self._read_response(compiler.tree(terms.response))
        labels = {
            source: self._read_factor(source)
            for source in dict.fromkeys(s for term in terms.terms for s in term)
        }
        if len(set(labels.values())) < len(labels):
            terms.refuse("two of its factors have the same name. Write each one way")
        labelled = [tuple(labels[source] for source in term) for term in terms.terms]
        self.terms = [term for term in labelled if self.offsets.keys().isdisjoint(term)]
        if any(len(term) > 1 and not self.offsets.keys().isdisjoint(term) for term in labelled):
            terms.refuse("an offset cannot be part of an interaction. Multiply inside offset(...)")
        if not self.terms:
            terms.refuse("it has no coefficient. Add a term")
        values = [*(factor.value for factor in self.factors.values()), *self.offsets.values()]
        self.inputs = tuple(dict.fromkeys(name for value in values for name in value.columns))
        self.outputs = tuple(dict.fromkeys(self.observed.columns))
        if compiler.has_bare_pi and "pi" in self.inputs + self.outputs:
            terms.refuse("pi is both a column and the number. Write `pi` for the one and np.pi for the other")

    def _read_response(self, node: ast.expr) -> None:
        self.log_rate = None
        while function_name(node) == "I" or (function_name(node) in LOG_RATES and not self.log_rate):
            assert isinstance(node, ast.Call)
            if len(node.args) != 1 or node.keywords:
                break
            self.log_rate, node = LOG_RATES.get(function_name(node), self.log_rate), node.args[0]
        node = self._column_pi(node)
        self.response = self._compiler.column(node) or self._compiler.label(node)
        self.observed = self._varying(node, self._compiler.value(node))

    def _read_factor(self, source: str) -> str:
        compiler, label = self._compiler, self._terms.label(source)
        node = self._column_pi(compiler.tree(source))
        function = function_name(node)
        match node:
            case ast.Call(_, [argument], []) if function == "offset":
                self.offsets[label] = self._varying(node, compiler.value(argument))
                return label
            case _ if (column := compiler.column(node)) is not None:
                factor = Factor(label, lookup(column), column)
            case ast.Call(_, [_, *_]) if function == "C":
                factor = self._category(label, node)
            case ast.Call(_, [_, *_]) if function in TRANSFORMS:
                transform, value = compiler.transform(node)
                factor = Factor(label, value, basis=None if transform.fields is None else transform)
            case _:
                factor = Factor(label, compiler.value(node))
        self._varying(node, factor.value)
        self.factors[label] = factor
        return label

    def _category(self, label: str, node: ast.Call) -> Factor:
        compiler = self._compiler
        options = {keyword.arg: keyword.value for keyword in node.keywords}
        levels = options.pop("levels", None)
        contrasts = node.args[1:] + ([options.pop("contrasts")] if "contrasts" in options else [])
        if options or len(contrasts) > 1:
            compiler.refuse(node, "C takes a column, a contrast and `levels`")
        name, baseline = "Treatment", None
        for contrast in contrasts:
            name = ast.unparse(contrast.func if isinstance(contrast, ast.Call) else contrast)
            if name not in _CONTRASTS:
                compiler.refuse(contrast, f"the contrasts are {', '.join(_CONTRASTS)}")
            if isinstance(contrast, ast.Call) and (contrast.args or contrast.keywords):
                if _CONTRASTS[name] != "treatment":
                    compiler.refuse(contrast, "that contrast takes no arguments here")
                baseline = compiler.called(
                    contrast, lambda reference=None, *, base=None: base if reference is None else reference
                )
        return Factor(
            label,
            compiler.source(node.args[0]),
            compiler.column(node.args[0]),
            True,
            None if levels is None else checked_levels(compiler.literal(levels), label),
            _CONTRASTS[name],
            baseline,
        )

    def _varying(self, node: ast.expr, value: Value) -> Value:
        if not value.columns:
            self._compiler.refuse(node, "it reads no column")
        return value

    @staticmethod
    def _column_pi(node: ast.expr) -> ast.expr:
        """Let a lone `pi` be a column, as no constant can be."""
        is_pi = isinstance(node, ast.Name) and node.id == "pi"
        return ast.Call(ast.Name("Q"), [ast.Constant("pi")], []) if is_pi else node


@functools.lru_cache(maxsize=64)
def parse_formula(text: str) -> Statement:
    """Check a formula and return what it says."""
    return Statement(text)
