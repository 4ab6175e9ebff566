"""The functions and operators of every expression: in an equation, a formula, a weight or `derive`."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np


class Function(NamedTuple):
    """Something that an expression can apply to `arity` values."""

    #: Gives NaN or infinity where there is no value. Truth values are 1 and 0.
    on_arrays: Callable[..., Any]
    #: The same for lone floats, where `math` is ten times quicker. It may raise an error instead.
    on_floats: Callable[..., Any]
    arity: int = 1
    #: False if it may jump, stay level or stand vertical, so that its result need not have a smooth density.
    is_smooth: bool = True


def _stepped(function: Callable[..., Any], arity: int = 1) -> Function:
    return Function(function, lambda *values: float(function(*values)), arity, is_smooth=False)


def _where(condition: Any, if_true: Any, if_false: Any) -> Any:
    return np.where(np.isnan(condition), np.nan, np.where(condition, if_true, if_false))[()]


def _clip(value: Any, lower: Any, upper: Any) -> Any:
    return np.where(lower <= upper, np.minimum(np.maximum(value, lower), upper), np.nan)[()]


def compare(test: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Return 1 or 0, or NaN where a value does not exist, as the log of a negative number does not."""
    return np.where(np.isnan(left) | np.isnan(right), np.nan, test(left, right))[()]


_INVERTIBLE = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_IN_MATH = ("sqrt", "exp", "exp2", "expm1", "log", "log10", "log2", "log1p", "radians", "degrees")
FUNCTIONS: dict[str, Function] = {
    **{name: Function(getattr(np, name), getattr(math, name)) for name in (*_IN_MATH, *_INVERTIBLE)},
    **{f"a{name}": Function(getattr(np, f"arc{name}"), getattr(math, f"a{name}")) for name in _INVERTIBLE},
    "atan2": Function(np.arctan2, math.atan2, 2, is_smooth=False),
    "hypot": Function(np.hypot, math.hypot, 2),
    "power": Function(np.power, math.pow, 2),
    "square": Function(np.square, lambda value: value * value),
    "cbrt": Function(np.cbrt, math.cbrt, is_smooth=False),
    "abs": Function(np.abs, abs),
    **{name: _stepped(getattr(np, name)) for name in ("sign", "floor", "ceil")},
    "round": _stepped(np.rint),
    "minimum": _stepped(np.minimum, 2),
    "maximum": _stepped(np.maximum, 2),
    "clip": _stepped(_clip, 3),
    "where": _stepped(_where, 3),
}
FUNCTIONS["ln"] = FUNCTIONS["log"]
FUNCTIONS |= {f"arc{name}": FUNCTIONS[f"a{name}"] for name in (*_INVERTIBLE, "tan2")}
#: The natural log of each logarithm's base.
LOG_RATES = {"log": 1.0, "ln": 1.0, "log10": math.log(10), "log2": math.log(2)}

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
#: All that a `Call` can apply. "&" and "|" take any number of values, and carry NaN through.
OPERATIONS: dict[str, Function] = {
    **FUNCTIONS,
    **{symbol: _stepped(functools.partial(compare, test), 2) for symbol, test in COMPARISONS.items()},
    "**": Function(operator.pow, math.pow, 2),
    "%": Function(operator.mod, operator.mod, 2, is_smooth=False),
    "//": Function(operator.floordiv, operator.floordiv, 2, is_smooth=False),
    "&": _stepped(lambda *values: np.abs(math.prod(map(np.sign, values))), 2),
    "|": _stepped(lambda *values: np.sign(sum(map(np.abs, values))), 2),
}


def wrong_call(name: str, count: int, others: Iterable[str] = ()) -> str:
    """Say what is wrong with a call of `name` on `count` values, or return "". `others` are functions too."""
    if name in FUNCTIONS:
        arity = FUNCTIONS[name].arity
        return "" if count == arity else f"{name} takes {arity} argument{'s' * (arity > 1)}, not {count}"
    known = [*others, *FUNCTIONS]
    # A near miss may well be another function, as lag is beside log. Only the same letters are a slip.
    slips = [other for other in known if sorted(other.lower()) == sorted(name.lower()) and len(name) > 2]
    return (
        f"{name[:40]!r} is not one of the functions.{f' Did you mean {slips[0]!r}?' if slips else ''} Write "
        f"a product with '*', and a name that holds brackets between backticks; the functions are "
        f"{', '.join(known)}"
    )


def against(test: Callable[[Any, Any], Any], number: float) -> Callable[[Any], Any]:
    """Return `compare` with a constant on the right. Its float32 counts as equal to it."""
    single = widened(number)
    # The float32 needs putting right only if it would give another answer than the constant itself.
    differs = test(single, number) != test(number, number)

    def outcomes(values: Any) -> Any:
        holds = test(values, number) ^ (values == single) if differs else test(values, number)
        return np.where(np.isnan(values), np.nan, holds)[()]

    return outcomes


def widened(number: float) -> float:
    """Return what float32 makes of a number, unless that could be meant as it stands, as 0.5 could.

    So 0.2 gives 0.20000000298023224. Data are tested by that value and not by their type, which is lost
    when a table is cut into rows or read from a file.
    """
    single = float(np.float32(number)) if abs(number) < 2**23 else 0.0
    return number if float(f"{single:.10g}") == single else single


def as_written(number: float) -> float:
    """Undo `widened`, for a number of up to the six digits that float32 always keeps."""
    short = float(f"{number:.6g}")
    return short if widened(short) == number else number


@functools.lru_cache
def float32_twins(number: float) -> frozenset[float]:
    """Return the other values that stand for this one."""
    return frozenset({widened(number), as_written(number)} - {number})
