"""Recognise a float32 that has been widened, as 0.2 is to 0.20000000298023224.

The test is on the value and not the type, which is lost when a table is cut into rows or read from a file.
"""

import functools

import numpy as np


def widened(number: float) -> float:
    """Return what float32 makes of a number, unless that could be meant as it stands, as 0.5 could."""
    single = float(np.float32(number)) if abs(number) < 2**23 else 0.0
    return number if float(f"{single:.10g}") == single else single


def as_written(number: float) -> float:
    """Undo `widened`, for a number of up to the six digits that float32 always keeps."""
    short = float(f"{number:.6g}")
    return short if widened(short) == number else number


@functools.lru_cache
def twins(number: float) -> frozenset[float]:
    """Return the other values that stand for this one."""
    return frozenset({widened(number), as_written(number)} - {number})
