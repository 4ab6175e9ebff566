"""Transforms whose constants may be learnt from data: centring, scaling, polynomials and splines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from bayeslsq.design.base import MOST_COEFFICIENTS
from bayeslsq.design.formula.samples import Sample
from bayeslsq.errors import DataError, ModelError, listing
from bayeslsq.inference.priors import finite_array, finite_number, positive_number
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces

Constants: TypeAlias = Mapping[str, Any]
HIGHEST_DEGREE = 20
_EXTRAPOLATIONS = ("raise", "extend", "clip", "zero")


class Transform(ABC):
    """A function of one column. Its arguments after `label` are those of formulaic's function.

    Attributes
    ----------
    label : str
    shapes : dict
        The shape of each constant that the formula leaves to be learnt.
    fields : range or None
        What tells its columns apart, if it is a basis.
    degree : int or None
        The constants depend only on moments up to twice this, or if None on every value.
    """

    label: str
    shapes: dict[str, tuple[int, ...]]
    fields: range | None = None
    degree: int | None = None
    #: Whether its columns add up to one, as those of a category do.
    spans_intercept = False

    @abstractmethod
    def learn(self, sample: Sample) -> dict[str, Any]:
        """Return the constants that `shapes` lists."""

    @abstractmethod
    def apply(self, x: Any, constants: Constants) -> Any:
        """Return the transformed values or, for a basis, a list of columns."""

    def checked(self, constants: Any) -> dict[str, Any]:
        """Return constants as plain data, if they are those that this transform needs."""
        if not isinstance(constants, Mapping) or constants.keys() != self.shapes.keys():
            raise ModelError(f"The encoding of {self.label} must hold {listing(self.shapes)}. Fit again.")
        arrays = {name: finite_array(constants[name], f"The {name} of {self.label}") for name in self.shapes}
        if any(arrays[name].shape != shape for name, shape in self.shapes.items()):
            raise ModelError(f"The encoding of {self.label} has the wrong number of constants. Fit again.")
        return {name: array.tolist() for name, array in arrays.items()}

    def _too_few(self, declaration: str) -> NoReturn:
        raise DataError(
            f"{self.label} learns its constants from the first data, which have too few different values. "
            f"Start with more rows, or declare the constants in the formula: {declaration}."
        )

    def _whole(self, value: Any, name: str, lowest: int, highest: int) -> int:
        if isinstance(value, bool) or value not in range(lowest, highest + 1):
            raise ModelError(
                f"In {self.label}, `{name}` must be a whole number from {lowest} to {highest:,}."
            )
        return int(value)


class Scale(Transform):
    """``(x - center) / scale``, where True stands for the data's mean or sd."""

    degree = 1

    def __init__(self, label: str, center: Any = True, scale: Any = True, ddof: Any = 1) -> None:
        self.label = label
        self._ddof = self._whole(ddof, "ddof", 0, 1)
        self.shapes = {name: () for name, given in (("center", center), ("scale", scale)) if given is True}
        self._center = 0.0 if isinstance(center, bool) else finite_number(center, f"`center` in {label}")
        self._scale = 1.0 if isinstance(scale, bool) else positive_number(scale, f"`scale` in {label}")

    def learn(self, sample: Sample) -> dict[str, Any]:
        center = sample.mean(sample.values) if "center" in self.shapes else self._center
        learnt = {"center": center}
        if "scale" in self.shapes:
            if sample.count <= self._ddof or not sample.varies(1 if "center" in self.shapes else 0):
                self._too_few("scale(x, center=..., scale=...)")
            variance = sample.mean((sample.values - center) ** 2) * sample.count / (sample.count - self._ddof)
            learnt["scale"] = variance**0.5 or self._too_few("scale(x, center=..., scale=...)")
        return {name: learnt[name] for name in self.shapes}

    def apply(self, x: Any, constants: Constants) -> Any:
        return (x - constants.get("center", self._center)) / constants.get("scale", self._scale)


class Polynomial(Transform):
    """Powers of x, made orthonormal over the first data unless `raw`."""

    degree: int

    def __init__(self, label: str, degree: Any = 1, raw: Any = False) -> None:
        self.label = label
        self.degree = self._whole(degree, "degree", 1, HIGHEST_DEGREE)
        self.fields = range(self.degree) if raw else range(1, self.degree + 1)
        self.shapes = {} if raw else {"centers": (self.degree,), "norms": (self.degree + 1,)}

    def learn(self, sample: Sample) -> dict[str, Any]:
        if not sample.varies(self.degree):
            self._too_few(f"poly(x, {self.degree}, raw=True) has none")
        centers, norms = sample.recurrence(self.degree)
        return {"centers": centers[:-1], "norms": norms}

    def apply(self, x: Any, constants: Constants) -> Any:
        if not self.shapes:
            return [x ** (power + 1) for power in range(self.degree)]
        norms = constants["norms"]
        columns = [0.0, np.divide(1, norms[0])]
        for k, center in enumerate(constants["centers"]):
            columns.append(((x - center) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
        return columns[2:]


class _Spline(Transform):
    """Knots and bounds, each given or learnt."""

    fields: range

    def _place(self, df: Any, knots: Any, spare: int, lower: Any, upper: Any, extrapolation: Any) -> int:
        """Check the arguments, and return the number of columns, which is `spare` more than of knots."""
        if df is not None and knots is not None:
            raise ModelError(f"{self.label} has both `df` and `knots`. Give one of them.")
        if extrapolation not in _EXTRAPOLATIONS:
            raise ModelError(f"In {self.label}, `extrapolation` must be one of {listing(_EXTRAPOLATIONS)}.")
        self._extrapolation, self.shapes = extrapolation, {}
        self._given: dict[str, Any] = {}
        for name, bound in (("lower_bound", lower), ("upper_bound", upper)):
            if bound is None:
                self.shapes[name] = ()
            else:
                self._given[name] = finite_number(bound, f"`{name}` in {self.label}")
        if df is not None and (inner := self._whole(df, "df", max(spare, 1), MOST_COEFFICIENTS) - spare):
            self.shapes["knots"] = (inner,)
        else:
            given = finite_array([] if knots is None else knots, f"`knots` in {self.label}")
            self._given["knots"], inner = np.sort(given.ravel()).tolist(), given.size
        if not self.shapes:
            self._require_order(self._given)
        return self._whole(inner + spare, "df", 1, MOST_COEFFICIENTS)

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
        if self._extrapolation == "raise" and (outside := (flat < lower) | (flat > upper)).any():
            raise DataError(
                f"{self.label} covers {lower:g} to {upper:g}, but has met {flat[outside][0]:g}. Declare "
                "lower_bound=... and upper_bound=... in the formula, or extrapolation='extend'."
            )
        columns = list(self._basis(flat, **known).values())
        if not np.isfinite(flat).all():
            columns[-1] = np.where(np.isfinite(flat), columns[-1], np.nan)
        return columns if np.ndim(x) else [column[0] for column in columns]

    @abstractmethod
    def _knots(self, sample: Sample, probabilities: Array) -> Array: ...

    @abstractmethod
    def _basis(self, x: Array, **known: Any) -> Any: ...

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
        spare, first = self._order + self.spans_intercept, int(not include_intercept)
        self.fields = range(
            first, first + self._place(df, knots, spare, lower_bound, upper_bound, extrapolation)
        )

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
        self.label, self._cyclic, centred = label, cyclic, constraints == "center"
        if not centred and constraints is not None:
            raise ModelError(f"In {label}, `constraints` can only be 'center'.")
        if df is None and knots is None:
            raise ModelError(f"{label} needs `df` or `knots`.")
        width = self._place(df, knots, 2 - cyclic - centred, lower_bound, upper_bound, extrapolation)
        if width + centred < 3:
            raise ModelError(f"{label} has too few knots for a cubic spline. Give it more.")
        self.fields = range(1, width + 1)
        if centred:
            self.shapes["constraints"] = (1, width + 1)

    def learn(self, sample: Sample) -> dict[str, Any]:
        learnt = super().learn(sample)
        if "constraints" in self.shapes:
            values, weights = sample.distinct()[:2]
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


TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "center": lambda label: Scale(label, scale=False),
    "scale": Scale,
    "standardize": lambda label, center=True, rescale=True, ddof=0: Scale(label, center, rescale, ddof),
    "poly": Polynomial,
    "bs": BSpline,
    "cr": partial(CubicSpline, False),
    "cc": partial(CubicSpline, True),
}
