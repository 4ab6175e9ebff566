"""Short cuts for one plain row of a stream, where each call from Python is a tenth of the cost."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslsq.design.rows import NewRows
from bayeslsq.design.units import DATES
from bayeslsq.distributions.marginal import Marginal, StudentT
from bayeslsq.dynamics import Static
from bayeslsq.inference.closed_form import noise_estimate
from bayeslsq.inference.digest import Digest, new_tuple
from bayeslsq.inference.solution import LinearRows
from bayeslsq.kernels import Array, single_row
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.origin import origin_magnitude, residual
from bayeslsq.kernels.rank import EPSILON, is_rounding
from bayeslsq.prediction import Prediction

if TYPE_CHECKING:
    from bayeslsq.fit import Fit
    from bayeslsq.specification import Specification

# After these numbers of rows the general code takes the next, so that it can move the origin if need be.
_EARLY_REVIEWS, _ROWS_BETWEEN_REVIEWS = frozenset({4, 16, 64, 256}), 1024


def step(fit: Fit, data: Any, y: Any) -> Fit | None:
    """Return the fit after one plain row, or None to leave the data to the general code."""
    # The very first row goes the long way, so that a fit of one row never waits for the compiler.
    if fit.likelihood.rows and (
        stepped := _stream_of(fit.specification).step(fit.likelihood, fit.stack, data, y)
    ):
        return type(fit)(fit.specification, stepped[0], fit.sources, stepped[1])
    return None


def forecast(fit: Fit, new: Any) -> Prediction | None:
    """Return the prediction at one plain row of a stream, or None to leave it to the general code."""
    return None if fit.stack is None else _stream_of(fit.specification).forecast(fit, fit.stack, new)


def _stream_of(specification: Specification) -> Stream:
    cache = vars(specification)
    return cache.get("stream") or cache.setdefault("stream", Stream(specification))  # type: ignore[no-any-return]


class Stream:
    """A model's short cuts. Each returns None to leave a case to the general code.

    A posterior that came from `step` carries a stack, whose first triangle is the digest's. Once a
    stream has predicted, the last triangle holds the prior too, because a rotation at each row is
    cheaper than a merge.
    """

    def __init__(self, model: Specification) -> None:
        reader, self._prior, self._dynamics = model.reader, model.prior, model.dynamics
        self._design, self._aliases, self._is_plain = reader.design, reader.aliases, reader.noise.is_uniform
        self._is_static = isinstance(self._dynamics, Static)
        self._can_forecast = self._prior.is_closed_form and not (self._prior.zellner or self._design.log_rate)
        if DATES in reader.units.values():  # A plain number in place of a date needs a closer look.
            self._is_plain = self._can_forecast = False
        self._known_noise: Any = (reader.noise.sigma, math.inf) if reader.noise.is_known else None

    def step(self, digest: Digest, stack: Array | None, data: Any, y: Any) -> tuple[Digest, Array] | None:
        """Return the digest and the stack after one row."""
        triangle, rows, count, log_scale, dropped, _, _, origin = digest
        if not self._is_plain or rows in _EARLY_REVIEWS or not rows % _ROWS_BETWEEN_REVIEWS:
            return None
        if not (row := self._design.single_row(data, y, self._aliases)):
            return None
        if origin is not None:
            left = residual(row[0].tolist(), row[1], origin.tolist())
            # A reading far from the origin may call for another, which also takes the general code.
            if not abs(left) <= 1e6 * (abs(triangle.item(-1)) / math.sqrt(rows) + EPSILON * abs(row[1])):
                return None
            row = row[0], left, row[2]
        if not self._is_static:
            stepped = self._dynamics.step(digest, row, self._prior)
            return stepped and (stepped, stepped.triangle[None])
        stack = (triangle[None] if stack is None else stack).copy()
        if not compiled(single_row.step)(stack, row[0], row[1]):
            return None
        fields = stack[0], rows + 1, count + 1.0, log_scale + row[2], dropped, None, None, origin
        return new_tuple(Digest, fields), stack

    def forecast(self, posterior: Fit, stack: Array, new: Any) -> Prediction | None:
        """Return the prediction at one row in O(p**2), without solving for the coefficients."""
        if not (self._can_forecast and (inputs := self._design.single_input(new, self._aliases))):
            return None
        prior, digest, (predictors, offset) = self._prior, posterior.likelihood, inputs
        if prior.pseudo_count and len(stack) == 1:
            stack = posterior.stack = np.array([digest.triangle, self._dynamics.combined(digest, prior)])
        fitted, leverage, scatter, magnitude = compiled(single_row.forecast)(
            stack, digest.count if self._is_static else prior.wear(digest.count), predictors
        )
        if digest.origin is not None:
            fitted = -residual(predictors.tolist(), -fitted, digest.origin.tolist())
            magnitude += origin_magnitude(stack[-1], digest.origin)
        scale, dof = self._known_noise or noise_estimate(prior, scatter, 0.0, digest.count, prior.width)
        if dof < math.inf and (scale == math.inf or is_rounding(scatter, magnitude)):
            return None
        if not math.isfinite(leverage + offset):
            return None
        curve = OneRowStudentT(fitted + offset, scale * math.sqrt(leverage), dof)
        curve.source = source = posterior, predictors.tobytes(), offset
        return _Forecast(*source, curve)


class OneRowStudentT(StudentT):
    """A Student-t of shape (1,), whose arrays are made only if they are needed."""

    shape = (1,)
    source: tuple[Fit, bytes, float]

    def __init__(self, loc: float, scale: float, dof: float) -> None:
        self._loc, self._scale, self.dof, self.tail = loc, scale, dof, dof

    @cached_property
    def loc(self) -> Array:  # type: ignore[override]
        return self.mean()

    @cached_property
    def scale(self) -> Array:  # type: ignore[override]
        return np.array((self._scale,))

    @cached_property
    def joint(self) -> LinearRows:  # type: ignore[override]
        posterior, predictors, offset = self.source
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
