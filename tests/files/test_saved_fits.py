"""A saved fit reopens as it was, in this release and later ones, or says why it cannot."""

import json
import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from known import LINE, OHM, RESISTOR, ROOT, line
from problems import COMBINATIONS, make_data, make_model
from pytest import approx
from saved_fit_kinds import EARLIER, KINDS, LATER, absorbed, basis, basis_for, rewrite

import bayeslsq as bl
from bayeslsq.internals import likelihood_of

KEPT = ROOT / "tests/data/saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def reopened(post, path, **options):
    bl.save(post, path)
    return bl.load(path, **options)


def assert_identical(first, second):
    assert repr(first.model) == repr(second.model)
    np.testing.assert_equal(vars(likelihood_of(first)), vars(likelihood_of(second)))
    np.testing.assert_array_equal(first.mean, second.mean)
    np.testing.assert_array_equal(first.cov, second.cov)


@pytest.mark.parametrize("combination", COMBINATIONS, ids="/".join)
def test_saving_and_going_on_equals_never_stopping(combination, path):
    seed = COMBINATIONS.index(combination)
    data, cut = make_data(30, seed), seed % 29
    unbroken = resumed = make_model(*combination).prior
    for rows in (data[:cut], data[cut : cut + 1], data[cut + 1 :]):
        unbroken, resumed = unbroken.update(rows), reopened(resumed, path).update(rows)
    assert_identical(unbroken, reopened(resumed, path))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_reopens_before_and_after_data(kind, path):
    unbroken = resumed = KINDS[kind].prior
    for rows in (EARLIER, LATER):
        unbroken = absorbed(unbroken, rows)
        resumed = absorbed(reopened(resumed, path, **basis_for(kind)), rows)
        assert_identical(unbroken, reopened(resumed, path, **basis_for(kind)))


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_the_first_release_open_and_go_on(kind):
    expected = json.loads((KEPT / "expected.json").read_bytes())[kind]
    post = bl.load(KEPT / f"{kind}.json", **basis_for(kind))
    for stage, found in (("as_saved", post), ("after_later_rows", absorbed(post, LATER))):
        assert found.n == expected[stage]["n"]
        assert found.mean.to_dict() == approx(expected[stage]["mean"], rel=1e-7)
        assert found.sd.to_dict() == approx(expected[stage]["sd"], rel=1e-7)


def test_refined_coefficients_are_kept(path):
    post = KINDS["refined"].fit(EARLIER)
    assert likelihood_of(post).pooled.refined is not None
    assert reopened(post, path).mean.equals(post.mean)


def test_clocks_keep_their_nanoseconds(path):
    span = pd.Timedelta(123_456_789_012_345_679, "ns")
    for dynamics in (bl.Window(span, time="t"), bl.Forgetting(half_life=span, time="t")):
        post = reopened(line(dynamics=dynamics).fit(EARLIER), path)
        assert post.model.dynamics == dynamics
        with pytest.raises(bl.DataError, match="goes back"):
            post.update(EARLIER[-1:].assign(t=EARLIER.t.iloc[-1] - pd.Timedelta(1, "ns")))


def test_units_learnt_from_a_file_still_guard_the_fit(path):
    amps, milliamps = pd.DataFrame(RESISTOR), pd.DataFrame(RESISTOR)
    amps.attrs["units"], milliamps.attrs["units"] = {"I": "A"}, {"I": "mA"}
    with pytest.raises(bl.DataError, match=r"'mA'.*'A'"):
        reopened(OHM.fit(amps), path).update(milliamps)


def test_a_formula_that_has_only_dropped_rows_keeps_their_count(path):
    post = bl.Model("y ~ center(x)", missing="drop").fit({"x": [1.0], "y": [np.nan]})
    assert reopened(post, path).update(LINE).dropped == 1


def test_numpy_values_in_a_model_are_saved(path):
    model = bl.Model("y ~ x + k", levels={"k": np.array([2, 1])}, noise_sd=np.float32(0.5))
    assert reopened(model.fit(EARLIER), path).mean.equals(model.fit(EARLIER).mean)
    model = bl.Model(np.array(["x", "s"]))
    assert reopened(model.fit(EARLIER), path).mean.equals(model.fit(EARLIER).mean)


def test_a_loaded_fit_merges_with_a_fresh_one(path):
    for model in (KINDS["declared_levels"], KINDS["half_normal"], KINDS["flat_sigma"]):
        merged = bl.merge(reopened(model.fit(EARLIER), path), model.fit(LATER))
        assert list(merged.mean) == approx(list(model.fit(EARLIER).update(LATER).mean), rel=1e-10)


def test_the_file_is_strict_json_with_the_documented_triangle(path):
    bl.save(line().fit(LINE), path)
    rows = json.loads(path.read_bytes(), parse_constant=pytest.fail)["state"]["triangle"]
    triangle = np.array([[0.0] * at + row for at, row in enumerate(rows)])
    assert np.linalg.solve(triangle[:2, :2], triangle[:2, 2]) == approx([0.05, 1.99])
    assert triangle[2, 2] ** 2 == approx(0.107)


def test_a_basis_must_be_given_again_and_only_then(path):
    with pytest.raises(bl.ModelError, match=r"'basis'.*basis=\.\.\."):
        reopened(KINDS["basis"].fit(EARLIER), path)
    with pytest.raises(bl.ModelError, match="Leave `basis` out"):
        reopened(OHM.prior, path, basis=basis)


def test_a_file_cut_short_anywhere_is_refused(path):
    bl.save(OHM.fit(RESISTOR), path)
    whole = path.read_bytes().rstrip()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(bl.FileError, match="cut short"):
            bl.load(path)


def test_one_changed_digit_is_refused_but_new_spacing_is_not(path):
    bl.save(OHM.fit(RESISTOR), path)
    text = path.read_text()
    for spelling in (text.replace("\n", "\r\n"), json.dumps(json.loads(text))):
        path.write_text(spelling)
        assert bl.load(path).mean.equals(OHM.fit(RESISTOR).mean)
    path.write_text(text.replace("0.15", "0.16"))
    with pytest.raises(bl.FileError, match=r"damaged.*checksum"):
        bl.load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "bayeslsq fit", "version": 3, "novel": 1}', "version 3 .* Upgrade"),
        ('{"n": 5}', "not a saved fit"),
        ("[]", "not a saved fit"),
        ("x,y\n1,2\n", "not a saved fit"),
        ("[" * 100_000, "not a saved fit"),
    ],
    ids=["newer", "other JSON", "a list", "CSV", "deep"],
)
def test_other_files_are_told_apart(path, text, message):
    path.write_text(text)
    with pytest.raises(bl.FileError, match=message):
        bl.load(path)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("equation", lambda fit: fit["state"]["triangle"].pop()),
        ("equation", lambda fit: fit["state"].update(rows=-1)),
        ("equation", lambda fit: fit.update(version=0)),
        ("design_matrix", lambda fit: fit["coefficients"].reverse()),
        ("forgetting", lambda fit: fit["state"].pop("forgetting")),
        ("forgetting", lambda fit: fit["state"]["forgetting"]["freshness"].pop()),
        ("window", lambda fit: fit["state"]["window"]["multipliers"].pop()),
        ("window", lambda fit: fit["state"]["window"]["design"][3].pop()),
        ("window_by_date", lambda fit: fit["state"]["window"]["times"].reverse()),
        ("formula", lambda fit: fit.pop("encoding")),
    ],
)
def test_parts_that_do_not_suit_each_other_are_refused(path, kind, change):
    path.write_bytes((KEPT / f"{kind}.json").read_bytes())
    rewrite(path, change)
    with pytest.raises(bl.FileError, match="damaged"):
        bl.load(path)


@pytest.mark.parametrize(
    ("kind", "key", "sign"), [("equation", "equation", "="), ("formula", "formula", "~")]
)
def test_loading_runs_no_code(path, kind, key, sign):
    witness = path.with_name("witness")
    path.write_bytes((KEPT / f"{kind}.json").read_bytes())
    rewrite(path, lambda fit: fit["model"].update({key: f"y {sign} open({str(witness)!r}, 'w')"}))
    with pytest.raises(bl.FileError):
        bl.load(path)
    assert not witness.exists()


def test_a_process_killed_while_saving_leaves_the_old_file_whole(path):
    bl.save(line().fit(LINE), path)
    old = path.read_bytes()
    # The system kills the process at the moment that a file it writes passes 200 bytes.
    script = (
        "import resource, signal, sys, bayeslsq as bl\n"
        "post = bl.load(sys.argv[1]).update({'x': [6, 7], 'y': [12, 14]})\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))\n"
        "bl.save(post, sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGXFSZ
    assert [draft.stat().st_size for draft in path.parent.glob(".*.tmp")] == [200]
    assert path.read_bytes() == old


def test_saving_keeps_permissions_and_links(path):
    link = path.with_name("link.json")
    link.symlink_to(path)
    earlier = os.umask(0o027)
    try:
        bl.save(OHM.prior, link)
    finally:
        os.umask(earlier)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    for mode in (0o600, 0o664):
        path.chmod(mode)
        bl.save(OHM.fit(RESISTOR), link)
        assert stat.S_IMODE(path.stat().st_mode) == mode
    assert link.is_symlink() and bl.load(path).n == 5
    assert sorted(path.parent.iterdir()) == [path, link]


def test_a_path_that_cannot_be_written_is_named_and_left_alone(path):
    os.mkfifo(path)
    for target in (path, path.parent, path.with_name("absent") / "fit.json"):
        with pytest.raises(bl.FileError, match="Cannot write"):
            bl.save(OHM.prior, target)
    assert path.is_fifo()
    with pytest.raises(bl.BayesLsqError, match="takes a Posterior first"):
        bl.save(OHM, path)


@pytest.mark.parametrize("use", [bl.load, bl.Model.from_file, lambda path: bl.save(OHM.prior, path)])
def test_what_is_no_path_is_refused(use):
    with pytest.raises(bl.FileError, match="path of a file, not a Model"):
        use(OHM)
