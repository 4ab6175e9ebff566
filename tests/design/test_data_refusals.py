"""A bad table gets one of the package's own errors, which names the cause."""

import numpy as np
import pandas as pd
from known import LINE, line
from refusals import assert_names_the_cause, each_refusal

import bayeslsq as bl

MATRIX = bl.Model(["a", "b"])

CASES = [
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
    (lambda: MATRIX.fit({"x": pd.DataFrame(np.eye(2)), "y": pd.Series([1, 2], [1, 0])}), "different indexes"),
    (lambda: bl.Model.from_basis(lambda x: [x], ["a", "b"]).fit([1, 2], [1, 2]), "must return 2 numbers"),
]


@each_refusal(CASES)
def test_the_error_names_the_cause(action, message):
    assert_names_the_cause(action, message)
