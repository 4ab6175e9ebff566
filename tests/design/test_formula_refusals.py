import numpy as np
import pandas as pd
import pytest
from known import LINE
from refusals import MOST_CALLS, cost_of_refusal

import bayeslsq as bl
from bayeslsq.design.formula import Formula
from bayeslsq.internals import reader_of, rows_of

DATA = pd.DataFrame({**LINE, "z": [3.0, 1.0, 4.0, 1.0, 5.0], "a": list("pqrpq")})


@pytest.mark.parametrize(
    "text",
    [
        "y ~ x + I(open('{marker}', 'w').close())",
        "y ~ __import__('pathlib').Path('{marker}').touch()",
        "np.save('{marker}', y) ~ x",
        "center(open('{marker}', 'w').close()) ~ x",
        "I(scale(open('{marker}', 'w').close())) ~ x",
        "y ~ {{x.tofile('{marker}')}}",
        "y ~ bs(x, df=open('{marker}', 'w'))",
        "y ~ C(a, open('{marker}', 'w'))",
        "y ~ C(a, levels=[open('{marker}', 'w')])",
        "y ~ log(x, out=open('{marker}', 'w'))",
        "y ~ I([open('{marker}', 'w') for _ in x])",
        "y ~ I((lambda: open('{marker}', 'w'))())",
    ],
)
def test_a_formula_never_runs_code(text, tmp_path):
    with pytest.raises(bl.ModelError):
        bl.Model(text.format(marker=tmp_path / "ran")).fit(DATA)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("y ~ x - z", r"I\(a - b\)"),
        ("y ~ 2*x", "constant 2"),
        ("y + z ~ x", "left side"),
        ("~ x", "response"),
        ("y ~ .", "Name the columns"),
        ("y ~ x | a", "fit_groups"),
        ("y ~ x +", "cannot be used"),
        ("y ~ log(x", "cannot be used"),
        ("y ~ (x + z]", "cannot be used"),
        ("y ~ x log(z)", r"`x` and `log\(z\)`"),
        ("y ~ {x + z}**2", r"I\(\(x \+ z\)\*\*2\)"),
        ("y ~ 2x", "backticks"),
        ("y ~ pi + I(pi*x)", "np.pi"),
        ("y ~ scale(x, ddof=7)", "ddof"),
        ("y ~ 0", "no coefficient"),
        ("y ~ lag(x)", "the functions are"),
        ("y ~ Current(A)", "backticks"),
        ("y ~ I(x[0])", "not allowed"),
        ("y ~ log(bs(x, df=4))", "stand alone"),
        ("y ~ a:offset(x)", "interaction"),
        ("y ~ bs(x, dof=4)", "dof"),
        ("y ~ bs(x, knots=[9], lower_bound=0, upper_bound=5)", "between its bounds"),
        ("y ~ scale(x, scale=0)", "positive"),
        ("y ~ C(a, Treatment('w'))", "baseline"),
        ("y ~ Intercept", "two coefficients"),
    ],
)
def test_a_formula_that_would_mislead_is_refused(text, reason):
    with pytest.raises(bl.ModelError, match=reason):
        bl.Model(text).fit(DATA.assign(Intercept=1.0))


def test_polynomial_contrasts_are_orthonormal_or_refused():
    model = bl.Model("y ~ C(k, Poly)")
    contrasts = rows_of(model, {"k": np.arange(40), "y": np.zeros(40)})[1].design[:, 1:]
    np.testing.assert_allclose(contrasts.T @ contrasts, np.eye(39), atol=1e-7)
    with pytest.raises(bl.ModelError, match="at most 40"):
        model.fit({"k": np.arange(60), "y": np.zeros(60)})
    with pytest.raises(bl.ModelError, match="at most 40"):
        model.replace(levels={"k": range(60)})
    saved = {"levels": {"C(k, Poly)": list(range(60))}, "constants": {}}
    assert len(Formula("y ~ C(k, Poly)", None, saved).names) == 60


@pytest.mark.parametrize(
    "levels", [["p"], {"w": [1, 2]}, {"a": "pqr"}, {"a": ["p", "p"]}, {"a": ["p", None]}, {"a": ["p"]}]
)
def test_bad_levels_are_refused(levels):
    with pytest.raises(bl.ModelError, match="levels"):
        bl.Model("y ~ a", levels=levels)


@pytest.mark.parametrize(
    "change",
    [
        lambda good: [],
        lambda good: {"levels": good["levels"]},
        lambda good: {**good, "levels": {}},
        lambda good: {**good, "levels": {"C(a)": ["p", ["q"]]}},
        lambda good: {**good, "levels": {"C(a)": ["p", {"q": 1}]}},
        lambda good: {**good, "levels": {"C(a)": list(range(100_000))}},
        lambda good: {**good, "constants": {"open('f')": {}}},
        lambda good: {**good, "constants": {"center(x)": {"center": "x"}}},
        lambda good: {**good, "constants": {"center(x)": {"center": [1, 2]}}},
    ],
)
def test_a_damaged_encoding_is_refused(change):
    text = "y ~ C(a) + center(x)"
    with pytest.raises(bl.ModelError):
        Formula(text, None, change(reader_of(bl.Model(text).fit(DATA).model).design.encoding))


MANY = " + ".join(f"v{number}" for number in range(30))
OVERSIZED = {
    "levels": "y ~ C(id)",
    "crossed levels": "y ~ C(id % 100):C(id % 101)",
    "crossed categories": "y ~ " + ":".join(f"C(id > {cut})" for cut in range(40)),
    "power": f"y ~ ({MANY})**20",
    "product": "y ~ " + MANY.replace("+", "*"),
    "tower": "y ~ I(x * 9**9**9)",
    "tower of terms": "y ~ x + 9**9**9",
    "tall tower": "y ~ " + "x^" * 9_000 + "2",
    "spline": "y ~ bs(x, df=10**9)",
    "splines": "y ~ bs(x, df=4000):bs(id, df=4000)",
    "degree": "y ~ poly(x, 10**9)",
    "length": "y ~ " + "x + " * 1_000_000 + "x",
    "brackets": "y ~ " + "(" * 5_000 + "x" + ")" * 5_000,
    "signs": "y ~ I(" + "-" * 15_000 + "x)",
    "sum": "y ~ I(" + "x+" * 9_000 + "x)",
    "quotes": "y ~ " + "'\\" * 9_000,
}


@pytest.mark.parametrize("text", OVERSIZED.values(), ids=OVERSIZED)
def test_an_oversized_formula_is_refused_with_little_work_and_memory(text):
    ids = np.arange(100_000)
    data = {"id": ids, "x": ids / 7, "y": ids / 3}
    error, calls, peak = cost_of_refusal(lambda: bl.Model(text).fit(data))
    assert isinstance(error, bl.ModelError)
    assert calls < MOST_CALLS / 2
    assert peak < 50e6
