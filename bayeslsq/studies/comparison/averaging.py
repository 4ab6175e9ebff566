"""Predictions mixed over several models."""

from collections.abc import Sequence
from functools import cached_property

from bayeslsq.distributions.marginal import Marginal
from bayeslsq.distributions.mixture import Mixture
from bayeslsq.kernels import Array
from bayeslsq.prediction import Prediction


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
        return Mixture([prediction.curve for prediction in self._predictions], self._weights)

    @cached_property
    def observation(self) -> Marginal:
        """The distribution of one new reading."""
        return Mixture([prediction.observation for prediction in self._predictions], self._weights)
