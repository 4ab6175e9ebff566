"""Predictions mixed over several models."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.inference.marginals import Marginal, Values, plain
from bayeslsq.kernels import Array
from bayeslsq.prediction import Prediction
from bayeslsq.studies.crossings import bisect


class Blend(Marginal):
    """A weighted mix of marginals of one shape."""

    def __init__(self, parts: Sequence[Marginal], weights: Array) -> None:
        self._parts, self._weights, self.shape = parts, weights, parts[0].shape
        self.tail = np.min([np.broadcast_to(part.tail, self.shape) for part in parts], axis=0)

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
        draws = np.array([part._draw(shape, generator) for part in self._parts])
        chosen = generator.choice(len(draws), (1, *shape), p=self._weights)
        return np.take_along_axis(draws, chosen, axis=0)[0]

    def _mixed(self, values: list[Any]) -> Values:
        return plain(np.tensordot(self._weights, values, axes=1))


class AveragedPrediction(Prediction):
    """The predictions of several models at the same rows, mixed by weight."""

    def __init__(self, predictions: Sequence[Prediction], weights: Array) -> None:
        self._predictions, self._weights = predictions, weights
        # A summary shows readings only if every model knows their noise.
        template = min(predictions, key=lambda prediction: prediction._rows.noise is not None)
        self._rows, self._noise_sd = template._rows, template._noise_sd

    @cached_property
    def curve(self) -> Marginal:
        """The distribution of the response without noise."""
        return Blend([prediction.curve for prediction in self._predictions], self._weights)

    @cached_property
    def observation(self) -> Marginal:
        """The distribution of one new reading."""
        return Blend([prediction.observation for prediction in self._predictions], self._weights)
