"""Lines of a resistor's log, and the exact fit of any of them."""

import numpy as np
import pytest
from commands import enter_folder
from pytest import approx

import bayeslsq as bl
from bayeslsq.cli import saving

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
