"""Bad input gets one of the package's own errors, which names the cause."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from known import LINE, OHM, line

import bayeslsq as bl

FLAT = {"a": bl.Flat(), "b": bl.Flat()}
MATRIX = bl.Model(["a", "b"])

CASES = [
    (lambda: bl.Normal(0, 0.2), "by name"),
    (lambda: bl.Normal(0, sd=1, var=1), "exactly one spread"),
    (lambda: bl.Normal(0, sd=-1), "sd must be positive"),
    (lambda: bl.Normal(np.nan, var=1), "mean must be a finite number"),
    (lambda: bl.JointNormal([0, 0], [[1, 2], [2, 1]]), "not positive definite"),
    (lambda: bl.JointNormal([0, 0], [[1, 1], [1, 1]]), "not positive definite"),
    (lambda: bl.JointNormal([0, 0], [[1, 0.5], [0, 1]]), "not symmetric"),
    (lambda: bl.JointNormal([0], np.eye(2)), "needs 2 values"),
    (lambda: bl.HalfNormal(0), "scale must be positive"),
    (lambda: line(noise_sd=-0.1), "`noise_sd` must be positive"),
    (lambda: line(noise_sd=[1, 2]), "pass their name"),
    (lambda: line(noise_sd=bl.Normal(0, sd=1)), "such as HalfNormal"),
    (lambda: line(noise_sd=1, noise_cov=np.eye(2)), "only one"),
    (lambda: line(response_sd=1), "such as log(y)"),
    (lambda: line(weights=np.ones(5)), "names a column"),
    (lambda: line(missing="skip"), "'error' or 'drop'"),
    (lambda: line(columns={"X": "time"}), "Did you mean 'x'?"),
    (lambda: line({"a": (0, 1)}), "must be Normal("),
    (lambda: line({"sigma": bl.HalfNormal(1)}), "pass it as `noise_sd`"),
    (lambda: line({"B": bl.Flat()}), "Did you mean 'b'?"),
    (lambda: line({("a", "b"): bl.JointNormal([0, 0], np.eye(2))}), "two priors"),
    (lambda: line({"a": bl.JointNormal([0, 0], np.eye(2))}), "tuple of names"),
    (lambda: line({"a": bl.Normal(0, sd=1), "b": bl.GPrior()}), "Flat priors only"),
    (lambda: bl.Model("y = a + b*x"), "keys of `priors`"),
    (lambda: bl.Model("y = a*exp(b*x)", FLAT), "'log(y) = log(a) + b*x' with priors for 'log(a)', 'b'"),
    (lambda: bl.Model("y = a*x^b", FLAT), "'log(y) = log(a) + b*log(x)'"),
    (lambda: bl.Model("y = a + x/b", FLAT), "not linear in 'b', because of 'x/b'"),
    (lambda: bl.Model("y = a*b*x + 1", FLAT), "not linear"),
    (lambda: bl.Model("log(y) = log(a) + b*x", FLAT), "key its prior by 'log(a)'"),
    (lambda: bl.Model("y = log(a) + a*x", {"log(a)": bl.Flat()}), "outside that logarithm"),
    (lambda: bl.Model("y - a = b*x + a", FLAT), "on the left"),
    (lambda: bl.Model("y = a + b*__import__('os')", FLAT), "not one of the functions"),
    (lambda: bl.Model("y = a + b*x[0]", FLAT), "not plain arithmetic"),
    (lambda: bl.Model("y = a + b x", FLAT), "found 'x' at character 11"),
    (lambda: bl.Model("a + b*x", FLAT), "'='"),
    (lambda: bl.Model("y = a + b*" + "(" * 99 + "x" + ")" * 99, FLAT), "levels deep"),
    (lambda: bl.Model("y = a + b" + "*x" * 10**5, FLAT), "limit is 100,000"),
    (lambda: bl.Model(["a", "a"]), "must differ"),
    (lambda: bl.Model(["a", "sigma"]), "another name"),
    (lambda: bl.Model([f"c{j}" for j in range(5001)]), "limit is 5,000"),
    (lambda: bl.Model(lambda x: x), "from_basis"),
    (lambda: bl.exponential(priors={"a": bl.Normal(1, sd=1)}), "by 'log(a)'"),
    (lambda: bl.exponential(x="b"), "columns={'x': 'b'}"),
    (lambda: bl.polynomial(1.5), "whole number"),
    (lambda: bl.Forgetting(50), "half_life"),
    (lambda: bl.Forgetting(half_life="1h"), "time="),
    (lambda: bl.Window("soon", time="t"), "positive duration"),
    (lambda: bl.Window(2.5), "whole number"),
    (lambda: bl.Drift(step_sd=-1), "not be negative"),
    (lambda: line(dynamics=bl.Drift(step_sd=1)), "needs known noise"),
    (lambda: line(noise_sd=1, dynamics=bl.Drift(step_sd={"c": 1})), "step_sd names 'c'"),
    (lambda: line(noise_cov=np.eye(2), dynamics=bl.Window(2)), "ties rows together"),
    (lambda: line().fit({"X": [1], "y": [2]}), "Did you mean 'X'?"),
    (lambda: line().fit({"x": [1, 2], "y": [1, 2, 3]}), "'x' has 2, 'y' has 3"),
    (lambda: line().fit({"x": np.eye(2), "y": [1, 2]}), "shape (2, 2)"),
    (lambda: line().fit({"x": [1, "two"], "y": [1, 2]}), "'two' in row 2"),
    (lambda: line().fit({"x": [1, 2j], "y": [1, 2]}), "complex"),
    (lambda: line().fit({"x": np.ma.array([1, 2], mask=[0, 1]), "y": [1, 2]}), "missing (NaN) in row 2"),
    (lambda: line().fit(pd.DataFrame({"x": [1, None], "y": 1}, ["p", "q"], dtype="Int64")), "(index q)"),
    (lambda: line().fit(pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"])), "more than one column"),
    (lambda: line(missing="drop").fit({"x": [np.nan, 1, np.inf], "y": [1, 2, 3]}), "is inf in row 3"),
    (lambda: line().fit({"x": pd.Series([1, 2]), "y": pd.Series([1, 2])[::-1]}), "have different indexes"),
    (
        lambda: line(dynamics=bl.Window("1D", time="x")).fit({"x": np.datetime64("1600"), "y": 1}),
        "1679 to 2261",
    ),
    (lambda: bl.Model("y ~ x", pd.DataFrame(LINE)), "Pass the data to `fit`"),
    (lambda: bl.sensitivity(OHM), "takes a Posterior first"),
    (lambda: bl.simulate(OHM.prior, LINE), "takes a Model first"),
    (lambda: line().fit("data.csv"), "bayeslsq.read"),
    (lambda: line().fit([1, 2], [3, 4]), "no separate `y`"),
    (lambda: line().fit(LINE).update({"x": 1e200, "y": 1.0}), "must be finite"),
    (lambda: bl.logarithmic().fit({"x": [1, -1], "y": [1, 2]}), "row 2 (index 1), where x = -1.0"),
    (lambda: line(noise_sd="u").fit({**LINE, "u": [1, 1, 0, 1, 1]}), "above zero, but is 0.0 in row 3"),
    (lambda: line(weights="w").fit({**LINE, "w": -1}), "must not be negative"),
    (lambda: line(noise_cov=np.eye(2)).fit(LINE), "2 by 2, but the data have 5 rows"),
    (lambda: line().prior.update(LINE, noise_cov=np.eye(5)), "states it in another way"),
    (lambda: line(dynamics=bl.Window("1s", time="x")).fit(LINE), "holds numbers"),
    (lambda: MATRIX.fit(np.ones((4, 3)), np.ones(4)), "shape is (4, 3)"),
    (lambda: MATRIX.fit(np.ones((4, 2)), np.ones(3)), "'x' has 4, 'y' has 3"),
    (lambda: MATRIX.fit([[1, 2], [3]], [1, 2]), "differ in length"),
    (lambda: MATRIX.fit([[1, 2], [3, np.nan]], [1, 2]), "missing (NaN) in row 2"),
    (lambda: MATRIX.fit(np.ones((40_000, 2)), np.append(np.ones(39_999), np.inf)), "row 40000"),
    (lambda: MATRIX.fit(np.eye(2), [1, 2]).update([1.0, 2.0], np.nan), "'y' is missing"),
    (lambda: MATRIX.fit(pd.DataFrame(np.eye(2)), pd.Series([1, 2], [1, 0])), "different indexes"),
    (lambda: line(columns={"x": "y", "y": "x"}).fit(LINE), "also the model's name for another column"),
    (lambda: line().fit(LINE).sample(5, rng="a"), "`rng` must be a whole number"),
    (lambda: MATRIX.fit({"x": pd.DataFrame(np.eye(2)), "y": pd.Series([1, 2], [1, 0])}), "different indexes"),
    (lambda: bl.Model.from_basis(lambda x: [x], ["a", "b"]).fit([1, 2], [1, 2]), "must return 2 numbers"),
    (lambda: line().fit(LINE)["c"], "no parameter 'c'"),
    (lambda: line().fit(LINE).summary(95), "such as 0.95"),
    (lambda: line().fit(LINE).sample(0), "above zero"),
    (lambda: line().fit(LINE).log_evidence, "'a', 'b', 'sigma' is improper"),
    (lambda: line().fit(LINE).with_priors(noise_sd="u"), "weighs the rows differently"),
    (lambda: line().fit(LINE).predict({"x": [1, np.nan]}), "row 2"),
    (lambda: line().fit(LINE).predict({"x": 1}, x_sd={"z": 1}), "numeric inputs are: 'x'"),
    (lambda: line(noise_sd="x").fit(LINE)["sigma"], "no single sigma"),
    (lambda: line(noise_sd="u").fit(LINE | {"u": 1}).predict({"x": 1}).observation, "'u' in the new rows"),
    (lambda: line().fit({"x": 1, "y": 1}).predict({"x": 2}), "do not determine 'a', 'b'"),
    (lambda: line().prior.track(LINE).cov, "cov=True"),
    (lambda: line().prior.smooth(LINE), "Only Drift"),
    (lambda: OHM.replace(noise_sd=None).prior.track({"I": 1, "V": 1}, gain=True), "Gains exist only"),
]


@pytest.mark.parametrize(("action", "message"), CASES, ids=[message for _, message in CASES])
def test_the_error_names_the_cause(action, message):
    with pytest.raises(bl.BayesLsqError, match=re.escape(message)) as caught:
        action()
    assert isinstance(caught.value, ValueError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
