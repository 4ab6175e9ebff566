"""`track` answers a pipe row by row, and keeps its rows however it ends."""

import signal
import time
from pathlib import Path

import pytest
from commands import start, strict
from pytest import approx
from saved_resistor import HEADER, resistance
from saved_resistor import folder as folder

import bayeslsq as bl
from bayeslsq.cli import saving
from bayeslsq.files.ingestion import Ingestion
from bayeslsq.overlap.ledger import AlreadyHeld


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


@pytest.mark.parametrize("bad", ["0.5,", "0.5,inf"])
def test_the_rows_that_arrive_with_a_bad_one_are_kept(bad):
    job = start("track ohm.toml --json --save live.json")
    printed, message = job.communicate(HEADER + "0.2,1.23\n0.3,1.38\n0.4,2.06\n" + bad + "\n0.6,3.17\n", 60)
    assert (job.returncode, len(printed.splitlines())) == (2, 3)
    assert "line 5" in message.lower()
    assert bl.load("live.json")["R"].mean() == approx(4.452661064426)


def test_a_quiet_stream_is_saved_and_a_replayed_one_is_undone(monkeypatch):
    monkeypatch.setattr(saving, "_SECONDS_BETWEEN_SAVES", 0.01)
    ingestion = Ingestion(bl.load("fit.json"), {})
    with pytest.raises(AlreadyHeld), saving.Checkpoints(ingestion, "live.json").running():
        ingestion.posterior = ingestion.posterior.update({"I": 0.2, "V": 1.23})
        deadline = time.monotonic() + 60
        while not Path("live.json").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert bl.load("live.json").n == 3
        raise AlreadyHeld
    assert bl.load("live.json").n == 2
