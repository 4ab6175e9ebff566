"""A formula means what it seems to, or is refused with the spelling that does."""

import itertools
import pickle
import re

import numpy as np
import pytest
from known import ROOT
from numpy.testing import assert_allclose

import bayeslsq as bl
from bayeslsq.internals import rows_of

RNG = np.random.default_rng(0)
DATA = {name: RNG.uniform(1, 2, 24) for name in "xzwy"} | {"a": list("pqr") * 8, "b": list("uv") * 12}
SAVED = ROOT / "tests" / "data" / "misleading"


def design(text):
    return np.asarray(rows_of(bl.Model(text), DATA)[1].design)


def advice(text):
    with pytest.raises(bl.ModelError) as caught:
        design(text)
    return re.search(r"write (I\(.*\))\.$", str(caught.value))[1]


def test_an_arrhenius_plot_is_refused_with_the_term_that_fits_it():
    data = {"T": [555, 575, 645, 700, 781], "k": [3.52e-7, 1.22e-6, 8.59e-5, 1.16e-3, 3.95e-2]}
    with pytest.raises(bl.ModelError, match=r"write I\(1/T\)"):
        bl.Model("log(k) ~ 1/T")
    assert bl.Model("log(k) ~ I(1/T)").fit(data).mean.iloc[1] == pytest.approx(-22287.4, abs=0.05)


def every_arithmetic():
    """Yield all arithmetic of two operands, and of three that hold a column twice or a number."""
    symbols = ["+", "-", "*", "/", "**"]
    for first, symbol, second in itertools.product("xz12", symbols, "xz12"):
        yield f"{first} {symbol} {second}"
    for (a, b, c), (one, other) in itertools.product(
        itertools.product("xz12", repeat=3), itertools.product(symbols, repeat=2)
    ):
        if "x" in (a, b, c):
            yield from (f"({a} {one} {b}) {other} {c}", f"{a} {one} ({b} {other} {c})")


def test_all_short_arithmetic_is_fitted_or_else_refused_with_a_term_that_equals_it():
    fitted = advised = 0
    for text in every_arithmetic():
        with np.errstate(all="ignore"):
            meant = eval(text, {name: np.array(DATA[name]) for name in "xz"}) if "x" in text else np.nan
        # a*b - a is the usual way to leave out one main effect, and so is not arithmetic.
        if not np.isfinite(meant).all() or re.fullmatch(r"\([xz] \* [xz]\) - [xz]", text):
            continue
        try:
            columns = design(f"y ~ {text}")
        except bl.ModelError as error:
            # Where a summand alone is at fault, the advice is about that summand.
            term = re.search(r"write (I\(.*\))\.$", str(error))
            assert term or re.search("no coefficient|counts once", str(error)), text
            if term and re.search("[xz]", term[1]) and not re.search("[-+]", re.sub(r"\(.*\)", "", text)):
                assert_allclose(design(f"y ~ 0 + {term[1]}")[:, 0], meant, atol=1e-12, err_msg=text)
                advised += 1
            continue
        # A "- 1" removes the intercept, so put that back.
        columns = np.column_stack([columns, np.ones(len(meant))])
        assert_allclose(columns @ np.linalg.lstsq(columns, meant)[0], meant, atol=1e-9, err_msg=text)
        fitted += 1
    assert fitted > 50 and advised > 1000


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("y ~ a + 1/x + z", "I(1/x)"),
        ("y ~ 0 + 1/log(x)", "I(1/log(x))"),
        ("y ~ w + x/z", "I(x/z)"),
        ("y ~ w + x - 2*z", "I(x - 2*z)"),
        ("y ~ -x", "I(-x)"),
        ("y ~ w + x + 273.15", "I(x + 273.15)"),
        ("y ~ 1e-3*x", "I(1e-3*x)"),
        ("y ~ x^-1", "I(x**-1)"),
        ("y ~ x//z", "I(x//z)"),
        ("y ~ w*x*x", "I(w*x*x)"),
        ("y ~ (x + z)^2", "I((x + z)**2)"),
        ("y ~ 1/`T (K)`", "I(1/`T (K)`)"),
        ("1/y ~ x", "I(1/y)"),
        ("y - z ~ x", "I(y - z)"),
    ],
)
def test_the_advice_is_the_users_own_arithmetic(text, term):
    assert advice(text) == term


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("y ~ z + offset(x) + offset(x)", "counts once"),
        ("y ~ x + z + x", "counts once"),
        ("y ~ x 0", "no operator"),
        ("y ~ I(x > 1.5 & z)", "act before a comparison"),
        ("y ~ I((x > 1.5) & z < 2)", "act before a comparison"),
    ],
)
def test_other_parts_that_would_vanish_are_refused(text, reason):
    with pytest.raises(bl.ModelError, match=reason):
        bl.Model(text)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("y ~ a/x", "y ~ a + a:x"),
        ("y ~ a/b/x", "y ~ a + a:b + a:b:x"),
        ("y ~ x*z", "y ~ x + z + x:z"),
        ("y ~ x + x*z + x*w + w", "y ~ x*(z + w)"),
        ("y ~ (a + x)**2", "y ~ a*x"),
        ("y ~ (x + z + w)**2", "y ~ x*z*w - x:z:w"),
        ("y ~ (a + x)*(a + z)", "y ~ (a + x + z)**2"),
    ],
)
def test_the_usual_crossing_and_nesting_stand(text, same):
    assert set(bl.Model(text).fit(DATA).model.names) <= {
        ":".join(order)
        for name in bl.Model(same).fit(DATA).model.names
        for order in itertools.permutations(name.split(":"))
    }
    assert design(text).shape == design(same).shape


def test_declared_numbers_are_refused_before_any_data():
    with pytest.raises(bl.ModelError, match=r"I\(x/z\)"):
        bl.Model("y ~ x/z", levels={})


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("reciprocal", lambda x, z: [x]),
        ("ratio", lambda x, z: [x, x * z]),
        ("square", lambda x, z: [x, z, x * z]),
    ],
)
def test_a_saved_fit_keeps_the_meaning_that_it_had(name, columns, tmp_path):
    x, z = np.array([1, 2, 3, 4, 5, 7, 9.0]), np.array([3, 1, 4, 1, 5, 2, 6.0])
    y = np.array([2.1, 3.9, 6.2, 7.8, 10.1, 13.7, 18.4])
    bl.save(bl.load(SAVED / f"{name}.json"), tmp_path / "again.json")
    post = pickle.loads(pickle.dumps(bl.load(tmp_path / "again.json")))
    post = post.update({"x": x[-1:], "z": z[-1:], "y": y[-1:]})
    assert_allclose(post.mean, np.linalg.lstsq(np.column_stack([x**0, *columns(x, z)]), y)[0], rtol=1e-9)


def test_a_saved_prior_opens_and_is_refused_at_its_first_data():
    prior = bl.load(SAVED / "prior.json")
    with pytest.raises(bl.ModelError, match=r"I\(1/x\)"):
        prior.update(DATA)
