"""Read a user's own PyMC model as priors and the rows of a design matrix, and return its exact posterior."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayeslsq.bridges.arviz.library import quiet
from bayeslsq.bridges.pymc.families import POSITIVE, check_families, family, noise_prior, refusal
from bayeslsq.bridges.pymc.forms import NoSuchForm, power_of
from bayeslsq.bridges.pymc.graph import Distribution, Graph
from bayeslsq.bridges.pymc.runtime import pm, without_compiler
from bayeslsq.bridges.pymc.source import Source
from bayeslsq.design.arrays import Matrix
from bayeslsq.design.base import MOST_COEFFICIENTS
from bayeslsq.errors import DataError, ModelError, listing
from bayeslsq.internals import fit_of, specification_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.parameters import NoiseVariable
from bayeslsq.posterior import Posterior
from bayeslsq.priors.coefficients import JointNormal, NoiseScaled, Normal, Prior

#: The column that holds the part of the mean with no coefficient.
OFFSET = "constant term"
#: Correlated readings are fitted through one dense covariance matrix.
_MOST_CORRELATED = 5_000


def from_pymc(pymc_model: Any) -> Posterior:
    """Return the exact posterior of a ``pymc.Model``, under its own names, without sampling.

    The likelihood must be normal, with a mean that is linear in normal or flat variables. Its sd is known,
    or a known multiple of one variable whose prior bayeslsq has. ``to_arviz`` of the result stands in for
    ``pm.sample``.

    Raises
    ------
    UnsupportedError
        For any other model, naming the variable that is in the way.
    """
    if not hasattr(pymc_model, "free_RVs"):  # PyMC 6 has models that are no pymc.Model, such as frozen ones.
        raise ModelError(f"from_pymc takes a pymc.Model, not a {type(pymc_model).__name__}.")
    check_families(pymc_model)
    with quiet(), without_compiler():
        graph = Graph(pymc_model)
        free = [graph.distribution(rv) for rv in pymc_model.free_RVs]
        likelihoods = [graph.distribution(rv) for rv in pymc_model.observed_RVs]
        source = _source(pymc_model, graph, likelihoods)
        priors = _priors(source, free)
        data, noise = _tabulate(source, likelihoods)
    model = Model(Matrix(source.names, OFFSET if OFFSET in data else None), **priors, **noise)
    if variable := source.noise:
        element = source.elements[variable.name].item()
        model = specification_of(model).reporting(variable._replace(name=element)).model
    return Posterior(fit_of(model.fit(data)), source._replace(data=data))


def _source(model: Any, graph: Graph, likelihoods: list[Distribution]) -> Source:
    """Tell the noise's variable from the coefficients, and gather what ArviZ will need."""
    shapes = model.eval_rv_shapes()
    origin = {rv.name: np.full(shapes[rv.name], float(family(rv) in POSITIVE)) for rv in model.free_RVs}
    noise = _noise_variable(model, graph, likelihoods, origin)
    count = sum(value.size for value in origin.values()) - (noise is not None)
    if not 0 < count <= MOST_COEFFICIENTS:
        raise refusal(f"The model has {count:,} coefficients, not from 1 to {MOST_COEFFICIENTS:,}")
    observed = {rv.name: graph.expression(rv) for rv in model.observed_RVs}
    for name, expression in observed.items():
        if unknowns := graph.unknowns(expression):
            raise refusal(f"The data of {name!r} depend on {listing(sorted(unknowns))}")
    # What pm.sample reports differs between versions, so these two are the functions that it calls.
    coords, dims = pm.backends.arviz.coords_and_dims_for_inferencedata(model)
    constants = pm.backends.arviz.find_constants(model)
    return Source(
        graph=graph,
        origin=origin,
        elements={
            name: _element_names(name, origin[name].shape, dims.get(name, ()), coords) for name in origin
        },
        noise=noise,
        deterministics={variable.name: graph.expression(variable) for variable in model.deterministics},
        observed=dict(zip(observed, graph.function(list(observed.values()))(origin), strict=True)),
        constants=constants,
        dims=dims,
        coords=coords,
        data={},
    )


def _element_names(name: str, shape: tuple[int, ...], dims: Any, coords: dict[str, Any]) -> Array:
    """Name each element of a variable by its coords, or by position if labels repeat."""
    axes = []
    for size, dim in itertools.zip_longest(shape, dims):
        labels = [str(label) for label in coords.get(dim, ())]
        axes.append(labels if len(set(labels)) == size else map(str, range(size)))
    names = [f"{name}[{', '.join(labels)}]" if shape else name for labels in itertools.product(*axes)]
    return np.array(names, dtype=object).reshape(shape)


def _noise_variable(
    model: Any, graph: Graph, likelihoods: list[Distribution], origin: dict[str, Array]
) -> NoiseVariable | None:
    """Return the one variable that every sd is a multiple of a power of, or None if all are known."""
    spreads = {likelihood.name: likelihood.parameters[1] for likelihood in likelihoods}
    names = sorted(graph.unknowns(*spreads.values()))
    if not names:
        return None
    if len(names) > 1 or origin[names[0]].size > 1:
        raise refusal(f"The noise of {listing(spreads)} has more than one unknown, in {listing(names)}")
    (noise,) = names
    is_log, powers = family(model[noise]) not in POSITIVE, set()
    for name, kind, (_, spread), _ in likelihoods:
        if kind == "MvNormal" or not graph.unknowns(spread):
            raise refusal(f"The noise depends on {noise!r}, but that of {name!r} is known or correlated")
        try:
            powers.add(power_of(graph, spread, origin, is_log))
        except NoSuchForm as reason:
            raise refusal(f"The sd of {name!r} is no known multiple of one sigma: {reason}") from None
    if len(powers) > 1:
        raise refusal(f"The sds of {listing(spreads)} are different powers of {noise!r}")
    return NoiseVariable(noise, powers.pop(), is_log)


def _priors(source: Source, free: list[Distribution]) -> dict[str, Any]:
    """Return the arguments of Model that state priors: `priors`, and `noise_sd` if that is unknown."""
    priors: dict[Any, Prior] = {}
    arguments: dict[str, Any] = {"priors": priors}
    # All come first, so that a hierarchy is reported as one and not as a misplaced HalfNormal.
    scaled = {variable.name for variable in free if _is_noise_scaled(source, variable)}
    for name, kind, parameters, _ in free:
        values = source.graph.function(parameters)(source.origin)
        try:
            if source.noise and name == source.noise.name:
                numbers = [value.item() for value in values]
                arguments["noise_sd"] = noise_prior(name, kind, numbers, source.noise.power)
            elif kind in POSITIVE:
                raise refusal(f"{name!r} has a {kind} prior, but is not the noise of an observed variable")
            elif kind != "Flat":
                for key, prior in _normal_priors(source.elements[name], kind == "MvNormal", *values).items():
                    priors[key] = NoiseScaled(prior) if name in scaled else prior
        except ModelError as error:
            raise ModelError(f"The prior of {name!r} is not valid. ", error) from None
    return arguments


def _is_noise_scaled(source: Source, variable: Distribution) -> bool:
    """Return whether a prior's spread is in units of the noise. Refuse any other unknown in it."""
    parents = source.graph.unknowns(*variable.parameters)
    if not parents:
        return False
    if source.noise and variable.family in ("Normal", "MvNormal"):
        mean, spread = variable.parameters
        wanted = source.noise.power * (2 if variable.family == "MvNormal" else 1)  # A covariance is a square.
        if not source.graph.unknowns(mean) and source.noise_power(spread) == wanted:
            return True
    raise refusal(f"The prior of {variable.name!r} is hierarchical: it depends on {listing(sorted(parents))}")


def _normal_priors(
    names: Array, is_joint: bool, mean: Array, spread: Array
) -> dict[Any, Normal | JointNormal]:
    means = np.broadcast_to(mean, names.shape)
    if not is_joint:
        sds = np.broadcast_to(spread, names.shape)
        return {(name,): Normal(means[at].item(), sd=sds[at].item()) for at, name in np.ndenumerate(names)}
    covs = np.broadcast_to(spread, names.shape + names.shape[-1:])
    return {tuple(names[at]): JointNormal(means[at], covs[at]) for at in np.ndindex(names.shape[:-1])}


class _Readings(NamedTuple):
    """The rows of one observed variable. `spread` holds their sds over sigma, or blocks of covariance."""

    name: str
    design: Array
    target: Array
    offset: Array
    spread: Array


def _tabulate(source: Source, likelihoods: list[Distribution]) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return a table of the readings, and the arguments of Model that state what is known of the noise."""
    parts = [_readings(source, likelihood) for likelihood in likelihoods]
    data = {
        "x": np.vstack([part.design for part in parts]),
        "y": np.concatenate([part.target for part in parts]),
    }
    if (offset := np.concatenate([part.offset for part in parts])).any():
        data[OFFSET] = offset
    if any(part.spread.ndim > 1 for part in parts):
        return data, {"noise_cov": _covariance(parts)}
    sds = np.concatenate([part.spread for part in parts])
    if source.noise and (sds == 1).all():
        return data, {}
    if source.noise:
        return data | {"noise weight": sds**-2}, {"weights": "noise weight"}
    if np.unique(sds).size == 1:
        return data, {"noise_sd": float(sds[0])}
    return data | {"noise sd": sds}, {"noise_sd": "noise sd"}


def _readings(source: Source, likelihood: Distribution) -> _Readings:
    name, (mean, spread) = likelihood.name, likelihood.parameters
    try:
        design, offset = source.linear_form(mean)
    except NoSuchForm as reason:
        raise refusal(f"The mean of {name!r} is not linear in the coefficients: {reason}") from None
    observed, spread = source.observed[name], source.at_origin(spread).astype(float)
    shape, width = observed.shape, design.shape[-1]
    block = shape[-1:] if likelihood.family == "MvNormal" else ()
    # PyMC repeats the data to fill a larger stated shape, and so counts each reading more than once.
    stated = shape if likelihood.size is None else (*source.at_origin(likelihood.size).tolist(), *block)
    try:
        np.broadcast_to(np.broadcast_to(0, stated), shape)
        design = np.broadcast_to(design, (*shape, width)).reshape(-1, width)
        spreads = np.broadcast_to(spread, shape + block).reshape(-1, *block, *block)
        offset = np.broadcast_to(offset, shape).ravel()
    except ValueError:
        raise DataError(
            f"The data of {name!r} have shape {shape}, but it is stated to have {stated}, its mean has "
            f"{offset.shape} and its spread {spread.shape}. Make them agree."
        ) from None
    valid = np.isfinite(design).all(axis=1) & np.isfinite(observed.ravel())
    if not block:
        valid &= (spreads > 0) & (spreads < np.inf)
    if not valid.all():
        raise DataError(
            f"At position {valid.argmin()} of {name!r}, the data or the mean are not finite, or the sd is "
            "not above zero. Correct that row or leave it out."
        )
    return _Readings(name, design, observed.ravel(), offset, spreads)


def _covariance(parts: list[_Readings]) -> Array:
    if (count := sum(len(part.target) for part in parts)) > _MOST_CORRELATED:
        correlated = listing(part.name for part in parts if part.spread.ndim > 1)
        raise refusal(f"{correlated} is correlated, with {count:,} readings, over {_MOST_CORRELATED:,}")
    blocks = (part.spread if part.spread.ndim > 1 else [np.diag(part.spread**2)] for part in parts)
    return np.asarray(block_diag(*itertools.chain(*blocks)))
