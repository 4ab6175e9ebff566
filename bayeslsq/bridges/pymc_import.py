"""Read a user's own PyMC model, and return its exact posterior."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayeslsq.bridges.arviz_library import quiet
from bayeslsq.bridges.pymc_families import POSITIVE, check_families, family, noise_prior, refusal
from bayeslsq.bridges.pymc_graph import Graph, NoSuchForm
from bayeslsq.bridges.pymc_library import pm, pytensor
from bayeslsq.bridges.pymc_posterior import ImportedPosterior
from bayeslsq.bridges.pymc_source import NoiseVariable, Source
from bayeslsq.design.arrays import Matrix
from bayeslsq.design.base import MOST_COEFFICIENTS
from bayeslsq.errors import DataError, ModelError, listing
from bayeslsq.inference.priors import JointNormal, NoiseScaled, Normal, Prior
from bayeslsq.kernels import Array
from bayeslsq.model import Model

#: Correlated readings are fitted through one dense covariance matrix.
_MOST_CORRELATED = 5_000
_OFFSET = "constant term"


def from_pymc(pymc_model: Any) -> ImportedPosterior:
    """Return the exact posterior of a ``pymc.Model``, under its own names, without sampling.

    The likelihood must be normal, with a mean that is linear in normal or flat variables. Its sd is known,
    or a known multiple of one variable whose prior bayeslsq has. ``to_arviz`` of the result stands in for
    ``pm.sample``.

    Raises
    ------
    UnsupportedError
        For any other model, naming the variable that is in the way.
    """
    if not hasattr(pymc_model, "free_RVs"):
        raise ModelError(f"from_pymc takes a pymc.Model, not a {type(pymc_model).__name__}.")
    check_families(pymc_model)
    with quiet(), pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        graph = Graph(pymc_model)
        parameters = {rv.name: graph.parameters(rv) for rv in pymc_model.basic_RVs}
        source = _source(pymc_model, graph, parameters)
        priors, noise_sd = _priors(pymc_model, source, parameters)
        readings = [_readings(rv, source, parameters[rv.name]) for rv in pymc_model.observed_RVs]
    data = {
        "x": np.vstack([part.design for part in readings]),
        "y": np.concatenate([part.target for part in readings]),
    }
    options, columns = _noise_options(readings, source.noise is not None, noise_sd)
    if (offset := np.concatenate([part.offset for part in readings])).any():
        data[_OFFSET] = offset
    posterior = Model(Matrix(source.names, _OFFSET if offset.any() else None), priors, **options).fit(
        data | columns
    )
    return ImportedPosterior(posterior.model, posterior.digest, source, data | columns)


class _Readings(NamedTuple):
    """The rows of one observed variable. `spread` holds their sds over sigma, or blocks of covariance."""

    name: str
    design: Array
    target: Array
    offset: Array
    spread: Array


def _source(model: Any, graph: Graph, parameters: dict[str, list[Any]]) -> Source:
    """Tell the noise's variable from the coefficients, and gather what ArviZ will need."""
    shapes, backend = model.eval_rv_shapes(), pm.backends.arviz
    coords, dims = backend.coords_and_dims_for_inferencedata(model)
    origin = {rv.name: np.full(shapes[rv.name], float(family(rv) in POSITIVE)) for rv in model.free_RVs}
    noise = _noise_variable(model, graph, parameters, origin)
    count = sum(value.size for name, value in origin.items() if not noise or name != noise.name)
    if not 0 < count <= MOST_COEFFICIENTS:
        raise refusal(f"The model has {count:,} coefficients, not from 1 to {MOST_COEFFICIENTS:,}")
    observed = {rv.name: graph.expression(rv) for rv in model.observed_RVs}
    for name, expression in observed.items():
        if unknowns := graph.unknowns(expression):
            raise refusal(f"The data of {name!r} depend on {listing(sorted(unknowns))}")
    return Source(
        graph,
        origin,
        {
            name: _element_names(name, value.shape, dims.get(name, ()), coords)
            for name, value in origin.items()
        },
        noise,
        {variable.name: graph.expression(variable) for variable in model.deterministics},
        dict(zip(observed, graph.function(list(observed.values()))(origin), strict=True)),
        backend.find_constants(model),
        dims,
        coords,
    )


def _element_names(name: str, shape: tuple[int, ...], dims: Any, coords: dict[str, Any]) -> Array:
    """Name each element of a variable as ArviZ's summary does, or by position if labels repeat."""
    axes = []
    for size, dim in itertools.zip_longest(shape, dims):
        labels = [str(label) for label in coords.get(dim, ())]
        axes.append(labels if len(set(labels)) == size else map(str, range(size)))
    names = [f"{name}[{', '.join(labels)}]" if shape else name for labels in itertools.product(*axes)]
    return np.array(names, dtype=object).reshape(shape)


def _noise_variable(
    model: Any, graph: Graph, parameters: dict[str, list[Any]], origin: dict[str, Array]
) -> NoiseVariable | None:
    spreads = {rv.name: parameters[rv.name][1] for rv in model.observed_RVs}
    names = sorted(frozenset().union(*map(graph.unknowns, spreads.values())))
    if not names:
        return None
    if len(names) > 1 or origin[names[0]].size > 1:
        raise refusal(f"The noise of {listing(spreads)} has more than one unknown, in {listing(names)}")
    is_log, powers = family(model[names[0]]) not in POSITIVE, set()
    for rv in model.observed_RVs:
        if family(rv) == "MvNormal" or not graph.unknowns(spreads[rv.name]):
            raise refusal(
                f"The noise depends on {names[0]!r}, but that of {rv.name!r} is known or correlated"
            )
        try:
            powers.add(graph.power(spreads[rv.name], origin, is_log))
        except NoSuchForm as reason:
            raise refusal(f"The sd of {rv.name!r} is no known multiple of one sigma: {reason}") from None
    if len(powers) > 1:
        raise refusal(f"The sds of {listing(spreads)} are different powers of {names[0]!r}")
    return NoiseVariable(names[0], powers.pop(), is_log)


def _priors(model: Any, source: Source, parameters: dict[str, list[Any]]) -> tuple[dict[Any, Prior], Any]:
    """Return the `priors` of a Model, and its `noise_sd` if that is unknown."""
    priors: dict[Any, Prior] = {}
    noise, noise_sd = source.noise, None
    scaled = {rv.name: _is_noise_scaled(rv, source, parameters[rv.name]) for rv in model.free_RVs}
    for rv in model.free_RVs:
        kind, names = family(rv), source.elements[rv.name]
        values = source.graph.function(parameters[rv.name])(source.origin)
        try:
            if noise and rv.name == noise.name:
                noise_sd = noise_prior(rv.name, kind, [value.item() for value in values], noise.power)
            elif kind in POSITIVE:
                raise refusal(f"{rv.name!r} has a {kind} prior, but is not the noise of an observed variable")
            elif kind != "Flat":
                for key, prior in _normal_priors(names, kind == "MvNormal", *values).items():
                    priors[key] = NoiseScaled(prior) if scaled[rv.name] else prior
        except ModelError as error:
            raise ModelError(f"The prior of {rv.name!r} is not valid. {error}") from None
    return priors, noise_sd


def _is_noise_scaled(rv: Any, source: Source, parameters: list[Any]) -> bool:
    """Return whether a prior's spread is in units of the noise. Refuse any other unknown in it."""
    graph, noise, kind = source.graph, source.noise, family(rv)
    parents = frozenset().union(*map(graph.unknowns, parameters))
    if not parents:
        return False
    if (
        noise
        and parents == {noise.name}
        and kind in ("Normal", "MvNormal")
        and not graph.unknowns(parameters[0])
    ):
        wanted = noise.power * (2 if kind == "MvNormal" else 1)
        if source.noise_power(parameters[1]) == wanted:
            return True
    raise refusal(f"The prior of {rv.name!r} is hierarchical: it depends on {listing(sorted(parents))}")


def _normal_priors(
    names: Array, is_joint: bool, mean: Array, spread: Array
) -> dict[Any, Normal | JointNormal]:
    means = np.broadcast_to(mean, names.shape)
    if not is_joint:
        sds = np.broadcast_to(spread, names.shape)
        return {(name,): Normal(means[at].item(), sd=sds[at].item()) for at, name in np.ndenumerate(names)}
    covs = np.broadcast_to(spread, names.shape + names.shape[-1:])
    return {tuple(names[at]): JointNormal(means[at], covs[at]) for at in np.ndindex(names.shape[:-1])}


def _readings(rv: Any, source: Source, parameters: list[Any]) -> _Readings:
    (mean, spread), observed = parameters, source.observed[rv.name]
    try:
        design, offset = source.linear_form(mean)
    except NoSuchForm as reason:
        raise refusal(f"The mean of {rv.name!r} is not linear in the coefficients: {reason}") from None
    (spreads,) = source.graph.function([spread])(source.origin)
    shape, is_joint = observed.shape, family(rv) == "MvNormal"
    try:
        design = np.broadcast_to(design, (*shape, design.shape[-1])).reshape(observed.size, design.shape[-1])
        spreads = np.broadcast_to(spreads, shape + shape[-1:] if is_joint else shape).astype(float)
        offset = np.broadcast_to(offset, shape).ravel()
    except ValueError:
        raise DataError(
            f"The data of {rv.name!r} have shape {shape}, but its mean has {offset.shape} and its spread "
            f"{spreads.shape}. Make them agree."
        ) from None
    target = observed.ravel()
    spreads = spreads.reshape(-1, shape[-1], shape[-1]) if is_joint else spreads.ravel()
    valid = np.isfinite(design).all(axis=1) & np.isfinite(target)
    if not is_joint:
        valid &= (spreads > 0) & (spreads < np.inf)
    if not valid.all():
        raise DataError(
            f"At position {valid.argmin()} of {rv.name!r}, the data or the mean are not finite, or the sd is "
            "not above zero. Correct that row or leave it out."
        )
    return _Readings(rv.name, design, target, offset, spreads)


def _noise_options(
    readings: list[_Readings], is_unknown: bool, prior: Any
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the arguments of Model that state the noise, and the columns that they name."""
    if correlated := [part.name for part in readings if part.spread.ndim > 1]:
        if (count := sum(len(part.target) for part in readings)) > _MOST_CORRELATED:
            raise refusal(
                f"{listing(correlated)} is correlated, with {count:,} readings, over {_MOST_CORRELATED:,}"
            )
        blocks = (part.spread if part.spread.ndim > 1 else [np.diag(part.spread**2)] for part in readings)
        return {"noise_cov": block_diag(*itertools.chain(*blocks))}, {}
    sds = np.concatenate([part.spread for part in readings])
    if is_unknown and (sds == 1).all():
        return {"noise_sd": prior}, {}
    if is_unknown:
        return {"noise_sd": prior, "weights": "noise weight"}, {"noise weight": sds**-2}
    return (
        ({"noise_sd": float(sds[0])}, {})
        if len(set(sds)) == 1
        else ({"noise_sd": "noise sd"}, {"noise sd": sds})
    )
