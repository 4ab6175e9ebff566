import html
import io
import math

import matplotlib
import numpy as np
import pandas as pd
import pytest
from known import LINE, OHM, RESISTOR, line
from matplotlib import pyplot
from matplotlib.path import Path
from problems import make_data, make_model
from scipy import stats

import bayeslsq as bl
from bayeslsq.design.arrays import Matrix

matplotlib.use("agg")
POST = OHM.fit(RESISTOR)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def drawn(ax, label):
    (artist,) = (child for child in ax.get_children() if child.get_label() == label)
    return artist


def band_at(ax, label, x):
    vertices = drawn(ax, label).get_paths()[0].vertices
    heights = vertices[np.isclose(vertices[:, 0], x, rtol=0, atol=1e-12), 1]
    return heights.min(), heights.max()


def test_the_fit_shows_both_bands_and_the_residuals_on_the_axes_given():
    figure, given = pyplot.subplots()
    model = line(units={"x": "s", "y": "m"})
    assert bl.plot.fit(model.fit(LINE), LINE, ax=given) is given
    for label, share in (("95 % for the curve", 0.6), ("95 % for a new reading", 1.6)):
        expected = stats.t.interval(0.95, 3, 10.0, math.sqrt(0.107 / 3 * share))
        assert band_at(given, label, 5) == pytest.approx(expected)
    strip = figure.axes[1]
    np.testing.assert_allclose(strip.lines[-1].get_ydata(), [0.06, -0.13, 0.18, -0.21, 0.1])
    assert (strip.get_xlabel(), given.get_ylabel(), strip.get_ylabel()) == ("x (s)", "y (m)", "residual (m)")


def test_a_log_response_is_drawn_in_its_own_units_and_its_residuals_on_the_log_scale():
    post, fitted = bl.exponential().fit(LINE), np.poly1d(np.polyfit(LINE["x"], np.log(LINE["y"]), 1))
    x, y = drawn(bl.plot.fit(post, LINE), "fit").get_data()
    np.testing.assert_allclose(y, np.exp(fitted(x)))
    residuals = bl.plot.residuals(post, LINE).lines[-1].get_ydata()
    np.testing.assert_allclose(residuals, np.log(LINE["y"]) - fitted(LINE["x"]))


def test_each_level_of_a_category_has_its_own_curve():
    data = {
        "x": LINE["x"] * 2,
        "site": ["_a"] * 5 + ["b"] * 5,
        "y": np.append(LINE["y"], np.add(LINE["y"], 7)),
    }
    ax = bl.plot.fit(bl.Model("y ~ x + site").fit(data), data)
    assert [curve.get_ydata()[-1] for curve in ax.lines[:2]] == pytest.approx([10, 17])
    assert [text.get_text().lstrip("\u200b") for text in ax.get_legend().get_texts()][-2:] == ["_a", "b"]


def kinds():
    data, matrix = make_data(30), np.column_stack([LINE["x"], np.ones(5)])
    yield make_model("proper", "half-normal"), data
    yield make_model("flat", "per row"), data
    yield make_model("scaled", "reciprocal", "window"), data
    yield make_model("mixed", "known", "drift"), data
    yield bl.Model("y ~ C(k)"), data
    yield bl.Model("y ~ 1"), data
    yield bl.Model("y ~ t"), data
    yield bl.Model("y ~ bs(u, df=5)", weights="w"), data
    yield bl.Model(["b", "a"]), (matrix, LINE["y"])
    for offset in (np.ones(5), np.arange(5.0) ** 2):
        yield bl.Model(Matrix(["b", "a"], offset="o")), {"x": matrix, "o": offset, "y": LINE["y"]}
    yield bl.Model.from_basis(lambda x: [1, x], ["a", "b"]), (LINE["x"], LINE["y"])
    yield line(noise_cov=0.04 * np.eye(5) + 1), LINE
    yield bl.power_law(noise_sd="u"), LINE | {"u": [0.2] * 5}
    yield line(), {"x": [1, 2], "y": [1, 3]}


@pytest.mark.parametrize(("model", "data"), list(kinds()))
def test_every_kind_of_model_shows_its_readings_and_their_residuals(model, data):
    y = data[1] if isinstance(data, tuple) else data["y"]
    ax = bl.plot.fit(model.fit(data), data)
    np.testing.assert_array_equal(drawn(ax, "readings").get_ydata(), y)
    assert len(ax.figure.axes[1].lines[-1].get_ydata()) >= len(y) - 4


def test_the_line_after_each_measurement_follows_the_recursion():
    curves = bl.plot.updates(POST, RESISTOR).lines[:5]
    slopes = [np.polyfit(*curve.get_data(), 1)[0] for curve in curves]
    assert slopes == pytest.approx([5.328755365, 3.690700104, 4.452661064, 4.527199354, 4.976925034])
    with pytest.raises(bl.UnsupportedError, match="one numeric input"):
        bl.plot.updates(make_model("flat", "known").prior, make_data(9))


def test_rows_that_leave_the_line_open_or_are_dropped_draw_none():
    data = {"x": LINE["x"], "y": [2.1, 3.9, np.nan, 7.8, 10.1]}
    curves = bl.plot.updates(line(missing="drop").fit(data), data).lines[:-1]
    assert [curve.get_label() for curve in curves] == ["after row 2", "after row 4", "after row 5"]


def test_a_history_has_a_band_of_two_sds():
    axes = bl.plot.history(OHM.prior.track(RESISTOR))
    assert [ax.get_ylabel() for ax in axes] == ["R", "b"]
    assert band_at(axes[0], "± 2 sd", 2) == pytest.approx(3.690700104 + np.array([-2, 2]) * 1.260690958)
    smoothed = OHM.replace(dynamics=bl.Drift(step_sd=0.0)).prior.smooth(RESISTOR)
    np.testing.assert_allclose(drawn(bl.plot.history(smoothed, "R"), "mean").get_ydata(), 4.976925034)


def test_a_prior_is_drawn_if_it_has_a_density_and_named_if_not():
    ax = bl.plot.prior_posterior(POST, "R")
    for label, expected in (
        ("prior", stats.norm(4, 3)),
        ("posterior", stats.norm(4.976925034, 0.4328253435)),
    ):
        x, density = drawn(ax, label).get_data()
        np.testing.assert_allclose(density, expected.pdf(x), rtol=1e-6)
    titles = [ax.get_title("left") for ax in bl.plot.prior_posterior(line().fit(LINE))]
    assert titles == ["prior: flat", "prior: flat", "prior: 1/sigma"]


@pytest.mark.parametrize("model", [OHM, OHM.replace(noise_sd=bl.HalfNormal(0.5)), bl.polynomial(1, "I", "V")])
def test_an_ellipse_holds_its_probability(model):
    post = model.fit(RESISTOR)
    outline = Path(drawn(bl.plot.ellipse(post, prob=0.8), "80 %").get_xy())
    draws = post.sample(20_000, rng=1).to_numpy()[:, :2]
    assert outline.contains_points(draws).mean() == pytest.approx(0.8, abs=0.012)


@pytest.mark.parametrize("noise_sd", [bl.HalfNormal(0.3), bl.HalfCauchy(1)])
def test_an_ellipse_survives_a_correlation_that_rounds_to_one(noise_sd):
    post = line(noise_sd=noise_sd).fit({"x": np.add(LINE["x"], 1.7e9), "y": LINE["y"]})
    slopes = drawn(bl.plot.ellipse(post, prob=0.8), "80 %").get_xy()[:, 1]
    assert 0.79 < np.diff(post["b"].cdf([slopes.min(), slopes.max()])) < 0.95


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2020", periods=40, freq="M"),
        pd.date_range("2020", periods=40, tz="Asia/Tokyo"),
        pd.MultiIndex.from_product([["a", "b"], range(20)]),
        [f"$s_{row}^$" for row in range(40)],
    ],
)
def test_a_change_test_is_drawn_under_any_index(index):
    data = pd.DataFrame({"y": np.repeat([0.0, 9.0], 20)}, index)
    test = bl.cusum(bl.polynomial(0, noise_sd=1).prior.track(data))
    ax = bl.plot.cusum(test)
    ax.figure.canvas.draw()
    x, statistic = drawn(ax, "CUSUM").get_xydata().T
    np.testing.assert_array_equal(statistic, test.table["statistic"])
    assert drawn(ax, "first crossing").get_xydata()[0, 0] == x[20]


def test_rows_keep_their_numbers_after_one_is_dropped():
    data = {"y": [2.1, np.nan, 6.2, 7.8]}
    ax = bl.plot.residuals(bl.polynomial(0, missing="drop").fit(data), data)
    assert (ax.get_xlabel(), list(ax.lines[-1].get_xdata())) == ("row", [1, 3, 4])


def test_the_histogram_of_draws_is_on_the_scale_of_the_exact_density():
    data = {"x": [1, 2, 3], "y": [1, 3, 4]}
    post = line().fit(data)  # Its heavy tails leave many draws out of view.
    check = bl.crosscheck(post.model, data, draws=post.sample(40_000, rng=0))
    (ax,) = bl.plot.crosscheck(check, ["b"])
    heights, edges, _ = drawn(ax, "PyMC").get_data()
    np.testing.assert_allclose(heights * np.diff(edges), np.diff(post["b"].cdf(edges)), atol=0.005)


def test_a_million_rows_draw_few_points_and_keep_the_stray_one():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 1_000_000)
    data = {"x": x, "y": x + rng.normal(size=len(x))}
    data["y"][123_457] = 9.0
    post = line().fit(data)
    for ax in (bl.plot.fit(post, data), bl.plot.updates(post, data)):
        shown = drawn(ax, "readings").get_ydata()
        assert len(shown) < 62_500
        assert shown.max() == 9.0
    assert len(bl.plot.history(line().prior.track(data), "b").lines[0].get_xdata()) < 2200


def test_an_axis_of_dates_has_no_unit():
    data = bl.read(io.StringIO("date,y (m)\n2024-01-05,2.1\n2024-02-05,3.9\n2024-03-05,6.2\n"))
    post = bl.Model("y ~ date", noise_sd=0.2).fit(data)
    for ax in (bl.plot.fit(post, data, residuals=False), bl.plot.updates(post, data)):
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("date", "y (m)")
    assert bl.plot.residuals(post, data).get_xlabel() == "date"


@pytest.mark.parametrize("name", ["<b>x</b>", "Uh[mV]", "$a_$", "=1+1", r"\$\alpha"])
def test_odd_names_are_drawn_as_typed(name):
    data, picture = pd.DataFrame({name: LINE["x"], "y": LINE["y"]}), io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        bl.plot.fit(bl.polynomial(1, x=name).fit(data), data).figure.savefig(picture, format="svg")
    assert f">{html.escape(name)}</text>" in picture.getvalue()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.plot.prior_posterior(POST, "r"), "Did you mean 'R'"),
        (lambda: bl.plot.prior_posterior(POST, ax=pyplot.gca()), "one axes for each"),
        (lambda: bl.plot.prior_posterior(line().fit({"x": [1, 2], "y": [1, 3]})), "not a proper"),
        (lambda: bl.plot.ellipse(POST, ["R", "R"]), "two different"),
        (lambda: bl.plot.history(POST), "track"),
        (lambda: bl.plot.prior_posterior(POST, []), "nothing to plot"),
        (lambda: bl.plot.sensitivity(POST), "takes the table"),
        (lambda: bl.plot.sensitivity(bl.sensitivity(POST, [1]), ax=pyplot.gca()), "one axes for each"),
        (lambda: bl.plot.ranks(POST), "takes a Calibration"),
        (lambda: bl.plot.cusum(POST), "takes a ChangeTest"),
        (lambda: bl.plot.fit(POST, {"I": [], "V": []}), "no rows"),
    ],
)
def test_what_cannot_be_drawn_says_why(call, message):
    with pytest.raises(bl.BayesLsqError, match=message):
        call()
