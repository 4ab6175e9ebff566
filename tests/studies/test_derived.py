import math

import numpy as np
import pytest
from known import LINE, OHM, RESISTOR, line
from scipy import integrate, stats

import bayeslsq as bl

R, B, RHO = (4.976925034353, 0.4328253435324), (0.06966257824826, 0.1818526471112), -0.9310858570249
SLOPE = stats.t(3, 1.99, 0.05972158)
QUANTILES = [0.001, 0.025, 0.5, 0.9]
POST = OHM.fit(RESISTOR)
UNIT = bl.Model("y = R", {"R": bl.Normal(1, sd=1)}, noise_sd=2).prior


def combined(first, second, offset=0.0):
    variance = (first * R[1]) ** 2 + (second * B[1]) ** 2 + 2 * RHO * first * second * R[1] * B[1]
    return stats.norm(first * R[0] + second * B[0] + offset, math.sqrt(variance))


def test_a_linear_expression_is_exact_with_its_correlation():
    found, expected = bl.derive(POST, "(3*R - b)/2 + sqrt(4)"), combined(1.5, -0.5, 2)
    assert [found.mean(), found.std()] == pytest.approx([expected.mean(), expected.std()], rel=1e-10)


def test_a_logarithm_of_a_parameter_that_was_fitted_as_one_is_linear():
    post = bl.exponential().fit(LINE)
    found = bl.derive(post, "log10(a)")
    assert found.scale == pytest.approx(post["log(a)"].scale / math.log(10), rel=1e-12)
    assert bl.derive(post, "a").interval() == pytest.approx(post["a"].interval(), rel=1e-12)


def test_a_falling_function_of_a_linear_combination_is_exact():
    inner = combined(0.4, 1)
    found, positive = (
        bl.derive(POST, "1 - 2*exp(0.4*R + b)"),
        stats.lognorm(inner.std(), 0, 2 * np.exp(inner.mean())),
    )
    points = 1 - positive.isf(QUANTILES)
    np.testing.assert_allclose(found.ppf(QUANTILES), points, rtol=1e-10)
    np.testing.assert_allclose(found.cdf(points), QUANTILES, rtol=1e-8)
    np.testing.assert_allclose(found.pdf(points), positive.pdf(1 - points), rtol=1e-7)
    assert [found.mean(), found.std()] == pytest.approx([1 - positive.mean(), positive.std()], rel=1e-9)
    assert (found.cdf(2.0), found.pdf(2.0)) == (1, 0)
    assert stats.kstest(1 - found.rvs(2000, rng=0), positive.cdf).pvalue > 0.01


def test_functions_of_sigma_are_exact_because_sigma_is_positive():
    post, variance = line().fit(LINE), stats.invgamma(1.5, scale=0.107 / 2)
    square, inverse = bl.derive(post, "sigma**2"), bl.derive(post, "1/sigma**2")
    np.testing.assert_allclose(square.ppf(QUANTILES), variance.ppf(QUANTILES), rtol=1e-10)
    assert (square.mean(), square.std()) == (pytest.approx(variance.mean()), math.inf)
    assert [inverse.mean(), inverse.var()] == pytest.approx([3 / 0.107, 6 / 0.107**2])


def test_moments_that_heavy_tails_remove_are_infinite():
    assert bl.derive(line().fit(LINE), "b**3").std() == math.inf
    assert bl.derive(bl.exponential().fit(LINE), "2*a").mean() == math.inf
    bounded = bl.derive(line().fit(LINE), "tanh(b)")
    assert bounded.mean() == pytest.approx(SLOPE.expect(np.tanh, lb=-1e3, ub=1e3, points=[0, 1.5, 2, 2.5, 9]))


def test_a_monotone_function_of_a_mixture_maps_its_quantiles():
    post = OHM.replace(noise_sd=bl.HalfNormal(0.5)).fit(RESISTOR)
    found = bl.derive(post, "R**3")
    np.testing.assert_allclose(found.ppf(QUANTILES), post["R"].ppf(QUANTILES) ** 3, rtol=1e-12)
    mean, _ = integrate.quad(lambda r: r**3 * post["R"].pdf(r), -15, 25, points=[4, 5, 6])
    assert found.mean() == pytest.approx(mean, rel=1e-7)


def test_a_reciprocal_does_not_map_quantiles_across_its_pole():
    found = bl.derive(UNIT, "1/R")
    assert found.interval(0.95) == pytest.approx((-9.151, 10.155), abs=0.25)
    assert found.pdf(0.5) == pytest.approx(4 * stats.norm.pdf(1), rel=0.03)
    assert np.diff(found.cdf(found.hdi(0.5))) == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize("expression", ["1/R", "R**2", "1/(R - 1000)", "sin(R)", "-b/R", "log(R)"])
def test_other_expressions_come_from_seeded_draws_and_have_no_mean(expression):
    first, again, other = (bl.derive(POST, expression, draws=2000, rng=seed) for seed in (0, 0, 1))
    assert first.median() == again.median() != other.median()
    with pytest.raises(bl.UnsupportedError, match="median"):
        first.mean()


def test_a_ratio_keeps_the_correlation():
    # R is all but surely positive, so -b/R <= x just when b + x*R >= 0.
    assert bl.derive(POST, "-b/R").cdf(0.03) == pytest.approx(combined(0.03, 1).sf(0), abs=0.002)


@pytest.mark.parametrize(
    ("post", "condition", "expected"),
    [
        (POST, "abs(b) < 0.1", np.diff(stats.norm(*B).cdf([-0.1, 0.1]))[0]),
        (POST, "4 < R <= 6 and R**2 > 25", np.diff(stats.norm(*R).cdf([5, 6]))[0]),
        (POST, "R > 20*b", combined(1, -20).sf(0)),
        (POST, "abs(R - 5) < 1e-5", 2e-5 * stats.norm(*R).pdf(5)),
        (POST, "b > 2", stats.norm(*B).sf(2)),
        (POST, "sigma < 0.2", 1.0),
        (UNIT, "1/R < 2", stats.norm.cdf(-1) + stats.norm.sf(-0.5)),
        (line().fit(LINE), "b >= 2", SLOPE.sf(2)),
        (line().fit(LINE), "sigma < 0.2", stats.chi2.sf(0.107 / 0.04, 3)),
    ],
)
def test_a_condition_on_one_quantity_has_an_exact_probability(post, condition, expected):
    assert bl.probability(post, condition, draws=1) == pytest.approx(expected, rel=1e-7, abs=0)


def test_a_joint_condition_is_a_share_of_draws():
    both = bl.probability(POST, f"R > {R[0]} and b > {B[0]}")
    assert both == pytest.approx(0.25 + math.asin(RHO) / (2 * math.pi), abs=0.001)


def test_backticks_protect_an_odd_name():
    post = bl.Model(["a<b and c"], noise_sd=2).fit([1.0], [3.0])
    assert bl.probability(post, "`a<b and c` < 1") == pytest.approx(stats.norm.cdf(-1))


def test_what_the_data_determine_can_be_derived_though_its_parts_cannot():
    post = line(noise_sd=2).fit({"x": [3, 3], "y": [1, 2]})
    assert bl.derive(post, "a + 3*b").std() == pytest.approx(math.sqrt(2))
    with pytest.raises(bl.NotIdentifiedError):
        bl.derive(post, "a + b")


@pytest.mark.parametrize(
    ("function", "text", "message"),
    [
        ("derive", "1/r", "Did you mean 'R'"),
        ("derive", "log(b)", r"no value for 35\.\d %"),
        ("derive", "R/0", "no finite value"),
        ("derive", "R[0]", "not plain arithmetic"),
        ("derive", lambda r: r, "as text"),
        ("probability", "R == 5", "not a comparison"),
        ("probability", "R > 5 xor b > 0", "not plain arithmetic"),
        ("probability", "sqrt(b) > 0.1", r"no value for 35\.1 %"),
    ],
)
def test_a_bad_expression_is_refused_with_its_cause(function, text, message):
    with pytest.raises(bl.ModelError, match=message):
        getattr(bl, function)(POST, text)


def test_an_improper_posterior_gives_no_probability():
    with pytest.raises(bl.ImproperError):
        bl.probability(line().fit({"x": [1, 2], "y": [1, 3]}), "b > 0")


def test_exported_numbers_keep_their_correlation():
    numbers = bl.to_uncertainties(POST)
    assert (2 * numbers["R"] + numbers["b"]).std_dev == pytest.approx(combined(2, 1).std(), rel=1e-10)
    mixed = OHM.replace(noise_sd=bl.HalfNormal(0.5)).fit(RESISTOR)
    assert sum(bl.to_uncertainties(mixed).values()).std_dev ** 2 == pytest.approx(mixed.cov.sum().sum())


def test_export_uses_the_scale_and_survives_a_correlation_that_rounds_to_one():
    numbers = bl.to_uncertainties(line().fit({"x": np.add(LINE["x"], 1.7e9), "y": LINE["y"]}))
    assert numbers["b"].std_dev == pytest.approx(0.05972158, rel=1e-5)
    assert (numbers["a"] + numbers["b"] * (1.7e9 + 3)).std_dev == pytest.approx(0.08445906, rel=1e-4)
    with pytest.raises(bl.ImproperError):
        bl.to_uncertainties(line().fit({"x": [1, 2], "y": [1, 3]}))
