"""The random regressions that the benchmarks share."""

import numpy as np
import polars as pl


def regression(rows: int, width: int) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the names, design and response of a problem with unit noise."""
    rng = np.random.default_rng(width)
    X = rng.normal(size=(rows, width))
    return [f"x{j}" for j in range(width)], X, X @ rng.normal(size=width) + rng.normal(size=rows)


def polars_frame(names: list[str], X: np.ndarray, y: np.ndarray) -> pl.DataFrame:
    """Return the problem in the layout that the Polars plug-ins read fastest."""
    return pl.DataFrame({**dict(zip(names, np.ascontiguousarray(X.T), strict=True)), "y": y}).rechunk()
