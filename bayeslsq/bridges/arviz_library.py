"""The calls into ArviZ, and the only place that knows how ArviZ 0.23 and 1 differ.

ArviZ 0.23 holds its groups in an ``InferenceData`` and ArviZ 1 in an ``xarray.DataTree``.
"""

import contextlib
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayeslsq.kernels import Array

SAMPLE_DIMS = ("chain", "draw")


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hold back what PyMC, PyTensor and ArviZ say of compilers, releases and progress. Errors still show."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


with quiet():
    import arviz as az

_HAS_TREES = not az.__version__.startswith("0.")


def dataset(
    arrays: Mapping[str, Array],
    dims: Mapping[str, Sequence[str | None]],
    coords: Mapping[str, Any],
    leading: tuple[str, ...] = SAMPLE_DIMS,
) -> xr.Dataset:
    """Label arrays whose first axes are `leading`. An axis with no name or labels gets ArviZ's default."""
    variables = {}
    for name, array in arrays.items():
        given = dict(enumerate(dims.get(name, ())))
        own = [given.get(axis) or f"{name}_dim_{axis}" for axis in range(np.ndim(array) - len(leading))]
        variables[name] = ((*leading, *own), array)
    group = xr.Dataset(variables, attrs={"inference_library": "bayeslsq"})
    return group.assign_coords({dim: coords.get(str(dim), np.arange(n)) for dim, n in group.sizes.items()})


def assemble(groups: Mapping[str, xr.Dataset]) -> Any:
    """Return the groups that are not empty, in the container that the installed ArviZ takes."""
    groups = {name: group for name, group in groups.items() if group.data_vars}
    return xr.DataTree.from_dict(groups) if _HAS_TREES else az.InferenceData(**groups)


def group_arrays(container: Any, group: str) -> dict[str, Array]:
    """Return the variables in a group of either container, or in a lone dataset, chains first."""
    found = getattr(container, group, container if group == "posterior" else None)
    return {
        str(name): variable.transpose(*(dim for dim in SAMPLE_DIMS if dim in variable.dims), ...).values
        for name, variable in getattr(found, "data_vars", {}).items()
    }


def effective_size(draws: Array, method: str) -> Array:
    """Return the effective sample size of each quantity in an array of shape (chains, draws, quantities)."""
    with quiet():
        return np.asarray(az.ess(dataset({"x": draws}, {}, {}), method=method)["x"])


def r_hat(draws: Array) -> Array:
    """Return the rank-normalised split R-hat of each quantity, as `effective_size` takes them."""
    if len(draws) == 1:  # ArviZ wants two chains, so let the halves of one stand for them.
        draws = np.stack(np.split(draws[0, draws.shape[1] % 2 :], 2))
    with quiet():
        return np.asarray(az.rhat(dataset({"x": draws}, {}, {}))["x"])


def summary(draws: Mapping[str, Array]) -> Any:
    """Return ArviZ's table of scalar quantities, unrounded, whatever their names."""
    numbered = {f"x{position}": values for position, values in enumerate(draws.values())}
    with quiet():
        table = az.summary(assemble({"posterior": dataset(numbered, {}, {})}), round_to="none")
    import pandas as pd

    return pd.DataFrame(table.to_numpy(dtype=float), list(draws), table.columns)
