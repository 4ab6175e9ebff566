"""One table means the same from text, workbooks, Parquet, pandas, Polars, Arrow, Dask and dicts."""

import io
import json
from datetime import datetime, timedelta

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from first_format_cases import CASES, source
from known import ROOT
from numpy.testing import assert_allclose

import bayeslsq as bl

LINE = bl.Model("y ~ x")
START = datetime(2023, 11, 28)
SAVED = ROOT / "tests" / "data" / "saved_labels"


@pytest.fixture(autouse=True)
def _in_one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def read(text, model=LINE, **options):
    return bl.read(io.StringIO(text), model, **options)


def clock(duration):
    return f"{duration.total_seconds() // 3600:.0f}:{duration.seconds // 60 % 60:02}:00"


#: For each kind of column: a value for each whole number, in rising order, and ways to write it as text.
KINDS = {
    "whole": (lambda k: 3 * k - 7, [str, "{:.1f}".format]),
    "decimal": (lambda k: k * 0.75 - 2, [str, "{:.2f}".format, "{:.4e}".format]),
    "word": (lambda k: "abcdefghijklmnopqrstuvwxyz"[k] + "é", [str, " {} ".format]),
    "truth": (lambda k: k > 12, [str, lambda truth: str(truth).upper(), lambda truth: str(truth).lower()]),
    "day": (
        lambda k: START + timedelta(days=5 * k),
        [str, datetime.isoformat, "{:%Y-%m-%d}".format, "{:%d.%m.%Y}".format, "{:%b %d, %Y}".format],
    ),
    "moment": (lambda k: START + timedelta(hours=7 * k), [str, "{:%Y-%m-%dT%H:%M:%SZ}".format]),
    "duration": (lambda k: timedelta(minutes=190 * k), [str, clock, lambda span: str(pd.Timedelta(span))]),
}


def routes(columns, texts, model, folder):
    """Yield the same table by each route."""
    frame = pd.DataFrame(columns)
    pd.DataFrame(texts).to_csv(folder / "table.csv", index=False)
    frame.to_parquet(folder / "table.parquet", row_group_size=7)
    with pd.ExcelWriter(folder / "table.xlsx") as writer:  # pandas would write a duration as a number.
        sheet = writer.book.create_sheet()
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            sheet.append(row)
    yield from ((name, bl.read(folder / f"table.{name}", model)) for name in ("csv", "xlsx", "parquet"))
    yield from {"dict": columns, "pandas": frame, "polars": pl.DataFrame(columns)}.items()
    yield from {"arrow": pa.table(columns), "dask": dd.from_pandas(frame, 3)}.items()


def as_number(value):
    if isinstance(value, datetime):
        value -= datetime(1970, 1, 1)
    return value.total_seconds() if isinstance(value, timedelta) else float(value)


@pytest.mark.parametrize("seed", range(21))
def test_random_tables_give_one_model_by_every_route(seed, tmp_path):
    rng, rows = np.random.default_rng(seed), 24
    columns, texts, terms, design = {}, {}, [], [np.ones(rows)]
    for name, kind in zip("gh", (list(KINDS)[seed % 7], rng.choice(list(KINDS))), strict=True):
        make, spellings = KINDS[kind]
        wholes = [*rng.choice(13, 2, replace=False), *(13 + rng.choice(13, 2, replace=False))]
        values = [make(int(k)) for k in rng.permutation(np.resize(wholes, rows))]
        columns[name], texts[name] = values, list(map(spellings[rng.integers(len(spellings))], values))
        is_wrapped = seed < 14 if name == "g" else rng.random() < 0.3
        terms.append(f"C({name})" if is_wrapped else name)
        if is_wrapped or kind == "word":
            design += [[value == level for value in values] for level in sorted(set(values))[1:]]
        else:
            design.append(list(map(as_number, values)) - np.mean(list(map(as_number, values))))
    y = rng.normal(size=rows).round(4)
    columns["Y (mV)"] = texts["Y (mV)"] = [None, *y[1:].tolist()]
    matrix = np.array(design, float).T[1:]
    scales = np.abs(matrix).max(axis=0)
    expected = np.linalg.lstsq(matrix / scales, y[1:])[0] / scales

    model = bl.Model(f"y ~ {' + '.join(terms)}", columns={"y": "Y (mV)"}, missing="drop")
    fits = {route: model.fit(data) for route, data in routes(columns, texts, model, tmp_path)}
    first = fits["dict"]
    for route, fit in fits.items():
        assert (fit.model.names, fit.model.units, fit.n) == (first.model.names, first.model.units, 23), route
        assert_allclose(fit.mean[1:], expected[1:], rtol=1e-7, err_msg=route)
    assert first.model.units["y"] == "mV"
    assert bl.merge(*fits.values()).n == 23 * len(fits)
    for route, data in routes(columns, texts, fits["csv"].model, tmp_path):
        assert_allclose(fits["csv"].update(data).mean[1:], expected[1:], rtol=1e-7, err_msg=route)


def test_a_files_levels_are_in_order_of_value():
    model = bl.Model("y ~ C(dose, Poly)")
    text = "dose,y\n0.50,1.0\n1.00,2.1\n1.50,2.9\n2.00,4.0\n0.50,1.1\n"
    for spelt in (text, text.replace(",", ";").replace(".", ",")):
        assert model.fit(read(spelt, model)).mean.iloc[1] == pytest.approx(2.157806, abs=1e-6)


@pytest.mark.parametrize(
    "levels",
    [
        [f"{month:02}" for month in range(1, 13)],
        ["0:30", "2:00", "10:00"],
        ["1 days", "2 days", "10 days"],
        ["500", "1,000", "2,000", "10,000"],
        ["0.50", "2", "10", "control"],
    ],
)
def test_codes_keep_their_spelling_and_come_in_order_of_value(levels):
    model = bl.Model("y ~ 0 + C(g)")
    text = "g;y\n" + "".join(f"{level};{at % 3}\n" for at, level in reversed(list(enumerate(levels))))
    assert model.fit(read(text, model)).model.names == tuple(f"C(g)[{level}]" for level in levels)
    groups = bl.fit_groups(bl.Model("y ~ 1"), read(text, bl.Model("y ~ 1"), extra=["g"]), by="g")
    assert list(groups.mean.index) == levels


def test_files_that_spell_a_level_differently_never_make_two_of_it(tmp_path):
    model, paths = bl.Model("y ~ 0 + C(g)"), [tmp_path / "a.csv", tmp_path / "b.parquet"]
    paths[0].write_text("g,y\n2024-01-01 00:00:00,1\n2024-01-02T00:00,5\n")
    pd.DataFrame({"g": pd.to_datetime(["2024-01-01", "2024-01-02"]), "y": [3, 9]}).to_parquet(paths[1])
    fit = bl.fit_files(model, paths)
    assert fit.mean.to_dict() == pytest.approx({"C(g)[2024-01-01]": 2, "C(g)[2024-01-02]": 7})
    paths[0].write_text("g,y\n0.50,1\n1.00,5\n")
    pd.DataFrame({"g": [0.5, 1], "y": [3, 9]}).to_parquet(paths[1])
    with pytest.raises(bl.DataError, match=r"'0.50' in some rows and '0.5' in others"):
        bl.fit_files(model, paths)
    assert_allclose(bl.fit_files(model.replace(levels={"g": [0.5, 1]}), paths).mean, [2, 7])


@pytest.mark.parametrize("marker", ["NA", "NaN", "."])
def test_a_marker_among_numbered_levels_is_no_level(marker):
    model, text = bl.Model("y ~ 0 + C(g)", missing="drop"), f"g,y\n1,3\n{marker},9\n2,4\n\uff12,6\n"
    with pytest.raises(bl.DataError, match=f"na='{marker}'"):
        model.fit(read(text, model))
    assert model.fit(read(text, model, na=marker)).mean.to_dict() == pytest.approx(
        {"C(g)[1]": 3, "C(g)[2]": 5}
    )


def test_a_typed_file_keeps_its_types(tmp_path):
    rng, path, grades = np.random.default_rng(0), tmp_path / "typed.parquet", ["low", "mid", "high"]
    columns = {
        "on": rng.random(30) < 0.5,
        "grade": pl.Series(rng.choice(grades, 30), dtype=pl.Enum(grades)),
        "postcode": rng.choice(["01234", "10115", "02000"], 30),
        "y": rng.normal(size=30),
    }
    model = bl.Model("y ~ on + grade + postcode")
    names = ("Intercept", "on", "grade[T.mid]", "grade[T.high]", "postcode[T.02000]", "postcode[T.10115]")
    table = pl.DataFrame(columns)
    table.write_parquet(path, row_group_size=4)
    expected = model.fit(pl.read_parquet(path)).mean
    assert tuple(expected.index) == names
    unordered = table.to_pandas().assign(grade=lambda frame: frame.grade.cat.as_unordered())
    for write in (table.write_parquet, table.to_pandas().to_parquet, unordered.to_parquet):
        write(path)
        for data in (bl.read(path, model), pd.read_parquet(path), pq.read_table(path), dd.read_parquet(path)):
            pd.testing.assert_series_equal(model.fit(data).mean, expected)
    table.to_pandas().to_stata(tmp_path / "typed.dta", write_index=False)
    pd.testing.assert_series_equal(bl.fit_files(model, tmp_path / "typed.dta").mean, expected)


def test_a_dictionary_that_only_saves_space_states_no_order():
    table = pa.table({"g": pa.array(["b", "a", "b"]).dictionary_encode(), "y": [1, 2, 3]})
    file, model = io.BytesIO(), bl.Model("y ~ g")
    pq.write_table(table, file)
    for data in (table, bl.read(io.BytesIO(file.getvalue()), model)):
        assert model.fit(data).model.names == ("Intercept", "g[T.b]")


def test_units_pass_through_parquet(tmp_path):
    read("x (mA),y\n1,2\n").to_parquet(tmp_path / "rows.parquet")
    assert bl.read(tmp_path / "rows.parquet", LINE).attrs["units"] == {"x": "mA"}


def test_empty_text_is_missing_in_a_table_as_in_a_file():
    model = bl.Model("y ~ 0 + g", missing="drop")
    assert model.fit({"g": ["a", "", "b"], "y": [1, 9, 2]}).mean.to_dict() == pytest.approx(
        {"g[a]": 1, "g[b]": 2}
    )


def test_a_time_of_day_counts_from_midnight():
    times = [(START + timedelta(hours=hours)).time() for hours in (1, 2, 13)]
    assert LINE.fit({"x": times, "y": [1, 2, 13]}).mean["x"] == pytest.approx(1 / 3600)


DATED = pd.DataFrame({"x": pd.date_range("2021-01-28", periods=3), "y": [1.0, 2, 3], "one": 1.0})
SERIAL = DATED.assign(x=[44227.0, 44228, 44229])
MODELS = {
    "formula": LINE,
    "equation": bl.Model("y = a + b*x", {"a": bl.Flat(), "b": bl.Flat()}),
    "matrix": bl.Model(["one", "x"]),
    "basis": bl.Model.from_basis(lambda x: [1, x], ["a", "b"]),
    "seconds": LINE.replace(units={"x": "s"}),
}


def forms(frame, model):
    yield from (frame, pl.from_pandas(frame), frame.to_dict("records")[0])
    yield read(frame.to_csv(), model)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(("first", "later"), [(DATED, SERIAL), (SERIAL, DATED)], ids=["dates", "numbers"])
def test_dates_and_serial_numbers_never_meet(model, first, later):
    for fit in (
        model.fit(first),
        model.fit(read(first.to_csv(), model)),
        model.fit(dd.from_pandas(first, 2)),
    ):
        for data in forms(first, model):
            assert fit.update(data).n > 3
        for data in forms(later, model):
            for action in (fit.update, fit.track, fit.predict):
                with pytest.raises(bl.DataError, match="dates"):
                    action(data)
        with pytest.raises(bl.BayesLsqError, match="date"):
            fit.update(read(later.to_csv(), fit.model))
        with pytest.raises(bl.BayesLsqError, match="dates"):
            fit.update(dd.from_pandas(later, 2))
        with pytest.raises(bl.ModelError, match="dates"):
            bl.merge(fit, model.fit(later))


@pytest.mark.parametrize(
    ("first", "later", "span"), [(DATED, SERIAL, "30D"), (SERIAL, DATED, 30)], ids=["dates", "numbers"]
)
def test_nor_do_they_meet_as_the_times_of_a_window(first, later, span):
    fit = bl.Model("y ~ 1", dynamics=bl.Window(span, time="x")).fit(first)
    with pytest.raises(bl.BayesLsqError, match="date"):
        fit.update(later)


def test_a_saved_fit_remembers_dates_and_takes_unix_seconds_for_them(tmp_path):
    bl.save(LINE.fit(DATED), tmp_path / "fit.json")
    fit = bl.load(tmp_path / "fit.json")
    with pytest.raises(bl.DataError, match="44227"):
        fit.update({"x": 44227, "y": 4})
    seconds = as_number(datetime(2021, 1, 31))
    assert fit.update({"x": seconds, "y": 4}).mean["x"] == pytest.approx(1 / 86_400)
    bl.save(LINE.fit(SERIAL), tmp_path / "fit.json")
    with pytest.raises(bl.DataError, match="plain numbers"):
        bl.load(tmp_path / "fit.json").update(DATED)


def test_a_fit_of_early_dates_is_plotted():
    early = DATED.assign(x=pd.to_datetime(["1969-01-01", "1970-01-01", "1971-06-01"]))
    assert bl.plot.fit(LINE.fit(early), early).lines


def test_a_later_unit_does_not_relabel_earlier_rows():
    fit, later = LINE.fit(read("x,y\n1,2\n2,4\n3,7\n")), read("x (mA),y\n700,3\n")
    for action in (fit.update, fit.track, fit.predict, lambda rows: bl.merge(fit, LINE.fit(rows))):
        with pytest.raises(bl.BayesLsqError, match=r"'x' in 'mA', but nothing says"):
            action(later)
    assert LINE.fit(later).update({"x": 1, "y": 2}).model.units == {"x": "mA"}
    named = LINE.replace(columns={"x": "x (fathoms)"})
    assert named.fit({"x": [1], "y": [2]}).update(read("x (fathoms),y\n2,3\n", named)).n == 2


@pytest.mark.parametrize("name", CASES)
def test_a_fit_in_the_first_format_goes_on_with_the_coefficients_that_it_had(name, tmp_path):
    expected = json.loads((SAVED / "expected.json").read_text())[name]
    opened = bl.load(SAVED / f"{name}.json")
    bl.save(opened, tmp_path / "again.json")
    for fit in (opened, bl.load(tmp_path / "again.json")):
        assert fit.mean.to_dict() == pytest.approx(expected["as_saved"], rel=1e-9)
        later = fit.update(source(CASES[name], 1, fit.model, tmp_path))
        assert later.mean.to_dict() == pytest.approx(expected["after_later_rows"], rel=1e-9)


def test_a_plain_array_cannot_bring_serial_numbers_to_a_fit_of_dates():
    days = pd.date_range("2024-01-01", periods=4)
    post = bl.Model(["one", "t"]).fit(pd.DataFrame({"one": 1.0, "t": days}), [1.0, 2.1, 2.9, 4.2])
    for second in (1.7050e9, 1.7051e9, 1.7052e9):
        post = post.update(np.array([1, second]), 5.0)
    with pytest.raises(bl.DataError, match="held dates"):
        post.update(np.array([1, 45300.0]), 5.0)
    with pytest.raises(bl.DataError, match="held dates"):
        post.predict(np.array([1, 45300.0]))
