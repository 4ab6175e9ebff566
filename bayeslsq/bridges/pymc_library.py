"""Import PyMC without its notices, and run its NUTS the same way on every machine."""

from typing import Any

import numpy as np

from bayeslsq.bridges.arviz_library import quiet
from bayeslsq.inference.marginals import Seed

with quiet():
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

__all__ = ["CHAINS", "pm", "pt", "pytensor", "run_nuts"]

CHAINS = 4


def run_nuts(model: Any, rng: Seed, *, draws: int = 1000, chains: int = CHAINS, **options: Any) -> Any:
    """Sample a PyMC model in this process, and return ArviZ data. `options` go to ``pm.sample``."""
    # Numba compiles the gradient and the rest is too brief to compile, so no C compiler or BLAS is needed.
    with quiet(), pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        return pm.sample(
            draws,
            chains=chains,
            cores=1,
            model=model,
            random_seed=np.random.default_rng(rng),
            nuts_sampler="pymc",
            compile_kwargs={"mode": "NUMBA"},
            progressbar=False,
            compute_convergence_checks=False,
            **options,
        )
