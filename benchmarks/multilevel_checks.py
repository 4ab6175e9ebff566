"""Count how often a fit with hyperparameters gets a warning: when it is sound, and when it has a fault.

Usage: python -m benchmarks.multilevel_checks [TRIALS]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import bayeslsq as bl

Problem = tuple[bl.Model, dict[str, Any]]
Maker = Callable[[np.random.Generator], Problem]


def grouped(
    rng: np.random.Generator, levels: int = 12, rows: int = 72, sd: float = 2.0, slope_sd: float = 0.0
) -> Problem:
    """Return a line with noise of sd 1, in groups of uneven size whose rows stand together."""
    g, x = (
        np.sort(np.append(np.arange(levels), rng.integers(levels, size=rows - levels))),
        rng.normal(size=rows),
    )
    y = (
        5
        + rng.normal(0, sd, levels)[g]
        + (2 + rng.normal(0, slope_sd, levels)[g]) * x
        + rng.normal(size=rows)
    )
    return bl.Model(f"y ~ x + ({'1 + x' if slope_sd else '1'} | g)"), {"x": x, "g": g, "y": y}


def crossed(rng: np.random.Generator) -> Problem:
    data, h = grouped(rng)[1], rng.integers(6, size=72)
    return bl.Model("y ~ x + (1 | g) + (1 | h)"), data | {"h": h, "y": data["y"] + rng.normal(size=6)[h]}


def stated(rng: np.random.Generator) -> Problem:
    priors = {"x": bl.Normal(2 + rng.normal(), sd=1), "sd(g)": bl.HalfNormal(2)}
    return bl.Model("y ~ x + (1 | g)", priors, noise_sd=1.0), grouped(rng, sd=abs(rng.normal(0, 2)))[1]


def studies(rng: np.random.Generator) -> Problem:
    u = rng.uniform(0.5, 2, 15)
    return bl.Model("y ~ 1 + (1 | g)", noise_sd="u"), {
        "g": np.arange(15),
        "u": u,
        "y": rng.normal(3, np.hypot(1, u)),
    }


def smooth(rng: np.random.Generator) -> Problem:
    x = rng.uniform(0, 6, 72)
    return bl.Model("y ~ s(x)"), {"x": x, "y": rng.normal(4 * np.sin(x))}


def learnt(rng: np.random.Generator) -> Problem:
    x, model = rng.normal(size=(30, 8)), bl.Model([*"abcdefgh"], bl.Normal(0, sd=bl.HalfNormal(1)))
    return model, {"x": x, "y": rng.normal(x @ rng.normal(0, abs(rng.normal()), 8))}


def shifted(make: Maker, size: float, rng: np.random.Generator, whole_group: bool = False) -> Problem:
    """Add `size` to the first row, or to all the rows of its group."""
    model, data = make(rng)
    data["y"][data["g"] == data["g"][0] if whole_group else 0] += size
    return model, data


def bent(rng: np.random.Generator) -> Problem:
    model, data = grouped(rng)
    return model, data | {"y": data["y"] + data["x"] ** 2}


SOUND: dict[str, Maker] = {
    "12 groups, 72 rows": grouped,
    "the same with a true sd of 0": partial(grouped, sd=0.0),
    "3 groups, 15 rows": partial(grouped, levels=3, rows=15),
    "300 groups, 600 rows": partial(grouped, levels=300, rows=600),
    "known noise and stated priors": stated,
    "15 studies with error bars": studies,
    "a smooth": smooth,
    "a learnt width": learnt,
    "correlated slopes": partial(grouped, slope_sd=1.0),
    "crossed factors": crossed,
}
#: These get a quarter of the trials, as the faults do.
COSTLY = ("correlated slopes", "crossed factors")
#: Each fault, and the checks of which one must fail.
FAULTS: dict[str, tuple[Maker, set[str]]] = {
    "a row off by 20 sds": (partial(shifted, grouped, 20), {"outliers", "outlying groups"}),
    "the same beside a smooth": (partial(shifted, smooth, 20), {"outliers"}),
    "a group off by 15 of the groups' sds": (
        partial(shifted, grouped, 30, whole_group=True),
        {"outlying groups"},
    ),
    "a study off by 15 sds": (partial(shifted, studies, 25), {"outlying groups"}),
    "a square left out": (bent, {"curvature"}),
}


def descriptions(make: Maker, trials: int) -> Iterator[Any]:
    """Yield the description of each of some seeded trials."""
    rng = np.random.default_rng(0)
    for model, data in (make(rng) for _ in range(trials)):
        yield bl.describe(model.fit(data), data)


def is_caught(description: Any, names: set[str]) -> bool:
    """Tell whether one of these checks failed."""
    return any(check.name in names and not check.passed for check in description.checks)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 400
    print("| fault | caught |\n|---|---|")
    for label, (make, names) in FAULTS.items():
        rate = np.mean([is_caught(one, names) for one in descriptions(make, trials // 4)])
        print(f"| {label} | {100 * rate:.0f} % |", flush=True)
    print("\n| sound model | warned |\n|---|---|")
    for label, make in SOUND.items():
        rate = np.mean(
            [bool(one.warnings) for one in descriptions(make, trials // (4 if label in COSTLY else 1))]
        )
        print(f"| {label} | {100 * rate:.1f} % |", flush=True)
