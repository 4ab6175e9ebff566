"""A fitted curve as a function of one input, with any others held fixed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslsq.design.table import Table
from bayeslsq.errors import DataError, UnsupportedError, listing, suggestion
from bayeslsq.inference.marginals import Linear
from bayeslsq.inference.priors import LARGEST
from bayeslsq.kernels import Array
from bayeslsq.posterior import Posterior
from bayeslsq.studies.crossings import bisect


class Curve:
    """The left side of a model, as written, along the one input that `at` leaves free.

    Attributes
    ----------
    name : str
        That input.
    """

    def __init__(self, post: Posterior, at: Mapping[str, Any]) -> None:
        self._post, self._mean, reader = post, post.mean.to_numpy(), post.model.reader
        self._design = design = reader.design
        if design.is_verbatim:
            raise UnsupportedError(
                "A design matrix does not say how its columns depend on x. State the model as an equation, "
                "such as 'y = a + b*x'."
            )
        for name in at.keys() - set(design.inputs):
            raise DataError(
                f"`at` names {name!r}, but the inputs are {listing(design.inputs)}."
                f"{suggestion(name, design.inputs)}"
            )
        free = [name for name in design.inputs if name not in at]
        if len(free) != 1 or free[0] in getattr(design, "categories", ()):
            raise UnsupportedError(
                f"This needs exactly one numeric input to be free, but the free inputs are: "
                f"{listing(free) or 'none'}. Hold every other one fixed, as in at={{'name': value}}."
            )
        (self.name,), table = free, Table(dict(at), {})
        self._fixed = {name: np.ravel(design.read(table, name)) for name in at}
        for name, value in self._fixed.items():
            if value.size != 1 or value[0] != value[0]:
                raise DataError(f"`at` must give one value for {name!r}, not {at[name]!r}.")

    def distribution(self, x: Array, noise: float = 0.0, extra: float = 0.0) -> Linear:
        """Return the distribution at each x, with noise as in ``solution.combine``."""
        rows, offset = self._rows(x)
        return self._post.solution.combine(rows, offset, noise, extra)

    def height(self, x: Array) -> Array:
        """Return the posterior mean at each x, which is not finite where the curve has no value."""
        rows, offset = self._rows(x)
        return np.asarray(rows @ self._mean + offset)

    def within_reach(self, x: Array) -> Array:
        """Return the points at which neither the curve nor its spread is too large to square."""
        rows, offset = self._rows(x)
        spreads = np.sqrt(self._post.solution.shape_matrix().diagonal())
        return x[~(np.abs(rows) @ np.fmax(spreads, 1.0) + np.abs(offset) > 1e40 * LARGEST)]

    def solve(self, target: float, grid: Array) -> Array:
        """Return every x within the grid at which the mean passes through `target`."""
        gaps = self.height(grid) - target
        cells = np.flatnonzero(((gaps[1:] > 0) != (gaps[:-1] > 0)) & np.isfinite(np.diff(gaps)))
        falls = gaps[cells] > 0
        found = bisect(lambda x: self.height(x) > target, grid[cells + ~falls], grid[cells + falls])
        if not len(found):
            return found
        # The sign changes at a pole too, but there the gap grows as it is closed in on.
        return found[np.abs(self.height(found) - target) <= np.abs(gaps[[cells, cells + 1]]).max(axis=0)]

    def slope(self, x: float) -> float:
        """Return the derivative of the mean, from the smallest step that rounding leaves ten digits of."""
        for step in max(1e-10 * abs(x), 1e-100) * 4.0 ** np.arange(200):
            ends = np.array([x - step, x + step])
            low, high = np.column_stack(self._rows(ends)) * np.append(self._mean, 1.0)
            if not np.abs(high - low).sum() <= 1e-5 * np.abs(high[high != low]).sum():
                break
        return float((high - low).sum() / (ends[1] - ends[0]))

    def _rows(self, x: Array) -> tuple[Array, Array]:
        columns = {name: np.repeat(value, len(x)) for name, value in self._fixed.items()} | {self.name: x}
        try:
            rows, offset = self._design.predictors(columns, len(x))
        except (ArithmeticError, ValueError, TypeError, IndexError) as error:
            raise DataError(
                f"The model cannot be evaluated at every number {self.name!r} ({error}). Give the range "
                "in which it can, as in bounds=(low, high)."
            ) from error
        return rows, np.zeros(len(x)) + (0.0 if offset is None else offset)
