"""Effects, predictions, draws and leave-one-out of multilevel fits, against the dense oracle."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from dense_mixed import Grid, figures, gap
from mixed_problems import KINDS, problem
from scipy import special, stats

import bayeslsq as bl
from bayeslsq.inference.hyper.conditional import Conditional
from bayeslsq.internals import likelihood_of, prior_of, rows_of

CASES = [
    ("intercepts", "unknown"),
    ("intercepts", "weights"),
    ("slopes alone", "counts"),
    ("nested", "known"),
    ("crossed", "known"),
]


@functools.cache
def solved(kind, noise):
    one = problem(kind, 1, noise=noise, prior="normal", rows=3)
    return one, one.model.fit(one.data), one.grid(points=81, reach=20)


def new_rows(one):
    """Return rows of known levels, of unseen ones, and of both. Two share their unseen levels."""
    g, h, top = one.data[["g", "h", "top"]].max() + 1
    columns = {"g": [0, 3, g, g, 1], "h": [1, 0, 0, h, h], "top": [0, 1, 1, top, 0]}
    return pd.DataFrame(columns | {"x": [0.5, -1, 2, 1, 3], "z": [1, 2, 0, -1, 1], "u": 0.7, "w": 0.7**-2})


@pytest.mark.parametrize(("kind", "noise"), CASES)
def test_predictions_for_known_and_new_groups(kind, noise):
    one, post, grid = solved(kind, noise)
    new = new_rows(one)
    prediction, design = post.predict(new, groups="new"), one.design(new)
    sd = 0.7 if noise in ("known", "weights") else 1.0
    for curve, reading, row in zip(
        figures(prediction.curve).T, figures(prediction.observation).T, design, strict=True
    ):
        assert gap(curve, grid.linear(row)) < 1e-6
        assert gap(reading, grid.linear(row, sd)) < 1e-6
    cov, weights = grid.cov(design), np.array([1, -2, 1, -1, 0.5])
    np.testing.assert_allclose(prediction.curve.cov(), cov, atol=1e-6 * cov.diagonal().min())
    np.testing.assert_allclose(post.cov, grid.cov(np.eye(2, design.shape[1])), rtol=2e-6, atol=1e-7)
    assert gap(figures(prediction.curve.combine(weights)), grid.linear(weights @ design)) < 1e-6
    draws, sds = np.asarray(prediction.curve.rvs(40_000, rng=0)), np.sqrt(cov.diagonal())
    assert np.abs((draws.mean(axis=0) - prediction.curve.mean()) / sds).max() < 0.02
    assert np.abs((np.cov(draws.T) - cov) / np.outer(sds, sds)).max() < 0.04


@pytest.mark.parametrize(("kind", "noise"), CASES)
def test_leaving_out_rows_and_groups(kind, noise):
    one, post, grid = solved(kind, noise)
    pointwise = bl.loo(post, one.data).pointwise
    members = [np.flatnonzero(one.data.g == level) for level in (0, 2)]
    by_group = bl.loo(post, one.data, by="g").pointwise[[0, 2]]
    lesser = [one.dense.without(0, 1), one.dense.without(5, 1), *map(one.dense.without, members)]
    expected = [
        grid.log_evidence - Grid(dense, one.hyperparameters, one.fixed, 61, 20).log_evidence
        for dense in lesser
    ]
    np.testing.assert_allclose([pointwise[0], pointwise[5], *by_group], expected, atol=1e-4)


def test_a_density_far_in_the_tail():
    one, post, _ = solved("intercepts", "unknown")
    new = new_rows(one)[:1]
    reading = post.predict(new).observation.combine([1.0])
    far, grid = reading.mean() + 15 * reading.std(), one.grid(points=201, reach=20)
    logs = stats.norm.logpdf(far, *grid.normals(one.design(new)[0], 1.0))
    assert reading.logpdf(far) == pytest.approx(special.logsumexp(logs, b=grid.weights), abs=1e-4)


def test_a_log_response():
    one, _, grid = solved("nested", "known")
    model = bl.Model("log(v) ~ x + (1 | g) + (1 | top)", priors=one.model.priors, noise_sd="u")
    new = new_rows(one)[:2]
    curve = model.fit(one.data.assign(v=np.exp(one.data.y))).predict(new).curve
    for found, row in zip(figures(curve).T, one.design(new), strict=True):
        means, sds = grid.normals(row)
        first, second = (grid.weights @ np.exp(k * means + (k * sds) ** 2 / 2) for k in (1, 2))
        assert gap(found, [first, np.sqrt(second - first**2), *np.exp(grid.linear(row)[2:])]) < 1e-5


@pytest.mark.parametrize("ratio", [0.0, 1.0, 1e6])
@pytest.mark.parametrize("groups", [6, 45])
@pytest.mark.parametrize("kind", KINDS)
def test_the_gaussian_at_given_hyperparameters(kind, groups, ratio):
    one = problem(kind, 2, groups=groups, ratio=ratio, noise="weights", centre=2.0, rows=5)
    mixing, rng = unsolved(one), np.random.default_rng(0)
    values = {
        name: rng.uniform(-0.45, 0.45, 3) if ends else guess * np.exp(rng.normal(size=3))
        for name, (_, guess, *ends) in one.hyperparameters.items()
    }
    reducer, conditional, rows = mixing
    logs, means, roots = one.dense.at(values)
    reduced, design = reducer.at(values), one.design(new_rows(one))
    # LKJ(1) on three terms has the density 2 / pi**2, and the integrator's own prior is 1 / 8.
    constant = np.log(16 / np.pi**2) * (kind == "two slopes")
    np.testing.assert_allclose(
        conditional.log_likelihood(values, reduced), logs + constant, atol=1e-6, rtol=1e-8
    )
    terms = reducer.quantities(rows).at(values)
    found, shared = terms.through(conditional.gaussians(values, reduced))
    own = np.zeros((3, len(design), terms.normals.max() + 1))
    own[:, terms.owners, terms.normals] = (terms.loadings * values["sigma"]).T
    spread, expected = np.concatenate([shared, own], axis=2), design @ roots
    sds = np.linalg.norm(expected, axis=2, keepdims=True)
    assert np.abs((found - means @ design.T) / sds[..., 0]).max() < 1e-6
    spread, expected = spread / sds, expected / sds
    np.testing.assert_allclose(spread @ spread.mT, expected @ expected.mT, atol=1e-6)


def unsolved(one):
    """Return what gives the Gaussian at given hyperparameters, and some new rows for it."""
    post = one.model.prior.update(one.data)
    reducer = likelihood_of(post).reducer(prior_of(post))
    return reducer, Conditional(prior_of(post), reducer.pooled), rows_of(post, new_rows(one).assign(y=0.0))[1]


@pytest.mark.parametrize("kind", ["intercepts", "nested", "crossed", "slopes"])
def test_every_route_gives_the_same_posterior(kind):
    one = problem(kind, 3, noise="counts", groups=8, prior="normal")
    data, model = one.data.sample(frac=1, random_state=0), one.model
    batch, chunks = model.fit(data), [data[:4], data[4:13], data[13:]]
    routes = [
        functools.reduce(bl.Posterior.update, (data[at : at + 1] for at in range(len(data))), model.prior),
        functools.reduce(bl.Posterior.update, chunks, model.prior),
        bl.merge(*(model.prior.update(chunk) for chunk in chunks)),
        pickle.loads(pickle.dumps(batch)),
    ]
    for post in routes:
        for table in (bl.Posterior.summary, lambda post: post.group_effects("g")):
            assert (table(post) - table(batch)).div(table(batch)["sd"], axis=0).abs().max(axis=None) < 1e-6
