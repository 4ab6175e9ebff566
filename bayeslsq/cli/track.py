"""The command `track`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click
import msgspec
import numpy as np

import bayeslsq as bl
from bayeslsq.cli import options
from bayeslsq.cli.data import blaming, is_stream, new_rows, paths_from, read_tables
from bayeslsq.cli.models import is_saved_fit, starting_point
from bayeslsq.cli.options import Given
from bayeslsq.cli.output import print_table, progress, stop_if_failed, tell, tell_skipped, warn_of_outliers
from bayeslsq.cli.saving import Checkpoints, check_outputs, locked, require_no_loss
from bayeslsq.files.paths import name_of, snapshot
from bayeslsq.history import History, Path
from bayeslsq.labels import pd
from bayeslsq.model import Model
from bayeslsq.terminal import one_line

if TYPE_CHECKING:
    from bayeslsq.files.ingestion import Ingestion


_WIDTH = 12
_SCORES_IN_TEXT = ("innovation", "innovation_sd")
_SCORES = (*_SCORES_IN_TEXT, "forecast", "log_score")


@click.command(
    short_help="Print the estimate after every row, from files or a live pipe.",
    epilog=options.examples("""
        bayeslsq track models/ohm.toml readings.csv
        logger | bayeslsq track "V ~ I" --dynamics "Forgetting(0.98)" --json
        logger | bayeslsq track fit.json --save fit.json
        """),
)
@click.argument("statement", metavar="MODEL")
@click.argument("data", nargs=-1)
@click.option("--gain", is_flag=True, help="Also print the gain of each step.")
@click.option("--smooth", is_flag=True, help="Under Drift, estimate each row from all rows, later ones too.")
@options.save
@options.replace
@options.strict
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
    replace: bool,
    strict: bool,
    force: bool,
    form: str,
    changes: Given,
    reading: Given,
) -> None:
    """Absorb the rows of DATA one at a time, and print the estimate after each.

    MODEL is as for `fit`, or is a saved fit from which to go on. From a pipe, each estimate is printed as
    its row arrives, and --save keeps the rows so far however the stream ends. JSON has one object a line.
    """
    from bayeslsq.files.ingestion import Ingestion

    if smooth and (gain or save or strict):
        raise click.UsageError("--smooth cannot be used with --gain, --save or --strict.")
    start, paths = starting_point(statement, changes), paths_from(data)
    printer, is_live = HistoryPrinter(form, gain), any(map(is_stream, paths))
    if smooth:
        table = new_rows(start, read_tables(paths, start.model, Ingestion(start, reading).options), force)
        with blaming(paths):
            printer.print(start.smooth(table), table, start.model)
        return
    in_place = is_saved_fit(statement) and save and os.path.realpath(save) == os.path.realpath(statement)
    check_outputs(paths if in_place else [statement, *paths], save)
    must_keep = None if in_place or replace else save
    with locked(save, for_stream=is_live) if save else nullcontext():
        if in_place:  # Another command may have written it while this one waited.
            start = bl.load(statement)
        if must_keep:
            require_no_loss(must_keep, start, any_rows=is_live)
        ingestion = Ingestion(start, reading, force)
        checkpoints = Checkpoints(ingestion, save)
        with checkpoints.running() if is_live else nullcontext():
            _follow(ingestion, paths, printer, strict, save)
        tell_skipped(ingestion)
        if strict:
            checks = bl.describe(ingestion.posterior).checks
            for check in (check for check in checks if not check.passed):
                tell(f"Warning: {check.message}")
            stop_if_failed(checks, save)
        if must_keep and not is_live:
            require_no_loss(must_keep, ingestion.posterior, any_rows=True)
        checkpoints.save()


def _follow(
    ingestion: Ingestion, paths: list[str], printer: HistoryPrinter, strict: bool, save: str | None
) -> None:
    """Absorb each source, and print the estimates as soon as their rows are in the fit."""
    from bayeslsq.files.ingestion import needs_one_table
    from bayeslsq.files.live import LivePipe

    history: bl.History | None = None

    def absorb(before: bl.Posterior, frame: pd.DataFrame) -> bl.Posterior:
        nonlocal history
        # Until a formula has met a usable row, it has no history.
        if not before.model.names and not (after := before.update(frame)).model.names:
            return after
        history = before.track(frame, gain=printer.gain)
        if (failure := warn_of_outliers(before, history.posterior, frame, name_of(path), history)) and strict:
            stop_if_failed([failure], save)
        return history.posterior

    ingestion.absorb = absorb
    with progress(paths) as advance:
        for path in paths:
            if is_stream(path) and not needs_one_table(ingestion.posterior.model):
                frames = LivePipe(ingestion, path).take()
            else:
                frames = (frame for _, frame in ingestion.take_log(snapshot(path)))
            for frame in frames:
                if history:
                    printer.print(history, frame, ingestion.posterior.model)
                if not sys.stdout.isatty():  # In a terminal, the rows themselves show the progress.
                    advance(path, len(frame))


class HistoryPrinter:
    """Prints one line for each row, as text, CSV or JSON, and the headings once."""

    def __init__(self, form: str, gain: bool) -> None:
        self._form, self.gain, self._started = form, gain, False

    def print(self, path: Path, frame: pd.DataFrame, model: Model) -> None:
        """Print the estimates that go with the rows of `frame`."""
        if not len(path):
            return
        labels = {"line": frame.index.tolist()}
        if time := model.dynamics.time:
            times = frame[time]
            labels["time"] = (times.astype(str) if times.dtype.kind in "mM" else times).tolist()
        estimates = {"mean": path.mean.to_numpy(), "sd": path.sd.to_numpy()}
        scores = {}
        if isinstance(path, History):
            if self.gain:
                estimates["gain"] = path.gain.to_numpy()
            kinds = _SCORES_IN_TEXT if self._form == "text" else _SCORES
            scores = {kind: getattr(path, kind).to_numpy() for kind in kinds}
        if self._form == "json":
            _print_json(labels, model.names, estimates, scores)
            return
        headings = [
            name if kind == "mean" else f"{kind}({name})" for name in model.names for kind in estimates
        ]
        numbers = np.stack(list(estimates.values()), axis=2).reshape(len(path), -1)
        printer = self._print_text if self._form == "text" else self._print_csv
        printer(labels, [*headings, *scores], np.column_stack([numbers, *scores.values()]))
        self._started = True

    def _print_csv(self, labels: dict[str, Any], headings: list[str], numbers: Any) -> None:
        table = pd.concat([pd.DataFrame(labels), pd.DataFrame(numbers, columns=headings)], axis=1)
        print_table(table, "csv", header=not self._started)

    def _print_text(self, labels: dict[str, Any], headings: list[str], numbers: Any) -> None:
        headings = [one_line(heading) for heading in headings]
        widths = [max(_WIDTH, len(heading)) for heading in headings]
        start = "%6s %19s" if "time" in labels else "%6s"
        if not self._started:
            click.echo((start + "".join(f" %{width}s" for width in widths)) % (*labels, *headings))
        layout = start + "".join(f" %{width}.6g" for width in widths)
        click.echo("\n".join(layout % row for row in zip(*labels.values(), *numbers.T.tolist(), strict=True)))


def _print_json(
    labels: dict[str, Any], names: tuple[str, ...], estimates: dict[str, Any], scores: dict[str, Any]
) -> None:
    def records(columns: dict[str, Any]) -> list[dict[str, Any]]:
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    parameters = {
        name: records({kind: values[:, position].tolist() for kind, values in estimates.items()})
        for position, name in enumerate(names)
    }
    lines = labels | {"parameters": records(parameters)}
    lines |= {kind: row.tolist() for kind, row in scores.items()}
    # msgspec writes null for a number that is not finite.
    click.echo(msgspec.json.Encoder().encode_lines(records(lines)), nl=False)
