"""What a shell makes of the commands: words to paste, patterns and redirected output."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from commands import refusal, run, run_json
from pytest import approx
from resistor_stream import folder as folder

from bayeslsq.cli import main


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
