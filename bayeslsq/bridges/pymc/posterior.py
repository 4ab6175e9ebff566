"""The posterior of a user's PyMC model, which answers to that model's names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bayeslsq.arguments import Seed
from bayeslsq.bridges.pymc.power_of_sigma import PowerOfSigma
from bayeslsq.distributions.marginal import Marginal
from bayeslsq.errors import UnsupportedError
from bayeslsq.fit import Fit
from bayeslsq.inference.digest import Digest
from bayeslsq.internals import likelihood_of, reader_of, solution_of, specification_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.summary import describe

if TYPE_CHECKING:
    import pandas as pd

    from bayeslsq.bridges.pymc.source import Source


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
        super().__init__(Fit(specification_of(model), digest))
        self.source, self.data = source, data

    @property
    def parameters(self) -> tuple[str, ...]:
        """The coefficients, then the variable that sizes the noise if there is one."""
        noise = self.source.noise
        return (*self.model.names, *(self.source.elements[noise.name].flat if noise else ()))

    def sample(self, draws: int, rng: Seed = None) -> pd.DataFrame:
        table = super().sample(draws, rng)
        if self.source.noise:
            table[self.parameters[-1]] = self.source.noise.from_sigma(table.pop("sigma"))
        return table

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        table = super().summary(prob)
        if self.source.noise:
            table.iloc[-1, :5] = describe(self[self.parameters[-1]], prob)[0]
        return table.set_axis(list(self.parameters))

    def with_priors(self, priors: Any = None, **noise: Any) -> Posterior:
        swapped = super().with_priors(priors, **noise)
        if reader_of(swapped.model).noise.is_known != reader_of(self.model).noise.is_known:
            return swapped
        return ImportedPosterior(swapped.model, likelihood_of(swapped), self.source, self.data)

    def __getitem__(self, name: str) -> Marginal:
        """Return the marginal of a parameter, a whole variable, or a linear ``Deterministic``."""
        source, noise = self.source, self.source.noise
        if noise and name in (noise.name, self.parameters[-1]):
            return self._of_sigma(1.0, 1 / noise.power, noise.is_log)
        expression = (source.graph.inputs | source.deterministics).get(name)
        if expression is None or name in self.model.names:
            return super().__getitem__(name)
        from bayeslsq.bridges.pymc.forms import NoSuchForm  # Not above: to_arviz must not load PyMC.

        if noise and (power := source.noise_power(expression)):
            factor = source.at_origin(expression)
            if factor.size == 1 and factor.item() > 0:
                return self._of_sigma(factor.item(), power / noise.power, is_log=False)
        try:
            weights, offset = source.linear_form(expression)
        except NoSuchForm as reason:
            raise UnsupportedError(
                f"{name!r} has no exact marginal here, because {reason}. to_arviz(post) gives draws of it."
            ) from None
        if weights.ndim > 2:
            weights, offset = weights.reshape(offset.size, -1), offset.ravel()
        return solution_of(self).identified().combine(weights, offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return ImportedPosterior, (self.model, likelihood_of(self), self.source, self.data)

    def _of_sigma(self, factor: float, power: float, is_log: bool) -> Marginal:
        if factor == power == 1 and not is_log:
            return solution_of(self).sigma
        return PowerOfSigma(solution_of(self).sigma, factor, power, is_log)
