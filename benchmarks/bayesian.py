"""Exact answers beside sampled ones, and the digits kept on NIST's sets."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import arviz
import numpy as np
import nutpie
import pymc as pm
import statsmodels.api as sm

import bayeslsq as bl
from benchmarks.harness import Case, best_time, duration
from benchmarks.problems import regression

REFERENCE = os.environ.get("BAYESLSQ_REFERENCE_DATA")
logging.getLogger("pymc").setLevel(logging.ERROR)


def cases() -> Iterator[Case]:
    if REFERENCE:
        yield from sblrc(Path(REFERENCE))
    names, X, y = regression(1000, 5)
    post = bl.Model(names).fit(X, y)
    draws = bl.to_arviz(post, (X, y), draws=4000)
    peers = {"ArviZ, 4,000 draws": lambda: arviz.loo(draws).elpd}
    yield Case("`loo`, 1,000 rows", lambda: bl.loo(post, (X, y)).elpd, peers, 100, tolerance=1e-3)


def sblrc(reference: Path) -> Iterator[Case]:
    table = np.loadtxt(reference / "posteriordb" / "design" / "sblrc-blr.csv", delimiter=",", skiprows=1)
    X, y = table[:, 1:].copy(), table[:, 0].copy()
    model = bl.Model(list("abcde"), bl.Normal(0, sd=10), noise_sd=bl.HalfNormal(10))
    with pm.Model() as twin:
        pm.Normal("y", X @ pm.Normal("beta", 0, 10, shape=5), pm.HalfNormal("sigma", 10), observed=y)

    def ours() -> Any:
        post = model.fit(X, y)
        return (post.mean, post.sd)[0]

    def moments(trace: Any) -> Any:
        draws = trace.posterior["beta"].to_numpy()
        return (draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)))[0]

    def sampled(sampler: str) -> Any:
        return moments(pm.sample(model=twin, nuts_sampler=sampler, progressbar=False, random_seed=0))

    peers = {"`pm.sample`, nutpie": lambda: sampled("nutpie"), "`pm.sample`": lambda: sampled("pymc")}
    yield Case("mean and sd of posteriordb's sblrc", ours, peers, 1000, tolerance=1e-3)
    compiled = nutpie.compile_pymc_model(twin)
    peers = {"nutpie": lambda: moments(nutpie.sample(compiled, progress_bar=False, seed=0))}
    yield Case("the same, with the peer's model already compiled", ours, peers, tolerance=1e-3)


def figures() -> Iterator[str]:
    times = []
    for rows in (10_000, 100_000, 1_000_000):
        names, X, y = regression(rows, 5)
        post = bl.Model(names).fit(X, y)
        times.append(f"{duration(best_time(lambda: bl.loo(post, (X, y))))} on {rows:,} rows")  # noqa: B023
    yield f"`loo` takes {', '.join(times)}.\n"
    if REFERENCE:
        yield "| NIST set | bayeslsq, batch | bayeslsq, row by row | statsmodels |\n|---|---|---|---|"
        yield from map(nist_digits, sorted(Path(REFERENCE, "nist_linear").glob("*.dat")))


def nist_digits(path: Path) -> str:
    """Return the correct digits of the worst coefficient."""
    text = path.read_text()
    powers, certified = np.array(re.findall(r"^\s*B(\d+)\s+(\S+)", text, re.MULTILINE), dtype=float).T
    y, *x = np.loadtxt(text.splitlines()[60:]).T
    X = np.column_stack([np.ones(len(y)), *x]) if len(x) > 1 else x[0][:, None] ** powers
    model = bl.Model([f"B{power:.0f}" for power in powers])
    fits = model.fit(X, y).mean, model.prior.track(X, y).mean.iloc[-1], sm.OLS(y, X).fit().params
    digits = (-np.log10(np.clip(np.abs(fit / certified - 1).max(), 1e-15, 1)) + 0.0 for fit in fits)
    return f"| {path.stem} | {' | '.join(f'{value:.1f}' for value in digits)} |"
