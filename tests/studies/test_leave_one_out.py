"""Leave-one-out against brute-force refits."""

import itertools

import numpy as np
import pytest
from known import LINE, OHM, RESISTOR, line
from problems import NOISES, PRIORS, make_data, make_model
from pytest import approx
from scipy import stats

import bayeslsq as bl
from bayeslsq.internals import reader_of


def assert_equals_refits(model, data, rows):
    result = bl.loo(model.fit(data), data)
    for row in rows:
        rest = data.drop(index=row)
        if reader_of(model).noise.counts:
            rest = data.assign(k=data.k - (data.index == row))
        reading, y = model.fit(rest).predict(data.loc[[row]]).observation, data.y[row]
        assert [result.pointwise[row], result.pit[row]] == approx(
            [*reading.logpdf(y), *reading.cdf(y)], rel=1e-9, abs=1e-9
        )


@pytest.mark.parametrize("rows", [9, 400])
@pytest.mark.parametrize(("prior", "noise"), list(itertools.product(PRIORS, NOISES)))
def test_equals_refits(prior, noise, rows):
    assert_equals_refits(make_model(prior, noise), make_data(rows), range(9))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("spike", [{"y": 12.0}, {"y": 1e7}, {"u": 1e6, "v": 0.0, "y": 2e6}])
def test_equals_refits_for_an_outlier_or_a_far_input(noise, spike):
    data = make_data(300).assign(k=1)
    data.loc[1, list(spike)] = list(spike.values())
    assert_equals_refits(make_model("proper", noise), data, range(3))


def test_rows_that_are_dropped_or_weigh_nothing_have_no_score():
    data, model = make_data(9), make_model("flat", "reciprocal").replace(missing="drop")
    data.loc[1, "y"], data.loc[4, "w"] = np.nan, 0
    rest = data.drop(index=[1, 4])
    for table in (data, data.to_dict("list")):
        found = bl.loo(model.fit(table), table).pointwise
        assert found.to_dict() == approx(bl.loo(model.fit(rest), rest).pointwise.to_dict())


def test_resistor():
    result = bl.loo(OHM.fit(RESISTOR), RESISTOR)
    assert result.elpd == approx(0.578634949257, abs=1e-10)
    assert result.se == approx(np.sqrt(5) * result.pointwise.std(ddof=0))


def test_leverage_is_the_diagonal_of_the_hat_matrix():
    assert bl.loo(line().fit(LINE), LINE).leverage.values == approx([0.6, 0.3, 0.2, 0.3, 0.6])


@pytest.mark.parametrize("far", [5.0, 5000.0])
def test_correlated_rows_are_predicted_from_their_neighbours(far):
    X, y = np.column_stack([np.ones(5), [1, 2, 3, 4, far]]), np.array([2.1, 3.9, 6.2, 7.8, 2 * far])
    cov = 0.04 * 0.7 ** np.abs(np.subtract.outer(range(5), range(5)))
    post = bl.Model(["a", "b"], bl.Normal(1, sd=0.5), noise_cov=cov).fit(X, y)
    joint, gap, expected = cov + 0.25 * X @ X.T, y - X.sum(axis=1), []
    for row in range(5):
        others = np.arange(5) != row
        blend = np.linalg.solve(joint[others][:, others], joint[others, row])
        expected.append(
            stats.norm(blend @ gap[others], np.sqrt(joint[row, row] - blend @ joint[others, row])).logpdf(
                gap[row]
            )
        )
    assert bl.loo(post, (X, y)).pointwise.values == approx(expected, rel=1e-6)
    assert post.log_evidence == approx(stats.multivariate_normal(np.zeros(5), joint).logpdf(gap), rel=1e-6)


def test_a_log_response_is_scored_in_its_own_units():
    data = make_data(12).assign(y=lambda frame: np.exp(frame.y / 5))
    assert_equals_refits(bl.exponential(x="u"), data, range(12))


def test_arviz_compares_the_results():
    import arviz

    data = make_data(60)
    fits = {"full": make_model("flat", "known").fit(data), "short": bl.polynomial(1, x="u").fit(data)}
    results = {name: bl.loo(fit, data) for name, fit in fits.items()}
    table = arviz.compare({name: result.to_arviz() for name, result in results.items()})
    assert list(table.index) == ["full", "short"]
    assert table.loc["short", "dse"] == approx(results["short"].se_of_difference(results["full"]), rel=0.05)


@pytest.mark.parametrize(
    ("model", "fitted", "given", "message"),
    [
        (line(), LINE, {**LINE, "y": LINE["y"][::-1]}, "differ from those"),
        (
            line(),
            {**LINE, "y": np.add(LINE["y"], 1e9)},
            {**LINE, "y": np.add(LINE["x"], 1e9) + 3},
            "differ from",
        ),
        (line(), LINE, {"x": [1], "y": [2]}, "absorbed 5 rows"),
        (line(dynamics=bl.Window(3)), LINE, LINE, "log_score"),
        (line(), {**LINE, "x": [1, 1, 1, 1, 2]}, None, "row 5 .* cannot be predicted"),
        (line(weights="w"), {**LINE, "x": [1, 1, 1, 1, 2], "w": [0, 1, 1, 1, 1]}, None, "row 5 .* cannot"),
        (line(), {**LINE, "y": LINE["x"]}, None, "fit exactly"),
    ],
)
def test_refusals(model, fitted, given, message):
    with pytest.raises(bl.BayesLsqError, match=message):
        bl.loo(model.fit(fitted), given or fitted)
