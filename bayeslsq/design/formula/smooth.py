"""The smooth ``s(x)``: a natural cubic spline with a penalty on its second derivative, as a mixed model.

The penalty leaves a straight line free, which is the first column. The other columns are combined so that the
penalty is proportional to the sum of their squared coefficients, which makes it an independent normal prior.
Each column is a natural spline, so its values at the knots define it. Those are the constants.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslsq.arguments import finite_array, finite_number
from bayeslsq.design.formula.transforms import Constants, Sample, Transform
from bayeslsq.errors import DataError, ModelError
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces

#: What tells the unpenalised column from the others, which are numbered from the smoothest.
LINEAR = "linear"
_MOST_KNOTS = 500
#: How far beyond learnt knots a fitted row may lie, as a share of their span. Chance takes later rows so far.
_OVERHANG = 0.25


class Smooth(Transform):
    """`k` counts the basis functions, with the constant that the intercept gives. `knots` are inner ones.

    Given both bounds, it learns nothing: the knots are evenly spaced unless they are given, and x spread
    evenly between the bounds takes the place of the first data.
    """

    fields = ()

    def __init__(
        self, label: str, k: Any = None, knots: Any = None, lower_bound: Any = None, upper_bound: Any = None
    ) -> None:
        if k is not None and knots is not None:
            raise ModelError(f"{label} has both `k` and `knots`. Give one of them.")
        self.label = label
        self._inner = (
            None if knots is None else np.sort(finite_array(knots, f"`knots` in {label}"), axis=None)
        )
        size = (10 if k is None else k) if self._inner is None else len(self._inner) + 2
        self._size = self._whole(size, "k", 3, _MOST_KNOTS)
        self._lower, self._upper = (
            bound if bound is None else finite_number(bound, f"`{name}` in {label}")
            for name, bound in (("lower_bound", lower_bound), ("upper_bound", upper_bound))
        )
        given = [self._lower, *(() if self._inner is None else self._inner), self._upper]
        if not (np.diff([knot for knot in given if knot is not None]) > 0).all():
            raise ModelError(f"The knots of {label} must differ, and lie strictly between its bounds.")
        self.shapes = {"knots": (self._size,), "values": (self._size, self._size - 1)}
        self._given: Constants = {}
        if self._lower is not None and self._upper is not None:
            knots = np.linspace(self._lower, self._upper, self._size) if knots is None else np.array(given)
            # Four Gauss points between two knots integrate a product of cubics exactly.
            nodes, weights = np.polynomial.legendre.leggauss(4)
            widths = np.diff(knots)[:, None]
            x = knots[:-1, None] + widths * (nodes + 1) / 2
            self.shapes, self._given = {}, _constants(knots, x.ravel(), (widths * weights).ravel())

    def fields_given(self, constants: Constants) -> Sequence[Any]:
        return [LINEAR, *range(1, len((constants or self._given)["knots"]) - 1)]

    def learn(self, sample: Sample) -> dict[str, Any]:
        x, weights = sample.distinct()
        lower = x[0] if self._lower is None else self._lower
        upper = x[-1] if self._upper is None else self._upper
        if len(inside := x[(x >= lower) & (x <= upper)]) >= 3:
            shares = np.linspace(0, 1, min(self._size, len(inside)))[1:-1]
            inner = np.quantile(inside, shares) if self._inner is None else self._inner
            if (np.diff(knots := np.array([lower, *inner, upper])) > 0).all():
                return _constants(knots, x, weights)
        self._too_few("s(x, lower_bound=..., upper_bound=...)")

    def checked(self, constants: Any) -> dict[str, Any]:
        if isinstance(constants, Mapping) and constants.keys() == self.shapes.keys():
            knots, values = (
                finite_array(constants[key], f"The {key} of {self.label}") for key in self.shapes
            )
            has_shape = knots.ndim == 1 and values.shape == (knots.size, knots.size - 1)
            if has_shape and 3 <= knots.size <= self._size and (np.diff(knots) > 0).all():
                return {"knots": knots.tolist(), "values": values.tolist()}
        raise ModelError(f"The encoding of {self.label} must hold its knots and its values there. Fit again.")

    def require_covered(self, x: Any, constants: Constants) -> None:
        """Refuse later rows that lie well beyond a bound which the first rows set."""
        lower, upper = constants["knots"][0], constants["knots"][-1]
        x, reach = np.atleast_1d(x), _OVERHANG * (upper - lower)
        beyond = (self._lower is None) & (x < lower - reach) | (self._upper is None) & (x > upper + reach)
        if beyond.any():
            raise DataError(
                f"{self.label} took its knots, {lower:g} to {upper:g}, from the first data, so it cannot "
                f"bend at {x[beyond][0]:g}. Fit all the rows together, or declare its lower_bound and "
                "upper_bound."
            )

    def apply(self, x: Any, constants: Constants) -> Any:
        known = constants or self._given
        return list(_interpolated(np.array(known["knots"]), np.array(known["values"]), x).T)


def _interpolated(knots: Array, values: Array, x: Any) -> Array:
    """Return at `x` the natural splines with these columns of values. Beyond the knots they are lines."""
    from scipy.interpolate import CubicSpline

    start, span = knots[0], knots[-1] - knots[0]
    spline = CubicSpline((knots - start) / span, values, bc_type="natural")
    place = (np.atleast_1d(x) - start) / span
    nearest = place.clip(0, 1)
    columns, outside = spline(nearest), place != nearest
    columns[outside] += spline(nearest[outside], 1) * (place - nearest)[outside, None]
    return np.asarray(columns if np.ndim(x) else columns[0])


def _constants(knots: Array, x: Array, weights: Array) -> dict[str, Any]:
    """Return the knots and each column's values there, centred and scaled over `x` with its weights."""
    size, roots = len(knots), np.sqrt(weights / weights.sum())
    # For the spline with the values f at the knots, |triangle @ f| is its root mean square over x.
    triangle = np.zeros((size, size))
    for piece in pieces(len(x), 16_384):
        rows = _interpolated(knots, np.eye(size), x[piece]) * roots[piece, None]
        triangle = np.linalg.qr(np.vstack([triangle, rows]), mode="r")

    # Its second derivatives c at the inner knots solve overlaps @ c = differences @ f, and the penalty is
    # c @ overlaps @ c. So each of these wiggles has a penalty of one.
    places = (knots - knots[0]) / (knots[-1] - knots[0])
    widths = np.diff(places)
    differences = np.diff(np.diff(np.eye(size), axis=0) / widths[:, None], axis=0)
    lower_overlaps = np.diag((widths[:-1] + widths[1:]) / 3) + np.diag(widths[1:-1] / 6, -1)
    wiggles = np.zeros((size, size - 2))
    wiggles[1:-1] = np.linalg.solve(differences[:, 1:-1], np.linalg.cholesky(lower_overlaps))

    # Neither taking a line away nor rotating changes the penalty.
    constant = triangle.sum(axis=1)
    line = places - constant @ triangle @ places
    line /= np.linalg.norm(triangle @ line)
    free = np.column_stack([np.ones(size), line])
    wiggles -= free @ (triangle @ free).T @ triangle @ wiggles
    _, sizes, rotation = np.linalg.svd(triangle @ wiggles, full_matrices=False)
    wiggles = wiggles @ rotation.T / np.linalg.norm(sizes)
    # Each column's first value that is well clear of rounding is positive.
    first = (np.abs(wiggles) > 1e-3 * np.abs(wiggles).max(axis=0)).argmax(axis=0)
    wiggles *= np.sign(wiggles[first, np.arange(size - 2)])
    return {"knots": knots.tolist(), "values": np.column_stack([line, wiggles]).tolist()}
