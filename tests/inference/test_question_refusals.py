"""A question with no answer gets one of the package's own errors, which names the cause."""

import numpy as np
from known import LINE, OHM, line
from refusals import assert_names_the_cause, each_refusal

import bayeslsq as bl

CASES = [
    (lambda: bl.sensitivity(OHM), "takes a Posterior first"),
    (lambda: bl.simulate(OHM.prior, LINE), "takes a Model first"),
    (lambda: line().fit(LINE).sample(5, rng="a"), "`rng` must be a whole number"),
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
]


@each_refusal(CASES)
def test_the_error_names_the_cause(action, message):
    assert_names_the_cause(action, message)
