"""A model together with what is kept of its data."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayeslsq.design.rows import Rows
from bayeslsq.distributions.marginal import Marginal
from bayeslsq.dynamics import Static
from bayeslsq.errors import BayesLsqError, DataError, UnsupportedError, listing, suggestion
from bayeslsq.inference.closed_form import ClosedForm
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.over_sigma import solve
from bayeslsq.inference.solution import Solution
from bayeslsq.kernels import Array
from bayeslsq.kernels.refinement import needs_refinement, refine
from bayeslsq.sources import NO_SOURCES, Sources
from bayeslsq.specification import Specification


class Fit:
    """What stands behind a `Posterior`.

    Attributes
    ----------
    specification : Specification
    likelihood : Digest
    sources : Sources
        What is known of the files whose rows it holds, so that none is counted twice.
    """

    __slots__ = ("_solution", "likelihood", "sources", "specification", "stack")

    def __init__(
        self,
        specification: Specification,
        likelihood: Digest,
        sources: Sources = NO_SOURCES,
        stack: Array | None = None,
    ) -> None:
        self.specification, self.likelihood, self.sources, self.stack = (
            specification,
            likelihood,
            sources,
            stack,
        )
        self._solution: Solution | None = None

    @classmethod
    def before_data(cls, specification: Specification) -> "Fit":
        """Return the fit of no rows."""
        if not specification.names:
            return cls(specification, Digest.empty(0))
        return cls(specification, specification.dynamics.start(specification.prior))

    @property
    def solution(self) -> Solution:
        """The joint posterior, solved on first use."""
        if self._solution is None:
            if not self.specification.names:
                raise DataError(
                    "This formula learns its columns from the first data, and has had none. Fit some rows, "
                    "or declare its categories with `levels`."
                )
            dynamics, prior = self.specification.dynamics, self.specification.prior
            digest = dynamics.readable(self.likelihood, prior)
            self._solution = solve(prior, digest, dynamics.combined(digest, prior))
        return self._solution

    @property
    def parameters(self) -> tuple[str, ...]:
        """The coefficients, then those fitted as their logarithms, then the hyperparameters."""
        return tuple(self.specification.parameters)

    def marginal(self, name: str) -> Marginal:
        """Return the distribution of a parameter."""
        solution, reader = self.solution, self.specification.reader
        if parameter := self.specification.parameters.get(name):
            source = solution.marginal(parameter.source)
            assert source is not None
            return parameter.link.marginal(source) if parameter.link else source
        if (
            name == "sigma"
            and name not in solution.names
            and (reader.noise.sds or reader.noise.cov is not None)
        ):
            raise UnsupportedError("This model has no single sigma: the noise of each row is given.")
        if (marginal := solution.marginal(name)) is None:
            known = self.parameters
            raise BayesLsqError(
                f"There is no parameter {name!r}, only {listing(known)}.{suggestion(name, known)}"
            )
        return marginal

    def sample(self, draws: int, generator: np.random.Generator) -> dict[str, Array]:
        """Return independent joint draws of each of `parameters`."""
        found = self.solution.identified().sample(draws, generator)
        return {name: parameter.values(found) for name, parameter in self.specification.parameters.items()}

    def updated(self, data: Any, y: Any, noise_cov: Any) -> "Fit":
        """Return the fit after a table that is in memory."""
        # Dynamics may discount a bad value away, but otherwise it is sure to show in the triangle.
        static = type(self.specification.dynamics) is Static
        start, rows = self.meeting(data, y, noise_cov, trusting=static)
        specification, digest = start.specification, start.likelihood
        if specification.names:
            digest = specification.dynamics.absorb(digest, rows, specification.prior)
        else:
            digest = digest._replace(dropped=digest.dropped + rows.dropped)
        self.specification.reader.check_trusted(lapack.dlange("M", digest.triangle.T), data, y, noise_cov)
        fit = Fit(specification, digest, self.sources)
        return fit._refined(rows) if static and digest.rows and not self.likelihood.rows else fit

    def meeting(self, data: Any, y: Any, noise_cov: Any = None, trusting: bool = False) -> tuple["Fit", Rows]:
        """Return this fit under the model as the data settle it, and their uncorrelated rows."""
        specification, rows = self.specification.rows(data, y, noise_cov, trusting)
        digest = self.likelihood
        if digest.rows and specification is not self.specification:
            self.specification.reader.check_later(specification.reader.units)
        if specification.names and not self.specification.names:
            blank = Fit.before_data(specification).likelihood
            digest = specification.dynamics.skip(blank, digest.dropped, specification.prior)
        return Fit(specification, digest, self.sources), rows.independent()

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.specification, self.likelihood, self.sources)

    def _refined(self, rows: Rows) -> "Fit":
        """Correct a plain least-squares fit for rounding, while all its rows are still at hand."""
        prior, digest = self.specification.prior, self.likelihood
        if prior.pseudo_count or not prior.is_closed_form or digest.rows < prior.width:
            return self
        if digest.origin is not None:  # Its rows were already measured from a first fit.
            return self
        solution = self.solution
        assert isinstance(solution, ClosedForm)
        if len(solution.nulls) or not needs_refinement(solution.fit, digest.rows):
            return self
        refined = refine(solution.fit, rows.design, rows.target, rows.multipliers())
        return Fit(self.specification, digest._replace(refined=refined), self.sources)
