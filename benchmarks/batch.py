"""A whole table at once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars_ds
import statsmodels.api as sm
from bayesianbandits import NormalRegressor
from sklearn.linear_model import BayesianRidge

import bayeslsq as bl
from bayeslsq.sklearn import BayesianRegressor
from benchmarks.harness import Case
from benchmarks.problems import polars_frame, regression


def cases() -> Iterator[Case]:
    for rows, width, target in [(5, 2, 2), (1000, 10, 2), (2_000_000, 2, 5), (1_000_000, 10, 3)]:
        yield fit(rows, width, target)
    yield from (fit(rows, width, 2) for rows, width in [(200_000, 50), (50_000, 300)])
    names, X, y = regression(1_000_000, 10)
    model = bl.Model(names, bl.Normal(0, sd=1), noise_sd=bl.HalfNormal(2))
    peer = {"BayesianRidge": lambda: BayesianRidge(fit_intercept=False).fit(X, y).coef_}
    yield Case("`fit` with priors, 1,000,000 x 10", lambda: read(model.fit(X, y)), peer, 3, tolerance=1e-4)
    yield from (
        equation(rows, width) for rows, width in [(5, 2), (10_000, 4), (2_000_000, 2), (1_000_000, 10)]
    )
    yield from (regressor(rows, width) for rows, width in [(1000, 10), (100_000, 10), (10_000, 100)])


def read(post: bl.Posterior) -> Any:
    return (post.mean, post.sd)[0]


def fit(rows: int, width: int, target: float) -> Case:
    names, X, y = regression(rows, width)
    model, frame = bl.Model(names), polars_frame(names, X, y)

    def with_statsmodels() -> Any:
        result = sm.OLS(y, X).fit()
        return (result.params, result.bse)[0]

    def with_bayesianbandits() -> Any:
        fitted = NormalRegressor(alpha=1e-9, beta=1).fit(X, y)
        return (fitted.coef_, np.sqrt(np.linalg.inv(fitted.cov_inv_).diagonal()))[0]

    peers = {
        "polars-ds": lambda: (
            frame.select(polars_ds.lin_reg_report(*names, target="y")).to_series().struct["beta"]
        ),
        "statsmodels": with_statsmodels,
        "bayesianbandits": with_bayesianbandits,
    }
    return Case(f"`fit` with sds, {rows:,} x {width}", lambda: read(model.fit(X, y)), peers, target)


def equation(rows: int, width: int) -> Case:
    """Time an equation on a pandas table against the package's own fit of arrays."""
    names, X, y = regression(rows, width)
    X[:, 0] = 1
    frame = pd.DataFrame({**dict(zip(names, X.T, strict=True)), "y": y})
    terms = ["c0", *(f"c{j}*x{j}" for j in range(1, width))]
    model, matrix = (
        bl.Model("y = " + " + ".join(terms), {f"c{j}": bl.Flat() for j in range(width)}),
        bl.Model(names),
    )
    peer = {"bayeslsq on arrays": lambda: read(matrix.fit(X, y))}
    return Case(f"equation on a table, {rows:,} x {width}", lambda: read(model.fit(frame)), peer, 0.67)


def regressor(rows: int, width: int) -> Case:
    """Time the scikit-learn estimators. Their priors differ, so compare what they make of the rows."""
    _, X, y = regression(rows, width)
    peer = {"BayesianRidge": lambda: X[:50] @ (fit := BayesianRidge().fit(X, y)).coef_ + fit.intercept_}

    def ours() -> Any:
        return X[:50] @ (fit := BayesianRegressor().fit(X, y)).coef_ + fit.intercept_

    return Case(f"`BayesianRegressor.fit`, {rows:,} x {width}", ours, peer, tolerance=0.05)
