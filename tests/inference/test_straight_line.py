"""A line under flat priors, in any units and at any offset."""

import numpy as np
import pytest
from known import LINE, line
from pytest import approx

X, Y = np.array(LINE["x"]), np.array(LINE["y"])


INTERVAL = np.array([1.79993929, 2.18006071])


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


def test_small_noise_on_a_large_offset_is_not_taken_for_an_exact_fit():
    x = np.arange(1e5)
    post = line().fit({"x": x, "y": 1.7e9 + x + np.random.default_rng(0).normal(0, 1e-5, len(x))})
    assert post["sigma"].median() == approx(1e-5, rel=0.03)
