"""Logs that grow and exports that overlap: every reading counts, and counts once."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, run, run_json
from pytest import approx
from saved_fit_kinds import DATA, KINDS

import bayeslsq as bl
from bayeslsq.files.reading import stream
from bayeslsq.internals import fit_of

HEADER = "x,y\n"
MODEL = bl.Model("y ~ x")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("none.csv").write_text(HEADER)
    run("fit 'y ~ x' none.csv --save fit.json")


def readings(count, seed=0, coarse=False):
    """Return lines of x and y. Coarse ones take only a dozen different values."""
    rng = np.random.default_rng(seed)
    if coarse:
        return [f"{x},{2 * x + error}\n" for x, error in rng.integers(0, [4, 3], (count, 2))]
    return [f"{x:.3f},{2 * x + rng.normal(1, 0.3):.4f}\n" for x in rng.uniform(1, 20, count)]


def write(name, lines):
    Path(name).write_text(HEADER + "".join(lines))
    return name


def assert_fit_of(lines, post=None, weights=None):
    post = post or bl.load("fit.json")
    x, y = np.loadtxt(lines, delimiter=",").T
    assert post.n == len(lines)
    assert list(post.mean) == approx(np.polyfit(x, y, 1, w=weights)[::-1], rel=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_a_log_cut_at_random_bytes_ends_as_one_fit_of_the_whole(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    lines = readings([12, 40, 700, 90][seed % 4], seed, coarse=seed in (1, 6))
    text = (HEADER + "".join(lines)).replace("\n", "\r\n" if seed % 3 == 0 else "\n")
    content = (text.rstrip() if seed % 2 else text).encode("utf-16" if seed == 7 else "utf-8")
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1024)
    # Half of the cuts follow another closely, so that one line is met in several states.
    cuts = rng.integers(1, len(content), 10)
    for cut in [*np.sort(np.append(cuts, cuts + rng.integers(0, 4, 10))), len(content), len(content)]:
        Path("log.csv").write_bytes(content[:cut])
        run("update fit.json log.csv")
    assert_fit_of(lines)
    assert len(fit_of(bl.load("fit.json")).sources.tables) == 1


@pytest.mark.parametrize("command", ["update fit.json log.csv", "track fit.json log.csv --save fit.json"])
def test_every_state_of_a_line_is_taken_back_under_forgetting_too(command):
    run("fit 'log(y) ~ x' none.csv --dynamics 'Forgetting(0.9)' --save fit.json")
    lines = [*readings(6), "8.5,0.1802e2\n", "3.5,8.01\n"]
    text = HEADER + "".join(lines)
    for cut in range(len(text) - 24, len(text) + 1):
        Path("log.csv").write_text(text[:cut])
        run(command)
    logs = [f"{x},{np.log(y)}" for x, y in np.loadtxt(lines, delimiter=",")]
    assert_fit_of(logs, weights=0.9 ** (np.arange(8)[::-1] / 2))


@pytest.mark.parametrize("start", ["fit", "fit_files"])
def test_a_first_fit_may_meet_a_half_written_line(start):
    lines = [*readings(20), "8.5,18.02\n", "9,19.1\n"]
    write("log.csv", [*lines[:20], "8.5,1"])
    if start == "fit":
        run("fit 'y ~ x' log.csv --save fit.json")
    else:
        bl.save(pickle.loads(pickle.dumps(bl.fit_files(MODEL, "log.csv"))), "fit.json")
    run(f"update fit.json {write('log.csv', lines)}")
    assert_fit_of(lines)


def test_two_logs_can_each_have_a_half_written_line():
    logs = {"a.csv": readings(30, 1), "b.csv": readings(30, 2)}
    for length in (100, 104, 251, 333, 1000):
        for name, lines in logs.items():
            Path(name).write_text((HEADER + "".join(lines))[:length])
        run("update fit.json a.csv b.csv")
    assert_fit_of(logs["a.csv"] + logs["b.csv"])


def test_a_half_written_line_that_cannot_be_taken_back_is_refused():
    lines = readings(3)
    run(f"update fit.json {write('log.csv', [*lines, '8.5,1'])}")
    bl.save(bl.load("fit.json").update({"x": 1.0, "y": 3.0}), "fit.json")
    write("log.csv", [*lines, "8.5,18.02\n"])
    assert "fit all the data again" in refusal("update fit.json log.csv")


def test_a_file_that_is_written_anew_for_each_reading_loses_none():
    lines = ["1,2.1", "2,3.9", "3,6.2", "4,7.8"]
    for line in lines:
        run(f"update fit.json {write('new.csv', [line])}")
    assert_fit_of(lines)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("ending", ["\n", ""])
@pytest.mark.parametrize("at_top", [False, True])
def test_a_log_grows_at_its_end_or_at_its_top(at_top, ending, coarse):
    lines, had = readings(900, coarse=coarse), 0
    for count in (1, 2, 2, 30, 31, 700, 900):
        log = lines[:count][:: -1 if at_top else 1]
        write("log.csv", ["".join(log).rstrip() + ending])
        assert f"Added {count - had} row" in run("update fit.json log.csv").stderr
        had = count
    assert_fit_of(lines)


def test_equal_rows_in_a_log_are_all_readings():
    for count in (1, 2, 5, 5, 400):
        run(f"update fit.json {write('log.csv', ['1,20.1' + chr(10)] * count)}")
        assert bl.load("fit.json").n == count


OVERLAPS = {
    "start": ((0, 100), (0, 60)),
    "tail": ((0, 100), (40, 100)),
    "middle": ((0, 100), (25, 75)),
    "later": ((0, 100), (60, 160)),
    "earlier": ((60, 160), (0, 100)),
    "around": ((30, 70), (0, 100)),
    "by twelve rows": ((0, 100), (88, 200)),
    "long later": ((0, 3000), (1111, 5000)),
    "long earlier": ((1111, 5000), (0, 3000)),
    "long start": ((0, 3000), (0, 1501)),
    "long tail": ((0, 3000), (1234, 3000)),
    "long around": ((1000, 2001), (0, 3000)),
}


@pytest.mark.parametrize("coarse", [False, True], ids=["fine", "coarse"])
@pytest.mark.parametrize("kind", OVERLAPS)
def test_overlapping_exports_count_once_by_every_route(kind, coarse, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 4096)
    first, second = OVERLAPS[kind]
    lines, between = readings(max(first + second), coarse=coarse), readings(50, 1)
    names = [write("a.csv", lines[slice(*first)]), write("b.csv", lines[slice(*second)])]
    if not coarse or kind.startswith("long"):
        names.insert(1, write("other.csv", between))
        lines += between
    assert_fit_of(lines, bl.fit_files(MODEL, names))
    assert run_json(f"fit 'y ~ x' {' '.join(names)}")["n"] == len(lines)
    for name in names:
        run(f"update fit.json {name}")
        bl.save(bl.load("fit.json"), "fit.json")
    assert_fit_of(lines)
    parts = [bl.fit_files(MODEL, name) for name in names]
    with pytest.raises(bl.DataError, match=r"both hold.*force=True"):
        bl.merge(*parts)
    assert bl.merge(*parts, force=True).n == bl.fit_files(MODEL, names, force=True).n > len(lines)


def test_constants_are_learnt_from_each_row_once():
    lines = readings(160)
    post = bl.fit_files(bl.Model("y ~ center(x)"), [write("a.csv", lines[:100]), write("b.csv", lines[40:])])
    assert post.mean["Intercept"] == approx(np.loadtxt(lines, delimiter=",")[:, 1].mean(), rel=1e-12)


def test_a_month_after_its_days_and_a_sorted_copy_add_nothing():
    lines = readings(300)
    for day in range(10):
        run(f"update fit.json {write(f'day-{day}.csv', lines[30 * day : 30 * day + 30])}")
    for name in (write("month.csv", lines), "day-4.csv", write("sorted.csv", sorted(lines[:30]))):
        assert "Added 0 rows" in run(f"update fit.json {name}").stderr
    assert "Skipped 300 rows" in run("update fit.json", stdin=HEADER + "".join(lines)).stderr
    assert_fit_of(lines)


@pytest.mark.parametrize("length", [30, 60, 1000])
def test_separate_files_of_coarse_readings_are_never_skipped(length):
    lines = readings(40 * length, coarse=True)
    names = [write(f"part-{at}.csv", lines[at * length : (at + 1) * length]) for at in range(40)]
    assert_fit_of(lines, bl.fit_files(MODEL, names))


def test_a_steady_or_cyclic_reading_is_no_overlap():
    cycle, rest = readings(20), ["0,0\n"] * 50
    for first, second in ((cycle[5:] + cycle * 5, cycle * 7), (cycle + rest, rest + readings(9, 1))):
        assert_fit_of(first + second, bl.fit_files(MODEL, [write("a.csv", first), write("b.csv", second)]))


def test_one_shared_row_is_too_little_to_tell():
    lines = readings(100)
    run(f"update fit.json {write('a.csv', lines[:50])}")
    message = refusal(f"update fit.json {write('b.csv', lines[49:])}")
    assert "the first row of b.csv" in message and "equal by chance" in message and "=True" not in message
    assert run_json("update fit.json b.csv --force")["n"] == 101


@pytest.mark.parametrize("count", [8, 100, 2000])
@pytest.mark.parametrize("edit", [["5,11\n"], []], ids=["changed", "removed"])
def test_a_log_whose_old_rows_were_edited_is_refused(count, edit):
    lines = readings(count + 5)
    run(f"update fit.json {write('log.csv', lines[:count])}")
    write("log.csv", lines[: count // 2] + edit + lines[count // 2 + 1 :])
    assert "changed, added or removed" in refusal("update fit.json log.csv")


def test_sources_outlive_every_step_in_python():
    lines, row = readings(50), {"x": [1.0], "y": [3.0]}
    post = bl.fit_files(MODEL, write("a.csv", lines))
    post = post.update(row).update({"x": 1.0, "y": 3.0}).track(row).posterior.with_priors(noise_sd=None)
    post = pickle.loads(pickle.dumps(bl.merge(MODEL.fit(row), post)))
    bl.save(post, "fit.json")
    assert run_json("update fit.json a.csv")["n"] == 54


def test_what_is_kept_of_a_long_file_is_small():
    x = np.random.default_rng(0).normal(size=200_000)
    pd.DataFrame({"x": x, "y": x**2}).to_parquet("long.parquet")
    bl.save(bl.fit_files(MODEL, "long.parquet"), "fit.json")
    assert Path("fit.json").stat().st_size < 5000 + len(x) / 20


def test_an_open_file_that_overlaps_counts_once():
    lines = readings(150)
    files = [io.StringIO(HEADER + "".join(part)) for part in (lines[:100], lines[50:])]
    assert_fit_of(lines, bl.fit_files(MODEL, files))


MODELS = KINDS | {
    "sigma's prior, forgotten": bl.exponential(noise_sd=bl.HalfNormal(2), dynamics=bl.Forgetting(0.9)),
}


@pytest.mark.parametrize("kind", sorted(MODELS.keys() - {"basis", "noise_cov", "formula"}))
def test_every_kind_of_model_follows_a_log(kind):
    model = MODELS[kind]
    content = (
        DATA.assign(t=DATA.t.dt.floor("s"))[["site", "k", "sd", "s", "x", "t", "y"]]
        .to_csv(index=False)
        .encode()
    )
    bl.save(model.prior, "fit.json")
    for cut in (len(content) // 2, len(content) - 12, len(content) - 3, len(content) - 1):
        Path("log.csv").write_bytes(content[:cut])
        run("update fit.json log.csv")
    whole = model.fit(bl.read("log.csv", model))
    assert bl.load("fit.json").n == 24
    assert ((bl.load("fit.json").mean - whole.mean).abs() < 1e-6 * whole.sd).all()


def test_half_a_unit_is_not_learnt():
    for text in ("x,y\ns,m", "x,y\ns,mV\n1,2\n2,4.1\n3,6\n"):
        Path("log.csv").write_text(text)
        run("update fit.json log.csv")
    assert bl.load("fit.json").model.units["y"] == "mV"
