"""The posterior of a user's PyMC model, which answers to that model's names."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.errors import UnsupportedError
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.marginals import Marginal, Seed, Values, plain
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior

if TYPE_CHECKING:
    import pandas as pd

    from bayeslsq.bridges.pymc_source import Source


class ImportedPosterior(Posterior):
    """What `from_pymc` returns: the posterior of a design-matrix model, with PyMC's names on top.

    Attributes
    ----------
    source : Source
        The PyMC model's variables, dims and coords.
    data : dict
        The rows: the design matrix `x`, the observed `y`, and any `constant term` of the mean.
    """

    __slots__ = ("data", "source")

    def __init__(self, model: Model, digest: Digest, source: Source, data: dict[str, Array]) -> None:
        super().__init__(model, digest)
        self.source, self.data = source, data

    @property
    def parameters(self) -> tuple[str, ...]:
        """The coefficients, then the variable that sizes the noise if there is one."""
        noise = self.source.noise
        return (*self.model.names, *(self.source.elements[noise.name].flat if noise else ()))

    def sample(self, draws: int, rng: Seed = None) -> pd.DataFrame:
        table = super().sample(draws, rng)
        if self.source.noise:
            table[self.parameters[-1]] = self.source.noise.from_sigma(table[self.parameters[-1]])
        return table

    def with_priors(self, priors: Any = None, **noise: Any) -> Posterior:
        swapped = super().with_priors(priors, **noise)
        if swapped.model.reader.noise.is_known != self.model.reader.noise.is_known:
            return swapped
        return ImportedPosterior(swapped.model, swapped.digest, self.source, self.data)

    def __getitem__(self, name: str) -> Marginal:
        """Return the marginal of a parameter, a whole variable, or a linear ``Deterministic``."""
        source, noise = self.source, self.source.noise
        if noise and name in (noise.name, self.parameters[-1]):
            return self._of_sigma(1.0, 1 / noise.power, noise.is_log)
        expression = (source.graph.inputs | source.deterministics).get(name)
        if expression is None or name in self.model.names:
            return super().__getitem__(name)
        from bayeslsq.bridges.pymc_graph import NoSuchForm

        if noise and (power := source.noise_power(expression)):
            (factor,) = source.graph.function([expression])(source.origin)
            if factor.size == 1 and factor.item() > 0:
                return self._of_sigma(factor.item(), power / noise.power, False)
        try:
            weights, offset = source.linear_form(expression)
        except NoSuchForm as reason:
            raise UnsupportedError(
                f"{name!r} has no exact marginal here, because {reason}. to_arviz(post) gives draws of it."
            ) from None
        if weights.ndim > 2:
            weights, offset = weights.reshape(offset.size, -1), offset.ravel()
        return self._identified().combine(weights, offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return ImportedPosterior, (self.model, self.digest, self.source, self.data)

    def _of_sigma(self, factor: float, power: float, is_log: bool) -> Marginal:
        sigma = self.solution.sigma
        return (
            sigma if (factor, power, is_log) == (1, 1, False) else PowerOfSigma(sigma, factor, power, is_log)
        )


class PowerOfSigma(Marginal):
    """The distribution of ``factor * sigma**power``, such as a variance or a precision, or of its log."""

    def __init__(self, sigma: Marginal, factor: float, power: float, is_log: bool) -> None:
        self._sigma, self._log_factor, self._power, self._is_log = sigma, math.log(factor), power, is_log
        # Rows that do not fit exactly make every negative moment of sigma finite.
        self.tail = sigma.tail / power if power > 0 and not is_log else math.inf

    def mean(self) -> Values:
        values, weights = self._nodes()
        return float(weights @ values) if self.tail > 1 else math.inf

    def std(self) -> Values:
        values, weights = self._nodes()
        return (
            float(np.linalg.norm(np.sqrt(weights) * (values - weights @ values)))
            if self.tail > 2
            else math.inf
        )

    def logpdf(self, x: ArrayLike) -> Values:
        with np.errstate(all="ignore"):
            sigma = self._to_sigma(x)
            slope = np.log(sigma / abs(self._power)) - (0.0 if self._is_log else np.log(x))
            return plain(np.where(np.isfinite(slope), self._sigma.logpdf(sigma) + slope, -np.inf))

    def cdf(self, x: ArrayLike) -> Values:
        below = self._sigma.cdf(self._to_sigma(x))
        return below if self._power > 0 else 1 - below

    def ppf(self, q: ArrayLike) -> Values:
        return plain(self._from_sigma(self._sigma.ppf(q if self._power > 0 else np.subtract(1, q))))

    def _from_sigma(self, sigma: Any) -> Any:
        with np.errstate(all="ignore"):
            log = self._log_factor + self._power * np.log(sigma)
            return log if self._is_log else np.exp(log)

    def _to_sigma(self, x: ArrayLike) -> Any:
        with np.errstate(all="ignore"):
            log = np.asarray(x, dtype=float) if self._is_log else np.log(np.maximum(x, 0.0))
            return np.exp((log - self._log_factor) / self._power)

    def _nodes(self) -> tuple[Array, Array]:
        """Return values and weights of a trapezoidal rule in log sigma, whose steps widen in the tails."""
        low, high = np.log(self._sigma.interval(0.5))
        grid = np.linspace(-1, 1, 8001) * np.arcsinh(100 / (high - low))
        sigma = np.exp((low + high) / 2 + (high - low) * np.sinh(grid))
        weights = self._sigma.pdf(sigma) * sigma * np.cosh(grid)
        return self._from_sigma(sigma[weights > 0]), weights[weights > 0] / weights.sum()

    def _is_improper(self) -> Any:
        return self._sigma._is_improper()
