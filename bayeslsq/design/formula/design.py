"""A formula as a design, and how data settle its encoding."""

import copy
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from bayeslsq.design.base import PLAIN_NUMBERS, Columns, Design, PlainRow, read_vector
from bayeslsq.design.formula.groups import TermGroups
from bayeslsq.design.formula.labels import (
    Coded,
    Level,
    Seen,
    as_coded,
    checked_levels,
    level_key,
    read_labels,
)
from bayeslsq.design.formula.layout import Layout
from bayeslsq.design.formula.samples import Sample
from bayeslsq.design.formula.statement import Factor, parse_formula
from bayeslsq.design.table import Table
from bayeslsq.errors import DataError, ModelError, listing, suggestion
from bayeslsq.kernels import Array

#: What some rows show of each factor or transform that is still open, by its label.
Survey: TypeAlias = dict[str, Any]
_PLAIN_LABELS = PLAIN_NUMBERS | {str}


class Formula(Design):
    """A formula, whose encoding freezes at the first data.

    Parameters
    ----------
    text : str
    levels : mapping, optional
        The levels of each category, baseline first. Any other bare name is then a column of numbers.
    encoding : mapping, optional
        The `encoding` of a settled formula with the same text.

    Attributes
    ----------
    levels : dict or None
        As declared.
    categories : tuple of str
        The columns that are known to hold labels.
    undecided : tuple of str
        The columns that the first data will show to be labels or numbers.
    """

    def __init__(
        self,
        text: str,
        levels: Mapping[str, Sequence[Any]] | None = None,
        encoding: Mapping[str, Any] | None = None,
    ) -> None:
        statement = self._statement = parse_formula(text)
        self.text, self.response, self.log_rate = text, statement.response, statement.log_rate
        self.inputs, self.outputs = statement.inputs, statement.outputs
        self.levels = None if levels is None else self._declared(levels)
        # A factor that has None here holds numbers.
        self._levels: dict[str, list[Level] | None] = {}
        self._constants: dict[str, dict[str, Any]] = {}
        declared = self.levels or {}
        for label, factor in statement.factors.items():
            if stated := factor.levels or declared.get(factor.column or label):
                self._levels[label] = stated
            elif not factor.is_category and (
                factor.column is None or factor.column in statement.numbers or levels is not None
            ):
                self._levels[label] = None
        if encoding is not None:
            self._restore(encoding)
        self._lay_out()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.text, self.levels, self._levels, self._constants)

    @property
    def encoding(self) -> dict[str, Any] | None:
        """The levels of each category and the learnt constants as plain data, or None until settled."""
        if not self.names:
            return None
        levels = {label: self._levels[label] for label in self._statement.factors if self._levels[label]}
        return copy.deepcopy({"levels": levels, "constants": self._constants})

    @property
    def signature(self) -> Any:
        statement = self._statement
        return (
            self.names,
            self.response,
            self.log_rate,
            sorted(statement.offsets),
            {label: list(map(level_key, levels)) for label, levels in self._levels.items() if levels},
            self._constants,
        )

    def read(self, table: Table, name: str) -> Array:
        try:
            if name in self.categories or name in self.undecided:
                return read_labels(table, name, name in self.categories)
            return read_vector(table, name)
        except DataError as error:
            # The table's remedy for text is to use a formula, which this is.
            remedy = "add it to `levels` or put it inside C(...), and fit again"
            if name in self._statement.numbers:
                remedy = "use it only as a term of the right side"
            raise DataError(str(error).replace("use a formula", remedy)) from None

    def settled(self, columns: Columns) -> "Formula":
        return self if self.names else self.settled_by(lambda formula: formula.survey(columns))

    def settled_by(self, scan: Callable[["Formula"], Survey], glance: Survey | None = None) -> "Formula":
        """Return the formula as data that may come in pieces settle it. No rows settle nothing.

        `scan` returns a formula's `survey` of all the data. It is called once, and again for each
        layer of transforms inside transforms. `glance` is the survey of some rows: if it shows only
        that bare names hold numbers, that is all there is to learn.
        """
        formula = self
        if glance and all(isinstance(found, Seen) and not found.levels for found in glance.values()):
            formula = formula._taught(glance)
        while not formula.names and (survey := scan(formula)):
            formula = formula._taught(survey)
        return formula

    def survey(self, columns: Columns, compact: bool = False) -> Survey:
        """Return what rows show of all that can be learnt next. With `compact` it holds no long array."""
        survey: Survey = {}
        if not any(map(len, columns.values())):
            return survey
        known = self._constants
        with np.errstate(all="ignore"):
            for label, factor in self._statement.factors.items():
                if label not in self._levels and factor.value.needs <= known.keys():
                    values = factor.value.evaluate(columns, known)
                    holds_labels = factor.is_category or isinstance(values, Coded)
                    survey[label] = Seen.of(label, as_coded(values)) if holds_labels else Seen(label, {})
            for label, (transform, argument) in self._statement.transforms.items():
                if transform.shapes and label not in known and argument.needs <= known.keys():
                    values = argument.evaluate(columns, known)
                    # A row with no value is refused later, by an error that can name it.
                    finite = values[np.isfinite(values)]
                    if not len(finite):
                        raise DataError(f"What is inside {label} has no finite value. Correct the data.")
                    sample = Sample(finite, None, label, transform.degree)
                    survey[label] = sample.compact() if compact else sample
        return survey

    def predictors(self, columns: Columns, length: int) -> tuple[Array, Any]:
        if self._layout is None:
            if length:
                raise DataError(
                    "This formula learns its columns from the first data, and has had none. Fit some rows, "
                    "or declare its categories with `levels` and its constants in the formula."
                )
            return np.empty((0, 0)), None
        return self._layout.matrix(columns, self._constants, length), self._offset(columns)

    def observed(self, columns: Columns) -> Array:
        return self._statement.observed.evaluate(columns, self._constants) if self.names else np.empty(0)

    def single_row(self, data: Any, y: Any, aliases: Mapping[str, str]) -> PlainRow | None:
        if type(data) is not dict or y is not None or self._layout is None:
            return None
        scalars = {}
        try:
            for name, is_label in self._reads:
                value = data.get(aliases.get(name, name), data.get(name)) if aliases else data.get(name)
                if type(value) not in (_PLAIN_LABELS if is_label else PLAIN_NUMBERS):
                    return None
                if type(value) is not str and not -math.inf < value < math.inf:  # type: ignore[operator]
                    return None
                scalars[name] = value if is_label else np.float64(value)
            with np.errstate(all="ignore"):
                row, offset = self._layout.row(scalars, self._constants), self._offset(scalars)
                target, log_slope = float(self._statement.observed.evaluate(scalars, self._constants)), 0.0
            if self.log_rate:
                target, log_slope = math.log(target) / self.log_rate, -math.log(target * self.log_rate)
        except (ArithmeticError, LookupError, ValueError):
            return None
        return np.array(row, dtype=float), target if offset is None else target - float(offset), log_slope

    def _offset(self, columns: Mapping[str, Any]) -> Any:
        offsets = self._statement.offsets.values()
        return sum(offset.evaluate(columns, self._constants) for offset in offsets) if offsets else None

    def _declared(self, levels: Any) -> dict[str, list[Level]]:
        if not isinstance(levels, Mapping):
            raise ModelError("`levels` must map columns to lists, as in levels={'site': ['a', 'b']}.")
        statement = self._statement
        takers = [
            factor.column or label
            for label, factor in statement.factors.items()
            if not factor.levels and (factor.is_category or factor.column is not None)
        ]
        for name in levels.keys() - set(takers):
            raise ModelError(
                f"`levels` names {name!r}, but the formula has no such category whose levels are open."
                f"{suggestion(name, takers)}"
            )
        return {name: checked_levels(values, name) for name, values in levels.items()}

    def _restore(self, encoding: Any) -> None:
        factors, transforms = self._statement.factors, self._statement.transforms
        learners = {label: transform for label, (transform, _) in transforms.items() if transform.shapes}
        needed = {label for label, factor in factors.items() if factor.is_category}
        allowed = needed | {label for label, factor in factors.items() if factor.column is not None}
        match encoding:
            case {"levels": {**levels}, "constants": {**constants}} if (
                needed <= levels.keys() <= allowed and constants.keys() == learners.keys()
            ):
                stated = self._levels
                self._levels = {
                    label: checked_levels(levels[label], label) if label in levels else None
                    for label in factors
                }
                self._constants = {
                    label: transform.checked(constants[label]) for label, transform in learners.items()
                }
                if all(self._levels[label] == stated[label] for label in stated):
                    return
        raise ModelError(f"The encoding does not belong to the formula {self.text!r}. Fit again.")

    def _taught(self, survey: Survey) -> "Formula":
        levels, constants = dict(self._levels), dict(self._constants)
        for label, found in survey.items():
            if isinstance(found, Seen):
                levels[label] = _learnt_levels(self._statement.factors[label], found)
            else:
                transform = self._statement.transforms[label][0]
                constants[label] = transform.checked(transform.learn(found))
        return self._knowing(levels, constants)

    def _knowing(self, levels: dict[str, Any], constants: dict[str, Any]) -> "Formula":
        formula = object.__new__(Formula)
        vars(formula).update(vars(self), _levels=levels, _constants=constants)
        formula._lay_out()
        return formula

    def _lay_out(self) -> None:
        statement, factors = self._statement, self._statement.factors
        known = {label: levels for label, levels in self._levels.items() if levels}
        labels = (statement.labels | {factors[label].column for label in known}) - statement.numbers
        open_columns = {factor.column for label, factor in factors.items() if label not in self._levels}
        # A column that is also a bare name may be needed as a number.
        labels -= {
            factor.column
            for label, factor in factors.items()
            if not factor.is_category and label not in known
        }
        self.categories = tuple(name for name in self.inputs if name in labels)
        self.undecided = tuple(
            name for name in self.inputs if name in open_columns - labels - statement.numbers
        )
        self._reads = [(name, name in labels) for name in dict.fromkeys(self.inputs + self.outputs)]
        self._layout, self.names = None, ()
        learners = sum(bool(transform.shapes) for transform, _ in statement.transforms.values())
        if len(self._levels) == len(factors) and len(self._constants) == learners:
            self._layout = Layout(statement, known)
            self.names, terms = self._layout.names, self._layout.groups
            self.groups = TermGroups(terms, statement.terms)


def merge_surveys(*surveys: Survey) -> Survey:
    """Return the survey of several sets of rows together."""
    return functools.reduce(
        lambda first, second: (
            first
            | {
                label: first[label].merged(found) if label in first else found
                for label, found in second.items()
            }
        ),
        surveys,
        {},
    )


def _rebuilt(text: str, declared: Any, levels: dict[str, Any], constants: dict[str, Any]) -> Formula:
    return Formula(text, declared)._knowing(levels, constants)


def _learnt_levels(factor: Factor, seen: Seen) -> list[Level] | None:
    name, levels = factor.column or factor.label, seen.ordered()
    if not levels:
        return None
    if not factor.is_category and seen.look_like_measurements():
        raise DataError(
            f"{name!r} holds text that looks like numbers: {listing(levels[::-1])}. Convert it to "
            "numbers or, if it names categories, put it inside C(...)."
        )
    if len(levels) < 2:
        raise DataError(
            f"The formula learns its levels from the first data, in which {name!r} is always {levels[0]!r}. "
            f"Start with more rows, or declare every level: Model(..., levels={{{name!r}: [...]}})."
        )
    if any(isinstance(level, float) and not math.isfinite(level) for level in levels):
        raise DataError(f"{name!r} has no finite value in some rows. Correct or remove them.")
    return levels
