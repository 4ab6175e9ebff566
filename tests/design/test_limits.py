"""An oversized equation or formula is refused before it costs much."""

import numpy as np
import pytest
from refusals import assert_refused_cheaply

import bayeslsq as bl

FLAT = {"a": bl.Flat()}


MANY = np.arange(100_000)


LABELS = {"y": MANY, "g": MANY.astype(str).astype(object) + "g", "h": MANY % 300, "k": MANY % 301}


OVERSIZED = {
    "long equation": lambda: bl.Model("y = a" + " + x" * 1_000_000, FLAT),
    "deep equation": lambda: bl.Model("y = a*" + "(" * 40_000 + "x" + ")" * 40_000, FLAT),
    "tower of powers": lambda: bl.Model("y = a*x" + "**x" * 30_000, FLAT),
    "run of signs": lambda: bl.Model("y = " + "-" * 90_000 + "a", FLAT),
    "long formula": lambda: bl.Model("y ~ x" + " + x" * 1_000_000),
    "deep formula": lambda: bl.Model("y ~ " + "(" * 2_000 + "x" + ")" * 2_000),
    "deep call": lambda: bl.Model("y ~ " + "log(" * 900 + "x" + ")" * 900),
    "all interactions": lambda: bl.Model("y ~ " + "*".join(f"x{at}" for at in range(40))),
    "power of a sum": lambda: bl.Model("y ~ (" + "+".join(f"x{at}" for at in range(60)) + ")**30"),
    "many levels": lambda: bl.Model("y ~ g").fit(LABELS),
    "crossed levels": lambda: bl.Model("y ~ C(h):C(k)").fit(LABELS),
    "huge spline": lambda: bl.Model("y ~ bs(h, df=100000000)").fit(LABELS),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_a_model_past_a_limit_is_refused_with_little_work_and_memory(kind):
    assert_refused_cheaply(OVERSIZED[kind])
