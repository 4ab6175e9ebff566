"""The command `track`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from bayeslsq.cli import options
from bayeslsq.cli.fingerprints import Ledger
from bayeslsq.cli.history_rows import HistoryPrinter
from bayeslsq.cli.keeping import keeping
from bayeslsq.cli.models import starting_point
from bayeslsq.cli.output import progress
from bayeslsq.cli.paths import check_outputs, expand, is_stream, save_fit
from bayeslsq.cli.tables import blaming, read_whole
from bayeslsq.errors import DataError
from bayeslsq.files.saved import SavedFit

if TYPE_CHECKING:
    import pandas as pd

    from bayeslsq import History, Model, Posterior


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
    kept_at = save if any(map(is_stream, paths)) else None
    with keeping(SavedFit(posterior, sources), kept_at) as latest, progress(paths) as advance:
        for path in paths:
            for frame in _frames(path, latest.fit.posterior.model, reading):
                for part, posterior, history in _steps(latest.fit.posterior, frame, gain, path):
                    ledger.add(path, part)
                    latest.fit = SavedFit(posterior, ledger.sources)
                    if history:
                        printer.print(history, part, posterior.model)
                if not sys.stdout.isatty():  # In a terminal, the rows themselves show the progress.
                    advance(path, len(frame))
    save_fit(latest.fit, save)


def _steps(
    posterior: Posterior, frame: pd.DataFrame, gain: bool, path: str
) -> Iterator[tuple[pd.DataFrame, Posterior, History | None]]:
    """Yield the rows with what they lead to. From a pipe, those before a bad row come before its error."""
    try:
        with blaming([path]):
            # Until a formula has met a usable row, it has no coefficients to print.
            if not posterior.model.names and not (later := posterior.update(frame)).model.names:
                history = None
            else:
                history = posterior.track(frame, gain=gain)
                later = history.posterior
    except DataError as error:
        if len(frame) < 2 or not is_stream(path) or posterior.model.reader.noise.cov is not None:
            raise
        try:
            for half in (frame.iloc[: len(frame) // 2], frame.iloc[len(frame) // 2 :]):
                for step in _steps(posterior, half, gain, path):
                    posterior = step[1]
                    yield step
        except DataError:
            raise error from None
    else:
        yield frame, later, history


def _frames(path: str, model: Model, reading: dict[str, Any]) -> Iterator[pd.DataFrame]:
    from bayeslsq.files.tables import follow, read_chunks

    # A covariance matrix covers all the rows at once, so it cannot take them as they come.
    if not is_stream(path) or model.reader.noise.cov is not None:
        return read_chunks(path, model, **reading)
    return follow(path, model, **reading)
