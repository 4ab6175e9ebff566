"""Data that carry labels go by them or are refused. They never go by position unnoticed."""

import numpy as np
import pandas as pd
import pytest
from labelled_table import BEST, DATA, NAMES
from pytest import approx

import bayeslsq as bl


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
