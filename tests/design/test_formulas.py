import json
import pickle
import subprocess
import sys
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from known import LINE
from numpy.testing import assert_allclose

import bayeslsq as bl
from bayeslsq.design.formula import Formula
from bayeslsq.internals import reader_of, rows_of


def table(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.uniform(1, 5, rows),
            "z": rng.normal(3, 7, rows),
            "a": rng.choice(["p", "q", "r"], rows),
            "b": rng.choice(["u", "v"], rows),
            "c": rng.choice(["s", "t"], rows),
            "k": rng.choice([2, 5, 10, 30], rows),
            "flag": rng.random(rows) > 0.4,
            "odd (V)": rng.uniform(1, 2, rows),
            "y": rng.uniform(1, 9, rows),
        }
    )


DATA = table()
FORMULAS = [
    "y ~ 1",
    "y ~ x + a + flag",
    "y ~ 0 + a + b",
    "y ~ a*b*x - a:b",
    "y ~ a:b:C(k)",
    "y ~ a/x + z %in% b",
    "y ~ (x + z + a)**2",
    "y ~ k + C(k):x",
    "log(y) ~ np.log(x) + I(x**2) + {x*z} + np.maximum(z, 0) + np.sin(2*np.pi*x)",
    "y ~ center(x) + scale(z) + I(center(x)**2) + standardize(log(x))",
    "y ~ scale(x, center=3) + scale(z, center=1, scale=4)",
    "y ~ poly(x, 3) + poly(z, 2, raw=True)",
    "y ~ bs(x, df=6)*b",
    "y ~ bs(center(x), df=5, degree=2, include_intercept=True)",
    "y ~ bs(x, knots=[2, 3], lower_bound=1.5, upper_bound=4, extrapolation='clip')",
    "y ~ cr(x, df=4, constraints='center') + cc(z, df=4, constraints='center')",
    "y ~ cr(k, df=3) - 1",
    "y ~ C(a, Treatment('q')) + C(k, contr.sum) + C(b, levels=['v', 'u'])",
    "y ~ C(k, Poly) + C(a, Helmert)*x + C(b, Diff)",
    "y ~ C(flag) + C(x > 3) + I((z > 0) & (x < 2)) + I(a == 'q')",
    "y ~ `odd (V)` + log(`odd (V)`) + Q('odd (V)'):x",
]


@pytest.mark.parametrize("text", FORMULAS)
def test_names_and_columns_are_those_of_formulaic_on_first_and_later_data(text):
    later = DATA.iloc[:40].assign(x=lambda frame: 2 + frame.x / 5)
    expected = formulaic.model_matrix(text, DATA).rhs
    model, rows = rows_of(bl.Model(text), DATA)
    assert model.names == tuple(expected.columns)
    assert_allclose(rows.design, expected.to_numpy(float), atol=1e-13)
    again = expected.model_spec.get_model_matrix(later)
    assert_allclose(rows_of(model, later)[1].design, again.to_numpy(float), atol=1e-13)


def test_random_interactions_get_the_full_rank_coding_of_formulaic():
    rng = np.random.default_rng(1)
    for _ in range(40):
        terms = [
            rng.permutation(["a", "b", "c", "x"])[: rng.integers(1, 5)] for _ in range(rng.integers(1, 5))
        ]
        text = f"y ~ {rng.integers(2)} + " + " + ".join(map(":".join, terms))
        expected = formulaic.model_matrix(text, DATA).rhs
        model, rows = rows_of(bl.Model(text), DATA)
        assert model.names == tuple(expected.columns), text
        assert_allclose(rows.design, expected.to_numpy(float))


@pytest.mark.parametrize("text", ["y ~ x*a + C(k)", "np.log(y) ~ bs(x, df=5) + center(z)"])
def test_estimates_and_standard_errors_are_those_of_statsmodels(text):
    expected = smf.ols(text, DATA).fit()
    summary = bl.Model(text).fit(DATA).summary().iloc[:-1]
    assert_allclose(np.sort(summary["mean"]), np.sort(expected.params), rtol=1e-9)
    assert_allclose(np.sort(summary["scale"]), np.sort(expected.bse), rtol=1e-9)


@pytest.mark.parametrize("text", FORMULAS)
def test_encoding_rebuilds_the_formula_exactly(text):
    model, rows = rows_of(bl.Model(text), DATA)
    formula = reader_of(model).design
    encoding = json.loads(json.dumps(formula.encoding, allow_nan=False))
    for copy in (Formula(text, None, encoding), pickle.loads(pickle.dumps(formula))):
        assert copy.signature == formula.signature
        assert np.array_equal(rows_of(bl.Model(copy), DATA.iloc[:3])[1].design, rows.design[:3])


@pytest.mark.parametrize("text", [*FORMULAS, "log10(y) ~ x + offset(z/9)"])
def test_rows_of_scalars_take_the_short_cut_to_the_same_posterior(text):
    start = bl.Model(text, bl.Normal(0.3, sd=2), noise_sd=0.7).fit(DATA)
    stepped = start
    for row in DATA.iloc[:5].to_dict("records"):
        assert reader_of(start.model).design.single_row(row, None, {}) is not None
        stepped = stepped.update(row)
    batch = start.update(DATA.iloc[:5])
    assert_allclose(stepped.mean, batch.mean, rtol=1e-8, atol=1e-11)
    assert stepped.log_evidence == pytest.approx(batch.log_evidence, rel=1e-12)


@pytest.mark.parametrize("text", ["y ~ x*a", "log(y) ~ C(k, Sum) + bs(x, df=4) + offset(z/9)"])
def test_a_stream_predicts_one_row_as_it_would_a_table(text):
    row = DATA.iloc[:1].to_dict("records")[0]
    posterior = bl.Model(text).fit(DATA).update(row)
    assert reader_of(posterior).design.single_input(row, {}) is not None
    found, expected = posterior.predict(row), posterior.predict(DATA.iloc[:1])
    assert_allclose(found.observation.interval(), expected.observation.interval(), rtol=1e-10)
    with pytest.raises(bl.DataError, match="has the level"):
        posterior.predict(row | {"a": "new", "k": 3})


def test_a_long_table_of_numbers_is_not_copied_whole():
    design = reader_of(bl.Model("y ~ x + z", levels={})).design
    columns = {"x": np.full(100_000, 2.0), "z": np.full(100_000, 3.0)}
    tracemalloc.start()
    matrix, _ = design.lazy_predictors(columns, 100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < columns["x"].nbytes
    assert_allclose(matrix[:1], [[1, 2, 3]])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("text", ["y ~ x + a", "y ~ x + center(x):a", "log(y) ~ x:a"])
def test_a_bad_number_is_named_in_first_and_later_data(text, column, value):
    data = DATA.assign(**{column: DATA[column].mask(DATA.index == 4, value)})
    for start in (bl.Model(text).prior, bl.Model(text).fit(DATA)):
        with pytest.raises(bl.DataError, match=f"'{column}' .* row 5"):
            start.update(data)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda frame: frame.to_dict("list")]
)
def test_every_kind_of_table_gives_the_same_fit(convert):
    model = bl.Model("y ~ x*a + C(k) + C(flag)")
    pd.testing.assert_series_equal(model.fit(convert(DATA)).mean, model.fit(DATA).mean)


def test_a_line_has_its_known_answer_without_loading_formulaic():
    code = (
        f"import sys, bayeslsq as bl; print(*bl.Model('y ~ x').fit({LINE}).mean, 'formulaic' in sys.modules)"
    )
    intercept, slope, loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert (float(intercept), float(slope), loaded) == (pytest.approx(0.05), pytest.approx(1.99), "False")


def test_a_log_response_and_an_offset_match_the_equation():
    priors = {"Intercept": bl.Normal(1, sd=2), "x": bl.Normal(0.1, sd=3)}
    formula = bl.Model("log(y) ~ x + offset(z/9)", priors, noise_sd=0.4).fit(DATA)
    equation = bl.Model(
        "log(y) = u + v*x + z/9", dict(zip("uv", priors.values(), strict=True)), noise_sd=0.4
    ).fit(DATA)
    new = {"x": [2.0], "z": [1.0]}
    assert formula.log_evidence == pytest.approx(equation.log_evidence)
    assert_allclose(formula.predict(new).observation.mean(), equation.predict(new).observation.mean())


def test_a_prior_may_be_keyed_by_a_term():
    tight = bl.Normal(7, sd=1e-9)
    mean = bl.Model("y ~ C(a) + I(x**2) + z", {"C(a)": tight, "I(x**2)": tight}).fit(DATA).mean
    assert list(mean.index[np.isclose(mean, 7)]) == ["C(a)[T.q]", "C(a)[T.r]", "I(x ** 2)"]


def test_a_declared_stream_starts_from_one_row_of_scalars():
    text = "y ~ a*scale(x, center=3, scale=2) + z + bs(x, knots=[3], degree=1, lower_bound=1, upper_bound=5)"
    model = bl.Model(text, bl.Normal(0, sd=5), noise_sd=2.0, levels={"a": ["r", "p", "q"]})
    assert model.names[:3] == ("Intercept", "a[T.p]", "a[T.q]")
    posterior = model.prior
    for row in DATA.to_dict("records"):
        posterior = posterior.update(row)
    merged = bl.merge(*(model.fit(part) for _, part in DATA.groupby("a")))
    assert_allclose(posterior.mean, model.fit(DATA).mean, rtol=1e-9)
    assert_allclose(merged.mean, model.fit(DATA).mean, rtol=1e-9)


@pytest.mark.parametrize(
    ("text", "declaration"),
    [
        ("y ~ a", r"levels=\{'a'"),
        ("y ~ 0 + C(k)", r"levels=\{'k'"),
        ("y ~ scale(x)", "scale=..."),
        ("y ~ poly(x, 2)", "raw=True"),
        ("y ~ bs(x, df=4)", "lower_bound="),
        ("y ~ cr(x, df=4)", "knots="),
    ],
)
@pytest.mark.parametrize("repeats", [1, 30])
def test_first_data_that_fix_no_encoding_say_what_to_declare(text, declaration, repeats):
    with pytest.raises(bl.DataError, match=declaration):
        bl.Model(text).fit(DATA.iloc[[0] * repeats])


def test_an_empty_first_chunk_settles_nothing():
    model = bl.Model("y ~ center(x) + a", missing="drop")
    posterior = model.fit(iter([DATA.iloc[:0], DATA.iloc[:2].assign(y=np.nan), DATA]))
    assert posterior.dropped == 2
    pd.testing.assert_series_equal(posterior.mean, model.fit(DATA).mean)


@pytest.mark.parametrize("text", ["y ~ site", "y ~ C(site)", "y ~ C(site, Sum)"])
def test_an_unseen_level_is_an_error_that_names_it(text):
    posterior = bl.Model(text).fit({"site": ["a", "b", "a", "b"], "y": [1, 2, 1.1, 2.3]})
    with pytest.raises(bl.DataError, match="level 'c' in row 1"):
        posterior.update({"site": "c", "y": 3.0})
    with pytest.raises(bl.DataError, match="level 'c' in row 2"):
        posterior.predict({"site": ["a", "c"]})


@pytest.mark.parametrize(("column", "gap"), [("x", np.nan), ("a", np.nan), ("a", None), ("k", None)])
def test_a_missing_value_is_named_or_counted(column, gap):
    data = DATA.to_dict("list")
    data[column][2] = gap
    text = "y ~ center(x) + a + C(k)"
    with pytest.raises(bl.DataError, match=f"'{column}' is missing .* row 3"):
        bl.Model(text).fit(data)
    posterior = bl.Model(text, missing="drop").fit(data)
    assert posterior.dropped == 1
    pd.testing.assert_series_equal(posterior.mean, bl.Model(text).fit(DATA.drop(index=2)).mean)


def test_a_masked_label_is_missing():
    with pytest.raises(bl.DataError, match="'k' is missing"):
        bl.Model("y ~ C(k)").fit({"k": np.ma.masked_equal([1, 2, -9], -9), "y": [1, 2, 3]})


def test_a_level_seen_only_in_a_dropped_row_gets_no_column():
    data = {"a": ["p", "q", "r", "p"], "y": [1, 2, np.nan, 1.2]}
    assert bl.Model("y ~ a", missing="drop").fit(data).model.names == ("Intercept", "a[T.q]")


@pytest.mark.parametrize("term", ["center(log(z))", "bs(log(z), df=4)", "I(log(z) > 0)", "a:log(z)"])
def test_a_transform_with_no_value_names_its_row(term):
    data = DATA.assign(z=np.where(DATA.index == 6, -1.0, DATA.x))
    with pytest.raises(bl.DataError, match=r"row 7 .* z = -1"):
        bl.Model(f"y ~ {term}").fit(data)


@pytest.mark.parametrize("text", ["y ~ center(x)", "y ~ bs(x, df=4)", "y ~ 0 + C(np.floor(z/4))"])
def test_shards_that_learnt_different_encodings_never_merge(text):
    model = bl.Model(text)
    first = model.fit(DATA.iloc[:190])
    with pytest.raises(bl.ModelError, match="encodings"):
        bl.merge(first, model.fit(DATA.iloc[190:]))
    assert bl.merge(first, first.model.fit(DATA.iloc[:9])).n == 199


def test_shards_with_the_same_names_but_other_baselines_never_merge():
    model = bl.Model("y ~ a")
    with pytest.raises(bl.ModelError, match="encodings"):
        bl.merge(model.fit(DATA[DATA.a != "p"]), model.fit(DATA[DATA.a != "q"]))


def test_levels_agree_whether_they_come_as_text_or_numbers():
    model = bl.Model("y ~ C(k)")
    fits = [model.fit(DATA.astype({"k": kind})) for kind in (int, float, str)]
    assert {fit.model.names for fit in fits} == {("Intercept", "C(k)[T.5]", "C(k)[T.10]", "C(k)[T.30]")}
    assert bl.merge(*fits).update({"k": "10", "y": 1.0}).n == 601


def test_levels_that_only_look_alike_stay_apart():
    for labels in (["7", "007"], ["1.1", "1.10"], [2**60, 2**60 + 1]):
        assert len(bl.Model("y ~ 0 + C(k)").fit({"k": labels, "y": [1, 2]}).mean) == 2


def test_a_categorical_type_states_the_order():
    data = DATA.assign(a=pd.Categorical(DATA.a, ["r", "q", "p"]))
    assert bl.Model("y ~ a").fit(data).model.names == ("Intercept", "a[T.q]", "a[T.p]")


def test_a_column_may_be_a_category_and_the_counts():
    expected = bl.Model("y ~ C(k) + x").fit(DATA.loc[DATA.index.repeat(DATA.k)])
    assert_allclose(bl.Model("y ~ C(k) + x", counts="k").fit(DATA).sd, expected.sd)


def test_numbers_with_a_stray_word_do_not_become_categories():
    with pytest.raises(bl.DataError, match=r"looks like numbers.*n/a"):
        bl.Model("y ~ x").fit({**LINE, "x": ["1.5", "2", "n/a", "4", "5"]})


def test_text_in_a_column_that_was_settled_as_numbers_says_what_to_do():
    with pytest.raises(bl.DataError, match=r"'b' holds .* declare its levels"):
        bl.Model("y ~ a + b", levels={"a": ["p", "q", "r"]}).fit(DATA)


def test_the_codes_of_a_category_are_never_used_as_numbers():
    with pytest.raises(bl.DataError, match=r"'a' holds .* not a number"):
        bl.Model("y ~ C(a) + a:x", levels={}).fit(DATA)


def test_a_quoted_level_may_hold_any_symbol():
    data = {"a": ["1) ~ x^2", "{other"], "y": [1, 2]}
    assert_allclose(rows_of(bl.Model("y ~ 0 + I(a == '1) ~ x^2')"), data)[1].design[:, 0], [1, 0])


def test_splines_with_bounds_inside_the_data_keep_their_knots_inside_and_their_mean_zero():
    bounds = "lower_bound=1, upper_bound=2.5, extrapolation"
    model, _ = rows_of(bl.Model(f"y ~ bs(x, df=4, {bounds}='extend')"), DATA)
    (constants,) = reader_of(model).design.encoding["constants"].values()
    assert_allclose(constants["knots"], [DATA.x[DATA.x <= 2.5].median()])
    _, rows = rows_of(bl.Model(f"y ~ 0 + cr(x, df=3, constraints='center', {bounds}='zero')"), DATA)
    assert_allclose(rows.design.mean(axis=0), 0, atol=1e-14)


@pytest.mark.parametrize("term", ["x^2", "x**2", "x*x", "x:x", "(x)**2"])
def test_a_power_outside_i_is_refused_with_the_form_to_use(term):
    with pytest.raises(bl.ModelError, match=r"I\(x\*\*2\)"):
        bl.Model(f"y ~ x + {term}")


def test_a_caret_inside_i_is_a_power():
    assert_allclose(rows_of(bl.Model("y ~ 0 + I(x^2 + 1)"), LINE)[1].design[:, 0], [2, 5, 10, 17, 26])


@pytest.mark.parametrize("name", ["I", "C", "log", "yield", "lambda", "µ", "Sepal.Length", "_q0_"])
def test_any_column_name_works_beside_the_functions(name):
    expected = bl.Model("y ~ x + I(x**2) + C(a) + log(x)").fit(DATA).mean
    found = (
        bl.Model(f"y ~ {name} + I({name}**2) + C(a) + log({name})").fit(DATA.rename(columns={"x": name})).mean
    )
    assert list(found.index[1:3]) == [name, f"I({name} ** 2)"]
    assert_allclose(found, expected)


def test_a_spline_refuses_values_beyond_its_bounds():
    with pytest.raises(bl.DataError, match="has met 9"):
        bl.Model("y ~ bs(x, df=4)").fit(DATA).predict({"x": 9.0})
