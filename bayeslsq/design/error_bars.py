"""Refuse error bars that are not in the unit of what they are error bars of."""

import re
from collections.abc import Mapping

import numpy as np

from bayeslsq.design.base import Design
from bayeslsq.design.noise import Noise
from bayeslsq.errors import DataError

_PREFIX = re.compile(r"^[pnµumcdkMG](?=.)")


def check_error_bars(design: Design, noise: Noise, units: Mapping[str, str]) -> None:
    """Compare the unit of the column of sds, if it has one, with that of the left side."""
    column, response = noise.sd_column, design.response
    if not column or column not in units:
        return
    found, wanted = units[column], units.get(response)
    if design.log_rate and not noise.on_response:
        if found == wanted or found == "%":
            raise DataError(
                f"The noise of a logarithm is a plain fraction, but {column!r} is in {found!r}. "
                f"Give error bars on {response!r} as `response_sd`, and divide a percentage by 100."
            )
    # A difference of one kelvin is one degree Celsius.
    elif found != wanted and (wanted or found == "%") and {found, wanted} != {"K", "°C"}:
        other = f"in {wanted!r}" if wanted else "not"
        raise DataError(
            f"The error bars {column!r} are in {found!r}, but {response!r} is {other}. "
            "Convert them, and the column's heading with them."
        )
    elif response not in design.outputs and design.names:
        _check_against_parts(design, column, units)


def _check_against_parts(design: Design, column: str, units: Mapping[str, str]) -> None:
    """Refuse the error bars of T where the left side is ``T**2``."""
    measured = [name for name in design.outputs if name in units]
    for name in measured:
        one, other = units[name], units[column]
        if _stem(one) == _stem(other) and not (one == other and _keeps_unit(design, measured)):
            raise DataError(
                f"The error bars {column!r} are in {other!r}, as if they were those of {name!r}, but the "
                f"noise is that of the whole left side, {design.response!r}. Work out its sd in a column "
                "of its own, such as 2*T*dT for T**2."
            )


def _stem(unit: str) -> str:
    return _PREFIX.sub("", unit)


def _keeps_unit(design: Design, measured: list[str]) -> bool:
    """Tell whether the left side is a straight line in the `measured` columns, as a difference is."""
    steps = np.array([0.25, 0.5, 0.75])
    columns = {
        name: (steps if name in measured else np.ones(3)) / (at + 1) for at, name in enumerate(design.outputs)
    }
    with np.errstate(all="ignore"):
        first, second = np.diff(design.observed(columns))
    return bool(abs(second - first) < 1e-3 * abs(first))
