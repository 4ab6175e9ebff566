"""What a formula says before it has met data."""

import ast
import functools
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from bayeslsq.design.formula.factors import TRANSFORMS, Compiler, Value, function_name, lookup
from bayeslsq.design.formula.group_terms import NOT_COLUMNS, GroupText, split_groups
from bayeslsq.design.formula.levels import Level, checked_levels
from bayeslsq.design.formula.outline import FormulaText
from bayeslsq.design.formula.smooth import Smooth
from bayeslsq.design.formula.terms import Term, expand
from bayeslsq.design.formula.transforms import Transform
from bayeslsq.design.functions import LOG_RATES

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
    argument : str or None
        If it is a transform whose columns span a straight line in its argument, the label of that.
    """

    label: str
    value: Value
    column: str | None = None
    is_category: bool = False
    levels: list[Level] | None = None
    contrast: str = "treatment"
    baseline: Any = None
    basis: Transform | None = None
    argument: str | None = None

    @property
    def name(self) -> str:
        """What `levels` and messages call it."""
        return self.column or self.label

    @property
    def is_bare(self) -> bool:
        """Whether it is just a column, which may hold numbers or labels."""
        return self.column is not None and not self.is_category


class GroupTerm(NamedTuple):
    """The terms left of one bar, and whether their effects are correlated."""

    effects: list[Term]
    is_correlated: bool


class Statement:
    """A checked formula. It never changes, so equal texts share one.

    Attributes
    ----------
    terms : list of tuple of str
        The labels of each fixed term's factors.
    groups : dict
        The group terms of each grouping factor, by the factor's columns.
    factors, offsets : dict
        By label.
    observed : Value
        The left side or, if that is a logarithm, what is inside it.
    computed : set of str
        The columns that enter a function, an operator or an offset.
    response, log_rate, inputs, fixed_inputs, group_columns, outputs
        As in `Design`.
    numbers, quoted, learners
        As in `Compiler`.
    """

    def __init__(self, written: str) -> None:
        self.written = written
        text, groups = split_groups(FormulaText(written))
        self._texts = [text, *(group.effects for group in groups)]
        response, terms = expand(text)
        effects = [expand(group.effects)[1] for group in groups]
        compiler = Compiler(text)
        self.numbers, self.quoted, self.learners = compiler.numbers, compiler.quoted, compiler.learners

        self.log_rate, left = _without_logarithm(text.trees[response])
        left = _lone_pi_as_column(left)
        self.response, self.observed = compiler.column(left) or text.label(left), compiler.value(left)
        compiler.require_column(left, self.observed)
        self.computed = set() if compiler.column(left) else set(self.observed.columns)

        used = dict.fromkeys(name for term in itertools.chain(terms, *effects) for name in term)
        labels = {name: text.label(text.trees[name]) for name in used}
        if len(set(labels.values())) < len(labels):
            text.refuse("two of its factors have the same name. Write each one way")
        self.factors: dict[str, Factor] = {}
        self.offsets: dict[str, Value] = {}
        for name, label in labels.items():
            self._add(compiler, label, _lone_pi_as_column(text.trees[name]))

        terms = [tuple(labels[name] for name in term) for term in terms]
        if any(len(term) > 1 and self.offsets.keys() & term for term in terms):
            text.refuse("an offset cannot be part of an interaction. Multiply inside offset(...)")
        self.terms = [term for term in terms if not self.offsets.keys() & term]
        if not self.terms:
            text.refuse(f"it has no coefficient{' outside its group terms' if groups else ''}. Add a term")

        self.groups: dict[tuple[str, ...], list[GroupTerm]] = {}
        spellings: dict[frozenset[str], Term] = {}  # a:b and b:a are one column, and so need one name.
        for group, own in zip(groups, effects, strict=True):
            own = [
                spellings.setdefault(frozenset(term), tuple(map(labels.__getitem__, term))) for term in own
            ]
            self._add_group(compiler, group, own)
        self.group_columns = tuple(dict.fromkeys(itertools.chain(*self.groups)))

        fixed = [self.factors[label].value for label in dict.fromkeys(itertools.chain(*self.terms))]
        self.fixed_inputs = _columns_of([*fixed, *self.offsets.values()])
        every = _columns_of([factor.value for factor in self.factors.values()])
        self.inputs = tuple(dict.fromkeys(self.fixed_inputs + every + self.group_columns))
        self.outputs = tuple(dict.fromkeys(self.observed.columns))
        if compiler.has_bare_pi and "pi" in self.inputs + self.outputs:
            text.refuse("pi is both a column and the number. Write `pi` for the one and np.pi for the other")

    def __reduce__(self) -> tuple[Any, ...]:
        return parse_formula, (self.written,)

    def refuse_pitfalls(self, levels: Mapping[str, list[Level]]) -> None:
        """Refuse a formula that seems to mean something else, given the `levels` that are known so far."""
        # A factor that has been removed again is never read, so it cannot prove to be a category.
        maybe_labels = {label for label in self.factors if levels.get(label) != []}
        for text in self._texts:
            for reason, position, if_numbers in text.pitfalls:
                if all({text.label(text.trees[name]) for name in own} - maybe_labels for own in if_numbers):
                    text.refuse(reason, position)

    def _add_group(self, compiler: Compiler, group: GroupText, effects: list[Term]) -> None:
        text = group.effects
        if not effects:
            text.refuse("a group term has nothing that varies. For an intercept of each group, write (1 | g)")
        for label in itertools.chain(*effects):
            if label in self.offsets or isinstance(self.factors[label].basis, Smooth):
                text.refuse(f"{label} cannot stand left of a bar. Add it as a term of its own")
        for names in group.factors:
            trees = (_lone_pi_as_column(text.trees[name]) for name in names)
            columns = tuple(compiler.column(tree) or text.refuse(NOT_COLUMNS) for tree in trees)
            if len(set(columns)) < len(columns):
                text.refuse("a column stands twice right of one bar. Write it once")
            columns = next((known for known in self.groups if set(known) == set(columns)), columns)
            if any(":".join(known) == ":".join(columns) and known != columns for known in self.groups):
                text.refuse("two of its grouping factors have the same name. Rename that column")
            self.groups.setdefault(columns, []).append(GroupTerm(effects, group.is_correlated))

    def _add(self, compiler: Compiler, label: str, node: ast.expr) -> None:
        match node:
            case ast.Call(ast.Name("offset"), [argument], []):
                self.offsets[label] = value = compiler.value(argument)
            case _:
                self.factors[label] = _factor(compiler, label, node)
                value = self.factors[label].value
        compiler.require_column(node, value)
        if label in self.offsets or self.factors[label].column is None:
            self.computed.update(value.columns)


@functools.lru_cache(maxsize=64)
def parse_formula(text: str) -> Statement:
    """Check a formula and return what it says."""
    return Statement(text)


def _columns_of(values: list[Value]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for value in values for name in value.columns))


def _without_logarithm(node: ast.expr) -> tuple[float | None, ast.expr]:
    """Return the rate of the logarithm that `node` takes, if it takes one, and what is inside."""
    rate = None
    while isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
        if (function := function_name(node)) in LOG_RATES and rate is None:
            rate = LOG_RATES[function]
        elif function != "I":
            break
        node = node.args[0]
    return rate, node


def _lone_pi_as_column(node: ast.expr) -> ast.expr:
    """Read `pi` as a column where a constant would make no sense."""
    is_pi = isinstance(node, ast.Name) and node.id == "pi"
    return ast.Call(ast.Name("Q"), [ast.Constant("pi")], []) if is_pi else node


def _factor(compiler: Compiler, label: str, node: ast.expr) -> Factor:
    if (column := compiler.column(node)) is not None:
        return Factor(label, lookup(column), column)
    match node:
        case ast.Call(ast.Name("C"), [_, *_]):
            return _category(compiler, label, node)
        case ast.Call(ast.Name(function), [inner, *_]) if function in TRANSFORMS:
            transform, value = compiler.transform(node)
            basis = None if transform.fields is None else transform
            return Factor(
                label, value, basis=basis, argument=None if function == "cc" else compiler.label(inner)
            )
    return Factor(label, compiler.value(node))


def _category(compiler: Compiler, label: str, node: ast.Call) -> Factor:
    source, *contrasts = node.args
    options = {keyword.arg: keyword.value for keyword in node.keywords}
    if "contrasts" in options:
        contrasts.append(options["contrasts"])
    if options.keys() - {"contrasts", "levels"} or len(contrasts) > 1:
        compiler.refuse(node, "C takes a column, a contrast and `levels`")
    contrast, baseline = _contrast(compiler, contrasts[0]) if contrasts else ("treatment", None)
    levels = checked_levels(compiler.literal(options["levels"]), label) if "levels" in options else None
    return Factor(label, compiler.labels(source), compiler.column(source), True, levels, contrast, baseline)


def _contrast(compiler: Compiler, node: ast.expr) -> tuple[str, Any]:
    """Return the name that formulaic's registry gives a contrast, and its baseline if it states one."""
    contrast = _CONTRASTS.get(ast.unparse(node.func if isinstance(node, ast.Call) else node))
    if contrast is None:
        compiler.refuse(node, f"the contrasts are {', '.join(_CONTRASTS)}")
    if not isinstance(node, ast.Call) or not (node.args or node.keywords):
        return contrast, None
    if contrast != "treatment":
        compiler.refuse(node, "that contrast takes no arguments here")
    return contrast, compiler.called(node, _baseline)


def _baseline(reference: Any = None, *, base: Any = None) -> Any:
    """Take the argument of ``Treatment(reference=...)`` or of ``contr.treatment(base=...)``."""
    return base if reference is None else reference
