"""Inputs on which least-squares software is known to go wrong."""

import numpy as np
import pytest
from known import LINE, line
from pytest import approx

import bayeslsq as bl

X, Y = np.array(LINE["x"]), np.array(LINE["y"])
INTERVAL = np.array([1.79993929, 2.18006071])


def in_one_batch(model, data):
    return model.fit(data)


def row_by_row(model, data):
    post = model.prior
    for values in zip(*data.values(), strict=True):
        post = post.update(dict(zip(data, values, strict=True)))
    return post


@pytest.fixture(params=[in_one_batch, row_by_row])
def fit(request):
    return request.param


def test_an_sd_is_not_used_as_a_variance():
    post = bl.Model("y = b*x", {"b": bl.Normal(0, sd=1)}, noise_sd=2).fit({"x": 2, "y": 2})
    reading = post.predict({"x": 2}).observation
    assert (reading.mean()[0], reading.std()[0]) == approx((1, 2.449490), abs=5e-7)


def test_a_precision_is_not_used_as_a_variance(fit):
    post = fit(line({"a": bl.Normal(0, sd=0.1), "b": bl.Normal(2, sd=0.05)}, noise_sd=0.2), LINE)
    assert [*post.mean, *post.sd] == approx([0.00990338, 2.00072464, 0.08282453, 0.02948839], abs=5e-9)


def test_a_prior_lands_on_the_intercept_as_written(fit):
    post = fit(line({"a": bl.Normal(0, sd=0.1)}, noise_sd=0.2), LINE)
    assert post.mean.values == approx([0.00925926, 2.00111111], abs=5e-9)


def test_scale_and_sd_are_told_apart(fit):
    slope = fit(line(), LINE).summary().loc["b"]
    assert slope[["scale", "dof", "lower", "upper"]].values == approx([0.05972158, 3, *INTERVAL], abs=5e-9)
    assert slope["sd"] == approx(0.103441, abs=5e-7)
    four = fit(line(), {"x": X[:4], "y": Y[:4]})
    assert four.sd["b"] == np.inf
    assert np.isfinite(four["b"].interval()).all()


def test_predictions_carry_the_uncertainty_of_the_intercept():
    prediction = line().fit(LINE).predict({"x": [3]})
    assert [*prediction.curve.scale, *prediction.observation.scale] == approx(
        [0.08445906, 0.20688161], abs=5e-9
    )


@pytest.mark.parametrize("factor", [1e-6, 1e-60, 1e60])
def test_results_follow_the_units(fit, factor):
    columns = ["mean", "sd", "median", "lower", "upper"]
    plain = line().fit(LINE).summary()[columns].values
    assert fit(line(), {"x": X, "y": Y * factor}).summary()[columns].values / factor == approx(plain)
    assert fit(line(), {"x": X * factor, "y": Y}).mean["b"] * factor == approx(1.99, rel=1e-12)


def test_unix_time_as_x(fit):
    slope = fit(line(), {"x": X + 1.7e9, "y": Y})["b"]
    assert [slope.mean(), *slope.interval()] == approx([1.99, *INTERVAL], abs=1e-5)


def test_a_large_offset_in_y_leaves_the_residuals(fit):
    assert fit(line(), {"x": X, "y": Y + 1e8})["sigma"].scale ** 2 * 3 == approx(0.107, abs=1e-5)


def test_a_column_entered_twice(fit):
    data = {"x": X, "z": X, "y": Y}
    flat = fit(bl.Model("y = a*x + b*z", {"a": bl.Flat(), "b": bl.Flat()}), data)
    with pytest.raises(bl.NotIdentifiedError, match="'a', 'b'"):
        _ = flat.mean
    assert flat.predict({"x": 1, "z": 1}).curve.mean() == approx([X @ Y / (X @ X)])
    assert np.isfinite(flat.update({"x": 1.0, "z": 2.0, "y": 3.0}).mean).all()
    proper = flat.with_priors(bl.Normal(0, sd=1), noise_sd=1)
    assert [*proper.mean, *proper.sd] == approx([0.99279279] * 2 + [0.71028481] * 2, abs=5e-9)


def test_only_the_undetermined_coefficients_are_refused():
    design = np.column_stack([np.ones(5), X**2, X + 1.7e9, X])
    post = bl.Model(["one", "square", "time", "x"]).fit(design, Y)
    with pytest.raises(bl.NotIdentifiedError) as caught:
        post["x"]
    assert caught.value.parameters == ("one", "time", "x")
    assert post["square"].mean() == approx(np.polyfit(X, Y, 2)[0], abs=1e-5)


def test_a_vague_prior_does_not_freeze_the_estimate():
    prior = bl.Model("y = c", {"c": bl.Normal(0, var=1e16)}, noise_sd=0.1).prior
    post = prior.update({"y": 1.0})
    assert post.cov.iloc[0, 0] == approx(0.01, rel=1e-12)
    assert post.update({"y": 2.0}).mean["c"] == approx(1.5)
    assert prior.track({"y": np.ones(900)}).sd["c"].values ** 2 == approx(0.01 / np.arange(1, 901), rel=1e-12)


@pytest.mark.parametrize("noise_sd", [0.2, bl.HalfNormal(1)])
def test_a_very_tight_prior_acts_as_a_constant(fit, noise_sd):
    pinned = fit(line({"b": bl.Normal(2.1, sd=1e-14)}, noise_sd=noise_sd), LINE)["a"]
    fixed = bl.Model("y = a + 2.1*x", {"a": bl.Flat()}, noise_sd=noise_sd).fit(LINE)["a"]
    assert (pinned.mean(), pinned.std()) == approx((fixed.mean(), fixed.std()), rel=1e-10)


def test_a_very_precise_row_acts_as_a_constraint(fit):
    post = fit(line(noise_sd="u"), {**LINE, "u": [1, 1, 1e-11, 1, 1]})
    assert post.mean["b"] == approx((X - 3) @ (Y - 6.2) / 10, rel=1e-10)


def test_a_missing_value_is_named_or_dropped_and_counted(fit):
    data = {"x": X, "y": [2.1, 3.9, np.nan, 7.8, 10.1]}
    with pytest.raises(bl.DataError, match=r"'y' is missing .* row 3"):
        line().fit(data)
    post = fit(line(missing="drop"), data)
    assert (*post.mean, post.n, post.dropped) == approx((0.005, 1.99, 4, 1))


def test_known_error_bars_are_never_rescaled(fit):
    tight, loose = (fit(line(noise_sd=sd), LINE) for sd in (0.1, 1))
    assert (tight.sd["b"], loose.sd["b"]) == approx((0.0316228, 0.316228), rel=2e-6)
    assert tight.summary().attrs == approx(
        {"chi_square": 10.7, "chi_square_dof": 3, "p_value": 0.0134638}, rel=1e-5
    )


def test_rows_are_weighted_by_precision(fit):
    post = fit(bl.Model("y = c", {"c": bl.Flat()}, noise_sd="u"), {"y": [0, 10], "u": [1, 2]})
    assert (*post.mean, *post.sd) == approx((2, 0.894427), abs=5e-7)


def test_counts_and_weights_differ(fit):
    data = {**LINE, "k": [2] * 5}
    scales = [fit(line(**{argument: "k"}), data)["b"].scale for argument in ("counts", "weights")]
    assert scales == approx([0.03657185, 0.05972158], abs=5e-9)


def test_a_row_of_weight_zero_adds_no_degree_of_freedom(fit):
    slope = fit(line(weights="w"), {"x": [*X, 9], "y": [*Y, -50], "w": [1] * 5 + [0]})["b"]
    assert (slope.loc, slope.scale, slope.dof) == approx((1.99, 0.05972158, 3))


def test_a_shared_offset_widens_only_the_intercept():
    cov = 0.01 * np.eye(5) + 0.25
    for post in (line(noise_cov=cov).fit(LINE), line(noise_cov=np.eye(2)).prior.update(LINE, noise_cov=cov)):
        assert post.sd.values == approx([0.51088159, 0.03162278], abs=5e-9)


def test_the_log_of_zero_names_its_row():
    with pytest.raises(bl.DataError, match=r"'y' must be above zero, but is 0\.0 in row 2"):
        bl.exponential().fit({"x": [1, 2, 3], "y": [1, 0, 3]})


def test_small_noise_on_a_large_offset_is_not_taken_for_an_exact_fit():
    x = np.arange(1e5)
    post = line().fit({"x": x, "y": 1.7e9 + x + np.random.default_rng(0).normal(0, 1e-5, len(x))})
    assert post["sigma"].median() == approx(1e-5, rel=0.03)
