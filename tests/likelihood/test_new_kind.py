"""A kind of likelihood that the rest of the package has never heard of works through the same calls."""

import dataclasses
import pickle

import numpy as np
import pytest
from pytest import approx

import bayeslsq as bl
from bayeslsq.internals import likelihood_of
from bayeslsq.kernels.sufficient import Statistics
from bayeslsq.likelihood import Likelihood
from bayeslsq.likelihood.static import StaticLikelihood

X = np.random.default_rng(0).normal(size=40)
Y = 1 + 2 * X + np.random.default_rng(1).normal(size=40)


@dataclasses.dataclass(frozen=True, eq=False)
class Summing(Likelihood):
    """Keeps the sum of the readings beside their triangle."""

    total: float

    def update(self, rows, prior):
        added = StaticLikelihood.of(rows)
        return self.merge(Summing(added.pooled, added.rows, rows.dropped, rows.target.sum()))

    def merge(self, other):
        first, second = (StaticLikelihood(part.pooled, part.rows, part.dropped) for part in (self, other))
        both = first.merge(second)
        return Summing(both.pooled, both.rows, both.dropped, self.total + other.total)


@pytest.fixture
def model(monkeypatch):
    def start(reader, dynamics, prior):
        return Summing(Statistics.empty(len(reader.design.names)), 0, 0, 0.0)

    monkeypatch.setattr("bayeslsq.fit.starting_likelihood", start)
    return bl.Model("y ~ x")


def test_it_keeps_its_own_fields_through_updates_merges_and_pickles(model):
    first = model.fit({"x": X[:20], "y": Y[:20]}).update({"x": X[20], "y": Y[20]})
    merged = bl.merge(model.prior, first, model.fit({"x": X[21:], "y": Y[21:]}))
    post = pickle.loads(pickle.dumps(merged)).with_priors(noise_sd=1)
    slope, intercept = np.polyfit(X, Y, 1)
    assert (post.n, likelihood_of(post).total) == (40, approx(Y.sum()))
    assert post.mean.values == approx([intercept, slope])
    assert post.predict({"x": [3.0]}).observation.mean() == approx(intercept + 3 * slope)


def test_what_it_does_not_provide_is_refused(model):
    data = {"x": X, "y": Y, "g": X > 0}
    for ask in (model.prior.track, model.prior.smooth, lambda data: bl.fit_groups(model, data, "g")):
        with pytest.raises(bl.UnsupportedError):
            ask(data)


@pytest.mark.parametrize("dynamics", [None, bl.Forgetting(0.9), bl.Window(5), bl.Drift(step_sd=0.1)], ids=str)
def test_later_rows_leave_an_earlier_likelihood_as_it_was(dynamics):
    design = np.column_stack([np.ones(40), X])
    model = bl.Model(["a", "b"], bl.Normal(0, sd=3), noise_sd=1, dynamics=dynamics)
    post = model.fit(design[:20], Y[:20]).update(design[20], Y[20])
    before = pickle.dumps(likelihood_of(post))
    post.predict(design[21]).observation.mean()
    post.update(design[21], Y[21])
    post.update(design[21:], Y[21:])
    post.track(design[21:], Y[21:])
    np.testing.assert_equal(vars(likelihood_of(post)), vars(pickle.loads(before)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        likelihood_of(post).rows = 0
