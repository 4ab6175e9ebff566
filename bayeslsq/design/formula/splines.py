"""Spline bases. Their knots are placed here, from a `Sample`, and formulaic evaluates them."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayeslsq.arguments import finite_array, finite_number
from bayeslsq.design.base import MOST_COEFFICIENTS
from bayeslsq.design.formula.transforms import HIGHEST_DEGREE, Constants, Sample, Transform
from bayeslsq.design.functions import float32_twins
from bayeslsq.errors import DataError, ModelError, listing
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces

_EXTRAPOLATIONS = ("raise", "extend", "clip", "zero")


class _Spline(Transform):
    """Knots and bounds, each given or learnt. The basis has `spare` more columns than inner knots."""

    fields: range

    def __init__(
        self, label: str, spare: int, df: Any, knots: Any, lower: Any, upper: Any, extrapolation: Any
    ) -> None:
        if df is not None and knots is not None:
            raise ModelError(f"{label} has both `df` and `knots`. Give one of them.")
        if extrapolation not in _EXTRAPOLATIONS:
            raise ModelError(f"In {label}, `extrapolation` must be one of {listing(_EXTRAPOLATIONS)}.")
        self.label, self._extrapolation, self.shapes = label, extrapolation, {}
        self._given: dict[str, Any] = {}
        for name, bound in (("lower_bound", lower), ("upper_bound", upper)):
            if bound is None:
                self.shapes[name] = ()
            else:
                self._given[name] = finite_number(bound, f"`{name}` in {label}")
        knots = np.sort(finite_array([] if knots is None else knots, f"`knots` in {label}"), axis=None)
        self._width = self._whole(
            len(knots) + spare if df is None else df, "df", max(spare, 1), MOST_COEFFICIENTS
        )
        if df is not None and self._width > spare:
            self.shapes["knots"] = (self._width - spare,)
        else:
            self._given["knots"] = knots.tolist()
        if not self.shapes:
            self._require_order(self._given)

    def checked(self, constants: Any) -> dict[str, Any]:
        constants = super().checked(constants)
        self._require_order(self._given | constants)
        return constants

    def learn(self, sample: Sample) -> dict[str, Any]:
        known = {"lower_bound": sample.values.min(), "upper_bound": sample.values.max()} | self._given
        if "knots" in self.shapes:
            inside = sample.between(known["lower_bound"], known["upper_bound"])
            probabilities = np.linspace(0, 1, self.shapes["knots"][0] + 2)[1:-1]
            known["knots"] = self._knots(inside, probabilities).tolist() if inside.count else [np.nan]
        if not _in_order(known):
            self._too_few("knots=[...], lower_bound=..., upper_bound=...")
        return {name: known[name] for name in self.shapes if name in known}

    def apply(self, x: Any, constants: Constants) -> Any:
        known, flat = self._given | dict(constants), np.atleast_1d(x)
        lower, upper = known["lower_bound"], known["upper_bound"]
        for bound in (lower, upper):
            for twin in float32_twins(bound):
                if not lower <= twin <= upper:
                    flat = np.where(flat == twin, bound, flat)
        if self._extrapolation == "raise" and (outside := (flat < lower) | (flat > upper)).any():
            raise DataError(
                f"{self.label} covers {lower:g} to {upper:g}, but has met {flat[outside][0]:g}. Declare "
                "lower_bound=... and upper_bound=... in the formula, or extrapolation='extend'."
            )
        columns = list(self._basis(flat, **known).values())
        if not np.isfinite(flat).all():  # formulaic may turn these into valid rows.
            columns[-1] = np.where(np.isfinite(flat), columns[-1], np.nan)
        return columns if np.ndim(x) else [column[0] for column in columns]

    @abstractmethod
    def _knots(self, sample: Sample, probabilities: Array) -> Array:
        """Return the inner knots, given the values that lie within the bounds."""

    @abstractmethod
    def _basis(self, x: Array, **known: Any) -> Any:
        """Return formulaic's dict of columns. It learns nothing, as every constant is passed to it."""

    def _require_order(self, known: Constants) -> None:
        if not _in_order(known):
            raise ModelError(f"The knots of {self.label} must differ, and lie strictly between its bounds.")


class BSpline(_Spline):
    """A basis of B-splines, with learnt knots at quantiles."""

    def __init__(
        self,
        label: str,
        df: Any = None,
        knots: Any = None,
        degree: Any = 3,
        include_intercept: Any = False,
        lower_bound: Any = None,
        upper_bound: Any = None,
        extrapolation: Any = "raise",
    ) -> None:
        self.label, self.spans_intercept = label, bool(include_intercept)
        self._order = self._whole(degree, "degree", 0, HIGHEST_DEGREE)
        spare = self._order + self.spans_intercept
        super().__init__(label, spare, df, knots, lower_bound, upper_bound, extrapolation)
        self.fields = range(self._width) if include_intercept else range(1, self._width + 1)

    def _knots(self, sample: Sample, probabilities: Array) -> Array:
        return sample.quantiles(probabilities)

    def _basis(self, x: Array, **known: Any) -> Any:
        from formulaic.transforms import basis_spline

        options = {"include_intercept": self.spans_intercept, "extrapolation": self._extrapolation}
        return basis_spline(x, degree=self._order, **options, **known)


class CubicSpline(_Spline):
    """A natural or cyclic cubic basis, with learnt knots at quantiles of the different values."""

    def __init__(
        self,
        cyclic: bool,
        label: str,
        df: Any = None,
        knots: Any = None,
        lower_bound: Any = None,
        upper_bound: Any = None,
        constraints: Any = None,
        *,
        extrapolation: Any = "extend",
    ) -> None:
        self._cyclic, centred = cyclic, constraints == "center"
        if not centred and constraints is not None:
            raise ModelError(f"In {label}, `constraints` can only be 'center'.")
        if df is None and knots is None:
            raise ModelError(f"{label} needs `df` or `knots`.")
        super().__init__(label, 2 - cyclic - centred, df, knots, lower_bound, upper_bound, extrapolation)
        if self._width + centred < 3:  # With fewer, formulaic's cyclic basis is not smooth.
            raise ModelError(f"{label} has too few knots for a cubic spline. Give it more.")
        self.fields = range(1, self._width + 1)
        if centred:
            self.shapes["constraints"] = (1, self._width + 1)

    def learn(self, sample: Sample) -> dict[str, Any]:
        learnt = super().learn(sample)
        if "constraints" in self.shapes:
            # The constraint is the mean of each column of the basis without it.
            values, weights = sample.distinct()
            sums = [
                np.array(self.apply(values[piece], learnt)) @ weights[piece]
                for piece in pieces(len(values), 65_536)
            ]
            learnt["constraints"] = np.sum(sums, axis=0, keepdims=True) / sample.count
        return learnt

    def _knots(self, sample: Sample, probabilities: Array) -> Array:
        return np.quantile(np.unique(sample.values), probabilities)

    def _basis(self, x: Array, **known: Any) -> Any:
        from formulaic.transforms import cyclic_cubic_spline, natural_cubic_spline

        spline = cyclic_cubic_spline if self._cyclic else natural_cubic_spline
        return spline(x, extrapolation=self._extrapolation, **known)


def _in_order(known: Constants) -> bool:
    return bool((np.diff([known["lower_bound"], *known["knots"], known["upper_bound"]]) > 0).all())


SPLINES: dict[str, Callable[..., Transform]] = {
    "bs": BSpline,
    "cr": partial(CubicSpline, False),
    "cc": partial(CubicSpline, True),
}
