"""The ways in which files mark a missing value: with a word, with punctuation, or with a run of nines."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.errors import DataError, Line, option
from bayeslsq.files.reading.cells import Cells
from bayeslsq.files.reading.numerals import spelled_numbers

_NINES = [float("9" * whole + "." + "9" * decimals) for whole in range(1, 9) for decimals in range(5)]
#: Well logs write -999.25, and bench instruments 9.9e37 for an overload and 9.91e37 for no reading.
_USUAL = [*(-nines for nines in _NINES), *(nines for nines in _NINES if nines >= 99), -999.25]
_USUAL += [-9.9e37, 9.9e37, 9.91e37]


def numbers_in(texts: Sequence[str]) -> frozenset[float]:
    """Return the numbers among an option's values, which may have either decimal mark."""
    if not texts:
        return frozenset()
    cells = pa.array(texts, pa.string())
    numbers = pc.coalesce(spelled_numbers(cells, "."), spelled_numbers(cells, ","))
    return _also_as_float32(numbers.drop_null().to_pylist())


def without(values: pa.Array, markers: Collection[object]) -> pa.Array:
    """Return the values with null in place of each marker."""
    return pc.if_else(pc.is_in(values, pa.array(markers, values.type)), None, values) if markers else values


def punctuation(text: pa.Array) -> set[str]:
    """Return the different cells that have no letter or digit. One that was not decoded may have some."""
    # Nearly every cell ends with one, and that is much quicker to see.
    odd = text.filter(pc.invert(pc.utf8_is_alnum(pc.utf8_slice_codeunits(text, -1)))).unique()
    return set(odd.filter(pc.invert(pc.match_substring_regex(odd, r"[\pL\pN\x{fffd}]"))).to_pylist())


def _also_as_float32(numbers: list[float]) -> frozenset[float]:
    with np.errstate(over="ignore"):
        return frozenset(numbers + np.array(numbers, np.float32).tolist())


_SENTINELS = _also_as_float32(_USUAL)


class SentinelSearch:
    """Looks in one column for a number such as -999 that lies far from the rest, unless it is `real`."""

    def __init__(self, heading: str, real: frozenset[float]) -> None:
        self._heading, self._sentinels = heading, _SENTINELS - real
        #: The first line of each such number, and the range of all other numbers.
        self._lines: dict[float, int] = {}
        self._low, self._high = math.inf, -math.inf

    def add(self, cells: Cells) -> None:
        """Take in more numbers. Only the smallest or the largest can lie outside the rest."""
        values = cells.array
        while found := (ends := _ends(values)) & self._sentinels:
            for end in found:
                line = cells.lines[pc.index(cells.array, end).as_py()]
                self._lines[end] = min(line, self._lines.get(end, line))
            values = without(values, found)
        self._low, self._high = min([self._low, *ends]), max([self._high, *ends])

    def check(self, last_line: float = math.inf) -> None:
        """Refuse the first such number, up to a line, that is far from the numbers so far."""
        seen = ((line, value) for value, line in self._lines.items() if line <= last_line)
        if far := [(line, value) for line, value in seen if self._is_far(value)]:
            line, value = min(far)
            text = f"{value:.12g}" if value in _USUAL else str(np.float32(value))
            raise DataError(
                "In line ",
                Line(line),
                f", column {self._heading!r} holds {text}, which is far from any other value "
                "there and often marks a missing one. If it does, pass ",
                option("na", text),
                ". If it is a reading, pass ",
                option("real", text),
                ".",
            )

    def _is_far(self, value: float) -> bool:
        if value <= -99 and self._low >= 0:
            return True
        if self._low >= self._high and -99 < value < 9999:  # There are too few others to judge 99 or 999 by.
            return False
        gap = max(self._low - value, value - self._high)
        return gap > max(self._high - self._low, abs(value) / 2)


def _ends(values: pa.Array) -> set[float]:
    numbers = values.to_numpy(zero_copy_only=False)
    ends = (float(extreme.reduce(numbers, initial=np.nan)) for extreme in (np.fmin, np.fmax))
    return {end for end in ends if not math.isnan(end)}
