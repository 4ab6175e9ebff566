"""A service that restarts, a job that must notice a bad reading, and what a shell makes of the output."""

import io
import os
import shlex
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from commands import enter_folder, refusal, run, run_json, start
from pytest import approx

import bayeslsq as bl
from bayeslsq.cli import main, saving
from bayeslsq.files import atomic
from bayeslsq.files.ingestion import Ingestion
from bayeslsq.files.live import LivePipe
from bayeslsq.studies.surprises import surprises

HEADER = "Current (A),Voltage (V)\n"
_CURRENTS = np.random.default_rng(0).uniform(0.2, 1, 80)
LINES = [
    f"{current:.4f},{5 * current + error:.4f}\n"
    for current, error in zip(_CURRENTS, np.random.default_rng(1).normal(0, 0.15, 80), strict=True)
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_SECONDS_BETWEEN_TRIES", 0.01)
    return enter_folder(tmp_path, monkeypatch)


def text(*parts):
    return HEADER + "".join(line for part in parts for line in part)


def assert_holds(lines, path="s.json"):
    current, voltage = np.loadtxt(lines, delimiter=",").T
    design = np.column_stack([current, np.ones(len(lines))]) / 0.15
    precision = np.diag([1 / 9, 1 / 0.2])
    mean = np.linalg.solve(design.T @ design + precision, design.T @ voltage / 0.15 + precision @ [4, 0])
    assert bl.load(path).n == len(lines) and list(bl.load(path).mean) == approx(mean, rel=1e-9)


def test_a_stream_goes_on_in_place_and_skips_what_a_restart_repeats():
    run("track ohm.toml --save s.json", stdin=text(LINES[:30]))
    run("track s.json --save s.json", stdin=text(LINES[30:50]))
    assert "Skipped 10 rows" in run("track s.json --save s.json", stdin=text(LINES[40:60])).stderr
    assert len(run("track s.json --save s.json --json", stdin=text(LINES)).stdout.splitlines()) == 20
    assert_holds(LINES)


def test_a_replay_that_arrives_line_by_line_is_skipped_too():
    run("track ohm.toml --save s.json", stdin=text(LINES[:50]))
    ingestion = Ingestion(bl.load("s.json"), {})
    assert sum(map(len, LivePipe(ingestion, io.StringIO(text(LINES[40:]))).take())) == 30
    bl.save(ingestion.posterior, "s.json")
    assert_holds(LINES)
    with pytest.raises(bl.DataError, match="equal by chance"):
        list(LivePipe(ingestion, io.StringIO(text(LINES[-1:], ["0.5,2.5\n"]))).take())


@pytest.mark.parametrize(
    "command", ["track ohm.toml", "track ohm.toml ohm.csv", "fit ohm.toml ohm.csv", "merge other.json"]
)
def test_nothing_replaces_the_fit_of_a_stream_unless_told_to(command):
    run("fit ohm.toml ohm.csv --save other.json")
    run("track ohm.toml --save s.json", stdin=text(LINES))
    message = refusal(f"{command} --save s.json", stdin=HEADER)
    assert "bayeslsq track s.json --save s.json" in message and "--replace" in message
    assert_holds(LINES)
    run(f"{command} --save s.json --replace", stdin=HEADER)
    assert bl.load("s.json").n <= 5


def test_track_replaces_no_fit_with_one_of_fewer_rows():
    Path("all.csv").write_text(text(LINES))
    run("track ohm.toml all.csv --save s.json")
    run("track ohm.toml all.csv --save s.json")
    assert "--replace" in refusal("track ohm.toml --save s.json", stdin=HEADER)
    run("track ohm.toml ohm.csv --save s.json", status=2)
    assert_holds(LINES)


def test_no_command_writes_a_fit_while_a_stream_does():
    run("track ohm.toml --save s.json", stdin=text(LINES[:20]))
    Path("more.csv").write_text(text(LINES[40:]))
    job = start("track s.json --save s.json --json")
    print(text(LINES[20:40]), end="", file=job.stdin, flush=True)
    job.stdout.readline()
    for command in ("update s.json more.csv", "track s.json more.csv --save s.json"):
        assert "is saving a stream" in refusal(command)
    job.communicate()
    run("update s.json more.csv")
    assert_holds(LINES)


def test_a_save_from_python_during_a_stream_is_not_undone():
    run("track ohm.toml --save s.json", stdin=text(LINES[:20]))
    checkpoints = saving.Checkpoints(Ingestion(bl.load("s.json"), {}), "s.json")
    bl.save(bl.load("s.json").update({"I": 0.5, "V": 2.5}), "s.json")
    checkpoints.save()
    assert [bl.load(path).n for path in ("s.json", f"s-{os.getpid()}.json")] == [21, 20]


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("kind", ["totals", "marker"])
def test_a_refused_row_is_not_in_the_saved_fit(kind, at_once):
    totals = np.loadtxt(LINES, delimiter=",").sum(axis=0)
    content = text(LINES, [f"{totals[0]:.4f},{totals[1]:.4f}\n" if kind == "totals" else "0.5,-999\n"])
    if at_once:
        assert "line 82" in run("track ohm.toml --save s.json", status=2, stdin=content).stderr.lower()
    else:
        ingestion = Ingestion(bl.Model.from_file("ohm.toml").prior, {})
        with pytest.raises(bl.DataError, match="ine 82"):
            list(LivePipe(ingestion, io.StringIO(content)).take())
        bl.save(ingestion.posterior, "s.json")
    assert_holds(LINES)
    assert "Added 0 rows" in run("update s.json", stdin=text(LINES)).stderr


@pytest.mark.parametrize(
    "command", ["track ohm.toml --save new.json", "fit ohm.toml --save new.json", "update s.json"]
)
def test_a_folder_that_cannot_be_written_is_found_before_any_row_is_read(command, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(13, "Permission denied")

    run("fit ohm.toml ohm.csv --save s.json")
    monkeypatch.setattr(atomic, "open", refuse, raising=False)  # An administrator may write anywhere.
    assert "Permission denied" in refusal(command, stdin="not even a table")


@pytest.mark.parametrize(
    "model", ["ohm.toml", "'Voltage ~ Current'", "ohm.toml --dynamics 'Forgetting(0.95)'"]
)
@pytest.mark.parametrize("command", ["update s.json", "track s.json --save s.json"])
@pytest.mark.parametrize("piped", [False, True])
def test_a_reading_far_from_its_forecast_is_named_and_strict_keeps_the_old_fit(model, command, piped):
    run(f"fit {model} --save s.json", stdin=text(LINES[:40]))
    before, batch = Path("s.json").read_bytes(), text(LINES[40:43], ["0.7,0\n"], LINES[43:50])
    Path("new.csv").write_text(batch)
    command += "" if piped else " new.csv"
    assert "nothing was saved" in run(f"{command} --strict", status=1, stdin=batch).stderr
    assert Path("s.json").read_bytes() == before
    result = run(command, stdin=batch)
    assert ": line 5 (" in result.stderr and result.stderr.count("line ") == 1
    assert "error bars" not in result.stdout and bl.load("s.json").n == 51


def test_strict_passes_good_data_and_saves_nothing_after_a_failed_check():
    run("fit ohm.toml --strict --save s.json", stdin=text(LINES[:40]))
    run("update s.json --strict", stdin=text(LINES[40:60]))
    run("track s.json --strict --save s.json", stdin=text(LINES[60:]))
    assert_holds(LINES)
    for command in ("fit", "track"):
        result = run(
            f"{command} ohm.toml --noise-sd 0.08 --strict --save t.json", status=1, stdin=text(LINES)
        )
        assert "nothing was saved" in result.stderr and not Path("t.json").exists()


@pytest.mark.parametrize("noise_sd", [None, 0.3])
def test_chance_seldom_raises_the_alarm_and_outliers_do_not_hide_each_other(noise_sd):
    rng, model, alarms = np.random.default_rng(0), bl.Model("y ~ x", noise_sd=noise_sd), 0

    def batch(count):
        x = rng.normal(size=count)
        return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.3, count)})

    for _ in range(300):
        before, rows = model.fit(batch(15)), batch(30)
        alarms += surprises(before, before.update(rows), rows).any()
    assert alarms <= 4
    rows.loc[3:12, "y"] += 10
    assert np.flatnonzero(surprises(before, before.update(rows), rows)).tolist() == list(range(3, 13))


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("fit 'Voltage = R*Current + b' ohm.csv --noise-sd 0.15", ["R", "b"]),
        ("fit 'V = R*I' ohm.csv --column V=Voltage --column I=Current", ["R"]),
        ("fit 'log(Voltage) = log(a) + b*Current' -- ohm.csv", ["log(a)", "b"]),
        ("track 'Voltage = R*Current'", ["R"]),
    ],
)
def test_an_equation_with_no_prior_gets_the_whole_command_to_paste(command, keys):
    piped = Path("ohm.csv").read_text()
    (line,) = (line for line in refusal(command, stdin=piped).splitlines() if line.startswith("  bayeslsq "))
    assert [word[:-5] for word in shlex.split(line) if word.endswith("=flat")] == keys
    run(line.removeprefix("  bayeslsq "), stdin=piped)


def test_windows_leaves_patterns_to_the_command(monkeypatch):
    settings = {}
    monkeypatch.setattr(click.Group, "main", lambda self, **given: settings.update(given))
    main()
    assert settings == {"windows_expand_args": False}


def test_patterns_are_read_in_counting_order():
    for number in (2, 10):
        Path(f"part-{number}.csv").write_text(f"y\n{number}\n")
    assert run_json("fit 'y ~ 1' 'part-*.csv' --noise-sd 1 --dynamics 'Window(1)'")["parameters"][
        "Intercept"
    ]["mean"] == approx(10)


def test_redirected_output_is_utf_8_whatever_the_code_page():
    command = [
        sys.executable,
        "-m",
        "bayeslsq",
        "fit",
        "ohm.toml",
        "ohm.csv",
        "--unit",
        "R=Ω",
        "--format",
        "csv",
    ]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert ",Ω," in result.stdout.decode()
