"""Recursive residuals and the tests for change, against R, Stata and simulation."""

import numpy as np
import pandas as pd
import pytest
from known import LINE, line
from matplotlib.figure import Figure
from pytest import approx

import bayeslsq as bl

MONEY = line(columns={"y": "cpi", "x": "m1"})


def test_matches_r(reference):
    data, published = (
        pd.read_csv(reference / "recursive" / f"{name}.csv") for name in ("macrodata", "results_rls_R")
    )
    history = MONEY.prior.track(data)
    assert history.mean[2:].values == approx(published[["beta1", "beta2"]].values, abs=1e-9)
    assert history.recursive_residuals.dropna().values == approx(published["rec_resid"].values, abs=1e-9)
    assert bl.cusum(history).table["statistic"].values / np.sqrt(201) == approx(
        published["cusum"].values, abs=1e-9
    )


def test_matches_stata(reference):
    data = pd.read_csv(reference / "recursive" / "macrodata.csv")
    published = pd.read_csv(reference / "recursive" / "results_rls_stata.csv").dropna()
    history = MONEY.fit(data[:3]).track(data[3:])  # Stata leaves out the first recursive residual.
    sums, squares = bl.cusum(history).table, bl.cusum_of_squares(history).table
    found = np.column_stack([history.recursive_residuals, sums["statistic"], squares["statistic"]])
    assert found == approx(published[["rr", "cusum", "cusum2"]].values, abs=3e-5)
    # Stata rounds the constant of these bounds to three digits.
    assert sums[["lower", "upper"]].values == approx(published[["lw", "uw"]].values, rel=2e-4)
    # For its 200 residuals Stata takes the entry of Durbin's table that is meant for 202.
    longer = bl.cusum_of_squares(bl.polynomial(0, y="cpi").prior.track(data)).table
    assert (longer["upper"] - longer["lower"]).values / 2 == approx(published["uww"].iloc[0], abs=5e-6)


@pytest.mark.parametrize("rows", [12, 61, 30_000])
def test_the_bounds_of_the_squares_hold_their_probability(rows):
    rng, trials = np.random.default_rng(0), 40_000 if rows < 100 else 1000
    bounds = bl.cusum_of_squares(bl.polynomial(0).prior.track({"y": rng.normal(size=rows + 1)})).table
    shares = (rng.normal(size=(trials, rows)) ** 2).cumsum(axis=1)
    shares /= shares[:, -1:]
    # Durbin's result is exact at every second row, and the rows between add a little.
    outside = ((shares < bounds["lower"].values) | (shares > bounds["upper"].values))[:, 1::2].any(axis=1)
    assert outside.mean() == approx(0.05, abs=4 * np.sqrt(0.05 / trials))


@pytest.mark.parametrize("noise_sd", [None, 1.0])
def test_finds_a_step_in_the_level_and_in_the_noise(noise_sd):
    noise, late = np.random.default_rng(3).normal(size=300), np.arange(300) >= 200
    steady, shifted, noisier = (
        bl.polynomial(0, noise_sd=noise_sd).prior.track({"y": y})
        for y in (noise, noise + 2 * late, noise * (1 + 2 * late))
    )
    assert bl.cusum(steady).first_crossing is bl.cusum_of_squares(steady).first_crossing is None
    assert 200 < bl.cusum(shifted).first_crossing < 260
    assert bl.cusum_of_squares(noisier).changed
    ax = bl.plot.cusum(bl.cusum(shifted), Figure().subplots())
    assert ax.lines[-1].get_xdata()[0] == bl.cusum(shifted).first_crossing


def test_refusals():
    with pytest.raises(bl.DataError, match="at least 4 rows"):
        bl.cusum(line().prior.track(LINE))
    with pytest.raises(bl.UnsupportedError, match="without `dynamics`"):
        bl.cusum(line(dynamics=bl.Forgetting(0.9)).prior.track(LINE))
    with pytest.raises(bl.BayesLsqError, match="cusum takes a History first"):
        bl.cusum(line().fit(LINE))


@pytest.mark.parametrize("slope", [0, 2])
def test_rounding_is_never_taken_for_a_change(slope):
    data = {"x": np.arange(20.0), "y": slope * (np.arange(20.0) + 0.5)}
    known = line(noise_sd=0.3).prior.track(data)
    assert not bl.cusum(known).changed
    with pytest.raises(bl.DataError, match="fit exactly"):
        bl.cusum_of_squares(known)
    with pytest.raises(bl.DataError, match="fit exactly"):
        bl.cusum(line(noise_sd=bl.InverseGammaVariance(2, 1)).prior.track(data))


@pytest.mark.parametrize("rows", [700, 5000, 200_000])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 1"])
def test_a_frozen_sensor_has_nothing_to_test(formula, rows):
    history = bl.Model(formula).prior.track({"x": np.full(rows, 0.4), "y": np.full(rows, 3.1)})
    for test in (bl.cusum, bl.cusum_of_squares):
        with pytest.raises(bl.DataError, match="fit exactly"):
            test(history)
