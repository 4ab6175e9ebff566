"""Nothing that a model or a posterior is given, or hands out, can be written to so as to change it."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest

import bayeslsq as bl

NEW = {"x": np.array([2.5, 7.0])}
MODELS = {
    "flat": lambda given: bl.Model("y ~ x"),
    "known noise": lambda given: bl.Model("y ~ x", bl.JointNormal(given["mean"], given["cov"]), noise_sd=0.5),
    "over sigma": lambda given: bl.Model("y ~ x", bl.Normal(0, sd=5), noise_sd=bl.HalfNormal(1)),
    "antilog": lambda given: bl.exponential(),
    "correlated": lambda given: bl.Model("y ~ x", noise_cov=given["noise"]),
    "forgetting": lambda given: bl.Model("y ~ x", dynamics=bl.Forgetting(0.9)),
    "window": lambda given: bl.Model("y ~ x", dynamics=bl.Window(6)),
    "drift": lambda given: bl.Model("y ~ x", bl.Normal(0, sd=5), noise_sd=1, dynamics=bl.Drift(step_sd=0.1)),
}


def scribble(value, seen, depth=0):
    """Overwrite every array that public attributes lead to, and return how many were met."""
    if id(value) in seen or depth > 9 or isinstance(value, str | float | int | np.generic | type | None):
        return 0
    seen[id(value)] = value
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
        with contextlib.suppress(ValueError, TypeError):  # Being read-only will do.
            (value if isinstance(value, np.ndarray) else value.iloc)[:] = 7
        return 1
    parts = list(
        value.values() if hasattr(value, "items") else value if isinstance(value, tuple | list) else ()
    )
    for name in dir(value):
        with contextlib.suppress(bl.BayesLsqError, AttributeError):
            if not name.startswith("_") and not callable(part := getattr(value, name)):
                parts.append(part)
    return sum(scribble(part, seen, depth + 1) for part in parts)


def answers(post, data):
    curve, later = post.predict(NEW).curve, post.update(data)
    tables = post.summary(), post.cov, post.sample(3, rng=0), later.summary(), post.model.fit(data).summary()
    return pickle.dumps([curve.interval(0.9)[0].tolist(), *(table.to_numpy().tolist() for table in tables)])


@pytest.mark.parametrize("kind", MODELS)
def test_no_array_leads_into_a_fit(kind):
    x = np.arange(1.0, 11.0)
    data = {"x": x, "y": 1 + 2 * x + np.sin(x)}
    given = {"mean": np.zeros(2), "cov": 9 * np.eye(2), "noise": np.eye(10) + 0.1}
    given |= {name: column.copy() for name, column in data.items()}
    post = MODELS[kind](given).fit({"x": given["x"], "y": given["y"]})
    before = answers(post, data)
    prediction = post.predict(NEW, noise_sd=0.1)
    marginals = [*(post[name] for name in post.parameters), prediction.curve, prediction.observation]
    marginals += [post.predict({"x": 2.5}).curve, post.model.prior.update(data).predict(NEW).curve]
    handed = [given, post, post.summary(), post.sample(3), post.track(data), prediction, marginals]
    handed += [(one.mean(), one.std(), one.median(), one.interval(0.9)) for one in marginals]
    assert scribble(handed, {}) > 15
    assert answers(post, data) == before
