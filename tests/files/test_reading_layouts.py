"""The files of loggers, oscilloscopes and data portals: their markers, headers, banners and folders."""

import io
import json
import shlex
import sqlite3
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from known import ROOT

import bayeslsq as bl
from bayeslsq.cli import main
from bayeslsq.files.reading import stream
from bayeslsq.files.tables import read_chunks

FOLDER = ROOT / "tests" / "data" / "awkward"
LINE = bl.Model("y ~ x")


def read(text, model=LINE, **options):
    return bl.read(io.BytesIO(text if isinstance(text, bytes) else text.encode()), model, **options)


def column(cells, model=LINE, **options):
    rows = (f"{cell};{at % 2}\n" for at, cell in enumerate(cells))
    return read("x;y\n" + "".join(rows), model, **options)["x"]


def command(name, arguments):
    formula, *options = shlex.split(arguments)
    return CliRunner().invoke(main, ["fit", formula, str(FOLDER / name), *options, "--json"])


@pytest.mark.parametrize(
    ("name", "arguments", "rows", "slope"),
    [
        ("stars.csv", "'anomaly ~ year' --missing drop", 4, 0.071),
        ("dot.csv", "'rate ~ day' --missing drop", 4, 0.19),
        ("sentinel.csv", "'co2 ~ year' --missing drop --na=-99.99", 9, 1.995),
        ("toa5.dat", "'Batt ~ AirT'", 4, 0.19),
        ("toa5.dat", "'Batt ~ TIMESTAMP'", 4, 0.19 / 3600),
        ("rigol.csv", "'CH2 ~ CH1'", 4, 1.94),
        ("r_rownames.csv", "'y ~ x'", 4, 0.194),
        ("r_write_table.txt", "'y ~ x'", 4, 0.194),
        ("preamble_no_header.txt", "'y ~ x' --header x,y", 4, 0.0094),
        ("hobo.csv", "'Temp ~ t' --column 't=Date Time, GMT+01:00'", 4, 0.22 / 3600),
    ],
)
def test_awkward_files_are_fitted(name, arguments, rows, slope):
    result = json.loads(command(name, arguments).stdout)
    assert result["n"] == rows
    assert list(result["parameters"].values())[1]["mean"] == pytest.approx(slope, rel=3e-4)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("sentinel.csv", "'co2 ~ year' --missing drop", "--na=-99.99"),
        ("r_rownames_empty_last.csv", "'y ~ x'", "one more cell than the header"),
        ("serial_labels.log", "'raw ~ load'", "This is not a table"),
        ("hobo.csv", "'Light ~ t' --column 't=Date Time, GMT+01:00'", "no column 'Light'"),
    ],
)
def test_awkward_files_are_refused_for_the_right_reason(name, arguments, message):
    result = command(name, arguments)
    assert result.exit_code and message in result.output


@pytest.mark.parametrize("mark", [".", "***", "-", "--", "?", "—", "#####", "+++"])
def test_a_cell_with_no_letter_or_digit_is_missing(mark):
    for cells in (["1,5", "2"], ["2021-01-31", "2021-02-01"], ["north", "south"], ["true", "false"]):
        assert column([cells[0], mark, cells[1], mark]).isna().tolist() == [False, True, False, True]


def test_signs_and_known_levels_are_labels():
    assert column(["+", "-", "0", "+", "-"]).tolist() == ["+", "-", "0", "+", "-"]
    assert column(["*", "**"], bl.Model("y ~ C(x)")).tolist() == ["*", "**"]
    declared = LINE.replace(levels={"x": ["-", "a"]})
    assert column(["-", "a", "?"], declared).isna().tolist() == [False, False, True]


def test_na_names_text_and_numbers_in_any_spelling(tmp_path):
    cells = ["1,5", "OVLD", "-99,990", "2"]
    for na in (["OVLD", -99.99], ("-99,99", "OVLD"), ["-99.99", "OVLD"]):
        np.testing.assert_array_equal(column(cells, na=na), [1.5, np.nan, np.nan, 2])
    with pytest.raises(bl.DataError, match="na='OVLD'"):
        column(cells, na=-99.99)
    assert column(["EU", "NA", "AS"], na="NA").isna().tolist() == [False, True, False]
    grades = pd.Categorical(["b", "none", "a"], ["b", "none", "a"])
    pd.DataFrame({"x": grades, "y": np.float32([1, 2, -99.99])}).to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(bl.DataError, match=r"line 3.*na='-99.99'"):
        bl.read(tmp_path / "rows.parquet", LINE)
    frame = bl.read(tmp_path / "rows.parquet", LINE, na=[-99.99, "none"])
    assert frame.isna().to_dict("list") == {"x": [False, True, False], "y": [False, False, True]}
    assert list(frame.x.cat.categories) == ["b", "a"]
    for wrong in ({"x": -9}, [None], True):
        with pytest.raises(bl.ModelError, match="`na` takes numbers or text"):
            column(cells, na=wrong)


@pytest.mark.parametrize(
    ("others", "value"),
    [
        ([370.1, 375.9], -99.99),
        ([0, 2500], -999),
        ([-20.5, 35], -99.9),
        ([0, 360], 999),
        ([990, 1030], 9999),
        ([0.2, 0.4], 9.9e37),
        ([2.1, 2.6], -999.25),
        ([], -9999),
    ],
)
def test_a_far_run_of_nines_must_be_called_missing_or_real(others, value):
    cells = [*others, value]
    with pytest.raises(bl.DataError, match=rf"line {len(cells) + 1}.*na=.*real="):
        column(cells, decimal=".")
    assert column(cells, decimal=".", real=[value]).tolist() == cells
    assert column(cells, decimal=".", na=[value]).dropna().tolist() == others


@pytest.mark.parametrize(
    "cells",
    [[99.8, 99.9, 99.8], [-120, -99, -80], [0, 50, 99], [700, 800, 999], [1, 2, 1000], [99.9], [9, 1, 2]],
)
def test_nines_among_their_like_are_readings(cells):
    assert column(cells).tolist() == cells


def test_a_marker_is_judged_by_the_whole_column_and_named_by_its_line(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 5000)
    rows = [f"{at % 7},{at % 5 / 4}\n" for at in range(3000)]
    rows[1] = "999,1\n"
    with pytest.raises(bl.DataError, match="In line 3, column 'x' holds 999"):
        list(read_chunks(io.StringIO("x,y\n" + "".join(rows)), LINE))
    assert sum(map(len, read_chunks(io.StringIO("x,y\n" + "".join(rows) + "1200,1\n"), LINE))) == 3001


def test_a_marker_in_a_live_pipe_is_refused_before_it_is_passed_on():
    seen = []
    with pytest.raises(bl.DataError, match="line 4"):
        for frame in read_chunks(io.BytesIO(b"x,y\n1,2\n2,4\n3,-999\n4,8\n"), LINE, live=True):
            seen += frame["y"].tolist()
    assert seen == [2, 4]


LAYOUTS = {
    "words below the units": ("t,x,y\n,s,m\n,Avg,Avg\n7,1.5,2\n8,3,4\n", {}),
    "words above the units": ("x,y\nTime of flight,Range\ns,m\n1.5,2\n3,4\n", {}),
    "settings beside the units": ("x,y,Start,Step\ns,m,0,1e-3\n1.5,2\n3,4\n", {}),
    "R's names with a gap": ('"x" "note" "y"\n"7" 1.5 NA 2\n"9" 3 "so so" 4\n', {}),
    "R's names by tabs": ('"x"\t"y"\n"Mazda RX4"\t1.5\t2\n"Fiat 128"\t3\t4\n', {}),
    "numbered rows that end with a separator": ("n,x,y\n1,1.5,2,\n2,3,4,\n", {}),
    "banners between spaces": (
        "My spectrum\nTime: 20 ms\n-- Begin data --\n1.5 2\n3 4\nEnd of data\n",
        {"header": "x,y"},
    ),
    "a banner with commas": ("Made by A, B, and C\n1.5,2\n3,4\nEND\n", {"header": "x,y"}),
}


@pytest.mark.parametrize(("text", "options"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(text, options):
    assert read(text, **options).to_dict("list") == {"x": [1.5, 3], "y": [2, 4]}


FAULTS = {
    "a failed reading below the units": ("x,y\ns,m\nOVLD,OVLD\n3,4\n", {}, "line 3"),
    "a limit below the units": ("x,y\ns,m\n<0.1,n.d.\n3,4\n", {}, "line 3"),
    "two failures and no units": ("x,y\nOVLD,ERR\n3,4\n", {}, "line 2"),
    "an unquoted surplus cell": ("x,y\n1,2,5\n2,3,9\n", {}, "Line 2 has 3 cells"),
    "a surplus cell after a quoted date": ('"x","y"\n"2021-01-31",2,5\n', {}, "Line 2 has 3 cells"),
    "a surplus cell in the first row alone": ('"x","y"\n"a",2,5\n"b",3\n', {}, "Line 3 has 2 cells"),
    "names and an empty last column": ('"x","y","z"\n"7",1,2,\n"9",3,4,\n', {}, "one more cell"),
    "names that repeat": ('"x","y"\n"a",2,5\n"a",3,9\n', {}, "one more cell"),
    "a failed reading below a banner": ("Run 3\nOVLD,2\n3,4\n", {"header": "x,y"}, "line 2"),
    "a long row below a banner": ("Run 3\n1,2,5\n3,4\n", {"header": "x,y"}, "Line 2 has 3 cells"),
    "a long row that starts with a label": ("a,2,5\nb,4\nc,5\n", {"header": "x,y"}, "Line 1 has 3 cells"),
}


@pytest.mark.parametrize(("text", "options", "message"), FAULTS.values(), ids=FAULTS)
def test_a_row_of_data_is_not_taken_for_part_of_the_layout(text, options, message):
    with pytest.raises(bl.DataError, match=message):
        read(text, **options)


def test_long_files_in_these_layouts():
    x = np.arange(2000) / 8
    for head, row in [("x,y,Start,Step,\ns,m,0,1\n", "{0},{1},\n"), ('"x","y"\n', '"r{0}",{0},{1}\n')]:
        frame = read(head + "".join(row.format(value, -value) for value in x))
        assert frame.to_dict("list") == {"x": list(x), "y": list(-x)}


def test_years_of_two_digits_never_leap_a_century():
    years = [*range(1950, 2040)]
    for form in ("1/31/{:02}", "31-Jan-{:02}"):
        days = column([form.format(year % 100) for year in years])
        assert days.tolist() == [datetime(year, 1, 31) for year in years]
    with pytest.raises(bl.DataError, match=r"'1/31/49'.*four digits"):
        column(["1/31/49", "1/31/50"])


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_a_partitioned_folder_is_read_with_its_keys(writer, tmp_path):
    table = pd.DataFrame(
        {"site": ["a b", "c/d"] * 6, "dose": [0.5, 2.0, 10.0] * 4, "y": np.sin(np.arange(12))}
    )
    if writer == "pandas":
        table.to_parquet(tmp_path, partition_cols=["site", "dose"])
    else:
        pl.from_pandas(table).write_parquet(tmp_path, partition_by=["site", "dose"])
    (tmp_path / "_SUCCESS").touch()
    for model in (bl.Model("y ~ site + dose"), bl.Model("y ~ site + C(dose, Poly)")):
        pd.testing.assert_series_equal(bl.fit_files(model, tmp_path).mean, model.fit(table).mean)
    result = CliRunner().invoke(main, ["fit", "y ~ dose", str(tmp_path), "--json"])
    assert json.loads(result.stdout)["n"] == 12


def test_a_folder_is_read_in_counting_order_and_must_be_one_table(tmp_path):
    with pytest.raises(bl.FileError, match="no data files"):
        bl.read(tmp_path, LINE)
    for number in (10, 2):
        pd.DataFrame({"x": [number], "y": [1.5]}).to_parquet(tmp_path / f"part-{number}.parquet")
    assert bl.read(tmp_path, LINE)["x"].tolist() == [2, 10]
    other = tmp_path / "part-11.parquet"
    for columns, message in [
        ({"y": [1]}, "no column 'x'"),
        ({"x": [datetime(2021, 1, 1)], "y": [1]}, "types"),
    ]:
        pd.DataFrame(columns).to_parquet(other)
        with pytest.raises(bl.BayesLsqError, match=message):
            bl.read(tmp_path, LINE)
    other.write_text("x,y\n1,2\n")
    with pytest.raises(bl.FileError, match=r"part-11\.parquet is not whole Parquet"):
        bl.read(tmp_path, LINE)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(bl.FileError, match="Delta"):
        bl.read(tmp_path, LINE)


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata(version):
    table, file = (
        pd.DataFrame({"x": pd.date_range("2021-01-31", periods=3), "y": [1.5, np.nan, 3]}),
        io.BytesIO(),
    )
    table.to_stata(file, version=version, convert_dates={"x": "td"})
    frame = read(file.getvalue())
    assert (frame.x.tolist(), frame.y.dropna().tolist()) == (table.x.tolist(), [1.5, 3])
    with pytest.raises(bl.FileError, match="Stata file cannot be read"):
        read(file.getvalue()[:200])


def test_other_formats_are_named(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3], "y": [2.5, 4, 6]})
    table.to_feather(tmp_path / "Feather")
    table.to_csv(tmp_path / "compressed", compression="gzip")
    with open(tmp_path / "NumPy", "wb") as file:
        np.save(file, table)
    database = sqlite3.connect(tmp_path / "SQLite")
    table.to_sql("rows", database)
    database.close()
    for path in tmp_path.iterdir():
        with pytest.raises(bl.FileError, match=f"This is .*{path.name}.*, not a table"):
            bl.read(path, LINE)
    lists = json.dumps(table.to_dict("list"), indent=1)
    records = [table.to_json(orient="records", lines=lines) for lines in (True, False)]
    for content in (lists, *records, table.to_html(), "x=1 y=2\nx=2 y=4\n", bytes(range(128, 256)) * 9):
        with pytest.raises(bl.DataError, match="This is not a table"):
            read(content)
