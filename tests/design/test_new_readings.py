"""Noise that differs from row to row: its expressions, and what it means for a new reading."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bayeslsq as bl
from bayeslsq.cli import main
from benchmarks.coverage import UNITS, coverage

#: Massart et al. (1997), Handbook of Chemometrics and Qualimetrics, part A, example 8.
MASSART = {
    "x": np.arange(0.0, 60, 10),
    "y": np.array([4, 21.2, 44.6, 61.8, 78, 105.2]),
    "w": np.array([1.984, 1.417, 1.262, 0.372, 0.199, 0.109]),
}
X = np.arange(1.0, 9)
DATA = {"x": X, "y": np.array([11.0, 19, 33, 38, 52, 63, 66, 85])}


def test_a_weighted_calibration_matches_the_published_one():
    post = bl.Model("y ~ x", weights="w").fit(MASSART)
    for found in (bl.invert(post, 90, weight=0.145), bl.invert(post, 90, at={"w": 0.145})):
        assert (found.estimate, np.ptp(found.wald) / 2) == pytest.approx((44.1, 7.9), abs=0.05)


def test_a_new_reading_s_weight_is_never_assumed():
    post = bl.Model("y ~ x", weights="w").fit(MASSART)
    prediction = post.predict({"x": [44]})
    for ask in (lambda: bl.invert(post, 90), lambda: prediction.observation):
        with pytest.raises(bl.DataError, match="needs its own"):
            ask()
    assert list(prediction.summary().columns.unique(0)) == ["curve"]
    assert bl.invert(post, 90, mean_response=True).estimate == pytest.approx(44.1, abs=0.05)
    by_column, by_argument = post.predict({"x": [44], "w": 0.145}), post.predict({"x": [44]}, weight=0.145)
    assert by_column.observation.scale == pytest.approx(by_argument.observation.scale)
    with pytest.raises(bl.ModelError, match="has weights"):
        bl.Model("y ~ x").fit(MASSART).predict({"x": [44]}, weight=2)
    labels = bl.plot.fit(post, MASSART).get_legend_handles_labels()[1]
    assert not any("new reading" in label for label in labels)


@pytest.mark.parametrize(
    ("argument", "text", "values"),
    [("weights", "1/x^2", X**-2), ("noise_sd", "sqrt(y)", DATA["y"] ** 0.5), ("counts", "2*x", 2 * X)],
)
def test_an_expression_means_its_values_by_every_route(argument, text, values, tmp_path):
    expected = bl.Model("y ~ x", **{argument: "c"}).fit(DATA | {"c": values}).summary()
    model = bl.Model("y ~ x", **{argument: text})
    pd.DataFrame(DATA).to_csv(tmp_path / "d.csv", index=False)
    bl.save(model.fit({name: column[:4] for name, column in DATA.items()}), tmp_path / "f.json")
    for post in (
        model.fit(DATA),
        model.fit(bl.read(tmp_path / "d.csv", model)),
        bl.load(tmp_path / "f.json").update({name: column[4:] for name, column in DATA.items()}),
    ):
        pd.testing.assert_frame_equal(post.summary(), expected)


def test_an_expression_is_worked_out_at_new_inputs_and_at_the_x_that_is_found():
    post = bl.Model("y ~ x", weights="1/x^2").fit(DATA)
    worked, given = post.predict({"x": [3, 20]}), post.predict({"x": [3, 20]}, weight=[1 / 9, 1 / 400])
    assert worked.observation.scale == pytest.approx(given.observation.scale)
    found = bl.invert(post, 45)
    assert found.wald == pytest.approx(bl.invert(post, 45, weight=found.estimate**-2).wald)
    low, high = post.predict({"x": found.fieller[0]}).observation.interval()
    assert (high[0], low[1]) == pytest.approx((45, 45))


@pytest.mark.parametrize("also", [{}, {"y": [1e6, float("nan")]}])
def test_noise_that_follows_the_response_follows_the_curve(also):
    prediction = bl.Model("y ~ x", noise_sd="sqrt(y)").fit(DATA).predict({"x": [3, 20]} | also)
    assert prediction.observation.var() == pytest.approx(prediction.curve.var() + prediction.curve.mean())


def test_a_column_of_the_exact_name_wins_for_good(tmp_path):
    table = pd.DataFrame(DATA | {"1/x": X})
    table.to_csv(tmp_path / "d.csv", index=False)
    model, expected = bl.Model("y ~ x", weights="1/x"), bl.Model("y ~ x", weights="x").fit(DATA)
    for post in (model.fit(table), model.fit(bl.read(tmp_path / "d.csv", model))):
        bl.save(post, tmp_path / "f.json")
        post = bl.load(tmp_path / "f.json").with_priors()
        assert post.sd.to_numpy() == pytest.approx(expected.sd.to_numpy())
        with pytest.raises(bl.DataError, match="no column '1/x'"):
            post.update(DATA)
    with pytest.raises(bl.ModelError, match="differ in their noise"):
        bl.merge(model.fit(table), model.fit(DATA))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "1/(x - 3)^2"}, "no finite value in row"),
        ({"weights": "x - 3"}, "must not be negative"),
        ({"noise_sd": "x - 3"}, "above zero"),
        ({"noise_sd": "0.15"}, "without quotes"),
        ({"weights": "1/z"}, "no column 'z'"),
    ],
)
def test_a_bad_expression_is_refused(options, message):
    with pytest.raises(bl.BayesLsqError, match=message):
        bl.Model("y ~ x", **options).fit(DATA)


def test_a_reading_with_no_weight_is_refused():
    post = bl.Model("y ~ x", weights="1/x").fit(DATA)
    for ask in (lambda: post.predict({"x": [-1]}).observation, lambda: bl.invert(post, -50)):
        with pytest.raises(bl.DataError, match="`weight`"):
            ask()


@pytest.mark.parametrize("left", ["y/1000", "2*y", "y**2"])
def test_error_bars_must_be_in_the_unit_of_the_left_side(left):
    data, units = DATA | {"u": X}, {"y": "mV", "u": "mV", "x": "s"}
    with pytest.raises(bl.DataError, match="whole left side"):
        bl.Model(f"{left} = b*x", {"b": bl.Flat()}, noise_sd="u", units=units).fit(data)


def test_error_bars_follow_a_converted_left_side_as_an_expression():
    data, units = DATA | {"u": X}, {"y": "mV", "u": "mV"}
    plain, converted = (
        bl.Model(f"y{by} = b*x", {"b": bl.Flat()}, noise_sd=f"u{by}", units=units).fit(data)
        for by in ("", "/1000")
    )
    assert converted["b"].std() == pytest.approx(plain["b"].std() / 1000)


def test_the_command_line_takes_a_weight_or_refuses(tmp_path):
    path = str(tmp_path / "f.json")
    bl.save(bl.Model("y ~ x", weights="w").fit(MASSART), path)

    def run(*arguments):
        return CliRunner().invoke(main, [arguments[0], path, *arguments[1:], "--json"])

    assert run("invert", "90").exit_code == 2
    assert np.ptp(json.loads(run("invert", "90", "--weight", "0.145").stdout)["wald"]) / 2 == pytest.approx(
        7.9, abs=0.05
    )
    assert "observation" not in run("predict", "--at", "x=44").stdout
    assert "observation" in run("predict", "--at", "x=44", "--weight", "0.145").stdout


@pytest.mark.parametrize("kind", ["column of weights", "weights 1/x^2", "sd 0.05*y"])
def test_intervals_cover_in_any_units(kind):
    usual, other = (coverage(kind, units, 100) for units in UNITS)
    assert usual == other and min(usual) >= 0.89
