"""Transforms whose constants may be learnt from data: centring, scaling and polynomials.

formulaic's own versions need all the rows at once. These learn from a `Sample`, which chunks can share.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np

from bayeslsq.arguments import finite_array, finite_number, positive_number
from bayeslsq.design.formula.samples import Sample
from bayeslsq.errors import DataError, ModelError, listing

Constants: TypeAlias = Mapping[str, Any]
HIGHEST_DEGREE = 20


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
