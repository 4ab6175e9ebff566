"""Hand exact, independent draws to ArviZ, with a log density and a replica of each reading."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from bayeslsq.arguments import Seed, draw_count, random_generator
from bayeslsq.bridges.arviz.library import assemble, dataset
from bayeslsq.bridges.arviz.names import ROW, coordinate, variable_names
from bayeslsq.design.grouping import GroupRows
from bayeslsq.design.rows import NewRows, Rows
from bayeslsq.errors import DataError, UnsupportedError, listing, require_kind
from bayeslsq.internals import (
    as_response,
    imported_of,
    likelihood_of,
    reader_of,
    rows_of,
    solution_of,
    specification_of,
)
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces
from bayeslsq.posterior import Posterior
from bayeslsq.provenance import own_rows

Draws = dict[str, Array]

_CHAINS = 4
_USUAL_DRAWS, _FEWEST_DRAWS = 1_000, 100
# A group with a value for each row and draw takes 400 MB at the first limit, and 2 GB at the second.
_USUAL_CELLS, _MOST_CELLS = 50_000_000, 250_000_000
_CELLS_AT_ONCE = 1_000_000


def to_arviz(post: Posterior, data: Any = None, *, draws: int | None = None, rng: Seed = 0) -> Any:
    """Return independent draws from the exact posterior, in the container that the installed ArviZ takes.

    Group effects, such as ``x|g``, are among them, along a dimension named after their factor.

    Parameters
    ----------
    post : Posterior
    data : mapping or table, optional
        The rows that it was fitted to. They add the groups `log_likelihood`, `posterior_predictive` and
        `observed_data`, in the response's own units. The result of `from_pymc` has its own.
    draws : int, optional
        For each of four chains. The default is 1,000, or as few as 100 to keep many rows or levels in memory.
    rng : int or numpy.random.Generator
    """
    require_kind(post, Posterior, "to_arviz")
    generator, draws = random_generator(rng), None if draws is None else draw_count(draws)
    if not imported_of(post):
        return assemble(_groups(post, data, draws, generator))
    if data is not None:
        own_rows(post, data)  # This refuses any others.
    return assemble(_imported_groups(post, draws or _USUAL_DRAWS, generator))


class _Readings(NamedTuple):
    """A row for each reading that still counts, the power that its density is raised to, and its label."""

    rows: Rows
    powers: Array
    labels: Array


def _groups(
    posterior: Posterior, data: Any, draws: int | None, generator: np.random.Generator
) -> dict[str, Any]:
    names = variable_names(posterior.model)
    readings, factors = (
        None if data is None else _readings(posterior, data, draws),
        _factors(posterior, draws),
    )
    longest = max(
        1, sum(len(levels) * width for levels, width in factors), len(readings.labels) if readings else 0
    )
    draws = draws or min(_USUAL_DRAWS, _USUAL_CELLS // _CHAINS // longest)
    sampled, table, effects = _sample(posterior, factors, _CHAINS * draws, generator)
    variables, coords = {new: table[name].copy() for name, new in names.parameters.items()}, {}
    dims = {name: [dimension] for dimension, terms in names.factors for name in terms}
    for (dimension, terms), (levels, _), own in zip(names.factors, factors, effects, strict=True):
        variables |= {name: own[..., term] for term, name in enumerate(terms)}
        coords[dimension] = coordinate(levels)
    groups = {"posterior": dataset(_in_chains(variables), dims, coords)}
    if readings is None:
        return groups
    recoded = (_among(levels, own) for (levels, _), own in zip(factors, readings.rows.groups, strict=True))
    pointwise = _pointwise(
        posterior, readings.rows._replace(groups=tuple(recoded)), sampled, effects, generator
    )
    pointwise["log_likelihood"] *= readings.powers
    response, dims, coords = names.response, {names.response: [ROW]}, {ROW: readings.labels}
    for group, array in pointwise.items():
        groups[group] = dataset(_in_chains({response: array}), dims, coords)
    groups["observed_data"] = dataset({response: readings.rows.observed.copy()}, dims, coords, leading=())
    return groups


def _factors(posterior: Posterior, draws: int | None) -> list[tuple[Array, int]]:
    """Return each grouping factor's levels and its number of terms, if there is room for their draws."""
    found = (solution_of(posterior).effects(factor.name) for factor in reader_of(posterior).design.grouping)
    factors = [(levels, len(terms)) for levels, terms, _ in filter(None, found)]
    if (count := sum(len(levels) * width for levels, width in factors)) > _room(draws):
        raise DataError(
            f"ArviZ keeps a value for each group effect and draw, so there is room for {_room(draws):,} "
            f"effects, not {count:,}. State fewer `draws`, or use post.group_effects(), which needs none. "
            "post.sample() draws the other parameters alone."
        )
    return factors


def _room(draws: int | None) -> int:
    """Return how many values each draw may hold."""
    return (_MOST_CELLS // draws if draws else _USUAL_CELLS // _FEWEST_DRAWS) // _CHAINS


def _sample(
    posterior: Posterior, factors: list[tuple[Array, int]], count: int, generator: np.random.Generator
) -> tuple[Draws, Draws, list[Array]]:
    """Return the same draws under the names of the solution, as the reported parameters, and of the effects.

    Each factor's effects have shape (draws, levels, terms).
    """
    # An effect is the left side of a row that has a one in that effect's column, and nothing else.
    ends, groups = np.cumsum([0, *(len(levels) * width for levels, width in factors)]), []
    for (levels, width), (start, stop) in zip(factors, itertools.pairwise(ends), strict=True):
        codes, columns = np.zeros(ends[-1], np.intp), np.zeros((ends[-1], width))
        codes[start:stop], terms = np.divmod(np.arange(stop - start), width)
        columns[np.arange(start, stop), terms] = 1.0
        groups.append(GroupRows(levels, codes, columns))
    solution = solution_of(posterior).identified()
    rows = NewRows(np.zeros((ends[-1], len(solution.names))), 0.0, None, {}, tuple(groups))
    sampled, left = solution.sample_with(rows, count, generator)
    effects = [
        left[:, start:stop].reshape(count, len(levels), width)
        for (levels, width), (start, stop) in zip(factors, itertools.pairwise(ends), strict=True)
    ]
    table = {name: one.values(sampled) for name, one in specification_of(posterior).parameters.items()}
    return sampled, table, effects


def _among(levels: Array, group: GroupRows) -> GroupRows:
    """Return a factor's rows, coded by their places among the fit's levels."""
    (labels, codes), places = group.used(), {str(level): at for at, level in enumerate(levels.tolist())}
    if unknown := [label for label in labels.tolist() if str(label) not in places]:
        raise DataError(f"The fit has no level {listing(unknown)}. Pass the rows that it was fitted to.")
    return GroupRows(
        levels, np.array([places[str(label)] for label in labels.tolist()])[codes], group.columns
    )


def _in_chains(arrays: Draws) -> Draws:
    return {
        name: draws.reshape(_CHAINS, len(draws) // _CHAINS, *draws.shape[1:])
        for name, draws in arrays.items()
    }


def _readings(posterior: Posterior, data: Any, draws: int | None) -> _Readings:
    if likelihood_of(posterior).holds_prior:
        raise UnsupportedError(
            "Under Drift the posterior is of the coefficients at the last row, which cannot score or "
            "replicate the earlier ones. Call to_arviz(post) without the data, and score rows with `track`."
        )
    rows = own_rows(posterior, data)
    powers, repeats = likelihood_of(posterior).powers(rows), rows.dense_counts()
    if (repeats % 1).any():  # Part of a reading cannot be an entry of its own.
        powers, repeats = powers * repeats, np.ones(len(repeats))
    repeats = repeats * (powers > 0)
    count = int(repeats.sum())
    if not 0 < count <= (most := _room(draws)):
        raise DataError(
            f"ArviZ keeps a value for each reading and draw, so there is room for 1 to {most:,} readings, "
            f"not {count:,}. Call to_arviz(post) without the data, or state fewer `draws`. The exact "
            "loo(post, data) needs no draws."
        )
    positions = np.repeat(np.arange(len(repeats)), repeats.astype(int))
    labels = _labels(rows, positions)
    return _Readings(rows.take(positions) if rows.noise_root is None else rows, powers[positions], labels)


def _labels(rows: Rows, positions: Array) -> Array:
    """Return the table's labels if they tell the readings apart and a file can hold them, or else numbers."""
    labels = np.arange(len(rows.target) + rows.dropped) if rows.index is None else np.asarray(rows.index)
    labels = (labels if rows.kept is None else labels[rows.kept])[positions]
    if labels.dtype == object and all(isinstance(label, str) for label in labels):
        labels = labels.astype(str)
    is_usable = labels.dtype != object and len(np.unique(labels)) == len(labels)
    return labels if is_usable else np.arange(len(labels))


def _pointwise(
    posterior: Posterior, rows: Rows, sampled: Draws, effects: list[Array], generator: np.random.Generator
) -> Draws:
    """Return the log density of each response, and a replica of it: in its own units, shape (draws, rows).

    The density of a correlated reading is given all the others, as leaving it out needs. That of a
    reading in a group is given the group's effects, as in PyMC.
    """
    precision, relative_sd = None, 1.0 if rows.noise is None else rows.noise
    if rows.noise_root is not None:
        precision = cho_solve((rows.noise_root, True), np.eye(len(rows.target)))
        relative_sd = precision.diagonal() ** -0.5
    constant = (0.0 if rows.log_slope is None else rows.log_slope) - math.log(2 * math.pi) / 2
    replicas = generator.standard_normal((len(sampled["sigma"]), len(rows.target)))
    densities = np.empty_like(replicas)
    # A few draws at a time, so that no working array is nearly as large as the results.
    for piece in pieces(len(replicas), max(1, _CELLS_AT_ONCE // max(len(rows.target), 1))):
        coefficients = np.column_stack([sampled[name][piece] for name in posterior.model.names])
        fitted, sigma = (
            rows.means(coefficients, [own[piece] for own in effects]),
            sampled["sigma"][piece, None],
        )
        gap, noise = rows.target - fitted, replicas[piece] * relative_sd
        if rows.noise_root is not None:
            gap, noise = gap @ precision * relative_sd**2, replicas[piece] @ rows.noise_root.T
        densities[piece] = constant - np.log(sigma * relative_sd) - (gap / sigma / relative_sd) ** 2 / 2
        replicas[piece] = as_response(posterior.model, rows, fitted + sigma * noise)
    return {"log_likelihood": densities, "posterior_predictive": replicas}


def _imported_groups(posterior: Posterior, draws: int, generator: np.random.Generator) -> dict[str, Any]:
    """Return the groups of ``pm.sample`` and, unless the table is long, those with a value for each row."""
    source, total = imported_of(posterior), _CHAINS * draws
    drawn, table, _ = _sample(posterior, [], total, generator)
    variables = {
        name: np.column_stack([table[one] for one in elements.flat]).reshape(total, *elements.shape)
        for name, elements in source.elements.items()
    }
    sampled = {"posterior": variables | _deterministics(source, variables, total)}
    if total * posterior.n <= _USUAL_CELLS:
        rows = rows_of(posterior.model, source.data)[1]
        ends = np.cumsum([values.size for values in source.observed.values()])
        for group, array in _pointwise(posterior, rows, drawn, [], generator).items():
            parts = zip(source.observed.items(), np.split(array, ends[:-1], axis=1), strict=True)
            sampled[group] = {name: part.reshape(total, *values.shape) for (name, values), part in parts}
    groups = {
        group: dataset(_in_chains(arrays), source.dims, source.coords) for group, arrays in sampled.items()
    }
    for group, arrays in (("observed_data", source.observed), ("constant_data", source.constants)):
        copies = {name: np.array(array) for name, array in arrays.items()}
        groups[group] = dataset(copies, source.dims, source.coords, leading=())
    return groups


def _deterministics(source: Any, variables: Draws, total: int) -> Draws:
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
