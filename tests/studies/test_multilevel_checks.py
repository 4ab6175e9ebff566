"""Group effects pass for no fault, and hide none."""

import numpy as np
import pandas as pd
import pytest

import bayeslsq as bl
from bayeslsq.studies.checks import Excerpt, excerpt
from bayeslsq.studies.surprises import surprises
from benchmarks import multilevel_checks as trials

MODEL = bl.Model("y ~ x + (1 | g)")


def table(seed=1, levels=20, size=10):
    rng = np.random.default_rng(seed)
    g, x = np.arange(levels).repeat(size), rng.normal(size=levels * size)
    return pd.DataFrame({"g": g, "x": x, "y": rng.normal(100 + x + rng.normal(0, 30, levels)[g])})


def failed(post, data=None):
    return {check.name: check for check in bl.describe(post, data).checks if not check.passed}


def test_sound_fits_seldom_warn():
    makers = (trials.grouped, trials.studies)
    assert sum(bool(one.warnings) for make in makers for one in trials.descriptions(make, 20)) <= 1


@pytest.mark.parametrize("fault", trials.FAULTS)
def test_gross_faults_are_caught(fault):
    make, names = trials.FAULTS[fault]
    assert all(trials.is_caught(one, names) for one in trials.descriptions(make, 3))


def test_an_outlier_far_smaller_than_the_effects_is_named_alone():
    data = table()
    assert not failed(MODEL.fit(data), data)
    data.loc[33, "y"] += 15
    assert failed(MODEL.fit(data), data)["outliers"].rows == ("row 34 (index 33)",)


@pytest.mark.parametrize("most_waiting", [500, 10_000_000])
def test_chunks_are_checked_as_they_are_absorbed(most_waiting, monkeypatch):
    monkeypatch.setattr(excerpt, "_MOST_WAITING", most_waiting)
    data = table().astype({"g": str}).replace({"g": {"19": "last"}})
    data.loc[133, "y"] += 15
    post, kept = MODEL.prior, Excerpt()
    for start in range(0, 200, 25):
        post = post.update(chunk := data[start : start + 25])
        kept.add(post, chunk)
    assert {name: check.rows for name, check in failed(post, kept).items()} == {
        "outliers": ("row 134 (index 133)",)
    }


def test_error_bars_are_tested_within_the_groups():
    data = table()
    design = np.column_stack([data.x, np.eye(20)[data.g]])
    squares = np.linalg.lstsq(design, data.y)[1].item()
    post = MODEL.replace(noise_sd=1.0).fit(data)
    (check,) = (one for one in bl.describe(post).checks if one.name == "error bars")
    assert f"within the groups is {np.sqrt(squares / 179):.4g} times" in check.message
    assert not failed(post) and "error bars" in failed(MODEL.replace(noise_sd=0.5).fit(data))


def test_a_meta_analysis_does_not_blame_its_error_bars():
    data = table(size=1).assign(u=1.0)
    result = bl.describe(bl.Model("y ~ 1 + (1 | g)", noise_sd="u").fit(data), data)
    assert not result.warnings and {"error bars", "spread"} <= result.not_checked.keys()
    assert "(1 | g)" in failed(bl.Model("y ~ 1", noise_sd="u").fit(data))["error bars"].message


@pytest.mark.parametrize(
    ("name", "sound", "wrong"),
    [
        ("Intercept", bl.Normal(90, sd=10), bl.Normal(0, sd=1)),
        ("sd(Intercept|g)", bl.HalfNormal(30), bl.HalfNormal(1)),
        ("x", bl.Uniform(0, 2), bl.Uniform(2, 3)),
    ],
)
def test_a_learnt_sd_does_not_hide_a_wrong_prior(name, sound, wrong):
    assert not failed(MODEL.replace(priors={name: sound}).fit(table()))
    assert f"put {name} at" in failed(MODEL.replace(priors={name: wrong}).fit(table()))["priors"].message


def test_new_rows_are_judged_with_their_groups_effects():
    data = table()
    is_new = (data.index % 10 == 9) | (data.g == 19)
    before, new = MODEL.fit(data[~is_new]), data[is_new].copy()
    assert not surprises(before, before.update(new), new).any()
    new.loc[39, "y"] += 15
    assert np.flatnonzero(surprises(before, before.update(new), new)).tolist() == [3]
    assert not surprises(MODEL.prior, before, data[~is_new]).any()
