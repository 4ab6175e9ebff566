"""However the rows arrive, the posterior is the same."""

import itertools
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from known import LINE, OHM, RESISTOR, line
from problems import COMBINATIONS, NOISES, PRIORS, make_data, make_model
from pytest import approx

import bayeslsq as bl
from bayeslsq.internals import prior_of


def results(post):
    values = [*post.mean, *post.cov.values.ravel(), post.n, post.effective_n]
    if not prior_of(post).improper and not isinstance(post.model.dynamics, bl.Forgetting):
        values.append(post.log_evidence)
    return values


def random_chunks(data, rng):
    cuts = [0, *np.sort(rng.integers(0, len(data), 4)), len(data)]
    return [data.iloc[start:stop] for start, stop in itertools.pairwise(cuts)]


@pytest.mark.parametrize("combination", COMBINATIONS, ids="/".join)
def test_batch_equals_rows_chunks_history_merges_and_pickles(combination):
    seed = COMBINATIONS.index(combination)
    model, data, rng = make_model(*combination), make_data(30, seed), np.random.default_rng(seed)
    batch = approx(results(model.fit(data)), rel=1e-9)
    history, post = model.prior.track(data), model.prior
    for index, row in enumerate(data.to_dict("records")):
        if index % 7 == 6 and not getattr(model.dynamics, "half_life", None):
            reading = post.predict(row).observation
            found = [history.forecast[index], history.innovation_sd[index], history.log_score[index]]
            assert found == approx([*reading.mean(), *reading.std(), *reading.logpdf(row["y"])], rel=1e-8)
        post = post.update(row)
        if index % 7 == 6:
            assert [*history.mean.iloc[index], *history.sd.iloc[index]] == approx(
                [*post.mean, *post.sd], rel=1e-8
            )
    assert results(post) == batch
    assert results(history.posterior) == batch

    chunks, post = random_chunks(data, rng), model.prior
    for chunk in chunks:
        post = pickle.loads(pickle.dumps(post.update(chunk)))
    assert results(post) == batch
    assert results(model.fit(iter(chunks))) == batch
    if combination[2] == "static":
        fits = [make_model(*combination).fit(chunks[index]) for index in rng.permutation(5)]
        assert results(bl.merge(bl.merge(*fits[:2]), bl.merge(*fits[2:]))) == batch


@pytest.mark.parametrize(
    "combination", [one for one in COMBINATIONS if one[:2] in [("flat", "reciprocal"), ("proper", "per row")]]
)
def test_a_long_history_equals_fits_of_its_beginnings(combination):
    if combination == ("proper", "per row", "static"):
        combination = ("scaled", "inverse-gamma", "static")
    model, data = make_model(*combination), make_data(40_000)
    history = model.prior.track(data)
    for stop in (80, 5_000, 16_460, 16_461, 40_000):
        post, step = model.fit(data[:stop]), model.fit(data[: stop - 1]).track(data[stop - 1 : stop])
        assert [*history.mean.iloc[stop - 1], *history.sd.iloc[stop - 1]] == approx(
            [*post.mean, *post.sd], rel=1e-9
        )
        assert history.log_score[stop - 1] == approx(step.log_score.item(), rel=1e-8)


@pytest.mark.parametrize("noise", ["known", "per row", "half-normal", "inverse-gamma"])
@pytest.mark.parametrize("prior", ["proper", "scaled"])
def test_evidence_is_the_sum_of_the_log_scores(prior, noise):
    model, data = make_model(prior, noise), make_data(25).assign(k=1)
    assert model.prior.track(data).log_score.sum() == approx(model.fit(data).log_evidence, rel=1e-10)


@pytest.mark.parametrize("noise", ["per row", "half-normal"])
def test_a_count_equals_repeating_the_row(noise):
    model, data = make_model("proper", noise), make_data(9)
    counted, repeated = model.fit(data), model.fit(data.loc[data.index.repeat(data.k)].assign(k=1))
    assert [*counted.mean, *counted.sd, counted.log_evidence] == approx(
        [*repeated.mean, *repeated.sd, repeated.log_evidence]
    )


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("noise", ["known", "inverse-gamma"])
def test_swapping_priors_equals_fitting_again(prior, noise):
    data = make_data(20)
    swapped = make_model("flat", "known").fit(data).with_priors(PRIORS[prior], **NOISES[noise])
    direct = make_model(prior, noise).fit(data)
    assert swapped.sd.to_dict() == approx(direct.sd.to_dict())
    assert swapped.mean.to_dict() == approx(direct.mean.to_dict())


@pytest.mark.parametrize("by_rotations", [True, False])
def test_ten_million_rows_one_after_another_match_the_batch(by_rotations, monkeypatch):
    if by_rotations:
        monkeypatch.setattr("bayeslsq.likelihood.drift.DriftLikelihood.recurse", lambda *_: None)
    rng = np.random.default_rng(1)
    model = bl.Model(["a", "b"], noise_sd=0.5)
    # With steps of zero, the Kalman filter takes every row on its own and keeps none.
    streamed, batch = model.replace(dynamics=bl.Drift(step_sd=0)).prior, model.prior
    for _ in range(10):
        X = np.column_stack([np.ones(10**6), rng.uniform(5, 6, 10**6)])
        y = X @ [3.0, -2.0] + rng.normal(0, 0.5, 10**6)
        streamed, batch = streamed.update(X, y), batch.update(X, y)
    assert [*streamed.mean, *streamed.sd] == approx([*batch.mean, *batch.sd], rel=1e-9, abs=0)
    assert len(pickle.dumps(streamed)) < 2 * len(pickle.dumps(model.prior))


def test_results_cannot_change_the_posterior():
    data = {name: np.array(values) for name, values in RESISTOR.items()}
    post = OHM.fit(data)
    before, prediction = results(post), post.predict(data)
    expected = post.predict(RESISTOR).curve.mean()
    mean, cov = post.mean, post.cov
    mean.iloc[0] = cov.iloc[0, 0] = data["I"][0] = 99
    mean.index.name = "changed"
    post.update({"I": 1.0, "V": 2.0})
    assert (results(post), post.mean.index.name) == (before, None)
    assert prediction.curve.mean() == approx(expected)


def test_one_posterior_serves_many_threads():
    model, data = make_model("proper", "half-normal"), make_data(50)
    post = model.fit(data)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: post.summary().values.tolist(), range(8)))
    assert found == [model.fit(data).summary().values.tolist()] * 8


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_threaded_fits_survive_a_fork():
    X = np.random.default_rng(0).normal(size=(150_000, 3))
    model = bl.Model(["a", "b"])
    here = model.fit(X[:, :2], X[:, 2])
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        there = pool.submit(model.fit, X[:, :2], X[:, 2]).result(timeout=60)
    assert results(there) == results(here)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (line({"a": bl.Normal(0, sd=1)}), "priors"),
        (line(noise_sd=1), "noise"),
        (bl.Model("y = a + b*x**2", {"a": bl.Flat(), "b": bl.Flat()}), "terms"),
        (line(units={"x": "mA"}), "'A' and another in 'mA'"),
        (line(dynamics=bl.Window(3)), "order of its rows"),
    ],
)
def test_fits_of_different_models_do_not_merge(other, message):
    with pytest.raises(bl.BayesLsqError, match=message):
        bl.merge(line(units={"x": "A"}).fit(LINE), other.fit(LINE))


@pytest.mark.parametrize(
    "source",
    [
        "lambda x: [1, x**{power}]",
        "lambda x: [1, x**POWER]",
        "(lambda power: lambda x: [1, x**power])({power})",
        "lambda x: list(x ** ({power} * k) for k in range(2))",
    ],
)
def test_basis_functions_merge_only_if_they_are_the_same(source):
    def fit(power):
        basis = eval(source.format(power=power), {"POWER": power})
        return bl.Model.from_basis(basis, ["a", "b"]).fit(*LINE.values())

    assert bl.merge(fit(1), fit(1)).n == 10
    with pytest.raises(bl.ModelError, match="terms"):
        bl.merge(fit(1), fit(2))


@pytest.mark.parametrize("combination", [one for one in COMBINATIONS if one[1] in ("known", "inverse-gamma")])
def test_predicting_within_a_stream_equals_predicting_from_a_batch(combination):
    model, data = make_model(*combination), make_data(12)
    post = model.fit(data[:5])
    for index, row in enumerate(data.to_dict("records")[5:], 5):
        found, expected = post.predict(row), model.fit(data[:index]).predict(data[index : index + 1])
        assert found.summary().values == approx(expected.summary().values, rel=1e-9)
        post = post.update(row)


def test_a_stream_refuses_a_prediction_that_it_cannot_make():
    post = bl.Model(["a", "b"], noise_sd=1).fit([1.0, 3.0], 2.0).update([1.0, 3.0], 4.0)
    assert post.predict([1.0, 3.0]).curve.mean() == approx([3])
    with pytest.raises(bl.NotIdentifiedError):
        post.predict([1.0, 4.0])
    with pytest.raises(bl.DataError, match="missing"):
        post.update([1.0, 4.0], 5.0).predict([1.0, np.nan])
