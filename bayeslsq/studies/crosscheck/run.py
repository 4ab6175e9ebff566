"""Fit a model exactly, sample it, and compare the two."""

from typing import Any

from bayeslsq.arguments import Seed
from bayeslsq.errors import DataError, ModelError
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.studies.crosscheck.draws import divergences, parameter_draws
from bayeslsq.studies.crosscheck.result import CrossCheck
from bayeslsq.studies.crosscheck.statistics import comparison_table


def crosscheck(model: Any, data: Any = None, draws: Any = None, rng: Seed = 0) -> CrossCheck:
    """Sample a model with PyMC's NUTS, and set the result beside the exact posterior.

    Quantiles are always compared, a mean where the variance is finite, and an sd or a correlation where
    the fourth moments are.

    Parameters
    ----------
    model : Model or pymc.Model
    data : mapping or table
        Left out for a PyMC model, which holds its own.
    draws : ArviZ data or mapping, optional
        Draws from any sampler, to check instead of running NUTS. A mapping takes each parameter's name
        to an array of shape (chains, draws), or (draws,) for one chain.
    rng : int or numpy.random.Generator
        The seed of the sampler.
    """
    posterior = _exact(model, data)
    posterior.sample(1, rng=0)  # No sampler can converge on an improper posterior, so let this refuse it.
    if draws is None:
        draws = _sampled(model, data, posterior, rng)
    by_name = parameter_draws(posterior, draws)
    return CrossCheck(posterior, by_name, comparison_table(posterior, by_name), divergences(draws))


def _exact(model: Any, data: Any) -> Posterior:
    if isinstance(model, Model):
        if data is None:
            raise DataError("crosscheck needs the rows as well as the model: call crosscheck(model, data).")
        return model.fit(data)
    if not hasattr(model, "free_RVs"):
        raise ModelError(
            f"crosscheck takes a Model or a PyMC model, not a {type(model).__name__}. A fit has its model as "
            "`.model`."
        )
    if data is not None:
        raise DataError("A PyMC model holds its own data. Leave `data` out, and pass any draws as `draws=`.")
    from bayeslsq.bridges.pymc.importer import from_pymc

    return from_pymc(model)


def _sampled(model: Any, data: Any, posterior: Posterior, rng: Seed) -> Any:
    from bayeslsq.bridges.pymc.library import sample_as_written
    from bayeslsq.bridges.pymc.twin import sample_twin

    if isinstance(model, Model):
        return sample_twin(model, data, rng)
    return sample_as_written(model, len(posterior.parameters), rng)
