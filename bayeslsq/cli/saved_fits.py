"""The commands `update`, `merge`, `show` and `effects`, which work on saved fits."""

import os
from collections.abc import Sequence
from typing import Any

import click

import bayeslsq as bl
from bayeslsq.cli import options
from bayeslsq.cli.data import paths_from
from bayeslsq.cli.options import Given
from bayeslsq.cli.output import (
    print_description,
    print_json,
    print_table,
    progress,
    rows_text,
    stop_if_failed,
    tell,
    tell_skipped,
    warn_of_outliers,
)
from bayeslsq.cli.saving import check_outputs, locked, save_fit
from bayeslsq.files.atomic import require_writable
from bayeslsq.files.paths import name_of, snapshot
from bayeslsq.kernels.factor import without_compiler


@click.command(
    short_help="Add rows to a saved fit, in place.",
    epilog=options.examples("""
        bayeslsq update fit.json log.csv --strict
        bayeslsq update fit.json "incoming/*.csv" --json
        """),
)
@click.argument("path", metavar="FIT.json")
@click.argument("data", nargs=-1)
@options.strict
@options.force
@options.description_options
@options.read_options
@without_compiler()
def update(
    path: str, data: Sequence[str], strict: bool, force: bool, form: str, wording: Given, reading: Given
) -> None:
    """Add the rows of DATA to a saved fit, and print the result.

    It is safe in a scheduled job. Rows that the fit already holds are skipped, so a log that keeps growing
    can be given again and again. Two updates at once take turns, and after any error the file is as it was.
    """
    from bayeslsq.files.ingestion import Ingestion

    if not os.path.isfile(path):
        raise bl.FileError(f"There is no saved fit {path!r}. Start one with `bayeslsq fit ... --save`.")
    paths = paths_from(data)
    require_writable(path)
    with locked(path), progress(paths) as advance:
        start, outliers = bl.load(path), list[Any]()

        def absorb(before: bl.Posterior, frame: Any) -> bl.Posterior:
            after = before.update(frame)
            if failure := warn_of_outliers(before, after, frame, name_of(source)):
                outliers.append(failure)
            return after

        ingestion = Ingestion(start, reading, force, absorb)
        for source in paths:
            for _, frame in ingestion.take_log(snapshot(source)):
                advance(source, len(frame))
        posterior = ingestion.posterior
        description = bl.describe(posterior, **wording)  # A bad option must fail before the write.
        _put_first(outliers, description)
        is_refused = strict and not all(check.passed for check in description.checks)
        if not is_refused:
            bl.save(posterior, path)
    if not is_refused:
        tell(f"Added {rows_text(posterior.n - start.n)} to {path}.")
    tell_skipped(ingestion)
    print_description(description, form)
    stop_if_failed(description.checks if strict else (), path)


def _put_first(outliers: list[Any], description: Any) -> None:
    """Put the readings that were far from their forecast before all else, and let them take the blame."""
    if outliers:
        explained = [check.message for check in description.checks if check.name == "error bars"]
        others = [warning for warning in description.warnings if warning not in explained]
        description.checks[:0] = outliers
        description.warnings = [check.message for check in outliers] + others


@click.command(
    short_help="Combine saved fits of separate data.",
    epilog=options.examples("""
        bayeslsq merge north.json south.json --save both.json
        bayeslsq merge "parts/*.json" --json
        """),
)
@click.argument("fits", metavar="FIT.json...", nargs=-1, required=True)
@options.save
@options.replace
@options.force
@options.description_options
def merge(
    fits: Sequence[str], save: str | None, replace: bool, force: bool, form: str, wording: Given
) -> None:
    """Combine saved fits of one model and of separate rows. The prior counts once."""
    paths = paths_from(fits)
    check_outputs(paths, save)
    posterior = bl.merge(*map(bl.load, paths), force=force)
    description = bl.describe(posterior, **wording)
    save_fit(posterior, save, replace)
    print_description(description, form)


@click.command(
    short_help="Print a saved fit.",
    epilog=options.examples("""
        bayeslsq show fit.json --derive 1/R
        bayeslsq show fit.json --format latex --concise
        """),
)
@click.argument("path", metavar="FIT.json")
@options.description_options
def show(path: str, form: str, wording: Given) -> None:
    """Print the results of a saved fit."""
    print_description(bl.describe(bl.load(path), **wording), form)


@click.command(
    short_help="Print the group effects of a saved fit.",
    epilog=options.examples("""
        bayeslsq effects fit.json
        bayeslsq effects fit.json school --format csv
        """),
)
@click.argument("path", metavar="FIT.json")
@click.argument("factor", required=False)
@options.formats("csv")
@options.prob
def effects(path: str, factor: str | None, form: str, prob: float) -> None:
    """Print how far each level of a grouping FACTOR lies from the population. A lone one needs no naming."""
    table = bl.load(path).group_effects(factor, prob)
    factor, table = table.index.names[0], table.rename_axis(["level", "term"]).reset_index()
    if form == "json":
        print_json({"factor": factor, "prob": prob, "effects": table.to_dict("records")})
    else:
        print_table(table, form)
