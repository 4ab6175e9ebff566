"""Models with hyperparameters, through saved fits, merges, files, Dask and the command line."""

import base64
import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import enter_folder, refusal, run, run_json
from known import ROOT
from pytest import approx
from saved_fit_kinds import EARLIER, HIERARCHICAL_KINDS, LATER, rewrite

import bayeslsq as bl

KEPT = ROOT / "tests/data/saved/version_2"
SCHOOLS = pd.read_csv(ROOT / "examples/data/multilevel.csv")
INTERCEPTS = bl.Model("score ~ hours + (1 | school)")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter_folder(tmp_path, monkeypatch)


def assert_same(found, expected, effects="school"):
    assert found.n == expected.n
    pairs = [(found.summary(), expected.summary())]
    pairs += [(found.group_effects(effects), expected.group_effects(effects))] if effects else []
    for one, other in pairs:
        assert list(one.index) == list(other.index)
        gaps = (one - other)[["median", "lower", "upper"]].div(other.upper - other.lower, axis=0)
        assert np.abs(gaps.to_numpy()).max() < 1e-6 + expected.numerical_error


@pytest.mark.parametrize("kind", HIERARCHICAL_KINDS)
def test_saved_fits_open_and_go_on(kind):
    model = HIERARCHICAL_KINDS[kind]
    post = model.fit(EARLIER)
    bl.save(post, "fit.json")
    assert bl.load("fit.json").summary().equals(post.summary())
    assert bl.load("fit.json").model.priors == model.priors
    kept, whole = bl.load(KEPT / f"{kind}.json"), post.model.fit(pd.concat([LATER, EARLIER]))
    effects = "site" if "| site" in repr(model) else None
    assert_same(kept, post, effects)
    assert_same(kept.update(LATER), whole, effects)
    assert_same(bl.merge(kept.model.fit(LATER), kept), whole, effects)


def test_a_fit_of_no_rows_or_one_group_is_saved_and_completed_later():
    for start in (INTERCEPTS.prior, INTERCEPTS.replace(levels={}).prior, INTERCEPTS.fit(SCHOOLS[:5])):
        bl.save(start, "fit.json")
        assert_same(bl.load("fit.json").update(SCHOOLS[start.n :]), INTERCEPTS.fit(SCHOOLS))


def test_many_groups_take_few_bytes_each():
    rng = np.random.default_rng(0)
    data = {"g": np.arange(200_000) // 2, "x": rng.normal(size=200_000), "y": rng.normal(size=200_000)}
    bl.save(bl.Model("y ~ x + (1 | g)").fit(data), "fit.json")
    assert Path("fit.json").stat().st_size < 70 * 100_000
    bl.save(bl.load("fit.json"), "again.json")
    assert Path("again.json").read_bytes() == Path("fit.json").read_bytes()


def array(key, kind, change):
    def changed(groups):
        values = np.frombuffer(base64.b64decode(groups[key]), kind).copy()
        groups[key] = base64.b64encode(np.asarray(change(values), kind).tobytes()).decode()

    return changed


@pytest.mark.parametrize(
    "change",
    [
        array("codes", "<u4", lambda codes: codes[:-1]),
        array("codes", "<u4", lambda codes: codes + 1),
        array("codes", "<u4", lambda codes: codes[::-1]),
        array("codes", "<u4", lambda codes: []),
        array("tops", "<f8", lambda tops: tops[:-1]),
        array("tops", "<f8", lambda tops: tops * np.nan),
        array("tops", "<f8", lambda tops: tops + 1),
        lambda groups: groups.update(tops="not base64!"),
        lambda groups: groups["levels"].pop(),
        lambda groups: groups["levels"][0].pop(),
        lambda groups: groups["levels"][0].reverse(),
        lambda groups: groups["within"][0].pop(),
        lambda groups: groups["moments"].pop(),
        lambda groups: groups["moments"][1].__setitem__(-1, -1.0),
        lambda groups: groups.clear(),
    ],
)
@pytest.mark.parametrize("kind", ["group_slopes", "crossed_groups"])
def test_damaged_groups_are_refused(change, kind):
    rewrite(Path(shutil.copy(KEPT / f"{kind}.json", "fit.json")), lambda fit: change(fit["state"]["groups"]))
    with pytest.raises(bl.FileError, match="damaged"):
        bl.load("fit.json")


@pytest.mark.parametrize(
    "change",
    [lambda fit: fit["state"].pop("groups"), lambda fit: fit["model"].update(formula="y ~ x", priors={})],
)
def test_groups_go_with_group_terms_and_only_with_those(change):
    rewrite(Path(shutil.copy(KEPT / "group_slopes.json", "fit.json")), change)
    with pytest.raises(bl.FileError, match="damaged"):
        bl.load("fit.json")


@pytest.mark.parametrize(
    "labels",
    [
        SCHOOLS.school,
        SCHOOLS.school.factorize()[0] * 7,
        SCHOOLS.school.replace({"Ash": "10", "Birch": "9", "Cedar": "007", "Elm": "1.10"}),
    ],
    ids=["words", "numbers", "numerals and then words"],
)
def test_every_route_gives_one_fit_although_groups_keep_appearing(labels):
    import dask.dataframe as dd

    data = SCHOOLS.assign(school=labels)
    model, parts = bl.Model("score ~ hours + (1 | school)"), [data[at : at + 13] for at in range(0, 100, 13)]
    for number, part in enumerate(parts):
        part.to_csv(f"part-{number}.csv", index=False)
        part.to_parquet(f"part-{number}.parquet")
        run(f"fit 'score ~ hours + (1 | school)' part-{number}.csv --save part-{number}.json")
    run("merge 'part-*.json' --save merged.json")
    run("update part-0.json 'part-*.csv'")
    whole = model.fit(data)
    for post in (
        model.fit(iter(parts[::-1])),
        model.fit(iter(data.to_dict("records"))),
        bl.merge(model.prior, *(pickle.loads(pickle.dumps(model.fit(part))) for part in parts)),
        bl.fit_files(model, "part-*.csv"),
        bl.fit_files(model, "part-*.parquet"),
        model.fit(dd.from_pandas(data, npartitions=9)),
        *map(bl.load, ("merged.json", "part-0.json")),
    ):
        assert_same(post, whole)


def test_files_and_partitions_learn_one_smooth_and_one_centre_for_slopes():
    import dask.dataframe as dd

    SCHOOLS[:40].to_csv("a.csv", index=False)
    SCHOOLS[40:].to_csv("b.csv", index=False)
    model = bl.Model("score ~ s(hours, k=5) + (0 + center(hours) | school)", noise_sd=6)
    for post in (bl.fit_files(model, ["a.csv", "b.csv"]), model.fit(dd.from_pandas(SCHOOLS, npartitions=3))):
        assert_same(post, model.fit(SCHOOLS))


@pytest.mark.parametrize(
    "other",
    [
        {"statement": "score ~ hours"},
        {"statement": "score ~ hours + (0 + hours | school)"},
        {"priors": {"sd(school)": bl.HalfNormal(1)}},
        {"priors": {"hours": bl.StudentT(0, scale=1, dof=3)}},
        {"priors": {"hours": bl.Uniform(0, 9)}},
        {"priors": bl.Normal(0, sd=bl.HalfNormal(9))},
        {"noise_sd": bl.Uniform(0, 9)},
    ],
)
def test_fits_of_other_terms_or_priors_do_not_merge(other):
    with pytest.raises(bl.ModelError, match="cannot be merged"):
        bl.merge(INTERCEPTS.fit(SCHOOLS[:50]), INTERCEPTS.replace(**other).fit(SCHOOLS[50:]))


def test_other_priors_need_no_rows():
    changes = {"priors": {"sd(school)": bl.Gamma(2, rate=1), "hours": bl.Normal(1, sd=1)}, "noise_sd": 4}
    post, expected = INTERCEPTS.fit(SCHOOLS), bl.Model("score ~ hours + (1 | school)", **changes).fit(SCHOOLS)
    assert_same(post.with_priors(**changes), expected)
    assert_same(post.model.replace(**changes).fit(SCHOOLS), expected)
    assert_same(expected.with_priors({}, noise_sd=None), post)


def test_a_half_written_label_leaves_no_group_behind():
    text = SCHOOLS[["score", "hours", "school"]].to_csv(index=False, lineterminator="\n")
    Path("log.csv").write_text(text[: text.index("Birch") + 2])
    run("fit 'score ~ hours + (1 | school)' log.csv --save fit.json")
    for end in (text.index("Hazel") + 3, text.index("Oak") - 3, text.index("Pine") + 4, len(text)):
        Path("log.csv").write_text(text[:end])
        run("update fit.json log.csv")
    assert_same(bl.load("fit.json"), INTERCEPTS.fit(SCHOOLS))


def test_a_model_file_and_options_state_the_same_priors():
    priors = {"Intercept": "Normal(50, sd=20)", "hours": "Normal(0, sd=5)", "sd(school)": "HalfNormal(10)"}
    priors |= {"sd(hours|school)": "HalfNormal(2)", "cor(Intercept,hours|school)": "LKJ(2)"}
    options = " ".join(f"--prior '{key}={prior}'" for key, prior in priors.items())
    found = run_json(
        f"fit 'score ~ hours + (1 + hours | school)' multilevel.csv {options} --noise-sd 'HalfNormal(10)'"
    )
    expected = bl.Model.from_file("multilevel.toml").fit(SCHOOLS).summary()["median"]
    assert {name: one["median"] for name, one in found["parameters"].items()} == approx(expected.to_dict())


@pytest.mark.parametrize(
    ("table", "option", "prior"),
    [
        ('kind = "uniform", lower = 0, upper = 90', "Uniform(0, 90)", bl.Uniform(0, 90)),
        ('kind = "log_uniform", lower = 1, upper = 90', "LogUniform(1, 90)", bl.LogUniform(1, 90)),
        ('kind = "gamma", shape = 2, rate = 0.1', "Gamma(2, rate=0.1)", bl.Gamma(2, rate=0.1)),
        (
            'kind = "student_t", center = 0, scale = 9, dof = 3',
            "StudentT(0, scale=9, dof=3)",
            bl.StudentT(0, scale=9, dof=3),
        ),
        (
            'mean = 0, sd = { kind = "half_normal", scale = 9 }',
            "Normal(0, sd=HalfNormal(9))",
            bl.Normal(0, sd=bl.HalfNormal(9)),
        ),
    ],
)
def test_each_prior_can_cover_several_names(table, option, prior):
    Path("m.toml").write_text(
        f'formula = "score ~ hours"\npriors.both = {{ names = ["Intercept", "hours"], {table} }}'
    )
    run(f"fit 'score ~ hours' multilevel.csv --prior 'Intercept,hours={option}' --noise-sd 8 --save fit.json")
    for model in (bl.Model.from_file("m.toml"), bl.load("fit.json").model):
        assert model.priors == {("Intercept", "hours"): prior}


@pytest.mark.parametrize(
    "line",
    [
        'noise_sd = { kind = "lkj", eta = 1 }',
        'noise_sd = { kind = "student_t", center = 0, scale = 1, dof = 3 }',
        'noise_sd = { kind = "uniform", lower = -1, upper = 1 }',
        'priors.hours = { kind = "lkj", eta = 1 }',
        'priors.hours = { mean = 0, sd = { kind = "lkj", eta = 1 } }',
        'priors.hours = { kind = "uniform", lower = 0, upper = 1, names = "hours" }',
        'priors."sd(school)" = { mean = 0, sd = 1 }',
        'priors."cor(school)" = { kind = "lkj", eta = 1 }',
    ],
)
def test_a_prior_in_the_wrong_place_is_refused(line):
    Path("m.toml").write_text(f'formula = "score ~ hours + (1 | school)"\n{line}')
    with pytest.raises(bl.ModelError):
        bl.Model.from_file("m.toml").fit(SCHOOLS)


def test_commands_print_effects_and_predict_for_any_group():
    run("fit 'score ~ hours + (1 | school)' multilevel.csv --save fit.json")
    post = INTERCEPTS.fit(SCHOOLS)
    expected = post.group_effects(prob=0.5)
    printed = pd.read_csv(
        io.StringIO(run("effects fit.json --format csv --prob 0.5").stdout), index_col=[0, 1]
    )
    for table in (
        printed,
        pd.DataFrame(run_json("effects fit.json school --prob 0.5")["effects"]).set_index(["level", "term"]),
    ):
        assert list(table.index) == list(expected.index)
        assert table.to_numpy() == approx(expected.to_numpy())
    assert "Willow" in run("effects fit.json").stdout
    assert "'school'" in refusal("effects fit.json class")
    assert "--groups new" in refusal("predict fit.json --at hours=3 --at school=Yew")
    for groups, school in (("known", "Oak"), ("new", "Yew"), ("population", None)):
        at = f"--at hours=3 --at school={school}" if school else "--at hours=3"
        (found,) = run_json(f"predict fit.json {at} --groups {groups}")["predictions"]
        curve = post.predict({"hours": 3, "school": school}, groups=groups).curve
        assert [found["curve"]["mean"], found["curve"]["sd"]] == approx(np.ravel([curve.mean(), curve.std()]))


def test_the_command_line_compares_by_group():
    found = run_json("compare 'score ~ hours' 'score ~ hours + (1 | school)' multilevel.csv --by school")
    for formula, row in found["models"].items():
        assert row["elpd"] == approx(bl.loo(bl.Model(formula).fit(SCHOOLS), SCHOOLS, by="school").elpd)


def test_other_programs_can_read_the_groups():
    bl.save(INTERCEPTS.fit(SCHOOLS), "fit.json")
    groups = json.loads(Path("fit.json").read_bytes())["state"]["groups"]
    tops = np.frombuffer(base64.b64decode(groups["tops"]), "<f8").reshape(12, 4)
    levels = np.array(groups["levels"][0])[np.frombuffer(base64.b64decode(groups["codes"]), "<u4")]
    sums = SCHOOLS.assign(one=1).groupby("school").sum().loc[levels, ["one", "one", "hours", "score"]]
    assert tops[:, :1] * tops == approx(sums.to_numpy())
