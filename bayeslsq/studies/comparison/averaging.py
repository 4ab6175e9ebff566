"""Predictions mixed over several models."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.distributions.marginal import Joint, Marginal, Values, plain
from bayeslsq.kernels import Array
from bayeslsq.prediction import Prediction
from bayeslsq.studies.crossings import bisect


class Blend(Marginal):
    """A weighted mix of marginals of one shape."""

    def __init__(self, parts: Sequence[Marginal], weights: Array) -> None:
        self._parts, self._weights, self.shape = parts, weights, parts[0].shape
        self.tail = np.min([np.broadcast_to(part.tail, self.shape) for part in parts], axis=0)
        self.joint = _BlendedRows(parts, weights) if self.shape else None

    def mean(self) -> Values:
        return self._mixed([part.mean() for part in self._parts])

    def std(self) -> Values:
        mean = self.mean()
        with np.errstate(invalid="ignore"):
            variance = self._mixed([part.var() + (part.mean() - mean) ** 2 for part in self._parts])
        return plain(np.where(np.isinf(mean), np.inf, np.sqrt(variance)))

    def logpdf(self, x: ArrayLike) -> Values:
        terms = [
            np.log(weight) + part.logpdf(x) for part, weight in zip(self._parts, self._weights, strict=True)
        ]
        return plain(np.logaddexp.reduce(terms))

    def cdf(self, x: ArrayLike) -> Values:
        return self._mixed([part.cdf(x) for part in self._parts])

    def ppf(self, q: ArrayLike) -> Values:
        quantiles = np.array([part.ppf(q) for part in self._parts])
        return plain(bisect(lambda x: self.cdf(x) < q, quantiles.min(axis=0), quantiles.max(axis=0)))

    def _draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Values:
        count = math.prod(shape[: len(shape) - len(self.shape)])
        return _BlendedRows(self._parts, self._weights).draw(count, generator).reshape(shape)

    def _mixed(self, values: list[Any]) -> Values:
        return plain(np.tensordot(self._weights, values, axes=1))


class _BlendedRows(Joint):
    """One model is the right one for all the rows at once."""

    def __init__(self, parts: Sequence[Marginal], weights: Array) -> None:
        self._parts, self._weights = parts, weights

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        chosen = generator.choice(len(self._parts), count, p=self._weights)
        draws = np.empty((count, *self._parts[0].shape))
        for number in np.unique(chosen):
            draws[chosen == number] = self._parts[number].rvs(int((chosen == number).sum()), generator)
        return draws

    def cov(self) -> Array:
        means = np.array([part.mean() for part in self._parts])
        with np.errstate(invalid="ignore"):
            gaps = means - self._weights @ means
            cov = gaps.T * self._weights @ gaps
            for part, weight in zip(self._parts, self._weights, strict=True):
                cov += weight * part.cov()
        return np.where(np.isnan(cov), np.inf, cov)

    def combine(self, weights: Array) -> Marginal:
        return Blend([part.combine(weights) for part in self._parts], self._weights)


class AveragedPrediction(Prediction):
    """The predictions of several models at the same rows, mixed by weight."""

    def __init__(self, predictions: Sequence[Prediction], weights: Array) -> None:
        self._predictions, self._weights = predictions, weights
        self._rows = predictions[0]._rows

    @property
    def knows_noise(self) -> bool:
        """Whether every model knows the noise of the new readings."""
        return all(prediction.knows_noise for prediction in self._predictions)

    @cached_property
    def curve(self) -> Marginal:
        """The distribution of the response without noise."""
        return Blend([prediction.curve for prediction in self._predictions], self._weights)

    @cached_property
    def observation(self) -> Marginal:
        """The distribution of one new reading."""
        return Blend([prediction.observation for prediction in self._predictions], self._weights)
