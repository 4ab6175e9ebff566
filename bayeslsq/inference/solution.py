"""All that can be asked of a joint posterior, however it was found."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayeslsq.design.rows import NewRows, Rows
from bayeslsq.distributions.marginal import Joint, Linear, Marginal
from bayeslsq.errors import NotIdentifiedError
from bayeslsq.kernels import Array


class Solution(ABC):
    """The joint posterior of the coefficients and the hyperparameters.

    Attributes
    ----------
    names : tuple of str
        The coefficients.
    mean : array, shape (p,)
    nulls : array, shape (p - rank, p)
        The directions that nothing determines.
    dof : float
        The degrees of freedom if the coefficients are jointly Student-t or normal, and otherwise NaN.
    numerical_error : float
        The estimated error of a reported location, in posterior sds. It is zero in closed form.
    """

    names: tuple[str, ...]
    mean: Array
    nulls: Array
    dof: float = math.nan
    numerical_error: float = 0.0

    @property
    @abstractmethod
    def sigma(self) -> Marginal:
        """The distribution of the noise sd, which is a point if that is known."""

    @abstractmethod
    def sd(self) -> Array:
        """Return the sds of the coefficients."""

    @abstractmethod
    def cov(self, weights: Array | None = None) -> Array:
        """Return the covariance of the coefficients, or of ``weights @ coefficients``."""

    @abstractmethod
    def shape_matrix(self) -> Array:
        """Return a matrix proportional to the covariance, even where that is infinite or zero."""

    @abstractmethod
    def combine(self, weights: Array, offset: Any = 0.0, noise: Any = 0.0, extra: Any = 0.0) -> Linear:
        """Return the distribution of ``weights @ coefficients + offset`` plus noise.

        The noise has sd ``noise * sigma``, and the known sd `extra` besides.
        """

    @abstractmethod
    def draw(self, draws: int, generator: np.random.Generator) -> tuple[Array, Array]:
        """Return joint draws of the coefficients, shape (draws, p), and of sigma."""

    @abstractmethod
    def log_evidence(self) -> float:
        """Return the log marginal likelihood, which an improper prior leaves off by a constant."""

    @abstractmethod
    def leave_one_out(self, rows: Rows) -> Array:
        """Return each row's log density left out, its PIT, its leverage, and its log density left in.

        The first is NaN for a row that cannot be taken back out accurately, and must be fitted without.
        """

    def marginal(self, name: str) -> Marginal | None:
        """Return the distribution of a parameter, or None if there is no such parameter."""
        if name in self.names:
            return self.coefficient(name)
        return self.sigma if name == "sigma" else None

    def coefficient(self, name: str) -> Linear:
        """Return the distribution of a coefficient."""
        position = self.names.index(name)
        if self.nulls[:, position].any():
            self.identified()
        return self.combine(np.eye(1, len(self.names), position)[0])

    def linear(self, rows: NewRows, noise: Any = 0.0, extra: Any = 0.0) -> "LinearRows":
        """Return the joint distribution of the left side at new rows, with noise as in `combine`."""
        return LinearRows(self, rows.design, rows.offset, noise, extra)

    def sample(self, draws: int, generator: np.random.Generator) -> dict[str, Array]:
        """Return independent joint draws of each parameter."""
        coefficients, sigma = self.draw(draws, generator)
        return {"sigma": sigma, **dict(zip(self.names, coefficients.T, strict=True))}

    def identified(self) -> Self:
        """Return this solution, once sure that it determines every coefficient."""
        if len(self.nulls):
            raise NotIdentifiedError(np.array(self.names, dtype=object)[self.nulls.any(axis=0)])
        return self


@dataclass(frozen=True, eq=False)
class LinearRows(Joint):
    """``design @ coefficients + offset``, plus independent noise of sd ``hypot(noise * sigma, extra)``."""

    solution: Solution
    design: Array
    offset: Any = 0.0
    noise: Any = 0.0
    extra: Any = 0.0

    def marginal(self) -> Linear:
        """Return the distribution of each row."""
        marginal = self.solution.combine(self.design, self.offset, self.noise, self.extra)
        marginal.joint = self
        return marginal

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        coefficients, sigma = self.solution.draw(count, generator)
        draws = coefficients @ self.design.T + self.offset
        for sd in (sigma[:, None] * self.noise, self.extra):
            if np.any(sd):
                draws += sd * generator.standard_normal(draws.shape)
        return draws

    def cov(self) -> Array:
        cov = self.solution.cov(self.design)
        np.fill_diagonal(cov, self.marginal().var())
        return cov

    def combine(self, weights: Array) -> Linear:
        noise, extra = (np.linalg.norm(weights * sd) for sd in (self.noise, self.extra))
        return self.solution.combine(weights @ self.design, (weights * self.offset).sum(), noise, extra)

    def take(self, rows: Array) -> "LinearRows":
        """Return some of the rows."""
        others = (part[rows] if np.ndim(part) else part for part in (self.offset, self.noise, self.extra))
        return LinearRows(self.solution, self.design[rows], *others)

    def sums_with(self, row: int) -> Linear:
        """Return the distribution of each row plus the given one."""
        offset, noise, extra = np.broadcast_arrays(self.offset, self.noise, self.extra, self.design[:, 0])[:3]
        noise, extra = (np.hypot(sd, sd[row]) for sd in (noise, extra))
        noise[row], extra[row] = math.sqrt(2) * noise[row], math.sqrt(2) * extra[row]  # The same noise twice.
        return self.solution.combine(self.design + self.design[row], offset + offset[row], noise, extra)
