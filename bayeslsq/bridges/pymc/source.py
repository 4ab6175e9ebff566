"""What is kept of a user's PyMC model once it has been read."""

from typing import Any, NamedTuple

import numpy as np

from bayeslsq.bridges.pymc.forms import NoSuchForm, linear_part, power_of
from bayeslsq.bridges.pymc.graph import Graph
from bayeslsq.distributions.marginal import Marginal
from bayeslsq.distributions.transformed import powered
from bayeslsq.errors import UnsupportedError
from bayeslsq.inference.solution import Solution
from bayeslsq.kernels import Array
from bayeslsq.parameters import NoiseVariable


class Source(NamedTuple):
    """A PyMC model's variables and labels. Later changes to its data do not reach this."""

    graph: Graph
    #: The free variables where every coefficient is zero and sigma is one.
    origin: dict[str, Array]
    #: For each free variable, an array of its elements' names.
    elements: dict[str, Array]
    noise: NoiseVariable | None
    #: Expressions of `graph`.
    deterministics: dict[str, Any]
    #: These four are as ``pm.sample`` would report them.
    observed: dict[str, Array]
    constants: dict[str, Array]
    dims: dict[str, Any]
    coords: dict[str, Any]
    #: The rows: the design matrix `x`, the observed `y`, and any `constant term` of the mean.
    data: dict[str, Array]

    @property
    def coefficients(self) -> list[str]:
        """The free variables but the noise's."""
        return [name for name in self.origin if not self.noise or name != self.noise.name]

    @property
    def names(self) -> list[str]:
        """The elements of `coefficients`, in order."""
        return [name for variable in self.coefficients for name in self.elements[variable].flat]

    def marginal(self, name: str, solution: Solution) -> Marginal | None:
        """Return the distribution of a whole variable or a ``Deterministic``, or None for any other name."""
        if (expression := (self.graph.inputs | self.deterministics).get(name)) is None:
            return None
        if self.noise and name == self.noise.name:
            return self.noise.marginal(solution.sigma)
        if self.noise and (power := self.noise_power(expression)):
            factor = self.at_origin(expression)
            if factor.size == 1 and factor.item() > 0:
                return powered(solution.sigma, factor.item(), power / self.noise.power, is_log=False)
        try:
            weights, offset = self.linear_form(expression)
        except NoSuchForm as reason:
            raise UnsupportedError(
                f"{name!r} has no exact marginal here, because {reason}. to_arviz(post) gives draws of it."
            ) from None
        if weights.ndim > 2:
            weights, offset = weights.reshape(offset.size, -1), offset.ravel()
        return solution.identified().combine(weights, offset)

    def at_origin(self, expression: Any) -> Array:
        """Return the value of an expression at `origin`."""
        return self.graph.function([expression])(self.origin)[0]

    def linear_form(self, expression: Any) -> tuple[Array, Array]:
        """Return what multiplies each coefficient, along a last axis, and the constant term."""
        if self.noise and self.noise.name in self.graph.unknowns(expression):
            raise NoSuchForm(f"it holds {self.noise.name!r}, which also sizes the noise")
        evaluate = self.graph.function([linear_part(self.graph, expression)])
        columns = []
        for name in self.coefficients:
            zeros = self.origin[name]
            for position in range(zeros.size):
                unit = np.eye(1, zeros.size, position).reshape(zeros.shape)
                columns.append(evaluate(self.origin | {name: unit})[0])
        return np.stack(columns, axis=-1, dtype=float), self.at_origin(expression).astype(float)

    def noise_power(self, expression: Any) -> float | None:
        """Return the power of the noise's variable that an expression is proportional to, if any."""
        if not self.noise or self.graph.unknowns(expression) != {self.noise.name}:
            return None
        try:
            return power_of(self.graph, expression, self.origin, self.noise.is_log)
        except NoSuchForm:
            return None
