"""A joint prior that carries labels goes by them or is refused."""

import pytest
from labelled_table import BEST, DATA, NAMES
from pytest import approx

import bayeslsq as bl


@pytest.mark.parametrize("key", ["*", ("z", "Intercept", "x")])
def test_an_earlier_fit_serves_as_a_prior_in_any_order(key, tmp_path):
    first = bl.Model("y ~ x + z", noise_sd=0.1).fit(DATA[:6])
    prior = bl.JointNormal(first.mean, first.cov.iloc[::-1, [1, 0, 2]])
    bl.save(bl.Model("y ~ z + x", {key: prior}, noise_sd=0.1).fit(DATA[6:]), tmp_path / "fit.json")
    assert bl.load(tmp_path / "fit.json").mean[["Intercept", "x", "z"]].values == approx(BEST)


def test_a_prior_may_be_renamed_whole_but_not_in_part():
    first = bl.Model("y ~ x + z", noise_sd=0.1).fit(DATA[:6])
    prior = bl.JointNormal(first.mean, first.cov)
    renamed = bl.Model("y = a + b*x + c*z", {("a", "b", "c"): prior}, noise_sd=0.1)
    assert renamed.fit(DATA[6:]).mean.values == approx(BEST)
    with pytest.raises(bl.ModelError, match="is labelled 'Intercept'"):
        bl.Model(NAMES, {("one", "z", "x"): prior})
    with pytest.raises(bl.ModelError, match="Label both or neither"):
        bl.JointNormal([1, 2, 3], first.cov)
    with pytest.raises(bl.ModelError, match="both its rows and its columns"):
        bl.JointNormal(first.mean, first.cov.rename(columns={"x": "u"}))


def test_a_labelled_prior_may_be_keyed_by_terms_in_any_order():
    data = DATA.assign(site=list("abc") * 4)
    first, whole = (bl.Model("y ~ site + x", noise_sd=0.1).fit(rows) for rows in (data[:6], data))
    prior = {("x", "site", "Intercept"): bl.JointNormal(first.mean, first.cov)}
    assert bl.Model("y ~ site + x", prior, noise_sd=0.1).fit(data[6:]).mean.values == approx(
        whole.mean.values
    )
    with pytest.raises(bl.ModelError, match="is labelled"):
        bl.Model("y ~ site + x", {"site": bl.JointNormal(first.mean[:2], first.cov.values[:2, :2])}).fit(data)
