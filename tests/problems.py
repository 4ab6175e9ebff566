"""Seeded random problems, in every combination of prior, noise and dynamics."""

import itertools

import numpy as np
import pandas as pd

import bayeslsq as bl

EQUATION = "y = a + b*u + c*v + 0.5*u*v"
DENSE = bl.JointNormal([0.4, -1.0], [[2.0, 0.9], [0.9, 1.5]])
PRIORS = {
    "flat": {"a": bl.Flat(), "b": bl.Flat(), "c": bl.Flat()},
    "proper": {"b": bl.Normal(1.5, sd=0.8), ("c", "a"): DENSE},
    "mixed": {"a": bl.Normal(0.3, var=2), "b": bl.Flat(), "c": bl.NoiseScaled(bl.Normal(-1, sd=3))},
    "scaled": {"a": bl.NoiseScaled(bl.Normal(1, sd=4)), ("b", "c"): bl.NoiseScaled(DENSE)},
}
NOISES = {
    "known": {"noise_sd": 0.4},
    "per row": {"noise_sd": "sd", "counts": "k"},
    "reciprocal": {"weights": "w"},
    "half-normal": {"noise_sd": bl.HalfNormal(0.7), "counts": "k"},
    "inverse-gamma": {"noise_sd": bl.InverseGammaVariance(2, 0.5)},
}
DYNAMICS = {
    "static": None,
    "forgetting": bl.Forgetting(0.93),
    "half-life": bl.Forgetting(half_life="40s", time="t"),
    "window": bl.Window(12),
    "time window": bl.Window("45s", time="t"),
    "drift": bl.Drift(step_sd={"a": 0.05, "c": 0.2}),
}
COMBINATIONS = [
    (prior, noise, dynamics)
    for prior, noise, dynamics in itertools.product(PRIORS, NOISES, DYNAMICS)
    if dynamics != "drift" or noise in ("known", "per row")
]


def make_model(prior, noise, dynamics="static"):
    return bl.Model(EQUATION, PRIORS[prior], **NOISES[noise], dynamics=DYNAMICS[dynamics])


def make_data(rows, seed=0):
    rng = np.random.default_rng(seed)
    u, v = rng.normal(1, 1, (2, rows))
    return pd.DataFrame(
        {
            "u": u,
            "v": v,
            "y": 0.7 + 2 * u - v + 0.5 * u * v + rng.normal(0, 0.4, rows),
            "sd": rng.uniform(0.2, 0.9, rows),
            "w": rng.uniform(0.5, 3, rows),
            "k": rng.integers(1, 4, rows),
            "t": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(0, 6, rows).cumsum(), unit="s"),
        }
    )
