"""A bad prior gets one of the package's own errors, which names the cause."""

import numpy as np
from known import line
from refusals import assert_names_the_cause, each_refusal

import bayeslsq as bl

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
    (lambda: line({"a": (0, 1)}), "must be Normal("),
    (lambda: line({"sigma": bl.HalfNormal(1)}), "Give the noise's prior as `noise_sd`"),
    (lambda: line({"B": bl.Flat()}), "Did you mean 'b'?"),
    (lambda: line({("a", "b"): bl.JointNormal([0, 0], np.eye(2))}), "two priors"),
    (lambda: line({"a": bl.JointNormal([0, 0], np.eye(2))}), "tuple of names"),
    (lambda: line({"a": bl.Normal(0, sd=1), "b": bl.GPrior()}), "Flat priors only"),
]


@each_refusal(CASES)
def test_the_error_names_the_cause(action, message):
    assert_names_the_cause(action, message)
