import numpy as np
import pandas as pd
import pytest
from known import LINE, OHM, RESISTOR, line
from scipy import stats

import bayeslsq as bl
from bayeslsq.studies.checks import LEVEL, run_checks

PRIORS = {"a": bl.Normal(1, sd=0.5), "b": bl.Normal(2, sd=0.2)}


def readings(rows, seed=0, sd=0.3):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 5, rows)
    return {"x": x, "y": 1 + 2 * x + rng.normal(0, sd, rows)}


def failures(model, data):
    return {check.name: check.message for check in run_checks(model.fit(data), data)[0] if not check.passed}


def test_a_sound_fit_passes_every_check_in_silence():
    description = bl.describe(OHM.fit(RESISTOR), RESISTOR)
    assert [check.name for check in description.checks] == ["curvature", "outliers", "error bars", "priors"]
    assert description.warnings == []


@pytest.mark.parametrize("dynamics", [None, bl.Forgetting(0.95), bl.Window(30), bl.Drift(step_sd=0.001)])
def test_small_error_bars_are_reported_and_blamed_on_no_row_or_prior(dynamics):
    model, data = line(PRIORS, noise_sd=0.1, dynamics=dynamics), readings(60)
    assert list(failures(model, data)) == ["error bars"]
    assert "Warning: The error bars are too small" in str(model.fit(data))


def test_the_error_bars_fail_at_two_chi_square_quantiles_that_share_one_level():
    least, most = np.sqrt(0.107 / stats.chi2.ppf([1 - 0.9 * LEVEL, 0.1 * LEVEL], 3))
    assert "too small" in failures(line(noise_sd=0.999 * least), LINE)["error bars"]
    assert not failures(line(noise_sd=1.001 * least), LINE)
    assert not failures(line(noise_sd=0.999 * most), LINE)
    assert "too large" in failures(line(noise_sd=1.001 * most), LINE)["error bars"]


def test_error_bars_of_a_response_given_as_those_of_its_logarithm_are_noticed():
    time = np.arange(15.0)
    counts = np.random.default_rng(0).poisson(900 * np.exp(-time / 5))
    data = {"t": time, "N": counts, "err": np.sqrt(counts)}
    assert "`response_sd`" in failures(bl.Model("log(N) ~ t", noise_sd="err"), data)["error bars"]
    assert not failures(bl.Model("log(N) ~ t", response_sd="err"), data)


@pytest.mark.parametrize("noise_sd", [0.3, None, bl.HalfNormal(1)])
def test_a_wrong_prior_is_named_and_not_taken_for_small_error_bars(noise_sd):
    found = failures(line(PRIORS | {"b": bl.Normal(4, sd=0.2)}, noise_sd=noise_sd), readings(40))
    assert list(found) == ["priors"]
    assert "put b at 2.0" in found["priors"] or "put b at 1.9" in found["priors"]


def test_a_prior_fails_at_the_quantile_of_its_predictive_distribution():
    data = {"y": [10.1, 9.9, 10.05, 9.95, 10.0]}
    known = stats.norm.isf(LEVEL / 2) * np.hypot(1.5, 0.2 / np.sqrt(5))
    scaled = stats.t.isf(LEVEL / 2, 4) * np.std(data["y"], ddof=1) * np.sqrt(1.5**2 + 1 / 5)
    for factor in (0.98, 1.02):
        first = bl.Model("y = m", {"m": bl.Normal(10 + factor * known, sd=1.5)}, noise_sd=0.2)
        second = bl.Model("y = m", {"m": bl.NoiseScaled(bl.Normal(10 + factor * scaled, sd=1.5))})
        assert ["priors" in failures(model, data) for model in (first, second)] == [factor > 1] * 2


@pytest.mark.parametrize(
    ("prior", "fails"),
    [
        (bl.HalfNormal(0.003), True),
        (bl.InverseGammaVariance(2, 500), True),
        (bl.HalfNormal(1000), False),
        (bl.InverseGammaVariance(0.001, 0.001), False),
    ],
)
def test_a_prior_on_sigma_fails_only_if_it_overrules_the_scatter(prior, fails):
    assert list(failures(line(noise_sd=prior), readings(20))) == ["noise prior"] * fails


@pytest.mark.parametrize("noise_sd", [0.3, None, bl.HalfNormal(1)])
@pytest.mark.parametrize("dynamics", [None, bl.Forgetting(0.97), bl.Window(30)])
def test_an_outlier_is_named_by_its_line_even_after_a_dropped_row(noise_sd, dynamics):
    data = pd.DataFrame(readings(80), index=pd.RangeIndex(2, 82, name="line"))
    data.loc[5, "y"] = np.nan
    data.loc[40, "y"] += 3
    found = failures(line(PRIORS, noise_sd=noise_sd, dynamics=dynamics, missing="drop"), data)
    assert "in line 40:" in found["outliers"]


def test_an_outlier_of_high_leverage_is_measured_against_a_fit_without_it():
    clean = readings(12)
    data = {"x": np.append(clean["x"], 30), "y": np.append(clean["y"], 75)}
    design = np.column_stack([np.ones(12), clean["x"]])
    coefficients, (squares,), *_ = np.linalg.lstsq(design, clean["y"])
    leverage = [1, 30] @ np.linalg.solve(design.T @ design, [1, 30])
    score = (75 - coefficients @ [1, 30]) / np.sqrt(squares / 10 * (1 + leverage))
    assert f"row 13 (index 12): it lies {score:.1f} sds" in failures(line(), data)["outliers"]


@pytest.mark.parametrize("row", [0, 9])
def test_an_outlier_among_correlated_rows_is_measured_against_all_its_neighbours(row):
    x = np.arange(20.0)
    cov = 0.25 * 0.95 ** np.abs(np.subtract.outer(x, x))
    y = 1 + 2 * x + 0.5 * np.linalg.cholesky(cov) @ np.random.default_rng(0).normal(size=20) + 2 * (x == row)
    design = np.column_stack([np.ones(20), x, x == row])  # The last coefficient is that row's own shift.
    covariance = np.linalg.inv(design.T @ np.linalg.solve(cov, design))
    score = (covariance @ design.T @ np.linalg.solve(cov, y))[2] / np.sqrt(covariance[2, 2])
    found = failures(line(noise_cov=cov), {"x": x, "y": y})["outliers"]
    assert f"(index {row}): it lies {score:.1f} sds" in found


def test_a_wild_row_is_no_outlier_if_its_own_error_bar_is_wide():
    data = readings(30) | {"u": np.full(30, 0.3)}
    data["y"][7] += 5
    assert "outliers" in failures(line(noise_sd="u"), data)
    data["u"][7] = 5
    assert not failures(line(noise_sd="u"), data)


def test_noiseless_data_raise_no_alarm():
    x = np.linspace(0, 1, 50)
    assert not failures(line(PRIORS), {"x": x, "y": 1 + 2 * x})
