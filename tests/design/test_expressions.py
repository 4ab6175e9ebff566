"""Equations, formulas, noise expressions and `derive` share one language."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslsq as bl
from bayeslsq.design.expression import evaluator, to_text
from bayeslsq.design.functions import FUNCTIONS
from bayeslsq.design.parser import parse_expression

X, Z = [0.15, 0.35, 0.6, 0.85], [2.5, 3.5, 1.25, 7.0]
FLAT = {"b": bl.Flat()}
UNIT = bl.Model("y = b*x", FLAT, noise_sd=1).fit({"x": 1, "y": 1})  # b is Normal(1, 1).
NAMED = (
    "sqrt exp expm1 log ln log10 log1p radians degrees sin cos tan sinh cosh tanh asin acos atan asinh atanh"
)
EXPRESSIONS = {
    **{f"{name}(x)": lambda x, z, name=name: getattr(mpmath, name)(x) for name in NAMED.split()},
    **{
        f"np.arc{name}(x)": lambda x, z, name=name: getattr(mpmath, f"a{name}")(x)
        for name in ("sin", "cos", "tan", "sinh", "tanh")
    },
    "acosh(z) + arccosh(z)": lambda x, z: 2 * mpmath.acosh(z),
    "atan2(x, -z) + arctan2(-x, z)": lambda x, z: mpmath.atan2(x, -z) + mpmath.atan2(-x, z),
    "hypot(x, z)": mpmath.hypot,
    "cbrt(-z)": lambda x, z: -mpmath.cbrt(z),
    "exp2(x) + log2(z) + square(x) + power(z, x)": lambda x, z: 2**x + mpmath.log(z, 2) + x * x + z**x,
    "abs(-x) + sign(x - 0.5)": lambda x, z: x + (1 if x > 0.5 else -1),
    "round(z) + 10*floor(z) + 100*ceil(z)": lambda x, z: round(z) + 10 * math.floor(z) + 100 * math.ceil(z),
    "minimum(x, 0.5) + maximum(z, 3)": lambda x, z: min(x, 0.5) + max(z, 3),
    "clip(z, 2, 3 + x)": lambda x, z: sorted([2, z, 3 + x])[1],
    "where(x > 0.5, log(x - 0.5), z)": lambda x, z: mpmath.log(x - 0.5) if x > 0.5 else z,
    "2*z % 3*x + -z // 2": lambda x, z: 2 * z % 3 * x + -z // 2,
    "0.2 < x <= 0.6": lambda x, z: 0.2 < x <= 0.6,
    "x > 0.3 and z < 5 or z == 2.5": lambda x, z: (x > 0.3 and z < 5) or z == 2.5,
    "(x >= 0.6) & (z != 7) | (3 > z + x)": lambda x, z: (x >= 0.6 and z != 7) or z + x < 3,
    "2×x − np.pi·z^2 + (x ≥ 0.6)": lambda x, z: 2 * x - math.pi * z**2 + (x >= 0.6),
}


def test_the_expressions_below_use_every_function():
    assert all(any(f"{name}(" in text for text in EXPRESSIONS) for name in FUNCTIONS)


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression_has_one_value_everywhere(text):
    expected = np.array([float(EXPRESSIONS[text](x, z)) for x, z in zip(X, Z, strict=True)])
    data = {"x": X, "z": Z, "y": [1.0, 2.0, 4.0, 3.0]}
    rows = [dict(zip(data, values, strict=True)) for values in zip(*data.values(), strict=True)]
    for model in (bl.Model(f"y = b*({text})", FLAT, noise_sd=1), bl.Model(f"y ~ 0 + I({text})", noise_sd=1)):
        post = model.fit(data).update(rows[0])
        curve = expected * post.mean.iloc[0]
        assert post.mean.iloc[0] == pytest.approx(
            (expected @ data["y"] + expected[0]) / (expected @ expected + expected[0] ** 2)
        )
        assert_allclose(post.predict(data).curve.mean(), curve, rtol=1e-13)
        assert_allclose(np.ravel([post.predict(row).curve.mean() for row in rows]), curve, rtol=1e-13)
    weighted = bl.Model("y ~ 1", noise_sd=1, weights=f"1 + ({text})^2").fit(data)
    assert weighted.mean.iloc[0] == pytest.approx(np.average(data["y"], weights=1 + expected**2))
    sharp = bl.Model(["x", "z"], noise_sd=1e-12).fit(np.eye(2), [X[1], 3.5 + 1e-9])
    assert bl.derive(sharp, text, draws=11).median() == pytest.approx(expected[1], abs=1e-6)
    again = parse_expression(to_text(parse_expression(text)))
    with np.errstate(invalid="ignore"):
        assert_allclose(evaluator(again)({"x": np.array(X), "z": np.array(Z)}), expected, rtol=1e-13)


ROUTES = [
    lambda call: bl.Model(f"y ~ {call}"),
    lambda call: bl.Model(f"y = b*{call}", FLAT),
    lambda call: bl.derive(UNIT, call),
    lambda call: bl.probability(UNIT, f"{call} > 0"),
]


@pytest.mark.parametrize("route", ROUTES)
def test_an_unknown_function_is_never_pointed_to_another(route):
    for name in ["lag", "logit", "sinc", "sqr", "cot", "sec", "erf", "expit", "log3", "ns", "np.lag", "coth"]:
        with pytest.raises(bl.ModelError, match="not one of the functions") as caught:
            route(f"{name}(b)")
        assert "Did you mean" not in str(caught.value)
    for name, meant in [("sqtr", "sqrt"), ("Log", "log")]:
        with pytest.raises(bl.ModelError, match=f"Did you mean '{meant}'"):
            route(f"{name}(b)")
    with pytest.raises(bl.ModelError, match="log takes 1 argument, not 2"):
        route("log(b, 10)")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("text", ["(0 < " * 20 + "b" + " < 1)" * 20, "b" + " % 2" * 1500])
def test_operators_cannot_build_a_huge_tree(route, text):
    with pytest.raises(bl.ModelError, match=r"chain|deep"):
        route(f"abs({text})")


def test_a_dotted_name_and_a_keyword_are_columns():
    data = {"Sepal.Length": X, "and": Z, "y": [1, 2, 4, 3]}
    formula = bl.Model("y ~ 0 + I(Sepal.Length*and*(and > 2 and 7 > and))").fit(data)
    equation = bl.Model("y = b*Sepal.Length*and*(and > 2 and 7 > and)", FLAT).fit(data)
    assert formula.mean.iloc[0] == equation.mean.iloc[0] == pytest.approx(2.825 / (0.375**2 + 1.225**2))


def test_an_equation_takes_a_float32_for_the_number_it_was_made_from():
    data = {"x": np.array([0.1, 0.2, 0.3], np.float32), "y": [1.0, 2.0, 4.0]}
    for test in ("x > 0.2", "0.2 < x", "-x < -0.2"):
        assert bl.Model(f"y = b*({test})", FLAT, noise_sd=1).fit(data).mean.iloc[0] == 4


def test_where_is_linear_in_its_branches():
    x = np.arange(8.0)
    y = np.array([1.1, 0.9, 1.3, 6.2, 7.9, 10.4, 11.8, 14.1])
    post = bl.Model("y = where(x < 3, a, b*x + 1)", {"a": bl.Flat(), "b": bl.Flat()}).fit({"x": x, "y": y})
    assert_allclose(post.mean, [y[:3].mean(), x[3:] @ (y[3:] - 1) / (x[3:] @ x[3:])])


@pytest.mark.parametrize(
    "text",
    [
        "where(x < b, 1, 2)",
        "where(x < 1, b*b, 2)",
        "clip(b, 0, 1)",
        "round(b*x)",
        "b*x % 2",
        "b*x // 2",
        "b > x",
    ],
)
def test_a_parameter_inside_a_step_is_not_linear(text):
    with pytest.raises(bl.ModelError, match="not linear in 'b'"):
        bl.Model(f"y = {text}", FLAT)


@pytest.mark.parametrize("text", ["round(b)", "clip(b, 0, 2)", "b > 0", "where(abs(b - 1) < 1e-3, 50, b)"])
def test_a_function_with_steps_claims_no_moment(text):
    with pytest.raises(bl.UnsupportedError, match="median"):
        bl.derive(UNIT, text, draws=100).mean()


def test_a_clipped_quantity_has_mass_at_its_bound():
    found = bl.derive(UNIT, "clip(b, 0, 9)", draws=40_000)
    assert (found.ppf(0.1), found.cdf(0)) == (0, pytest.approx(stats.norm.cdf(-1), abs=0.006))


def test_a_smooth_new_function_has_exact_moments():
    expected = mpmath.quad(lambda b: mpmath.asinh(b) * mpmath.npdf(b, 1), [-12, 1, 14])
    assert bl.derive(UNIT, "asinh(b)").mean() == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(
    ("text", "stretches"),
    [
        ("b < 0 or b > 3", [(-np.inf, 0), (3, np.inf)]),
        ("round(b) == 2", [(1.5, 2.5)]),
        ("round(1e6*b) == 2", [(1.5e-6, 2.5e-6)]),
        ("clip(b, 0, 1) <= 0", [(-np.inf, 0)]),
        ("where(b > 2, -b, b) > 1", [(1, 2)]),
        ("b % 10 < 1", [(0, 1)]),
    ],
)
def test_the_probability_of_a_condition_with_steps_is_exact(text, stretches):
    expected = np.diff(stats.norm(1).cdf(stretches)).sum()
    assert bl.probability(UNIT, text, draws=1) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("text", "expected"), [("1e4*b % 1 < 0.25", 0.25), ("sin(1e4*b) > 0.5", 1 / 3)])
def test_a_condition_that_changes_faster_than_the_grid_comes_from_draws(text, expected):
    assert bl.probability(UNIT, text) == pytest.approx(expected, abs=0.002)


def test_a_coefficient_named_like_a_call_is_not_taken_for_one():
    post = bl.Model("z ~ x + log(x)").fit({"x": X, "z": Z})
    with pytest.raises(bl.ModelError, match=r"`log\(x\)`"):
        bl.derive(post, "2*log(x)")
