"""Comparing and averaging models."""

import json

import numpy as np
import pandas as pd
import pytest
from known import LINE, ROOT, line
from pytest import approx
from scipy import stats

import bayeslsq as bl

GROWTH = pd.read_csv(ROOT / "examples" / "data" / "exponential.csv")


def test_bayes_factors_equal_dense_marginal_densities_with_the_jacobian():
    x, y = np.array(LINE["x"]), np.array(LINE["y"])
    prior = bl.Normal(0.5, sd=2)
    models = {
        "line": bl.polynomial(1, priors=prior, noise_sd=0.2),
        "power": bl.power_law(priors=prior, log_noise_sd=0.03),
        "decades": bl.Model("log10(y) = a + b*x", {"a": prior, "b": prior}, noise_sd=0.1),
    }

    def density(column, left, sd):
        X = np.column_stack([np.ones(5), column])
        return stats.multivariate_normal(X @ [0.5, 0.5], 4 * X @ X.T + sd**2 * np.eye(5)).logpdf(left)

    expected = pd.Series(
        {
            "line": density(x, y, 0.2),
            "power": density(np.log(x), np.log(y), 0.03) - np.log(y).sum(),
            "decades": density(x, np.log10(y), 0.1) - np.log(y * np.log(10)).sum(),
        }
    ).sort_values(ascending=False)
    table = bl.compare(models, LINE).table
    assert list(table.index) == list(expected.index)
    assert table["log_evidence"].values == approx(expected.values)
    assert table["bayes_factor"].values == approx(np.exp(expected.values - expected.max()))
    assert table["probability"].values == approx(np.exp(expected.values) / np.exp(expected).sum())


def test_improper_priors_are_ranked_by_leave_one_out():
    result = bl.compare({"line": bl.polynomial(1), "growth": bl.exponential().fit(GROWTH)}, GROWTH)
    assert result.best == "growth"
    assert "Bayes factors are not available" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["models"]["line"]["log_evidence"] is None
    one, other = (bl.loo(post, GROWTH).pointwise for post in result.posteriors.values())
    assert result.table.loc["line", ["elpd_diff", "diff_se"]].values == approx(
        [(one - other).sum(), np.sqrt(8) * (one - other).std(ddof=0)]
    )


def test_stacking_weights_maximise_the_mixed_score():
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 200))
    data = {"u": u, "v": v, "y": np.where(rng.random(200) < 0.7, u, v) * 3 + rng.normal(size=200)}
    result = bl.compare({name: bl.polynomial(1, x=name) for name in "uv"}, data)
    one, other = (np.exp(bl.loo(post, data).pointwise.values) for post in result.posteriors.values())
    grid = np.linspace(0, 1, 2001)[:, None]
    assert result.table.loc["u", "weight"] == approx(
        grid[np.log(grid * one + (1 - grid) * other).sum(1).argmax(), 0], abs=1e-3
    )


def test_averaged_predictions_mix_the_models():
    models = [bl.polynomial(degree, priors=bl.Normal(0, sd=1), noise_sd=1) for degree in (1, 2)]
    result, new = bl.compare(models, LINE), {"x": [0.0, 8.0]}
    mixed = result.predict(new).observation
    parts = [result.posteriors[name].predict(new).observation for name in result.table.index]
    weights, upper = result.table["probability"].values, mixed.ppf(0.9)
    assert weights @ [part.cdf(upper) for part in parts] == approx([0.9, 0.9])
    assert weights @ [part.pdf(upper) for part in parts] == approx(mixed.pdf(upper))
    draws = mixed.rvs(200_000, rng=0)
    assert [*draws.mean(axis=0), *draws.std(axis=0)] == approx(
        [*mixed.mean(), *mixed.std()], rel=0.01, abs=0.01
    )
    assert result.predict(new).summary().shape == (2, 10)


def test_fits_of_different_data_are_refused():
    other = {**LINE, "y": [2.0, 3.9, 6.2, 7.8, 10.1]}
    with pytest.raises(bl.DataError, match="differ"):
        bl.compare([line().fit(LINE), line().fit(other)], LINE)
    with pytest.raises(bl.DataError, match="different data"):
        bl.compare([line(), bl.Model("sqrt(y) = a*x", {"a": bl.Flat()})], LINE)


def test_averaged_quantiles_keep_their_digits_when_the_models_are_far_apart():
    data = {"x": [1, 2, 3, 4], "y": [1.1, 2.3, 3.0, 5.2]}
    mixed = bl.compare([bl.polynomial(1), bl.exponential()], data).predict({"x": [200, 400]}).observation
    for q in (0.025, 0.25, 0.975):
        assert mixed.cdf(mixed.ppf(q)) == approx([q, q], rel=1e-9)
    assert [*mixed.ppf(0), *mixed.ppf(1)] == [-np.inf, -np.inf, np.inf, np.inf]


def test_the_best_model_keeps_the_key_it_was_given():
    result = bl.compare({degree: bl.polynomial(degree) for degree in range(3)}, LINE)
    assert result.posteriors[result.best].model.names == ("c0", "c1")
