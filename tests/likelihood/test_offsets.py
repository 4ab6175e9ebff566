"""Readings of 12 or 13 digits are fitted to within a small part of each estimate's sd, by every route."""

import functools
import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from known import line
from pytest import approx

import bayeslsq as bl

ROWS, NOISE, CAESIUM = 16_000, 1e-3, 9_192_631_770.0
#: x, and y without its noise, at row k.
CURVES = {
    "frequency": lambda k: (k, CAESIUM + 1e-9 * k),
    "clock": lambda k: (k, 1.7e9 + k),
    "two clocks": lambda k: (1.7e9 + k / 100, 1.7e9 + k / 100 * (1 + 1e-6)),
    "elapsed time": lambda k: (1.7e9 + k / 100, k / 100),
    "cycles": lambda k: (k, 123_456.789 * k),
}


@functools.cache
def readings(kind, rows=ROWS):
    x, curve = CURVES[kind](np.arange(float(rows)))
    return pd.DataFrame({"x": x, "y": curve + np.random.default_rng(0).normal(0, NOISE, rows)})


def as_integers(values):
    """Return Python integers, and the power of two that they count."""
    unit = int(np.frexp(values[values != 0])[1].min()) - 53
    return np.array([int(value) for value in np.ldexp(values, -unit).tolist()], object), Fraction(2) ** unit


def exact_line(data, weights=None, prior=None):
    """Return the intercept and slope as fractions, their sds at unit noise, and the residual sum of squares.

    `prior` holds the mean of each, and its precision in units of the noise's.
    """
    weights = np.ones(len(data)) if weights is None else np.asarray(weights, float)
    (w, dw), (x, dx), (y, dy) = map(as_integers, (weights, data["x"].to_numpy(), data["y"].to_numpy()))
    wx, wy = w * x, w * y
    s, sx, sxx = w.sum() * dw, wx.sum() * dw * dx, wx.dot(x) * dw * dx**2
    sy, sxy, syy = wy.sum() * dw * dy, wy.dot(x) * dw * dx * dy, wy.dot(y) * dw * dy**2
    if prior:
        (a, pa), (b, pb) = ([*map(Fraction, pair)] for pair in prior)
        s, sxx, sy, sxy = s + pa, sxx + pb, sy + pa * a, sxy + pb * b
    determinant = s * sxx - sx**2
    a, b = (sxx * sy - sx * sxy) / determinant, (s * sxy - sx * sy) / determinant
    return (a, b), np.sqrt([float(sxx / determinant), float(s / determinant)]), float(syy - a * sy - b * sxy)


@functools.cache
def exact_fit(kind):
    return exact_line(readings(kind))


def assert_close(mean, sd, exact, expected_sd, share=0.02):
    """Allow a share of an sd, beyond the rounding of the answer to a float."""
    for found, value, spread in zip(mean, exact, expected_sd, strict=True):
        assert float(abs(Fraction(found) - value)) <= share * spread + math.ulp(found) / 2
    assert np.asarray(sd) == approx(expected_sd, rel=share / 20, abs=0)


def parts(data, size):
    return (data[start : start + size] for start in range(0, len(data), size))


def one_by_one(model, data):
    rows = ({"x": x, "y": y} for x, y in zip(data["x"].tolist(), data["y"].tolist(), strict=True))
    return functools.reduce(bl.Posterior.update, rows, model.prior)


def through_a_file(model, data, folder):
    bl.save(model.fit(data[:5000]), folder / "fit.json")
    return bl.load(folder / "fit.json").update(data[5000:])


def through_dask(model, data, _):
    return model.fit(pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=5))


def from_files(model, data, folder):
    for number, part in enumerate(parts(data, 6000)):
        part.to_csv(folder / f"part-{number}.csv", index=False)
    return bl.fit_files(model, str(folder / "part-*.csv"))


def among_groups(model, data, _):
    others = [data.assign(y=data["y"] * factor, g=factor) for factor in (1, 0.5, 1e-12)]
    groups = bl.fit_groups(model, pd.concat(others).sort_index(), by="g")
    assert groups.mean.loc[1].values == approx(groups[1].mean.values, rel=1e-13, abs=1e-3 * groups[1].sd["b"])
    return groups[1]


ROUTES = {
    "batch": lambda model, data, _: model.fit(data),
    "chunks": lambda model, data, _: model.fit(parts(data, 700)),
    "rows": lambda model, data, _: one_by_one(model, data),
    "track": lambda model, data, _: model.prior.track(data).posterior,
    "merge": lambda model, data, _: bl.merge(*map(model.fit, parts(data, 100))),
    "groups": among_groups,
    "saved": through_a_file,
    "dask": through_dask,
    "files": from_files,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", CURVES)
def test_every_route_gives_rational_least_squares(kind, route, tmp_path):
    post, (exact, spread, squares) = ROUTES[route](line(), readings(kind), tmp_path), exact_fit(kind)
    assert_close(post.mean, post.sd, exact, spread * math.sqrt(squares / (ROWS - 4)))
    assert post["sigma"].scale == approx(math.sqrt(squares / (ROWS - 2)), rel=1e-5)
    middle = readings(kind)["x"][ROWS // 2]
    (found,) = post.predict({"x": middle}).curve.mean()
    error = float(abs(Fraction(found) - exact[0] - exact[1] * Fraction(middle)))
    assert error <= 0.02 * NOISE / math.sqrt(ROWS) + math.ulp(found) / 2


def test_a_million_timestamps_in_chunks():
    data = readings.__wrapped__("clock", 10**6)
    post, (exact, spread, squares) = line().fit(parts(data, 50_000)), exact_line(data)
    assert_close(post.mean, post.sd, exact, spread * math.sqrt(squares / 10**6))


@pytest.mark.parametrize("cov", [False, True])
@pytest.mark.parametrize("dynamics", [None, bl.Window(3000), bl.Forgetting(0.999)], ids=str)
@pytest.mark.parametrize("kind", CURVES)
def test_histories_windows_and_forgetting(kind, dynamics, cov):
    data, model = readings(kind), line(dynamics=dynamics)
    history = model.prior.track(data, cov=cov)
    for end in (60, 5000, ROWS):
        seen = data[max(end - getattr(dynamics, "size", end), 0) : end]
        weights = getattr(dynamics, "factor", 1.0) ** np.arange(len(seen))[::-1]
        exact, spread, squares = exact_line(seen, weights)
        sd = spread * math.sqrt(squares / (weights.sum() - 4))
        assert_close(history.mean.iloc[end - 1], history.sd.iloc[end - 1], exact, sd)
        if end < ROWS:
            x, y = map(Fraction, data.iloc[end])
            assert history.innovation[end] == approx(float(y - exact[0] - exact[1] * x), abs=1e-3 * NOISE)
    streamed = [] if cov or isinstance(dynamics, bl.Window) else [one_by_one(model, data)]
    for post in (history.posterior, model.fit(data), model.fit(parts(data, 700)), *streamed):
        assert_close(post.mean, post.sd, exact, sd)


@pytest.mark.parametrize("noise_sd", [NOISE, bl.HalfNormal(0.01)], ids=["known", "integrated"])
@pytest.mark.parametrize("route", ["batch", "rows", "merge", "groups"])
def test_normal_priors_follow_the_origin(route, noise_sd, tmp_path):
    data, (a, b) = readings("frequency"), ((CAESIUM + 4e-5, 2e-5), (0.0, 1e-9))
    model = line({"a": bl.Normal(a[0], sd=a[1]), "b": bl.Normal(b[0], sd=b[1])}, noise_sd=noise_sd)
    post = ROUTES[route](model, data, tmp_path)
    sigma = post["sigma"].mean()
    assert sigma == approx(NOISE, rel=0.02)
    exact, spread, _ = exact_line(data, prior=[(mean, (sigma / sd) ** 2) for mean, sd in (a, b)])
    assert_close(post.mean, post.sd, exact, spread * sigma)


@pytest.mark.parametrize("dynamics", [None, bl.Window(300), bl.Forgetting(0.99)], ids=str)
@pytest.mark.parametrize("noise_sd", [NOISE, bl.HalfNormal(0.01)], ids=["known", "integrated"])
def test_an_offset_in_the_readings_and_the_prior_changes_nothing_else(noise_sd, dynamics):
    data = readings("frequency")[:700]
    near, far = (
        line(
            {"a": bl.Normal(at, sd=1e-4), "b": bl.Normal(0, sd=1)}, noise_sd=noise_sd, dynamics=dynamics
        ).prior.track(data.assign(y=data["y"] - CAESIUM + at))
        for at in (0.0, CAESIUM)
    )
    assert (far.mean["a"] - CAESIUM).values == approx(near.mean["a"].values, abs=math.ulp(CAESIUM))
    assert ((far.mean["b"] - near.mean["b"]).abs() < 1e-3 * near.sd["b"]).all()
    assert far.log_score.values == approx(near.log_score.values, abs=0.01)
    if not isinstance(dynamics, bl.Forgetting):
        assert far.posterior.log_evidence == approx(near.posterior.log_evidence, abs=1e-6)


@pytest.mark.parametrize("noise_sd", [NOISE, bl.HalfNormal(0.01)], ids=["known", "integrated"])
def test_a_prior_that_fixes_a_coefficient_far_from_the_origin_holds(noise_sd):
    data, priors = readings("cycles")[:600], {"a": bl.Flat(), "b": bl.Normal(0.1, sd=1e-30)}
    post = line().fit(data).with_priors(priors, noise_sd=noise_sd)
    assert post.mean["b"] == approx(0.1, rel=1e-15, abs=0)
    assert post.model.prior.track(data).mean["b"].values == approx(0.1, rel=1e-15, abs=0)


@pytest.mark.parametrize("kind", CURVES)
def test_short_tables_and_groups(kind):
    data = readings(kind)[: 63 * 20].assign(g=np.arange(63 * 20) // 63)
    groups = bl.fit_groups(line(), data, by="g")
    for key, part in data.groupby("g"):
        exact, spread, squares = exact_line(part)
        sd = spread * math.sqrt(squares / 59)
        for post in (groups[key], one_by_one(line(), part)):
            assert_close(post.mean, post.sd, exact, sd, share=0.1)


def test_other_readings_with_the_same_offset_are_not_taken_for_the_fitted_ones():
    data = readings("frequency")
    post = one_by_one(line(), data)
    assert math.isfinite(bl.loo(post, data).elpd)
    with pytest.raises(bl.DataError, match="differ"):
        bl.loo(post, data.assign(y=data["y"] + NOISE))


def test_weights():
    data = readings("frequency").assign(w=np.random.default_rng(1).uniform(0.1, 10, ROWS))
    exact, spread, squares = exact_line(data, data["w"])
    for post in (line(weights="w").fit(data), line(weights="w").fit(parts(data, 700))):
        assert_close(post.mean, post.sd, exact, spread * math.sqrt(squares / (ROWS - 4)))


def test_levels_that_come_one_after_another_each_get_their_own_origin():
    level = np.repeat([0, 1, 2], 3000)
    y = (
        np.array([CAESIUM, 6_834_682_610.0, 1_420_405_751.0])[level]
        + readings("elapsed time")["y"][:9000] % 1e-3
    )
    X, y, model = np.eye(4)[level], y.to_numpy(), bl.Model(list("abcd"))
    exact = [sum(map(Fraction, y[level == at])) / 3000 for at in range(3)]
    for post in (
        model.fit(X, y),
        functools.reduce(lambda post, row: post.update(*row), zip(X, y, strict=True), model.prior),
        bl.merge(*(model.fit(X[level == at], y[level == at]) for at in range(3))),
    ):
        assert [post[name].mean() for name in "abc"] == approx([*map(float, exact)], rel=0, abs=1e-7)


@pytest.mark.parametrize("first", [0.0, 6_834_682_610.0])
@pytest.mark.parametrize("dynamics", [bl.Window(3000), bl.Forgetting(0.98)], ids=str)
def test_a_history_is_precise_on_both_sides_of_a_change_of_level(dynamics, first):
    x, prior = np.arange(12_000.0), line(dynamics=dynamics).prior
    level = np.where(x < 6000, first, CAESIUM)
    y = level + np.random.default_rng(0).normal(0, NOISE, len(x))
    far, near = prior.track({"x": x, "y": y}), prior.track({"x": x, "y": y - level})
    errors = (far.mean["b"] - near.mean["b"]).abs() / near.sd["b"]
    assert errors[10:6000].max() < 0.02
    assert errors[10_000:].max() < 0.02


def kalman_filter(data, step):
    """Filter a line with a drifting intercept in 60 digits, from a prior that is as good as flat."""
    with mp.workdps(60):
        a = b = ab = mp.mpf(0)
        aa = bb = mp.mpf(10) ** 30
        for x, y in data.to_numpy().tolist():
            aa += step**2
            gain_a, gain_b = aa + ab * x, ab + bb * x
            variance, error = gain_a + gain_b * x + NOISE**2, y - a - b * x
            a, b = a + gain_a * error / variance, b + gain_b * error / variance
            aa, ab = aa - gain_a**2 / variance, ab - gain_a * gain_b / variance
            bb -= gain_b**2 / variance
        return [Fraction(str(mean)) for mean in (a, b)], np.sqrt([float(aa), float(bb)])


@pytest.mark.parametrize("kind", CURVES)
def test_drift(kind):
    data, model = readings(kind)[:5000], line(noise_sd=NOISE, dynamics=bl.Drift(step_sd={"a": 1e-6}))
    exact, sd = kalman_filter(data, 1e-6)
    history, path = model.prior.track(data), model.prior.smooth(data)
    for post in (model.fit(data), model.fit(parts(data, 700)), one_by_one(model, data), history.posterior):
        assert_close(post.mean, post.sd, exact, sd)
    for result in (history, path):
        assert_close(result.mean.iloc[-1], result.sd.iloc[-1], exact, sd)
    assert path.mean["b"].values == approx(float(exact[1]), rel=0, abs=0.02 * sd[1])


@pytest.mark.parametrize(
    "dynamics", [bl.Drift(step_sd={"a": 0.01}), bl.Drift(step_sd={"a": 1.0}), bl.Forgetting(0.99)], ids=str
)
def test_a_slope_of_zero_on_unix_time_is_as_on_elapsed_time(dynamics):
    x, y = 1.7e9 + np.arange(50_000) / 100, np.random.default_rng(0).normal(20, 0.1, 50_000)
    prior = line(noise_sd=0.1, dynamics=dynamics).prior
    near, far = (prior.track({"x": x - start, "y": y}) for start in (1.7e9, 0))
    assert ((far.mean["b"] - near.mean["b"]).abs() < 0.01 * near.sd["b"])[1:].all()
    assert far.sd["b"][1:].values == approx(near.sd["b"][1:].values, rel=1e-3)


@pytest.mark.parametrize("route", ["batch", "chunks", "rows", "track", "merge", "groups"])
@pytest.mark.parametrize("rows", [10, 2000])
@pytest.mark.parametrize("priors", [None, {"a": bl.Flat(), "b": bl.Normal(0, sd=3)}], ids=["flat", "normal"])
def test_equal_readings_are_an_exact_fit_with_no_slope(priors, rows, route):
    post = ROUTES[route](line(priors), pd.DataFrame({"x": np.arange(1.0, rows + 1), "y": 20.1}), None)
    assert (post.mean["b"], *post.sd, post["sigma"].mean()) == (0, 0, 0, 0)
    assert post.mean["a"] == approx(20.1, rel=1e-15)


@pytest.mark.parametrize("dynamics", [None, bl.Window(500), bl.Forgetting(0.999)], ids=str)
def test_equal_readings_are_an_exact_fit_all_through_a_history(dynamics):
    history = line(dynamics=dynamics).prior.track({"x": np.arange(20_000.0), "y": 20.1})
    assert (history.mean["b"][5:] == 0).all()
    assert (history.sd[5:] == 0).all(axis=None)


@pytest.mark.parametrize("dynamics", [bl.Window(20), bl.Forgetting(0.5)], ids=str)
def test_a_run_of_overload_codes_leaves_no_origin_behind(dynamics):
    y = np.random.default_rng(0).normal(5, 0.1, 1500)
    clean, model = pd.DataFrame({"x": np.arange(1500.0) % 7, "y": y}), line(dynamics=dynamics)
    data = clean.assign(y=np.where((clean.index >= 600) & (clean.index < 1100), 9.9e37, y))
    expected = model.prior.track(clean).mean
    stuck = model.prior.track(data[:1100])
    assert stuck.mean[5:600].values == approx(expected[5:600].values, rel=1e-9)
    assert stuck.posterior.track(data[1100:]).mean[-20:].values == approx(expected[-20:].values, rel=1e-9)
    for post in (stuck.posterior.update(data[1100:]), one_by_one(model, data)):
        assert post.mean.values == approx(expected.values[-1], rel=1e-9)


@pytest.mark.parametrize("rows", [30, 700])
@pytest.mark.parametrize("count", [1e16, 1e40])
def test_a_huge_count_leaves_no_trace_once_out_of_the_window(count, rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=rows), "y": rng.normal(size=rows), "k": 1.0})
    data.loc[3, "k"] = count
    history = line(counts="k", dynamics=bl.Window(10)).prior.track(data)
    for end in (14, 15, rows):
        exact, spread, squares = exact_line(data[end - 10 : end])
        assert history.mean.iloc[end - 1].values == approx([*map(float, exact)], rel=1e-10)
        assert history.sd.iloc[end - 1].values == approx(spread * math.sqrt(squares / 6), rel=1e-10)
