"""A model for each kind of prior, noise and dynamics, with its textbook log posterior."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import bayeslsq as bl

_rng = np.random.default_rng(3)
N = 14
x = np.linspace(0.5, 3, N)
y = 3 + 0.8 * x + 0.3 * _rng.normal(size=N)
X = np.column_stack([np.ones(N), x])
DATA = {
    "x": x,
    "y": y,
    "z": _rng.normal(size=N),
    "u": _rng.uniform(0.2, 0.6, N),
    "w": np.append(0.0, _rng.uniform(0.5, 3, N - 1)),
    "k": _rng.integers(1, 4, N),
    "t": _rng.exponential(2, N).cumsum(),
}
DATA["when"] = np.datetime64("2024-01-01") + (60e3 * DATA["t"]).astype("m8[ms]")
COV = 0.1 * 0.6 ** np.abs(np.subtract.outer(np.arange(N), np.arange(N)))
JOINT = np.array([[0.09, -0.03], [-0.03, 0.04]])
NORMALS = {"a": bl.Normal(2.5, sd=0.4), "b": bl.Normal(1, var=0.09)}
FLAT = {"a": bl.Flat(), "b": bl.Flat()}


class Case(NamedTuple):
    """`log_posterior` takes a, b and sigma, and may leave out a constant."""

    model: bl.Model
    log_posterior: Any


def line(priors=NORMALS, **options):
    return bl.Model("y = a + b*x", priors, **options)


def normals(a, b):
    return stats.norm.logpdf(a, 2.5, 0.4) + stats.norm.logpdf(b, 1, 0.3)


def rows(a, b, sd, powers=1.0):
    return (powers * stats.norm.logpdf(y, a + b * x, sd)).sum()


def with_sigma(prior, density):
    return Case(line(noise_sd=prior), lambda a, b, s: normals(a, b) + rows(a, b, s) + density(s))


def with_powers(dynamics, powers):
    return Case(line(dynamics=dynamics), lambda a, b, s: normals(a, b) + rows(a, b, s, powers) - np.log(s))


def _weighted(a, b, s):
    sds = s / np.sqrt(DATA["w"][1:])
    return (DATA["k"][1:] * stats.norm.logpdf(y[1:], a + b * x[1:], sds)).sum() - np.log(s)


_ages = DATA["t"][-1] - DATA["t"]
_normal = stats.multivariate_normal.logpdf
CASES = {
    "known": Case(line(noise_sd=0.3), lambda a, b, s: normals(a, b) + rows(a, b, 0.3)),
    "flat": Case(line(FLAT), lambda a, b, s: rows(a, b, s) - np.log(s)),
    "joint": Case(
        line({("b", "a"): bl.JointNormal([1, 2.5], JOINT)}, noise_sd=0.3),
        lambda a, b, s: _normal([b, a], [1, 2.5], JOINT) + rows(a, b, 0.3),
    ),
    "conjugate": Case(
        line(
            {("a", "b"): bl.NoiseScaled(bl.JointNormal([2.5, 1], 9 * JOINT))},
            noise_sd=bl.InverseGammaVariance(3, 0.4),
        ),
        lambda a, b, s: (
            _normal([a, b], [2.5, 1], 9 * s**2 * JOINT)
            + rows(a, b, s)
            + stats.invgamma.logpdf(s**2, 3, scale=0.4)
            + np.log(s)
        ),
    ),
    "one_scaled": Case(
        line({"a": NORMALS["a"], "b": bl.NoiseScaled(bl.Normal(1, sd=0.7))}),
        lambda a, b, s: (
            stats.norm.logpdf(a, 2.5, 0.4) + stats.norm.logpdf(b, 1, 0.7 * s) + rows(a, b, s) - np.log(s)
        ),
    ),
    "zellner": Case(
        line({"a": bl.Flat(), "b": bl.GPrior()}),
        lambda a, b, s: stats.norm.logpdf(b, 0, s / x.std()) + rows(a, b, s) - np.log(s),
    ),
    "zellner_on_all": Case(
        line({("a", "b"): bl.GPrior(500)}, noise_sd=0.3),
        lambda a, b, s: _normal([a, b], cov=500 * 0.09 * np.linalg.inv(X.T @ X)) + rows(a, b, 0.3),
    ),
    "flat_sigma": with_sigma(bl.Flat(), lambda s: 0.0),
    "half_normal": with_sigma(bl.HalfNormal(0.2), stats.halfnorm(scale=0.2).logpdf),
    "half_cauchy": with_sigma(bl.HalfCauchy(0.2), stats.halfcauchy(scale=0.2).logpdf),
    "half_student": with_sigma(bl.HalfStudentT(0.2, dof=4), stats.t(4, scale=0.2).logpdf),
    "exponential": with_sigma(bl.Exponential(mean=0.1), stats.expon(scale=0.1).logpdf),
    "log_normal": with_sigma(bl.LogNormal(-1.5, 0.3), stats.lognorm(0.3, scale=np.exp(-1.5)).logpdf),
    "error_bars": Case(line(noise_sd="u"), lambda a, b, s: normals(a, b) + rows(a, b, DATA["u"])),
    "weights_and_counts": Case(line(FLAT, weights="w", counts="k"), _weighted),
    "correlated": Case(line(noise_cov=COV), lambda a, b, s: normals(a, b) + _normal(y, a + b * x, COV)),
    "offset": Case(
        bl.Model("y = a + b*x + 0.1*z", NORMALS, noise_sd=0.3),
        lambda a, b, s: normals(a, b) + rows(a + 0.1 * DATA["z"], b, 0.3),
    ),
    "log_response": Case(
        bl.Model("log10(y) = log(a) + b*x", {"log(a)": NORMALS["a"], "b": bl.Flat()}, response_sd="u"),
        lambda a, b, s: (
            stats.norm.logpdf(a, 2.5, 0.4)
            + stats.norm.logpdf(np.log10(y), a + b * x, DATA["u"] / y / np.log(10)).sum()
        ),
    ),
    "forgetting": with_powers(bl.Forgetting(0.9), 0.9 ** np.arange(N)[::-1]),
    "half_life": with_powers(bl.Forgetting(half_life=20, time="t"), 0.5 ** (_ages / 20)),
    "window": with_powers(bl.Window(9), np.arange(N) >= N - 9),
    "window_of_time": with_powers(bl.Window("15min", time="when"), _ages < 15),
}
DRIFT = line(noise_sd="u", counts="k", dynamics=bl.Drift(step_sd={"b": 0.05}))
