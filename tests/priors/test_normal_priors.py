"""A normal prior has the spread that it states, however wide or narrow."""

import numpy as np
import pytest
from known import LINE, line
from pytest import approx

import bayeslsq as bl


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
