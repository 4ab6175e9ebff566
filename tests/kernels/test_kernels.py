"""Every route to a triangle gives the same one, and compiled code is there only when it is needed."""

import os
import shutil
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from known import ROOT
from pytest import approx
from threadpoolctl import threadpool_limits

import bayeslsq as bl
from bayeslsq.kernels.factor import triangularise


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("noise", [1.0, 1e-9])
@pytest.mark.parametrize(
    ("rows", "width"), [(3, 5), (50, 2), (9000, 7), (140_001, 3), (40_000, 24), (5000, 70)]
)
def test_triangle_equals_numpy_qr(rows, width, noise, weighted):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, width)) * np.geomspace(1e-6, 1e6, width)
    y = X @ np.geomspace(1e6, 1e-6, width) + noise * rng.normal(size=rows)
    multipliers = rng.uniform(0.5, 2, rows) if weighted else None
    expected = np.linalg.qr(np.column_stack([X, y]) * (multipliers[:, None] if weighted else 1), mode="r")
    norms = np.linalg.norm(expected, axis=0)
    for design in (X, np.asfortranarray(X)):
        found = triangularise(design, y, multipliers)[: len(expected)]
        assert np.abs(np.abs(found) - np.abs(expected)) / norms == approx(0, abs=1e-13)


def test_a_long_ill_conditioned_fit_is_refined():
    rng = np.random.default_rng(0)
    x, y = 1_700_000_000 + rng.integers(0, 600, 5000), rng.integers(0, 50, 5000)
    xs, ys = x.astype(object), y.astype(object)
    slope = Fraction(5000 * (xs @ ys) - xs.sum() * ys.sum(), 5000 * (xs @ xs) - xs.sum() ** 2)
    assert bl.polynomial(1).fit({"x": x, "y": y}).mean["c1"] == approx(float(slope), rel=1e-14, abs=0)


def run(code, folder, **environment):
    command = [sys.executable, "-c", f"import sys, bayeslsq as bl\n{code}"]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_small_fit_loads_no_compiler_and_no_sampler(tmp_path):
    code = """
data = {"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]}
for noise_sd in (1, None, bl.HalfNormal(1)):
    bl.polynomial(1, noise_sd=noise_sd).fit(data).summary()
bl.polynomial(5, priors=bl.Normal(0, sd=1), noise_sd=bl.HalfNormal(1)).fit(data).summary()
print(*{"numba", "pymc", "arviz", "matplotlib", "formulaic", "scipy.stats", "pandas"} & set(sys.modules))
"""
    assert run(code, tmp_path) == ["pandas"]


def test_compiled_code_is_cached_and_works_from_a_read_only_install(tmp_path):
    package = shutil.copytree(
        ROOT / "bayeslsq", tmp_path / "bayeslsq", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file where the folder should be stops even root from writing there.
    (package / "kernels" / "fast" / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    code = """
from bayeslsq.kernels import compiler
from bayeslsq.kernels.fast import single_row
post = bl.Model(["c"]).fit([1.0], [2.0]).update([1.0], 4.0)
print(post.mean.round(9).iloc[0], sum(compiler.compiled(single_row.step).stats.cache_hits.values()))
"""
    for home, hits in (("blocked", "0"), ("home", "0"), ("home", "1")):
        folder = str(tmp_path / home)
        assert run(code, tmp_path, HOME=folder, XDG_CACHE_HOME=folder, NUMBA_CACHE_DIR="") == ["3.0", hits]


@pytest.mark.parametrize("way", ["environment", "threadpoolctl"])
def test_a_limit_of_one_thread_starts_none(way, monkeypatch):
    X = np.random.default_rng(0).normal(size=(150_000, 3))
    prior = bl.Model(["a", "b"]).prior
    expected = prior.track(X[:, :2], X[:, 2]).mean
    monkeypatch.delattr("bayeslsq.kernels.threads.ThreadPoolExecutor")
    if way == "environment":
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1 if way == "threadpoolctl" else None):
        assert prior.track(X[:, :2], X[:, 2]).mean.equals(expected)
        assert prior.update(X[:, :2], X[:, 2]).mean.values == approx(expected.values[-1])
