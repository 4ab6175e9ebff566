"""What carries labels goes by them or is refused. It never goes by position unnoticed."""

import io

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bayeslsq as bl
from bayeslsq.internals import specification_of

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"z": RNG.normal(size=12), "x": RNG.uniform(1, 9, 12), "one": 1.0}, RNG.permutation(12))
DATA["y"] = 5 + 0.5 * DATA.x - 0.3 * DATA.z + RNG.normal(0, 0.1, 12)
NAMES = ["one", "x", "z"]
BEST = np.linalg.lstsq(DATA[NAMES], DATA.y, rcond=None)[0]


def test_a_list_of_labelled_rows_goes_by_name():
    X = DATA.drop(columns="y")
    for rows in ([row for _, row in X.iterrows()], list(X.itertuples()), X.to_dict("records")):
        post = bl.Model(NAMES).fit(rows, DATA.y.values)
        assert post.mean.values == approx(BEST)
        assert post.predict(rows[:3]).curve.mean() == approx(X[NAMES].values[:3] @ BEST)


def test_a_column_named_x_is_never_taken_for_a_row():
    post = bl.Model(NAMES).fit(DATA)
    for new in (DATA[["x", "z"]][:3], DATA[["x", "z"]][:3].to_dict("list")):
        with pytest.raises(bl.DataError, match="no column 'one'"):
            post.predict(new)
    unnamed = bl.Model(["a", "b", "c"]).fit(DATA[NAMES], DATA.y)
    assert unnamed.predict(DATA[NAMES][:3]).curve.mean() == approx(DATA[NAMES].values[:3] @ BEST)


def test_the_response_is_never_taken_for_a_column_of_the_design():
    with pytest.raises(bl.DataError, match="no column 'a'"):
        bl.Model(["a", "b"]).fit(DATA[["z", "y"]])


@pytest.mark.parametrize(
    ("basis", "vectorized"),
    [
        (lambda u: pd.DataFrame({"z": u[:, 1], "x": u[:, 0], "one": 1}), True),
        (lambda u: {"z": u[:, 1], "x": u[:, 0], "one": 1}, True),
        (lambda u: pd.Series({"z": u[1], "x": u[0], "one": 1}), False),
        (lambda u: {"z": u[1], "x": u[0], "one": 1}, False),
    ],
)
def test_a_basis_that_labels_its_values_goes_by_name(basis, vectorized):
    inputs = DATA[["x", "z"]].set_axis(["u", "v"], axis=1)
    post = bl.Model.from_basis(basis, NAMES, vectorized=vectorized).fit(inputs, DATA.y)
    assert post.mean.values == approx(BEST)
    assert post.predict(inputs).curve.mean() == approx(DATA[NAMES].values @ BEST)
    with pytest.raises(bl.DataError, match=r"shape \(rows, inputs\)"):
        post.predict(DATA[["x", "z"]])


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


def test_noise_that_lists_the_rows_in_another_order_is_refused():
    sds = pd.Series(np.linspace(1, 2, 12))
    cov, post = pd.DataFrame(np.diag(sds)), bl.Model("y ~ x").fit(DATA)
    aligned = bl.Model("y ~ x", noise_cov=cov.loc[DATA.index, DATA.index]).fit(DATA)
    for attempt in (
        lambda: bl.Model("y ~ x", noise_cov=cov).fit(DATA),
        lambda: bl.Model("y ~ x", noise_cov=cov).replace(priors=bl.Flat()).fit(DATA),
        lambda: aligned.update(DATA, noise_cov=cov),
        lambda: post.predict(DATA, noise_sd=sds),
        lambda: post.predict(DATA, x_sd={"x": sds}),
    ):
        with pytest.raises(bl.DataError, match="another order"):
            attempt()


@pytest.mark.parametrize("keyword", ["noise_sd", "log_noise_sd"])
def test_a_log_curve_keeps_the_meaning_of_its_noise_keywords(keyword, tmp_path):
    expected = bl.exponential(**{keyword: 0.3}).fit(DATA).sd.values
    model = bl.exponential(**{keyword: 0.3})
    assert model.replace(**specification_of(model).arguments()).fit(DATA).sd.values == approx(expected)
    bl.save(bl.exponential().fit(DATA), tmp_path / "fit.json")
    assert bl.load(tmp_path / "fit.json").model.replace(**{keyword: 0.3}).fit(DATA).sd.values == approx(
        expected
    )
    assert bl.exponential().replace(**{keyword: 0.3}).fit(DATA).sd.values == approx(expected)
    assert bl.exponential(**{keyword: 9}).fit(DATA).with_priors(**{keyword: 0.3}).sd.values == approx(
        expected
    )


@pytest.mark.parametrize(
    ("left", "unit", "is_refused"),
    [
        ("T**2", "s", True),
        ("T**2", "ms", True),
        ("1/T", "s", True),
        ("T/T0", "s", True),
        ("T - T0", "ms", True),
        ("T - T0", "s", False),
        ("T/n", "s", False),
        ("T**2", "s^2", False),
        ("1/T", "Hz", False),
        ("1000*T", "ms", False),
        ("T - 2*T0", "s", False),
        ("T - 4.9*n**2", "s", False),
        ("T*cos(n)", "s", False),
        ("sqrt(T**2 + T0**2)", "s", False),
    ],
)
@pytest.mark.parametrize("form", ["{} = k*L", "I({}) ~ 0 + L"])
def test_error_bars_of_a_column_are_not_taken_for_those_of_the_left_side(form, left, unit, is_refused):
    text = f"L (m),T (s),T0 (s),n,dT ({unit})\n0.2,0.9,0.1,2,0.01\n0.4,1.26,0.1,2,0.01\n"
    model = bl.Model(form.format(left), {"k": bl.Flat()} if "=" in form else None, noise_sd="dT")
    if is_refused:
        with pytest.raises(bl.DataError, match="whole left side"):
            model.fit(bl.read(io.StringIO(text), model))
    else:
        assert model.fit(bl.read(io.StringIO(text), model)).n == 2


def test_a_labelled_prior_may_be_keyed_by_terms_in_any_order():
    data = DATA.assign(site=list("abc") * 4)
    first, whole = (bl.Model("y ~ site + x", noise_sd=0.1).fit(rows) for rows in (data[:6], data))
    prior = {("x", "site", "Intercept"): bl.JointNormal(first.mean, first.cov)}
    assert bl.Model("y ~ site + x", prior, noise_sd=0.1).fit(data[6:]).mean.values == approx(
        whole.mean.values
    )
    with pytest.raises(bl.ModelError, match="is labelled"):
        bl.Model("y ~ site + x", {"site": bl.JointNormal(first.mean[:2], first.cov.values[:2, :2])}).fit(data)


def test_the_column_mapping_decides_what_x_is():
    table = DATA.rename(columns={"x": "t", "y": "V"})
    basis = bl.Model.from_basis(lambda x: [1, x], ["a", "b"], columns={"x": "t", "y": "V"})
    assert basis.fit(table).predict(table).curve.mean() == approx(
        np.polyval(np.polyfit(DATA.x, DATA.y, 1), DATA.x)
    )
    assert bl.Model(["b"], columns={"b": "z"}).fit(DATA).mean["b"] == approx(
        DATA.z @ DATA.y / (DATA.z @ DATA.z)
    )
    plane = bl.Model(["x", "y"]).fit(np.array([[1.0, 0], [0, 1]]), np.array([2.0, 3]))
    assert plane.predict({"x": [1, 2], "y": [10, 20]}).curve.mean() == approx([32, 64])
