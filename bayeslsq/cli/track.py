"""The command `track`."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from bayeslsq.cli import options
from bayeslsq.cli.fingerprints import Ledger
from bayeslsq.cli.history_rows import HistoryPrinter
from bayeslsq.cli.models import starting_point
from bayeslsq.cli.output import progress, rows_text, tell
from bayeslsq.cli.paths import check_outputs, expand, is_stream, save_fit
from bayeslsq.cli.tables import blaming, read_whole
from bayeslsq.files.saved import SavedFit

if TYPE_CHECKING:
    import pandas as pd

    from bayeslsq import History, Model, Posterior

_SECONDS_BETWEEN_SAVES = 10.0


@click.command(
    short_help="Print the estimate after every row, from files or a live pipe.",
    epilog=options.examples("""
        bayeslsq track models/ohm.toml readings.csv
        logger | bayeslsq track "V ~ I" --dynamics "Forgetting(0.98)" --json
        logger | bayeslsq track monday.json --save tuesday.json
        """),
)
@click.argument("statement", metavar="MODEL")
@click.argument("data", nargs=-1)
@click.option("--gain", is_flag=True, help="Also print the gain of each step.")
@click.option("--smooth", is_flag=True, help="Under Drift, estimate each row from all rows, later ones too.")
@options.save
@options.force
@options.formats("csv")
@options.model_options
@options.read_options
def track(
    statement: str,
    data: Sequence[str],
    gain: bool,
    smooth: bool,
    save: str | None,
    force: bool,
    form: str,
    changes: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Absorb the rows of DATA one at a time, and print the estimate after each.

    MODEL is as for `fit`, or is a saved fit from which to go on. From a pipe, each estimate is printed as
    its row arrives, and --save keeps the rows so far however the stream ends. JSON has one object a line.
    """
    if smooth and (gain or save):
        raise click.UsageError("--smooth cannot be used with --gain or --save.")
    posterior, sources = starting_point(statement, changes)
    paths, printer = expand(data), HistoryPrinter(form, gain)
    check_outputs([statement, *paths], {"--save": save})
    ledger = Ledger(sources, strict=bool(sources) and not force)
    if smooth:
        table = read_whole(paths, posterior.model, reading, ledger)
        printer.print(posterior.smooth(table), table, posterior.model)
        return
    # Rows from a pipe cannot be read again, so there the fit is saved even after an error.
    keeps = bool(save) and any(map(is_stream, paths))
    start, fit, saved_at = posterior.n, SavedFit(posterior, sources), time.monotonic()
    try:
        with progress(paths) as advance, _terminating_gently():
            for path in paths:
                for frame in _frames(path, fit.posterior.model, reading):
                    ledger.add(path, frame)
                    with blaming([path]):
                        posterior, history = _step(fit.posterior, frame, gain)
                    fit = SavedFit(posterior, ledger.sources)
                    if history:
                        printer.print(history, frame, posterior.model)
                    if not sys.stdout.isatty():  # In a terminal, the rows themselves show the progress.
                        advance(path, len(frame))
                    if keeps and time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                        save_fit(fit, save)
                        saved_at = time.monotonic()
    except BaseException:
        if keeps and fit.posterior.n > start:
            save_fit(fit, save)
            tell(f"Saved the fit to {save}, as it was after {rows_text(fit.posterior.n)}.")
        raise
    save_fit(fit, save)


def _step(posterior: Posterior, frame: pd.DataFrame, gain: bool) -> tuple[Posterior, History | None]:
    # Until a formula has met a usable row, it has no coefficients to print.
    if not posterior.model.names and not (later := posterior.update(frame)).model.names:
        return later, None
    history = posterior.track(frame, gain=gain)
    return history.posterior, history


def _frames(path: str, model: Model, reading: dict[str, Any]) -> Iterator[pd.DataFrame]:
    from bayeslsq.files.tables import follow, read_chunks

    # A covariance matrix covers all the rows at once, so it cannot take them as they come.
    if not is_stream(path) or model.reader.noise.cov is not None:
        return read_chunks(path, model, **reading)
    return follow(path, model, **reading)


@contextmanager
def _terminating_gently() -> Iterator[None]:
    """Let a service manager's SIGTERM unwind the stack, as Ctrl-C does, so that the fit is saved."""
    earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
