"""Hand an exact leave-one-out result to ArviZ."""

from typing import Any

import numpy as np

from bayeslsq.bridges.arviz_library import az
from bayeslsq.kernels import Array


def elpd_data(elpd: float, se: float, p_loo: float, pointwise: Array) -> Any:
    """Return the installed ArviZ's ``ELPDData``. Nothing was sampled, so every Pareto k is zero."""
    import xarray

    values = xarray.DataArray(pointwise, dims="row")
    shared: dict[str, Any] = {
        "se": se,
        "n_samples": 0,
        "n_data_points": len(pointwise),
        "warning": False,
        "pareto_k": values.copy(data=np.zeros(len(pointwise))),
        "scale": "log",
        "good_k": 0.7,
    }
    if az.__version__.startswith("0."):
        return az.ELPDData({"elpd_loo": elpd, "p_loo": p_loo, "loo_i": values} | shared)
    from arviz_stats import utils

    if hasattr(utils, "ELPDDataLOO"):  # From ArviZ 1.3 the class says which kind of result it holds.
        return utils.ELPDDataLOO(elpd=elpd, p=p_loo, elpd_i=values, **shared)
    shared["kind"] = "loo"
    return utils.ELPDData(elpd=elpd, p=p_loo, elpd_i=values, **shared)
