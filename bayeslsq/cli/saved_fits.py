"""The commands `update`, `merge` and `show`, which work on saved fits."""

import os
from collections.abc import Sequence
from typing import Any

import click

import bayeslsq as bl
from bayeslsq.cli import options
from bayeslsq.cli.data import paths_from
from bayeslsq.cli.output import print_description, progress, rows_text, tell
from bayeslsq.cli.saving import check_outputs, locked, save_fit
from bayeslsq.files.fingerprints import Ledger
from bayeslsq.files.saved import SavedFit, read_fit, write_fit
from bayeslsq.kernels.factor import without_compiler


@click.command(
    short_help="Add rows to a saved fit, in place.",
    epilog=options.examples("""
        bayeslsq update fit.json tuesday.csv
        bayeslsq update fit.json "incoming/*.csv" --json
        """),
)
@click.argument("path", metavar="FIT.json")
@click.argument("data", nargs=-1)
@options.force
@options.description_formats
@options.prob
@options.wording_options
@options.read_options
@without_compiler()
def update(
    path: str,
    data: Sequence[str],
    force: bool,
    form: str,
    prob: float,
    wording: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Add the rows of DATA to a saved fit, and print the result.

    It is safe in a scheduled job. Two updates at once take turns, rows that are already in the fit are
    refused, and after any error the file is as it was.
    """
    from bayeslsq.files.chunks import absorb
    from bayeslsq.files.tables import read_each

    if not os.path.isfile(path):
        raise bl.FileError(f"There is no saved fit {path!r}. Start one with `bayeslsq fit ... --save`.")
    paths = paths_from(data)
    with locked(path), progress(paths) as advance:
        before, sources = read_fit(path)
        ledger = Ledger(sources, force)
        chunks = read_each(paths, before.model, reading)
        posterior = absorb(before, chunks, ledger, lambda source, frame: advance(source, len(frame)))
        description = bl.describe(posterior, prob=prob, **wording)  # A bad option must fail before the write.
        write_fit(SavedFit(posterior, ledger.sources), path)
    tell(f"Added {rows_text(posterior.n - before.n)} to {path}.")
    print_description(description, form)


@click.command(
    short_help="Combine saved fits of separate data.",
    epilog=options.examples("""
        bayeslsq merge north.json south.json --save both.json
        bayeslsq merge "parts/*.json" --json
        """),
)
@click.argument("fits", metavar="FIT.json...", nargs=-1, required=True)
@options.save
@options.force
@options.description_formats
@options.prob
@options.wording_options
def merge(
    fits: Sequence[str], save: str | None, force: bool, form: str, prob: float, wording: dict[str, Any]
) -> None:
    """Combine saved fits of one model and of separate rows. The prior counts once."""
    paths = paths_from(fits)
    check_outputs(paths, save)
    parts = [read_fit(path) for path in paths]
    posterior = bl.merge(*(part.posterior for part in parts))
    ledger = Ledger(force=force)
    for path, part in zip(paths, parts, strict=True):
        ledger.include(path, part.sources)
    description = bl.describe(posterior, prob=prob, **wording)
    save_fit(SavedFit(posterior, ledger.sources), save)
    print_description(description, form)


@click.command(
    short_help="Print a saved fit.",
    epilog=options.examples("""
        bayeslsq show fit.json --derive 1/R
        bayeslsq show fit.json --format latex --concise
        """),
)
@click.argument("path", metavar="FIT.json")
@options.description_formats
@options.prob
@options.wording_options
def show(path: str, form: str, prob: float, wording: dict[str, Any]) -> None:
    """Print the results of a saved fit."""
    print_description(bl.describe(bl.load(path), prob=prob, **wording), form)
