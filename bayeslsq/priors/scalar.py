"""Priors on sigma, the sd of the noise.

The integral over sigma runs in ``u = log(sigma)``, so the densities here are densities of u.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayeslsq.arguments import finite_number, positive_number
from bayeslsq.kernels import Array


@dataclass(frozen=True)
class NoisePrior(ABC):
    """What the integral over sigma needs to know of a prior."""

    def __post_init__(self) -> None:
        for field in fields(self):
            check = finite_number if field.name == "log_mean" else positive_number
            value = check(getattr(self, field.name), f"{type(self).__name__}'s {field.name}")
            object.__setattr__(self, field.name, value)

    @abstractmethod
    def log_density(self, sigma: Any) -> Any:
        """Return the log density of ``log(sigma)``."""

    @abstractmethod
    def log_change(self, sigma: Array, shift: Array) -> Array:
        """Return how `log_density` changes when ``log(sigma)`` moves by `shift`, without cancellation."""

    @abstractmethod
    def curvature(self, sigma: Array) -> Any:
        """Return an upper bound on minus the second derivative of `log_density`."""

    @property
    @abstractmethod
    def landmarks(self) -> tuple[float, ...]:
        """Values of ``log(sigma)`` beyond which the density only follows its tails."""

    @property
    def tails(self) -> tuple[float, float]:
        """The powers of sigma at which the density falls towards zero and towards infinity."""
        return 1.0, math.inf

    @property
    def conjugate(self) -> tuple[float, float] | None:
        """The degrees of freedom and sum of squares that the prior is worth, if it is of that family."""
        return None

    @property
    def is_proper(self) -> bool:
        """Whether the density integrates to one."""
        return min(self.tails) > 0


@dataclass(frozen=True)
class _PowerLaw(NoisePrior):
    """An improper prior: the density of ``log(sigma)`` is a power of sigma."""

    def log_density(self, sigma: Any) -> Any:
        return self.tails[0] * np.log(sigma)

    def log_change(self, sigma: Array, shift: Array) -> Array:
        return self.tails[0] * shift

    def curvature(self, sigma: Array) -> Any:
        return 0.0

    @property
    def landmarks(self) -> tuple[float, ...]:
        return ()

    @property
    def conjugate(self) -> tuple[float, float]:
        return self.tails[1], 0.0


@dataclass(frozen=True)
class Reciprocal(_PowerLaw):
    """The density 1/sigma, which is what leaving `noise_sd` out means."""

    tails = (0.0, 0.0)


@dataclass(frozen=True)
class FlatSigma(_PowerLaw):
    """A constant density of sigma, which is what ``noise_sd=Flat()`` means."""

    tails = (1.0, -1.0)


@dataclass(frozen=True)
class _Scaled(NoisePrior):
    scale: float

    @property
    def landmarks(self) -> tuple[float, ...]:
        return (math.log(self.scale),)


@dataclass(frozen=True)
class HalfNormal(_Scaled):
    """A half-normal prior on sigma.

    Parameters
    ----------
    scale : float
        The sd of the normal that is folded; PyMC calls it `sigma`.
    """

    def log_density(self, sigma: Any) -> Any:
        return np.log(math.sqrt(2 / math.pi) * sigma / self.scale) - (sigma / self.scale) ** 2 / 2

    def log_change(self, sigma: Array, shift: Array) -> Array:
        return shift - (sigma / self.scale) ** 2 / 2 * np.expm1(2 * shift)

    def curvature(self, sigma: Array) -> Any:
        return 2 * (sigma / self.scale) ** 2


@dataclass(frozen=True)
class _HalfT(_Scaled):
    @property
    def _dof(self) -> float:
        return self.tails[1]

    def _share(self, sigma: Array) -> Array:
        return sigma**2 / (sigma**2 + self._dof * self.scale**2)

    def log_density(self, sigma: Any) -> Any:
        from scipy.special import betaln

        ratio = sigma / self.scale / math.sqrt(self._dof)
        return np.log(2 * ratio) - betaln(0.5, self._dof / 2) - (self._dof + 1) / 2 * np.log1p(ratio**2)

    def log_change(self, sigma: Array, shift: Array) -> Array:
        return shift - (self._dof + 1) / 2 * log_growth(sigma**2, self._dof * self.scale**2, shift)

    def curvature(self, sigma: Array) -> Any:
        return 2 * (self._dof + 1) * self._share(sigma)


@dataclass(frozen=True)
class HalfCauchy(_HalfT):
    """A half-Cauchy prior on sigma.

    Parameters
    ----------
    scale : float
        The prior's median; PyMC calls it `beta`.
    """

    tails = (1.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class HalfStudentT(_HalfT):
    """A half-Student-t prior on sigma.

    Parameters
    ----------
    scale : float
    dof : float
        The degrees of freedom, by keyword; PyMC calls them `nu`.
    """

    dof: float

    @property
    def tails(self) -> tuple[float, float]:
        return 1.0, self.dof


@dataclass(frozen=True, kw_only=True)
class Exponential(NoisePrior):
    """An exponential prior on sigma.

    Parameters
    ----------
    mean : float
        By keyword, because PyMC takes the rate, ``1 / mean``, and SciPy the mean.
    """

    mean: float

    def log_density(self, sigma: Any) -> Any:
        return np.log(sigma / self.mean) - sigma / self.mean

    def log_change(self, sigma: Array, shift: Array) -> Array:
        return shift - sigma / self.mean * np.expm1(shift)

    def curvature(self, sigma: Array) -> Any:
        return sigma / self.mean

    @property
    def landmarks(self) -> tuple[float, ...]:
        return (math.log(self.mean),)


@dataclass(frozen=True)
class LogNormal(NoisePrior):
    """A log-normal prior on sigma.

    Parameters
    ----------
    log_mean, log_sd : float
        The mean and sd of ``log(sigma)``; PyMC calls them `mu` and `sigma`.
    """

    log_mean: float
    log_sd: float
    tails = (math.inf, math.inf)

    def log_density(self, sigma: Any) -> Any:
        score = (np.log(sigma) - self.log_mean) / self.log_sd
        return -(score**2) / 2 - math.log(self.log_sd * math.sqrt(2 * math.pi))

    def log_change(self, sigma: Array, shift: Array) -> Array:
        return -shift * (np.log(sigma) - self.log_mean + shift / 2) / self.log_sd**2

    def curvature(self, sigma: Array) -> Any:
        return self.log_sd**-2

    @property
    def landmarks(self) -> tuple[float, ...]:
        reach = 9 * self.log_sd
        return self.log_mean - reach, self.log_mean + reach + 2 * self.log_sd**2


@dataclass(frozen=True)
class InverseGammaVariance(NoisePrior):
    """An inverse-gamma prior on the noise *variance*, ``sigma**2``.

    Parameters
    ----------
    shape, scale : float
        PyMC calls them `alpha` and `beta`. The scale is in the units of ``sigma**2``.
    """

    shape: float
    scale: float

    def log_density(self, sigma: Any) -> Any:
        ratio = self.scale / sigma**2
        return math.log(2) - math.lgamma(self.shape) + self.shape * np.log(ratio) - ratio

    def log_change(self, sigma: Array, shift: Array) -> Array:
        return -2 * self.shape * shift - self.scale / sigma**2 * np.expm1(-2 * shift)

    def curvature(self, sigma: Array) -> Any:
        return 4 * self.scale / sigma**2

    @property
    def landmarks(self) -> tuple[float, ...]:
        return math.log(self.scale) / 2, math.log(self.scale / self.shape) / 2

    @property
    def tails(self) -> tuple[float, float]:
        return math.inf, 2 * self.shape

    @property
    def conjugate(self) -> tuple[float, float]:
        return 2 * self.shape, 2 * self.scale


def log_growth(variance: Array, constant: Any, shift: Array) -> Array:
    """Return how ``log(variance + constant)`` changes when the log of the sd moves by `shift`."""
    total = variance + constant
    near = np.log1p(variance / total * np.expm1(2 * np.maximum(shift, -1.0)))
    if shift.min() >= -1.0:
        return near
    return np.where(shift >= -1.0, near, np.log((variance * np.exp(2 * shift) + constant) / total))
