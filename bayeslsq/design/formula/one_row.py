"""The short cut by which a stream reads a dict of plain values."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from bayeslsq.design.base import PLAIN_NUMBERS
from bayeslsq.design.formula.encoding import Encoding
from bayeslsq.design.formula.layout import Layout
from bayeslsq.inference.arguments import LARGEST
from bayeslsq.kernels import Array


class OneRow:
    """Evaluates a formula on scalars: its right side and, if `with_response`, its left."""

    def __init__(
        self, encoding: Encoding, layout: Layout, categories: Container[str], with_response: bool
    ) -> None:
        statement = encoding.statement
        self._layout, self._constants = layout, encoding.constants
        self._response = statement.response
        self._observed = statement.observed.evaluate if with_response else None
        names = dict.fromkeys(statement.inputs + statement.outputs if with_response else statement.inputs)
        self._names = [(name, name in categories) for name in names]
        # Whether text can stand for a number is for the general code to say.
        self._tested = [quoted.name for quoted in statement.quoted if quoted.name in names]
        # Arithmetic takes NumPy's floats, to behave as it does on columns. Python's are quicker.
        self._computes = bool(statement.computed)
        self._number = np.float64 if self._computes else float

    def read(self, data: Any, aliases: Mapping[str, str]) -> tuple[Array, float, Any] | None:
        """Return the predictors, the offset and the response, or None to leave `data` to the general code."""
        if type(data) is not dict:
            return None
        scalars = {}
        for name, is_label in self._names:
            value: Any = data.get(aliases.get(name, name), data.get(name)) if aliases else data.get(name)
            is_number = type(value) in PLAIN_NUMBERS and -LARGEST <= value <= LARGEST
            if not (is_number or (is_label and type(value) is str)):
                return None
            scalars[name] = value if is_label else self._number(value)
        try:
            if not self._computes:
                return np.array(self._layout.row(scalars)), 0.0, scalars.get(self._response)
            if self._tested and any(type(scalars[name]) is not str for name in self._tested):
                return None
            with np.errstate(all="ignore"):
                row, offset = self._layout.row(scalars), self._layout.offset(scalars)
                observed = self._observed and float(self._observed(scalars, self._constants))
            return np.array(row), float(offset or 0.0), observed
        except (ArithmeticError, LookupError, ValueError):
            return None
