"""The result of an inverse prediction."""

from dataclasses import dataclass
from typing import Any

import bayeslsq
from bayeslsq.distributions.marginal import Marginal
from bayeslsq.studies.inversion.curve import Range
from bayeslsq.studies.json_data import json_ready
from bayeslsq.summary import COLUMNS, describe


@dataclass(frozen=True, repr=False)
class Inversion:
    """What some readings say of the input that gave them. Get one from `invert`.

    Attributes
    ----------
    name, unit : str
        The input, and its unit or "".
    readings : int
        How many readings were averaged. Zero for a mean response.
    estimate : float
        Where the fitted curve meets their mean.
    standard_uncertainty, dof : float
        By first-order propagation, as in the GUM. `dof` is NaN where the posterior is not a Student-t.
    prob : float
    wald : (float, float)
        The interval from that first-order propagation.
    fieller : tuple of (float, float)
        Every x whose prediction interval holds the readings' mean. Usually this is one interval. If the
        slope may be zero, it is two rays or the whole line, and an end is infinite.
    posterior : Marginal or None
        The distribution of x, if it was given a prior.
    warnings : tuple of str
        What a reader must know before trusting the numbers.
    """

    name: str
    unit: str
    readings: int
    estimate: float
    standard_uncertainty: float
    dof: float
    prob: float
    wald: Range
    fieller: tuple[Range, ...]
    posterior: Marginal | None
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, with None for a number that is not finite."""
        record = dict(vars(self))
        if self.posterior:
            record["posterior"] = dict(zip(COLUMNS, describe(self.posterior, self.prob)[0], strict=True))
        return json_ready(record)

    def __repr__(self) -> str:
        return bayeslsq._inversion_text(self)
