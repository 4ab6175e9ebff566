"""A column's type must not quietly change what a formula means."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslsq as bl
from bayeslsq.design.formula import Formula
from bayeslsq.internals import rows_of

K = np.tile([1, 2, 3], 4)
DATA = pd.DataFrame({"k": K, "x": np.sqrt(np.arange(12)), "y": np.sin(np.arange(12))})
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(K, "D")
SINGLES = DATA.assign(v=(K / 10).astype("float32"))
WIDE = bl.Normal(0, sd=10)


def last_column(text, data):
    return rows_of(bl.Model(text), data)[1].design[:, -1]


def in_polars(dtype):
    return pl.from_pandas(DATA).with_columns(pl.col("k").cast(pl.String).cast(dtype))


CATEGORICAL = {
    "whole": DATA.astype({"k": "category"}),
    "floats": DATA.assign(k=pd.Categorical(K * 1.0)),
    "enum": in_polars(pl.Enum(["1", "2", "3"])),
    "polars": in_polars(pl.Categorical),
    "polars series": in_polars(pl.Categorical).to_dict(),
    "arrow": pa.Table.from_pandas(DATA.astype({"k": "category"})),
}


@pytest.mark.parametrize("data", CATEGORICAL.values(), ids=CATEGORICAL)
def test_a_categorical_type_never_becomes_a_slope_unasked(data):
    assert bl.Model("y ~ k").fit(data).model.names == ("Intercept", "k[T.2]", "k[T.3]")
    for model in (bl.Model("y ~ k + I(x*(k == 2))"), bl.Model("y ~ k", levels={})):
        with pytest.raises(bl.DataError, match=r"categorical type.*C\(k, levels="):
            model.fit(data)
    for term in ("C(k)", "C(k, levels=[1, 2, 3])", "I(k)"):
        model = bl.Model(f"y ~ {term} + I(x*(k == 2))")
        assert_allclose(model.fit(data).mean, model.fit(DATA).mean)


def test_the_baseline_of_a_categorical_type_is_not_lost_to_arithmetic():
    data, text = DATA.assign(k=pd.Categorical(K, [3, 1, 2])), "y ~ C(k) + I(x*(k == 2))"
    with pytest.raises(bl.DataError, match="categorical type"):
        bl.Model(text).fit(data)
    assert bl.Model(text, levels={"k": [3, 1, 2]}).fit(data).model.names[1] == "C(k)[T.1]"


@pytest.mark.parametrize("trend", ["", "center(t) +"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda frame: frame.to_dict("list")])
@pytest.mark.parametrize(
    ("column", "text"),
    [
        (DAYS, "2024-01-03"),
        (DAYS, "2024-01-03 00:00:00"),
        (DAYS.date, "2024-01-03T00:00"),
        (DAYS.tz_localize("UTC"), "2024-01-03"),
        (DAYS.tz_localize("Europe/Paris"), "2024-01-03 00:00+01:00"),
        (DAYS + pd.Timedelta("123ms"), "2024-01-03 00:00:00.123"),
        (pd.to_timedelta(K, "D"), "2 days"),
        (pd.to_timedelta(K, "h"), "02:00:00"),
        (K, "2.0"),
        (K / 10, "0.20"),
        (SINGLES.v, "0.2"),
        (K == 2, "True"),
        (K == 2, "true"),
    ],
)
def test_text_stands_for_the_date_or_number_that_it_spells(column, text, convert, trend):
    data = convert(DATA.assign(t=column))
    assert_array_equal(last_column(f"y ~ {trend} I(t == '{text}')", data), K == 2)
    assert_array_equal(last_column(f"y ~ {trend} I(t != '{text}')", data), K != 2)


@pytest.mark.parametrize("trend", ["", "t +"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda frame: frame.to_dict("records")[0]])
@pytest.mark.parametrize(
    ("column", "text", "reason"),
    [
        (DAYS, "3 Jan 2024", "holds dates"),
        (DAYS, "2024", "holds dates"),
        (DAYS, "2024-02-30", "holds dates"),
        (DAYS.tz_localize("Europe/Paris"), "2024-01-03", "Give the offset"),
        (pd.to_timedelta(K, "D"), "2", "holds times"),
        (K, "two", "holds numbers"),
        (K, "nan", "holds numbers"),
        (K + 20240101, "2024-01-03", "holds numbers"),
        (K == 2, "yes", "holds numbers"),
    ],
)
def test_text_that_could_never_match_is_refused(column, text, reason, convert, trend):
    model = bl.Model(f"y ~ {trend} I(t == '{text}')", WIDE, noise_sd=1)
    with pytest.raises(bl.DataError, match=reason):
        model.prior.update(convert(DATA.assign(t=column)))


@pytest.mark.parametrize("trend", ["", "center(t) +"])
def test_a_date_matches_in_files_and_in_single_rows(trend, tmp_path):
    data = DATA.assign(t=DAYS)
    model = bl.Model(f"y ~ {trend} I(t == '2024-01-03')")
    fit = model.fit(data)
    data.to_csv(tmp_path / "a.csv", index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
    data.to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        assert_allclose(bl.fit_files(model, tmp_path / name).mean, fit.mean)
    one = fit.predict({"t": datetime.date(2024, 1, 3)})
    assert_allclose(one.curve.mean(), fit.predict(data).curve.mean()[1])


@pytest.mark.parametrize("test", ["<", "<=", ">=", ">"])
def test_dates_have_an_order_and_text_has_none(test):
    expected = last_column(f"y ~ I(k {test} 2)", DATA)
    assert_array_equal(last_column(f"y ~ I(t {test} '2024-01-03')", DATA.assign(t=DAYS)), expected)
    with pytest.raises(bl.DataError, match="Give the offset"):
        last_column(f"y ~ I(t {test} '2024-01-03')", DATA.assign(t=DAYS.tz_localize("Asia/Tokyo")))
    with pytest.raises(bl.ModelError, match="no order"):
        bl.Model(f"y ~ I(t {test} 'b')")


def test_a_period_is_written_as_pandas_prints_it():
    data = DATA.assign(t=pd.PeriodIndex([f"2024Q{k}" for k in K], freq="Q"))
    assert_array_equal(last_column("y ~ I(t == '2024Q2')", data), K == 2)
    with pytest.raises(bl.DataError, match="Write the period as '2024Q1'"):
        last_column("y ~ I(t == '2024-04')", data)


def test_a_truth_value_in_a_file_matches_as_it_is_written_there(tmp_path):
    DATA.assign(b=np.where(K == 2, "true", "false")).to_csv(tmp_path / "a.csv", index=False)
    fit = bl.fit_files(bl.Model("y ~ I(b == 'true')"), tmp_path / "a.csv")
    assert_allclose(fit.mean, bl.Model("y ~ I(k == 2)").fit(DATA).mean)


@pytest.mark.parametrize(
    "column", [pa.array(["a", "b", None]).dictionary_encode(), pa.array([2**60, 2**60 + 1, None])]
)
def test_a_gap_in_an_arrow_column_leaves_the_labels_as_they_are(column):
    fit = bl.Model("y ~ 0 + C(g)", missing="drop").fit(pa.table({"g": column, "y": [1, 2, 9]}))
    assert_allclose(fit.mean, [1, 2])


def test_dates_that_are_text_in_another_format_are_refused():
    with pytest.raises(bl.DataError, match="Convert the column to dates"):
        bl.Model("y ~ I(t == '2024-01-03')").fit(DATA.assign(t=DAYS.strftime("%d/%m/%Y")))


def test_a_level_that_is_a_number_may_be_tested_against_one_that_is_text():
    fit = bl.Model("y ~ C(g) + I(g == 'many'):x").fit(DATA.assign(g=["1", "2", "many"] * 4))
    assert_allclose(fit.predict({"g": 1, "x": 5}).curve.mean(), fit.mean["Intercept"])


def test_a_computed_value_is_compared_with_text_as_a_number():
    assert_array_equal(last_column("y ~ I(k/2 == '1')", DATA), K == 2)
    with pytest.raises(bl.DataError, match="holds numbers"):
        bl.Model("y ~ I(k/2 == 'one')").fit(DATA)
    with pytest.raises(bl.DataError, match="no finite value in row 1"):
        bl.Model("y ~ I(log(x - 1) == '0')").fit(DATA)


@pytest.mark.parametrize("test", ["<", "<=", "==", "!=", ">=", ">"])
@pytest.mark.parametrize("form", ["v {} 0.2", "0.2 {} v", "v {} 0.7", "-v {} -1/3"])
def test_thresholds_on_float32_are_those_of_numpy_in_tables_and_rows(form, test):
    data = DATA.assign(v=np.tile(np.float32([0.1, 0.2, 1 / 3, 0.5, 0.7, 0.9]), 2))
    expected = eval(form.format(test), {"v": data.v.to_numpy()})
    text = f"y ~ I({form.format(test)})"
    assert_array_equal(last_column(text, data), expected)
    rows = [Formula(text).single_row(row, None, {})[0][-1] for row in data.to_dict("records")]
    assert_array_equal(rows, expected)


@pytest.mark.parametrize(
    ("value", "threshold"),
    [(0.200000001, 0.2), (0.5, 0.4999999999), (1_700_000_128, 1_700_000_100), (1_000_000.125, 1_000_000.1)],
)
def test_thresholds_on_float64_stay_exact(value, threshold):
    assert_array_equal(last_column(f"y ~ I(v > {threshold})", {"v": [value, threshold], "y": [0, 0]}), [1, 0])


@pytest.mark.parametrize(
    "term", ["C(v)", "C(v, levels=[0.1, 0.2, 0.3])", "C(v, Treatment(0.2))", "bs(v, df=2, degree=2)"]
)
def test_float32_and_float64_share_levels_and_bounds(term):
    doubles = DATA.assign(v=K / 10)
    fits = [bl.Model(f"y ~ {term}").fit(data) for data in (SINGLES, doubles)]
    assert fits[0].model.names == fits[1].model.names
    expected = DATA.groupby("k").y.transform("mean")
    for fit in fits:
        for data in (SINGLES, doubles):
            assert_allclose(fit.predict(data).curve.mean(), expected, atol=1e-6)
        assert_allclose(fit.predict({"v": 0.2}).curve.mean(), expected[1], atol=1e-6)


def test_saved_levels_that_were_widened_keep_their_names():
    levels = SINGLES.v[:3].tolist()
    model = bl.Model(Formula("y ~ C(v)", None, {"levels": {"C(v)": levels}, "constants": {}}))
    assert model.names[1] == f"C(v)[T.{levels[1]}]"
    assert_array_equal(rows_of(model, {"v": [0.2, levels[1]], "y": [0, 0]})[1].design[:, 1], 1)
