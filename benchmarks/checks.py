"""Count how often the checks warn of sound fits, and how often they catch each kind of fault.

Usage: python -m benchmarks.checks [TRIALS]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import bayeslsq as bl
from bayeslsq.studies.checks import run_checks

Problem = tuple[bl.Model, dict[str, Any]]
Maker = Callable[[int, np.random.Generator], Problem]
LINE = bl.Model("y ~ x")
PRIORS = {"Intercept": bl.Normal(1, sd=2), "x": bl.Normal(2, sd=0.5)}


def line(model: bl.Model, noise: Any, rng: np.random.Generator, **columns: Any) -> Problem:
    """Return a line drawn from `PRIORS`, plus `noise`. Its x runs evenly from 1 to 5 unless it is given."""
    x = columns.pop("x", np.linspace(1, 5, len(noise)))
    return model, {"x": x, "y": rng.normal(1, 2) + rng.normal(2, 0.5) * x + noise, **columns}


def noise_prior(rows: int, rng: np.random.Generator) -> Problem:
    model = bl.Model("y ~ x", PRIORS, noise_sd=bl.HalfNormal(0.5))
    return line(model, rng.normal(0, abs(rng.normal(0, 0.5)), rows), rng)


def weighted(rows: int, rng: np.random.Generator) -> Problem:
    x = rng.lognormal(0, 1, rows)
    return line(bl.Model("y ~ x", weights="w"), rng.normal(0, 0.1 * x), rng, x=x, w=x**-2)


def correlated(rows: int, rng: np.random.Generator) -> Problem:
    cov = 0.09 * 0.7 ** np.abs(np.subtract.outer(np.arange(rows), np.arange(rows)))
    return line(bl.Model("y ~ x", noise_cov=cov), 0.3 * autoregressive(rows, 0.7, rng), rng)


def logarithm(rows: int, rng: np.random.Generator) -> Problem:
    model, data = line(bl.exponential(), rng.normal(0, 0.1, rows), rng)
    return model, data | {"y": np.exp(data["y"])}


def factor(rows: int, rng: np.random.Generator) -> Problem:
    group = np.arange(rows) * min(rows // 2, 4) // rows
    noise, x = group + rng.normal(0, 0.3, rows), rng.uniform(1, 5, rows)
    return line(bl.Model("y ~ x + C(group)"), noise, rng, x=x, group=group)


def matrix(rows: int, rng: np.random.Generator) -> Problem:
    design = np.column_stack([np.ones(rows), rng.normal(size=(rows, min(rows - 4, 5)))])
    model = bl.Model([f"b{at}" for at in range(design.shape[1])])
    return model, {"x": design, "y": design.sum(axis=1) + rng.normal(0, 0.3, rows)}


def sorted_and_rounded(rows: int, rng: np.random.Generator) -> Problem:
    model, data = line(LINE, rng.normal(0, 0.3, rows), rng)
    order = np.argsort(data["y"])
    return model, {"x": data["x"][order], "y": data["y"][order].round(1)}


def drift(rows: int, rng: np.random.Generator) -> Problem:
    model = bl.Model("y ~ x", PRIORS, noise_sd=0.3, dynamics=bl.Drift(step_sd={"Intercept": 0.1}))
    noise = rng.normal(0, 0.1, rows).cumsum() + rng.normal(0, 0.3, rows)
    return line(model, noise, rng, x=rng.uniform(1, 5, rows))


def plain(model: bl.Model) -> Maker:
    return lambda rows, rng: line(model, rng.normal(0, 0.3, rows), rng, x=rng.uniform(1, 5, rows))


def autoregressive(rows: int, correlation: float, rng: np.random.Generator) -> Any:
    """Return AR(1) noise of sd 1."""
    noise = rng.normal(size=rows)
    for row in range(1, rows):
        noise[row] = correlation * noise[row - 1] + np.sqrt(1 - correlation**2) * noise[row]
    return noise


def two_outliers(rows: int, rng: np.random.Generator) -> Problem:
    noise = rng.normal(size=rows)
    noise[rng.choice(rows, 2, replace=False)] += rng.choice([-50, 50], 2)
    return line(LINE, noise, rng)


def repeated(rows: int, rng: np.random.Generator, between: float = 0.0) -> Problem:
    """Return three or more readings at each setting. Each setting has an error of sd `between`."""
    settings = rng.permutation(rows) % min(-(-rows // 3), 30)
    return line(LINE, rng.normal(0, between, rows)[settings] + rng.normal(size=rows), rng, x=1.0 * settings)


def noisy_group(rows: int, rng: np.random.Generator) -> Problem:
    group = rng.integers(3, size=rows)
    return line(bl.Model("y ~ x + C(group)"), rng.normal(0, np.where(group, 1, 5)), rng, group=group)


SOUND: dict[str, Maker] = {
    "line, unknown noise": plain(LINE),
    "known noise, proper priors": plain(bl.Model("y ~ x", PRIORS, noise_sd=0.3)),
    "proper priors, sigma's too": noise_prior,
    "weights": weighted,
    "noise_cov": correlated,
    "log response": logarithm,
    "formula with a factor": factor,
    "design matrix": matrix,
    "repeated settings": repeated,
    "sorted by y and rounded": sorted_and_rounded,
    "Forgetting": plain(bl.Model("y ~ x", dynamics=bl.Forgetting(0.95))),
    "Drift": drift,
}
#: Each fault, with its number of rows and the check that ought to lead the warnings.
FAULTS: dict[str, tuple[Maker, int, str]] = {
    "AR(1) noise of 0.6": (
        lambda rows, rng: line(LINE, autoregressive(rows, 0.6, rng), rng),
        150,
        "autocorrelation",
    ),
    "a parabola that sags by 2 sds": (
        lambda rows, rng: line(LINE, rng.normal(2 * np.linspace(-1, 1, rows) ** 2), rng),
        150,
        "curvature",
    ),
    "an sd that grows fivefold": (
        lambda rows, rng: line(LINE, rng.normal(0, np.linspace(1, 5, rows)), rng),
        150,
        "spread",
    ),
    "one group of three with five times the sd": (noisy_group, 150, "spread"),
    "ten settings, each off by 3 sds": (lambda rows, rng: repeated(rows, rng, 3.0), 30, "curvature"),
    "two outliers of 50 sds": (two_outliers, 10, "outliers"),
}


def failures(make: Maker, rows: int, trials: int) -> list[list[Any]]:
    """Return the checks that failed in each of some seeded trials."""
    rng = np.random.default_rng(rows)
    problems = (make(rows, rng) for _ in range(trials))
    outcomes = (run_checks(model.fit(data), data)[0] for model, data in problems)
    return [[check for check in checks if not check.passed] for checks in outcomes]


def is_caught(failed: list[Any], name: str) -> bool:
    """Tell whether a check failed. That for outliers must name exactly two rows."""
    return any(check.name == name and len(check.rows) == 2 * (name == "outliers") for check in failed)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 2000
    print("| fault | rows | caught | as the first warning |\n|---|---|---|---|")
    for label, (make, rows, name) in FAULTS.items():
        found = failures(make, rows, trials)
        rates = (np.mean([is_caught(failed[:most], name) for failed in found]) for most in (None, 1))
        print(f"| {label} | {rows} | {' | '.join(f'{100 * rate:.1f} %' for rate in rates)} |", flush=True)
    print("\n| sound model | 5 rows | 30 rows | 1,000 rows |\n|---|---|---|---|")
    for label, make in SOUND.items():
        rates = (np.mean(list(map(bool, failures(make, rows, trials)))) for rows in (5, 30, 1000))
        print(f"| {label} | {' | '.join(f'{100 * rate:.1f} %' for rate in rates)} |", flush=True)
