"""Labels, units, dates and priors mean the same by whichever way they reach a fit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import enter_folder, refusal, run, run_json
from pytest import approx

import bayeslsq as bl

MODEL = bl.Model("y ~ x")
ROWS = pd.DataFrame({"x": np.arange(12.0), "y": np.arange(12.0) + np.sin(np.arange(12))})
DAYS = pd.to_datetime(["2024-01-01", "2024-01-02"] * 6)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    return enter_folder(tmp_path, monkeypatch)


def headed(heading, model=MODEL):
    ROWS.rename(columns={"x": heading}).to_csv("headed.csv", index=False)
    return bl.read("headed.csv", model)


def group_sizes(command):
    return {label: group["n"] for group in run_json(command)["groups"] for label in group["key"].values()}


@pytest.mark.parametrize("time", ["", " 09:30:00"])
def test_a_parquet_timestamp_is_the_label_that_other_files_have(time):
    rows = ROWS.assign(day=pd.to_datetime(DAYS.astype(str) + time))
    rows[:6].to_csv("part.csv", index=False)
    rows[6:].to_parquet("part.parquet")
    assert group_sizes("fit y~1 'part.*' --by day") == {f"2024-01-01{time}": 6, f"2024-01-02{time}": 6}
    model = bl.Model("y ~ C(day)")
    assert bl.fit_files(model, "part.*").model.names == model.fit(rows).model.names


def test_by_joins_the_spellings_that_a_formula_joins():
    Path("a.csv").write_text("sensor,y\n1,1\n1,2\n01,3\n2.0,4\n")
    Path("b.csv").write_text("sensor,y\n1.0,5\n,6\n2.0,7\n")
    assert group_sizes("fit y~1 a.csv b.csv --by sensor --missing drop") == {"1": 3, "01": 1, "2.0": 2}


@pytest.mark.parametrize("units", [("µA", "uA"), ("Ω", "ohm")])
def test_two_spellings_are_one_unit(units):
    frames = [headed(f"x ({unit})") for unit in units]
    for post in (MODEL.fit(iter(frames)), bl.merge(*map(MODEL.fit, frames))):
        assert (post.n, post.model.units) == (24, {"x": units[0]})


def test_a_unit_in_columns_is_checked():
    post = bl.Model("y ~ x", columns={"x": "x (mA)"}).fit(ROWS)
    amperes = headed("x (A)")
    with pytest.raises(bl.DataError, match=r"'A'.*'mA'"):
        post.update(amperes)
    with pytest.raises(bl.ModelError, match=r"'mA'.*'A'"):
        bl.merge(MODEL.fit(ROWS), post, MODEL.fit(amperes))
    assert post.update(headed("x (mA)")).n == 24


def test_brackets_in_columns_need_not_hold_a_unit():
    Path("timed.csv").write_text("x (north),T,u(T)\nm,s,s\n1,2,0.1\n2,3,0.1\n3,5,0.1\n")
    model = bl.Model("T ~ x", noise_sd="u", columns={"x": "x (north)", "u": "u(T)"})
    assert model.fit(bl.read("timed.csv", model)).model.units == {"x": "m", "T": "s", "u": "s"}


def test_merge_keeps_dates_from_serial_numbers():
    rows = ROWS.assign(x=DAYS)
    rows.to_csv("dates.csv", index=False)
    dated = bl.fit_files(MODEL, "dates.csv")
    with pytest.raises(bl.ModelError, match="dates in 'x'"):
        bl.merge(MODEL.fit(ROWS), dated)
    assert bl.merge(MODEL.prior, dated, MODEL.replace(units={"x": "s since 1970"}).fit(rows)).n == 24
    line = bl.Model("y = a + b*x", {"a": bl.Flat(), "b": bl.Flat()})
    assert bl.merge(line.prior, bl.fit_files(line, "dates.csv")).n == 12


def test_invert_reads_at_as_predict_does():
    rows = ROWS.assign(day=DAYS, site=["01", "1e3", "a"] * 4, ok=[True] * 5 + [False] * 7)
    rows.to_csv("rows.csv", index=False)
    run("fit 'y ~ x + day + C(site) + ok' rows.csv --save fit.json")
    at = "--at Site=01 --at ok=true --date-order dmy --at day="
    (predicted,) = run_json(f"predict fit.json --at x=3 {at}03/01/2024")["predictions"]
    assert run_json(f"invert fit.json {predicted['curve']['mean']} {at}2024-01-03")["estimate"] == approx(3)
    assert "is not a date" in refusal(f"invert fit.json 5 {at}45294")
    assert "exactly one numeric input" in refusal("invert fit.json 5 --at site=a")
    assert "reads only" in refusal(f"invert fit.json 5 {at}03/01/2024 --at wind=1")


def test_priors_replace_those_of_a_file():
    joint = run_json("fit ohm.toml ohm.csv --prior 'b,R=JointNormal([0, 7], [[0.2, 0], [0, 1]])'")
    single = run_json("fit ohm.toml ohm.csv --prior 'R=Normal(7, sd=1)'")
    assert joint["parameters"]["R"]["mean"] == approx(single["parameters"]["R"]["mean"])
    assert list(single["parameters"]) == ["R", "b"]
    assert "name each" in refusal("fit ohm.toml ohm.csv --prior '*=flat'")
    Path("some.toml").write_text('formula = "V ~ I"\n[priors]\nI = "flat"\n')
    Path("all.toml").write_text(Path("some.toml").read_text() + 'Intercept = "flat"\n')
    options = "ohm.csv --column I=Current --column V=Voltage --prior '*=Normal(9, sd=1e-6)'"
    assert run_json(f"fit some.toml {options}")["parameters"]["Intercept"]["mean"] == approx(9)
    assert "name each" in refusal(f"fit all.toml {options}")


def test_merge_counts_the_rows_of_parts_that_were_dropped_whole():
    empty = bl.Model("y ~ x + site", missing="drop").fit(ROWS.assign(y=np.nan, site="a"))
    assert bl.merge(empty, empty).dropped == 24
