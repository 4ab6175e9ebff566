"""Public data sets, against their published answers."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from known import line
from pytest import approx

import bayeslsq as bl

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


def nist_problem(reference, name):
    text = (reference / "nist_linear" / f"{name}.dat").read_text()
    certified = np.array(re.findall(r"^\s*B(\d+)\s+(\S+)\s+(\S+)\s*$", text, re.MULTILINE), dtype=float)
    y, *x = np.loadtxt(text.splitlines()[60:]).T
    X = np.column_stack([np.ones(len(y)), *x]) if len(x) > 1 else x[0][:, None] ** certified[:, 0]
    return bl.Model([f"B{power:.0f}" for power in certified[:, 0]]), X, y, certified[:, 1], certified[:, 2]


@pytest.mark.parametrize("name", NIST)
def test_nist_batch_keeps_13_digits(reference, name):
    model, X, y, estimates, errors = nist_problem(reference, name)
    post = model.fit(X, y)
    # Rounding Filip's design matrix to floats already costs it eight digits.
    assert post.mean.values == approx(estimates, rel=1e-7 if name == "Filip" else 1e-13, abs=0)
    assert post.summary()["scale"].values[:-1] == approx(errors, rel=1e-6, abs=0)


@pytest.mark.parametrize("name", NIST)
def test_nist_row_by_row_keeps_5_digits(reference, name):
    model, X, y, estimates, _ = nist_problem(reference, name)
    post = model.prior
    for row, reading in zip(X, y, strict=True):
        post = post.update(row, reading)
    assert post.mean.values == approx(estimates, rel=1e-5, abs=0)
    assert model.prior.track(X, y).mean.values[-1] == approx(estimates, rel=1e-5, abs=0)


def test_all_posteriordb_posteriors(reference):
    files = sorted((reference / "posteriordb" / "reference").glob("*.json"))
    assert len(files) == 33
    for file in files:
        answer = json.loads(file.read_text())
        data = pd.read_csv(reference / "posteriordb" / answer["design"])
        names, stated, sigma = list(data.columns[1:]), answer["prior_coefficients"], answer["prior_sigma"]
        moments = zip(names, stated.get("mean", ()), stated.get("sd", ()), strict=False)
        family = {"half-normal": bl.HalfNormal, "half-Cauchy": bl.HalfCauchy}.get(sigma["family"])
        priors = {name: bl.Normal(mean, sd=sd) for name, mean, sd in moments}
        post = bl.Model(names, priors, noise_sd=family(sigma["scale"]) if family else bl.Flat()).fit(data)
        for name, published in answer["parameters"].items():
            margin = 4 * published["published_mcse_mean"]
            assert post[name].mean() == approx(published["published_mean"], abs=margin), (file.name, name)
            assert post[name].std() == approx(published["sd"], rel=0.03), (file.name, name)


def assert_to_digits(value, published):
    decimals = len(repr(published).partition(".")[2])
    assert round(value, decimals) == published


@pytest.fixture
def answers(reference):
    return json.loads((reference / "metrology" / "answers.json").read_text())


def test_gum_thermometer(reference, answers):
    model = bl.Model("b_degC = y1 + y2*(t_degC - 20)", {"y1": bl.Flat(), "y2": bl.Flat()})
    post = model.fit(pd.read_csv(reference / "metrology" / "gum_h3.csv"))
    curve = post.predict({"t_degC": 30}).curve
    found = {"r": post.corr.loc["y1", "y2"], "dof": post["y1"].dof}
    found |= {"b_at_30": curve.loc[0], "u_b_at_30": curve.scale[0]}
    found |= {name: post[name].loc for name in model.names} | {f"u_{n}": post[n].scale for n in model.names}
    for name, value in found.items():
        assert_to_digits(value, answers["gum_h3"]["answers"][0][name])


@pytest.mark.parametrize("name", ["wls_equal", "wls_unequal", "unknown_scale", "correlated_y"])
def test_iso_28037(reference, answers, name):
    entry, folder = answers[f"iso28037_{name}"], reference / "metrology"
    data = pd.read_csv(folder / entry["data"])
    cov = np.loadtxt(folder / entry["Uy"], delimiter=",") if "Uy" in entry else None
    post = line(noise_sd="u_y" if "u_y" in data else None, noise_cov=cov).fit(data)
    a, b = post["a"], post["b"]
    found = {"a": a.loc, "b": b.loc, "u_a": a.scale, "u_b": b.scale}
    found["cov_ab"] = post.corr.loc["a", "b"] * a.scale * b.scale
    if name != "unknown_scale":
        found["chi2"] = post.chi_square.statistic
    for quantity, value in found.items():
        assert_to_digits(value, entry["answers"][0][quantity])
