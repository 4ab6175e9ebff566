"""Inverse prediction: the inputs that could have given some readings."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import bayeslsq
from bayeslsq.arguments import LARGEST, probability
from bayeslsq.distributions.marginal import NO_PROPER_POSTERIOR, Marginal
from bayeslsq.distributions.tabulated import Tabulated
from bayeslsq.errors import DataError, ImproperError, ModelError, option, require_kind
from bayeslsq.internals import likelihood_of, posterior_of, prior_of, reader_of, solution_of
from bayeslsq.kernels import Array
from bayeslsq.kernels.crossings import around, stretches
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.priors.coefficients import Normal
from bayeslsq.studies.inversion.curve import Curve, Range, checked_range
from bayeslsq.studies.json_data import json_ready
from bayeslsq.summary import COLUMNS, describe

#: The share of honest repeats that are reported as differing by more than their noise.
_STRAY_LEVEL = 0.005
#: How many points the posterior is tabulated at, and how many if each needs an integral of its own.
_POINTS, _COSTLY_POINTS = 20_000, 400
#: The log of the posterior's peak over those of the prior and the likelihood, below which the two conflict.
_CONFLICT = -14.0
#: A density below this share of the highest is taken for none.
_NEGLIGIBLE = 1e-30


@dataclass(frozen=True, repr=False)
class Inversion:
    """What some readings say of the input that gave them. Get one from `invert`.

    Attributes
    ----------
    name, unit : str
        The input, and its unit or "".
    readings : int
        How many readings were averaged. Zero for a mean response.
    estimate : float
        Where the fitted curve meets their mean.
    standard_uncertainty, dof : float
        By first-order propagation, as in the GUM. `dof` is NaN where the posterior is not a Student-t.
    prob : float
    wald : (float, float)
        The interval from that first-order propagation.
    fieller : tuple of (float, float)
        Every x whose prediction interval holds the readings' mean. Usually this is one interval. If the
        slope may be zero, it is two rays or the whole line, and an end is infinite.
    posterior : Marginal or None
        The distribution of x, if it was given a prior.
    warnings : tuple of str
        What a reader must know before trusting the numbers.
    """

    name: str
    unit: str
    readings: int
    estimate: float
    standard_uncertainty: float
    dof: float
    prob: float
    wald: Range
    fieller: tuple[Range, ...]
    posterior: Marginal | None
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, with None for a number that is not finite."""
        record = dict(vars(self))
        if self.posterior:
            record["posterior"] = dict(zip(COLUMNS, describe(self.posterior, self.prob)[0], strict=True))
        return json_ready(record)

    def __repr__(self) -> str:
        return bayeslsq._inversion_text(self)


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


def invert(
    post: Posterior,
    y: ArrayLike,
    *,
    mean_response: bool = False,
    noise_sd: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    at: Mapping[str, Any] | None = None,
    bounds: Range | None = None,
    prior: Normal | Range | None = None,
    prob: float = 0.95,
) -> Inversion:
    """Find the input that gave a new reading, as when a calibration curve is put to use.

    Parameters
    ----------
    post : Posterior
    y : float or sequence
        One reading, or repeated readings at one unknown x, in the units of the response's column. If
        the left side reads several columns, as ``V/I`` does, give the value of ``V/I``.
    mean_response : bool
        Whether `y` is a value of the curve itself, which has no noise.
    noise_sd : float or sequence, optional
        The known sd of each reading, in place of the model's noise and on the same scale.
    weight : float or sequence, optional
        After a fit with weights, that of each reading, if the model cannot work it out from x.
    at : mapping, optional
        The value of every input but the one to find. In a multilevel fit that includes the level of each
        grouping factor, whose own curve is then read.
    bounds : (float, float), optional
        The range to search, for a curve that turns or is not defined everywhere.
    prior : Normal or (float, float), optional
        A prior on x, normal or uniform between two ends. With it the result has a `posterior`.
    prob : float
        The probability that each interval holds.
    """
    require_kind(post, Posterior, "invert")
    model, prob = post.model, probability(prob)
    if not mean_response and model.dynamics.moves:  # The new readings are the next row.
        post = posterior_of(model, likelihood_of(post).ahead(prior_of(model)))
    curve = Curve(post, at or {}, bounds)
    with np.errstate(all="ignore"):
        target = _target_of(model, y, mean_response, noise_sd, weight)

        def noise(x: Array) -> Any:
            return target.noise and target.noise * curve.noise(x, target.reading, weight is not None)

        def forecast(x: Array) -> Marginal:
            return curve.distribution(x, noise(x), target.extra)

        estimate = curve.solve(target.value)
        if np.isnan(noise_there := np.ravel(noise(np.array([estimate])))[0]):
            raise DataError(
                f"The model gives no noise to a reading at {curve.name} = {estimate:.6g}, where the curve "
                "meets this one. Give the reading's own ",
                option("weight"),
                " or ",
                option("noise_sd"),
                ".",
            )
        # First-order propagation carries the forecast at the estimate back along the tangent.
        there, slope = forecast(np.array([estimate])), curve.slope(estimate)
        lower, upper = np.sort(estimate + (there.mean() - np.ravel(there.interval(prob))) / slope).tolist()
        uncertainty = np.abs(there.standard_uncertainty / slope).item()
        width = min(uncertainty, upper - lower)
        near = around(estimate, width)

        def is_plausible(x: Array) -> Array:
            return (np.abs(forecast(x).cdf(target.value) - 0.5) <= prob / 2) | (x == estimate)

        fieller = np.clip(stretches(is_plausible, curve.grid(near)), *curve.bounds)
        posterior = None
        if prior is not None:
            if not 0 < width < math.inf:
                raise ImproperError(NO_PROPER_POSTERIOR)
            posterior = _posterior(prior, forecast, target.value, near, curve.bounds)
    return Inversion(
        name=curve.name,
        unit=model.units.get(curve.name, ""),
        readings=target.readings,
        estimate=estimate,
        standard_uncertainty=uncertainty,
        dof=np.asarray(there.dof).item(),
        prob=prob,
        wald=(lower, upper),
        fieller=tuple((start, end) for start, end in fieller.tolist()),
        posterior=posterior,
        warnings=tuple(_warnings(post, curve.name, target, noise_there, fieller)),
    )


def _warnings(
    post: Posterior, name: str, target: Target, noise_there: float, fieller: Array
) -> Iterator[str]:
    if len(fieller) > 1 or np.isinf(fieller).any():
        yield f"The curve is too uncertain to bound {name}. Do not rely on the ± or the Wald interval."
    noise = solution_of(post).combine(np.zeros(len(post.model.names)), 0.0, noise_there, target.extra)
    if target.readings > 1 and target.stray and 2 * target.readings * noise.cdf(-target.stray) < _STRAY_LEVEL:
        yield (
            "These readings differ by more than their noise explains, yet were averaged as repeats of one "
            "unknown. If they are of different samples, invert each alone."
        )


def _posterior(
    prior: Normal | Range, forecast: Callable[[Array], Marginal], value: float, near: Array, bounds: Range
) -> Tabulated:
    """Return the posterior within `bounds`. The points `near` must resolve the peak of the likelihood."""
    if isinstance(prior, Normal) and isinstance(prior.sd, float):
        centre, sd, ends = prior.mean, prior.sd, bounds
    else:
        low, high = checked_range(prior, "prior")
        centre, sd, ends = (low + high) / 2, math.inf, (max(low, bounds[0]), min(high, bounds[1]))
        if not 0 < ends[1] - ends[0] < math.inf:
            raise ModelError(
                "A uniform prior on x needs two finite ends that overlap ", option("bounds"), "."
            )

    def log_posterior(x: Array, is_exact: bool) -> Array:
        logs = forecast(x).logpdf(value) if is_exact else forecast(x).bulk_logpdf(value)
        logs = np.nan_to_num(logs - ((x - centre) / sd) ** 2 / 2, nan=-np.inf, neginf=-np.inf)
        if not np.isfinite(logs.max()):
            raise ModelError("The curve has no value where the prior on x lies. Check the prior's units.")
        return np.asarray(logs)

    own = around(centre, min(sd, (ends[1] - ends[0]) / 8))
    points = np.unique(np.clip(np.concatenate([near, own]), *ends))
    logs = log_posterior(points, False)
    # A prior that conflicts with the readings puts the mass far in the forecast's tail, where only
    # a Student-t's density is cheap.
    peak = forecast(near[[len(near) // 2]]).logpdf(value)[0]
    is_conflict = logs.max() - peak < _CONFLICT
    is_far = is_conflict and np.isnan(forecast(points[:1]).dof).all()
    if is_far:
        points = _resampled(points, _COSTLY_POINTS)
        logs = log_posterior(points, True)
    for _ in range(3 if is_conflict else 1):  # Trim the points to those that hold the mass, and fill in.
        held = np.flatnonzero(logs - logs.max() > math.log(_NEGLIGIBLE))
        points = _resampled(points[max(held[0] - 1, 0) : held[-1] + 2], _COSTLY_POINTS if is_far else _POINTS)
        logs = log_posterior(points, is_far)
    return Tabulated(points, np.exp(logs - logs.max()))


def _resampled(points: Array, count: int) -> Array:
    """Return about `count` points that are crowded where `points` are."""
    return np.unique(np.interp(np.linspace(0, len(points) - 1, count), np.arange(len(points)), points))


def _target_of(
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
