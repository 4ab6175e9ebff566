"""What a scheduled job or a long stream needs: no row lost or counted twice, and quiet exits."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from commands import enter_folder, refusal, run, run_json, start, strict
from filelock import FileLock
from known import ROOT
from pytest import approx

import bayeslsq as bl
from bayeslsq.cli import keeping, output
from bayeslsq.files.intake import Intake
from bayeslsq.overlap.ledger import AlreadyHeld

HEADER = "Current (A),Voltage (V)\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter_folder(tmp_path, monkeypatch)
    Path("early.csv").write_text(HEADER + "0.2,1.23\n0.3,1.38\n")
    Path("late.csv").write_text(HEADER + "0.4,2.06\n0.5,2.47\n0.6,3.17\n")
    run("fit ohm.toml early.csv --save fit.json")
    return tmp_path


def resistance(result):
    return result["parameters"]["R"]["mean"]


def test_update_and_merge_equal_one_fit_of_all_the_rows():
    run("fit ohm.toml late.csv --save late.json")
    run("merge fit.json late.json --save both.json")
    for result in (
        run_json("show both.json"),
        run_json("update fit.json late.csv"),
        run_json("show fit.json"),
    ):
        assert (result["n"], resistance(result)) == (5, approx(4.976925034353, rel=1e-10))
    assert run_json("update both.json late.csv")["n"] == 5
    assert "both hold the rows of late.csv" in refusal("merge fit.json late.json")
    assert run_json("merge fit.json late.json --force")["n"] == 8


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0.2,1.23\n0.3,1.38\n",
        "Voltage (V);Current (A)\r\n1,230;0,20\r\n1,38;0,3\r\n",
        HEADER + "0.3,1.38\n0.2,1.23\n",
        HEADER + "0.2,1.23\n0.3,1.38\n0.4,2.06\n",
    ],
    ids=["renamed", "saved again", "sorted", "grown"],
)
def test_a_few_rows_that_may_be_in_the_fit_are_refused_unless_the_user_insists(text):
    Path("again.csv").write_text(text)
    assert "early.csv" in refusal("update fit.json again.csv")
    assert "--force" in refusal("update fit.json", stdin=text)
    assert "--force" in refusal("track fit.json again.csv")
    assert run_json("update fit.json again.csv --force")["n"] == 1 + len(text.splitlines())


def test_other_rows_of_the_same_values_are_not_mistaken():
    Path("swapped.csv").write_text(HEADER + "0.2,1.38\n0.3,1.23\n")
    assert run_json("update fit.json swapped.csv")["n"] == 4


def test_fingerprints_of_the_first_release_still_hold():
    Path("old.json").write_bytes((ROOT / "tests/data/saved/with_sources.json").read_bytes())
    Path("rows.csv").write_text(
        "t,site,y\n2025-03-14 09:00,north,1.5\n2025-03-14 09:05,south,\n2025-03-14 09:07,south,-2\n"
    )
    assert "Skipped 3 rows" in run("update old.json rows.csv").stderr
    with open("rows.csv", "a") as log:
        log.write("2025-03-14 09:09,north,1\n")
    Path("old.json").write_bytes((ROOT / "tests/data/saved/with_sources.json").read_bytes())
    assert "equal to the first 3 rows" in refusal("update old.json", stdin=Path("rows.csv").read_text())
    assert run_json("update old.json rows.csv")["n"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("late.csv bad.csv", "bad.csv"),
        ("late.csv copy.csv", "already holds"),
        ("milli.csv", "'mA'"),
        ("late.csv --derive 1/z", "'z'"),
        ("fit.json", "fit.json"),
    ],
)
def test_a_refused_update_changes_nothing(arguments, message):
    Path("bad.csv").write_text(HEADER + "0.7,3.5\n0.8,oops\n")
    Path("copy.csv").write_text(Path("late.csv").read_text())
    Path("milli.csv").write_text("Current (mA),Voltage (V)\n700,3.5\n")
    before = Path("fit.json").read_bytes()
    assert message in refusal(f"update fit.json {arguments}")
    assert Path("fit.json").read_bytes() == before


def test_two_updates_at_once_lose_no_rows():
    Path("more.csv").write_text(HEADER + "0.7,3.55\n")
    Path("link.json").symlink_to("fit.json")
    with FileLock("fit.json.lock"):  # Hold both back until each would have read the old fit.
        jobs = [start("update fit.json late.csv"), start("update link.json more.csv")]
        assert all("Waiting" in job.stderr.readline() for job in jobs)
    for job in jobs:
        job.communicate()
    assert [job.returncode for job in jobs] == [0, 0]
    assert bl.load("fit.json").n == 6


@pytest.mark.parametrize(
    "command",
    [
        "fit ohm.toml ohm.csv --save ohm.csv",
        "fit ohm.toml ohm.csv --save ohm.toml",
        "fit ohm.toml ohm.csv --report link.csv",
        "fit ohm.toml --save early.csv late.csv",
        "fit ohm.toml ohm.csv --report fit.json",
        "fit ohm.toml ohm.csv --save same --report same",
        "fit ohm.toml ohm.csv --save absent/fit.json",
        "track fit.json late.csv --save late.csv",
        "merge fit.json --save fit.json",
    ],
)
def test_no_command_overwrites_an_input_or_a_file_of_another_kind(folder, command):
    Path("link.csv").symlink_to("ohm.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "--" in refusal(command)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_saved_fit_and_a_report_can_be_written_again():
    Path("page.html").write_text("<!DOCTYPE html>")
    run("fit ohm.toml ohm.csv --save fit.json --report page.html")
    assert bl.load("fit.json").n == 5 and "4.98" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("interruption", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_a_live_pipe_is_answered_row_by_row_and_saved_when_stopped(interruption, status):
    # A test run in the background may ignore these signals, and would pass that on.
    earlier = signal.signal(interruption, signal.default_int_handler)
    job = start("track ohm.toml --json --save live.json")
    signal.signal(interruption, earlier)
    job.stdin.write(HEADER)
    for row, expected in (("0.2,1.23", 5.328755364807), ("0.3,1.38", 3.690700104493)):
        print(row, file=job.stdin, flush=True)
        assert resistance(strict(job.stdout.readline())) == approx(expected)
    job.send_signal(interruption)
    assert job.wait(60) == status
    assert job.communicate() == ("", "Saved the fit to live.json, as it was after 2 rows.\n")
    assert bl.load("live.json")["R"].mean() == approx(3.690700104493)


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    job = start("fit ohm.toml ohm.csv --save all.json", stdout=writer)
    os.close(writer)
    assert (job.communicate()[1], job.returncode) == ("", 141)
    assert bl.load("all.json").n == 5


def test_progress_is_drawn_only_in_a_terminal(monkeypatch):
    monkeypatch.setattr(output, "_QUIET_SECONDS", 0)
    assert run("update fit.json late.csv").stderr == "Added 3 rows to fit.json.\n"
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        with output.progress(["a.csv", "b.csv"]) as advance:
            advance("b.csv", 1200)
        drawn = os.read(screen, 1000).decode()
    os.close(screen)
    assert "[############." in drawn and "1,200 rows" in drawn


def test_a_plain_fit_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayeslsq", "fit", "ohm.toml", "ohm.csv"]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "koi8-r"}
    )
    assert r"4.98 \xb1 0.43" in result.stdout
    loaded = {text.rpartition("|")[2].strip() for text in result.stderr.splitlines()}
    assert "pandas" in loaded
    assert not loaded & {"arviz", "filelock", "formulaic", "matplotlib", "numba", "pymc", "scipy.stats"}


@pytest.mark.parametrize("bad", ["0.5,", "0.5,inf"])
def test_the_rows_that_arrive_with_a_bad_one_are_kept(bad):
    job = start("track ohm.toml --json --save live.json")
    printed, message = job.communicate(HEADER + "0.2,1.23\n0.3,1.38\n0.4,2.06\n" + bad + "\n0.6,3.17\n", 60)
    assert (job.returncode, len(printed.splitlines())) == (2, 3)
    assert "line 5" in message.lower()
    assert bl.load("live.json")["R"].mean() == approx(4.452661064426)


def test_a_quiet_stream_is_saved_and_a_replayed_one_is_undone(monkeypatch):
    monkeypatch.setattr(keeping, "_SECONDS_BETWEEN_SAVES", 0.01)
    intake = Intake(bl.load("fit.json"), {})
    with pytest.raises(AlreadyHeld), keeping.Keeper(intake, "live.json").running():
        intake.posterior = intake.posterior.update({"I": 0.2, "V": 1.23})
        deadline = time.monotonic() + 60
        while not Path("live.json").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert bl.load("live.json").n == 3
        raise AlreadyHeld
    assert bl.load("live.json").n == 2
