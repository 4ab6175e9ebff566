"""Both versions of the saved format open with the meaning that they had."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import run
from known import ROOT
from pytest import approx
from saved_fit_kinds import EARLIER, KINDS, LATER, absorbed, basis, basis_for, rewrite

import bayeslsq as bl

KEPT = ROOT / "tests/data/saved"
EXPECTED = json.loads((KEPT / "expected.json").read_bytes())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", sorted(EXPECTED.keys() & KINDS.keys()))
@pytest.mark.parametrize("route", ["version 2", "version 1 saved again"])
def test_each_kind_gives_the_results_of_the_first_release(kind, route):
    path = KEPT / f"version_2/{kind}.json"
    if route != "version 2":
        bl.save(bl.load(KEPT / f"{kind}.json", **basis_for(kind)), path := "fit.json")
    post = bl.load(path, **basis_for(kind))
    for stage, found in (("as_saved", post), ("after_later_rows", absorbed(post, LATER))):
        assert found.mean.to_dict() == approx(EXPECTED[kind][stage]["mean"], rel=1e-7)
        assert found.sd.to_dict() == approx(EXPECTED[kind][stage]["sd"], rel=1e-7)


@pytest.mark.parametrize(
    ("kind", "as_saved", "after_later_rows"),
    [
        (
            "g_prior_on_all",
            [1.66060351663, 1.42997061704, 1.23449932373, 2.29647287906],
            [1.66427493465, 1.42183415528, 1.28505613833, 2.39055552187],
        ),
        ("heading_like_arithmetic", [3.07989465354, 1.35772597392], [2.74049676235, 1.50192259228]),
    ],
)
def test_a_model_of_version_1_keeps_a_meaning_that_its_words_have_lost(kind, as_saved, after_later_rows):
    later = LATER.assign(**{"sd/k": 2 * LATER.sd, "k*k": LATER.k + 3.0})
    bl.save(bl.load(KEPT / f"{kind}.json"), "fit.json")
    for post in (bl.load(KEPT / f"{kind}.json"), bl.load("fit.json")):
        assert list(post.mean) == approx(as_saved, rel=1e-9)
        assert list(post.update(later).mean) == approx(after_later_rows, rel=1e-9)


def test_the_sources_of_version_2_still_hold():
    x = np.arange(700)
    y = 2 * x + x * x % 17 / 8
    lines = [f"{one},{other}\n" for one, other in zip(x, y, strict=True)]
    shutil.copy(KEPT / "version_2/growing_log.json", "fit.json")  # Its log ended in the middle of row 650.
    for rows, added in ((lines[200:500], 0), (lines, 49)):
        Path("log.csv").write_text("x,y\n" + "".join(rows), newline="")
        assert f"Added {added} rows" in run("update fit.json log.csv").stderr
    assert list(bl.load("fit.json").mean) == approx(np.polyfit(x, y, 1)[::-1], rel=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        lambda fit: fit["sources"][0].update(rows=5),
        lambda fit: fit["sources"][0].pop("runs"),
        lambda fit: fit["undo"]["lines"][0].pop("state"),
        lambda fit: fit["undo"]["without"]["triangle"].pop(),
    ],
)
def test_sources_that_do_not_suit_the_fit_are_refused(change):
    rewrite(Path(shutil.copy(KEPT / "version_2/growing_log.json", "fit.json")), change)
    with pytest.raises(bl.FileError, match="damaged"):
        bl.load("fit.json")


@pytest.mark.parametrize(
    "other", [lambda x: [x, 1], lambda x: [1, x * x], lambda x: [1, 1.001 * x], lambda x: [1]]
)
@pytest.mark.parametrize("row_by_row", [False, True])
def test_another_basis_function_is_refused(other, row_by_row):
    x, y = [1.0, 2.0, 3.0, 4.0, 5.0], [2.1, 3.9, 6.2, 7.8, 10.1]
    post = bl.Model.from_basis(lambda x: [1, x], ["a", "b"]).prior
    for rows in zip(x, y, strict=True) if row_by_row else [(x, y)]:
        post = post.update(*rows)
    bl.save(post, "fit.json")
    bl.save(bl.load("fit.json", basis=lambda x: [1.0, x + 0.0]), "fit.json")
    with pytest.raises(bl.ModelError, match="another basis function"):
        bl.load("fit.json", basis=other)


def test_a_basis_of_version_1_is_checked_once_it_has_met_rows_again():
    bl.save(bl.load(KEPT / "basis.json", basis=basis).update(EARLIER), "fit.json")
    with pytest.raises(bl.ModelError, match="for 'w0'"):
        bl.load("fit.json", basis=lambda x: basis(x)[::-1])
