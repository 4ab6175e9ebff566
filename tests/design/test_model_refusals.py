"""A bad model gets one of the package's own errors, which names the cause."""

import numpy as np
from known import line
from refusals import assert_names_the_cause, each_refusal

import bayeslsq as bl

FLAT = {"a": bl.Flat(), "b": bl.Flat()}

CASES = [
    (lambda: line(noise_sd=-0.1), "`noise_sd` must be positive"),
    (lambda: line(noise_sd=[1, 2]), "pass their name"),
    (lambda: line(noise_sd=bl.Normal(0, sd=1)), "such as HalfNormal"),
    (lambda: line(noise_sd=1, noise_cov=np.eye(2)), "only one"),
    (lambda: line(response_sd=1), "such as log(y)"),
    (lambda: line(weights=np.ones(5)), "names a column"),
    (lambda: line(missing="skip"), "'error' or 'drop'"),
    (lambda: line(columns={"X": "time"}), "Did you mean 'x'?"),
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
]


@each_refusal(CASES)
def test_the_error_names_the_cause(action, message):
    assert_names_the_cause(action, message)
