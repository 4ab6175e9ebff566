"""The command `fit`."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import click

import bayeslsq as bl
from bayeslsq.cli import options
from bayeslsq.cli.fingerprints import Ledger
from bayeslsq.cli.models import model_from
from bayeslsq.cli.output import (
    print_description,
    print_json,
    print_table,
    progress,
    rows_text,
    tell,
)
from bayeslsq.cli.paths import check_outputs, expand, is_stream, save_fit
from bayeslsq.cli.tables import blaming, read_whole
from bayeslsq.errors import listing, suggestion
from bayeslsq.files.saved import SavedFit
from bayeslsq.kernels.factor import without_compiler
from bayeslsq.report.text import terminal_table

FAILED_CHECK = 1
#: Data up to this size are read whole, so that outlying rows can be looked for.
_WHOLE_BYTES = 8_000_000


@click.command(
    short_help="Fit a model to data files.",
    epilog=options.examples("""
        bayeslsq fit models/ohm.toml readings.csv --check
        bayeslsq fit "Voltage ~ Current" readings.xlsx --report ohm.html
        bayeslsq fit "V = R*I + b" ohm.csv --prior "R=Normal(4, var=9)" --prior b=flat --noise-sd 0.15
        bayeslsq fit "exponential(x='time', y='count')" decay.csv --derive "-log(2)/b"
        bayeslsq fit "y ~ x" "logs/*.parquet" --by sensor --format csv
        """),
)
@click.argument("statement", metavar="MODEL")
@click.argument("data", nargs=-1)
@click.option("--check", is_flag=True, help="Sample the same model with PyMC, and compare.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="The sampler's seed (0)."
)
@options.save
@click.option("--report", metavar="REPORT.html", help="Write one page with the results, plots and checks.")
@click.option("--by", metavar="COLUMN", multiple=True, help="Fit each group of rows apart. Repeatable.")
@click.option("--scheduler", metavar="ADDRESS", help="Read and fit the files on this Dask cluster.")
@options.description_formats
@options.prob
@options.wording_options
@options.model_options
@options.read_options
@without_compiler()
def fit(
    statement: str,
    data: Sequence[str],
    check: bool,
    seed: int,
    save: str | None,
    report: str | None,
    by: Sequence[str],
    scheduler: str | None,
    form: str,
    prob: float,
    wording: dict[str, Any],
    changes: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Fit MODEL to the rows of DATA, and print the exact posterior.

    MODEL is a TOML file, a formula, an equation with --prior options, or one of the curves exponential,
    power_law, logarithmic and 'polynomial(2)'. DATA is any number of files or patterns, or standard input.
    """
    if by and (
        check or save or report or scheduler or any(wording.values()) or form not in ("text", "json", "csv")
    ):
        raise click.UsageError(
            "--by prints one table, as text, JSON or CSV. It cannot be used with --check, --save, --report, "
            "--scheduler, --derive, --hdi or --concise."
        )
    if check and scheduler:
        raise click.UsageError("--check needs all the rows on this machine. Leave out --scheduler.")
    model, paths = model_from(statement, changes), expand(data)
    check_outputs([statement, *paths], {"--save": save, "--report": report})
    if by:
        table = read_whole(paths, model, reading | {"extra": list(by)})
        _check_units(changes, model.rows(table)[0] if "units" in changes else model, by, False)
        _print_groups(bl.fit_groups(model, table, list(by)), len(by), form, prob)
        return

    ledger, table = Ledger() if save else None, None
    if scheduler is not None:
        posterior = _fit_on_cluster(model, paths, scheduler, reading)
    else:
        whole = check or bool(report) or model.reader.noise.cov is not None
        posterior, table = _fit_here(model, paths, whole, reading, ledger)
    if not save:  # A fit that is saved may be completed by later rows.
        _require_answer(posterior)
    elif scheduler:
        tell(
            "The workers keep no fingerprints, so `update` will not know these files if it meets them again."
        )

    _check_units(changes, posterior.model, wording.get("derived") or (), bool(save))
    description = bl.describe(posterior, table, prob, **wording)
    save_fit(SavedFit(posterior, ledger.sources if ledger else ()), save)
    outcome = None
    if check:
        tell("Sampling with PyMC...")
        outcome = bl.crosscheck(model, table, rng=seed)
    if report:
        source = None if any(map(is_stream, paths)) else paths
        bl.write_report(
            posterior,
            table,
            report,
            check=outcome,
            source=source,
            seed=seed,
            prob=prob,
            derived=wording.get("derived", ()),
        )
    _print_results(description, outcome, form)
    if outcome is not None and not outcome.passed:
        raise click.exceptions.Exit(FAILED_CHECK)


def _fit_here(
    model: bl.Model, paths: list[str], whole: bool, reading: dict[str, Any], ledger: Ledger | None
) -> tuple[bl.Posterior, Any]:
    """Return the posterior, and the rows if they were needed whole or are few."""
    if whole or (not any(map(is_stream, paths)) and sum(map(os.path.getsize, paths)) <= _WHOLE_BYTES):
        table = read_whole(paths, model, reading, ledger)
        with blaming(paths):
            return model.fit(table), table
    only: list[Any] = []  # The rows, so long as they have all come in one piece.
    with progress(paths) as advance:

        def note(path: str, frame: Any) -> None:
            only[:] = [None] if only else [frame]
            advance(path, len(frame))
            if ledger:
                ledger.add(path, frame)

        return bl.fit_files(model, paths, progress=note, **reading), only[0]


def _fit_on_cluster(model: bl.Model, paths: list[str], address: str, reading: dict[str, Any]) -> bl.Posterior:
    from bayeslsq.bridges.dask import fit_files_on_cluster

    with progress(paths) as advance:
        return fit_files_on_cluster(model, paths, address, progress=advance, **reading)


def _check_units(changes: dict[str, Any], model: bl.Model, others: Iterable[str], is_saved: bool) -> None:
    """Refuse a --unit that labels nothing. In a saved fit it may be meant for a later --derive."""
    design = model.reader.design
    labelled = (*model.reader.names, *design.parts, design.response, *model.names, *design.antilogs)
    known = dict.fromkeys((*labelled, "sigma", *others))
    for name in changes.get("units", ()):
        if name not in known:
            message = f"--unit names {name!r}, which is none of {listing(known)}.{suggestion(name, known)}"
            if not is_saved:
                raise bl.ModelError(message)
            tell(f"Warning: {message}")


def _require_answer(posterior: bl.Posterior) -> None:
    if not posterior.n:
        raise bl.DataError("The data have no usable rows. To start a saved fit from the prior, add --save.")
    posterior.mean  # noqa: B018  This raises if a coefficient is left open.


def _print_results(description: Any, outcome: Any, form: str) -> None:
    if outcome is not None and form == "json":
        print_json(description.to_dict() | {"crosscheck": outcome.to_dict()})
        return
    print_description(description, form)
    if outcome is not None and form == "text":
        click.echo(
            f"\nArviZ's summary of PyMC's draws\n{terminal_table(outcome.arviz_summary())}\n\n{outcome}"
        )
    elif outcome is not None:
        tell(f"Verdict: {outcome.verdict}. {outcome.reason}")


def _print_groups(groups: Any, key_count: int, form: str, prob: float) -> None:
    table = groups.summary(prob)
    if groups.dropped:
        tell(f"Skipped {rows_text(groups.dropped)} with a missing value.")
    if form != "json":
        print_table(table, form)
        return
    keys = table.columns[:key_count]
    found: dict[Any, Any] = {}
    for row in table.to_dict("records"):
        key = {name: row.pop(name) for name in keys}
        group = {"key": key, "n": row.pop("n"), "identified": row.pop("identified"), "parameters": {}}
        name = row.pop("parameter")
        found.setdefault(tuple(key.values()), group)["parameters"][name] = row
    print_json({"prob": prob, "dropped": groups.dropped, "groups": list(found.values())})
