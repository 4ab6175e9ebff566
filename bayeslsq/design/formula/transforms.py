"""Transforms whose constants may be learnt from data: centring, scaling and polynomials.

formulaic's own versions need all the rows at once. These learn from a `Sample`, which chunks can share.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from bayeslsq.arguments import finite_array, finite_number, positive_number
from bayeslsq.errors import DataError, ModelError, listing
from bayeslsq.kernels import Array

Constants: TypeAlias = Mapping[str, Any]
HIGHEST_DEGREE = 20
#: The most different values that are kept, over chunks, to place a spline's knots. They take 64 MB.
MOST_VALUES = 4_000_000


class Sample(NamedTuple):
    """Values with weights, which are None for ones, and the `label` and `degree` of their transform."""

    values: Array
    weights: Array | None
    label: str
    degree: int | None

    @property
    def count(self) -> float:  # type: ignore[override]
        """The number of rows that the values stand for."""
        return len(self.values) if self.weights is None else round(self.weights.sum())

    def mean(self, terms: Array) -> float:
        """Return the mean over the rows of something computed from each value."""
        return float(terms.mean() if self.weights is None else terms @ self.weights / self.weights.sum())

    def varies(self, degree: int) -> bool:
        """Tell whether there are more than `degree` different values."""
        return len(np.unique(self.values[:256])) > degree or len(np.unique(self.values)) > degree

    def between(self, lower: float, upper: float) -> "Sample":
        """Return the part within bounds."""
        inside = (self.values >= lower) & (self.values <= upper)
        return self._replace(
            values=self.values[inside], weights=None if self.weights is None else self.weights[inside]
        )

    def distinct(self) -> tuple[Array, Array]:
        """Return the different values in order, and the weight of each."""
        if self.weights is None:
            return np.unique(self.values, return_counts=True)
        order = np.argsort(self.values, kind="stable")
        values = self.values[order]
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        return values[starts], np.add.reduceat(self.weights[order], starts)

    def quantiles(self, probabilities: Array) -> Array:
        """Return what ``np.quantile`` would give for the rows."""
        values, weights = self.distinct()
        ranks, ends = probabilities * (self.count - 1), weights.cumsum()
        below, above = (
            values[np.searchsorted(ends, rank, "right")] for rank in (np.floor(ranks), np.ceil(ranks))
        )
        return np.asarray(below + (above - below) * (ranks - np.floor(ranks)))

    def recurrence(self, degree: int) -> tuple[Array, Array]:
        """Return the three-term recurrence of the polynomials that are orthonormal over the rows.

        ``norms[k + 1] * P[k + 1] = (x - centers[k]) * P[k] - norms[k] * P[k - 1]``, starting from
        ``P[0] = 1 / norms[0]``.
        """
        origin = self.mean(self.values)
        x, centers, norms = self.values - origin, np.empty(degree + 1), np.empty(degree + 1)
        # These are the polynomials times the roots of the weights, so sums over rows are dot products.
        earlier, latest = np.zeros(len(x)), np.ones(len(x)) if self.weights is None else np.sqrt(self.weights)
        for k in range(degree + 1):
            norms[k] = np.linalg.norm(latest)
            latest = latest / norms[k]
            centers[k] = (x * latest) @ latest
            earlier, latest = latest, (x - centers[k]) * latest - norms[k] * earlier
        return centers + origin, norms

    def merged(self, other: "Sample") -> "Sample":
        """Return a small sample from which the transform learns what it would from the rows of both."""
        values, weights = map(np.concatenate, zip(self.distinct(), other.distinct(), strict=True))
        return self._replace(values=values, weights=weights).compact()

    def compact(self) -> "Sample":
        """Return a small sample that says the same."""
        values, weights = self.distinct()
        if self.degree is None and len(values) > MOST_VALUES:
            raise DataError(
                f"{self.label} cannot learn from more than {MOST_VALUES:,} different values in bounded "
                "memory. Declare knots=[...], lower_bound=... and upper_bound=... in the formula."
            )
        sample = self._replace(values=values, weights=weights)
        if self.degree is None or len(values) <= 64 * self.degree:
            return sample
        # The nodes and weights of Gauss quadrature have the same moments, up to twice the degree.
        centers, norms = sample.recurrence(self.degree)
        shifts, vectors = np.linalg.eigh(np.diag(centers - centers[0]) + np.diag(norms[1:], -1))
        return self._replace(values=centers[0] + shifts, weights=(norms[0] * vectors[0]) ** 2)


class Transform(ABC):
    """A function of one column. Its arguments after `label` are those of formulaic's function.

    Attributes
    ----------
    label : str
    shapes : dict
        The shape of each constant that the formula leaves to be learnt.
    fields : sequence or None
        What tells its columns apart, if it is a basis.
    degree : int or None
        The constants depend only on moments up to twice this, or if None on every value.
    """

    label: str
    shapes: dict[str, tuple[int, ...]]
    fields: Sequence[Any] | None = None
    degree: int | None = None
    #: Whether its columns add up to one, as those of a category do.
    spans_intercept = False

    @abstractmethod
    def learn(self, sample: Sample) -> dict[str, Any]:
        """Return the constants that `shapes` lists."""

    @abstractmethod
    def apply(self, x: Any, constants: Constants) -> Any:
        """Return the transformed values or, for a basis, a list of columns."""

    def fields_given(self, constants: Constants) -> Sequence[Any]:
        """Return the `fields` of a basis, which may depend on what it has learnt."""
        return self.fields or ()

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
        learnt = {"center": center} if "center" in self.shapes else {}
        if "scale" in self.shapes:
            variance = sample.mean((sample.values - center) ** 2)
            # Rounding in the mean can give equal values a variance.
            is_constant = not variance or ("center" in self.shapes and not sample.varies(1))
            if is_constant or sample.count <= self._ddof:
                self._too_few("scale(x, center=..., scale=...)")
            learnt["scale"] = (variance * sample.count / (sample.count - self._ddof)) ** 0.5
        return learnt

    def apply(self, x: Any, constants: Constants) -> Any:
        return (x - constants.get("center", self._center)) / constants.get("scale", self._scale)


class Polynomial(Transform):
    """Powers of x, made orthonormal over the first data unless `raw`."""

    degree: int

    def __init__(self, label: str, degree: Any = 1, raw: Any = False) -> None:
        self.label = label
        self.degree = self._whole(degree, "degree", 1, HIGHEST_DEGREE)
        # formulaic numbers raw powers from 0, and orthonormal ones from 1.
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


SIMPLE_TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "center": lambda label: Scale(label, scale=False),
    "scale": Scale,
    "standardize": lambda label, center=True, rescale=True, ddof=0: Scale(label, center, rescale, ddof),
    "poly": Polynomial,
}
