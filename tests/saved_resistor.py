"""A folder with two files of readings of the resistor, and a saved fit of the first."""

from pathlib import Path

import pytest
from commands import enter_folder, run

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
