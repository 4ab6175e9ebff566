"""The columns of a formula whose encoding is complete: their names, their order and their values."""

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayeslsq.arguments import LARGEST
from bayeslsq.design.base import MOST_COEFFICIENTS, PLAIN_NUMBERS, Columns
from bayeslsq.design.formula.coding import CategoryCoding, NumberCoding
from bayeslsq.design.formula.encoding import Encoding
from bayeslsq.design.formula.statement import parse_formula
from bayeslsq.design.formula.terms import Term
from bayeslsq.errors import ModelError, listing
from bayeslsq.kernels import Array


class Part(NamedTuple):
    """A factor, with all its columns or reduced by one."""

    label: str
    reduced: bool


#: Parts whose columns are multiplied in every combination. The intercept has none.
Block: TypeAlias = list[Part]


class Layout:
    """The design matrix of a formula.

    Attributes
    ----------
    names : tuple of str
    terms : TermNames
    """

    def __init__(self, encoding: Encoding) -> None:
        self._statement = statement = encoding.statement
        self._factors, self._constants = statement.factors, encoding.constants
        self._offsets, categories = statement.offsets.values(), set(encoding.label_columns()[0])
        # What a row without its response must hold, and one with it, and whether each value is a label.
        self._needed = [
            [(name, name in categories) for name in dict.fromkeys(names)]
            for names in (statement.inputs, statement.inputs + statement.outputs)
        ]
        blocks = _full_rank(encoding)
        self._blocks = list(itertools.chain(*blocks.values()))
        self._codings = {
            part: _coding(encoding, part) for part in dict.fromkeys(itertools.chain(*self._blocks))
        }
        self._cells = [[self._codings[part].cells for part in block] for block in self._blocks]
        fields = {part: coding.names for part, coding in self._codings.items()}
        names = {
            term: [":".join(choice) or "Intercept" for choice in _crossed(own, fields)]
            for term, own in blocks.items()
        }
        self.names, self.terms = tuple(itertools.chain(*names.values())), TermNames(names)
        if len(set(self.names)) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ModelError(f"The formula names two coefficients {listing(repeated)}. Rename that column.")

    def columns(self, data: Columns) -> Iterator[Any]:
        """Yield the columns of the design matrix, each an array or the constant 1."""
        values = {
            label: factor.value.evaluate(data, self._constants) for label, factor in self._factors.items()
        }
        columns = {part: coding.columns(values[part.label]) for part, coding in self._codings.items()}
        for choice in _crossed(self._blocks, columns):
            yield functools.reduce(operator.mul, choice) if choice else 1.0

    def one_row(
        self, data: Any, aliases: Mapping[str, str], with_response: bool
    ) -> tuple[Array, float, Any] | None:
        """Return the predictors, offset and response of a dict of plain values: the short cut for streams.

        None leaves `data` to the general code.
        """
        if type(data) is not dict:
            return None
        statement, scalars = self._statement, {}
        # Arithmetic takes NumPy's floats, to behave as it does on columns. Python's are quicker.
        number = np.float64 if statement.computed else float
        for name, is_label in self._needed[with_response]:
            value: Any = data.get(aliases.get(name, name), data.get(name)) if aliases else data.get(name)
            is_number = type(value) in PLAIN_NUMBERS and -LARGEST <= value <= LARGEST
            if not (is_number or (is_label and type(value) is str)):
                return None
            scalars[name] = value if is_label else number(value)
        try:
            if not statement.computed:
                return np.array(self._row(scalars)), 0.0, scalars.get(statement.response)
            # Whether text can stand for a number is for the general code to say.
            if statement.quoted and any(
                type(scalars.get(text.name, "")) is not str for text in statement.quoted
            ):
                return None
            with np.errstate(all="ignore"):
                observed = with_response and float(statement.observed.evaluate(scalars, self._constants))
                return np.array(self._row(scalars)), float(self.offset(scalars) or 0.0), observed
        except (ArithmeticError, LookupError, ValueError):
            return None

    def _row(self, scalars: Mapping[str, Any]) -> list[float]:
        """Return one row of the design matrix, in a fraction of the time. A new level raises `KeyError`."""
        row, constants = [], self._constants
        for block in self._cells:
            product = None
            for cells_of in block:
                cells = cells_of(scalars, constants)
                product = cells if product is None else [cell * other for cell in cells for other in product]
            row += [1.0] if product is None else product
        return row

    def offset(self, data: Mapping[str, Any]) -> Any:
        """Return the sum of the offsets, for columns or for scalars, or None if there are none."""
        if not self._offsets:
            return None
        return sum(offset.evaluate(data, self._constants) for offset in self._offsets)


class TermNames(Mapping[str, Sequence[str]]):
    """The coefficients of each term. A key may be written in any way that the formula could have it."""

    def __init__(self, names: Mapping[Term, list[str]]) -> None:
        self._by_label = {":".join(term) or "1": own for term, own in names.items()}
        self._by_factors = {frozenset(term): own for term, own in names.items()}

    def __getitem__(self, key: str) -> Sequence[str]:
        if key in self._by_label:
            return self._by_label[key]
        try:
            (term,) = parse_formula(f"`the response` ~ 0 + {key}").terms
        except ValueError:  # It is not valid, or is more than one term.
            raise KeyError(key) from None
        return self._by_factors[frozenset(term)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_label)

    def __len__(self) -> int:
        return len(self._by_label)


def _coding(encoding: Encoding, part: Part) -> NumberCoding | CategoryCoding:
    factor, levels = encoding.statement.factors[part.label], encoding.levels[part.label]
    return CategoryCoding(factor, part.reduced, levels) if levels else NumberCoding(factor, part.reduced)


def _crossed(blocks: list[Block], options: Mapping[Part, Any]) -> Iterator[tuple[Any, ...]]:
    """Yield, block by block, every choice of one option for each part. The first part changes fastest."""
    for block in blocks:
        for choice in itertools.product(*[options[part] for part in reversed(block)]):
            yield choice[::-1]


def _full_rank(encoding: Encoding) -> dict[Term, list[Block]]:
    """Return for each term the blocks that add its span to that of the earlier terms, and no more.

    A category is the intercept plus its reduced columns. So a term is a sum of pieces, one for each
    subset of its categories, of which the new ones are kept. formulaic keeps this rule private.
    """
    widths, reducible = {}, set()
    for label, factor in encoding.statement.factors.items():
        levels, basis = encoding.levels[label], factor.basis
        widths[label] = len(basis.fields or ()) if basis else len(levels) or 1
        if levels or (basis and basis.spans_intercept):
            reducible.add(label)
    blocks, spanned, total = {}, set[frozenset[Part]](), 0
    for term in encoding.statement.terms:
        # This also bounds the number of pieces, before they are listed.
        _require_room(math.prod(max(widths[label], 2 * (label in reducible)) for label in term))
        pieces = [piece for piece in _pieces(term, reducible) if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, pieces))
        blocks[term] = _gathered(pieces) if len(pieces) > 1 else pieces
        total += sum(math.prod(widths[label] - reduced for label, reduced in block) for block in blocks[term])
        _require_room(total)
    return blocks


def _pieces(term: Term, reducible: set[str]) -> Iterator[Block]:
    """Yield the term with each of its reducible factors either reduced or left out."""
    choices = [[Part(label, True), None] if label in reducible else [Part(label, False)] for label in term]
    return (list(filter(None, choice)) for choice in itertools.product(*choices))


def _gathered(pieces: list[Block]) -> list[Block]:
    """Join each piece that has a reduced factor with the earliest that lacks it, into the full factor."""
    kept: dict[frozenset[Part], tuple[int, Block]] = {}
    for order, piece in enumerate(sorted(pieces, key=len)):
        while partners := [(kept[rest][0], part) for part, rest in _rests(piece) if rest in kept]:
            _, joined = min(partners)
            del kept[frozenset(piece) - {joined}]
            piece = [Part(part.label, False) if part == joined else part for part in piece]
        kept[frozenset(piece)] = order, piece
    return [piece for _, piece in kept.values()]


def _rests(piece: Block) -> list[tuple[Part, frozenset[Part]]]:
    """Return each reduced part, with what is left of the piece without it."""
    return [(part, frozenset(piece) - {part}) for part in piece if part.reduced]


def _require_room(count: int) -> None:
    if count > MOST_COEFFICIENTS:
        raise ModelError(
            f"The formula has at least {min(count, 10**15):,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS:,}. Use fewer terms or levels. To fit each level apart, use fit_groups."
        )
