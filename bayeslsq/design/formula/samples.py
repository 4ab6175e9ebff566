"""The values that a transform learns from, in a form that stays small when chunks are merged."""

from typing import NamedTuple

import numpy as np

from bayeslsq.errors import DataError
from bayeslsq.kernels import Array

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
