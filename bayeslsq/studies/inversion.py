"""Inverse prediction: the x that gave some readings."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.errors import BayesLsqError, DataError, ImproperError, ModelError, listing, require_kind
from bayeslsq.inference.marginals import NO_PROPER_POSTERIOR, Marginal, StudentT, probability
from bayeslsq.inference.priors import LARGEST, Normal
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.studies.checks import LEVEL
from bayeslsq.studies.crossings import EVERY_SCALE, around, stretches
from bayeslsq.studies.curve import Curve
from bayeslsq.studies.distributions import Tabulated

Range = tuple[float, float]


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
        record, posterior = dict(vars(self)), self.posterior
        if posterior:
            values = posterior.mean(), posterior.std(), posterior.median(), *posterior.interval(self.prob)
            record["posterior"] = dict(zip(("mean", "sd", "median", "lower", "upper"), values, strict=True))
        return {key: _strict(value) for key, value in record.items()}

    def __repr__(self) -> str:
        from bayeslsq.report.inversion import inversion_text

        return inversion_text(self)


class _Target(NamedTuple):
    """The readings' mean on the scale of the left side. Its sd is ``hypot(noise * sigma, extra)``.

    `stray` is the largest gap of a reading from it, scaled to have no more than that sd.
    """

    value: float
    noise: float
    extra: float
    readings: int
    stray: float = 0.0


def invert(
    post: Posterior,
    y: ArrayLike,
    *,
    mean_response: bool = False,
    noise_sd: ArrayLike | None = None,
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
        One reading, or repeated readings at one unknown x, in the units of the response's column.
    mean_response : bool
        Whether `y` is a value of the curve itself, which has no noise.
    noise_sd : float or sequence, optional
        The known sd of each reading, in place of the model's noise and on the same scale.
    at : mapping, optional
        The value of every input but the one to find.
    bounds : (float, float), optional
        The range to search, for a curve that turns or is not defined everywhere.
    prior : Normal or (float, float), optional
        A prior on x, normal or uniform between two ends. With it the result has a `posterior`.
    prob : float
        The probability that each interval holds.
    """
    require_kind(post, Posterior, "invert")
    model, prob = post.model, probability(prob)
    low, high = (-math.inf, math.inf) if bounds is None else _range(bounds, "bounds")
    if not mean_response:
        post = Posterior(model, model.dynamics.ahead(post.digest, model.joint_prior))
    curve = Curve(post, at or {})
    with np.errstate(all="ignore"):
        target = _target(model, y, mean_response, noise_sd)

        def searched(*grids: Array) -> Array:
            even = np.linspace(low, high, 1001) if math.isfinite(high - low) else np.empty(0)
            points = np.unique(np.concatenate([*grids, even, around(low, 1e-6), around(high, 1e-6)]))
            return curve.within_reach(points[(points >= low) & (points <= high) & np.isfinite(points)])

        def forecast(x: Array) -> Marginal:
            return curve.distribution(x, target.noise, target.extra)

        estimate = _only(curve.solve(target.value, searched(EVERY_SCALE)), curve.name, bounds)
        there, slope = forecast(np.array([estimate])), curve.slope(estimate)
        spread, dof = (there.scale, there.dof) if isinstance(there, StudentT) else (there.std(), math.nan)
        uncertainty = float(np.abs(spread / slope)[0])
        wald = np.sort(estimate + (there.mean() - np.ravel(there.interval(prob))) / slope)

        def is_plausible(x: Array) -> Array:
            return (np.abs(forecast(x).cdf(target.value) - 0.5) <= prob / 2) | (x == estimate)

        near = around(estimate, min(uncertainty, abs(wald[1] - wald[0])))
        fieller = np.clip(stretches(is_plausible, searched(EVERY_SCALE, near)), low, high)
        posterior = None
        if prior is not None:
            if not 0 < uncertainty < math.inf and not 0 < wald[1] - wald[0] < math.inf:
                raise ImproperError(NO_PROPER_POSTERIOR)
            posterior = _posterior(prior, lambda x: forecast(x).logpdf(target.value), near, (low, high))
    return Inversion(
        curve.name,
        model.units.get(curve.name, ""),
        target.readings,
        estimate,
        uncertainty,
        float(np.ravel(dof)[0]),
        prob,
        (float(wald[0]), float(wald[1])),
        tuple((start, end) for start, end in fieller.tolist()),
        posterior,
        tuple(_warnings(post, curve.name, target, fieller)),
    )


def _warnings(post: Posterior, name: str, target: _Target, fieller: Array) -> Iterator[str]:
    if len(fieller) > 1 or np.isinf(fieller).any():
        yield f"The curve is too uncertain to bound {name}. Do not rely on the ± or the Wald interval."
    noise = post.solution.combine(np.zeros(len(post.model.names)), 0.0, target.noise, target.extra)
    if target.readings > 1 and 2 * target.readings * noise.cdf(-target.stray) < LEVEL and target.stray:
        yield (
            "These readings differ by more than their noise explains, yet were averaged as repeats of one "
            "unknown. If they are of different samples, invert each alone."
        )


def _target(model: Model, y: ArrayLike, mean_response: bool, noise_sd: Any) -> _Target:
    design, noise = model.reader.design, model.reader.noise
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
        if len(given) > 1 or noise_sd is not None:
            raise DataError("A mean response is one exact value. For readings, leave `mean_response` out.")
        return _Target(float(values[0]), 0.0, 0.0, 0)
    if noise_sd is None and (noise.sd_column or noise.cov is not None):
        raise DataError("Each reading has a noise of its own here, so give these readings' sd as `noise_sd`.")
    sds = np.ones(1) if noise_sd is None else _numbers(noise_sd, "noise_sd")
    if len(sds) not in (1, len(given)) or (sds <= 0).any():
        raise DataError("`noise_sd` must be one number above zero, or one for each reading.")
    sds = sds / (design.log_rate * observed if noise.on_response else np.ones(len(given)))  # type: ignore[operator]
    weights = (sds.min() / sds) ** 2
    mean, sd = float(np.average(values, weights=weights)), float(sds.min() / np.sqrt(weights.sum()))
    stray = sd * float(np.abs((values - mean) / sds).max())
    return _Target(mean, *((sd, 0.0) if noise_sd is None else (0.0, sd)), len(given), stray)


def _posterior(
    prior: Normal | Range, log_likelihood: Callable[[Array], Array], near: Array, bounds: Range
) -> Tabulated:
    if isinstance(prior, Normal):
        centre, sd, ends = prior.mean, prior.sd, bounds
    else:
        low, high = _range(prior, "prior")
        centre, sd, ends = (low + high) / 2, math.inf, (max(low, bounds[0]), min(high, bounds[1]))
        if not 0 < ends[1] - ends[0] < math.inf:
            raise ModelError("A uniform prior on x needs two finite ends that overlap `bounds`.")

    def density(x: Array) -> Array:
        logs = np.nan_to_num(log_likelihood(x) - ((x - centre) / sd) ** 2 / 2, nan=-np.inf, neginf=-np.inf)
        if not np.isfinite(logs.max()):
            raise ModelError("The curve has no value where the prior on x lies. Check the prior's units.")
        return np.asarray(np.exp(logs - logs.max()))

    own = around(centre, min(sd, (ends[1] - ends[0]) / 8))
    points = np.unique(np.clip(np.concatenate([near, own]), *ends))
    for _ in range(2):  # Trim the points to those that hold the mass, and fill in between them.
        held = np.flatnonzero(density(points) > 1e-30)
        points = points[max(held[0] - 1, 0) : held[-1] + 2]
        finer = np.linspace(0, len(points) - 1, (len(points) - 1) * max(1, 20_000 // len(points)) + 1)
        points = np.unique(np.interp(finer, np.arange(len(points)), points))
    return Tabulated(points, density(points))


def _only(roots: Array, name: str, bounds: Range | None) -> float:
    if len(roots) > 1:
        raise DataError(
            f"The curve takes that value more than once, at {name!r} = "
            f"{listing(float(f'{root:.6g}') for root in roots)}. Choose a range in which it is monotone, as "
            "in bounds=(low, high)."
        )
    if not len(roots):
        raise DataError(
            f"The fitted curve was not found to reach that value at any {name!r}"
            f"{' within the bounds' if bounds else ''}. Check the reading, and that the curve has a slope. "
            "If it turns, give a range in which it is monotone, as in bounds=(low, high)."
        )
    return float(roots[0])


def _numbers(values: Any, argument: str) -> Array:
    try:
        numbers = np.atleast_1d(np.array(values, dtype=float))
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.ndim != 1 or not len(numbers) or not (np.abs(numbers) <= LARGEST).all():
        raise DataError(f"`{argument}` must be a finite number, or a list of them.")
    return numbers


def _range(pair: Any, argument: str) -> Range:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        also = "Normal(mean, sd=...) or " if argument == "prior" else ""
        raise BayesLsqError(f"`{argument}` must be {also}a pair (low, high) with low < high, not {pair!r}.")
    return low, high


def _strict(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_strict(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
