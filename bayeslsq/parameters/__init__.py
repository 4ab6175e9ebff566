"""The table of a model's parameters: every name that results are reported under.

A `Solution` knows the coefficients and the hyperparameters, sigma among them. Each reported parameter is
one of those, or a function of one. `dimensions` works out their units.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from bayeslsq.design.reader import Reader
from bayeslsq.distributions.marginal import Marginal
from bayeslsq.distributions.transformed import Exponentiated, powered
from bayeslsq.kernels import Array


class Antilog(NamedTuple):
    """Links a parameter to the coefficient c that is its logarithm: it is ``exp(rate * c)``."""

    rate: float

    def from_source(self, values: Any, library: Any = np) -> Any:
        """Return the parameter. `library` supplies `exp` and `log`, so that tensors will do as values."""
        return library.exp(self.rate * values)

    def to_source(self, values: Array) -> Array:
        """Undo `from_source`."""
        return np.log(values) / self.rate

    def marginal(self, source: Any) -> Marginal:
        """Return the distribution of the parameter, given that of its source."""
        return Exponentiated(source, self.rate)


class NoiseVariable(NamedTuple):
    """A variable v that is reported in place of sigma: sigma is ``v**power``, or ``exp(v)**power``.

    It is a link, with the methods of `Antilog`.
    """

    name: str
    power: float = 1.0
    is_log: bool = False

    def from_source(self, values: Any, library: Any = np) -> Any:
        return library.log(values) / self.power if self.is_log else values ** (1 / self.power)

    def to_source(self, values: Array) -> Array:
        return np.exp(self.power * values) if self.is_log else values**self.power

    def marginal(self, source: Any) -> Marginal:
        return powered(source, 1.0, 1 / self.power, self.is_log)


SIGMA = NoiseVariable("sigma")


class Parameter(NamedTuple):
    """One row of the table.

    Attributes
    ----------
    role : {"coefficient", "antilog", "hyperparameter"}
    source : str
        The name, in a `Solution`, of what this parameter is or is a function of.
    link : Antilog or NoiseVariable or None
        That function, if there is one.
    prior : prior or None
        For a hyperparameter, the prior of its source. None is the default that scales with the data.
    """

    role: Literal["coefficient", "antilog", "hyperparameter"]
    source: str
    link: Antilog | NoiseVariable | None = None
    prior: Any = None

    def values(self, draws: Mapping[str, Array]) -> Array:
        """Return draws of this parameter, given those of a `Solution`."""
        with np.errstate(over="ignore"):
            return self.link.from_source(draws[self.source]) if self.link else draws[self.source]


def parameter_table(reader: Reader, others: Mapping[str, Any], noise: NoiseVariable) -> dict[str, Parameter]:
    """Return the coefficients, then the parameters fitted as their logarithms, then the hyperparameters.

    `others` holds the priors of the hyperparameters other than sigma.
    """
    table = {name: Parameter("coefficient", name) for name in reader.design.names}
    for name, (coefficient, rate) in reader.design.antilogs.items():
        table[name] = Parameter("antilog", coefficient, Antilog(rate))
    table |= {name: Parameter("hyperparameter", name, None, prior) for name, prior in others.items()}
    if reader.noise.prior:
        link = noise if noise.power != 1 or noise.is_log else None
        table[noise.name] = Parameter("hyperparameter", "sigma", link, reader.noise.prior)
    return table
