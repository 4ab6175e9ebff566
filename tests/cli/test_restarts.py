"""A service that saves a stream loses no row when it restarts, or meets another writer."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from commands import refusal, run, start
from resistor_stream import HEADER, LINES, assert_holds, text
from resistor_stream import folder as folder

import bayeslsq as bl
from bayeslsq.cli import saving
from bayeslsq.files import atomic
from bayeslsq.files.ingestion import Ingestion
from bayeslsq.files.live import LivePipe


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
