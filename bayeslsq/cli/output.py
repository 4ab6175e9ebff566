"""Results go to standard output, and messages to standard error."""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from bayeslsq.report.markup import spreadsheet_safe
from bayeslsq.report.text import one_line, terminal_safe, terminal_table

if TYPE_CHECKING:
    import pandas as pd

_QUIET_SECONDS = 1.0
_BAR_WIDTH = 24


def tell(message: str) -> None:
    """Print a message."""
    click.echo(terminal_safe(message), err=True)


def print_json(content: Any) -> None:
    """Print strict JSON, with null for a number that is not finite."""
    click.echo(json.dumps(_strict(content), indent=2, allow_nan=False))


def print_description(description: Any, form: str) -> None:
    """Print what `describe` gave."""
    click.echo((str(description) if form == "text" else getattr(description, f"to_{form}")()).rstrip("\n"))
    for warning in description.warnings if form == "csv" else ():
        tell(f"Warning: {warning}")


def print_table(table: pd.DataFrame, form: str, header: bool = True) -> None:
    """Print a table without its index, as text or as CSV in which no cell can run as a formula."""
    table = table.reset_index(drop=True)
    if form == "text":
        click.echo(terminal_table(table))
        return
    for position, (_, column) in enumerate(table.items()):
        if column.dtype.kind == "O":
            table.isetitem(
                position, column.map(lambda cell: spreadsheet_safe(str(cell)), na_action="ignore").array
            )
        elif column.dtype.kind == "f" and (column == -math.inf).any():
            table.isetitem(position, column.astype(object).mask(column == -math.inf, "-Infinity").array)
    headings = [spreadsheet_safe(str(heading)) for heading in table.columns]
    click.echo(table.to_csv(index=False, header=header and headings, lineterminator="\n"), nl=False)


def rows_text(count: int) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} row{'s' * (count != 1)}"


def source_name(path: str) -> str:
    """Return what a message calls a source of data."""
    return "standard input" if path == "-" else path


@contextmanager
def progress(paths: list[str]) -> Iterator[Callable[[str, int], None]]:
    """Give a function of a file and a number of new rows, which draws a bar once work proves long.

    A file's rows are not known until it has been read, so within one file the bar sweeps to and fro.
    """
    start, rows, drawn = time.monotonic(), 0, 0

    def draw(path: str, more: int) -> None:
        nonlocal rows, drawn
        rows += more
        seconds = time.monotonic() - start
        if seconds > _QUIET_SECONDS and sys.stderr.isatty():
            drawn += 1
            done = _BAR_WIDTH * (paths.index(path) if path in paths else 0) // len(paths)
            room = _BAR_WIDTH - done - 1
            bar = "#" * done + "." * abs((drawn + room) % (2 * room or 1) - room) + "#"
            name = one_line(source_name(path))[-24:]
            line = f"[{bar:.<{_BAR_WIDTH}}] {rows_text(rows)}  {seconds:.0f} s  {name}"
            click.echo(f"\r{line:<79}", err=True, nl=False)

    try:
        yield draw
    finally:
        if drawn:
            click.echo(f"\r{'':79}\r", err=True, nl=False)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(inner) for inner in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
