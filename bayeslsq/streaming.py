"""Short cuts for one plain row of a stream. Each returns None to leave a case to the general code."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslsq.design.reader import NewRows
from bayeslsq.dynamics import Static
from bayeslsq.inference.closed_form import noise_estimate
from bayeslsq.inference.marginals import Exponentiated, Marginal, StudentT
from bayeslsq.kernels import Array, single_row
from bayeslsq.kernels.compiler import compiled
from bayeslsq.kernels.rank import is_rounding
from bayeslsq.prediction import Prediction

if TYPE_CHECKING:
    from bayeslsq.inference.digest import Digest
    from bayeslsq.model import Model
    from bayeslsq.posterior import Posterior

#: The stream's state until it first predicts. From then on it is the triangle of data and prior.
STARTED: Any = object()


def step(model: Model, digest: Digest, stream: Any, data: Any, y: Any) -> tuple[Digest, Any] | None:
    """Return the digest and the stream's state after one row."""
    # The very first row goes the long way, so that a fit of one row never waits for the compiler.
    if not digest.rows or not model._takes_plain_rows:
        return None
    reader, dynamics, prior = model._reader, model._dynamics, model.joint_prior
    row = reader.design.single_row(data, y, reader.aliases)
    if row is None or (stepped := dynamics.step(digest, row, prior)) is None:
        return None
    if stream is None or stream is STARTED or not prior.pseudo_count or type(dynamics) is not Static:
        return stepped, STARTED
    # A stream that has predicted will do so again, and a rotation is cheaper than a merge.
    combined = np.empty(stream.shape)
    compiled(single_row.step)(stream, row[0], row[1], combined)
    return stepped, combined


def forecast(posterior: Posterior, new: Any) -> Prediction | None:
    """Return the prediction at one row in O(p**2), without solving for the coefficients."""
    model, count = posterior._model, posterior._digest.count
    prior, design = model.joint_prior, model._reader.design
    inputs = design.single_input(new, model._reader.aliases)
    if inputs is None or not prior.is_closed_form or prior.zellner:
        return None
    if posterior._stream is STARTED:
        posterior._stream = model._dynamics.combined(posterior._digest, prior)
    predictors, offset = inputs
    fitted, leverage, residual, magnitude = compiled(single_row.forecast)(
        posterior._stream, prior.safe_wear(count), predictors
    )
    scale, dof = noise_estimate(prior, residual, 0.0, count, prior.width)
    if dof < math.inf and (scale == math.inf or is_rounding(residual, magnitude)):
        return None
    if not math.isfinite(leverage + offset):
        return None
    curve, rate = StudentT.of_one_row(fitted + offset, scale * math.sqrt(leverage), dof), design.log_rate
    return _Forecast(posterior, predictors.copy(), offset, Exponentiated(curve, rate) if rate else curve)


class _Forecast(Prediction):
    _noise_sd, _blur = None, 0.0

    def __init__(self, posterior: Posterior, predictors: Array, offset: float, curve: Marginal) -> None:
        self._posterior, self._predictors, self._offset, self.curve = posterior, predictors, offset, curve

    @cached_property
    def _rows(self) -> NewRows:  # type: ignore[override]
        return NewRows(self._predictors[None], self._offset, 1.0, None, {})
