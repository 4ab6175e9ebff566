"""The integral over sigma, against 150-digit arithmetic."""

import math

import numpy as np
import pytest
from known import LINE, OHM, RESISTOR, line
from oracles import SigmaIntegral
from pytest import approx
from scipy import stats

import bayeslsq as bl

FAMILIES = [
    lambda scale: None,
    lambda scale: bl.Flat(),
    lambda scale: bl.HalfNormal(scale),
    lambda scale: bl.HalfCauchy(scale),
    lambda scale: bl.HalfStudentT(scale, dof=3.5),
    lambda scale: bl.Exponential(mean=scale),
    lambda scale: bl.LogNormal(math.log(scale), 0.7),
    lambda scale: bl.InverseGammaVariance(2.5, scale**2),
]
KINDS = ["plain", "conflict", "wide", "graded", "some flat"]


def random_problem(seed):
    """Columns, response and priors each on scales of their own, from 1e-9 to 1e9."""
    rng = np.random.default_rng(seed)
    kind, family = KINDS[seed % 5], seed % 8
    rows, width = (2, 3) if kind == "wide" else (int(rng.integers(7, 30)), int(rng.integers(2, 4)))
    if kind == "wide" and family < 2:  # Two rows leave an improper prior on sigma improper.
        family += 2
    columns, unit = 10 ** rng.uniform(-9, 9, width), 10 ** rng.uniform(-9, 9)
    X, truth = (rng.normal(size=(rows, width)) + 1) * columns, rng.normal(size=width) * unit / columns
    y = X @ truth + 0.1 * unit * rng.normal(size=rows)
    sds = unit / columns * 10 ** rng.uniform(*((-5, 9) if kind in ("graded", "wide") else (-1, 1)), width)
    means = truth + sds * rng.normal(size=width) * (8 if kind == "conflict" else 1)
    if kind == "some flat":
        sds[seed % width] = np.inf
    return X, y, means, sds, FAMILIES[family](unit * 10 ** rng.uniform(-3 if kind == "conflict" else -1, 1))


def assert_matches_oracle(X, y, means, sds, sigma_prior, repeats=1):
    names = [f"c{j}" for j in range(len(means))]
    priors = {
        name: bl.Normal(mean, sd=sd) for name, mean, sd in zip(names, means, sds, strict=True) if sd < np.inf
    }
    model = bl.Model(names, priors, noise_sd=sigma_prior, counts="k")
    post, oracle = (
        model.fit({"x": X, "y": y, "k": repeats}),
        SigmaIntegral(X, y, means, sds, sigma_prior, repeats),
    )
    mean, sd = np.append(post.mean, post["sigma"].mean()), np.append(post.sd, post["sigma"].std())
    assert (np.abs(mean - oracle.mean) <= 1e-8 * np.maximum(oracle.sd, 1e-4 * np.abs(mean))).all()
    assert sd == approx(oracle.sd, rel=1e-8, abs=0)
    if len(priors) == len(names) and not isinstance(sigma_prior, bl.Flat | None):
        assert post.log_evidence == approx(oracle.log_evidence, rel=1e-12, abs=1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_random_problems_match_high_precision(seed):
    assert_matches_oracle(*random_problem(seed))


@pytest.mark.parametrize("repeats", [10**3, 2 * 10**8])
def test_holds_up_to_a_billion_rows(repeats):
    X = np.column_stack([np.ones(5), LINE["x"]])
    assert_matches_oracle(X, np.array(LINE["y"]), [1.0, 2.5], [1e-3, 0.1], bl.HalfCauchy(2), repeats)


def test_holds_for_one_row():
    assert_matches_oracle(np.array([[2.0]]), np.array([3.0]), [0.5], [1.5], bl.HalfNormal(2))


def test_holds_when_the_noise_is_a_billion_times_what_its_prior_expects():
    X = np.column_stack([np.ones(5), LINE["x"]])
    assert_matches_oracle(X, 1e9 * np.array(LINE["y"]), [0.0, 0.0], [10.0, 10.0], bl.HalfNormal(1))


def test_half_normal_resistor():
    post = OHM.replace(noise_sd=bl.HalfNormal(0.5)).fit(RESISTOR)
    assert [*post.mean, *post.sd] == approx(
        [4.979395172, 0.0661617357, 0.5959909653, 0.2423584563], abs=5e-10
    )
    assert (post["sigma"].mean(), post.log_evidence) == approx((0.230728889, -2.099875668), abs=5e-10)


def test_prior_and_data_in_conflict_give_two_modes():
    model = bl.Model("y = c", {"c": bl.Normal(0, sd=1.5)}, noise_sd=bl.HalfCauchy(5))
    post = model.fit({"y": [10.1, 9.9, 10.05, 9.95, 10.0]})
    assert (post["c"].mean(), post["c"].std()) == approx((1.591181291, 1.857433356), abs=5e-10)
    assert (post["sigma"].mean(), post.log_evidence) == approx((9.271560404, -19.75088666), abs=5e-9)
    grid = np.geomspace(0.01, 100, 4000)
    density = post["sigma"].pdf(grid)
    peaks = grid[1:-1][(density[1:-1] > density[:-2]) & (density[1:-1] > density[2:])]
    assert peaks == approx([0.079, 7.46], rel=0.01)


def test_a_moment_that_does_not_exist_is_infinite():
    model = line({"b": bl.Normal(2, sd=1)}, noise_sd=bl.HalfCauchy(1))
    post = model.fit({name: values[:2] for name, values in LINE.items()})
    assert post.sd["a"] == post["sigma"].std() == np.inf
    assert 0 < post.sd["b"] < 1
    assert np.isfinite([post["sigma"].mean(), *post["a"].interval(0.99)]).all()


def test_a_barely_finite_moment_includes_its_far_tail():
    data = {"y": [1.0, 2.0, 4.0], "k": 1.02}
    exact = bl.Model("y = c", {"c": bl.Flat()}, counts="k").fit(data)
    # An idle coefficient with a normal prior changes nothing, but forces the numerical integral.
    mixed = bl.Model("y = c + 0*d", {"c": bl.Flat(), "d": bl.Normal(0, sd=1)}, counts="k").fit(data)
    assert (mixed.sd["c"], mixed["sigma"].std()) == approx((exact.sd["c"], exact["sigma"].std()), rel=1e-9)


@pytest.mark.parametrize("priors", [{}, {"b": bl.Normal(0, sd=10)}])
def test_an_exact_fit_gives_its_line_as_a_limit(priors):
    two, five = (line(priors).fit({"x": np.arange(n) * 0.1, "y": 1 + np.arange(n) * 0.3}) for n in (2, 5))
    assert [*two.mean, *five.mean] == approx([1, 3, 1, 3])
    assert [*two.sd, *five.sd] == [np.inf, np.inf, 0, 0]
    assert (two["b"].interval(), five["b"].interval()) == ((-np.inf, np.inf), approx((3, 3)))
    for post in (two, five):
        assert not post.summary()[["mean", "sd", "median", "lower", "upper"]].isna().any(axis=None)
        with pytest.raises(bl.ImproperError, match="fit exactly"):
            post.sample(5)


@pytest.mark.parametrize("family", FAMILIES[2:])
def test_with_no_rows_the_posterior_is_the_prior(family):
    sigma_prior = family(0.5)
    prior = OHM.replace(noise_sd=sigma_prior).prior
    expected = {
        bl.HalfNormal: stats.halfnorm(scale=0.5).ppf(0.3),
        bl.HalfCauchy: stats.halfcauchy(scale=0.5).ppf(0.3),
        bl.HalfStudentT: stats.t(3.5, scale=0.5).ppf(0.65),
        bl.Exponential: stats.expon(scale=0.5).ppf(0.3),
        bl.LogNormal: stats.lognorm(0.7, scale=0.5).ppf(0.3),
        bl.InverseGammaVariance: stats.invgamma(2.5, scale=0.25).ppf(0.3) ** 0.5,
    }
    assert prior["sigma"].ppf(0.3) == approx(expected[type(sigma_prior)], rel=1e-9)
    assert [*prior.mean, *prior.sd, prior.log_evidence] == approx([4, 0, 3, 0.2**0.5, 0], abs=1e-10)


def test_conjugate_prior_matches_its_textbook_form():
    X, y = np.column_stack([np.ones(5), LINE["x"]]), np.array(LINE["y"])
    mean, cov = np.array([0.3, 1.5]), np.array([[4.0, -1.0], [-1.0, 2.0]])
    priors = {("a", "b"): bl.NoiseScaled(bl.JointNormal(mean, cov))}
    post = bl.Model("y = a + b*x", priors, noise_sd=bl.InverseGammaVariance(3, 0.4)).fit(LINE)
    precision = np.linalg.inv(cov) + X.T @ X
    centre = np.linalg.solve(precision, np.linalg.solve(cov, mean) + X.T @ y)
    scale = 0.4 + (y @ y + mean @ np.linalg.solve(cov, mean) - centre @ precision @ centre) / 2
    assert post.mean.values == approx(centre)
    assert post.cov.values == approx(scale / (3 + 2.5 - 1) * np.linalg.inv(precision))
    marginal = stats.multivariate_t(X @ mean, 0.4 / 3 * (np.eye(5) + X @ cov @ X.T), df=6)
    assert post.log_evidence == approx(marginal.logpdf(y))


def test_g_prior_shrinks_the_centred_slope():
    post = line({"b": bl.GPrior(9)}).fit(LINE)
    assert post.mean.values == approx([6.02 - 3 * 0.9 * 1.99, 0.9 * 1.99])
    squares = 0.107 + 10 * 1.99**2 / (1 + 9)
    assert (post["b"].scale, post["b"].dof) == approx((np.sqrt(0.9 * squares / 4 / 10), 4))


@pytest.mark.parametrize("noise_sd", [0.3, bl.HalfNormal(0.5)])
def test_g_prior_equals_the_joint_normal_that_it_stands_for(noise_sd):
    X = np.column_stack([np.ones(5), LINE["x"]])
    joint = bl.NoiseScaled(bl.JointNormal([0, 0], 5 * np.linalg.inv(X.T @ X)))
    one, other = (
        bl.Model(["a", "b"], prior, noise_sd=noise_sd).fit(X, LINE["y"])
        for prior in ({("a", "b"): bl.GPrior()}, joint)
    )
    assert [*one.mean, *one.sd, one.log_evidence] == approx([*other.mean, *other.sd, other.log_evidence])
