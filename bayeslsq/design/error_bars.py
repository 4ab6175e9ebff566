"""Refuse error bars that are not in the unit of what they are error bars of."""

import math
import re
from collections.abc import Mapping

import numpy as np

from bayeslsq.design.base import Design
from bayeslsq.design.noise import Noise
from bayeslsq.design.units import differ, unit_key
from bayeslsq.errors import DataError, option
from bayeslsq.kernels import Array

_PREFIX = re.compile(r"^[pnumcdkMg](?=.)")


def check_error_bars(design: Design, noise: Noise, units: Mapping[str, str]) -> None:
    """Compare the unit of the column of sds, if it has one, with that of the left side."""
    column, response = noise.sds and noise.sds.column, design.response
    if not column or column not in units:
        return
    found, wanted = units[column], units.get(response)
    if design.log_rate and not noise.on_response:
        if found == "%" or (wanted and _stem(found) == _stem(wanted)):
            raise DataError(
                f"The noise of a logarithm is a plain fraction, but {column!r} is in {found!r}. "
                f"Give error bars on {response!r} as ",
                option("response_sd"),
                ", and divide a percentage by 100.",
            )
    # A difference of one kelvin is one degree Celsius.
    elif (differ(found, wanted) if wanted else found == "%") and {found, wanted} != {"K", "°C"}:
        other = f"in {wanted!r}" if wanted else "not"
        raise DataError(
            f"The error bars {column!r} are in {found!r}, but {response!r} is {other}. "
            "Convert them, and the column's heading with them."
        )
    elif response not in design.outputs and design.names:
        _check_against_parts(design, column, units)


def _check_against_parts(design: Design, column: str, units: Mapping[str, str]) -> None:
    """Refuse error bars in the unit of y where the left side is in another, as ``y**2`` or ``y/1000`` is."""
    found = units[column]
    for unit in dict.fromkeys(units[name] for name in design.outputs if name in units):
        if _stem(unit) != _stem(found):
            continue
        alike = [name for name in design.outputs if units.get(name) == unit]
        together = _rises(design, alike)
        is_straight = abs(together[1] - together[0]) < 1e-6 * abs(together[0])
        slopes, elsewhere = (
            np.array([abs(_rises(design, [name], start)[0]) / 0.1 for name in alike]) for start in (0.5, 0.7)
        )
        # A sum, a difference or a mean of columns is in their unit, and another constant factor converts it.
        keeps_unit = np.isclose([*slopes, slopes.sum()], 1, rtol=1e-4).any()
        converts = not keeps_unit and np.allclose(slopes, elsewhere, rtol=1e-4, atol=0)
        if (keeps_unit if differ(unit, found) else converts) or not is_straight:
            raise DataError(
                f"The error bars {column!r} are in {found!r} and {alike[0]!r} is in {unit!r}, but the noise "
                f"is that of the whole left side, {design.response!r}. Give its sd, in its unit, as an "
                "expression: for T**2 that is '2*T*dT', and for y/1000 it is 'dy/1000'."
            )


def _stem(unit: str) -> str:
    return _PREFIX.sub("", unit_key(unit))


def _rises(design: Design, moved: list[str], start: float = 0.5) -> Array:
    """Return how the left side rises over two equal steps of some columns, the first by 0.1 each time."""
    # Unrelated values keep the terms from cancelling by chance.
    columns = {name: np.full(3, math.cos(at + start) ** 2) for at, name in enumerate(design.outputs)}
    for at, name in enumerate(moved):
        columns[name] = np.array([0.1, 0.2, 0.3]) * math.exp(-at)
    with np.errstate(all="ignore"):
        return np.diff(design.observed(columns))
