"""All that a summary states of a posterior, before any rounding or layout."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.distributions.marginal import NO_PROPER_POSTERIOR
from bayeslsq.errors import BayesLsqError, ModelError, NotIdentifiedError, UnsupportedError
from bayeslsq.inference.goodness import ChiSquare
from bayeslsq.internals import solution_of, specification_of
from bayeslsq.posterior import Posterior
from bayeslsq.report import wording
from bayeslsq.report.estimates import Estimate, derived_estimate, parameter_estimates


class Quantity(NamedTuple):
    """A parameter, or something derived from the parameters by `expression`. What it lacks is ""."""

    name: str
    estimate: Estimate
    unit: str
    prior: str
    expression: str


class Findings:
    """The numbers of a summary. The parameters are those of `describe`.

    Attributes
    ----------
    post : Posterior
    prob : float
    hdi : bool
    parameters, derived : list of Quantity
        Both are empty for a formula that has met no data.
    """

    def __init__(self, post: Posterior, prob: float, hdi: bool, derived: Mapping[str, str]) -> None:
        self.post, self.prob, self.hdi = post, prob, hdi
        estimates = parameter_estimates(post, prob, hdi) if post.model.names else {}
        units, priors = specification_of(post).units, wording.priors_of(post.model) if estimates else {}

        def quantity(name: str, estimate: Estimate, expression: str = "") -> Quantity:
            return Quantity(name, estimate, units.get(name, ""), priors.get(name, ""), expression)

        self.parameters = [quantity(name, estimate) for name, estimate in estimates.items()]
        self.derived = []
        for name, expression in derived.items():
            if name != expression and name in (*estimates, "sigma"):
                raise ModelError(f"{name!r} is a parameter of the model. Give {expression!r} another name.")
            self.derived.append(quantity(name, derived_estimate(post, expression, prob, hdi), expression))

    @property
    def quantities(self) -> list[Quantity]:
        """The parameters, then the derived quantities."""
        return self.parameters + self.derived

    @property
    def correlations(self) -> Any:
        """The coefficients' correlations as a DataFrame, or None unless all exist."""
        if not self.parameters or len(solution_of(self.post).nulls):
            return None
        with np.errstate(all="ignore"):
            matrix = self.post.corr
        return matrix if np.isfinite(matrix.to_numpy()).all() else None

    @property
    def chi_square(self) -> ChiSquare | None:
        """The test of the scatter, or None if the model or the number of rows allows none."""
        with contextlib.suppress(UnsupportedError):
            if self.parameters and (test := self.post.chi_square).dof:
                return test
        return None

    @property
    def log_evidence(self) -> float | None:
        """The log evidence, or None if there is none."""
        with contextlib.suppress(BayesLsqError):
            return self.post.log_evidence
        return None

    @property
    def caveats(self) -> list[str]:
        """Why a number is missing, or is not what it seems."""
        if not self.parameters:
            return ["This formula learns its coefficients from the first data, and has had none."]
        coefficients = self.parameters[: len(self.post.model.names)]
        if missing := [one.name for one in coefficients if math.isnan(one.estimate.lower)]:
            return [str(NotIdentifiedError(missing))]
        is_proper = 0 < solution_of(self.post).sigma.median() < math.inf
        return [] if is_proper or not self.post.n else [NO_PROPER_POSTERIOR]
