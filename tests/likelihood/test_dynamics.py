"""Forgetting, windows and drift, against textbook recursions, refits and statsmodels."""

import tracemalloc

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from known import LINE, line
from oracles import gain_form, gaussian_posterior
from problems import make_data, make_model
from pytest import approx

import bayeslsq as bl

NAMES = ["a", "b", "c"]


def random_rows(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, X @ [1.0, -2.0, 0.5] + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize("rows", [60, 1500])
def test_forgetting_with_flat_priors_is_exponentially_weighted_rls(rows):
    X, y = random_rows(rows)
    start = gaussian_posterior(
        X[:5], y[:5], np.diag(0.09 / 0.97 ** np.arange(4, -1, -1)), np.zeros(3), np.zeros((3, 3))
    )
    steps = gain_form(X[5:], y[5:], *start, 0.09, 0.97)
    # The recursion's own rounding grows until its covariance is no longer symmetric, so stop it early.
    means, covs, gains, innovations, variances = (np.array(part)[:250] for part in zip(*steps, strict=True))
    prior, span = bl.Model(NAMES, noise_sd=0.3, dynamics=bl.Forgetting(0.97)).prior, slice(5, 255)
    history = prior.track(X, y)
    assert history.mean.values[span] == approx(means, abs=1e-9)
    assert history.sd.values[span] ** 2 == approx(covs.diagonal(axis1=1, axis2=2), abs=1e-9)
    assert history.innovation.values[span] == approx(innovations, abs=1e-9)
    assert history.innovation_sd.values[span] ** 2 == approx(variances, abs=1e-9)
    assert prior.track(X, y, gain=True).gain.values[span] == approx(gains, abs=1e-9)


@pytest.mark.parametrize("clock", ["numbers", "dates", "zoned dates"])
def test_half_life_in_time_discounts_the_data_but_not_the_prior(clock):
    X, y = random_rows(40)
    seconds = np.random.default_rng(1).integers(0, 9, 40).cumsum()
    dates = pd.Series(pd.to_datetime(seconds + 1_711_846_700, unit="s"))
    zoned = dates.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")  # The clocks change during these rows.
    times, half_life = {"numbers": (seconds, 30), "dates": (dates, "30s"), "zoned dates": (zoned, "30s")}[
        clock
    ]
    dynamics = bl.Forgetting(half_life=half_life, time="t")
    post = bl.Model(NAMES, bl.Normal(1, sd=0.2), noise_sd=0.3, dynamics=dynamics).fit(
        {"x": X, "y": y, "t": times}
    )
    noise_cov = np.diag(0.09 * 2 ** ((seconds[-1] - seconds) / 30))
    mean, cov = gaussian_posterior(X, y, noise_cov, np.ones(3), 25 * np.eye(3))
    assert post.mean.values == approx(mean)
    assert post.cov.values == approx(cov)


def test_the_clock_can_be_an_input_too():
    data = {"x": pd.to_datetime(LINE["x"], unit="s"), "y": LINE["y"]}
    assert line(dynamics=bl.Window("3s", time="x")).fit(data).mean["b"] == approx(1.95)


def test_degrees_of_freedom_follow_the_discounted_count():
    post = bl.Model(NAMES, dynamics=bl.Forgetting(half_life=10)).fit(*random_rows(50))
    assert post["a"].dof == approx(sum(0.5 ** (age / 10) for age in range(50)) - 3)


def test_a_proper_prior_bounds_the_sds_when_the_input_stops_varying():
    model = bl.Model(["a", "b"], bl.Normal(0, sd=2), noise_sd=0.5, dynamics=bl.Forgetting(0.9))
    history = model.prior.track(np.ones((10**6, 2)), np.full(10**6, 3.0))
    assert np.isfinite(history.mean.values).all()
    assert history.sd.values.max() <= 2
    assert history.mean.values[-1] == approx([120 / 80.25] * 2)


@pytest.mark.parametrize("idle", [0.0, 3.0])
def test_an_idle_flat_coefficient_stops_being_identified_and_recovers(idle):
    model = line(noise_sd=0.2, dynamics=bl.Forgetting(0.9))
    quiet = {"x": np.full(100_000, idle), "y": np.full(100_000, 0.05 + 1.99 * idle)}
    history = model.prior.track(
        {name: np.concatenate([LINE[name], quiet[name], LINE[name]]) for name in LINE}
    )
    assert history.mean["b"][1000:100_005].isna().all()
    assert history.mean["b"].dropna()[5:-5].values == approx(1.99, abs=0.05)
    assert not np.isinf(history.sd.values).any()
    assert history.forecast[100_000] == approx(0.05 + 1.99 * idle)
    assert history.mean["a"].isna()[100_000] == bool(idle)
    assert history.mean["b"].iloc[-1] == approx(1.99, abs=0.02)

    waiting = model.fit(LINE).update(quiet)
    with pytest.raises(bl.NotIdentifiedError, match="'b'"):
        waiting["b"]
    assert waiting.update(LINE).mean.values == approx(history.mean.values[-1])


def test_a_spike_leaves_no_trace_once_out_of_the_window():
    x = np.arange(1.0, 21)
    y = 2 * x + 1
    x[2] = 1e9
    history = line(noise_sd=0.1, dynamics=bl.Window(3)).prior.track({"x": x, "y": y})
    assert history.mean["b"][5:].values == approx([2] * 15, rel=1e-13)


@pytest.mark.parametrize("dynamics", ["window", "time window"])
@pytest.mark.parametrize("noise", ["per row", "half-normal"])
def test_every_window_equals_a_refit(noise, dynamics):
    data, static = make_data(45), make_model("proper", noise)
    history = make_model("proper", noise, dynamics).prior.track(data)
    for end in range(45):
        seen = data[: end + 1]
        refit = static.fit(
            seen[-12:] if dynamics == "window" else seen[seen.t > seen.t[end] - pd.Timedelta("45s")]
        )
        assert [*history.mean.iloc[end], *history.sd.iloc[end]] == approx([*refit.mean, *refit.sd], rel=1e-9)
    assert history.posterior.log_evidence == approx(refit.log_evidence)


@pytest.mark.parametrize("proper", [True, False])
def test_drift_matches_statsmodels_filter_and_smoother(proper, monkeypatch):
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

    monkeypatch.setattr(
        "bayeslsq.tracking._STACK_BYTES", 1
    )  # Several chunks, so that their seams are tested.
    (X, y), steps = random_rows(80), np.array([0.1, 0.0, 0.02])
    peer = KalmanSmoother(1, 3, 3)
    peer.bind(y[:, None].copy())
    peer["design"], peer["obs_cov"], peer["state_cov"] = X.T[None], [[0.09]], np.diag(steps**2)
    peer["transition"] = peer["selection"] = np.eye(3)
    peer.initialize_known(np.full(3, 0.5), 4 * np.eye(3)) if proper else peer.initialize_diffuse()
    expected, known = peer.smooth(), slice(0 if proper else 3, None)

    prior = bl.Normal(0.5, sd=2) if proper else None
    model = bl.Model(NAMES, prior, noise_sd=0.3, dynamics=bl.Drift(step_sd={"a": 0.1, "c": 0.02}))
    history, path = model.prior.track(X, y, cov=True), model.prior.smooth(X, y, cov=True)
    assert history.mean.values[known] == approx(expected.filtered_state.T[known], abs=1e-9)
    assert history.cov[known] == approx(expected.filtered_state_cov.T[known], abs=1e-9)
    assert history.log_score.values[known] == approx(expected.llf_obs[known], abs=1e-9)
    assert path.mean.values == approx(expected.smoothed_state.T, abs=1e-9)
    assert path.cov == approx(expected.smoothed_state_cov.T, abs=1e-9)
    if proper:
        assert history.posterior.log_evidence == approx(expected.llf)


@pytest.mark.parametrize("noise_sd", [0.2, None, bl.HalfNormal(1)])
def test_undetermined_coefficients_are_nan_until_the_rows_determine_them(noise_sd):
    X = np.array([[1, 0, 0], [1, 0, 0], [1, 1, 1], [1, 2, 2], [1, 1, 0], [1, 3, 1]], dtype=float)
    history = bl.Model(NAMES, noise_sd=noise_sd).prior.track(X, [1.0, 1.2, 3.0, 5.5, 2.0, 4.0])
    assert history.mean.isna().values.tolist() == [[False, True, True]] * 4 + [[False] * 3] * 2
    assert (history.sd.isna() == history.mean.isna()).all(axis=None)
    assert history.innovation.isna().tolist() == [True, False, True, False, True, False]
    assert history.mean["a"][1] == approx(1.1)


def test_a_history_keeps_the_index_and_a_row_for_each_dropped_one():
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [None, 2, 4, None, 9]}, index=list("vwxyz"))
    history = line({"a": bl.Normal(1, sd=1)}, noise_sd=0.1, missing="drop").prior.track(data, gain=True)
    for part in (history.mean, history.sd, history.gain, history.log_score):
        assert list(part.index) == list("vwxyz")
    assert history.mean.loc["v", "a"] == 1
    assert history.mean.loc["y"].equals(history.mean.loc["x"])
    assert history.innovation.isna().tolist() == [True, True, False, True, False]
    assert (history.posterior.n, history.posterior.dropped) == (3, 2)


def test_correlated_rows_are_tracked_in_order():
    X, y = random_rows(8)
    cov = 0.09 * 0.6 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    model = bl.Model(NAMES, bl.Normal(1, sd=2), noise_cov=cov)
    history = model.prior.track(X, y)
    assert history.mean.values[4] == approx(
        gaussian_posterior(X[:5], y[:5], cov[:5, :5], np.ones(3), np.eye(3) / 4)[0]
    )
    assert history.log_score.sum() == approx(model.fit(X, y).log_evidence)


def test_a_history_takes_memory_in_proportion_to_rows_times_coefficients():
    X = np.random.default_rng(0).normal(size=(40_000, 24))
    prior = bl.Model([f"c{j}" for j in range(24)], dynamics=bl.Window(100)).prior
    prior.track(X[:200], X[:200, 0])
    tracemalloc.start()
    prior.track(X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 24 / 3


@pytest.mark.parametrize("dynamics", ["static", "half-life", "time window", "drift"])
def test_a_refused_chunk_leaves_the_posterior_as_it_was(dynamics):
    data = make_data(30)
    post = make_model("proper", "known", dynamics).fit(data[:20])
    expected = post.update(data[20:]).summary()
    bad = [data[20:].assign(y=[*range(9), np.inf]), {**data.iloc[20].to_dict(), "u": np.nan}]
    for chunk in bad + [data[:5]] * bool(post.model.dynamics.time):
        for absorb in (post.update, post.track):
            with pytest.raises(bl.DataError):
                absorb(chunk)
    assert post.update(data[20:]).summary().equals(expected)


@pytest.mark.parametrize("stuck", [0.3, 5.0, 1234.567])
@pytest.mark.parametrize(
    "dynamics", [bl.Forgetting(0.999), bl.Forgetting(0.9999), bl.Drift(step_sd={"a": 1e-4})]
)
def test_rounding_never_identifies_a_slope_whose_input_is_stuck(dynamics, stuck):
    data = {"x": stuck, "y": np.random.default_rng(0).normal(1, 0.1, 200_000)}
    history = line(noise_sd=0.1, dynamics=dynamics).prior.track(data)
    assert history.mean.isna().all(axis=None)
    assert history.forecast[10_000:].values == approx(1, abs=0.02)
    with pytest.raises(bl.NotIdentifiedError):
        history.posterior["b"]


def test_a_row_of_weight_zero_is_not_scored():
    data = {**LINE, "y": [2.1, 3.9, -999, 7.8, 10.1], "w": [1, 1, 0, 1, 1]}
    history = bl.polynomial(1, priors=bl.Normal(0, sd=10), noise_sd=0.2, weights="w").prior.track(data)
    assert history.log_score.sum() == approx(history.posterior.log_evidence)
    assert np.isnan(history.recursive_residuals[2])
    result = bl.loo(history.posterior, data)
    assert (list(result.pointwise.index), result.pointwise.sum()) == ([0, 1, 3, 4], approx(result.elpd))


def test_a_window_on_decimal_times_has_a_constant_size():
    model = bl.polynomial(0, noise_sd=1, dynamics=bl.Window(0.3, time="t"))
    assert model.prior.track({"t": np.arange(200) / 10, "y": 1}).sd["c0"][2:].values == approx(3**-0.5)


def test_a_window_on_epoch_nanoseconds_has_a_constant_size():
    model = bl.polynomial(0, noise_sd=1, dynamics=bl.Window(10**7, time="t"))
    times = 1_760_000_000_000_000_000 + np.arange(300) * 10**6
    assert model.prior.track({"t": times, "y": 1}).sd["c0"][9:].values == approx(10**-0.5)


def test_times_may_span_centuries():
    data = {**LINE, "t": np.array(["1700", "1800", "1900", "2000", "2020"], "M8[s]")}
    expected = sum(0.5 ** (age / 100) for age in (320, 220, 120, 20, 0))
    assert line(dynamics=bl.Forgetting(half_life="36524D", time="t")).fit(data).effective_n == approx(
        expected, 1e-4
    )
    assert line(dynamics=bl.Window("50000D", time="t")).prior.track(data).mean["b"][1] == approx(1.8)


@pytest.mark.parametrize("factor", [0.9, 0.99])
@pytest.mark.parametrize("noise_sd", [0.05, bl.HalfNormal(1)])
def test_a_fading_slope_is_right_to_a_part_of_its_sd_until_it_is_nan(noise_sd, factor):
    rng, stuck = np.random.default_rng(0), int(80 / (1 - factor))
    x = np.append(rng.uniform(0.2, 0.6, 100), np.full(stuck, 0.4))
    y = 5 * x + rng.normal(0, 0.05, len(x))
    with mp.workdps(80):
        sums, exact = np.zeros(5, dtype=object), []
        for u, v in zip(map(mp.mpf, x), map(mp.mpf, y), strict=True):
            n, su, sv, suu, suv = sums = sums * factor + np.array([1, u, v, u * u, u * v])
            exact.append(float((n * suv - su * sv) / (n * suu - su * su)) if exact else np.nan)
    history = line(noise_sd=noise_sd, dynamics=bl.Forgetting(factor)).prior.track({"x": x, "y": y})
    slope = history.mean["b"].dropna()
    errors, sds = (slope - np.array(exact)[slope.index]).abs(), history.sd["b"][slope.index]
    assert (errors < 0.05 * sds).all()
    assert errors[sds < 1e4].max() < 1e-4
    assert 100 + stuck / 4 < slope.index[-1] < 100 + stuck * 3 / 4
    assert history.forecast[200:].values == approx(2, abs=0.06)


def test_forgetting_copes_with_unix_time_as_an_input():
    x, noise = np.arange(2000.0), np.random.default_rng(0).normal(size=2000)
    prior = line(dynamics=bl.Forgetting(0.95)).prior
    near, far = (prior.track({"x": x + origin, "y": 0.01 * x + noise}).mean["b"][5:] for origin in (0, 1.7e9))
    assert far.values == approx(near.values, abs=1e-5)
