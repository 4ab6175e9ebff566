"""Draw from a model's priors as they are stated.

None of this goes through a posterior or an integral, so that calibration can find a fault in those.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayeslsq.design.grouping import GroupFactor
from bayeslsq.design.rows import Rows
from bayeslsq.errors import NotIdentifiedError, UnsupportedError
from bayeslsq.internals import prior_of, reader_of
from bayeslsq.kernels import Array
from bayeslsq.likelihood.static import StaticLikelihood
from bayeslsq.model import Model
from bayeslsq.priors import scalar
from bayeslsq.priors.bounded import LKJ, LogUniform, Uniform
from bayeslsq.priors.coefficients import StudentT


def draw_parameters(model: Model, rows: Rows, draws: int, generator: np.random.Generator) -> dict[str, Array]:
    """Return draws of the coefficients, the hyperparameters and sigma, whose priors must be proper."""
    prior, reader = prior_of(model), reader_of(model)
    stated = {**prior.reported, "sigma": prior.sigma}
    drawn = {
        name: _numbers(one, draws, generator) for name, one in stated.items() if not isinstance(one, LKJ)
    }
    for factor in reader.design.grouping:
        for block in factor.blocks:
            pairs = {name: pair for name, pair in factor.correlations.items() if pair[0] in block}
            if pairs and isinstance(lkj := stated[next(iter(pairs))], LKJ):
                matrices = _correlations(lkj.eta, len(block), draws, generator)
                drawn |= {name: matrices[:, block.index(i), block.index(j)] for name, (i, j) in pairs.items()}
    unit, sigma = generator.standard_normal((draws, prior.width)), drawn["sigma"][:, None]
    coefficients = np.empty_like(unit)
    learnt = [(one.gaussian, drawn[name][:, None]) for name, one in prior.learnt.items() if name in stated]
    for normal, scale in [(prior.absolute, np.ones_like(sigma)), (prior.relative, sigma), *learnt]:
        coefficients[:, normal.positions] = normal.mean + scale * (unit[:, normal.positions] @ normal.root.T)
    for positions, one in prior.blocks:
        if isinstance(one, StudentT | scalar.ScalarPrior):
            coefficients[:, positions] = _numbers(one, (draws, len(positions)), generator)
    if prior.zellner:  # It covers every coefficient, as the others would be flat.
        pooled = StaticLikelihood.of(rows.independent()).pooled
        if len(pooled.least_squares().nulls):
            raise NotIdentifiedError(model.names)
        coefficients = sigma * solve_triangular(prior.triangle_for(pooled)[:-1, :-1], unit.T).T
    return drawn | dict(zip(model.names, coefficients.T, strict=True))


def draw_effects(
    factor: GroupFactor, levels: int, drawn: dict[str, Array], generator: np.random.Generator
) -> Array:
    """Return new effects at each draw of the parameters, with shape (draws, levels, terms)."""
    sds = np.column_stack([drawn[name] for name in factor.sds])
    matrices = np.tile(np.eye(len(factor.terms)), (len(sds), 1, 1))
    for name, (first, second) in factor.correlations.items():
        matrices[:, first, second] = matrices[:, second, first] = drawn[name]
    # Unlike a Cholesky factor, this root exists where a correlation has been rounded to one.
    variances, directions = np.linalg.eigh(matrices)
    unit = generator.standard_normal((len(sds), levels, len(factor.terms)))
    return np.asarray((unit * np.sqrt(variances.clip(0))[:, None]) @ directions.mT * sds[:, None])


def _correlations(eta: float, size: int, draws: int, generator: np.random.Generator) -> Array:
    """Return LKJ matrices: the correlations of Wishart matrices, which are made from Bartlett's triangles."""
    roots = np.tril(generator.standard_normal((draws, size, size)))
    dofs = 2 * eta + size - 1 - np.arange(size)
    roots[:, range(size), range(size)] = np.sqrt(generator.chisquare(dofs, (draws, size)))
    roots /= np.linalg.norm(roots, axis=2, keepdims=True)
    return np.asarray(roots @ roots.mT)


def _numbers(prior: Any, shape: Any, generator: np.random.Generator) -> Array:
    match prior:
        case float():
            return np.full(shape, prior)
        case StudentT():
            return prior.center + prior.scale * generator.standard_t(prior.dof, shape)
        case scalar.HalfNormal():
            return np.abs(generator.normal(0, prior.scale, shape))
        case scalar.HalfCauchy():
            return prior.scale * np.abs(generator.standard_cauchy(shape))
        case scalar.HalfStudentT():
            return prior.scale * np.abs(generator.standard_t(prior.dof, shape))
        case scalar.Exponential():
            return generator.exponential(prior.mean, shape)
        case scalar.LogNormal():
            return generator.lognormal(prior.log_mean, prior.log_sd, shape)
        case scalar.Gamma():
            return generator.gamma(prior.shape, 1 / prior.rate, shape)
        case scalar.InverseGammaVariance():
            # A gamma of small shape is often below the least float, so it is drawn as its logarithm.
            logs = np.log(generator.gamma(prior.shape + 1, size=shape))
            logs -= generator.standard_exponential(shape) / prior.shape
            with np.errstate(over="ignore"):
                return np.asarray(math.sqrt(prior.scale) * np.exp(-logs / 2))
        case LogUniform():
            return np.exp(generator.uniform(math.log(prior.lower), math.log(prior.upper), shape))
        case Uniform():
            return generator.uniform(prior.lower, prior.upper, shape)
    raise UnsupportedError(f"Nothing can be drawn from {prior!r}. Use one of the priors of bayeslsq.")
