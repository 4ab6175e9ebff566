"""Results go to standard output, and messages to standard error."""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click
import numpy as np

from bayeslsq.files.paths import name_of
from bayeslsq.history import History
from bayeslsq.labels import pd
from bayeslsq.posterior import Posterior
from bayeslsq.report.markup import spreadsheet_safe
from bayeslsq.studies.json_data import json_ready
from bayeslsq.terminal import one_line, terminal_safe, terminal_table

_QUIET_SECONDS = 1.0
_BAR_WIDTH = 24
FAILED_CHECK = 1
_MOST_NAMED = 5


def tell(message: str) -> None:
    """Print a message."""
    click.echo(terminal_safe(message), err=True)


def print_json(content: Any) -> None:
    """Print strict JSON, with null for a number that is not finite."""
    click.echo(json.dumps(json_ready(content), indent=2, allow_nan=False))


def print_description(description: Any, form: str) -> None:
    """Print what `describe` gave."""
    click.echo((str(description) if form == "text" else getattr(description, f"to_{form}")()).rstrip("\n"))
    if form == "csv":
        for message in (*(f"Warning: {warning}" for warning in description.warnings), *description.omissions):
            tell(message)


def tell_skipped(ingestion: Any) -> None:
    """Say which rows of the data an `Ingestion` did not add."""
    if ingestion.skipped:
        tell(f"Skipped {rows_text(ingestion.skipped)} that the fit already holds.")
    for error in ingestion.left_out:
        tell(f"Left out a last line that has no line end, and may be half written. {error.command_line}")


def print_table(table: pd.DataFrame, form: str, header: bool = True) -> None:
    """Print a table without its index, as text or as CSV in which no cell can run as a formula."""
    table = table.reset_index(drop=True)
    if form == "text":
        click.echo(terminal_table(table))
        return
    for position, (_, column) in enumerate(table.items()):
        table.isetitem(position, _inert(column).array)
    headings = [spreadsheet_safe(str(heading)) for heading in table.columns]
    click.echo(table.to_csv(index=False, header=header and headings, lineterminator="\n"), nl=False)


def rows_text(count: int) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} row{'s' * (count != 1)}"


@contextmanager
def progress(paths: list[str]) -> Iterator[Callable[[str, int], None]]:
    """Give a function of a file and a number of new rows, which draws a bar once work proves long."""
    start, rows, drawn = time.monotonic(), 0, 0

    def draw(path: str, more: int) -> None:
        nonlocal rows, drawn
        rows += more
        seconds = time.monotonic() - start
        if seconds > _QUIET_SECONDS and sys.stderr.isatty():
            drawn += 1
            bar = _bar(paths.index(path) / len(paths), drawn)
            line = f"[{bar}] {rows_text(rows)}  {seconds:.0f} s  {one_line(name_of(path))[-24:]}"
            click.echo(f"\r{line:<79}", err=True, nl=False)

    try:
        yield draw
    finally:
        if drawn:
            click.echo(f"\r{'':79}\r", err=True, nl=False)


def _bar(share: float, step: int) -> str:
    """Fill the share of files that are done. A file's length is unknown, so a mark sweeps the rest."""
    done = int(_BAR_WIDTH * share)
    room = _BAR_WIDTH - done - 1
    mark = abs((step + room) % (2 * room or 1) - room)
    return ("#" * done + "." * mark + "#").ljust(_BAR_WIDTH, ".")


def _inert(column: pd.Series) -> pd.Series:
    """Keep a spreadsheet from taking a label, or "-inf", for a formula."""
    if column.dtype.kind == "O":
        return column.map(lambda cell: spreadsheet_safe(str(cell)), na_action="ignore")
    if column.dtype.kind == "f" and (column == -math.inf).any():
        return column.astype(object).mask(column == -math.inf, "-Infinity")
    return column


def warn_of_outliers(
    before: Posterior, after: Posterior, frame: pd.DataFrame, place: str, history: History | None = None
) -> Any:
    """Warn of the rows of a frame that lie far from their forecast, and return the failed check or None."""
    from bayeslsq.studies.checks import Check
    from bayeslsq.studies.surprises import surprises

    scores = surprises(before, after, frame, history)
    far = np.flatnonzero(scores > 0)
    if not (count := len(far)):
        return None
    worst = np.sort(far[np.argsort(-scores[far])[:_MOST_NAMED]])
    sizes = (f"{score:.1f}" if score < 1000 else "over 1,000" for score in scores[worst])
    places = tuple(f"line {line}" for line in frame.index[worst])
    lines = ", ".join(f"{line} ({size} sds)" for line, size in zip(places, sizes, strict=True))
    more = f" and {count - len(worst):,} more" if count > len(worst) else ""
    what = "A reading lies far from its" if count == 1 else "Some readings lie far from their"
    message = f"{what} forecast in {place}: {lines}{more}. Check what was measured there."
    tell(f"Warning: {message}")
    return Check("forecasts", False, message, places)


def stop_if_failed(checks: Iterable[Any], path: str | None) -> None:
    """End a command under --strict if a check has failed."""
    if failed := list(dict.fromkeys(check.name for check in checks if not check.passed)):
        consequence = f", so nothing was saved to {path}" if path else ""
        tell(f"A check failed ({', '.join(failed)}){consequence}.")
        raise click.exceptions.Exit(FAILED_CHECK)
