"""The columns of s(x), against the properties that define them."""

import json

import numpy as np
import pytest

import bayeslsq as bl
from bayeslsq.design.formula import Formula, merge_surveys
from bayeslsq.internals import reader_of

X = np.random.default_rng(0).gamma(3, size=300).round(1)
DATA = {"x": X, "y": X, "z": X**2, "site": np.resize(["a", "b"], 300)}


def settled(terms, data=DATA):
    return reader_of(bl.Model(f"y ~ {terms}")).read(data)[0].design


def columns(design, x):
    return design.predictors({"x": x}, len(x))[0]


def test_columns_are_centred_orthogonal_and_scaled():
    design = settled("s(x)")
    assert design.names[:2] == ("Intercept", "s(x)[linear]")
    assert design.smooths == {"s(x)": [f"s(x)[{at}]" for at in range(1, 9)]}
    matrix = columns(design, X)
    products = matrix.T @ matrix / len(X)
    np.testing.assert_allclose(matrix[:, 1], (X - X.mean()) / X.std(), atol=1e-13)
    np.testing.assert_allclose(products, np.diag(products.diagonal()), atol=1e-13)
    assert products.diagonal()[2:].sum() == pytest.approx(1, abs=1e-13)


@pytest.mark.parametrize(
    "term", ["s(x)", "s(x, k=3)", "s(x, knots=[2, 3, 5])", "s(x, lower_bound=0, upper_bound=9)"]
)
def test_the_penalty_is_the_sum_of_squared_coefficients(term):
    # The grid goes beyond the knots, where a straight line adds nothing.
    matrix = columns(settled(term), np.linspace(-5, 20, 50_001))
    curvature = np.diff(matrix, 2, axis=0)
    penalty = curvature.T @ curvature
    np.testing.assert_allclose(penalty / penalty[2, 2], np.diag(np.arange(len(penalty)) > 1), atol=1e-5)
    np.testing.assert_allclose(curvature[[0, 5000, -5000, -1]], 0, atol=1e-12)


def test_units_chunks_and_saving_change_nothing():
    design, moved = settled("s(x)"), 1e4 * X + 1e6
    expected = columns(design, X)
    np.testing.assert_allclose(columns(settled("s(x)", {"x": moved, "y": X}), moved), expected, atol=1e-11)
    chunked = Formula("y ~ s(x)").settled_by(
        lambda formula: merge_surveys(*(formula.survey({"x": x}, True) for x in np.split(X, 3)))
    )
    restored = Formula("y ~ s(x)", None, json.loads(json.dumps(design.encoding)))
    for other in (chunked, restored):
        np.testing.assert_array_equal(columns(other, X), expected)
    np.testing.assert_allclose(design.single_input({"x": X[0]}, {})[0], expected[0], atol=1e-15)


def test_with_both_bounds_nothing_is_learnt():
    term = "s(x, k=6, lower_bound=0, upper_bound=9)"
    design = settled(term)
    assert design.signature == settled(term, {"x": X[:2], "y": X[:2]}).signature
    wiggles = columns(design, (np.arange(9000) + 0.5) / 1000)[:, 2:]
    assert (wiggles**2).sum(axis=1).mean() == pytest.approx(1, abs=1e-6)


def test_few_values_give_few_columns():
    assert len(settled("s(x)", {"x": np.arange(300) % 4, "y": X}).names) == 4
    with pytest.raises(bl.DataError, match="too few different values"):
        settled("s(x)", {"x": np.arange(300) % 2, "y": X})


def test_a_smooth_for_each_level():
    design = settled("site + s(x, k=3):site")
    assert design.smooths == {"s(x, k=3):site": ["s(x, k=3)[1]:site[a]", "s(x, k=3)[1]:site[b]"]}


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        *((f"s(x) + {other}", "straight line") for other in ("x", "center(x)", "x:site", "s(x, k=4)")),
        *((terms, "stands alone") for terms in ("s(x):z", "s(x):s(z)")),
        ("s(x)*site", r"site \+ s\(x\):site"),
        ("s(x, k=2)", "whole number"),
        ("s(x, lower_bound=2, upper_bound=1)", "between its bounds"),
        ("I(2*s(x))", "stand alone"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(bl.ModelError, match=message):
        settled(terms)
