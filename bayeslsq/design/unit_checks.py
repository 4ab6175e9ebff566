"""Hold data to the units of the model and of its earlier data. Dates count as a unit of their own."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np

from bayeslsq.design.base import Design
from bayeslsq.design.noise import Noise
from bayeslsq.design.screening import Screened
from bayeslsq.design.units import (
    DATES,
    differ,
    is_uncertainty,
    is_unit,
    split_unit,
    unit_key,
    without_remarks,
)
from bayeslsq.errors import DataError, option
from bayeslsq.kernels import Array

#: Unix seconds from 1973 to 2286. Years, serial days, 20240131 and milliseconds all lie outside.
_UNIX_SECONDS = (1e8, 1e10)
#: A factor within this of one, such as a coverage factor, is too small to be a change of unit.
_MILD = 5.0
_PREFIX = re.compile(r"^[pnumcdkMg](?=.)")


def units_in_headings(names: Sequence[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Return the common units that a model's own headings state, as "Current (A)" does."""
    units = {}
    for name, heading in ({name: name for name in names} | dict(aliases)).items():
        unit = without_remarks(split_unit(heading)[1])
        if unit and is_unit(unit) and not is_uncertainty(heading, (*names, *aliases.values())):
            units[name] = unit
    return units


def merged_units(
    expected: Mapping[str, str], names: Sequence[str], parts: Sequence[str], columns: Screened
) -> dict[str, str]:
    """Return the `expected` units and those that the data add. `parts` are the columns within ``x``."""
    table, units = columns.table, dict(expected)
    for name in (*names, *parts):
        unit = table.units.get(table.aliases.get(name, name)) or table.units.get(name)
        own = expected.get(name)
        if name in table.dated:
            # Dates count in seconds, so they take the place of "s", and of a mere word such as "UTC".
            unit, own = DATES, own if own and own != "s" and is_unit(own) else None
        elif unit == DATES or (unit, own) == ("s", DATES):  # Only its numbers can show what they count.
            unit = None
        if differ(unit, own):
            raise DataError(
                f"These data give {name!r} in {unit!r}, but the model or its earlier data give it in "
                f"{own!r}. Convert the values, and the column's heading with them."
            )
        if own == DATES:
            _require_unix_seconds(columns, name, parts)
        if unit and not own:
            units[name] = unit
    return units


def refuse_new_unit(name: str, unit: str) -> NoReturn:
    """Refuse later data that give a unit to a column which the fit's earlier data had without it."""
    if unit == DATES:
        raise DataError(
            f"These data have dates in {name!r}, but the fit was made from plain numbers there, "
            "which may count in days. Write that column in the same way in both."
        )
    raise DataError(
        f"These data give {name!r} in {unit!r}, but nothing says that the fit's earlier data were in "
        f"{unit!r}. If they were, take the unit out of the heading, or fit them again with the "
        "unit in theirs. If they were not, convert the values."
    )


def _require_unix_seconds(columns: Screened, name: str, parts: Sequence[str]) -> None:
    """Refuse plain numbers where the model has dates, unless they can only be seconds since 1970."""
    values = columns.values.get(name)
    if name in parts and type(columns.table.column("x")) is not np.ndarray:
        values = columns.values["x"][:, parts.index(name)]
    if type(values) is np.ndarray and values.ndim == 1:
        outside = (values < _UNIX_SECONDS[0]) | (values > _UNIX_SECONDS[1])
        rule = f"{name!r} held dates in the model's earlier data, so it must be a date"
        columns.require(~outside, values, rule, "Convert the column to dates.")


def check_error_bars(design: Design, noise: Noise, units: Mapping[str, str]) -> None:
    """Compare the unit of the column of sds, if it has one, with that of the left side."""
    column, response = _error_bars(design, noise, units), design.response
    if not column:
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
        _check_against_parts(design, column, units, 1.0001 if noise.sds and noise.sds.column else _MILD)


def _error_bars(design: Design, noise: Noise, units: Mapping[str, str]) -> str | None:
    """Return the column whose unit the sds have: ``dy/2`` keeps its unit, and ``dy/1000`` does not."""
    rule = noise.sds
    if not rule or len(columns := [name for name in rule.names if name in units]) != 1:
        return None
    (column,) = columns
    if rule.column:
        return column
    stems = {_stem(units[name]) for name in design.outputs if name in units}
    factor = rule.values(dict.fromkeys(rule.names, np.ones(1)) | {column: np.full(1, 1e9)})[0] / 1e9
    keeps_unit = 1 / _MILD < factor < _MILD and _stem(units[column]) in stems
    return column if keeps_unit and column not in design.names else None


def _check_against_parts(design: Design, column: str, units: Mapping[str, str], slack: float) -> None:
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
        keeps_unit = any(1 / slack < slope < slack for slope in (*slopes, slopes.sum()))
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
