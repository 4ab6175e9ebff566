"""Formulas, many groups, Dask, and memory over a long run of chunks."""

import multiprocessing
import re
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import bayeslsq as bl
from benchmarks.harness import Case, duration

GROUPS, GROUP_ROWS = 50_000, 20
FORMULA_ROWS = (50, 10_000, 1_000_000)
DASK_ROWS, CHUNK_ROWS, LONGEST_RUN = 10_000_000, 1_000_000, 100_000_000
WIDTH = 10

# The peers are imported where they are used, so that they take no part in the memory of a run of chunks.


def cases() -> Iterator[Case]:
    yield from map(formula, FORMULA_ROWS)
    yield from map(groups, (False, True))
    yield on_dask()


def figures() -> Iterator[str]:
    for rows in (LONGEST_RUN // 10, LONGEST_RUN):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, megabytes = fresh.submit(run_of_chunks, rows, CHUNK_ROWS).result()
        yield (
            f"{rows:,} rows of {WIDTH} columns in chunks of {CHUNK_ROWS:,}: {duration(seconds)} of fitting, "
            f"and {megabytes:.0f} MB at the peak for the whole process."
        )


def formula(rows: int) -> Case:
    import pandas as pd
    import statsmodels.formula.api as smf

    from bayeslsq.design.formula.statement import parse_formula

    rng, text = np.random.default_rng(0), "y ~ x*C(site) + np.log(z)"
    x, z, site = rng.normal(size=rows), rng.uniform(1, 9, rows), rng.choice(list("abcd"), rows)
    data = pd.DataFrame({"x": x, "z": z, "site": site, "y": x + np.log(z) + rng.normal(size=rows)})

    def ours() -> Any:
        parse_formula.cache_clear()  # The peer parses every time too.
        post = bl.Model(text).fit(data)
        return np.sort((post.mean, post.sd)[0])

    def with_statsmodels() -> Any:
        result = smf.ols(text, data).fit()
        return np.sort((result.params, result.bse)[0])

    return Case(f"formula, {rows:,} rows, 9 coefficients", ours, {"statsmodels": with_statsmodels})


def groups(shuffled: bool) -> Case:
    import polars as pl
    import polars_ds

    from benchmarks.problems import polars_frame, regression

    names, X, y = regression(GROUPS * GROUP_ROWS, 3)
    keys = np.arange(GROUPS).repeat(GROUP_ROWS)
    frame = polars_frame(names, X, y).with_columns(
        key=np.random.default_rng(0).permutation(keys) if shuffled else keys
    )
    model = bl.Model("y ~ 0 + " + " + ".join(names))

    def ours() -> Any:
        fits = bl.fit_groups(model, frame, by="key")
        return (fits.mean, fits.sd)[0].loc[0]

    def with_polars_ds() -> Any:
        fits = frame.group_by("key").agg(polars_ds.lin_reg(*names, target="y"))
        return fits.filter(pl.col("key") == 0).item(0, 1)

    work = f"{GROUPS:,} {'shuffled' if shuffled else 'sorted'} groups of {GROUP_ROWS} rows, 3 coefficients"
    return Case(work, ours, {"polars-ds, no sds": with_polars_ds}, target=20)


def on_dask() -> Case:
    import dask.array as da

    from benchmarks.problems import regression

    names, X, y = regression(DASK_ROWS, WIDTH)
    design, target = (da.from_array(array, (CHUNK_ROWS, *array.shape[1:])).persist() for array in (X, y))
    model = bl.Model(names)
    peers = {"dask lstsq": lambda: da.linalg.lstsq(design, target)[0].compute()}
    return Case(f"Dask array, {DASK_ROWS:,} × {WIDTH}", lambda: model.fit(design, target).mean, peers)


def run_of_chunks(rows: int, chunk_rows: int) -> tuple[float, float]:
    """Return the seconds spent other than in making the chunks, and the process's peak memory in MB."""
    rng, truth, making = np.random.default_rng(0), np.arange(WIDTH), []

    def chunks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for _ in range(rows // chunk_rows):
            start = time.perf_counter()
            X = rng.random((chunk_rows, WIDTH))
            y = X @ truth + rng.normal(size=chunk_rows)
            making.append(time.perf_counter() - start)
            yield X, y

    model = bl.Model([f"x{j}" for j in range(WIDTH)])
    model.fit(next(chunks()))  # This loads the compiled kernel.
    making.clear()
    start = time.perf_counter()
    post = model.fit(chunks())
    seconds = time.perf_counter() - start - sum(making)
    assert post.n == rows and (abs(post.mean - truth) < 5 * post.sd).all()
    # getrusage would report the parent's peak, which a child inherits.
    return seconds, int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
