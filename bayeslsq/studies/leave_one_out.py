"""Exact leave-one-out cross-validation, from one fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslsq.design.foreign import row_name
from bayeslsq.design.rows import Rows
from bayeslsq.distributions.marginal import NO_PROPER_POSTERIOR
from bayeslsq.errors import DataError, ImproperError, UnsupportedError, require_kind
from bayeslsq.inference.downdating import conditioned
from bayeslsq.internals import likelihood_of, prior_of, solution_of
from bayeslsq.kernels import Array
from bayeslsq.kernels.rank import is_determined
from bayeslsq.labels import labelled
from bayeslsq.posterior import Posterior
from bayeslsq.provenance import own_rows

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class LeaveOneOut:
    """How well each reading is predicted by all the others.

    Attributes
    ----------
    elpd : float
        The expected log predictive density: the sum of the pointwise values. Higher is better.
    se : float
        Its standard error.
    p_loo : float
        The effective number of parameters: how much better the readings score when not left out.
    """

    elpd: float
    se: float
    p_loo: float
    _values: Array  # The columns of `table`, as rows.
    _counts: Array
    _index: Any

    @cached_property
    def table(self) -> pd.DataFrame:
        """For each row, its `elpd`, `leverage` and `pit`. With a count, these are for one repeat."""
        return labelled(self._values.T.copy(), self._index, ("elpd", "leverage", "pit"))

    @property
    def pointwise(self) -> pd.Series:
        """The log density of each reading given the others, in the response's own units."""
        return self.table["elpd"]

    @property
    def leverage(self) -> pd.Series:
        """How far each fitted value moves when its own reading moves by one."""
        return self.table["leverage"]

    @property
    def pit(self) -> pd.Series:
        """The chance, given the others, of a value below each reading. Uniform if the model is right."""
        return self.table["pit"]

    def se_of_difference(self, other: LeaveOneOut) -> float:
        """Return the standard error of ``self.elpd - other.elpd``, for two models of the same rows."""
        return _se_of_sum(self._values[0] - other._values[0], self._counts)

    def to_arviz(self) -> Any:
        """Return this result as the ``ELPDData`` that ``arviz.compare`` takes."""
        from bayeslsq.bridges.arviz.library import elpd_data

        return elpd_data(self.elpd, self.se, self.p_loo, self._values[0] * self._counts)

    def __repr__(self) -> str:
        return f"<LeaveOneOut: elpd {self.elpd:.6g} ± {self.se:.3g}, p_loo {self.p_loo:.3g}>"


def loo(post: Posterior, data: Any = None) -> LeaveOneOut:
    """Score each reading under the posterior of all the others, exactly and in time linear in the rows.

    Parameters
    ----------
    post : Posterior
    data : mapping or table
        The rows that it was fitted to. A result of `from_pymc` has them already.
    """
    require_kind(post, Posterior, "loo")
    if likelihood_of(post).is_ordered:
        raise UnsupportedError(
            "With dynamics the rows are in order, so leaving one out would predict the past from the future. "
            "Use the one-step scores instead: model.prior.track(data).log_score."
        )
    return score_rows(post, own_rows(post, data))


def score_rows(post: Posterior, rows: Rows) -> LeaveOneOut:
    """Return `loo` for rows that are known to be the posterior's own."""
    rows = _without_zero_counts(rows)
    left_out, pit, leverage, fitted = _scores(post, rows)
    counts = rows.dense_counts()
    p_loo = float(counts @ (fitted - left_out))
    if rows.log_slope is not None:
        left_out += rows.log_slope
    index = rows.index
    if rows.kept is not None:
        index = np.flatnonzero(rows.kept) if index is None else index[rows.kept]
    elpd, values = float(counts @ left_out), np.array([left_out, leverage, pit])
    return LeaveOneOut(elpd, _se_of_sum(left_out, counts), p_loo, values, counts.copy(), index)


def stacking_weights(results: Sequence[LeaveOneOut]) -> Array:
    """Return the weights with which a mix of models of the same rows has the best score."""
    from scipy.optimize import minimize

    pointwise, counts = np.array([result._values[0] for result in results]), results[0]._counts
    densities, shares = np.exp(pointwise - pointwise.max(axis=0)), counts / counts.sum()

    # Subtracting the total weight stands in for the constraint: at the optimum that total is one.
    def loss(weights: Array) -> tuple[float, Array]:
        mixed = weights @ densities + 1e-12
        return weights.sum() - shares @ np.log(mixed), 1 - densities @ (shares / mixed)

    start = np.full(len(densities), 1 / len(densities))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start), tol=1e-14)
    return np.asarray(found.x / found.x.sum())


def _scores(post: Posterior, rows: Rows) -> Array:
    """Do as `Solution.leave_one_out`, but fit again where taking a row out would lose digits."""
    prior, likelihood, solution = prior_of(post), likelihood_of(post), solution_of(post)
    if np.any(solution.sigma._is_improper()) or solution.sigma.mean() == 0:
        raise ImproperError(NO_PROPER_POSTERIOR)
    readings, scores = conditioned(rows), solution.leave_one_out(rows)
    for row in np.flatnonzero(np.isnan(scores[0])).tolist():
        design, target, noise, _ = (field[row] for field in readings)
        refit = likelihood.solve_subset(_without(rows, row).independent(), prior)
        error = refit.combine(design, -target, noise)
        scores[:2, row] = error.logpdf(0.0), error.cdf(0.0)
        if not (is_determined(design, refit.nulls, likelihood.count) and np.isfinite(scores[0, row])):
            position = row if rows.kept is None else int(np.flatnonzero(rows.kept)[row])
            raise ImproperError(
                f"The reading in {row_name(rows.index, position)} cannot be predicted from the others: it "
                "alone determines a coefficient or the size of the noise. Give proper priors, or add rows "
                "like it."
            )
    return scores


def _without(rows: Rows, row: int) -> Rows:
    if rows.noise_root is None:
        counts = rows.dense_counts().copy()
        counts[row] = max(counts[row] - 1, 0)
        return rows._replace(counts=counts)
    others = np.arange(len(rows.target)) != row
    root = rows.noise_root[others]
    return rows._replace(noise_root=None).take(others)._replace(noise_root=np.linalg.cholesky(root @ root.T))


def _without_zero_counts(rows: Rows) -> Rows:
    """Drop the rows of weight or count zero, which are no readings, just as missing ones are dropped."""
    if rows.counts is None or rows.counts.all():
        return rows
    counted = rows.counts > 0
    if not counted.any():
        raise DataError("Every row has a weight or count of zero, so there is nothing to leave out.")
    kept = np.ones_like(counted) if rows.kept is None else rows.kept.copy()
    kept[np.flatnonzero(kept)] = counted
    return rows.take(counted)._replace(kept=kept, index=rows.index)


def _se_of_sum(values: Array, counts: Array) -> float:
    return math.sqrt(counts @ (values - counts @ values / counts.sum()) ** 2)
