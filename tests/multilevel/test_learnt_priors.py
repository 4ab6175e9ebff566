"""Learnt widths, priors that are not normal, and tails, against the dense oracle."""

import numpy as np
import pandas as pd
import pytest
from dense_mixed import Grid, Mixed, figures, gap, half_t, reciprocal
from mixed_problems import KINDS, problem
from scipy import stats

import bayeslsq as bl
from bayeslsq.errors import ImproperError
from bayeslsq.internals import rows_of, solution_of

SIGMA = {"sigma": (reciprocal, 1.0)}
#: Rows that were seen no times, from which a formula learns its columns and nothing else.
UNSEEN = {"y": [1.0, 2.0], "x": [1.0, 2.0], "z": [3.0, 1.0], "g": ["b", "c"], "n": [0, 0]}


def line(centre=0.0, n=12):
    rng = np.random.default_rng(0)
    x = centre + rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": 2 + 0.4 * x + rng.normal(size=n)}), np.column_stack([np.ones(n), x])


def assert_agree(post, grid, coefficients, aim=1e-6):
    """Check the hyperparameters, the coefficients given by position, and the evidence."""
    unknowns, summary = (
        np.eye(grid.means.shape[1]),
        post.summary()[["mean", "sd", "lower", "median", "upper"]],
    )
    expected = {name: grid.hyperparameter(name) for name in grid.hyperparameters if name in post.parameters}
    expected |= {post.parameters[at]: grid.linear(unknowns[at]) for at in coefficients}
    errors = {name: gap(summary.loc[name], values) for name, values in expected.items()}
    assert max(errors.values()) < aim, errors
    assert solution_of(post).log_evidence() == pytest.approx(grid.log_evidence, abs=aim)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (bl.Uniform(0.2, 1.1), (stats.uniform(0.2, 0.9).logpdf, 1, 0.2, 1.1)),
        (bl.Uniform(0, 1e4), (stats.uniform(0, 1e4).logpdf, 1, 0, 1e4)),
        (bl.Uniform(30, 40), (stats.uniform(30, 10).logpdf, 31, 30, 40)),
        (bl.LogUniform(1e-3, 1e3), (stats.loguniform(1e-3, 1e3).logpdf, 1, 1e-3, 1e3)),
        (bl.Gamma(3, rate=2), (stats.gamma(3, scale=0.5).logpdf, 1)),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("n", [5, 12])
def test_priors_on_sigma(prior, density, n):
    data, X = line(n=n)
    post = bl.Model("y ~ x", priors={"x": bl.Normal(0, sd=2)}, noise_sd=prior).fit(data)
    grid = Grid(Mixed(data.y.to_numpy(), X, priors={1: (0, 2)}), {"sigma": density}, points=801)
    assert_agree(post, grid, [0, 1])


@pytest.mark.parametrize("centre", [0.0, 3.0, 1e3])
@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (bl.Uniform(0, 0.5), (stats.uniform(0, 0.5).logpdf, 0.3, 0, 0.5)),
        (bl.Uniform(-100, 100), (stats.uniform(-100, 200).logpdf, 0.3, -100, 100)),
        (bl.LogNormal(0, 1), (stats.lognorm(1).logpdf, 0.4)),
        (bl.Gamma(2, rate=3), (stats.gamma(2, scale=1 / 3).logpdf, 0.4)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_slope_whose_prior_is_not_normal(prior, density, centre):
    data, X = line(centre)
    post = bl.Model("y ~ x", priors={"x": prior}).fit(data)
    grid = Grid(
        Mixed(data.y.to_numpy(), X, priors={1: ("x", 0)}), {"x": density} | SIGMA, points=241, reach=20
    )
    assert_agree(post, grid, [0] * (centre == 0))
    # Far from the data, the intercept is the slope's mirror image.
    expected = grid.linear(np.eye(2)[0])
    if centre > 100:
        expected[2:] = data.y.mean() - data.x.mean() * grid.hyperparameter("x")[:1:-1]
    assert gap(figures(post["Intercept"]), expected) < min(0.005, 3 * post.numerical_error)
    np.testing.assert_allclose(post.cov, grid.cov(np.eye(2)), rtol=1e-5)


@pytest.mark.parametrize("center", [0.0, 4.0, 30.0])
def test_a_student_t_prior_in_agreement_and_in_conflict(center):
    data, X = line()
    post = bl.Model("y ~ x", priors={"x": bl.StudentT(center, scale=0.1, dof=4)}).fit(data)
    width = (lambda w: stats.invgamma.logpdf(w**2, 2, scale=0.02) + np.log(2 * w), 1.0)
    dense = Mixed(data.y.to_numpy(), X, priors={1: (center, "w")})
    assert_agree(post, Grid(dense, {"w": width} | SIGMA, points=301, reach=14), [0, 1])


def test_draws_when_no_coefficient_is_normal():
    post = bl.Model("y ~ 0 + x", priors={"x": bl.Uniform(0, 1)}).fit(line()[0])
    assert post.sample(4000, rng=0)["x"].mean() == pytest.approx(post["x"].mean(), abs=0.02)


def test_two_separate_modes():
    y = np.array([10.1, 9.9, 10.05, 9.95, 10.0])
    post = bl.Model("y ~ 1", priors=bl.Normal(0, sd=1.5), noise_sd=bl.Uniform(0, 50)).fit({"y": y})
    density = (stats.uniform(0, 50).logpdf, 1, 0, 50)
    assert_agree(
        post, Grid(Mixed(y, np.ones((5, 1)), priors={0: (0, 1.5)}), {"sigma": density}, points=2001), [0]
    )


@pytest.mark.parametrize(("rows", "columns"), [(30, 6), (8, 14), (60, 45)])
def test_a_learnt_width(rows, columns):
    rng, names = np.random.default_rng(0), [f"b{j}" for j in range(columns)]
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(0, 0.5, columns) + rng.normal(size=rows)
    post = bl.Model(names, priors=bl.Normal(0, sd=bl.HalfNormal(1)), noise_sd=bl.HalfNormal(2)).fit(X, y)
    hyperparameters = {"sd(*)": (stats.halfnorm.logpdf, 0.5), "sigma": (stats.halfnorm(scale=2).logpdf, 1.0)}
    dense = Mixed(y, X, priors=dict.fromkeys(range(columns), (0, "sd(*)")))
    assert_agree(
        post, Grid(dense, hyperparameters, points=141 if columns < 40 else 81, reach=18), [0, columns - 1]
    )


def test_a_learnt_width_of_many_coefficients():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 200))
    y = X @ rng.normal(0, 0.2, 200) + rng.normal(size=150)
    model = bl.Model([f"b{j}" for j in range(200)], priors=bl.Normal(0, sd=bl.HalfNormal(1)), noise_sd=1.0)
    post, (left, singular, right) = model.fit(X, y), np.linalg.svd(X, full_matrices=False)
    # Along the singular vectors the readings are independent.
    widths = np.linspace(0.02, 0.6, 600)[:, None]
    variances, projections = 1 + (widths * singular) ** 2, left.T @ y
    logs = stats.norm.logpdf(projections, 0, np.sqrt(variances)).sum(axis=1) - widths[:, 0] ** 2 / 2
    weights = np.exp(logs - logs.max())
    means = np.average(widths**2 * singular * projections / variances, 0, weights) @ right
    assert np.abs((post.mean - means) / post.sd).max() < 1e-6
    assert post["sd(*)"].mean() == pytest.approx(np.average(widths[:, 0], weights=weights), abs=1e-8)


def test_more_coefficients_than_rows_need_a_prior_on_sigma():
    X = np.random.default_rng(0).normal(size=(8, 15))
    model = bl.Model([f"b{j}" for j in range(14)], priors=bl.Normal(0, sd=bl.HalfNormal(1)))
    with pytest.raises(ImproperError, match="every row exactly"):
        model.fit(X[:, :-1], X[:, -1]).summary()


def test_a_smooth():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 40)
    data = {"x": x, "y": np.sin(x) + 0.3 * rng.normal(size=40)}
    post = bl.Model("y ~ s(x, k=8)").fit(data)
    learnt = [at for at, name in enumerate(post.mean.index) if name[-2].isdigit()]
    name = post.parameters[-2]
    dense = Mixed(data["y"], rows_of(post, data)[1].design, priors=dict.fromkeys(learnt, (0, name)))
    grid = Grid(dense, {name: (half_t(data["y"].std(ddof=1)), 1.0)} | SIGMA, points=121)
    assert_agree(post, grid, [0, 1, learnt[-1]])


def test_with_no_rows_the_posterior_is_the_prior():
    priors = {"*": bl.Normal(1, sd=2), "sd(g)": bl.HalfNormal(3), "cor(g)": bl.LKJ(2)}
    prior = bl.Model("y ~ x + (1 + x | g)", priors=priors, noise_sd=bl.Exponential(mean=2), counts="n").fit(
        UNSEEN
    )
    expected = {
        "x": stats.norm(1, 2),
        "sd(x|g)": stats.halfnorm(scale=3),
        "cor(Intercept,x|g)": stats.beta(2, 2, -1, 2),
        "sigma": stats.expon(scale=2),
    }
    assert max(gap(figures(prior[name]), figures(one)) for name, one in expected.items()) < 0.005
    assert prior.log_evidence == pytest.approx(0, abs=0.005)
    new = prior.predict({"x": [2.0], "g": ["a"]}, groups="new").curve
    assert new.var() == pytest.approx(5 * (4 + 9), rel=0.01)


@pytest.mark.parametrize("eta", [1, 3])
def test_an_lkj_prior_on_three_terms_integrates_to_one(eta):
    priors = {"*": bl.Normal(0, sd=1), "sd(g)": bl.LogNormal(0, 0.3), "cor(g)": bl.LKJ(eta)}
    prior = bl.Model("y ~ x + (1 + x + z | g)", priors=priors, noise_sd=1.0, counts="n").fit(UNSEEN)
    assert prior.log_evidence == pytest.approx(0, abs=0.005)
    assert gap(figures(prior["cor(x,z|g)"]), figures(stats.beta(eta + 0.5, eta + 0.5, -1, 2))) < 0.005


@pytest.mark.parametrize(
    ("groups", "prior", "moments"),
    [
        (2, bl.HalfCauchy(1), 1),
        (3, bl.HalfCauchy(1), 2),
        (3, bl.Flat(), 0),
        (4, bl.Flat(), 1),
        (5, bl.Flat(), 2),
    ],
)
def test_moments_that_few_groups_leave_infinite(groups, prior, moments):
    one = problem("intercepts", 0, groups=groups, rows=6)
    post = one.model.replace(priors={"sd(g)": prior}).fit(one.data)
    sd = post["sd(Intercept|g)"]
    assert np.isfinite([sd.mean(), sd.std()]).sum() == moments
    assert [*np.isfinite(post.sd)] == [moments == 2, True]
    density = half_t(1, 1) if isinstance(prior, bl.HalfCauchy) else np.zeros_like
    one.hyperparameters["sd(Intercept|g)"] = (density, 1.0)
    assert max(one.errors(post, one.grid(points=161)).values()) < 1e-6


@pytest.mark.parametrize(
    ("options", "priors", "message"),
    [({"groups": 2}, {"sd(g)": bl.Flat()}, "too few to bound"), ({"rows": 1, "groups": 9}, {}, "one row")],
)
def test_improper_posteriors_are_refused(options, priors, message):
    one = problem("intercepts", 0, **options)
    with pytest.raises(ImproperError, match=message):
        one.model.replace(priors=priors).fit(one.data).summary()


@pytest.mark.parametrize("kind", ["intercepts", "crossed"])
def test_large_offsets_cost_no_digits(kind):
    one = problem(kind, 0, noise="known", prior="normal", rows=20)
    data = one.data.assign(x=(one.data.x * 64).round(), y=(one.data.y * 64).round() / 64)
    near, far = one.model.fit(data), one.model.fit(data.assign(x=data.x + 1.7e9, y=data.y + 9e12))
    for name in ["x", "sd(Intercept|g)", "Intercept|g[2]"]:
        assert gap(figures(far[name]), figures(near[name])) < 1e-6


@pytest.mark.parametrize("kind", ["intercepts", "crossed"])
def test_a_direction_that_nothing_determines_changes_nothing_else(kind):
    one = problem(kind, 0, noise="known")
    data = one.data.assign(twice=2 * one.data.x)
    post = bl.Model(f"y ~ x + twice + {KINDS[kind][0]}", noise_sd="u").fit(data)
    plain = one.model.fit(data)
    for name in ["Intercept", "sd(Intercept|g)", "Intercept|g[2]"]:
        assert gap(figures(post[name]), figures(plain[name])) < 1e-6
    np.testing.assert_allclose(post.predict(data).curve.std(), plain.predict(data).curve.std(), rtol=1e-6)
