"""A design matrix that is put together a piece at a time, so that a long table is never copied whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslsq.kernels import Array


class LazyMatrix:
    """Separate columns, each an array or a constant. Selecting rows gives an ordinary array."""

    def __init__(self, columns: Sequence[Any], length: int) -> None:
        self._columns, self.shape = columns, (length, len(columns))

    def __getitem__(self, rows: slice | Array) -> Array:
        length = len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows)
        matrix = np.empty((self.shape[1], length))
        for place, column in enumerate(self._columns):
            matrix[place] = column[rows] if isinstance(column, np.ndarray) else column
        return matrix.T
