"""The g-prior leaves the intercept flat, and improper priors that models share cancel."""

import numpy as np
import pytest

import bayeslsq as bl

LINE = {"x": np.arange(1.0, 6), "y": np.array([2.1, 3.9, 6.2, 7.8, 10.1]), "z": np.array([1.0, 0, 2, 0, 1])}


def test_shared_improper_priors_cancel():
    # Liang et al. (2008): (1 + g)**((n - 2) / 2) / (1 + g * (1 - R**2))**((n - 1) / 2), with g = n = 5.
    expected = 6**1.5 / (1 + 5 * (1 - np.corrcoef(LINE["x"], LINE["y"])[0, 1] ** 2)) ** 2
    assert expected == pytest.approx(14.30877)
    for priors in (bl.GPrior(), {"Intercept": bl.Flat(), "x": bl.GPrior()}):
        table = bl.compare([bl.Model("y ~ x", priors), bl.Model("y ~ 1")], LINE).table
        assert 1 / table["bayes_factor"]["y ~ 1"] == pytest.approx(expected)


@pytest.mark.parametrize("sigma", [None, bl.Flat()])
def test_the_closed_form_and_the_integral_leave_out_the_same_constant(sigma):
    pinned = bl.Model("y ~ z", {"z": bl.Normal(0, sd=1e-7)}, noise_sd=sigma)
    table = bl.compare([pinned, bl.Model("y ~ 1", noise_sd=sigma)], LINE).table
    assert table["bayes_factor"].to_numpy() == pytest.approx(1)


@pytest.mark.parametrize(
    "rival",
    [bl.Model("y ~ z"), bl.Model("log(y) ~ x"), bl.Model("y ~ x", noise_sd=1), bl.Model("y ~ I(2*x)")],
    ids=repr,
)
def test_improper_priors_on_other_quantities_do_not_cancel(rival):
    assert bl.compare([bl.Model("y ~ x"), rival], LINE).table["bayes_factor"].isna().all()


@pytest.mark.parametrize("model", [bl.Model("y ~ x", bl.GPrior()), bl.polynomial(1, priors=bl.GPrior())])
def test_a_lone_g_prior_does_not_depend_on_the_level_of_y(model):
    near, far = model.fit(LINE), model.fit(LINE | {"y": LINE["y"] + 100})
    assert far["sigma"].median() == pytest.approx(near["sigma"].median())
    assert far.mean.iloc[1] == pytest.approx(1.99 * 5 / 6)


def test_a_design_matrix_must_name_its_intercept():
    with pytest.raises(bl.ModelError, match="intercept flat"):
        bl.Model(["a", "b"], bl.GPrior())
    assert bl.Model(["a", "b"], {("a", "b"): bl.GPrior()}).names == ("a", "b")


def test_other_columns_make_a_formula_learn_afresh():
    replaced = bl.Model("y ~ center(x)").fit(LINE).model.replace(columns={"x": "z"})
    fresh = bl.Model("y ~ center(x)", columns={"x": "z"})
    assert replaced.fit(LINE).mean.equals(fresh.fit(LINE).mean)
