"""Combine fits of separate data."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from bayeslsq.design.units import DATES, differ
from bayeslsq.dynamics.base import Static, joined
from bayeslsq.errors import BayesLsqError, ModelError, UnsupportedError
from bayeslsq.inference.digest import Digest
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior


def merge(*posteriors: Posterior) -> Posterior:
    """Return the posterior given the rows of all the fits, with the prior counted once.

    The fits must be of one model and of separate rows: a row that two of them hold counts twice.
    """
    if not posteriors or not all(isinstance(posterior, Posterior) for posterior in posteriors):
        raise BayesLsqError("merge takes one or more posteriors, as in merge(first, second) or merge(*fits).")
    for posterior in posteriors:
        if not isinstance(posterior.model.dynamics, Static):
            raise UnsupportedError(
                f"A fit with {type(posterior.model.dynamics).__name__} depends on the order of its rows, "
                "so it cannot be merged. Pass the later rows to `update` instead."
            )
    # A formula that has met no data has no encoding yet, and nothing to add.
    settled = [posterior for posterior in posteriors if posterior.model.names]
    dropped = sum(posterior.dropped for posterior in posteriors)
    if not settled:
        return Posterior(posteriors[0].model, Digest.empty(0)._replace(dropped=dropped))
    model = functools.reduce(_common_model, (posterior.model for posterior in settled))
    _refuse_serial_dates(model, posteriors)
    digest = functools.reduce(joined, (posterior.digest for posterior in settled))
    return Posterior(model, digest._replace(dropped=dropped))


def _common_model(first: Model, second: Model) -> Model:
    if first is second:
        return first
    text = first.reader.design.text
    same_formula = "~" in text and text == second.reader.design.text
    for (aspect, one), other in zip(_aspects(first).items(), _aspects(second).values(), strict=True):
        if one != other:
            remedy = "Fit every part with the same model."
            if aspect == "terms" and same_formula:
                aspect = "encodings, which each learnt from its own data"
                remedy = "Declare `levels` and write out constants such as centres and knots, then fit again."
            raise ModelError(
                f"These fits cannot be merged, because their models differ in their {aspect}. {remedy}"
            )
    units, others = first.reader.expected_units, second.reader.expected_units
    for name, unit in units.items():
        if differ(unit, others.get(name)):
            raise ModelError(
                f"These fits cannot be merged: one has {name!r} in {unit!r} and another in "
                f"{others[name]!r}. Convert the data and fit again."
            )
    if others.keys() <= units.keys() and second.units.keys() <= first.units.keys():
        return first
    return first.with_reader(dataclasses.replace(first.reader, units={**others, **first.units}))


def _refuse_serial_dates(model: Model, posteriors: Sequence[Posterior]) -> None:
    """Refuse dates beside plain numbers, which may count in days."""
    for name, unit in model.units.items():
        if unit == DATES and any(part.n and name not in part.model.units for part in posteriors):
            raise ModelError(
                f"These fits cannot be merged: one has dates in {name!r}, and another may have plain "
                "numbers. Write that column as dates and fit again. For dates in a Python table, give the "
                f"model units={{{name!r}: {DATES!r}}}."
            )


def _aspects(model: Model) -> dict[str, Any]:
    prior, noise = model.joint_prior, model.reader.noise
    gaussians = [[field.tolist() for field in gaussian] for gaussian in (prior.absolute, prior.relative)]
    return {
        "terms": model.reader.design.signature,
        "priors": (gaussians, prior.zellner),
        "noise": (noise.sigma, noise.weighing),
    }
