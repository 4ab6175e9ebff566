"""Triangular factors and compiled loops. Arrays in, arrays out.

One convention holds throughout. A *triangle* is the upper-triangular, C-ordered factor ``T`` of the
weighted rows ``A = [X y]``, of shape ``(p + 1, p + 1)``, with ``T.T @ T == A.T @ A``::

    T = [[R, z],        R @ coefficients = z  gives the least-squares fit,
         [0, r]]        r**2                  is its residual sum of squares.

Very precise readings enter less a pilot fit, as `origin` explains.

The signs of its rows are arbitrary. A *stack* is an array of triangles, ``(states, p + 1, p + 1)``.
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: The design, the target and the multipliers of some rows, as the filters take them.
Readings: TypeAlias = tuple[Array, Array, Array]
