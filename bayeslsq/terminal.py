"""Tables and text for a terminal."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslsq.labels import pd


def terminal_safe(text: object) -> str:
    """Spell out every control character but the newline, so that text cannot command a terminal."""
    return "\n".join(map(one_line, str(text).split("\n")))


def one_line(text: object) -> str:
    """Spell out every control character, the newline too."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        mark if mark.isprintable() or unicodedata.category(mark) == "Zs" else ascii(mark)[1:-1]
        for mark in text
    )


def terminal_table(frame: pd.DataFrame) -> str:
    """Lay out a whole DataFrame. Its index is shown unless that merely counts the rows."""
    return aligned(*table_cells(frame))


def table_cells(frame: pd.DataFrame, digits: int = 6) -> tuple[list[tuple[str, ...]], list[bool]]:
    """Return the rows of a DataFrame as text, headings first, and which columns hold numbers."""
    depth, index = frame.columns.nlevels, frame.index
    labels = [] if isinstance(index, pd.RangeIndex) and index.name is None else index.names
    columns = [
        [*[""] * (depth - 1), "" if name is None else str(name), *map(str, index.get_level_values(level))]
        for level, name in enumerate(labels)
    ]
    right = [False] * len(columns)
    for heading, column in frame.items():
        columns.append([*map(str, heading if depth > 1 else [heading]), *_cells(column, digits)])  # type: ignore[arg-type]
        right.append(column.dtype.kind in "iuf")
    return list(zip(*columns, strict=True)), right


def aligned(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    """Pad cells into columns. `right` says which columns are set flush right."""
    columns = []
    for column, flush_right in zip(zip(*rows, strict=True), right, strict=True):
        cells = [one_line(cell) for cell in column]
        widths = [_width(cell) for cell in cells]
        widest = max(widths)
        pad = str.rjust if flush_right else str.ljust
        columns.append(
            [pad(cell, len(cell) + widest - width) for cell, width in zip(cells, widths, strict=True)]
        )
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _cells(column: Any, digits: int) -> list[str]:
    if column.dtype.kind != "f":
        return [str(cell) for cell in column]
    values = column.to_numpy(dtype=float, na_value=np.nan)
    finite = values[np.isfinite(values)]
    if len(finite) and (spread := np.ptp(finite)):
        # Values far from zero, such as Unix times, need more digits to be told apart.
        digits = min(15, max(digits, digits - 2 + math.ceil(math.log10(np.abs(finite).max() / spread))))
    return ["" if math.isnan(value) else f"{value:.{digits}g}" for value in values.tolist()]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(mark) else 1 + (unicodedata.east_asian_width(mark) in "WF")
        for mark in text
    )
