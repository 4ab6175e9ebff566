"""Hand exact, independent draws to ArviZ."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from bayeslsq.bridges.arviz_library import assemble, dataset
from bayeslsq.bridges.arviz_names import ROW, variable_names
from bayeslsq.bridges.pymc_posterior import ImportedPosterior
from bayeslsq.bridges.pymc_problem import discounts
from bayeslsq.design.rows import Rows
from bayeslsq.dynamics import Drift
from bayeslsq.errors import BayesLsqError, DataError, UnsupportedError
from bayeslsq.inference.marginals import Seed, draw_count
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces
from bayeslsq.posterior import Posterior
from bayeslsq.provenance import own_rows

_CHAINS = 4
_USUAL_DRAWS, _FEWEST_DRAWS = 1_000, 100
# A group with a value for each row and draw takes 400 MB at the first limit, and 2 GB at the second.
_USUAL_CELLS, _MOST_CELLS = 50_000_000, 250_000_000
_CELLS_AT_ONCE = 1_000_000


def to_arviz(post: Posterior, data: Any = None, *, draws: int | None = None, rng: Seed = 0) -> Any:
    """Return independent draws from the exact posterior, in the container that the installed ArviZ takes.

    Parameters
    ----------
    post : Posterior
    data : mapping or table, optional
        The rows that it was fitted to. They add the groups `log_likelihood`, `posterior_predictive` and
        `observed_data`, in the response's own units. The result of `from_pymc` has its own.
    draws : int, optional
        For each of four chains. The default is 1,000, or as few as 100 to keep a long table in memory.
    rng : int or numpy.random.Generator
    """
    if not isinstance(post, Posterior):
        raise BayesLsqError("to_arviz takes a posterior, as in to_arviz(model.fit(data), data).")
    generator, draws = np.random.default_rng(rng), None if draws is None else draw_count(draws)
    if isinstance(post, ImportedPosterior):
        if data is not None:
            own_rows(post, data)
        return assemble(_imported_groups(post, draws or _USUAL_DRAWS, generator))
    names = variable_names(post.model)
    readings = None if data is None else _readings(post, data, draws)
    if draws is None and readings is not None:
        draws = min(_USUAL_DRAWS, _USUAL_CELLS // _CHAINS // len(readings.labels))
    table = post.sample(_CHAINS * (draws or _USUAL_DRAWS), generator)
    variables = {new: _in_chains(table[name].to_numpy(copy=True)) for name, new in names.parameters.items()}
    groups = {"posterior": dataset(variables, {}, {})}
    if readings is not None:
        log_density, replicas = _pointwise(post, readings.rows, table, generator)
        log_density *= readings.powers
        name, labelling = names.response, ({names.response: [ROW]}, {ROW: readings.labels})
        groups["log_likelihood"] = dataset({name: _in_chains(log_density)}, *labelling)
        groups["posterior_predictive"] = dataset({name: _in_chains(replicas)}, *labelling)
        groups["observed_data"] = dataset({name: readings.rows.observed.copy()}, *labelling, leading=())
    return assemble(groups)


class _Readings(NamedTuple):
    """A row for each reading that still counts, the power that its density is raised to, and its label."""

    rows: Rows
    powers: Array
    labels: Array


def _in_chains(values: Array) -> Array:
    return values.reshape(_CHAINS, -1, *values.shape[1:])


def _readings(posterior: Posterior, data: Any, draws: int | None) -> _Readings:
    if isinstance(posterior.model.dynamics, Drift):
        raise UnsupportedError(
            "Under Drift the posterior is of the coefficients at the last row, which cannot score or "
            "replicate the earlier ones. Call to_arviz(post) without the data, and score rows with `track`."
        )
    rows = own_rows(posterior, data)
    powers, repeats = discounts(posterior.model.dynamics, rows), rows.dense_counts()
    if (repeats % 1).any():
        powers, repeats = powers * repeats, np.ones(len(repeats))
    repeats = repeats * (powers > 0)
    count = int(repeats.sum())
    most = (_MOST_CELLS // draws if draws else _USUAL_CELLS // _FEWEST_DRAWS) // _CHAINS
    if not 0 < count <= most:
        raise DataError(
            f"ArviZ keeps a value for each reading and draw, so there is room for 1 to {most:,} readings, "
            f"not {count:,}. Call to_arviz(post) without the data, or state fewer `draws`. The exact "
            "loo(post, data) needs no draws."
        )
    positions = np.repeat(np.arange(len(repeats)), repeats.astype(int))
    labels = np.arange(len(repeats) + rows.dropped) if rows.index is None else np.asarray(rows.index)
    labels = (labels if rows.kept is None else labels[rows.kept])[positions]
    # Labels must tell the readings apart, and survive being written to a file.
    if labels.dtype == object and all(isinstance(label, str) for label in labels):
        labels = labels.astype(str)
    if labels.dtype == object or len(np.unique(labels)) < count:
        labels = np.arange(count)
    return _Readings(rows.take(positions) if rows.noise_root is None else rows, powers[positions], labels)


def _pointwise(
    posterior: Posterior, rows: Rows, table: Any, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Return for each draw in `table` and each row the log density of the response, and a replica of it."""
    model = posterior.model
    coefficients, known = table[list(model.names)].to_numpy(), model.reader.noise.is_known
    sigma = np.full(len(table), model.reader.noise.sigma) if known else table.iloc[:, -1].to_numpy()
    if isinstance(posterior, ImportedPosterior) and posterior.source.noise:
        sigma = posterior.source.noise.to_sigma(sigma)
    length, root = len(rows.target), rows.noise_root
    relative = 1.0 if rows.noise is None else rows.noise
    if root is not None:  # Leaving out a correlated reading needs its density given all the others.
        precision = cho_solve((root, True), np.eye(length))
        relative = precision.diagonal() ** -0.5
    constant = (0.0 if rows.log_slope is None else rows.log_slope) - math.log(2 * math.pi) / 2
    log_density, replicas = np.empty((2, len(sigma), length))
    for piece in pieces(len(sigma), max(1, _CELLS_AT_ONCE // max(length, 1))):
        mean, scale = coefficients[piece] @ rows.design.T, sigma[piece, None]
        gap, unit, sd = rows.target - mean, generator.standard_normal(mean.shape), scale * relative
        if root is not None:
            gap = gap @ precision * relative**2
        log_density[piece] = constant - np.log(sd) - (gap / sd) ** 2 / 2
        replicas[piece] = mean + (unit * sd if root is None else scale * (unit @ root.T))
    if rows.offset is not None:
        replicas += rows.offset
    if rate := model.reader.design.log_rate:
        with np.errstate(over="ignore"):
            np.exp(np.multiply(replicas, rate, out=replicas), out=replicas)
    return log_density, replicas


def _imported_groups(
    posterior: ImportedPosterior, draws: int, generator: np.random.Generator
) -> dict[str, Any]:
    """Return the groups of ``pm.sample`` and, unless the table is long, those with a value for each row."""
    source, total = posterior.source, _CHAINS * draws
    table = posterior.sample(total, generator)
    variables = {
        name: table[list(elements.flat)].to_numpy(copy=True).reshape(total, *elements.shape)
        for name, elements in source.elements.items()
    }
    sampled = {"posterior": variables | _deterministics(posterior, variables, total)}
    if total * posterior.n <= _USUAL_CELLS:
        rows = posterior.model.rows(posterior.data)[1]
        pointwise = _pointwise(posterior, rows, table, generator)
        ends = np.cumsum([values.size for values in source.observed.values()])
        for group, array in zip(("log_likelihood", "posterior_predictive"), pointwise, strict=True):
            parts = zip(source.observed.items(), np.split(array, ends, axis=1), strict=False)
            sampled[group] = {name: part.reshape(total, *values.shape) for (name, values), part in parts}
    groups = {
        group: dataset(
            {name: _in_chains(array) for name, array in arrays.items()}, source.dims, source.coords
        )
        for group, arrays in sampled.items()
    }
    for group, arrays in (("observed_data", source.observed), ("constant_data", source.constants)):
        copies = {name: np.array(array) for name, array in arrays.items()}
        groups[group] = dataset(copies, source.dims, source.coords, leading=())
    return groups


def _deterministics(
    posterior: ImportedPosterior, variables: dict[str, Array], total: int
) -> dict[str, Array]:
    source = posterior.source
    if not source.deterministics:
        return {}
    evaluate = source.graph.function(list(source.deterministics.values()))
    first = evaluate({name: values[0, ...] for name, values in variables.items()})
    if (size := sum(value.size for value in first)) * total > _MOST_CELLS:
        raise DataError(
            f"The model's Deterministics hold {size:,} values for each draw, too many to keep. Leave the "
            f"long ones unnamed, or ask for at most draws={_MOST_CELLS // size // _CHAINS}."
        )
    arrays = [np.empty((total, *value.shape), value.dtype) for value in first]
    for draw in range(total):
        point = {name: values[draw, ...] for name, values in variables.items()}
        for array, value in zip(arrays, evaluate(point), strict=True):
            array[draw] = value
    return dict(zip(source.deterministics, arrays, strict=True))
