"""New readings, reduced to the one value that the curve must reach."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.arguments import LARGEST
from bayeslsq.errors import DataError, option
from bayeslsq.internals import reader_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model


class Target(NamedTuple):
    """The mean of some readings, on the scale of the left side."""

    value: float
    #: How many were averaged. Zero for a mean response.
    readings: int = 0
    #: The sd of `value` is ``hypot(noise * sigma, extra)``, if the model gives a reading the sd sigma.
    noise: float = 0.0
    extra: float = 0.0
    #: The largest gap of a reading from `value`, scaled to have no more than that sd.
    stray: float = 0.0
    #: The mean of the readings as they were given.
    reading: float = 0.0


def target_of(
    model: Model, y: ArrayLike, mean_response: bool, noise_sd: ArrayLike | None, weight: ArrayLike | None
) -> Target:
    """Check and average the readings. The parameters are those of `invert`."""
    design, noise = reader_of(model).design, reader_of(model).noise
    given = _numbers(y, "y")
    values = observed = design.observed({design.outputs[0]: given}) if len(design.outputs) == 1 else given
    if design.log_rate:
        values = np.log(observed) / design.log_rate
    if not np.isfinite(values).all():
        raise DataError(
            f"The left side of {design.text!r} has no value at {given[~np.isfinite(values)][0]:g}. Check "
            "that reading."
        )
    if mean_response:
        if len(given) > 1 or noise_sd is not None or weight is not None:
            raise DataError(
                "A mean response is one exact value. For readings, leave ", option("mean_response"), " out."
            )
        return Target(float(values[0]))
    noise.check_weight(weight, noise_sd)
    argument, sizes = ("noise_sd", noise_sd) if weight is None else ("weight", weight)
    sds = np.ones(1) if sizes is None else _numbers(sizes, argument)
    if len(sds) not in (1, len(given)) or (sds <= 0).any():
        raise DataError(f"`{argument}` must be one number above zero, or one for each reading.")
    sds = np.broadcast_to(sds if weight is None else sds**-0.5, len(given))
    if noise.on_response:
        sds = sds / (design.log_rate * observed)
    weights = (sds.min() / sds) ** 2
    mean, sd = float(np.average(values, weights=weights)), float(sds.min() / np.sqrt(weights.sum()))
    stray = sd * float(np.abs((values - mean) / sds).max())
    if noise_sd is None:
        return Target(mean, len(given), noise=sd, stray=stray, reading=float(given.mean()))
    return Target(mean, len(given), extra=sd, stray=stray)


def _numbers(values: Any, argument: str) -> Array:
    try:
        numbers = np.atleast_1d(np.array(values, dtype=float))
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.ndim != 1 or not len(numbers) or not (np.abs(numbers) <= LARGEST).all():
        raise DataError(f"`{argument}` must be a finite number, or a list of them.")
    return numbers
