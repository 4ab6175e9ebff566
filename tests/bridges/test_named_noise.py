"""The variable that sizes a PyMC model's noise keeps its name and its meaning."""

import pickle

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslsq as bl

X = np.arange(1.0, 9.0)
Y = 2 * X + np.array([0.3, -0.5, 0.1, 0.8, -0.2, -0.9, 0.4, 0.1])
MORE = {"x": np.array([[9.0], [10.0]]), "y": np.array([18.4, 19.1])}


def precision(x, y):
    """With a flat slope, a Gamma(2, rate 3) prior on the precision has this posterior."""
    squares = y @ y - (x @ y) ** 2 / (x @ x)
    return stats.gamma(2 + (len(x) - 1) / 2, scale=1 / (3 + squares / 2))


@pytest.fixture(scope="module", params=["tau", "sigma"])
def imported(request):
    with pm.Model() as model:
        # PyMC 5 would hold the reciprocal of a plain 3 in single precision.
        pm.Normal("y", pm.Flat("slope") * X, tau=pm.Gamma(request.param, 2, np.float64(3)), observed=Y)
    return request.param, bl.from_pymc(model)


def test_the_name_survives(imported, tmp_path):
    name, post = imported
    assert type(post) is bl.Posterior
    bl.save(post, tmp_path / "fit.json")
    same, longer = precision(X, Y), precision(np.append(X, MORE["x"]), np.append(Y, MORE["y"]))
    for found, expected in (
        (post.with_priors({"slope": bl.Flat()}), same),
        (pickle.loads(pickle.dumps(post.model)).fit(post.data), same),
        (bl.load(tmp_path / "fit.json"), same),
        (post.update(MORE), longer),
        (post.update([9.0], 18.4).update([10.0], 19.1), longer),
        (bl.merge(post, post.model.fit(MORE)), longer),
        (bl.load(tmp_path / "fit.json").update(MORE), longer),
    ):
        assert found.parameters == ("slope", name)
        assert found[name].interval(0.9) == pytest.approx(expected.interval(0.9), rel=1e-8)
        assert found.summary().loc[name, "mean"] == pytest.approx(expected.mean(), rel=1e-6)
        assert bl.describe(found).to_dict()["parameters"][name]["median"] == pytest.approx(expected.median())
        assert bl.derive(found, f"2*{name}").median() == pytest.approx(2 * expected.median())
        assert stats.kstest(found.sample(2000, rng=0)[name], expected.cdf).pvalue > 1e-3
    assert post.with_priors(noise_sd=1.0).parameters == ("slope",)


def test_studies_and_the_twin_go_by_it(imported):
    name, post = imported
    model = post.model.replace(priors=bl.NoiseScaled(bl.Normal(0, sd=2)))
    drawn = bl.simulate(model, post.data, 2000, rng=0).parameters[name]
    assert stats.kstest(drawn, stats.gamma(2, scale=1 / 3).cdf).pvalue > 1e-3
    assert bl.calibrate(model, post.data, 100, rng=0).passed
    assert bl.crosscheck(model, post.data, bl.to_arviz(model.fit(post.data))).passed
    twin = bl.to_pymc(model, post.data, standardize=False)
    assert twin[name].eval({twin["sigma^2"]: 4.0}, mode="FAST_COMPILE") == pytest.approx(0.25)
