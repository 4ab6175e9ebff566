"""Error bars, weights, counts and missing values give each row its due."""

import numpy as np
import pytest
from known import LINE, line
from pytest import approx

import bayeslsq as bl

X, Y = np.array(LINE["x"]), np.array(LINE["y"])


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
