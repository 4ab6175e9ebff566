"""Check what a refusal says, and what it costs."""

import cProfile
import pickle
import re
import tracemalloc

import pytest

import bayeslsq as bl

#: About a second's worth of function calls. Unlike the time, their number is the same on a busy machine.
MOST_CALLS = 2_000_000


def each_refusal(cases):
    """Run a test for each pair of an action and a part of its message."""
    return pytest.mark.parametrize(("action", "message"), cases, ids=[message for _, message in cases])


def assert_names_the_cause(action, message):
    with pytest.raises(bl.BayesLsqError, match=re.escape(message)) as caught:
        action()
    assert isinstance(caught.value, ValueError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def cost_of_refusal(attempt):
    """Return the error of an attempt, how many functions it called, and its peak memory in bytes."""
    bl.Model("y ~ x")  # Importing the formula parser is not what is counted.
    with cProfile.Profile() as profile, pytest.raises(bl.BayesLsqError) as caught:
        attempt()
    tracemalloc.start()
    try:
        with pytest.raises(bl.BayesLsqError):
            attempt()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return caught.value, sum(entry.callcount for entry in profile.getstats()), peak


def assert_refused_cheaply(attempt):
    error, calls, peak = cost_of_refusal(attempt)
    assert re.search(r"limit|deep|at most|from \d+ to", str(error))
    assert calls < MOST_CALLS
    assert len(str(error)) < 1000
    assert peak < 100e6
