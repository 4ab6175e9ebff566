"""The PyMC twin of a model: the same priors and rows, for a sampler to work on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.arguments import Seed
from bayeslsq.bridges.arviz.library import quiet
from bayeslsq.bridges.arviz.names import ROW, variable_names
from bayeslsq.bridges.pymc.coordinates import (
    MOST_UNKNOWNS,
    Coordinates,
    find_coordinates,
    is_easy,
    prior_rows,
)
from bayeslsq.bridges.pymc.problem import Problem
from bayeslsq.bridges.pymc.runtime import CHAINS, pm, pt, run_nuts
from bayeslsq.design.noise import Noise
from bayeslsq.errors import UnsupportedError, require_kind
from bayeslsq.internals import reader_of, specification_of
from bayeslsq.model import Model
from bayeslsq.priors import scalar as noise


def to_pymc(model: Model, data: Any, *, standardize: bool | None = None) -> Any:
    """Return a ``pymc.Model`` with the model's priors and the rows of `data`.

    It is built from those alone, never from the exact posterior, and has a variable for each parameter.
    Under dynamics, that is the parameter as it stands after the last row.

    Parameters
    ----------
    model : Model
    data : mapping or table
    standardize : bool, optional
        If false, each parameter is a random variable, as one would write it by hand. If true, NUTS moves
        in rescaled and rotated coordinates, and the coefficients are ``Deterministic``. The posterior is
        the same. By default this is done where scales, correlations or too few rows would hinder NUTS.
    """
    require_kind(model, Model, "to_pymc")
    problem = Problem.of(model, data)
    coordinates = None if standardize is False else find_coordinates(problem)
    if standardize and coordinates is None:
        raise _no_coordinates(problem)
    if standardize is None and coordinates and is_easy(problem, coordinates):
        coordinates = None
    return _twin(problem, coordinates)


def sample_twin(model: Model, data: Any, rng: Seed) -> Any:
    """Run NUTS on the standardised twin, and return ArviZ data."""
    problem = Problem.of(model, data)
    if (coordinates := find_coordinates(problem)) is None:
        raise _no_coordinates(problem)
    options: dict[str, Any] = {"tune": 500}
    if prior := reader_of(model).noise.prior:
        options["target_accept"] = 0.9  # The density of log(sigma) falls too steeply for longer steps.
        # Priors in conflict with the rows give sigma a mode near each of these. Let R-hat see both.
        starts = np.geomspace(coordinates.typical_sigma, coordinates.largest_sigma, CHAINS)
        variable = _carrier(prior)
        options["initvals"] = [
            {variable.name or variable_names(problem.model).sigma: variable.from_sigma(start)}
            for start in starts
        ]
    return run_nuts(_twin(problem, coordinates), rng, **options)


def _no_coordinates(problem: Problem) -> UnsupportedError:
    if problem.unknowns > MOST_UNKNOWNS:
        return UnsupportedError(
            f"NUTS would have {problem.unknowns:,} unknowns, counting each step of a drifting coefficient, "
            f"and the limit is {MOST_UNKNOWNS:,}. Use fewer rows or terms."
        )
    return UnsupportedError(
        "The data and priors leave a combination of coefficients open, so no sampler can converge. Add "
        "rows, remove a redundant term, or give a Normal prior of realistic width."
    )


def _twin(problem: Problem, coordinates: Coordinates | None) -> Any:
    names = variable_names(problem.model)
    variables = [names.parameters[name] for name in problem.model.names]
    with quiet(), pm.Model(coords={ROW: np.arange(len(problem.powers))}, model=None) as twin:
        sigma = _sigma(reader_of(problem.model).noise, names.sigma, coordinates)
        # A coefficient's own name is kept for where it ends up.
        first = [f"{name} at first" if at in problem.step_sds else name for at, name in enumerate(variables)]
        if coordinates:
            coefficients, steps = _standardized(problem, first, sigma, coordinates)
        else:
            coefficients, steps = _plain(problem, first, sigma)
        mean = pt.dot(problem.rows.design, coefficients)
        for (at, sd), step in zip(problem.step_sds.items(), steps, strict=True):
            moved = pt.concatenate([[0.0], pt.cumsum(sd * step)])
            path = pm.Deterministic(f"{variables[at]} path", coefficients[at] + moved, dims=ROW)
            pm.Deterministic(variables[at], path[-1])
            mean += problem.rows.design[:, at] * moved
        for name, (_, source, link, _) in specification_of(problem.model).parameters.items():
            if link:
                of = sigma if source == "sigma" else twin[names.parameters[source]]
                pm.Deterministic(names.parameters[name], link.from_source(of, pt))
        _likelihood(problem, names.left_side, mean, sigma)
    return twin


def _plain(problem: Problem, names: list[str], sigma: Any) -> tuple[Any, list[Any]]:
    """Declare the coefficients and their steps as random variables."""
    values = {}
    for positions, mean, root, noise_scaled in problem.normals:
        members, scale = [names[at] for at in positions], sigma if noise_scaled else 1.0
        if len(members) == 1:
            values[members[0]] = pm.Normal(members[0], mu=mean[0], sigma=scale * root[0, 0])
        else:
            joint = pm.MvNormal(", ".join(members), mu=mean, chol=scale * root)
            values |= {name: pm.Deterministic(name, joint[at]) for at, name in enumerate(members)}
    coefficients = pt.stack([values[name] if name in values else pm.Flat(name) for name in names])
    if not problem.step_sds:
        return coefficients, []
    steps = pm.Normal("steps in sds", shape=(len(problem.step_sds), len(problem.powers) - 1))
    return coefficients, [steps[at] for at in range(len(problem.step_sds))]


def _standardized(
    problem: Problem, names: list[str], sigma: Any, coordinates: Coordinates
) -> tuple[Any, list[Any]]:
    """Declare them as functions of other coordinates, with their priors as potentials."""
    unknowns, precision = coordinates.place(pm.Flat("NUTS coordinates", shape=problem.unknowns), sigma)
    if not reader_of(problem.model).noise.is_known:
        pm.Potential("log Jacobian", -pt.log(precision).sum() / 2)
    matrix, target, scaled = prior_rows(problem)
    if len(target):
        prior = pm.Normal.dist(mu=target, sigma=pt.switch(scaled, sigma, 1.0))
        pm.Potential("normal priors", pm.logp(prior, pt.dot(matrix, unknowns)).sum())
    for at, name in enumerate(names):
        pm.Deterministic(name, unknowns[at])
    length = len(problem.powers) - 1
    starts = len(names) + length * np.arange(len(problem.step_sds))
    return unknowns[: len(names)], [unknowns[start : start + length] for start in starts]


def _likelihood(problem: Problem, name: str, mean: Any, sigma: Any) -> None:
    rows, observed = problem.rows, problem.rows.target
    if rows.offset is not None:
        mean, observed = mean + rows.offset, observed + rows.offset
    sd = sigma if rows.noise is None else sigma * rows.noise
    if rows.noise_root is not None:
        pm.MvNormal(name, mu=mean, chol=sigma * rows.noise_root, observed=observed, dims=ROW)
    elif (problem.powers == 1).all():
        pm.Normal(name, mu=mean, sigma=sd, observed=observed, dims=ROW)
    else:  # A repeated or discounted row is a density raised to a power.
        pm.Potential(name, problem.powers * pm.logp(pm.Normal.dist(mu=mean, sigma=sd), observed), dims=ROW)


class _Carrier(NamedTuple):
    """The random variable that carries the prior on sigma, and how the two convert."""

    family: Any
    parameters: dict[str, float]
    name: str = ""  # If it is not sigma itself.
    to_sigma: Callable[[Any], Any] | None = None
    from_sigma: Callable[[Any], Any] = float


def _carrier(prior: noise.NoisePrior) -> _Carrier:
    match prior:
        case noise.Reciprocal():
            return _Carrier(pm.Flat, {}, "log(sigma)", pt.exp, np.log)
        case noise.InverseGammaVariance(shape=shape, scale=scale):
            return _Carrier(pm.InverseGamma, {"alpha": shape, "beta": scale}, "sigma^2", pt.sqrt, np.square)
        case noise.FlatSigma():
            return _Carrier(pm.HalfFlat, {})
        case noise.HalfNormal(scale=scale):
            return _Carrier(pm.HalfNormal, {"sigma": scale})
        case noise.HalfCauchy(scale=scale):
            return _Carrier(pm.HalfCauchy, {"beta": scale})
        case noise.HalfStudentT(scale=scale, dof=dof):
            return _Carrier(pm.HalfStudentT, {"nu": dof, "sigma": scale})
        case noise.Exponential(mean=mean):
            return _Carrier(pm.Exponential, {"scale": mean})
        case noise.LogNormal(log_mean=log_mean, log_sd=log_sd):
            return _Carrier(pm.LogNormal, {"mu": log_mean, "sigma": log_sd})
    raise UnsupportedError(f"PyMC has no counterpart of {prior!r}. Use one of the priors of bayeslsq.")


def _sigma(stated: Noise, own_name: str, coordinates: Coordinates | None) -> Any:
    if not stated.prior:
        return stated.sigma
    family, parameters, name, to_sigma, from_sigma = _carrier(stated.prior)
    # PyMC cannot copy a model that has an initial value, as pm.compute_log_likelihood and pm.do must.
    start = (
        from_sigma(coordinates.typical_sigma) if coordinates and not coordinates.has_ordinary_noise else None
    )
    # PyMC 5 would work in single precision on a Python float that fits in it.
    doubles = {key: np.float64(value) for key, value in parameters.items()}
    variable = family(name or own_name, **doubles, initval=start)
    return pm.Deterministic(own_name, to_sigma(variable)) if to_sigma else variable
