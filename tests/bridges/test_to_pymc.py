"""The twin's density, which needs no sampling to check."""

import numpy as np
import pytest
from known import LINE, OHM, RESISTOR, line
from scipy import stats
from twin_cases import CASES, DATA, DRIFT, N, normals, x, y

import bayeslsq as bl
from bayeslsq.bridges.pymc.runtime import pm, pytensor, without_compiler
from bayeslsq.fit import Fit
from bayeslsq.internals import specification_of


@pytest.fixture(autouse=True)
def no_compiler():
    with without_compiler():
        yield


def density_gaps(twin, names, log_posterior):
    """Return the twin's log density less the textbook's at some points, both over the named variables."""
    values = twin.value_vars
    named = twin.replace_rvs_by_values([twin[name] for name in names])
    compiled = pytensor.function(values, [twin.logp(), *named], on_unused_input="ignore")
    shapes, generator = twin.eval_rv_shapes(), np.random.default_rng(0)
    ends = np.cumsum([np.prod(shapes[value.name], dtype=int) for value in values])

    def evaluate(point):
        parts = zip(values, np.split(point, ends), strict=False)
        log_density, *outputs = compiled(*(part.reshape(shapes[value.name]) for value, part in parts))
        return log_density, np.hstack(outputs)

    gaps = []
    for point in generator.uniform(-1, 1, (4, ends[-1])):
        log_density, parameters = evaluate(point)
        jacobian = [(evaluate(point + h)[1] - evaluate(point - h)[1]) / 2e-5 for h in 1e-5 * np.eye(ends[-1])]
        gaps.append(log_density - np.linalg.slogdet(jacobian)[1] - log_posterior(*parameters))
    return gaps


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_the_twin_has_the_textbook_density(name, standardize):
    model, log_posterior = CASES[name]
    twin = bl.to_pymc(model, DATA, standardize=standardize)
    names = ["log(a)" if name == "log_response" else "a", "b"] + ["sigma"] * ("sigma" in twin.named_vars)
    assert np.ptp(density_gaps(twin, names, lambda a, b, s=None: log_posterior(a, b, s))) < 1e-7


@pytest.mark.parametrize("standardize", [False, True])
def test_the_twin_of_drift_is_a_random_walk_from_the_prior(standardize):
    def log_posterior(a, *path):
        readings = DATA["k"] @ stats.norm.logpdf(y, a + np.array(path) * x, DATA["u"])
        return normals(a, path[0]) + stats.norm.logpdf(np.diff(path), 0, 0.05).sum() + readings

    twin = bl.to_pymc(DRIFT, DATA, standardize=standardize)
    assert np.ptp(density_gaps(twin, ["a", "b path"], log_posterior)) < 1e-7


@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if not specification_of(case.model).arguments()["dynamics"]]
)
def test_reading_the_twin_back_gives_the_same_posterior(name):
    model = CASES[name].model.replace(counts=None)
    original, back = model.fit(DATA), bl.from_pymc(bl.to_pymc(model, DATA, standardize=False))
    for coefficient in model.names:
        assert back[coefficient].interval() == pytest.approx(original[coefficient].interval(), rel=1e-9)


def test_an_easy_model_comes_out_as_one_would_write_it():
    with pm.Model() as outer:
        twin = bl.to_pymc(OHM, RESISTOR)
    assert [rv.name for rv in twin.free_RVs] == ["R", "b"]
    assert [rv.name for rv in twin.observed_RVs] == ["V"]
    assert not outer.named_vars


def test_pymc_can_work_on_a_copy_of_a_twin_with_unknown_noise():
    known = pm.do(bl.to_pymc(line(), LINE), {"log(sigma)": 0.0})
    assert [rv.name for rv in known.free_RVs] == ["NUTS coordinates"]


def test_the_twin_does_not_use_the_exact_posterior(monkeypatch):
    monkeypatch.setattr(bl.Posterior, "update", None)
    monkeypatch.setattr(Fit, "solution", None)
    assert "b" in bl.to_pymc(CASES["zellner"].model, DATA, standardize=True).named_vars


def test_names_that_pymc_would_refuse_are_changed_and_kept_apart():
    names = ["m/s", "m÷s", "draw", "y", "a:", "b_log__"]
    twin = bl.to_pymc(bl.Model(names, noise_sd=1), (np.vander(x, 6), y), standardize=False)
    assert [rv.name for rv in twin.basic_RVs] == ["m÷s", "m÷s'", "draw'", "y", "a:.", "b_log__.", "y'"]


def test_what_cannot_be_sampled_is_refused():
    long = {name: np.tile(values, 200) for name, values in DATA.items()}
    with pytest.raises(bl.UnsupportedError, match=f"{200 * N + 1:,} unknowns"):
        bl.to_pymc(DRIFT, long, standardize=True)
    assert "b path" in bl.to_pymc(DRIFT, long).named_vars
    with pytest.raises(bl.UnsupportedError, match="open"):
        bl.to_pymc(line(), {"x": [2, 2, 2], "y": [1, 2, 3]}, standardize=True)
    with pytest.raises(bl.DataError, match="goes back"):
        bl.to_pymc(CASES["half_life"].model, DATA | {"t": -DATA["t"]})
    with pytest.raises(bl.DataError, match="no rows"):
        bl.to_pymc(CASES["half_life"].model, {name: [] for name in DATA})
    with pytest.raises(bl.BayesLsqError, match=r"\.model"):
        bl.to_pymc(line().fit(LINE), LINE)
