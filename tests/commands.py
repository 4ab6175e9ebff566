"""Run the command line, in this process or as a process of its own."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner
from known import ROOT

from bayeslsq.cli import main


def run(command, status=0, stdin=None):
    """Run a command here. An error that the command line does not catch fails the test."""
    result = CliRunner().invoke(main, shlex.split(command), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_json(command, **options):
    return strict(run(f"{command} --json", **options).stdout)


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def refusal(command, **options):
    """Return the message of a command that must be refused, and print no result."""
    result = run(command, status=2, **options)
    assert not result.stdout
    return result.stderr


def start(command, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    return subprocess.Popen([sys.executable, "-m", "bayeslsq", *shlex.split(command)], text=True, **pipes)


def enter_folder(tmp_path, monkeypatch):
    """Work in a folder that holds each shipped model and its data."""
    for source in [*(ROOT / "models").iterdir(), *(ROOT / "examples/data").glob("*.csv")]:
        shutil.copy(source, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
