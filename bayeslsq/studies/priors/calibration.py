"""Simulation-based calibration: whether posteriors cover the values that made the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtr, chdtrc, ndtri, smirnov

from bayeslsq.arguments import Seed, random_generator
from bayeslsq.errors import BayesLsqError
from bayeslsq.internals import likelihood_of, posterior_of, prior_of
from bayeslsq.kernels import Array
from bayeslsq.labels import labelled
from bayeslsq.model import Model
from bayeslsq.studies.priors.simulation import as_response, draw_targets, planned_rows

_FALSE_ALARMS = 0.01


@dataclass(frozen=True, repr=False)
class Calibration:
    """Where the true values fell in their posteriors.

    Attributes
    ----------
    ranks : pandas.DataFrame
        For each simulation and parameter, the posterior probability below the true value. These are
        uniform if the inference is right.
    table : pandas.DataFrame
        For each parameter: `coverage` of the 95 % interval; `spread`, the errors' size over what the
        posteriors claim, which is above one if they are too narrow; and a `p_value` for uniform ranks.
    passed : bool
        False for about one right inference in a hundred.
    """

    ranks: pd.DataFrame
    table: pd.DataFrame
    passed: bool

    def __repr__(self) -> str:
        verdict = "calibrated" if self.passed else "NOT calibrated"
        return f"{self.table.round(3)}\n\n{len(self.ranks)} simulations: {verdict}."


def calibrate(
    model: Model,
    data: Any,
    simulations: int = 1000,
    rng: Seed = None,
    *,
    fit: Callable[[Array], Any] | None = None,
) -> Calibration:
    """Draw parameters from the prior, simulate data, fit them, and test the ranks of the true values.

    Parameters
    ----------
    model, data, rng
        As for `simulate`.
    simulations : int
    fit : callable, optional
        Another inference to test in place of the exact one. It takes a simulated response, and returns
        for each parameter's name either independent draws or a distribution with a `cdf`.
    """
    generator = random_generator(rng)
    model, rows = planned_rows(model, data)
    truths, targets = draw_targets(model, rows, simulations, generator)
    names, ranks = tuple(truths.columns), np.empty(truths.shape)
    for target, truth, rank in zip(targets, truths.to_numpy(), ranks, strict=True):
        if fit is None:
            simulated = rows._replace(target=target).independent()
            result = posterior_of(
                model, model.dynamics.absorb(likelihood_of(model.prior), simulated, prior_of(model))
            )
        else:
            result = fit(as_response(model, rows, target))
        rank[:] = [_rank(result, name, value, generator) for name, value in zip(names, truth, strict=True)]
    table = labelled(_tests(ranks), names, ("coverage", "spread", "p_value"))
    passed = bool(table["p_value"].min() * len(names) > _FALSE_ALARMS)
    return Calibration(labelled(ranks, None, names), table, passed)


def _rank(result: Any, name: str, truth: float, generator: np.random.Generator) -> float:
    """Return the probability below the truth. Among draws, a random fraction makes it exactly uniform."""
    try:
        marginal = result[name]
    except (LookupError, TypeError):
        raise BayesLsqError(
            f"What `fit` returned has no {name!r}. Return draws or a distribution for each parameter by name."
        ) from None
    if hasattr(marginal, "cdf"):
        return float(marginal.cdf(truth))
    draws = np.ravel(marginal)
    return float((np.count_nonzero(draws < truth) + generator.random()) / (len(draws) + 1))


def _tests(ranks: Array) -> Array:
    """Test for any departure from uniform, and more keenly for posteriors of the wrong width."""
    count = len(ranks)
    excess = np.sort(ranks, axis=0) - np.arange(count)[:, None] / count
    p_shape = 2 * smirnov(count, np.maximum(excess, 1 / count - excess).max(axis=0))
    squares = (ndtri(np.clip(ranks, 1e-16, 1 - 1e-16)) ** 2).sum(axis=0)
    p_width = 2 * np.minimum(chdtr(count, squares), chdtrc(count, squares))
    coverage = (np.abs(ranks - 0.5) <= 0.475).mean(axis=0)
    p_either = np.minimum(2 * np.minimum(p_shape, p_width), 1)
    return np.column_stack([coverage, np.sqrt(squares / count), p_either])
