"""Short cuts for one plain row of a stream, where each call from Python is a tenth of the cost."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayeslsq.design.rows import NewRows
from bayeslsq.design.units import DATES
from bayeslsq.distributions.marginal import Marginal, StudentT
from bayeslsq.fit import Fit
from bayeslsq.inference.closed_form import noise_estimate
from bayeslsq.inference.solution import LinearRows
from bayeslsq.kernels import Array, single_row
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.origin import origin_magnitude, residual
from bayeslsq.kernels.rank import EPSILON, is_rounding
from bayeslsq.prediction import Prediction
from bayeslsq.specification import Specification

# After these numbers of rows the general code takes the next, so that it can move the origin if need be.
_EARLY_REVIEWS, _ROWS_BETWEEN_REVIEWS = frozenset({4, 16, 64, 256}), 1024


class _Streamed(Fit):
    """A fit that came from `step`.

    The first triangle of its `stack` is the likelihood's. Once a stream has predicted, the last
    holds the prior too, because a rotation at each row is cheaper than a merge.
    """

    __slots__ = ("stack", "stream")
    stack: Array
    stream: _Stream


class _Stream:
    """What the short cuts need to know of a model, looked up once."""

    def __init__(self, model: Specification) -> None:
        reader, prior = model.reader, model.prior
        self.prior, self.design, self.aliases = prior, reader.design, reader.aliases
        has_dates = DATES in reader.units.values()  # A plain number in place of a date needs a closer look.
        self.can_step = reader.noise.is_uniform and not has_dates
        self.can_forecast = prior.is_closed_form and not (prior.zellner or reader.design.log_rate)
        self.known_noise: Any = (reader.noise.sigma, math.inf) if reader.noise.is_known else None


_STREAMS: WeakKeyDictionary[Specification, _Stream] = WeakKeyDictionary()


def step(fit: Fit, data: Any, y: Any) -> Fit | None:
    """Return the fit after one plain row, or None to leave the data to the general code."""
    model, likelihood = fit.specification, fit.likelihood
    # The very first row goes the long way too, so that a fit of one row never waits for the compiler.
    if (rows := likelihood.rows) in _EARLY_REVIEWS or not rows % _ROWS_BETWEEN_REVIEWS:
        return None
    if type(fit) is _Streamed:
        stream, stack = fit.stream, fit.stack
    else:
        stream, stack = _STREAMS.get(model) or _STREAMS.setdefault(model, _Stream(model)), None
    if not (stream.can_step and (row := stream.design.single_row(data, y, stream.aliases))):
        return None
    if (origin := likelihood.pooled.origin) is not None:
        left = residual(row[0].tolist(), row[1], origin.tolist())
        # A reading far from the origin may call for another, which also takes the general code.
        scatter = abs(likelihood.pooled.triangle.item(-1)) / math.sqrt(rows)
        if not abs(left) <= 1e6 * (scatter + EPSILON * abs(row[1])):
            return None
        row = row[0], left, row[2]
    if not (stepped := likelihood.step(stack, row, stream.prior)):
        return None
    after = _Streamed(model, stepped[0], fit.sources)
    after.stream, after.stack = stream, stepped[1]
    return after


def forecast(fit: Fit, new: Any) -> Prediction | None:
    """Return the prediction at one plain row in O(p**2), or None to leave it to the general code."""
    if type(fit) is not _Streamed or not (stream := fit.stream).can_forecast:
        return None
    if not (inputs := stream.design.single_input(new, stream.aliases)):
        return None
    prior, stack, (predictors, offset) = stream.prior, fit.stack, inputs
    triangle, count, _, origin, _ = fit.likelihood.pooled
    if prior.pseudo_count and len(stack) == 1:
        stack = fit.stack = np.array([triangle, fit.likelihood.with_prior(prior)])
    fitted, leverage, scatter, magnitude = compiled(single_row.forecast)(stack, prior.wear(count), predictors)
    if origin is not None:
        fitted = -residual(predictors.tolist(), -fitted, origin.tolist())
        magnitude += origin_magnitude(stack[-1], origin)
    scale, dof = stream.known_noise or noise_estimate(prior, scatter, 0.0, count, prior.width)
    if dof < math.inf and (scale == math.inf or is_rounding(scatter, magnitude)):
        return None
    if not math.isfinite(leverage + offset):
        return None
    curve = OneRowStudentT(fitted + offset, scale * math.sqrt(leverage), dof)
    curve._source = source = fit, predictors.tobytes(), offset
    return _Forecast(*source, curve)


class OneRowStudentT(StudentT):
    """A Student-t of shape (1,), whose arrays are made only if they are needed."""

    shape = (1,)
    _source: tuple[Fit, bytes, float]

    def __init__(self, loc: float, scale: float, dof: float) -> None:
        self._loc, self._scale, self.dof, self.tail = loc, scale, dof, dof

    @cached_property
    def loc(self) -> Array:  # type: ignore[override]
        return self.mean()

    @cached_property
    def scale(self) -> Array:  # type: ignore[override]
        return np.array((self._scale,))

    @cached_property
    def _joint(self) -> LinearRows:  # type: ignore[override]
        posterior, predictors, offset = self._source
        return LinearRows(posterior.solution, np.frombuffer(predictors)[None], offset)

    def mean(self) -> Array:
        mean = np.empty(1)  # This is quicker than np.array.
        mean[0] = self._loc
        return mean


class _Forecast(Prediction):
    _noise_sd, _weight, _blur = None, None, 0.0

    def __init__(self, posterior: Fit, predictors: bytes, offset: float, curve: Marginal) -> None:
        self._fit, self._predictors, self._offset = posterior, predictors, offset
        self.curve = curve

    @cached_property
    def _rows(self) -> NewRows:  # type: ignore[override]
        return NewRows(np.frombuffer(self._predictors)[None], self._offset, None, {})
