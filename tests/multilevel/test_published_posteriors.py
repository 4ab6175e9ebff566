"""Multilevel posteriors of public data, against published values and independent quadratures."""

import json

import numpy as np
import pandas as pd
import pytest

import bayeslsq as bl

SDS = {"sigma_y": "sigma", "sigma_alpha": "sd(Intercept|county)", "sigma_beta": "sd(floor|county)"}
COEFFICIENTS = {"mu_alpha": "Intercept", "alpha": "Intercept", "mu_beta": "floor", "beta": "floor"}
NAMES = SDS | COEFFICIENTS | {"beta[1]": "log_uppm", "beta[2]": "floor"}
RADON = {
    "partially_pooled": "1 + (1 | county)",
    "variable_intercept": "floor + (1 | county)",
    "variable_slope": "floor + (0 + floor | county)",
    "variable_intercept_slope": "floor + (1 + floor || county)",
    "hierarchical_intercept": "log_uppm + floor + (1 | county)",
}


def assert_moments(post, expected, rounding=0.0):
    """Check means and sds against the aim, and against the error that the fit claims."""
    assert post.numerical_error <= (1e-6 if len(post.parameters) - len(post.mean) <= 2 else 0.005)
    for name, (mean, sd) in expected.items():
        found = post[name].mean(), post[name].std()
        assert found == pytest.approx((mean, sd), abs=post.numerical_error * sd + rounding), name


def test_sleepstudy(reference):
    priors, data = {"sd(Subject)": bl.HalfNormal(50)}, pd.read_csv(reference / "mixed/sleepstudy.csv")
    post = bl.Model("Reaction ~ Days + (1 + Days | Subject)", priors, noise_sd=bl.HalfNormal(50)).fit(data)
    expected = {
        "Intercept": (251.405105, 7.445206),
        "Days": (10.467286, 1.727413),
        "sigma": (25.913713, 1.558653),
        "sd(Intercept|Subject)": (26.80763, 6.803783),
        "sd(Days|Subject)": (6.573525, 1.526731),
        "cor(Intercept,Days|Subject)": (0.088295, 0.299745),
    }
    assert_moments(post, expected)


def test_dyestuff_whose_reml_sd_is_zero(reference):
    model = bl.Model("Yield ~ 1 + (1 | Batch)", {"sd(Batch)": bl.HalfNormal(5)}, noise_sd=bl.HalfNormal(5))
    expected = {
        "Intercept": (5.6656, 0.920115),
        "sigma": (3.852254, 0.534555),
        "sd(Intercept|Batch)": (1.078517, 0.944115),
    }
    assert_moments(model.fit(pd.read_csv(reference / "mixed/dyestuff2.csv")), expected, rounding=5e-7)


def eight_schools():
    data = {
        "y": [28, 8, -3, 7, -1, 1, 18, 12],
        "u": [15, 10, 16, 11, 9, 11, 10, 18],
        "school": [*range(1, 9)],
    }
    priors = {"Intercept": bl.Normal(0, sd=5), "sd(school)": bl.HalfCauchy(5)}
    return bl.Model("y ~ 1 + (1 | school)", priors, noise_sd="u").fit(data)


def test_eight_schools():
    expected = {"Intercept": (4.396821, 3.317704), "sd(Intercept|school)": (3.597705, 3.219958)}
    assert_moments(eight_schools(), expected, rounding=5e-7)


def test_eight_schools_against_posteriordb_draws(reference):
    path = reference / "posteriordb_hierarchical/reference/eight_schools-eight_schools_noncentered.json"
    post, published = eight_schools(), json.loads(path.read_text())["parameters"]
    schools = post.predict({"school": [*range(1, 9)], "u": np.ones(8)}).curve
    found = {
        f"theta[{j + 1}]": pair for j, pair in enumerate(zip(schools.mean(), schools.std(), strict=True))
    }
    for name, own in {"mu": "Intercept", "tau": "sd(Intercept|school)"}.items():
        found[name] = post[own].mean(), post[own].std()
    for name, (mean, sd) in found.items():
        draws = published[name]
        assert abs(mean - draws["published_mean"]) < 3 * draws["published_mcse_mean"]
        assert abs(mean**2 + sd**2 - draws["published_mean_square"]) < 3 * draws["published_mcse_mean_square"]


@pytest.mark.parametrize("name", RADON)
@pytest.mark.parametrize("data", ["radon_mn", "radon_all"])
def test_radon(reference, data, name):
    folder = reference / "posteriordb_hierarchical"
    record = json.loads((folder / f"reference/{data}-radon_{name}_centered.json").read_text())
    priors = {"*": bl.Normal(0, sd=10), "sd(county)": bl.HalfNormal(1)}
    model = bl.Model(f"log_radon ~ {RADON[name]}", priors, noise_sd=bl.HalfNormal(1))
    means, sds = record["recomputed"]["mean"], record["recomputed"]["sd"]
    expected = {NAMES[key]: (means[key], sds[key]) for key in means}
    assert_moments(model.fit(pd.read_csv(folder / record["data"])), expected)


def test_bayesmeta(reference):
    record = json.loads((reference / "mixed/answers.json").read_text())["bayesmeta_crins"]
    data = pd.read_csv(reference / "mixed/crins2014.csv").rename(columns={"sigma": "u"})
    priors = {"Intercept": bl.Normal(0, sd=4), "sd(study)": bl.HalfNormal(0.5)}
    post = bl.Model("y ~ 1 + (1 | study)", priors, noise_sd="u").fit(data)
    studies = post.predict({"study": ["Heffron", "another"], "u": [1, 1]}, groups="new").curve
    found = {"tau": post["sd(Intercept|study)"], "mu": post["Intercept"]}
    found |= {"theta_Heffron": studies.combine([1, 0]), "new_study": studies.combine([0, 1])}
    for name, marginal in found.items():
        exact, published = record["recomputed"][name], record["answers"][0][name]
        for key, value in {"mean": marginal.mean(), "sd": marginal.std()}.items():
            assert value == pytest.approx(exact[key], abs=1e-6 * exact["sd"])
        assert marginal.median() == pytest.approx(published["median"], abs=1e-3)  # As bayesmeta approximates.
