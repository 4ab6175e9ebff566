"""Checks of a fit against its own assumptions.

Each is a test at one small level, whatever the number of rows. All are made against the fit of the data
alone, so that a wrong prior does not pass for wrong error bars, nor the reverse.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.design.foreign import row_name
from bayeslsq.design.rows import Rows
from bayeslsq.dynamics import Drift, Forgetting, Static
from bayeslsq.inference.closed_form import InverseChi
from bayeslsq.inference.marginals import Marginal
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import merge, pieces
from bayeslsq.kernels.rank import is_rounding
from bayeslsq.kernels.solution import LeastSquares, least_squares
from bayeslsq.posterior import Posterior
from bayeslsq.provenance import own_rows
from bayeslsq.studies.comparison.left_out import conditioned

#: The chance that one check fails when the model is right.
LEVEL = 0.005
#: The part of that chance that goes to error bars that seem too large. Cautious ones are common.
_TOO_LARGE = LEVEL / 10
#: The normal scores at which an average over sigma is taken.
_SCORES = np.linspace(-4.5, 4.5, 37)
_ROWS_AT_ONCE = 65_536


class Check(NamedTuple):
    """The outcome of one check. `message` says what was found and, after a failure, what to do."""

    name: str
    passed: bool
    message: str


def run_checks(post: Posterior, data: Any = None) -> list[Check]:
    """Make every check that the model and the number of rows allow. An outlying row needs `data`."""
    digest = post.digest
    fit = least_squares(digest.triangle, digest.count)
    dof = digest.count - len(fit.mean) + len(fit.nulls)
    with np.errstate(all="ignore"):
        checks = [
            _error_bars(post, fit, dof),
            _coefficient_priors(post, fit, dof),
            _noise_prior(post, fit, dof),
            None if data is None or not post.n else _outlier(post, data, fit, dof),
        ]
    return [check for check in checks if check]


def _error_bars(post: Posterior, fit: LeastSquares, dof: float) -> Check | None:
    """Test the scatter against known noise, on both sides."""
    from scipy.special import chdtr, chdtrc

    prior, dynamics = post.model.joint_prior, post.model.dynamics
    if isinstance(dynamics, Drift):  # Its triangle holds the prior's rows too.
        dof += prior.pseudo_count
    if not isinstance(prior.sigma, float) or dof < 1:
        return None
    # Discounted squares vary less than a chi-square does, so under Forgetting this errs towards silence.
    ratio = fit.residual / prior.sigma / math.sqrt(dof)
    found = f"The scatter is {ratio:.{3 if ratio > 1.1 else 4}g} times what the stated noise explains"
    if chdtr(dof, dof * ratio**2) < _TOO_LARGE:
        return Check("error bars", False, f"The error bars are too large. {found}. {_too_large_remedy(post)}")
    if chdtrc(dof, dof * ratio**2) >= LEVEL - _TOO_LARGE:
        return Check("error bars", True, f"{found}, which is within what chance allows.")
    harm = f"The error bars are too small. {found}, so the uncertainties are too small too."
    return Check("error bars", False, f"{harm} {_too_small_remedy(post)}")


def _too_small_remedy(post: Posterior) -> str:
    if isinstance(post.model.dynamics, Drift):
        return "Check the noise sd, the priors and the size of the steps."
    remedy = "Check the noise sd and the model's form, or leave the noise sd out to estimate it."
    if isinstance(post.model.dynamics, Forgetting):
        return f"{remedy} The parameters may also move faster than they are tracked."
    return remedy


def _too_large_remedy(post: Posterior) -> str:
    reader = post.model.reader
    if reader.design.log_rate and not reader.noise.on_response:
        return (
            f"The noise sd was taken as that of the logarithm. If it is that of {reader.design.response} "
            "itself, give it as `response_sd` (--response-sd)."
        )
    steps = ", and the size of the steps" if isinstance(post.model.dynamics, Drift) else ""
    return f"Check the unit of the noise sd, and that it holds only what varies from row to row{steps}."


def _coefficient_priors(post: Posterior, fit: LeastSquares, dof: float) -> Check | None:
    """Test how far the priors' rows raise the sum of squares: a chi-square at each sigma."""
    from scipy.special import chdtrc

    prior, digest = post.model.joint_prior, post.digest
    known = isinstance(prior.sigma, float)
    if len(prior.flat) == prior.width or isinstance(post.model.dynamics, Drift):
        return None
    tested = prior.width - len(prior.flat) - len(fit.nulls) + len(post.solution.nulls)
    if tested < 1 or not (known or _has_scatter(fit, dof)):
        return None
    scaled = prior.triangle_for(digest)
    absolute = 0.0 if known else prior.absolute.triangle(prior.width)

    def p_value(sigma: float) -> float:
        both = least_squares(merge(digest.triangle, scaled + sigma * absolute), digest.count)
        return float(chdtrc(tested, max(both.residual**2 - fit.residual**2, 0.0) / sigma**2))

    sigma = prior.sigma if isinstance(prior.sigma, float) else fit.residual / math.sqrt(dof)
    passed = p_value(sigma) >= LEVEL
    if not passed and not known:  # Allow for all that the scatter leaves open about sigma.
        passed = _averaged(np.vectorize(p_value, otypes=[float]), InverseChi(sigma, dof)) >= LEVEL
    if passed:
        return Check("priors", True, "The data agree with the priors on the coefficients.")
    return Check(
        "priors",
        False,
        f"The prior and the data conflict{_worst_prior(post, fit, sigma)}. The result is a compromise that "
        "neither supports. Check the prior's units, and whether its spread is an sd or a variance.",
    )


def _worst_prior(post: Posterior, fit: LeastSquares, sigma: float) -> str:
    """Return a clause on the prior that lies furthest from the data, or nothing if none stands out."""
    prior, gaps = post.model.joint_prior, []
    for normal, unit in ((prior.absolute, 1.0), (prior.relative, sigma)):
        for at, mean, root in zip(*normal[:3], strict=True):
            if not fit.nulls[:, at].any():
                spread = math.hypot(unit * np.linalg.norm(root), sigma * np.linalg.norm(fit.root[at]))
                gaps.append((abs(fit.mean[at] - mean) / spread, at, mean))
    score, at, mean = max(gaps, default=(0.0, 0, 0.0))
    if score < 2:
        return ""
    return (
        f": the data alone put {prior.names[at]} at {fit.mean[at]:.6g}, which is {score:.1f} combined sds "
        f"from the prior's {mean:.6g}"
    )


def _noise_prior(post: Posterior, fit: LeastSquares, dof: float) -> Check | None:
    """Test whether the values of sigma that the posterior holds could have left this scatter."""
    from scipy.special import chdtrc

    prior = post.model.joint_prior.sigma
    if isinstance(prior, float) or not prior.is_proper or not _has_scatter(fit, dof):
        return None
    sigma = post.solution.sigma
    above = _averaged(lambda values: chdtrc(dof, (fit.residual / values) ** 2), sigma)
    if LEVEL / 2 <= above <= 1 - LEVEL / 2:
        return Check("noise prior", True, "The scatter agrees with the prior on sigma.")
    return Check(
        "noise prior",
        False,
        f"The priors and the data conflict over sigma: the scatter alone gives "
        f"{fit.residual / dof**0.5:.3g}, but the priors move it to {sigma.median():.3g}. Check their units.",
    )


def _outlier(post: Posterior, data: Any, fit: LeastSquares, dof: float) -> Check | None:
    """Test the largest studentised residual, allowing for the number of rows (Bonferroni)."""
    from scipy.special import ndtr, stdtr

    rows, sigma = own_rows(post, data), post.model.joint_prior.sigma
    is_static = isinstance(post.model.dynamics, Static)
    if not is_static:
        residuals = _innovations(post, data)
        dof, squares = np.isfinite(residuals).sum(), np.nansum(residuals**2)
    elif _has_scatter(fit, dof):
        residuals, squares = _residuals(rows, fit), fit.residual**2
    else:
        return None
    tested = np.isfinite(residuals)
    if not tested.any() or dof < (2 if isinstance(sigma, float) else 3):
        return None
    worst = int(np.where(tested, np.abs(residuals), 0.0).argmax())
    size = abs(residuals[worst])
    scatter_of_others = np.sqrt(max(squares - size**2, 0.0) / (dof - 1))
    if isinstance(sigma, float):  # If all the error bars are too small, that is no fault of one row.
        score = size / max(scatter_of_others, sigma)
        chance = 2 * ndtr(-score)
    else:
        score = size / max(scatter_of_others, 1e-8 * size)
        chance = 2 * stdtr(dof - 1, -score)
    if not chance * max(tested.sum(), dof) < LEVEL:
        return Check("outliers", True, "No row lies further from the others than chance allows.")
    distance = f"{score:.1f}" if score < 1000 else "over 1,000"
    return Check(
        "outliers",
        False,
        f"There is an outlier in {row_name(rows.index, worst)}: it lies {distance} sds from what the "
        f"{'other' if is_static else 'earlier'} rows predict. Check that reading.",
    )


def _residuals(rows: Rows, fit: LeastSquares) -> Array:
    """Return a residual of sd sigma for each row of the table, or NaN where the others cannot test it."""
    design, target, noise, removed = conditioned(rows)
    parts = (design[piece] @ fit.root for piece in pieces(len(target), _ROWS_AT_ONCE))
    freedom = 1 - np.concatenate([np.einsum("ij,ij->i", part, part) for part in parts]) / noise**2
    residuals = (target - design @ fit.mean) / noise / np.sqrt(freedom)
    residuals[~((freedom > 1e-6) & (removed > 0))] = np.nan
    if rows.kept is None:
        return residuals
    with_gaps = np.full(len(rows.kept), np.nan)
    with_gaps[rows.kept] = residuals
    return with_gaps


def _innovations(post: Posterior, data: Any) -> Array:
    """Return the same of parameters that move, from each row's forecast by the rows before it."""
    model = post.model
    if not model.reader.noise.is_known:
        sigma = post.solution.sigma.median()
        if not 1e-100 < sigma < math.inf:
            return np.empty(0)
        on_response = model.reader.noise.on_response
        model = model.replace(
            noise_sd=None if on_response else sigma, response_sd=sigma if on_response else None
        )
    return model.prior.track(data).recursive_residuals.to_numpy()


def _averaged(function: Callable[[Array], Array], sigma: Marginal) -> float:
    """Return the expectation of a function of sigma."""
    from scipy.special import ndtr

    return float(np.average(function(sigma.ppf(ndtr(_SCORES))), weights=np.exp(-(_SCORES**2) / 2)))


def _has_scatter(fit: LeastSquares, dof: float) -> bool:
    return dof >= 1 and not is_rounding(fit.residual, fit.magnitude)
