"""Classical estimates agree with lme4, metafor, and dense textbook formulas."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import minimize

import bayeslsq as bl
from bayeslsq.internals import fit_of, rows_of
from bayeslsq.studies.classical import search

MIXED = [
    *("sleepstudy_correlated", "sleepstudy_uncorrelated", "sleepstudy_intercept", "dyestuff", "dyestuff2"),
    *("penicillin", "rail", "orthodont_slope", "orthodont_female", "ovary_independent"),
    *("insteval_three_factors", "insteval_service_by_dept"),
]


def published(reference, name):
    case = json.loads((reference / "mixed/answers.json").read_text())[name]
    return case, pd.read_csv(reference / "mixed" / case["data"])


@pytest.mark.parametrize("name", MIXED)
def test_lme4s_numbers(name, reference):
    case, data = published(reference, name)
    formula, _, subset = case["model"].partition(", rows with")
    model = bl.Model(formula.replace("*dept", "*C(dept)"))
    post = model.fit(data[data.Sex == "Female"] if subset else data)
    for method in {"REML"} if "insteval" in name else case["recomputed"].keys() & {"REML", "ML"}:
        expected, table = case["recomputed"][method], bl.classical(post, method=method)
        fixed, others = table[: len(post.model.names)], table.estimate[len(post.model.names) : -1]
        assert table.attrs == {"method": method, "criterion": approx(expected["criterion"], abs=2e-6)}
        # lme4 stops short of the minimum, so its variances hold to about four digits.
        assert table.attrs["criterion"] < expected["criterion"] + 1e-8
        assert list(others) == approx(list(expected["sd_and_cor"].values()), rel=2e-4, abs=0)
        assert table.estimate["sigma"] == approx(expected["sigma"], rel=1e-5)
        assert list(fixed.se) == approx(np.atleast_1d(expected["se"]), rel=1e-4)
        assert np.abs((fixed.estimate - list(expected["fixed"].values())) / fixed.se).max() < 1e-4
        if "insteval" not in name:
            for mode in expected.get("first_modes", []):
                effects = bl.classical(post, method=method, effects=mode["grpvar"]).rename(str, level=0)
                term = mode["term"].replace("(Intercept)", "Intercept").replace(" ", "")
                found = effects.rename(lambda text: text.replace(" ", "")).loc[mode["grp"], term]
                assert list(found) == approx([mode["condval"], mode["condsd"]], abs=1e-4 * mode["condsd"])
    assert fit_of(post)._solution is None  # Nobody waited for the posterior.


@pytest.mark.parametrize(("name", "formula"), [("bcg", "1"), ("bcg_moderators", "ablat + year")])
def test_metafors_numbers(name, formula, reference):
    case, data = published(reference, name)
    table = bl.classical(bl.Model(f"yi ~ {formula} + (1 | trial)", noise_sd="sqrt(vi)").fit(data))
    (printed,), precise, fixed, (tau, se) = case["answers"], case["recomputed"], table[:-1], table.iloc[-1]
    assert [tau**2, 2 * tau * se] == approx([printed["tau2"], printed["se_tau2"]], abs=5e-5)
    # metafor stops within 1e-5 of its tau^2, which shows in the last digit of a large intercept.
    assert [*fixed.estimate, *fixed.se] == approx(printed["fixed"] + printed["se"], abs=5e-5, rel=5e-5)
    # These come from a search that stopped 3e-6 short.
    assert [tau**2, *fixed.estimate, *fixed.se] == approx(
        precise["var"] + precise["fixed"] + precise["se"], rel=1e-5
    )


def grouped(seed, sds=(1.0, 0.5, 0.7), count=70):
    rng = np.random.default_rng(seed)
    g, h, x = rng.integers(9, size=count), rng.integers(6, size=count), rng.normal(size=count)
    w = rng.uniform(0.5, 2, count)
    a, b, c = rng.normal(size=(3, 9)) * np.array(sds)[:, None]
    y = 2 + x + a[g] + b[g] * x + c[h] + b[h] * x + rng.normal(size=count) / np.sqrt(w)
    return pd.DataFrame({"g": g, "h": h, "x": x, "w": w, "y": y})


def dense(cov, design, y):
    """Return the REML criterion, the estimates, their ses and the projection P, by the textbook."""
    inverse = np.linalg.inv(cov)
    precision = design.T @ inverse @ design
    gain = np.linalg.solve(precision, design.T @ inverse)
    projection = inverse - inverse @ design @ gain
    logs = np.linalg.slogdet(cov)[1] + np.linalg.slogdet(precision)[1]
    criterion = logs + y @ projection @ y + (len(y) - len(precision)) * np.log(2 * np.pi)
    return criterion, gain @ y, np.sqrt(np.linalg.inv(precision).diagonal()), projection


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("sloped", "other"), ["gh", "hg"])
def test_weighted_crossed_slopes_against_dense_formulas(seed, sloped, other):
    data = grouped(seed, (1.0, 0.5, 0.7) if seed % 2 else (0.3, 0.0, 0.0))
    table = bl.classical(bl.Model(f"y ~ x + (1 + x | {sloped}) + (1 | {other})", weights="w").fit(data))
    x, y = data.x.to_numpy(), data.y.to_numpy()
    same, also = (np.equal.outer(*[data[name].to_numpy()] * 2) for name in (sloped, other))
    design = np.column_stack([np.ones_like(x), x])

    def cov(first, second, cor, third, sigma):
        effects = first**2 + second**2 * np.outer(x, x) + cor * first * second * np.add.outer(x, x)
        return same * effects + also * third**2 + np.diag(sigma**2 / data.w)

    found = np.nan_to_num(table.estimate[2:].to_numpy())
    criterion, estimates, errors, projection = dense(cov(*found), design, y)
    assert table.attrs["criterion"] == approx(criterion, abs=1e-7)
    assert table[:2].to_numpy() == approx(np.column_stack([estimates, errors]), rel=1e-6)
    bounds = [(0, 9), (0, 9), (-1, 1), (0, 9), (0.1, 9)]
    best = minimize(lambda at: dense(cov(*at), design, y)[0], [1, 1, 0, 1, 1], bounds=bounds, tol=1e-11)
    assert criterion < best.fun + 1e-7
    if table.se.notna().all():
        slopes = [projection @ cov(*found + 1e-20j * axis).imag * 1e20 for axis in np.eye(5)]
        information = np.einsum("aij,bji->ab", slopes, slopes) / 2
        assert list(table.se[2:]) == approx(np.sqrt(np.linalg.inv(information).diagonal()), rel=1e-4)


def test_the_edges_are_reached_exactly():
    x = np.tile([-1.0, -1, 1, 1], 5)
    data = {"g": np.arange(5).repeat(4), "x": x, "y": np.tile([1.0, -1], 10)}
    model = bl.Model("y ~ x + (1 + x | g)")
    flat = bl.classical(model.fit(data))
    assert list(flat.estimate[2:4]) == [0, 0]
    assert np.isnan([flat.estimate.iloc[4], *flat.se[2:5]]).all()
    tied = bl.classical(model.fit(data | {"y": data["y"] + data["g"] * (3 - 2 * x)}))
    assert tied.estimate["cor(Intercept,x|g)"] == -1
    assert tied.estimate["sd(Intercept|g)"] / tied.estimate["sd(x|g)"] == approx(1.5, rel=1e-5)


@pytest.mark.parametrize("ratio", [1, 1e3, 1e6])
def test_balanced_groups_give_the_analysis_of_variance(ratio):
    rng = np.random.default_rng(0)
    y = 1e3 * ratio + 3 * ratio * rng.normal(size=(8, 1)) + rng.normal(size=(8, 5))
    table = bl.classical(bl.Model("y ~ (1 | g)").fit({"y": y.ravel(), "g": np.arange(8).repeat(5)}))
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var(ddof=1)
    assert list(table.estimate) == approx([y.mean(), (between - within / 5) ** 0.5, within**0.5], rel=3e-6)
    assert list(table.se[::2]) == approx([(between / 8) ** 0.5, (within / 64) ** 0.5], rel=3e-5)


@pytest.mark.parametrize("ratio", [30, 1e4])
@pytest.mark.parametrize("outer", [0.01, 3])
def test_an_outer_factor_is_judged_against_large_inner_effects(ratio, outer):
    rng = np.random.default_rng(1)
    inner = rng.normal(size=(4, 3, 1))
    inner += outer * rng.normal(size=(4, 1, 1)) - inner.mean(axis=1, keepdims=True)
    y = ratio * inner + rng.normal(size=(4, 3, 2))
    a, b, _ = np.indices(y.shape).reshape(3, -1)
    table = bl.classical(bl.Model("y ~ (1 | a/b)").fit({"y": y.ravel(), "a": a, "b": b}))
    between = y.mean(axis=(1, 2)).var(ddof=1) - y.mean(axis=2).var(axis=1, ddof=1).mean() / 3
    assert table.estimate["sd(Intercept|a)"] == approx(max(between, 0) ** 0.5, rel=1e-5, abs=0)


def test_units_and_origins_do_not_matter():
    data, model = grouped(1), bl.Model("y ~ x + (1 + x | g)")
    plain = bl.classical(model.fit(data))
    moved = bl.classical(model.fit(data.assign(x=1e6 * (data.x + 2000), y=1e-6 * (data.y + 1e7))))
    assert moved.loc[["x", "sd(x|g)"]].to_numpy() == approx(
        1e-12 * plain.loc[["x", "sd(x|g)"]], rel=1e-4, abs=0
    )
    assert moved.estimate["sigma"] == approx(1e-6 * plain.estimate["sigma"], rel=1e-6, abs=0)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_smooth_beside_groups_against_dense_formulas(offset):
    data = grouped(3).eval("y = y + 3 * sin(2 * x)")
    post = bl.Model("y ~ s(x, k=7) + (1 | g)").fit(data.assign(y=data.y + offset))
    table, design, y = bl.classical(post), rows_of(post, data)[1].design, data.y.to_numpy()
    wiggles, same = design[:, 2:], np.equal.outer(*[data.g.to_numpy()] * 2)

    def cov(smooth, group, sigma):
        return smooth**2 * wiggles @ wiggles.T + group**2 * same + sigma**2 * np.eye(len(y))

    best = minimize(lambda at: dense(cov(*at), design[:, :2], y)[0], [3, 1, 1], tol=1e-10)
    assert table.attrs["criterion"] == approx(best.fun, abs=1e-5)
    assert list(table.estimate[-3:]) == approx(np.abs(best.x), rel=1e-4)
    _, fixed, errors, projection = dense(cov(*best.x), design[:, :2], y)
    expected = [fixed[0] + offset, fixed[1], *best.x[0] ** 2 * wiggles.T @ projection @ y]
    assert list(table.estimate[:-3]) == approx(expected, abs=1e-4)
    assert list(table.se[:2]) == approx(errors, rel=1e-4)


@pytest.mark.parametrize(
    "priors", [None, bl.Normal(0, sd=0.01), bl.Normal(0, sd=bl.HalfNormal(1)), {"x": bl.Uniform(5, 6)}]
)
def test_a_plain_model_gives_weighted_least_squares_whatever_its_priors(priors):
    data = grouped(0)
    table = bl.classical(bl.Model("y ~ x", priors, weights="w", noise_sd=bl.Uniform(5, 6)).fit(data))
    estimates, cov = np.polyfit(data.x, data.y, 1, w=np.sqrt(data.w), cov=True)
    sigma = np.sqrt(data.w @ (data.y - np.polyval(estimates, data.x)) ** 2 / 68)
    assert list(table.index) == ["Intercept", "x", "sigma"]
    assert list(table.estimate) == approx([*estimates[::-1], sigma], rel=1e-12)
    assert list(table.se) == approx([*np.sqrt(cov.diagonal())[::-1], sigma / 136**0.5], rel=1e-12)


def test_known_noise_and_a_parameter_fitted_as_its_logarithm():
    x, y = np.arange(5.0), np.array([2.0, 3.1, 4.4, 6.9, 10.0])
    table = bl.classical(bl.exponential(log_noise_sd=0.1).fit({"x": x, "y": y}))
    (b, log_a), cov = np.polyfit(x, np.log(y), 1, w=np.full(5, 10), cov="unscaled")
    se_b, se_log_a = np.sqrt(cov.diagonal())
    expected = [[log_a, se_log_a], [b, se_b], [np.exp(log_a), np.exp(log_a) * se_log_a]]
    assert table.to_numpy() == approx(np.array(expected), rel=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | row)", r"do not determine 'sd\(Intercept\|row\)', 'sigma'"),
        ("y ~ C(g) + (1 | g)", r"do not determine 'sd\(Intercept\|g\)'"),
        ("y ~ (1 | g) + (1 | twin)", "do not determine .*twin"),
        ("y ~ x + I(2*x) + (1 | g)", "do not determine 'x'"),
        ("y ~ (1 | one)", "one level"),
        ("g ~ (1 | twin)", "no classical estimate|did not converge"),
    ],
)
def test_what_the_data_leave_open_is_refused(formula, message):
    data = grouped(1).assign(row=range(70), twin=lambda rows: rows.g + 1, one=1)
    with pytest.raises(bl.BayesLsqError, match=message):
        bl.classical(bl.Model(formula).fit(data))


def test_a_search_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(search, "_MOST_STEPS", 1)
    with pytest.raises(bl.DataError, match="did not converge"):
        bl.classical(bl.Model("y ~ x + (1 + x | g)").fit(grouped(1)))


def test_bad_arguments_are_named():
    model = bl.Model("y ~ x + (1 | g)")
    for post, options, message in [
        (model, {}, "Posterior"),
        (model.prior, {}, "no rows"),
        (model.fit(grouped(1)), {"method": "OLS"}, "'REML' or 'ML'"),
        (model.fit(grouped(1)), {"effects": "h"}, "this model has 'g'"),
        (bl.Model("y ~ x").fit(grouped(1)[:2]), {}, "No rows are left"),
    ]:
        with pytest.raises(bl.BayesLsqError, match=message):
            bl.classical(post, **options)
