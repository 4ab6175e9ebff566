"""What --save and --report may write over."""

from pathlib import Path

import pytest
from commands import refusal, run
from saved_resistor import folder as folder

import bayeslsq as bl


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
