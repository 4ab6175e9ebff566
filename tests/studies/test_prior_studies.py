"""Sensitivity, maximum evidence, prior simulation and calibration."""

import numpy as np
import pytest
from known import LINE, OHM, RESISTOR, line
from matplotlib.figure import Figure
from problems import make_data, make_model
from pytest import approx
from scipy import stats

import bayeslsq as bl


def test_sensitivity_equals_refits_with_other_widths():
    table = bl.sensitivity(OHM.fit(RESISTOR), [4, 1e-12, 1])
    halved = OHM.replace(priors={"R": bl.Normal(4, sd=1.5), "b": bl.Normal(0, var=0.05)}).fit(RESISTOR)
    assert table.xs(4, level="weight")["sd"].values == approx(halved.sd.values)
    assert table.loc["R", "mean"].values == approx([4.97, 4.976925034353, halved.mean["R"]])
    assert table.loc[("R", 1e-12), "shift"] == approx((4.97 - 4.976925034353) / 0.4328253435324)
    axes = bl.plot.sensitivity(table, Figure().subplots(2))
    assert axes[0].lines[0].get_ydata() == approx(table.loc["R", "median"].values)


def test_maximum_evidence_agrees_with_bayesian_ridge():
    from sklearn.linear_model import BayesianRidge

    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 8))
    y = X @ rng.normal(0, 0.3, 8) + rng.normal(size=40)
    peer = BayesianRidge(alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0, tol=1e-13, fit_intercept=False).fit(
        X, y
    )
    model = bl.Model([f"c{j}" for j in range(8)], bl.Normal(0, sd=1e4), noise_sd=peer.alpha_**-0.5)
    best = bl.maximize_evidence(model.fit(X, y))
    assert best.model.priors["*"].sd == approx(peer.lambda_**-0.5, rel=1e-6)
    assert best.mean.values == approx(peer.coef_, rel=1e-6)


def test_maximum_evidence_of_a_g_prior_is_the_f_statistic_less_one():
    best = bl.maximize_evidence(line({"b": bl.GPrior()}).fit(LINE))
    assert best.model.priors["b"].g == approx(10 * 1.99**2 / (0.107 / 3) - 1, rel=1e-5)


def test_improper_priors_do_not_move_the_maximum():
    slope = {"b": bl.Normal(0, sd=1)}
    improper = bl.maximize_evidence(line(slope).fit(LINE))
    vague = bl.maximize_evidence(line(slope, noise_sd=bl.LogNormal(0, 8)).fit(LINE))
    assert improper.model.priors["b"].sd == approx(vague.model.priors["b"].sd, rel=1e-3)


def test_maximum_evidence_never_claims_certainty():
    with pytest.raises(bl.ImproperError, match="no peak"):
        bl.maximize_evidence(line({"b": bl.Normal(2, sd=1)}).fit(LINE))


def test_prior_simulation_has_the_prior_predictive_covariance():
    X = np.column_stack([RESISTOR["I"], np.ones(5)])
    parameters, responses = bl.simulate(OHM, {"I": RESISTOR["I"]}, 100_000, rng=0)
    assert responses.mean(axis=0) == approx(4 * X[:, 0], abs=0.02)
    assert np.cov(responses.T) == approx(X @ np.diag([9, 0.2]) @ X.T + 0.0225 * np.eye(5), rel=0.02)
    assert (responses - parameters.values @ X.T).std() == approx(0.15, rel=0.01)
    with pytest.raises(bl.ImproperError, match="'a', 'b', 'sigma'"):
        bl.simulate(line(), LINE)


BASE = make_model("proper", "known")
CALIBRATED = {
    "known": BASE,
    "half-normal": BASE.replace(noise_sd=bl.HalfNormal(0.5), weights="w"),
    "half-Cauchy": BASE.replace(noise_sd=bl.HalfCauchy(0.5)),
    "half-t": BASE.replace(noise_sd=bl.HalfStudentT(0.5, dof=4)),
    "exponential": BASE.replace(noise_sd=bl.Exponential(mean=0.5)),
    "log-normal": BASE.replace(noise_sd=bl.LogNormal(-1, 0.5)),
    "conjugate": make_model("scaled", "inverse-gamma"),
    "g-prior": make_model("flat", "inverse-gamma").replace(priors={("a", "b", "c"): bl.GPrior(5)}),
    "correlated": BASE.replace(noise_cov=0.1 * np.eye(6) + 0.3),
    "drift": make_model("proper", "known", "drift"),
}


@pytest.mark.parametrize("family", CALIBRATED)
def test_calibration_passes(family):
    result = bl.calibrate(CALIBRATED[family], make_data(6), 300, rng=0)
    assert result.passed, result


@pytest.mark.parametrize("as_draws", [False, True])
@pytest.mark.parametrize(("width", "passes"), [(1.0, True), (0.8, False)])
def test_calibration_catches_a_posterior_that_is_too_narrow(width, passes, as_draws):
    rng = np.random.default_rng(1)

    def fit(response):
        post = OHM.fit({**RESISTOR, "V": response})
        moments = {name: (post[name].mean(), width * post[name].std()) for name in ("R", "b")}
        return {
            name: rng.normal(*pair, 200) if as_draws else stats.norm(*pair) for name, pair in moments.items()
        }

    result = bl.calibrate(OHM, RESISTOR, 400, rng=0, fit=fit)
    assert result.passed == passes
    assert result.table["spread"].values == approx(1 / width, rel=0.1)
    axes = bl.plot.ranks(result, Figure().subplots(2))
    assert sum(bar.get_height() for bar in axes[0].containers[0]) == 400


def test_bad_arguments_are_refused():
    with pytest.raises(bl.BayesLsqError, match="returned has no 'b'"):
        bl.calibrate(OHM, RESISTOR, 3, fit=lambda response: {"R": [1.0, 2.0]})
    with pytest.raises(bl.ModelError, match="`weights` is empty"):
        bl.sensitivity(OHM.fit(RESISTOR), [])
