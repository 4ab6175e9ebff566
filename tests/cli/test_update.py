"""`update` and `merge` lose no row, and count none twice."""

from pathlib import Path

import pytest
from commands import refusal, run, run_json, start
from filelock import FileLock
from known import ROOT
from pytest import approx
from saved_resistor import HEADER, resistance
from saved_resistor import folder as folder

import bayeslsq as bl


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
