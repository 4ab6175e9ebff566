"""A fitted curve as a function of one input, with any others held fixed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslsq.arguments import LARGEST
from bayeslsq.design.base import Design
from bayeslsq.design.rows import NewRows
from bayeslsq.design.table import Table
from bayeslsq.distributions.marginal import Linear
from bayeslsq.errors import BayesLsqError, DataError, Remedy, UnsupportedError, listing, option, suggestion
from bayeslsq.internals import reader_of, solution_of
from bayeslsq.kernels import Array
from bayeslsq.kernels.crossings import EVERY_SCALE, around, bisect
from bayeslsq.posterior import Posterior
from bayeslsq.prediction import rows_at

Range = tuple[float, float]
_AS_IN_BOUNDS = (", as in ", Remedy("bounds=(low, high)", "--bounds LOW HIGH"), ".")


def checked_range(pair: Any, argument: str) -> Range:
    """Check a pair (low, high). Either end may be infinite."""
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        also = "Normal(mean, sd=...) or " if argument == "prior" else ""
        raise BayesLsqError(
            option(argument), f" must be {also}a pair (low, high) with low < high, not {pair!r}."
        )
    return low, high


class Curve:
    """The left side of a model, as written, along the one input that `at` leaves free.

    That input is `name`, and it is sought within `bounds`.
    """

    def __init__(self, post: Posterior, at: Mapping[str, Any], bounds: Range | None) -> None:
        self.bounds = (-math.inf, math.inf) if bounds is None else checked_range(bounds, "bounds")
        self._solution = solution_of(post).identified()
        self._design = design = reader_of(post).design
        self._noise = reader_of(post).noise
        self.name, table = _free_input(design, at, self._noise.size_columns), Table(dict(at), {})
        self._fixed = {name: np.ravel(reader_of(post).column(table, name)) for name in at}
        for name, value in self._fixed.items():
            if value.size != 1 or value[0] != value[0]:  # NaN, which isnan cannot ask of a label.
                raise DataError(option("at"), f" must give one value for {name!r}, not {at[name]!r}.")
        if design.grouping:
            with np.errstate(all="ignore"):
                rows = self._rows(np.clip(np.ones(1), *self.bounds))
            try:
                self._solution.linear(rows)
            except DataError:
                given = ", ".join(f"{name} = {at[name]!r}" for name in design.group_columns)
                raise DataError(
                    f"The fit has no rows of the group with {given}, so it has no curve of it to read. "
                    "Name a level that was fitted, or update the fit with standards from this one."
                ) from None

    def distribution(self, x: Array, noise: Any = 0.0, extra: float = 0.0) -> Linear:
        """Return the distribution at each x, with noise as in `Solution.linear`."""
        return self._solution.linear(self._rows(x), noise, extra).marginal()

    def noise(self, x: Array, reading: float, is_weighted: bool) -> Array:
        """Return the sd over sigma that the model gives a reading at each x, which is NaN if it gives none.

        If the reading `is_weighted` already, the model's weights are left out.
        """
        design, columns = self._design, self._columns(x)
        if len(design.outputs) == 1 and design.outputs[0] in self._noise.size_columns:
            values = np.full(len(x), reading)
            if design.response in design.outputs:  # As in a prediction, the curve stands for the response.
                values = np.exp(design.log_rate * self.height(x)) if design.log_rate else self.height(x)
            columns = {design.outputs[0]: values} | columns
        noise = self._noise.of_new_readings(columns, 1.0 if is_weighted else None)
        if noise is None:
            raise self._noise.lacking("in ", option("at"))
        return np.where(noise <= LARGEST, noise, np.full(len(x), np.nan))

    def height(self, x: Array) -> Array:
        """Return the posterior mean at each x, which is not finite where the curve has no value."""
        return self._solution.linear(self._rows(x)).mean()

    def grid(self, *more: Array) -> Array:
        """Return rising points within the bounds: at every scale, crowded at each bound, and `more`."""
        low, high = self.bounds
        even = np.linspace(low, high, 1001) if math.isfinite(high - low) else np.empty(0)
        x = np.unique(np.concatenate([EVERY_SCALE, even, around(low, 1e-6), around(high, 1e-6), *more]))
        x = x[(x >= low) & (x <= high) & np.isfinite(x)]
        # Leave out where the curve or its spread is too large to square, but not where it has no value.
        rows, spreads = self._rows(x), np.sqrt(self._solution.shape_matrix().diagonal())
        return x[~(np.abs(rows.design) @ np.fmax(spreads, 1.0) + np.abs(rows.offset) > 1e40 * LARGEST)]

    def solve(self, target: float) -> float:
        """Return the x at which the mean passes through `target`. There must be exactly one."""
        roots = self._roots(target)
        if len(roots) > 1:
            raise DataError(
                f"The curve takes that value more than once, at {self.name!r} = "
                f"{listing(float(f'{root:.6g}') for root in roots)}. Choose a range in which it is monotone",
                *_AS_IN_BOUNDS,
            )
        if not len(roots):
            where = " within the bounds" if np.isfinite(self.bounds).any() else ""
            raise DataError(
                f"The fitted curve was not found to reach that value at any {self.name!r}{where}. Check the "
                "reading, and that the curve has a slope. If it turns, give a range in which it is monotone",
                *_AS_IN_BOUNDS,
            )
        return float(roots[0])

    def slope(self, x: float) -> float:
        """Return the derivative of the mean, from the smallest step that rounding leaves ten digits of."""
        for step in max(1e-10 * abs(x), 1e-100) * 4.0 ** np.arange(200):
            ends = np.array([x - step, x + step])
            rows = self._rows(ends)
            low, high = np.column_stack(
                [rows.design * self._solution.mean, rows.offset, *(own.columns for own in rows.groups)]
            )
            if not np.abs(high - low).sum() <= 1e-5 * np.abs(high[high != low]).sum():
                break
        return float(self._solution.rise(self._rows(ends[:1]), self._rows(ends[1:]))[0] / (ends[1] - ends[0]))

    def _roots(self, target: float) -> Array:
        grid = self.grid()
        gaps = self.height(grid) - target
        cells = np.flatnonzero(((gaps[1:] > 0) != (gaps[:-1] > 0)) & np.isfinite(np.diff(gaps)))
        falls = gaps[cells] > 0
        found = bisect(lambda x: self.height(x) > target, grid[cells + ~falls], grid[cells + falls])
        if not len(found):
            return found
        # The sign changes at a pole too, but there the gap grows as it is closed in on.
        return found[np.abs(self.height(found) - target) <= np.abs(gaps[[cells, cells + 1]]).max(axis=0)]

    def _columns(self, x: Array) -> dict[str, Array]:
        return {name: np.repeat(value, len(x)) for name, value in self._fixed.items()} | {self.name: x}

    def _rows(self, x: Array) -> NewRows:
        try:
            return rows_at(self._design, self._columns(x), len(x))
        except (ArithmeticError, ValueError, TypeError, IndexError) as error:
            raise DataError(
                f"The model cannot be evaluated at every number {self.name!r} ({error}). Give the range "
                "in which it can",
                *_AS_IN_BOUNDS,
            ) from error


def _free_input(design: Design, at: Mapping[str, Any], others: tuple[str, ...]) -> str:
    if design.is_verbatim:
        raise UnsupportedError(
            "A design matrix does not say how its columns depend on x. State the model as an equation, "
            "such as 'y = a + b*x'."
        )
    if not hasattr(at, "keys"):
        raise DataError(f"`at` must map inputs to their values, as in at={{'site': 'b'}}, but is {at!r}.")
    for name in at.keys() - {*design.inputs, *others}:
        raise DataError(
            option("at"),
            f" names {name!r}, but the inputs are {listing(design.inputs)}.{suggestion(name, design.inputs)}",
        )
    free = [name for name in design.inputs if name not in at]
    if len(free) != 1 or free[0] in (*design.categories, *design.group_columns):
        raise UnsupportedError(
            f"This needs exactly one numeric input to be free, but the free inputs are: "
            f"{listing(free) or 'none'}. Hold every other one fixed, as in ",
            Remedy("at={'name': value}", "--at NAME=VALUE"),
            ".",
        )
    if free[0] in design.outputs:
        raise UnsupportedError(
            f"The left side of {design.text!r} depends on {free[0]!r} too, so a reading alone does not give "
            f"its value. Rewrite the model with {free[0]!r} on the right side only."
        )
    return free[0]
