"""Logs that come back reordered, rounded or cut short, and what a fit remembers of how to read them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, run, run_json
from pytest import approx

import bayeslsq as bl
from bayeslsq.files.reading import stream
from bayeslsq.files.saved import checksum

MODEL = bl.Model("y ~ x")
RNG = np.random.default_rng(0)
ROWS = [f"{x:.3f},{2 * x + RNG.normal(1, 0.3):.4f}\n" for x in RNG.uniform(1, 20, 3000)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(lines, header="x,y\n"):
    return header + "".join(lines)


def write(name, lines, header="x,y\n"):
    Path(name).write_text(text(lines, header))
    return name


def by_sensor(start, stop):
    return [row for first in (0, 1000, 2000) for row in ROWS[first + start : first + stop]]


def assert_fit_of(lines):
    post = bl.load("fit.json")
    assert post.n == len(lines)
    assert list(post.mean) == approx(np.polyfit(*np.loadtxt(lines, delimiter=",").T, 1)[::-1], rel=1e-9)


REORDERED = {
    "by sensor": (by_sensor(0, 20), by_sensor(0, 21)),
    "tiny": (by_sensor(0, 2), by_sensor(0, 3)),
    "rolling": (by_sensor(0, 20), by_sensor(10, 30)),
    "long rolling": (by_sensor(0, 600), by_sensor(300, 900)),
    "sorted": (ROWS[:100], sorted(ROWS[:130])),
    "reversed": (ROWS[:100], ROWS[80:200][::-1]),
}


@pytest.mark.parametrize("kind", REORDERED)
def test_shared_rows_in_another_order_are_refused(kind):
    names = [write(name, lines) for name, lines in zip(("a.csv", "b.csv"), REORDERED[kind], strict=True)]
    run("fit 'y ~ x' a.csv --save fit.json")
    run(f"update fit.json {write('other.csv', ROWS[950:1000])}")
    assert "fit all the data again" in refusal("update fit.json b.csv")
    with pytest.raises(bl.DataError, match="fit all the data again"):
        bl.fit_files(MODEL, names)
    with pytest.raises(bl.DataError, match="both hold"):
        bl.merge(*(bl.fit_files(MODEL, name) for name in names))


def test_a_sweep_that_is_run_again_is_new():
    rng = np.random.default_rng(1)
    sweeps = [[f"{x},{2 * x + rng.normal(0, 0.2):.1f}\n" for x in range(100)] for _ in range(5)]
    assert bl.fit_files(MODEL, [write(f"{at}.csv", lines) for at, lines in enumerate(sweeps)]).n == 500


@pytest.mark.parametrize(("first", "start", "stop"), [(100, 80, 200), (100, 97, 200), (900, 800, 2000)])
def test_timestamps_show_the_overlap_of_a_steady_reading(first, start, stop):
    lines = [f"{1700000000 + at},{20.1 if at % 70 else 20.2}\n" for at in range(stop)]
    write("a.csv", lines[:first], "Rig 3\n\ntime,y\n")
    run("fit 'y ~ 1' a.csv --save fit.json")
    assert run_json("update fit.json " + write("b.csv", lines[start:], "time,y\n"))["n"] == stop


def test_a_file_rewritten_with_other_timestamps_is_not_taken_for_the_same_log():
    days = [[f"2024-01-0{day} 10:{at:02},20.1\n" for at in range(10 * day)] for day in (1, 2)]
    run("fit 'y ~ 1' --save fit.json " + write("day.csv", days[0], "time,y\n"))
    assert "equal by chance" in refusal("update fit.json " + write("day.csv", days[1], "time,y\n"))


def test_a_fit_of_version_1_keeps_its_century():
    lines = [f"1/31/{year},{y}\n" for year, y in zip(range(50, 55), (1, 2.1, 2.9, 4.2, 5), strict=True)]
    write("log.csv", [line.replace("/5", "/205") for line in lines[:4]])
    run("fit 'y ~ x' log.csv --save fit.json")
    content = json.loads(Path("fit.json").read_text())
    del content["checksum"]
    content["version"] = 1
    content["sources"] = [{key: content["sources"][0][key] for key in ("name", "rows", "fingerprint")}]
    Path("fit.json").write_text(json.dumps(content | {"checksum": checksum(content)}))
    for _ in range(2):
        assert run_json(f"update fit.json {write('log.csv', lines)}")["n"] == 5
    assert list(bl.read("log.csv", last_year=2068).x.dt.year) == list(range(2050, 2055))


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    ("cells", "remedy"),
    [("23:58 23:59 00:00 00:01 00:02", "midnight"), ("1/31/30 1/31/38 1/31/55 1/31/75", "four digits")],
)
def test_a_column_that_comes_round_again_is_refused(cells, remedy, way, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 16)
    lines = [f"{cell},{at**2}\n" for at, cell in enumerate(cells.split()[::way])]
    assert remedy in refusal(f"fit 'y ~ x' {write('log.csv', lines)}")
    assert remedy in run("track 'y ~ x'", status=2, stdin=text(lines)).stderr


@pytest.mark.parametrize(
    "cells", ["23:00 01:00 14:00 09:00", "1/31/98 1/31/99 1/31/00", "10:00 30:00 31:00 1:00"]
)
def test_times_in_no_order_and_long_durations_are_read(cells):
    assert len(bl.read(write("log.csv", [f"{cell},1\n" for cell in cells.split()]), MODEL)) == len(
        cells.split()
    )


@pytest.mark.parametrize("first", ["fit", "track"])
@pytest.mark.parametrize("later", ["update fit.json b.csv", "track fit.json b.csv --save fit.json"])
def test_a_fit_remembers_its_markers(first, later):
    write("a.csv", ROWS[:20])
    write("b.csv", [*ROWS[20:30], "3,-32768\n", "-999,-1997\n"])
    run(f"{first} 'y ~ x' a.csv --missing drop --na=-32768 --real=-999 --save fit.json")
    bl.save(bl.merge(bl.load("fit.json")), "fit.json")
    run(later)
    assert_fit_of([*ROWS[:30], "-999,-1997\n"])


@pytest.mark.parametrize("dynamics", ["Window(12)", "Forgetting(0.9)"])
def test_a_log_that_grows_at_its_top_is_refused_under_dynamics(dynamics):
    run(f"fit 'y ~ x' {write('log.csv', ROWS[10:40])} --dynamics '{dynamics}' --save fit.json")
    assert "newest rows last" in refusal(f"update fit.json {write('log.csv', ROWS[:40])}")


@pytest.mark.parametrize("form", ["{:.3f},{:.3f}\n", "{:.2f},{:.1f}\n", "{:.4g},{:.4g}\n"])
def test_a_log_saved_again_with_fewer_digits_is_refused(form):
    run(f"fit 'y ~ x' {write('log.csv', ROWS[:100])} --save fit.json")
    rounded = [form.format(*row) for row in np.loadtxt(ROWS[:200], delimiter=",")]
    assert "fewer digits" in refusal(f"update fit.json {write('log.csv', rounded[:110])}")
    assert run_json(f"update fit.json {write('log.csv', rounded[100:])}")["n"] == 200


@pytest.mark.parametrize(
    "command", ["update fit.json", "track fit.json --save fit.json", "update fit.json log.csv"]
)
@pytest.mark.parametrize(("start", "count"), [(0, 40), (25, 40), (500, 800)])
def test_a_half_written_line_is_taken_back_from_a_pipe_or_a_rolling_file(command, start, count):
    run(f"fit 'y ~ x' {write('log.csv', [])} --save fit.json")
    whole = [*ROWS[:count], "40,81.25\n", *ROWS[count : count + 5]]
    for lines in ([*ROWS[:count], "40,8"], [*ROWS[start:count], "40,81.2"], whole[start + 1 :], whole):
        write("log.csv", lines)
        run(command, stdin=text(lines))
    assert_fit_of(whole)


def test_categories_of_numbers_and_coded_keys_stay_categories_in_parquet():
    frame = pd.DataFrame({"k": pd.Categorical([3, 1, 2] * 4), "code": ["01", "02", "10"] * 4, "y": range(12)})
    frame.to_parquet("table.parquet")
    frame.to_parquet("folder", partition_cols=["code"])
    for formula, path in ("y ~ k", "table.parquet"), ("y ~ code", "folder"):
        model = bl.Model(formula)
        assert dict(model.fit(bl.read(path, model)).mean) == approx(dict(model.fit(frame).mean))
