"""Small files as people save them: each is read rightly, or refused with its cause."""

import gzip
import io
import json
import sys
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from known import RESISTOR, ROOT

import bayeslsq as bl
from bayeslsq.cli import main
from bayeslsq.internals import likelihood_of

FOLDER = ROOT / "tests" / "data" / "resistor"
SAVED = sorted(set(FOLDER.glob("[a-z]*")) - {FOLDER / "bad_cell.csv"})
VOLTAGE = bl.Model("Voltage ~ Current")
LINE = bl.Model("y ~ x")
FLAT = {"R": bl.Flat(), "b": bl.Flat()}
ALIASED = bl.Model("V = R*I + b", FLAT, columns={"I": "Current (A)", "V": "Voltage (V)"})


def read(text, model=LINE, **options):
    return bl.read(io.BytesIO(text if isinstance(text, bytes) else text.encode()), model, **options)


def refusal(text, model=LINE, **options):
    with pytest.raises(bl.BayesLsqError) as caught:
        read(text, model, **options)
    return str(caught.value)


def column(cells, separator=";", **options):
    """Read cells as the column x, beside whole numbers that show no decimal mark."""
    return read("\n".join([f"x{separator}y", *(f"{cell}{separator}1" for cell in cells)]), **options)["x"]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.name)
def test_the_command_fits_every_saved_form_of_the_resistor_readings(path):
    result = json.loads(CliRunner().invoke(main, ["fit", "Voltage ~ Current", str(path), "--json"]).stdout)
    assert result["n"] == 5
    assert result["parameters"]["Current"]["mean"] == pytest.approx(4.97, abs=1e-12)
    assert result["parameters"]["Intercept"]["mean"] == pytest.approx(0.074, abs=1e-12)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.name)
def test_the_saved_forms_are_read_under_other_names_and_without_a_model(path):
    assert bl.read(path, ALIASED).to_dict("list") == RESISTOR
    assert bl.read(path).rename(columns=str.lower)["voltage"].tolist() == RESISTOR["V"]


@pytest.mark.parametrize("model", [VOLTAGE, ALIASED, bl.Model("Current ~ Voltage"), None])
def test_a_bad_cell_is_named_and_never_becomes_a_category(model):
    with pytest.raises(bl.DataError, match=r"bad_cell\.csv: In line 4, column 'Voltage' holds 'OVERLOAD'"):
        bl.read(FOLDER / "bad_cell.csv", model)


def test_one_name_is_not_mistaken_for_a_setting():
    frame = bl.read(FOLDER / "settings_block.csv", bl.Model("Voltage ~ 1"))
    assert frame["Voltage"].to_dict() == dict(zip(range(8, 13), RESISTOR["V"], strict=True))


LAYOUTS = {
    "old Mac line ends": ("x,y\r1.5,2\r3,4\r", [2, 3]),
    "blank rows": ("x,y\n\n1.5,2\n  \n,\n3,4\n,,\n\n", [3, 6]),
    "trailing separators": ("x,y,\n1.5,2,\n3,4,\n", [2, 3]),
    "trailing separators in rows alone": ("x,y,note\n1.5,2,ok,\n3,4,,\n", [2, 3]),
    "remarks left off": ("x,y,note\n1.5,2\n3,4,ok\n", [2, 3]),
    "spaces and quotes": ('"x", "y" \n "1.5" , 2\n3, "4"\n', [2, 3]),
    "separator line": ("sep=;\nx;y\n1,5;2\n3;4\n", [3, 4]),
    "title that names the columns": ("y against x\nRun 3 of 7\nx y\n1.5 2\n3 4\n", [4, 5]),
    "comments": ("# y against x\n# x y\n1.5 2\n# warmed up\n#2 9\n3 4\n", [3, 6]),
    "a row commented out": ("n,x,y\n1,1.5,2\n#2,9,9\n3,3,4\n", [2, 4]),
    "labels that start with a hash": ("id,x,y\n#1,1.5,2\n#2,3,4\n", [2, 3]),
    "a formula error in an unused first column": ("z,x,y\n7,1.5,2\n#N/A,3,4\n", [2, 3]),
    "two files joined": ("x,y\ns,m\n1.5,2\n\ufeffx,y\ns,m\n3,4\n", [3, 6]),
    "group names above": ("in,out\nx,y\n1.5,2\n3,4\n", [3, 4]),
    "dashes for units": ("x,y\n-,-\n1.5,2\n3,4\n", [3, 4]),
    "line breaks in cells": ('"x\n(s)",y,note\n1.5,2,"a\nb"\n3,4,\n', [3, 5]),
    "inch marks": ('x,y,note\n1.5,2,5" pipe\n3,4,6" pipe\n', [2, 3]),
    "markdown": ("```\n| x | y |\n|---|--:|\n| 1.5 | 2 |\n| 3 | 4 |\n```\n", [4, 5]),
    "aligned with units": ("x (s) y [m]\n1.5 2\n3 4\n", [2, 3]),
    "aligned with gaps": ("run name   T     x   y\nrun 1           1.5  2\nsecond     20    3   4\n", [2, 3]),
    "aligned by tabs": ("x\ty\n1.5\t\t2\n3\t\t4\n", [2, 3]),
    "a long preamble": ("key,1\n" * 500 + "x,y\n1.5,2\n3,4\n", [502, 503]),
    "a grade in the last row": ("x,y,grade\n1.5,2,good\n3,4,average\n", [2, 3]),
    "a note below and beside": ("x,y,,,\n1.5,2,,,\n3,4,,,\n,,,slope,1.99\n", [2, 3]),
    "a note in the margin": (",,x,y\n,,1.5,2\n,,3,4\nchecked,,,\n", [2, 3]),
    "notes beside the units": ("x,y,,slope,1.99\n°C,Ω,,intercept,0.05\n1.5,2,,,\n3,4,,Mean,3\n", [3, 4]),
    "end-of-file mark": ("x,y\n1.5,2\n3,4\n\x1a", [2, 3]),
}


@pytest.mark.parametrize(("text", "lines"), LAYOUTS.values(), ids=LAYOUTS)
def test_rows_are_found_and_keep_their_line_numbers(text, lines):
    frame = read(text)
    assert frame.to_dict("list") == {"x": [1.5, 3], "y": [2, 4]}
    assert (frame.index.name, list(frame.index)) == ("line", lines)


FAULTS = {
    "words in the first row": ("x,y\nOVERLOAD,OVERLOAD\n3,4\n", "line 2.*'OVERLOAD'"),
    "a label that is also a unit": ("site,x,y\nA,ERR,ERR\nB,3,4\n", "line 2.*'ERR'"),
    "negatives in brackets": ("x,y\n(1.5),(2)\n3,4\n", r"line 2.*'\(1.5\)'"),
    "more bad cells than good": ("x,y\nOL,1\nOL,2\nOL,3\n0.5,4\n0.7,5\n", "line 2.*'OL'"),
    "many kinds of bad cell": ("x,y\n" + "0,1\n1,1\n" * 9 + "a,1\nb,1\nc,1\n", "line 20.*'a'"),
    "numbers with a sign": ("x,y\n<0.1,1\n$5,2\n12 %,3\n", "line 2.*'<0.1'"),
    "stopwatch times": ("x,y\n00:30.5,1\n01:00.2,2\n", "line 2.*'00:30.5'.*as seconds, or with its hours"),
    "a stopwatch time among others": ("x;y\n0:30;1\n1:00;2\n1:30,1;3\n", "line 4.*with its hours"),
    "a superscript": ("x,y\n1,1\n10²,2\n", "line 3.*'10²'"),
    "a spreadsheet error": ("x,y\n1,2\n#DIV/0!,3\n", "line 3.*#DIV/0!"),
    "decimal commas between commas": ("x,y\n0,2,1,23\n", "Line 2 has 4 cells"),
    "a thousands comma before an empty cell": ("x,y,note\n1,2,a\n1,1,234.5,\n", "Line 3 has 4 cells"),
    "a row cut short": ("t,x,y,z\n1,2,3,4\n2,3,4,5\n3,4,5\n", "Line 4 has 3 cells"),
    "aligned cells that cannot be placed": ("t x y\n1 2 3\n2 3\n", "Line 3 has 2 cells"),
    "ditto marks": ('x,y,note\n1,2,"\n3,4,"\n5,6,\n', "quote opens in line 2"),
    "an open quote": ('x,y,note\n1,2,\n3,4,"oops\n', "quote opens in line 3"),
    "totals": ("run,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "Line 4 is marked 'Total'"),
    "means beside numbers": ("x,y,run\n1,2,1\n3,4,2\n2,3,Mean\n", "Line 4 is marked 'Mean'"),
    "a hash among labels": ("id,x,y\na,1,2\n#b,3,4\n", "Line 3.*comment or data"),
    "data above the header": ("1,2\nx,y\n3,4\n", "Line 1 looks like data"),
    "a second table": ("x,y\n1,2\n\ny,x\n3,4\n", "line 4"),
    "both decimal marks": ("x;y\n0.5;1\n0.7;1\n0,9;1\n", "line 4.*'0,9'.*decimal mark"),
    "a slip in a label": ("x,y\nnorth,1\nsouth,2\nnorth,3\nNorth,4\n", r"line 5.*'North'.*C\(x\)"),
    "NA among labels": ("x,y\nEU,1\nAS,2\nNA,3\n", r"line 4.*'NA'.*C\(x\)"),
    "an impossible date": ("x,y\n2021-02-28,1\n2021-02-30,2\n", "line 3.*'2021-02-30'"),
    "two orders of date": ("x,y\n31/01/2021,1\n30/01/2021,1\n01/31/2021,2\n", "line 4.*'01/31/2021'"),
    "clock times under another unit": ("x (min),y\n1:30,1\n", "line 2.*seconds, not 'min'"),
    "two units for one column": ("x (A),y\nmA,V\n1,2\n", r"'x \(A\)'.*'mA'"),
    "no header": ("1,2\n3,4\n", "header='x,y'"),
    "another heading": ("Run 3\nxx,y\n1,2\n", "no column 'x'.*'xx', 'y'.*Did you mean 'xx'"),
    "nothing": (" \n\n", "no data"),
}


@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_what_could_be_misread_is_refused(text, message):
    with pytest.raises(bl.DataError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_headings_and_labels_survive_each_encoding(encoding):
    text = "Höhe (µm),Ort\n1.5,Tromsø\n2.5,São Paulo\n"
    frame = read(text.encode(encoding), bl.Model("Höhe ~ Ort"))
    assert frame["Ort"].tolist() == ["Tromsø", "São Paulo"]
    assert frame.attrs["units"] == {"Höhe": "µm"}


def test_other_code_pages_are_named():
    data, model = "Ток;Сила\n1,5;2\n".encode("cp1251"), bl.Model("Сила ~ Ток")
    assert "encoding=" in refusal(data, model)
    assert read(data, model, encoding="cp1251")["Ток"].tolist() == [1.5]
    assert "line 2" in refusal(b"x,y\nZ\xfcrich,1\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["−2,5", "+1,5E−1", ",5"], [-2.5, 0.15, 0.5]),
        (["1.234,5", "12.345", "7"], [1234.5, 12345, 7]),
        (["1,234.5", "12,345", "1,234,567"], [1234.5, 12345, 1234567]),
        (["1\u00a0234,5", "12 345"], [1234.5, 12345]),
        (["1'234.5", "1.5D+02", "\uff13.\uff15"], [1234.5, 150, 3.5]),
        (["1,234", "0,500"], [1.234, 0.5]),
        (["1.5", "", "NA", "n/a", "NaN", "-inf"], [1.5, *[np.nan] * 4, -np.inf]),
    ],
)
def test_spellings_of_numbers(cells, expected):
    np.testing.assert_array_equal(column(cells), expected)


def test_a_cell_may_repeat_its_columns_unit_but_not_another():
    assert read("x (V),y\n1.5 V,1\n2V,2\n")["x"].tolist() == [1.5, 2]
    assert "'2 mV'" in refusal("x (V),y\n1.5 V,1\n2 mV,2\n")


@pytest.mark.parametrize(
    "text",
    [
        "x;y\n1,234;1\n",
        "x;y\n1.234;1\n",
        'x,y\n"1,234",1\n',
        "x\ty\n1.234\t1\n987\t2\n",
        "x;y;v\n1,234;1;2.1\n",
    ],
)
def test_a_number_that_may_be_thousands_needs_the_decimal_mark(text):
    assert "decimal=','" in refusal(text)
    assert {read(text, decimal=mark)["x"].iloc[0] for mark in ".,"} == {1.234, 1234}


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x;y\n1,234;0,5\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ('x,y\n"1,234",0.5\n', 1234),
        ("x;y;z\n1,234;1;0,5\n", 1.234),
        ("x,y\n1.234,1\n", 1.234),
        ("x y\n1.234 1\n", 1.234),
    ],
)
def test_the_rest_of_the_file_settles_the_decimal_mark(text, x):
    assert read(text)["x"].tolist() == [x]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y"),
        *("%d-%b-%y", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%SZ", "%d.%m.%Y %H:%M:%S,%f"),
        *("%m/%d/%Y %I:%M %p", "%Y-%m-%d %H:%M UTC"),
    ],
)
def test_spellings_of_dates(form):
    moments = [
        datetime(2021, 2, 9, 0, 5, 7, 250_000),
        datetime(2021, 9, 30, 12, 45),
        datetime(2022, 1, 2, 23),
    ]
    cells = [moment.strftime(form) for moment in moments]
    assert column(cells).tolist() == [datetime.strptime(cell, form) for cell in cells]


@pytest.mark.parametrize("day", ["2021-03-28", "28.03.2021"])
def test_zones_are_taken_to_utc(day):
    moments = column([f"{day} 01:30:00+01:00", f"{day} 03:30:00+0200", f"{day} 03:30:00-05:30"])
    assert moments.tolist() == [datetime(2021, 3, 28, *time) for time in ((0, 30), (1, 30), (9, 0))]


def test_clock_times_are_lengths_of_time():
    expected = [timedelta(seconds=seconds) for seconds in (5400, 108_001.5, 60, 46_800)]
    assert column(["1:30", "30:00:01,5", "12:01 AM", "1:00:00 pm"]).tolist() == expected
    assert read("x (hh:mm),y\n1:30,1\n").attrs["units"] == {}


def test_a_date_that_may_be_two_needs_the_order():
    assert "date_order='dmy'" in refusal("x,y\n02/09/2021,1\n")
    assert "date_order='ymd'" in refusal("x,y\n21-02-19,1\n")
    for order, moment in {"dmy": (2003, 9, 2), "mdy": (2003, 2, 9), "ymd": (2002, 9, 3)}.items():
        assert column(["02/09/03"], date_order=order).tolist() == [datetime(*moment)]


def test_a_fit_made_from_dates_refuses_serial_numbers():
    posterior = LINE.fit(read("x (UTC),y\n2021-01-05,1\n2021-01-06,2\n"))
    assert posterior.mean["x"] == pytest.approx(1 / 86_400)
    assert posterior.update(read("x (d.m.y),y\n07.01.2021,3\n", posterior.model)).n == 3
    assert "'44203', which is not a date" in refusal("x,y\n44203,3\n", posterior.model)


def test_a_missing_value_is_refused_by_line_or_dropped_and_counted():
    text = "Run 3\nx,y,note\n1,2.1,\n2,3.9,\n,,lost\n4,7.8,\n5,10.1,\n"
    with pytest.raises(bl.DataError, match=r"missing.*line 5"):
        LINE.fit(read(text))
    model = LINE.replace(missing="drop")
    posterior = model.fit(read(text, model))
    assert (posterior.n, likelihood_of(posterior).dropped) == (4, 1)


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        ("current", None),
        ("CURRENT ", None),
        ("Current(A)", "A"),
        ("Current [kgf/(m s)]", "kgf/(m s)"),
        ("Current / mA", "mA"),
    ],
)
def test_a_name_matches_loosely_and_the_unit_is_kept(heading, unit):
    frame = read(f"{heading},Voltage\n1.5,2\n", VOLTAGE)
    assert (frame["Current"].tolist(), frame.attrs["units"].get("Current")) == ([1.5], unit)


def test_an_exact_match_wins_and_equal_matches_are_both_named():
    assert read("current,Current,Current (A),Voltage\n1,2,3,4\n", VOLTAGE)["Current"].tolist() == [2]
    assert read("Current [mA],current [A],V\n1,2,3\n", ALIASED)["I"].tolist() == [2]
    for first, second in [("Current (A)", "Current (mA)"), ("current", "Current[A]"), ("Current", "Current")]:
        message = refusal(f"{first},{second},Voltage\n1,2,3\n", VOLTAGE)
        assert f"{first!r} (column 1) and {second!r} (column 2)" in message


def test_case_tells_symbols_apart():
    model = bl.Model("T ~ t")
    assert read("T (K),t (s)\n300,1\n", model).to_dict("list") == {"t": [1], "T": [300]}
    assert "no column 't'" in refusal("T (K),p\n300,1\n", model)


@pytest.mark.parametrize("text", ["Current (mA),Voltage (V)\n200,1.2\n", "Current,Voltage\nmA,V\n200,1.2\n"])
def test_another_unit_than_the_models_or_the_fits_is_refused(text):
    fitted = VOLTAGE.fit(bl.read(FOLDER / "pasted_with_units.txt", VOLTAGE))
    for model in (ALIASED, fitted.model, VOLTAGE.replace(units={"Current": "A"})):
        message = refusal(text, model)
        assert "'mA'" in message and "'A'" in message
    with pytest.raises(bl.DataError, match=r"'mA'.*'A'"):
        fitted.update(read(text, VOLTAGE))


def test_spellings_of_one_unit_agree_but_milli_is_not_mega():
    model = LINE.replace(units={"x": "µA", "y": "mΩ"})
    assert read("X (uA),Y (mOhm)\n1,2\n", model).attrs["units"] == {"x": "µA", "y": "mΩ"}
    assert "'MΩ'" in refusal("x,y (MΩ)\n1,2\n", model)


def test_brackets_that_are_part_of_a_name():
    model = LINE.replace(columns={"x": "V (ch1)", "y": "V (ch2)"})
    frame = read("V (ch2),V (ch1)\nmV,V\n2,1\n", model)
    assert (frame.to_dict("list"), frame.attrs["units"]) == ({"x": [1], "y": [2]}, {"x": "V", "y": "mV"})
    assert "no column 'V (ch1)'" in refusal("V (ch2),z\n2,1\n", model)
    assert "no column" in refusal("V,z\n2,1\n", model)
    assert read("V,U\nmV,V\n1,2\n", bl.Model("V ~ 1"))["V"].tolist() == [1]


def test_labels_are_kept_as_written():
    frame = read("x,y,key\n007,1,Zu\u0308rich\n1.10,2,TRUE\nNA,3,12\n", bl.Model("y ~ C(x)"), extra=["key"])
    assert frame["x"].tolist() == ["007", "1.10", "NA"]
    assert frame["key"].tolist() == ["Zürich", "True", "12"]
    assert column(["1st", "2nd", "3rd"]).tolist() == ["1st", "2nd", "3rd"]
    assert column(["north", "south", "101"]).tolist() == ["north", "south", "101"]


def test_each_form_of_model_reads_its_own_columns():
    text = "one,x,y,sd,on\n1,1,3,0.1,true\n1,2,5,0.2,false\n"
    basis = bl.Model.from_basis(lambda x: [1, x], ["a", "b"], noise_sd="sd")
    for model in (basis, bl.Model(["one", "x"], noise_sd="sd")):
        np.testing.assert_allclose(model.fit(read(text, model)).mean, [1, 2])
    assert list(read(text, basis, inputs_only=True)) == ["x", "sd"]
    assert list(read("x\n1\n", basis, inputs_only=True)) == ["x"]
    assert read(text, bl.Model(["on"]))["on"].tolist() == [1, 0]
    assert read("x\nsouth east\nnorth\n", inputs_only=True)["x"].tolist() == ["south east", "north"]


def test_a_file_with_no_header_takes_one_and_a_header_alone_has_no_rows():
    assert read("7 2 1.5\n8 4 3\n", header="n, y, x (s)").to_dict("list") == {"x": [1.5, 3], "y": [2, 4]}
    assert "line 1" in refusal("a,b\n1,2\n", header=["x", "y"])
    assert read("x,y\n").shape == (0, 2)


def test_sources(tmp_path, monkeypatch):
    text = "x,y\n1.5,2\n"
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(text.encode()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    stream = io.StringIO(text)
    for source in (tmp_path / "data.csv.gz", "-", stream):
        pd.testing.assert_frame_equal(bl.read(source, LINE), read(text))
    assert not stream.closed


def test_sources_that_cannot_be_read(tmp_path):
    contents = {
        "cut.gz": gzip.compress(b"x,y\n1,2\n" * 99)[:-12],
        "a.xlsx": b"PK\x03\x04..",
        "a.pq": b"PAR1\x15.",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for name in (*contents, "absent.csv", ""):
        with pytest.raises(bl.FileError, match=tmp_path.name):
            bl.read(tmp_path / name, LINE)
    with pytest.raises(bl.FileError, match="straight to `fit`"):
        bl.read(RESISTOR, LINE)


@pytest.mark.parametrize(
    "options", [{"decimals": ","}, {"decimal": ";"}, {"encoding": "hex"}, {"date_order": True}, {"header": 0}]
)
def test_bad_options(options):
    with pytest.raises(bl.ModelError):
        read("x,y\n1,2\n", **options)


def test_damaged_files_give_only_our_errors():
    rng = np.random.default_rng(0)
    dated = b"x,y,site\n31/01/2021 10:30,1,a\n2021-02-01,2,b\n12:30,3,c\n"
    samples, marks = [dated, *(path.read_bytes() for path in SAVED)], b'",;\t\n\r #-.(:/0\0\xff'
    outcomes = set()
    for _ in range(250):
        sample = samples[rng.integers(len(samples))]
        damaged = bytearray(sample)
        for place in rng.integers(len(sample), size=rng.integers(1, 5)):
            damaged[place] = marks[rng.integers(len(marks))]
        try:
            outcomes.add(
                type(read(bytes(damaged), [LINE if sample is dated else VOLTAGE, None][rng.integers(2)]))
            )
        except bl.BayesLsqError as error:
            outcomes.add(type(error))
    assert outcomes >= {pd.DataFrame, bl.DataError}
