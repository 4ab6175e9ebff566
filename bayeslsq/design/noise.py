"""How large the noise is in each row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslsq.design.foreign import index_of
from bayeslsq.errors import ModelError
from bayeslsq.inference.arguments import covariance_matrix, positive_number
from bayeslsq.inference.noise_priors import FlatSigma, NoisePrior, Reciprocal
from bayeslsq.inference.priors import Flat
from bayeslsq.kernels import Array


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of a model. Row i has sd ``sigma * sd_column[i] / sqrt(weights[i])``.

    Attributes
    ----------
    sigma : float or NoisePrior
        It is 1.0 when a column or a covariance matrix gives the noise.
    sd_column, weights, counts : str or None
        Names of columns.
    cov : array or None
        The covariance of the rows of one call.
    on_response : bool
        Whether the sd is that of a response which is fitted as its logarithm.
    cov_index : pandas.Index or None
        The labels that `cov` came with.
    """

    sigma: float | NoisePrior
    sd_column: str | None = None
    weights: str | None = None
    counts: str | None = None
    cov: Array | None = None
    on_response: bool = False
    cov_index: Any = None

    @classmethod
    def from_arguments(
        cls, noise_sd: Any, response_sd: Any, noise_cov: Any, weights: str | None, counts: str | None
    ) -> "Noise":
        """Check and interpret the arguments of `Model`."""
        given = {"noise_sd": noise_sd, "response_sd": response_sd, "noise_cov": noise_cov}
        stated = [name for name, value in given.items() if value is not None]
        if len(stated) > 1:
            raise ModelError(f"{' and '.join(stated)} each state all of the noise. Give only one of them.")
        for name, column in (("weights", weights), ("counts", counts)):
            if column is not None and not isinstance(column, str):
                raise ModelError(f"`{name}` names a column. Put the values in the data, and pass their name.")
        if noise_cov is not None:
            if weights or counts:
                raise ModelError("noise_cov leaves no room for weights or counts. Fold them into the matrix.")
            cov = covariance_matrix(noise_cov, "noise_cov")
            cov.flags.writeable = False
            return cls(1.0, cov=cov, cov_index=index_of(noise_cov))
        sd, on_response = (noise_sd, False) if response_sd is None else (response_sd, True)
        if isinstance(sd, str):
            return cls(1.0, sd, weights, counts, on_response=on_response)
        return cls(_sigma(sd, "".join(stated)), None, weights, counts, on_response=on_response)

    @property
    def is_known(self) -> bool:
        """Whether the size of the noise is given, not inferred."""
        return isinstance(self.sigma, float)

    @property
    def weighing(self) -> tuple[object, ...]:
        """A value that is equal for two noises only if they make the same rows, whatever their sigma."""
        return self.sd_column, self.weights, self.counts, self.on_response, self.cov is None

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that the noise reads."""
        return tuple(filter(None, (self.sd_column, self.weights, self.counts)))

    @cached_property
    def is_uniform(self) -> bool:
        """Whether every row is one independent reading of sd sigma."""
        return not self.columns and self.cov is None and not self.on_response


def _sigma(sd: Any, argument: str) -> float | NoisePrior:
    if sd is None:
        return Reciprocal()
    if isinstance(sd, Flat):
        return FlatSigma()
    if isinstance(sd, NoisePrior):
        return sd
    if isinstance(sd, list | tuple) or np.ndim(sd):
        raise ModelError(
            f"For an sd in each row, put the values in the data and pass their name as `{argument}`."
        )
    if not hasattr(sd, "__float__"):
        raise ModelError(
            f"`{argument}` must be a number, a column's name, or a prior on sigma such as HalfNormal(1), "
            f"not {sd!r}."
        )
    return positive_number(sd, f"`{argument}`")
