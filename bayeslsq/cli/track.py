"""The command `track`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from bayeslsq.cli import options
from bayeslsq.cli.data import blaming, is_stream, paths_from, read_whole
from bayeslsq.cli.history_rows import HistoryPrinter
from bayeslsq.cli.keeping import keeping
from bayeslsq.cli.models import starting_point
from bayeslsq.cli.output import progress
from bayeslsq.cli.saving import check_outputs, save_fit
from bayeslsq.errors import DataError
from bayeslsq.files.fingerprints import Ledger
from bayeslsq.files.saved import SavedFit
from bayeslsq.files.sources import name_of, naming

if TYPE_CHECKING:
    import pandas as pd

    from bayeslsq import History, Posterior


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
    start, paths = starting_point(statement, changes), paths_from(data)
    check_outputs([statement, *paths], save)
    ledger, printer = Ledger(start.sources, force), HistoryPrinter(form, gain)
    if smooth:
        table = read_whole(paths, start.posterior.model, reading, ledger)
        with blaming(paths):
            printer.print(start.posterior.smooth(table), table, start.posterior.model)
        return
    with keeping(start, save if any(map(is_stream, paths)) else None) as latest, progress(paths) as advance:
        for path in paths:
            for step in _steps(latest.fit.posterior, path, reading, gain):
                ledger.add(path, step.rows)
                latest.fit = SavedFit(step.posterior, ledger.sources)
                if step.history:
                    printer.print(step.history, step.rows, step.posterior.model)
                if not sys.stdout.isatty():  # In a terminal, the rows themselves show the progress.
                    advance(path, len(step.rows))
    save_fit(latest.fit, save)


class _Step(NamedTuple):
    """Some rows, and what they lead to. Until a formula has met a usable row, it has no history."""

    rows: pd.DataFrame
    posterior: Posterior
    history: History | None


def _steps(posterior: Posterior, path: str, reading: dict[str, Any], gain: bool) -> Iterator[_Step]:
    from bayeslsq.files.tables import read_chunks

    # A covariance matrix covers all the rows at once, so it cannot take them as they come.
    live = is_stream(path) and posterior.model.reader.noise.cov is None
    for rows in read_chunks(path, posterior.model, live=live, **reading):
        with naming(name_of(path)):
            for step in _up_to_fault(posterior, rows, gain) if live else [_step(posterior, rows, gain)]:
                posterior = step.posterior
                yield step


def _step(posterior: Posterior, rows: pd.DataFrame, gain: bool) -> _Step:
    if not posterior.model.names and not (later := posterior.update(rows)).model.names:
        return _Step(rows, later, None)
    history = posterior.track(rows, gain=gain)
    return _Step(rows, history.posterior, history)


def _up_to_fault(posterior: Posterior, rows: pd.DataFrame, gain: bool) -> Iterator[_Step]:
    """Yield the rows before a bad one before its error, because a pipe will not send them again."""
    try:
        yield _step(posterior, rows, gain)
    except DataError as error:
        if len(rows) < 2:
            raise
        try:
            for half in (rows.iloc[: len(rows) // 2], rows.iloc[len(rows) // 2 :]):
                for step in _up_to_fault(posterior, half, gain):
                    posterior = step.posterior
                    yield step
        except DataError:
            raise error from None
