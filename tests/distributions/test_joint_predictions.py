"""The rows of a prediction vary together, and its density is right far into the tails."""

import tracemalloc

import mpmath as mp
import numpy as np
import pytest
from oracles import SigmaIntegral, gaussian_posterior
from scipy import stats

import bayeslsq as bl
from bayeslsq.internals import solution_of

LINE = {"x": np.arange(1.0, 6), "y": np.array([2.1, 3.9, 6.2, 7.8, 10.1])}
RNG = np.random.default_rng(4)
X = np.linspace(1, 5, 12)
DATA = {"x": X, "y": 3 + 2 * X + 0.3 * RNG.normal(size=12), "w": RNG.uniform(0.5, 2, 12)}
NEW = {"x": np.array([0.0, 6, 9]), "w": np.array([1.0, 4, 0.25])}
WIDE = bl.Normal(0, sd=5)
MODELS = {
    "known": bl.Model("y ~ x", noise_sd=0.3),
    "unknown": bl.Model("y ~ x"),
    "weights": bl.Model("y ~ x", weights="w"),
    "error bars": bl.Model("y ~ x", noise_sd="0.3*w"),
    "integral": bl.Model("y ~ x", {"x": bl.Normal(1.8, sd=0.1)}, noise_sd=bl.HalfNormal(1)),
    "log, known": bl.Model("log(y) ~ x", noise_sd=0.1),
    "log, integral": bl.Model("log(y) ~ x", WIDE, noise_sd=bl.HalfNormal(0.05)),
    "drift": bl.Model("y ~ x", WIDE, noise_sd=0.3, dynamics=bl.Drift(step_sd=0.05)),
}


def predictions():
    yield from (pytest.param(model, id=name) for name, model in MODELS.items())
    yield pytest.param(None, id="average")


def predict(model):
    if model:
        return model.fit(DATA).predict(NEW)
    rivals = [
        bl.Model(text, WIDE, noise_sd=0.3) for text in ("y ~ x", "y ~ x + sin(x)", "y ~ x + log(x + 1)")
    ]
    return bl.compare(rivals, DATA).predict(NEW)


def test_a_difference_of_two_rows_is_the_slope():
    post = bl.Model("y ~ x").fit(LINE)
    curve = post.predict({"x": [20, 21, 21]}).curve
    assert curve.combine([-1, 1, 0]).interval() == pytest.approx((1.79993929, 2.18006071))
    draws = curve.rvs(4000, rng=0)
    assert np.array_equal(draws[:, 1], draws[:, 2])
    assert stats.kstest(draws[:, 1] - draws[:, 0], stats.t(3, 1.99, 0.05972158).cdf).pvalue > 0.01


def test_covariance_is_the_textbook_one():
    design, new = np.c_[np.ones(12), X], np.c_[np.ones(3), NEW["x"]]
    _, cov = gaussian_posterior(
        design, DATA["y"], np.diag((0.3 * DATA["w"]) ** 2), np.zeros(2), np.zeros((2, 2))
    )
    prediction = predict(MODELS["error bars"])
    assert prediction.curve.cov() == pytest.approx(new @ cov @ new.T)
    assert prediction.observation.cov() == pytest.approx(new @ cov @ new.T + np.diag((0.3 * NEW["w"]) ** 2))


def test_covariance_keeps_its_digits_at_a_large_offset():
    near, far = (
        bl.Model("y ~ x", noise_sd=0.2)
        .fit(LINE | {"x": LINE["x"] + origin})
        .predict({"x": NEW["x"] + origin})
        for origin in (0, 1.7e9)
    )
    assert far.curve.cov() == pytest.approx(near.curve.cov(), rel=1e-5)


@pytest.mark.parametrize("part", ["curve", "observation"])
@pytest.mark.parametrize("model", [*predictions()])
def test_draws_covariance_and_sums_agree(model, part):
    rows, weights = getattr(predict(model), part), np.array([0.5, -1.0, 2.0])
    draws, cov, total = rows.rvs(100_000, rng=1), rows.cov(), rows.combine(weights)
    sds = rows.std()
    assert np.sqrt(cov.diagonal()) == pytest.approx(sds)
    assert np.cov(draws.T) / np.outer(sds, sds) == pytest.approx(cov / np.outer(sds, sds), abs=0.04)
    assert total.mean() == pytest.approx(weights @ rows.mean())
    assert total.var() == pytest.approx(weights @ cov @ weights)
    assert total.cdf(np.quantile(draws @ weights, [0.025, 0.5, 0.975])) == pytest.approx(
        [0.025, 0.5, 0.975], abs=0.006
    )


def test_a_known_sd_adds_to_the_variance_of_a_student_t():
    prediction = bl.Model("y ~ x").fit(DATA).predict(NEW, noise_sd=0.2)
    assert prediction.observation.cov() == pytest.approx(prediction.curve.cov() + 0.04 * np.eye(3))


def test_a_log_response_with_unknown_noise_has_quantiles_but_no_moments():
    curve = bl.exponential().fit(DATA).predict(NEW).curve
    assert np.isinf(curve.cov()).all()
    one = curve.combine([0, 1, 0])
    assert one.std() == np.inf
    spread = np.ptp(one.ppf([0.1587, 0.8413])) / 2
    assert one.interval() == pytest.approx(
        np.array(curve.interval())[:, 1], abs=4 * one.numerical_error * spread
    )


def test_a_stream_forecast_is_joint_too():
    post = bl.polynomial(1).fit(LINE).update({"x": 6.0, "y": 12.0})
    quick, general = post.predict({"x": 7.0}), post.predict({"x": [7.0]})
    assert quick.curve.cov() == pytest.approx(general.curve.cov())
    assert quick.observation.combine([2]).interval() == pytest.approx(
        general.observation.combine([2]).interval()
    )


def test_draws_and_sums_take_memory_linear_in_the_rows():
    rows = 50_000
    observation = MODELS["integral"].fit(DATA).predict({"x": np.linspace(0, 1, rows)}).observation
    tracemalloc.start()
    observation.rvs(2, rng=0), observation.combine(np.full(rows, 1 / rows)).interval()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * rows


def test_combine_refuses_what_is_not_one_weight_for_each_row():
    post = bl.Model("y ~ x").fit(LINE)
    for weights in ([1], [1, np.nan], "ab", [[1, 1]]):
        with pytest.raises(bl.DataError, match="each of the 2 rows"):
            post.predict({"x": [1, 2]}).curve.combine(weights)
    with pytest.raises(bl.UnsupportedError, match="one quantity"):
        post["x"].cov()


@pytest.mark.parametrize(("jump", "score"), [(10, -184.09), (30, -387.02)])
def test_a_far_reading_scores_alike_by_every_route(jump, score):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = x + 0.3 * rng.normal(size=200)
    y[-1] += jump
    model = bl.Model("y = b*x", {"b": bl.Normal(0, sd=10)}, noise_sd=bl.HalfNormal(1))
    data = {"x": x, "y": y}
    post, history = model.fit(data), model.prior.track(data)
    forecast = model.fit({"x": x[:-1], "y": y[:-1]}).predict({"x": x[-1:]}).observation
    found = bl.loo(post, data).pointwise.iloc[-1], history.log_score.iloc[-1], forecast.logpdf(y[-1])[0]
    assert found == pytest.approx([score] * 3, abs=0.005)
    assert forecast.pdf(y[-1])[0] == pytest.approx(np.exp(score), rel=0.006, abs=0)
    assert history.log_score.sum() == pytest.approx(post.log_evidence, abs=1e-8)


@pytest.mark.parametrize("sigma", [bl.HalfNormal(1), bl.HalfCauchy(1), bl.LogNormal(0, 0.5)], ids=repr)
def test_the_density_of_a_far_reading_is_a_ratio_of_evidences(sigma):
    model = bl.Model(["a", "b"], bl.Normal(0, sd=3), noise_sd=sigma)
    design = np.c_[np.ones(13), np.append(X, 7.0)]
    before = SigmaIntegral(design[:-1], DATA["y"], [0, 0], [3, 3], sigma).log_evidence
    after = SigmaIntegral(design, np.append(DATA["y"], -400.0), [0, 0], [3, 3], sigma).log_evidence
    forecast = model.fit(design[:-1], DATA["y"]).predict(design[-1:]).observation
    assert forecast.logpdf(-400.0)[0] == pytest.approx(float(mp.mpf(after) - before), abs=1e-6)


@pytest.mark.parametrize(
    "sigma", [bl.HalfNormal(1), bl.HalfCauchy(1), bl.Exponential(mean=1), None], ids=repr
)
def test_log_scores_add_up_however_far_out_the_readings_lie(sigma):
    model = bl.Model("y ~ x", {"x": WIDE}, noise_sd=sigma)
    post, readings = model.fit(DATA), 10.0 ** np.arange(1, 14)
    evidences = [solution_of(post.update({"x": [2.0], "y": [y]})).log_evidence() for y in readings]
    found = post.predict({"x": [2.0]}).observation.logpdf(readings[:, None])[:, 0]
    assert found == pytest.approx(np.array(evidences) - solution_of(post).log_evidence(), rel=1e-8)


@pytest.mark.parametrize("sigma", [bl.HalfNormal(1), bl.HalfCauchy(1), bl.LogNormal(0, 1), None], ids=repr)
@pytest.mark.parametrize("rows", [3, 12])
def test_far_densities_fall_steadily_in_bounded_memory(sigma, rows):
    post = bl.Model("y ~ x", {"x": WIDE}, noise_sd=sigma).fit({name: DATA[name][:rows] for name in DATA})
    tracemalloc.start()
    for name in ("x", "Intercept"):
        densities = post[name].logpdf(np.geomspace(10, 1e99, 400))
        assert (densities[1:] <= densities[:-1]).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e8
