import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeslsq as bl
from bayeslsq.internals import likelihood_of


def table(rows=300, groups=7, seed=0):
    rng = np.random.default_rng(seed)
    key, x, z = rng.integers(groups, size=rows) * 3 - 5, rng.uniform(1, 4, rows), rng.normal(2, 3, rows)
    y = 20 + key % 5 + 0.7 * x - 0.2 * z + rng.normal(0, 0.4, rows)
    extra = {
        "sd": rng.uniform(0.2, 2, rows),
        "count": rng.integers(0, 4, rows),
        "site": rng.choice(["b", "a"], rows),
    }
    return pd.DataFrame({"key": key, "x": x, "z": z, "y": y, **extra})


DATA = table()
NORMAL = bl.Normal(0.5, sd=3)
MODELS = {
    "flat": bl.Model("y ~ x + z + site"),
    "known noise": bl.Model("y ~ x + z", NORMAL, noise_sd=0.4),
    "sd of each row": bl.Model("y ~ x + z", NORMAL, noise_sd="sd"),
    "weights and counts": bl.Model("y ~ x + z", weights="sd", counts="count"),
    "joint": bl.Model("y ~ x + z", {("z", "x"): bl.JointNormal([1, 2], [[4, 1], [1, 3]])}, noise_sd=0.4),
    "conjugate": bl.Model(
        "y ~ x + z", bl.NoiseScaled(NORMAL), noise_sd=bl.InverseGammaVariance(shape=3, scale=2)
    ),
    "g-prior": bl.Model("y ~ x + z", {("z", "x"): bl.GPrior()}),
    "fixed g": bl.Model("y ~ x + z", bl.GPrior(5)),
    "half-normal": bl.Model("y ~ x + z", NORMAL, noise_sd=bl.HalfNormal(2)),
    "log response": bl.exponential(x="x", y="y", noise_sd="sd"),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_each_group_equals_its_own_fit(model):
    groups = bl.fit_groups(model, DATA, by="key")
    summary = groups.summary(0.8).set_index(["key", "parameter"])
    assert list(groups) == sorted(set(DATA.key))
    for key, rows in DATA.groupby("key"):
        alone = model.fit(rows)
        assert_allclose(groups.mean.loc[key], alone.mean, rtol=1e-10)
        assert_allclose(groups.sd.loc[key], alone.sd, rtol=1e-10)
        assert_allclose(groups[key].cov, alone.cov, rtol=1e-9)
        assert (groups[key].n, groups[key].effective_n) == (len(rows), alone.effective_n)
        assert likelihood_of(groups[key]).pooled.log_scale == pytest.approx(
            likelihood_of(alone).pooled.log_scale
        )
        columns = ["median", "lower", "upper"]
        assert_allclose(
            summary.loc[key, columns], alone.summary(0.8).drop("sigma", errors="ignore")[columns], rtol=1e-9
        )


@pytest.mark.parametrize("ordered", [True, False])
def test_many_groups_of_uneven_size_match_numpy(ordered):
    data = table(rows=70_000, groups=2_000)
    data.loc[:39_999, "key"] = 1
    data = data.sort_values("key") if ordered else data.sample(frac=1, random_state=0)
    mean = bl.fit_groups(bl.Model("y ~ x + z"), data, by="key").mean
    design, y = np.column_stack([np.ones(len(data)), data.x, data.z]), data.y.to_numpy()
    expected = [np.linalg.lstsq(design[at], y[at])[0] for at in data.groupby("key").indices.values()]
    assert_allclose(mean, expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    "relabel",
    [
        lambda key: key * 10**15,
        lambda key: key / 4,
        lambda key: (key + 5).astype(str),
        lambda key: (key + 5).astype("uint8"),
        lambda key: pd.Categorical(key, range(-9, 30)),
        lambda key: pd.to_datetime(key, unit="D", utc=True),
    ],
)
def test_any_type_of_key_makes_the_same_groups(relabel):
    model, data = MODELS["flat"], DATA.assign(key=relabel(DATA.key))
    groups = bl.fit_groups(model, data, by="key")
    assert_allclose(groups.mean, bl.fit_groups(model, DATA, by="key").mean)
    assert groups[data.key[0]].n == (DATA.key == DATA.key[0]).sum()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda frame: frame.to_dict("list")])
def test_several_keys_give_a_tidy_table(convert):
    model = MODELS["known noise"]
    groups = bl.fit_groups(model, convert(DATA), by=["site", "key"])
    alone = model.fit(DATA.query("site == 'b' and key == 4"))
    assert list(groups.table) == ["site", "key", "parameter", "mean", "sd", "n", "identified"]
    assert_allclose(groups.table.query("site == 'b' and key == 4")["sd"], alone.sd)
    assert_allclose(groups["b", 4].mean, alone.mean)
    assert "b" not in groups


DAY = datetime.date(2024, 1, 1)


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_dict, pl.DataFrame.to_arrow])
@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([DAY, DAY.replace(day=2)]),
        pl.Series([DAY, DAY.replace(day=2)]).cast(pl.Datetime).dt.replace_time_zone("Europe/Paris"),
        pl.Series([2**60, 2**60 + 1]),
        pl.Series([0.1, 0.2], dtype=pl.Float32),
        pl.Series(["a", "b"], dtype=pl.Categorical),
    ],
)
def test_a_key_is_found_as_its_own_table_gives_it(keys, convert):
    data = pl.DataFrame({"key": keys.gather([1, 0, 1, None]), "site": "s", "y": [1.0, 2, 3, 4]})
    model = bl.Model("y ~ 1", missing="drop")
    alone, paired = (bl.fit_groups(model, convert(data), by) for by in ("key", ["site", "key"]))
    assert [alone[key].n for key in keys] == [paired["s", key].n for key in keys] == [1, 2]
    assert alone.n.tolist() == [1, 2]


def test_an_enum_keeps_its_order():
    data = pl.from_pandas(DATA).with_columns(pl.col("site").cast(pl.Enum(["b", "unused", "a"])))
    for by in ("site", data["site"]):
        assert list(bl.fit_groups(bl.Model("y ~ x"), data, by)) == ["b", "a"]
    assert next(iter(bl.fit_groups(bl.Model("y ~ x"), data, ["site", "key"]))) == ("b", -5)


def test_a_masked_key_is_missing():
    with pytest.raises(bl.DataError, match="missing in row 2"):
        bl.fit_groups(bl.Model("y ~ 1"), {"y": [1, 2, 3]}, np.ma.masked_equal([1, -9, 1], -9))


def test_arrays_take_their_keys_as_an_array():
    groups = bl.fit_groups(
        bl.Model(["u", "v"]), (DATA[["x", "z"]].to_numpy(), DATA.y.to_numpy()), DATA.key.to_numpy()
    )
    assert_allclose(groups.mean, bl.fit_groups(bl.Model("y ~ 0 + x + z"), DATA, "key").mean)


@pytest.mark.parametrize("noise_sd", [None, 0.3, bl.HalfNormal(1)])
def test_a_group_that_is_not_identified_is_marked_and_can_be_updated(noise_sd):
    data = {"key": list("aaabbbc"), "x": [1, 2, 3, 0, 0, 0, 2], "y": [1, 2.2, 3, 4, 5, 6, 7]}
    groups = bl.fit_groups(bl.Model("y ~ x", noise_sd=noise_sd), data, by="key")
    assert groups.identified.tolist() == [True, False, False]
    assert_allclose(groups.mean, [[0.2 / 3, 1], [5, np.nan], [np.nan, np.nan]])
    assert_allclose(groups.summary()["median"], groups.table["mean"])
    with pytest.raises(bl.NotIdentifiedError):
        _ = groups["c"].mean
    assert_allclose(groups["c"].update({"x": 3, "y": 9}).mean, [3, 2])


def test_a_nearly_exact_reading_does_not_wipe_out_the_others():
    data = {"key": [0] * 4, "x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 8], "sd": [1, 1, 1, 1e-10]}
    mean = bl.fit_groups(bl.Model("y ~ x", noise_sd="sd"), data, "key").mean
    slope = (3 * 5.9 + 2 * 4.1 + 1.8) / 14
    assert_allclose(mean.loc[0], [8 - 4 * slope, slope], rtol=1e-10)


def test_missing_values_and_keys_are_named_or_counted():
    data = DATA.assign(key=DATA.key.mask(DATA.index == 4), y=DATA.y.mask(DATA.key == 1))
    with pytest.raises(bl.DataError, match="'key' is missing in row 5"):
        bl.fit_groups(bl.Model("z ~ x"), data, by=["site", "key"])
    groups = bl.fit_groups(bl.Model("y ~ x", missing="drop"), data, by="key")
    assert groups.dropped == len(data) - len(data.dropna())
    assert (groups[1].n, groups[1].dropped, groups.identified[1]) == (0, (data.key == 1).sum(), False)
    assert_allclose(groups.mean.drop(index=1), bl.fit_groups(bl.Model("y ~ x"), data.dropna(), "key").mean)


def test_no_rows_make_no_groups():
    groups = bl.fit_groups(bl.polynomial(1), DATA.iloc[:0], by="key")
    assert (len(groups), len(groups.table), len(groups.summary())) == (0, 0, 0)


def test_what_cannot_be_grouped_says_why():
    with pytest.raises(bl.UnsupportedError, match="Forgetting"):
        bl.fit_groups(bl.Model("y ~ x", dynamics=bl.Forgetting(0.9)), DATA, "key")
    with pytest.raises(bl.UnsupportedError, match="noise_cov"):
        bl.fit_groups(bl.Model("y ~ x", noise_cov=np.eye(len(DATA))), DATA, "key")
    with pytest.raises(bl.ModelError, match="GB"):
        bl.fit_groups(bl.Model("y ~ C(key)"), table(3_000, 1_500), "key")
    with pytest.raises(bl.BayesLsqError, match="no group 99"):
        bl.fit_groups(MODELS["flat"], DATA, "key")[99]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("rows", [12, 70_000])
def test_a_bad_value_in_any_group_names_its_row(rows, column, bad):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=rows), "y": rng.normal(size=rows), "key": rng.integers(rows // 4, size=rows)}
    data[column][7] = bad
    for model in (bl.polynomial(1), bl.Model("y ~ x")):
        with pytest.raises(bl.DataError, match=f"'{column}'.* row 8"):
            bl.fit_groups(model, data, by="key")
