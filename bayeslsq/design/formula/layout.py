"""The columns of a formula whose levels are known: their names, their order and their values."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from bayeslsq.design.base import MOST_COEFFICIENTS, Columns
from bayeslsq.design.formula.labels import Level, as_coded, level_key
from bayeslsq.design.formula.statement import Factor, Statement
from bayeslsq.errors import DataError, ModelError, listing, suggestion
from bayeslsq.kernels import Array

#: A factor's label, and whether it is reduced: short of the one column that an intercept would repeat.
Part: TypeAlias = tuple[str, bool]


class Coding:
    """The columns of a factor that holds numbers."""

    def __init__(self, factor: Factor) -> None:
        self.factor, basis = factor, factor.basis
        self.width = len(basis.fields or ()) if basis else 1
        self.spans_intercept = bool(basis and basis.spans_intercept)

    def names(self, reduced: bool) -> list[str]:
        """Return the name of each column."""
        label, basis = self.factor.label, self.factor.basis
        return [f"{label}[{field}]" for field in basis.fields or ()][reduced:] if basis else [label]

    def columns(self, value: Any, reduced: bool) -> Any:
        """Return a sequence of columns, given the factor's value in every row."""
        return value[reduced:] if self.factor.basis else [value]

    def cells(self, value: Any, reduced: bool) -> list[float]:
        """Return `columns` for one row of scalars."""
        return value[reduced:] if self.factor.basis else [value]


class CategoryCoding(Coding):
    """The columns of a category."""

    def __init__(self, factor: Factor, levels: list[Level]) -> None:
        self.factor, self.width, self.spans_intercept, self._levels = factor, len(levels), True, levels
        self._positions = {level_key(level): position for position, level in enumerate(levels)}
        baseline = level_key(levels[0] if factor.baseline is None else factor.baseline)
        if baseline not in self._positions:
            raise ModelError(f"The baseline of {factor.label} is not among its levels, {listing(levels)}.")
        self._others = np.delete(np.arange(self.width), self._positions[baseline])
        self._baseline = self._positions[baseline]
        # formulaic makes any other contrast, once its names are asked for and its size is known to be safe.
        self._matrix: Array | None = None

    def names(self, reduced: bool) -> list[str]:
        label = self.factor.label
        if not reduced:
            return [f"{label}[{level}]" for level in self._levels]
        if self.factor.contrast == "treatment":
            return [f"{label}[T.{self._levels[position]}]" for position in self._others]
        from formulaic.transforms import ContrastsRegistry

        contrast = getattr(ContrastsRegistry, self.factor.contrast)()
        if self._matrix is None:
            self._matrix = np.asarray(contrast.get_coding_matrix(self._levels), dtype=float)
        template = contrast.get_factor_format(self._levels)
        return [
            template.format(name=label, field=field)
            for field in contrast.get_coding_column_names(self._levels)
        ]

    def columns(self, value: Any, reduced: bool) -> Any:
        column = as_coded(value)
        codes = column.positions()
        lookup = np.array([self._positions.get(level_key(label), -1) for label in column.labels], np.intp)
        positions = lookup[codes]
        if len(positions) and positions.min() < 0:
            code = int(codes[positions.argmin()])
            self._refuse(column.labels[code], f" in {column.locate(code)}" if column.locate else "")
        if reduced and self._matrix is not None:
            return self._matrix.T[:, positions]
        return positions == (self._others if reduced else np.arange(self.width))[:, None]

    def cells(self, value: Any, reduced: bool) -> list[float]:
        position = self._positions[value if type(value) is str else level_key(value)]
        if reduced and self._matrix is not None:
            return list(self._matrix[position])
        cells = [0.0] * self.width
        cells[position] = 1.0
        if reduced:
            del cells[self._baseline]
        return cells

    def _refuse(self, label: Any, where: str) -> NoReturn:
        name, key = self.factor.column or self.factor.label, level_key(label)
        raise DataError(
            f"{name!r} has the level {key!r}{where}, but the model knows only {listing(self._levels)}."
            f"{suggestion(key, self._positions)} A new level needs a coefficient of its own: declare all the "
            f"levels up front, as in Model(..., levels={{{name!r}: [...]}}), and fit again."
        )


class Layout:
    """The design matrix of a formula.

    Attributes
    ----------
    names : tuple of str
    groups : dict
        The names that belong to each term.
    """

    def __init__(self, statement: Statement, levels: Mapping[str, list[Level]]) -> None:
        self._codings = {
            label: CategoryCoding(factor, levels[label]) if label in levels else Coding(factor)
            for label, factor in statement.factors.items()
        }
        blocks = list(self._full_rank(statement.terms))
        self._blocks = [block for _, block in blocks]
        self._parts = {part: self._codings[part[0]] for block in self._blocks for part in block}
        fields = {part: coding.names(part[1]) for part, coding in self._parts.items()}
        self.groups: dict[str, list[str]] = {}
        for term, block in blocks:
            names = [":".join(cell) or "Intercept" for cell in _crossed([fields[part] for part in block])]
            self.groups.setdefault(":".join(term) or "1", []).extend(names)
        self.names = tuple(itertools.chain(*self.groups.values()))
        if len(set(self.names)) < len(self.names):
            repeated = sorted(
                name for name, run in itertools.groupby(sorted(self.names)) if len(list(run)) > 1
            )
            raise ModelError(f"The formula names two coefficients {listing(repeated)}. Rename that column.")

    def matrix(self, columns: Columns, constants: Mapping[str, Any], length: int) -> Array:
        """Return the design matrix, shape (length, p)."""
        values = {
            label: coding.factor.value.evaluate(columns, constants) for label, coding in self._codings.items()
        }
        parts = {part: coding.columns(values[part[0]], part[1]) for part, coding in self._parts.items()}
        matrix = np.empty((len(self.names), length))
        crossings = (cell for block in self._blocks for cell in _crossed([parts[part] for part in block]))
        for row, cell in zip(matrix, crossings, strict=True):
            row[:] = cell[0] if cell else 1.0
            for column in cell[1:]:
                row *= column
        return matrix.T

    def row(self, scalars: Mapping[str, Any], constants: Mapping[str, Any]) -> list[float]:
        """Return one row of the design matrix. An unknown level raises `KeyError`."""
        row = []
        for block in self._blocks:
            product = None
            for label, reduced in block:
                coding = self._codings[label]
                cells = coding.cells(coding.factor.value.evaluate(scalars, constants), reduced)
                product = cells if product is None else [cell * other for cell in cells for other in product]
            row += [1.0] if product is None else product
        return row

    def _full_rank(self, terms: Sequence[tuple[str, ...]]) -> Iterator[tuple[tuple[str, ...], list[Part]]]:
        """Yield for each term the products that add its span to that of the earlier terms, and no more.

        A category is the intercept plus its reduced columns. So a term is a sum of pieces, one for each
        subset of its categories, of which the new ones are kept.
        """
        spanned: set[frozenset[str]] = set()
        total = 0
        for term in terms:
            codings = [self._codings[label] for label in term]
            _require_room(math.prod(max(coding.width, 2 * coding.spans_intercept) for coding in codings))
            choices = [
                ((label,), ()) if self._codings[label].spans_intercept else ((label,),) for label in term
            ]
            pieces = [sum(choice, ()) for choice in itertools.product(*choices)]
            pieces = sorted((piece for piece in pieces if frozenset(piece) not in spanned), key=len)
            spanned.update(map(frozenset, pieces))
            for block in _gathered(
                [[(label, self._codings[label].spans_intercept) for label in piece] for piece in pieces]
            ):
                total += math.prod(self._codings[label].width - reduced for label, reduced in block)
                _require_room(total)
                yield term, block


def _gathered(pieces: list[list[Part]]) -> list[list[Part]]:
    """Join each piece that has a reduced factor with the one that lacks it, which gives the full factor."""
    kept: dict[frozenset[Part], tuple[int, list[Part]]] = {}
    for order, piece in enumerate(pieces):
        while partners := [
            (kept[rest][0], part) for part in piece if part[1] and (rest := frozenset(piece) - {part}) in kept
        ]:
            _, joined = min(partners)
            del kept[frozenset(piece) - {joined}]
            piece = [(part[0], False) if part == joined else part for part in piece]
        kept[frozenset(piece)] = order, piece
    return [piece for _, piece in kept.values()]


def _crossed(factors: list[Any]) -> Iterator[tuple[Any, ...]]:
    """Yield every choice of one column from each factor, with the first factor changing fastest."""
    return (cell[::-1] for cell in itertools.product(*reversed(factors)))


def _require_room(count: int) -> None:
    if count > MOST_COEFFICIENTS:
        raise ModelError(
            f"The formula has at least {min(count, 10**15):,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS:,}. Use fewer terms or levels. To fit each level apart, use fit_groups."
        )
