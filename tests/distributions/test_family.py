"""The general mixture, transform and grid, against SciPy's distributions."""

import math
import pickle

import numpy as np
import pytest
from known import LINE, line
from pytest import approx
from scipy import integrate, stats

import bayeslsq as bl
from bayeslsq.distributions.marginal import StudentT
from bayeslsq.distributions.mixture import NormalMixture
from bayeslsq.distributions.tabulated import Tabulated
from bayeslsq.distributions.transformed import Transformed, exponential, powered

LEVELS = np.array([1e-12, 1e-5, 0.025, 0.3, 0.5, 0.8, 0.999])


def mixture_of(weights, means, sds, **hooks):
    mean = weights @ means
    sd = math.sqrt(weights @ ((means - mean) ** 2 + sds**2))
    return NormalMixture(weights, lambda rows: ((means - mean)[None], sds[None]), mean, sd, **hooks)


@pytest.mark.parametrize("seed", range(40))
def test_the_quantiles_of_any_mixture_invert_its_cdf(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 12)
    weights, means = rng.dirichlet(np.full(count, 0.3)), rng.normal(size=count) * 10 ** rng.uniform(-2, 2)
    sds, levels = 10 ** rng.uniform(-2, 2, count), np.append(LEVELS, rng.random(50))
    quantiles = mixture_of(weights, means, sds).ppf(levels)
    assert stats.norm.cdf(quantiles[:, None], means, sds) @ weights == approx(levels, rel=1e-8, abs=0)


def test_only_logpdf_and_a_few_terms_of_a_moment_need_the_far_tail():
    weights, means, sds, asked = np.array([0.5, 0.5]), np.zeros(2), np.array([1.0, 2.0]), []

    def far_logpdf(rows, gaps):
        asked.extend(gaps)
        return np.logaddexp(stats.norm.logpdf(gaps), stats.norm.logpdf(gaps, 0, 2)) - math.log(2)

    mixture = mixture_of(weights, means, sds, far_logpdf=far_logpdf)
    mixture.bulk_logpdf(np.linspace(-100, 100, 1000)), mixture.hdi(0.999999), mixture.logpdf(1.0)
    assert not asked
    assert mixture.logpdf([0.0, 50.0])[1] == approx(stats.norm.logpdf(50, 0, 2) - math.log(2))
    assert asked == [50.0]
    assert mixture.moment(lambda x: x**3, 2) == approx(15 * (1 + 64) / 2, rel=1e-11)
    assert len(asked) < 150


def test_a_coarse_grid_gives_probabilities_to_seven_digits_and_moments_to_six():
    exact, points = stats.gumbel_r(), np.arange(-4, 30, 0.06)
    table, between = Tabulated(points, 7 * exact.pdf(points)), np.linspace(-2, 8, 999)
    assert table.cdf(between) == approx(exact.cdf(between), abs=1e-7)
    assert exact.cdf(table.ppf(LEVELS)) == approx(LEVELS, abs=1e-7)
    assert (table.mean(), table.std()) == approx((exact.mean(), exact.std()), abs=1e-6)


def test_a_function_of_a_grid_with_hard_ends_has_exact_moments():
    found = Transformed(Tabulated(np.linspace(0, 1, 30), np.ones(30)), *exponential())
    exact = stats.loguniform(1, math.e)
    assert (found.mean(), found.std(), found.pdf(2.0)) == approx((exact.mean(), exact.std(), 0.5), rel=1e-9)
    assert (found.pdf(3.0), found.tail) == (0, math.inf)


@pytest.mark.parametrize("dof", [2.5, 5.0, 6.5, 30.0])
def test_a_transform_finds_which_moments_a_heavy_tail_leaves(dof):
    cube = Transformed(
        StudentT(0.0, 1.0, dof),
        lambda x: -(x**3),
        lambda y: -np.cbrt(y),
        lambda x: np.log(3 * x**2),
        rising=False,
    )
    sixth = 15 * dof**3 / ((dof - 2) * (dof - 4) * (dof - 6)) if dof > 6 else math.inf
    assert (cube.tail, cube.mean(), cube.var()) == approx((dof / 3, 0, sixth), rel=1e-9, abs=1e-9)
    assert cube.cdf(-8.0) == approx(stats.t.sf(2, dof))


def test_a_precision_is_a_gamma():
    found, exact = powered(line().fit(LINE)["sigma"], 1.0, -2.0), stats.gamma(1.5, scale=2 / 0.107)
    assert (found.mean(), found.std(), found.pdf(9.0)) == approx(
        (exact.mean(), exact.std(), exact.pdf(9)), rel=1e-9
    )


def test_a_high_moment_of_a_mixture_counts_sigma_beyond_its_nodes():
    data = {"y": np.arange(8.0)}
    # An idle coefficient with a normal prior changes nothing, but forces the numerical integral.
    mixed = bl.Model("y = c + 0*d", {"c": bl.Flat(), "d": bl.Normal(0, sd=1)}).fit(data)
    sixth = 15 * 7**3 / (5 * 3 * 1) * (6 / 8) ** 3
    assert bl.derive(mixed, "(c - 3.5)**3").var() == approx(sixth, rel=1e-8)


@pytest.mark.parametrize("ends", [(2.0, 5.0), (40.0, 60.0)])
def test_the_posterior_of_x_is_right_even_where_its_prior_conflicts_with_the_reading(ends):
    post = line(noise_sd=bl.HalfNormal(0.3)).fit(LINE)
    x = np.linspace(*ends, 601)
    density = np.exp(post.predict({"x": x}).observation.logpdf(6.0))
    mean = integrate.simpson(x * density, x=x) / integrate.simpson(density, x=x)
    assert bl.invert(post, 6.0, prior=ends).posterior.mean() == approx(mean, rel=1e-6)


def test_mixed_and_exponentiated_marginals_can_be_pickled():
    post = bl.exponential(log_noise_sd=bl.HalfNormal(0.1)).fit(LINE)
    for marginal in (post["a"], post["b"], post["sigma"]):
        assert pickle.loads(pickle.dumps(marginal)).interval() == marginal.interval()


def test_the_reciprocal_of_a_sigma_that_may_be_zero_has_no_mean():
    # Two rows say nothing of the noise about a line, so sigma keeps its half-Cauchy prior.
    flat = {"a": bl.Flat(), "b": bl.Flat()}
    post = line(flat, noise_sd=bl.HalfCauchy(1)).fit({"x": [1, 2], "y": [2.1, 3.9]})
    assert bl.derive(post, "1/sigma").mean() == math.inf
    assert bl.derive(post, "sigma**-0.5").mean() == approx(math.sqrt(2), rel=1e-9)
