"""A bad use of dynamics or of a history gets one of the package's own errors, which names the cause."""

import numpy as np
from known import LINE, OHM, line
from refusals import assert_names_the_cause, each_refusal

import bayeslsq as bl

CASES = [
    (lambda: bl.Forgetting(50), "half_life"),
    (lambda: bl.Forgetting(half_life="1h"), "time="),
    (lambda: bl.Window("soon", time="t"), "positive duration"),
    (lambda: bl.Window(2.5), "whole number"),
    (lambda: bl.Drift(step_sd=-1), "not be negative"),
    (lambda: line(dynamics=bl.Drift(step_sd=1)), "needs known noise"),
    (lambda: line(noise_sd=1, dynamics=bl.Drift(step_sd={"c": 1})), "step_sd names 'c'"),
    (lambda: line(noise_cov=np.eye(2), dynamics=bl.Window(2)), "ties rows together"),
    (lambda: line().prior.track(LINE).cov, "cov=True"),
    (lambda: line().prior.smooth(LINE), "Only Drift"),
    (lambda: OHM.replace(noise_sd=None).prior.track({"I": 1, "V": 1}, gain=True), "Gains exist only"),
]


@each_refusal(CASES)
def test_the_error_names_the_cause(action, message):
    assert_names_the_cause(action, message)
