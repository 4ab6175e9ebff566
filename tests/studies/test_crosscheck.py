"""The verdicts of crosscheck, on draws whose faults are known."""

import json

import numpy as np
import pytest
from known import LINE, OHM, RESISTOR, line
from scipy.signal import lfilter
from twin_cases import DATA

import bayeslsq as bl
from bayeslsq.bridges.arviz.library import assemble, az, dataset

MEAN, SD, CORRELATION = (
    np.array([4.976925034353, 0.069662578248]),
    np.array([0.432825343532, 0.181852647111]),
    -0.931085857,
)


def resistor_draws(seed=0, correlation=CORRELATION, memory=0.0, shape=(4, 1000)):
    unit = np.random.default_rng(seed).multivariate_normal(
        [0, 0], [[1, correlation], [correlation, 1]], shape
    )
    unit[:, 1:] *= np.sqrt(1 - memory**2)
    values = MEAN + SD * lfilter([1], [1, -memory], unit, axis=1)
    return {"R": values[..., 0], "b": values[..., 1]}


def checked(draws):
    return bl.crosscheck(OHM, RESISTOR, draws)


def flagged(check):
    return {statistic for _, statistic in check.table.index[check.table["z"].abs() > check.limit]}


def test_gaps_of_correct_but_autocorrelated_draws_are_standard_normal():
    checks = [checked(resistor_draws(seed, memory=0.7)) for seed in range(30)]
    assert all(check.passed for check in checks)
    gaps = np.array([check.table["z"] for check in checks])
    assert 0.8 < gaps.std() < 1.15
    assert gaps.std(axis=0).min() > 0.45


def test_each_kind_of_fault_is_caught_by_its_own_statistic():
    draws = resistor_draws()
    shifted = checked(draws | {"R": draws["R"] + 0.15 * SD[0]})
    assert shifted.verdict == "disagrees" and not shifted and "'R'" in shifted.reason
    assert "mean" in flagged(shifted) and "sd" not in flagged(shifted)
    assert "sd" in flagged(checked(draws | {"b": MEAN[1] + 0.9 * (draws["b"] - MEAN[1])}))
    assert flagged(checked(resistor_draws(correlation=-0.9))) == {"corr with b"}


def test_a_normal_in_place_of_a_student_t_is_caught_by_quantiles_alone():
    post = line().fit(LINE)
    draws = post.sample(4000, rng=0)
    assert bl.crosscheck(line(), LINE, draws).passed
    draws["b"] = np.random.default_rng(0).normal(post.mean["b"], post["b"].scale, 4000)
    check = bl.crosscheck(line(), LINE, draws)
    assert check.verdict == "disagrees" and flagged(check) == {"5%", "95%"}


@pytest.mark.parametrize(("rows", "moments"), [(4, set()), (6, {"mean"}), (7, {"mean", "sd", "corr with b"})])
def test_a_moment_is_compared_only_where_its_error_has_a_variance(rows, moments):
    model, data = bl.exponential(), {name: values[:rows] for name, values in DATA.items()}
    draws = model.fit(data).sample(1000, rng=0).drop(columns="log(a)")
    table = bl.crosscheck(model, data, draws).table
    assert set(table.loc["log(a)"].index) == moments | {"5%", "median", "95%"}
    assert list(table.loc["a"].index) == ["5%", "median", "95%"]


def test_units_do_not_change_the_outcome():
    tiny = LINE | {"y": 1e-30 * np.array(LINE["y"])}
    draws = line().fit(LINE).sample(1000, rng=0).to_numpy().repeat(3, axis=0)
    first, second = (
        bl.crosscheck(line(), data, dict(zip(["a", "b", "sigma"], draws.T * factor, strict=True))).table
        for data, factor in [(LINE, 1), (tiny, 1e-30)]
    )
    assert first[["z", "ess"]].to_numpy() == pytest.approx(second[["z", "ess"]].to_numpy())


def test_a_sampler_that_has_not_converged_is_not_called_a_disagreement():
    draws = resistor_draws()
    apart = draws | {"R": draws["R"] + np.array([[0], [0], [0], [1]])}
    diverging = dataset({"diverging": np.arange(4000).reshape(4, -1) % 20 == 0}, {}, {})
    for source, cause in [
        (apart, "R-hat of 'R'"),
        (resistor_draws(memory=0.99), "effective sample size"),
        (draws | {"b": np.zeros((4, 1000))}, "R-hat of 'b'"),
        (
            assemble({"posterior": dataset(draws, {}, {}), "sample_stats": diverging}),
            "200 of 4000 draws diverged",
        ),
    ]:
        check = checked(source)
        assert check.verdict == "did not converge" and not check.passed and cause in str(check)
        assert json.loads(json.dumps(check.to_dict(), allow_nan=False))["verdict"] == "did not converge"


def test_the_tails_of_the_effective_size_are_five_percent_in_every_arviz():
    draws = resistor_draws()
    chain = draws["R"][0]
    chain[chain < MEAN[0] - 1.6 * SD[0]] = MEAN[0]
    chain[:55] = MEAN[0] - 2 * SD[0]  # The lowest twentieth of one chain is all in one run.
    expected = az.ess(draws["R"], method="quantile", prob=0.05)
    assert expected < 1000
    assert checked(draws).table.loc[("R", "mean"), "ess"] == pytest.approx(expected, rel=0.02)


def test_draws_may_come_in_any_usual_container():
    draws = resistor_draws()
    group = dataset(draws, {}, {})
    for source in (
        assemble({"posterior": group}),
        group.transpose("draw", "chain"),
        {k: v.tolist() for k, v in draws.items()},
    ):
        assert checked(source).table.equals(checked(draws).table)
    single = checked({name: values.ravel() for name, values in draws.items()})
    assert single.passed and single.draws["R"].shape == (1, 4000)
    assert single.arviz_summary().loc["R", "mean"] == pytest.approx(draws["R"].mean())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda draws: {"r": draws["R"], "b": draws["b"]}, "no 'R'.*Did you mean 'r'"),
        (lambda draws: draws | {"b": draws["b"][:2]}, "joint draws"),
        (lambda draws: {name: values.T for name, values in draws.items()}, "1000 chains of length 4"),
        (lambda draws: draws | {"b": draws["b"][..., None]}, r"shape \(chains, draws\)"),
        (lambda draws: draws | {"b": draws["b"] * np.nan}, "NaN"),
        (lambda draws: draws | {"b": "many"}, "must be numbers"),
        (lambda draws: 1000, "Leave it out"),
    ],
)
def test_draws_that_cannot_be_used_are_refused(change, message):
    with pytest.raises(bl.DataError, match=message):
        checked(change(resistor_draws()))


def test_a_posterior_that_no_sampler_could_reach_is_refused_before_sampling():
    with pytest.raises(bl.ImproperError):
        bl.crosscheck(line(), {"x": [1, 2], "y": [1, 3]})
    with pytest.raises(bl.NotIdentifiedError):
        bl.crosscheck(line(), {"x": [1, 1, 1], "y": [1, 3, 2]})
    with pytest.raises(bl.ModelError, match=r"\.model"):
        bl.crosscheck(line().fit(LINE), LINE)
    with pytest.raises(bl.DataError, match="needs the rows"):
        bl.crosscheck(line())
