"""The names that a model's parameters and response go by in PyMC and ArviZ."""

from typing import NamedTuple

import numpy as np

from bayeslsq.design.functions import LOG_RATES
from bayeslsq.internals import reader_of, specification_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model

#: The dimension along which the data lie.
ROW = "row"


class Names(NamedTuple):
    """The variables of the parameters, the response, the left side (which may be its log) and sigma.

    `factors` holds each grouping factor's dimension, and the variable of each of its terms' effects.
    """

    parameters: dict[str, str]
    response: str
    left_side: str
    sigma: str
    factors: list[tuple[str, list[str]]]


def variable_names(model: Model) -> Names:
    """Return the model's own names, changed only where PyMC or xarray would refuse them."""
    design, parameters = reader_of(model).design, specification_of(model).parameters
    taken = {"chain", "draw", "sample", ROW}

    def claim(name: str) -> str:
        name = name.replace("/", "÷")  # A slash would start a path in a file or a tree of groups.
        if name.endswith((":", "__")):  # PyMC keeps these endings for submodels and transformed variables.
            name += "."
        while name in taken:
            name += "'"
        taken.add(name)
        return name

    variables, response = {name: claim(name) for name in parameters}, claim(design.response)
    function = next((name for name, rate in LOG_RATES.items() if rate == design.log_rate), None)
    left_side = claim(f"{function}({design.response})") if function else response
    same = [variables[name] for name, one in parameters.items() if one.source == "sigma" and not one.link]
    factors = [
        (claim(factor.name), [claim(f"{term}|{factor.name}") for term in factor.terms])
        for factor in design.grouping
    ]
    return Names(variables, response, left_side, same[0] if same else claim("sigma"), factors)


def coordinate(labels: Array) -> Array:
    """Return a factor's levels in a type that xarray can index by and write to a file."""
    return np.array(labels.tolist())
