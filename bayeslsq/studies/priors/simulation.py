"""Make up data from a model's priors."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslsq.arguments import Seed, draw_count, random_generator
from bayeslsq.design.rows import Rows
from bayeslsq.design.table import Table
from bayeslsq.dynamics import Drift, Static
from bayeslsq.dynamics.base import digest_of
from bayeslsq.errors import (
    DataError,
    ImproperError,
    NotIdentifiedError,
    UnsupportedError,
    listing,
    require_kind,
)
from bayeslsq.inference.over_sigma import solve
from bayeslsq.internals import likelihood_of, prior_of, reader_of, rows_of, specification_of
from bayeslsq.kernels import Array
from bayeslsq.labels import labelled
from bayeslsq.model import Model


class Simulation(NamedTuple):
    """Draws from the prior, and the data that each would give.

    Attributes
    ----------
    parameters : pandas.DataFrame
        One row for each draw: the coefficients, then any hyperparameters. Under `Drift`, at the last row.
    responses : array, shape (draws, rows)
        In the response's own units.
    """

    parameters: pd.DataFrame
    responses: Array


def simulate(model: Model, data: Any, draws: int = 1000, rng: Seed = None) -> Simulation:
    """Draw from the prior predictive distribution, to see whether the priors expect sensible data.

    Parameters
    ----------
    model : Model
        Every prior must be proper.
    data : mapping or table
        The inputs, and any per-row sds or weights.
    draws : int
    rng : int or numpy.random.Generator, optional
    """
    model, rows = planned_rows(model, data)
    parameters, targets = draw_targets(model, rows, draws, random_generator(rng))
    return Simulation(parameters, as_response(model, rows, targets))


def planned_rows(model: Model, data: Any) -> tuple[Model, Rows]:
    """Return the settled model, and rows that lack only their response."""
    require_kind(model, Model, "A simulation")
    if not model.names:
        model = _settled(model, data)
    noise = reader_of(model).noise
    if improper := prior_of(model).improper:
        raise ImproperError(
            f"Nothing can be drawn from the improper prior of {listing(improper)}. Give proper priors."
        )
    needs_readings = noise.on_response or not set(noise.columns).isdisjoint(reader_of(model).design.outputs)
    if not isinstance(model.dynamics, Static | Drift) or noise.counts or needs_readings:
        raise UnsupportedError(
            "Forgetting, Window, `counts`, `response_sd` and noise that is worked out from the response say "
            "how to weigh given readings, not how they arise, so they cannot be simulated. Leave them out, "
            "as with model.replace(...)."
        )
    new = reader_of(model).read_new(data)
    blank = np.zeros(len(new.design))
    rows = Rows(new.design, blank, new.offset, blank, times=reader_of(model).new_times(data, len(blank)))
    if model.dynamics.time and rows.times is None:
        raise DataError(f"The steps follow the time, so give the rows the column {model.dynamics.time!r}.")
    if noise.cov is not None and len(noise.cov) == len(blank):
        return model, rows._replace(noise_root=np.linalg.cholesky(noise.cov))
    sds = noise.of_new_readings(new.columns)
    if sds is None or not (np.isfinite(sds) & (sds > 0)).all():
        raise DataError(
            "Simulation needs the noise of every row: its sd, a weight above zero, or its part of noise_cov."
        )
    return model, rows._replace(noise=blank + sds)


def draw_targets(
    model: Model, rows: Rows, draws: int, generator: np.random.Generator
) -> tuple[pd.DataFrame, Array]:
    """Return draws of the parameters, and of the rows' targets."""
    prior, names = prior_of(model), model.names
    solution = solve(prior, likelihood_of(model.prior), prior.triangle_for(digest_of(rows.independent())))
    if len(solution.nulls):
        raise NotIdentifiedError(names)
    drawn = solution.sample(draw_count(draws), generator)
    coefficients, sigma = np.column_stack([drawn[name] for name in names]), drawn["sigma"]
    unit = generator.standard_normal((draws, len(rows.target)))
    noise = unit / rows.dense_multipliers() if rows.noise_root is None else unit @ rows.noise_root.T
    targets = coefficients @ rows.design.T + sigma[:, None] * noise
    step_sds = elapsed = np.empty(0)
    if isinstance(model.dynamics, Drift) and len(rows.target):
        step_sds, elapsed = (
            model.dynamics.step_sds(names),
            model.dynamics.elapsed(likelihood_of(model.prior), rows),
        )
    for position, step in enumerate(step_sds):  # The prior is that of the first row.
        walk = generator.normal(0, step * np.sqrt(elapsed[1:]), unit[:, 1:].shape).cumsum(axis=1)
        targets[:, 1:] += walk * rows.design[1:, position]
        coefficients[:, position] += walk[:, -1:].sum(axis=1)
    table = specification_of(model).parameters
    others = {name: one.values(drawn) for name, one in table.items() if one.role == "hyperparameter"}
    return labelled(np.column_stack([coefficients, *others.values()]), None, (*names, *others)), targets


def as_response(model: Model, rows: Rows, targets: Array) -> Array:
    """Return targets in the response's own units."""
    rate, left = reader_of(model).design.log_rate, targets + rows.offset
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(rate * left) if rate else left)


def _settled(model: Model, data: Any) -> Model:
    """Let a formula learn its columns. It learns from its inputs alone, so any valid response will do."""
    reader, table = reader_of(model), Table(data, reader_of(model).aliases)
    stand_ins = {name: 1.0 for name in reader.design.outputs if name not in table}
    columns = {
        name: table.column(name) for name in (*reader.names, *reader.noise.possible_headings) if name in table
    }
    return rows_of(model, columns | stand_ins)[0]
