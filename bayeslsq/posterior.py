"""The posterior: an immutable value that data turn into another of its kind."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from bayeslsq.design.foreign import is_dask
from bayeslsq.dynamics import Drift, Forgetting, Static
from bayeslsq.errors import (
    BayesLsqError,
    DataError,
    ImproperError,
    NotIdentifiedError,
    UnsupportedError,
    listing,
    option,
    suggestion,
)
from bayeslsq.history import History, Path, smooth, track
from bayeslsq.inference.arguments import Seed, draw_count, random_generator
from bayeslsq.inference.closed_form import ClosedForm
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.goodness import ChiSquare, chi_square
from bayeslsq.inference.marginals import Exponentiated, Marginal
from bayeslsq.inference.mixture import Mixture, solve
from bayeslsq.kernels import Array
from bayeslsq.kernels.refinement import needs_refinement, refine
from bayeslsq.labels import labelled
from bayeslsq.prediction import Prediction
from bayeslsq.summary import summarise

if TYPE_CHECKING:
    import pandas as pd

    from bayeslsq.design.rows import Rows
    from bayeslsq.model import Model


class Posterior:
    """What is known of a model's parameters after some rows. Get one from `Model.fit` or `Model.prior`.

    It keeps no rows, only a triangle whose size depends on the number of coefficients.
    """

    __slots__ = ("_digest", "_model", "_solution", "_sources", "_stack")

    def __init__(
        self, model: Model, digest: Digest, stack: Array | None = None, sources: tuple[Any, ...] = ()
    ) -> None:
        self._model, self._digest, self._stack = model, digest, stack
        #: What is known of the files whose rows are in the digest, so that none is counted twice.
        self._sources = sources
        self._solution: ClosedForm | Mixture | None = None

    def update(
        self, data: Any, y: ArrayLike | None = None, *, noise_cov: ArrayLike | None = None
    ) -> Posterior:
        """Return the posterior after one more row, or many. This one is left as it is.

        Parameters
        ----------
        data, y
            As for `Model.fit`.
        noise_cov : array_like, shape (n, n), optional
            The covariance of these rows' noise, in place of the `noise_cov` that the model has.
        """
        model, digest = self._model, self._digest
        # The very first row goes the long way, so that a fit of one row never waits for the compiler.
        if (
            noise_cov is None
            and digest.rows
            and (stepped := model._stream.step(digest, self._stack, data, y))
        ):
            return Posterior(model, stepped[0], stepped[1], self._sources)
        if y is None and noise_cov is None and isinstance(data, Iterator):
            return functools.reduce(Posterior.update, data, self)
        if is_dask(data):
            from bayeslsq.bridges.dask import update_from_dask

            return update_from_dask(self, data, y, noise_cov)
        return self._absorbed(data, y, noise_cov)

    def track(
        self, data: Any, y: ArrayLike | None = None, *, gain: bool = False, cov: bool = False
    ) -> History:
        """Absorb the rows one at a time, and return the posterior after each.

        Parameters
        ----------
        data, y
            As for `Model.fit`.
        gain : bool
            Whether to keep the gain of each step.
        cov : bool
            Whether to keep each covariance, which takes memory of O(rows * p**2).
        """
        start, rows = self._meet(data, y)
        history = track(start, rows, gain, cov)
        history.posterior._sources = self._sources
        return history

    def smooth(self, data: Any, y: ArrayLike | None = None, *, cov: bool = False) -> Path:
        """Return the coefficients at each row given all the rows, later ones included. For `Drift` only.

        The parameters are those of `track`.
        """
        start, rows = self._meet(data, y)
        return smooth(start, rows, cov)

    def predict(
        self,
        new: Any,
        *,
        noise_sd: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        x_sd: Mapping[str, ArrayLike] | None = None,
    ) -> Prediction:
        """Return the distributions of the curve, and of a new reading, at each row of `new`.

        Parameters
        ----------
        new : mapping or table
            The inputs, or x for a basis function or a design matrix.
        noise_sd : float or array_like, optional
            The known sd of the new readings, in place of the model's noise and on the same scale.
        weight : float or array_like, optional
            After a fit with weights, that of the new readings, if `new` does not give it.
        x_sd : mapping, optional
            The sd of each input that is itself uncertain. It widens both distributions by the curve's
            slope there, to first order, as the GUM propagates it.
        """
        if self._stack is not None and noise_sd is None and x_sd is None and weight is None:
            return self._model._stream.forecast(self, self._stack, new) or Prediction(self, new)
        return Prediction(self, new, noise_sd, x_sd, weight)

    def sample(self, draws: int, rng: Seed = None) -> pd.DataFrame:
        """Return independent joint draws, with a column for each of `parameters`."""
        coefficients, sigma = self._identified().sample(draw_count(draws), random_generator(rng))
        names, antilogs = self._model.names, self._model.reader.design.antilogs.values()
        with np.errstate(over="ignore"):
            extra = [np.exp(rate * coefficients[:, names.index(name)]) for name, rate in antilogs]
        parameters = self.parameters
        return labelled(
            np.column_stack([coefficients, *extra, sigma])[:, : len(parameters)], None, parameters
        )

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Return a table with one row for each of `parameters`.

        It has the columns `mean`, `sd`, `median`, and `lower` and `upper` of the equal-tailed interval
        that holds `prob`. A Student-t adds `scale`, the classical standard error, and `dof`. With known
        noise, its ``attrs`` hold `chi_square`, `chi_square_dof` and `p_value`.
        """
        self._identified()
        return summarise(self, prob)

    def with_priors(self, priors: Any = None, **noise: Any) -> Posterior:
        """Return the posterior that other priors give from the same rows, without reading them again.

        Parameters
        ----------
        priors : mapping or prior, optional
            As for `Model`. They replace all the earlier priors on coefficients.
        **noise
            `noise_sd`, or whichever of `log_noise_sd` and `response_sd` the model was made with: a
            number, a prior, or None for 1/sigma.
        """
        old = self._model
        if isinstance(old.dynamics, Drift):
            raise UnsupportedError("Under Drift the prior has drifted with the data. Fit the rows again.")
        if unknown := noise.keys() - {"noise_sd", "log_noise_sd", "response_sd"}:
            raise UnsupportedError(
                f"Changing {listing(unknown)} needs the rows. Use model.replace(...).fit(data)."
            )
        model = old.replace(**noise) if priors is None else old.replace(priors=priors, **noise)
        if model.reader.noise.weighing != old.reader.noise.weighing:
            raise UnsupportedError(
                "That noise weighs the rows differently, so it needs them. Use model.replace(...).fit(data). "
                "For the relative error of an exponential or a power law, pass `log_noise_sd`."
            )
        return Posterior(model, self._digest, None, self._sources)

    def __getitem__(self, name: str) -> Marginal:
        """Return the marginal distribution of a parameter."""
        solution, names = self.solution, self._model.names
        coefficient, rate = self._model.reader.design.antilogs.get(name, (name, None))
        if coefficient in names:
            position = names.index(coefficient)
            if solution.nulls[:, position].any():
                self._identified()
            marginal = solution.combine(np.eye(1, len(names), position)[0])
            return Exponentiated(marginal, rate) if rate else marginal
        if name != "sigma":
            known = self.parameters
            raise BayesLsqError(
                f"There is no parameter {name!r}, only {listing(known)}.{suggestion(name, known)}"
            )
        noise = self._model.reader.noise
        if noise.sds or noise.cov is not None:
            raise UnsupportedError("This model has no single sigma: the noise of each row is given.")
        return solution.sigma

    __iter__ = None  # Otherwise Python would iterate by asking for the parameters 0, 1, 2...

    @property
    def model(self) -> Model:
        """The model, with all that it has learnt from its first data."""
        return self._model

    @property
    def parameters(self) -> tuple[str, ...]:
        """The coefficients, then those fitted as their logarithms, then sigma if it is unknown."""
        reader = self._model.reader
        return (*reader.design.names, *reader.design.antilogs, *([] if reader.noise.is_known else ["sigma"]))

    @property
    def n(self) -> int:
        """The number of rows absorbed."""
        return self._digest.rows

    @property
    def effective_n(self) -> float:
        """The number of readings that the posterior rests on, after repeats, forgetting or a window."""
        return self._digest.count

    @property
    def dropped(self) -> int:
        """The number of rows skipped for a missing value."""
        return self._digest.dropped

    @property
    def mean(self) -> pd.Series:
        """The posterior means of the coefficients. For a Student-t this is its centre."""
        return labelled(self._identified().mean.copy(), self._model.names)

    @property
    def sd(self) -> pd.Series:
        """The posterior sds of the coefficients, with infinity where there is none."""
        return labelled(self._identified().sd(), self._model.names)

    @property
    def cov(self) -> pd.DataFrame:
        """The posterior covariance of the coefficients."""
        return labelled(self._identified().cov(), self._model.names, self._model.names)

    @property
    def corr(self) -> pd.DataFrame:
        """The posterior correlations. For a Student-t with no variance, those of its scale matrix."""
        shape = self._identified().shape_matrix()
        spread = np.sqrt(shape.diagonal())
        return labelled(
            np.clip(shape / spread / spread[:, None], -1, 1), self._model.names, self._model.names
        )

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the response, in its own units."""
        if isinstance(self._model.dynamics, Forgetting):
            raise UnsupportedError("Discounted rows have no evidence. Compare the sums of history.log_score.")
        solution = self.solution
        if improper := self._model.joint_prior.improper:
            raise ImproperError(
                f"There is no evidence, because the prior of {listing(improper)} is improper and could be "
                "scaled by any constant. Give every parameter a proper prior, or compare by leave-one-out."
            )
        self._identified()
        return solution.log_evidence()

    @property
    def chi_square(self) -> ChiSquare:
        """How well the known noise explains the scatter about the least-squares fit."""
        sigma = self._model.reader.noise.sigma
        if not isinstance(sigma, float) or isinstance(self._model.dynamics, Drift | Forgetting):
            raise UnsupportedError("Chi-square needs known noise, and neither Drift nor Forgetting.")
        return chi_square(self.digest, sigma)

    @property
    def digest(self) -> Digest:
        """All that is kept of the data."""
        if not self._model.names:
            raise DataError(
                "This formula learns its columns from the first data, and has had none. Fit some rows, or "
                "declare its categories with ",
                option("levels"),
                ".",
            )
        return self._digest

    @property
    def solution(self) -> ClosedForm | Mixture:
        """The joint distribution as plain arrays, solved on first use."""
        if self._solution is None:
            digest, dynamics, prior = self.digest, self._model.dynamics, self._model.joint_prior
            digest = dynamics.readable(digest, prior)
            self._solution = solve(prior, digest, dynamics.combined(digest, prior))
        return self._solution

    def __reduce__(self) -> tuple[Any, ...]:
        return Posterior, (self._model, self._digest, None, self._sources)

    def __repr__(self) -> str:
        return f"<Posterior of {self._model.reader.design.text!r} after {self.n} rows>"

    def __str__(self) -> str:
        from bayeslsq.report.description import describe

        return str(describe(self))

    def _repr_html_(self) -> str:
        from bayeslsq.report.description import describe

        return describe(self).to_html()

    def _identified(self) -> ClosedForm | Mixture:
        solution = self.solution
        if len(solution.nulls):
            raise NotIdentifiedError(np.array(self._model.names, dtype=object)[solution.nulls.any(axis=0)])
        return solution

    def _absorbed(self, data: Any, y: Any, noise_cov: Any) -> Posterior:
        """Return the posterior after a table that is in memory."""
        # Dynamics may discount a bad value away, but otherwise it is sure to show in the triangle.
        static = type(self._model.dynamics) is Static
        start, rows = self._meet(data, y, noise_cov, trusting=static)
        model, digest = start._model, start._digest
        if model.names:
            digest = model.dynamics.absorb(digest, rows, model.joint_prior)
        else:
            digest = digest._replace(dropped=digest.dropped + rows.dropped)
        self._model.reader.check_trusted(lapack.dlange("M", digest.triangle.T), data, y, noise_cov)
        posterior = Posterior(model, digest, None, self._sources)
        return posterior._refined(rows) if static and digest.rows and not self.n else posterior

    def _meet(
        self, data: Any, y: Any, noise_cov: Any = None, trusting: bool = False
    ) -> tuple[Posterior, Rows]:
        """Return this posterior under the model as the data settle it, and their uncorrelated rows."""
        model, rows = self._model.rows(data, y, noise_cov, trusting)
        if self._digest.rows and model is not self._model:
            self._model.reader.check_later(model.units)
        digest = self._digest
        if model.names and not self._model.names:
            digest = model.dynamics.skip(model.prior._digest, self.dropped, model.joint_prior)
        return Posterior(model, digest), rows.independent()

    def _refined(self, rows: Rows) -> Posterior:
        """Correct a plain least-squares fit for rounding, while all its rows are still at hand."""
        prior = self._model.joint_prior
        if prior.pseudo_count or not prior.is_closed_form or self.n < prior.width:
            return self
        if self._digest.origin is not None:  # Its rows were already measured from a first fit.
            return self
        solution = self.solution
        assert isinstance(solution, ClosedForm)
        if len(solution.nulls) or not needs_refinement(solution.fit, self.n):
            return self
        refined = refine(solution.fit, rows.design, rows.target, rows.multipliers())
        return Posterior(self._model, self.digest._replace(refined=refined), None, self._sources)
