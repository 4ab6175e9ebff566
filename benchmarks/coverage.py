"""How often 95 % intervals of `predict` and `invert` hold the truth, for each kind of noise.

Run it with ``python -m benchmarks.coverage``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import bayeslsq as bl
from bayeslsq.internals import reader_of

STANDARDS = np.geomspace(1, 1000, 12)
UNKNOWN = 500.0
#: The factors on x and on y in each system of units.
UNITS = [(1.0, 1.0), (1e-3, 1e4)]

#: For each kind: its left side, the true sd at x, and the model's options given the factor on y.
KINDS: dict[str, tuple[str, Callable[[Any], Any], Callable[[float], dict[str, Any]]]] = {
    "unknown": ("y", lambda x: 3 + 0 * x, lambda k: {}),
    "known": ("y", lambda x: 3 + 0 * x, lambda k: {"noise_sd": 3 * k}),
    "prior on sigma": ("y", lambda x: 3 + 0 * x, lambda k: {"noise_sd": bl.HalfCauchy(3 * k)}),
    "column of sds": ("y", lambda x: 0.1 * x, lambda k: {"noise_sd": "u"}),
    "column of weights": ("y", lambda x: 0.1 * x, lambda k: {"weights": "w"}),
    "weights 1/x^2": ("y", lambda x: 0.1 * x, lambda k: {"weights": "1/x^2"}),
    "sd 0.05*y": ("y", lambda x: 0.1 * x, lambda k: {"noise_sd": "0.05*y"}),
    "counts": ("y", lambda x: 3 + 0 * x, lambda k: {"counts": "n"}),
    "covariance": ("y", lambda x: 3 + 0 * x, lambda k: {"noise_cov": (3 * k) ** 2 * (np.eye(12) + 1)}),
    "log response": ("log(y)", lambda x: 0.04 * x, lambda k: {}),
    "response_sd": ("log(y)", lambda x: 0.02 * x**0.5, lambda k: {"response_sd": "u"}),
}


def coverage(kind: str, units: tuple[float, float], trials: int, seed: int = 0) -> tuple[float, float, float]:
    """Return the shares of prediction intervals, Wald intervals and Fieller sets that hold the truth."""
    (left, sd_at, options), (on_x, on_y), rng = KINDS[kind], units, np.random.default_rng(seed)
    model = bl.Model("y ~ x" if left == "y" else "log(y) ~ log(x)", **options(on_y))
    x = np.append(STANDARDS, UNKNOWN)
    columns = {"x": x * on_x, "u": sd_at(x) * on_y, "w": (x * on_x) ** -2, "n": np.ones(13)}
    own = {"noise_sd": 3 * on_y} if kind == "covariance" else {}
    given = {name: columns[name][-1] for name in reader_of(model).noise.size_columns if name in ("u", "w")}
    hits = np.zeros(3)
    for _ in range(trials):
        shared = 3 * rng.normal() * (x != UNKNOWN) * (kind == "covariance")
        y = (2 * x + sd_at(x) * rng.normal(size=13) + shared) * on_y
        post = model.fit({name: column[:-1] for name, column in (columns | {"y": y}).items()})
        low, high = post.predict({"x": [UNKNOWN * on_x]} | given, **own).observation.interval()
        found = bl.invert(post, y[-1], at=given, **own)
        holds = [start <= UNKNOWN * on_x <= end for start, end in (found.wald, *found.fieller)]
        hits += low[0] <= y[-1] <= high[0], holds[0], any(holds[1:])
    return tuple(hits / trials)


if __name__ == "__main__":
    print("| noise | predict | Wald | Fieller |\n|---|---|---|---|")
    for name in KINDS:
        shares = np.array([coverage(name, units, 1500, seed) for seed, units in enumerate(UNITS)])
        print(f"| {name} | " + " | ".join(f"{a:.1%}, {b:.1%}" for a, b in shares.T) + " |", flush=True)
