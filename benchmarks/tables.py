"""Whole processes that read a CSV file and fit it."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Case

ROWS = 5_000_000
ROOT = Path(__file__).parent.parent
OHM_DATA = ROOT / "examples" / "data" / "ohm.csv"
PEER = """
import sys, pandas as pd, statsmodels.api as sm
table = pd.read_csv(sys.argv[1])
result = sm.OLS(table.pop(table.columns[-1]), sm.add_constant(table)).fit()
result.conf_int()
print(result.params.tolist())
"""


def output_of(*arguments: str) -> str:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout


def ours(path: Path, inputs: list[str]) -> list[float]:
    result = json.loads(output_of("-m", "bayeslsq", "fit", f"y ~ {' + '.join(inputs)}", str(path), "--json"))
    return [result["parameters"][name]["mean"] for name in ("Intercept", *inputs)]


def resistor() -> list[float]:
    """Return the fit with priors, which lies within 0.2 % of the peer's plain one."""
    result = json.loads(
        output_of("-m", "bayeslsq", "fit", str(ROOT / "models" / "ohm.toml"), str(OHM_DATA), "--json")
    )
    return [result["parameters"][name]["mean"] for name in ("b", "R")]


def theirs(path: Path) -> list[float]:
    return json.loads(output_of("-c", PEER, str(path)))


def cases() -> Iterator[Case]:
    yield Case(
        "`bayeslsq fit` of the resistor",
        resistor,
        {"a statsmodels script": partial(theirs, OHM_DATA)},
        tolerance=0.002,
        in_process=False,
    )
    rng = np.random.default_rng(0)
    for width, decimals in ((1, 15), (5, 4)):
        inputs = {f"x{place}": rng.normal(size=ROWS).round(decimals) for place in range(width)}
        y = (1 + sum(inputs.values()) + rng.normal(size=ROWS)).round(decimals)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "readings.csv"
            pyarrow.csv.write_csv(pa.table(inputs | {"y": y}), path)
            yield Case(
                f"`bayeslsq fit`, CSV of {ROWS:,} rows x {width + 1}, {decimals} decimals",
                partial(ours, path, list(inputs)),
                {"pandas + statsmodels": partial(theirs, path)},
                in_process=False,
            )
