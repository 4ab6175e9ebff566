"""PyMC models in the styles that people write. Each function fills the model that is current."""

import numpy as np
import pandas as pd

from bayeslsq.bridges.pymc.runtime import pm, pt, run_nuts

_rng = np.random.default_rng(5)
N = 24
X = _rng.normal(size=(N, 3))
x = X[:, 0]
group = np.arange(N) % 3
y = 1 + X @ [2.0, -1.0, 0.5] + 0.7 * _rng.normal(size=N)
errors = _rng.uniform(0.5, 1.5, N)
CORRELATION = 0.5 ** np.abs(np.subtract.outer(np.arange(N), np.arange(N)))
COORDS = {
    "trial": np.arange(100, 100 + N),
    "feature": ["a", "b", "c"],
    "county": ["Aitkin", "Anoka", "Becker"],
}


def scalar_and_vector():
    alpha, beta = pm.Normal("alpha", mu=0, sigma=10), pm.Normal("beta", mu=0, sigma=10, shape=2)
    pm.Normal("Y", alpha + beta[0] * X[:, 0] + beta[1] * X[:, 1], pm.HalfNormal("sigma", sigma=1), observed=y)


def pandas_columns():
    frame = pd.DataFrame({"x": x, "y": y})
    sd = pm.HalfCauchy("eps", beta=10)
    pm.Normal(
        "y",
        pm.Normal("Intercept", 0, 20) + pm.Normal("slope", 0, 20) * frame["x"].values,
        sd,
        observed=frame["y"],
    )


def data_containers():
    inputs, outputs = pm.Data("x", X, dims=("trial", "feature")), pm.Data("seen", y, dims="trial")
    weights = pm.Normal("w", [1, 0, -1], 2, dims="feature")
    mu = pm.Deterministic("mu", inputs @ weights + pm.Normal("c", 0, 3), dims="trial")
    pm.Normal("y", mu, pm.Exponential("s", 2.5), observed=outputs, shape=inputs.shape[0], dims="trial")


def indexed_by_category():
    county = pm.Data("county_idx", group, dims="trial")
    alpha, beta = pm.Normal("alpha", 0, 10, dims="county"), pm.Normal("beta", 0, 10)
    pm.Deterministic("contrast", alpha[1] - alpha[0])
    pm.Normal("y", alpha[county] + beta * x, pm.HalfStudentT("sd_y", nu=4, sigma=2), observed=y, dims="trial")


def flat_priors():
    pm.Normal("y", pm.math.dot(X, pm.Flat("b", shape=3)) + pm.Flat("a"), pm.HalfFlat("sigma"), observed=y)


def known_error_bars_and_offset():
    slope = pm.Normal("x", 1, tau=4)
    pm.Deterministic("growth", pm.math.exp(slope))
    pm.Normal("y", 1 + np.sin(X[:, 1]) - (-slope * x) / 2, errors, observed=y)


def gamma_on_precision():
    beta = pm.Normal("beta", 0, tau=0.01, size=3)
    pm.Normal("y", (X * beta).sum(axis=1), tau=pm.Gamma("tau", alpha=2, beta=0.5), observed=y)


def conjugate():
    variance = pm.InverseGamma("variance", 3, 2)
    sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
    beta = pm.Normal("beta", 0.5, 0.3 * sigma, shape=3)
    pm.Normal("y", pt.einsum("ij,j->i", X, beta), sigma, observed=y)


def log_sigma_with_weights():
    sigma = pm.math.exp(0.5 * pm.Normal("log_variance", -1, 0.5))
    pm.Normal("y", pm.Normal("m", 0, 5) * x, sigma * errors, observed=y)


def joint_prior():
    beta = pm.MvNormal("beta", [1, 0, 0], cov=0.3 * CORRELATION[:3, :3], dims="feature")
    pm.Normal("y", X @ beta, pm.LogNormal("noise", 0.2, 0.4), observed=y)


def correlated_noise():
    pm.MvNormal("y", pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x, cov=0.5 * CORRELATION, observed=y)


def two_samples():
    first, second, sd = pm.Normal("first", 0, 5), pm.Normal("second", 0, 5), pm.HalfNormal("sd", 3, shape=1)
    pm.Normal("control", first, sd, observed=y[:10])
    pm.Normal("treated", second, 2 * sd, observed=y[10:])
    pm.Deterministic("effect size", (second - first) / sd)


def matrix_of_coefficients():
    effects = pm.Normal("effects", 0, 2, dims=("feature", "county"))
    pm.Normal("y", X @ effects, 1.5, observed=np.column_stack([y, -y, x]), dims=("trial", "county"))


def built_up_piecewise():
    steps = pm.Normal("steps", 0, 1, shape=2)
    levels = pt.concatenate([[0.5], steps]).cumsum()
    mean = pm.math.switch(x > 0, levels[group], 0.25) + pt.zeros(N)[:5].inc(pm.Normal("bump", 0, 1))
    pm.Normal("y", mean - mean.mean() * pt.ones_like(steps)[0], 2.0, observed=y)


def named_axes():
    import pymc.dims as pmd

    inputs, beta = pmd.Data("x", X, dims=("trial", "feature")), pmd.Normal("beta", 0, 3, dims="feature")
    mu = pmd.Deterministic("mu", inputs.dot(beta) + pmd.Normal("c", 0, 3))
    pmd.Normal("y", mu, pmd.HalfNormal("s", 2), observed=pmd.as_xtensor(y, dims=("trial",)))


SUPPORTED = [
    scalar_and_vector,
    pandas_columns,
    data_containers,
    indexed_by_category,
    flat_priors,
    known_error_bars_and_offset,
    gamma_on_precision,
    conjugate,
    log_sigma_with_weights,
    joint_prior,
    correlated_noise,
    two_samples,
    matrix_of_coefficients,
    built_up_piecewise,
    named_axes,
]


def built(fill):
    with pm.Model(coords=COORDS) as model:
        fill()
    return model


def short_run(model):
    """Run pm.sample with its default NUTS, but briefly."""
    return run_nuts(model, 0, draws=800, tune=300, chains=2)
