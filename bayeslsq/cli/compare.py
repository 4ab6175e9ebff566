"""The command `compare`."""

import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import click

import bayeslsq as bl
from bayeslsq.cli import options
from bayeslsq.cli.data import is_stream
from bayeslsq.cli.models import is_saved_fit, starting_point
from bayeslsq.cli.output import print_json, print_table, tell
from bayeslsq.terminal import terminal_safe


@click.command(
    short_help="Rank models of the same data.",
    epilog=options.examples("""
        bayeslsq compare "y ~ x" exponential power_law growth.csv
        bayeslsq compare line.toml curved.toml readings.csv --json
        """),
)
@click.argument("statements", metavar="MODEL MODEL...", nargs=-1, required=True)
@click.argument("data")
@options.formats("csv")
@options.model_options
@options.read_options
def compare(
    statements: Sequence[str], data: str, form: str, changes: dict[str, Any], reading: dict[str, Any]
) -> None:
    """Rank models by their evidence and by exact leave-one-out, best first.

    Each MODEL is as for `fit`, or is a saved fit of DATA. A model's options apply to them all.
    """
    if len(set(statements)) < max(len(statements), 2):
        raise click.UsageError("Name two or more different models, and then one data file.")
    starts = {text: starting_point(text, changes) for text in statements}
    sources = _sources(data)
    tables = {text: bl.read(next(sources), start.model, **reading) for text, start in starts.items()}
    result = bl.compare(
        {text: start if is_saved_fit(text) else start.model for text, start in starts.items()}, tables
    )
    if form == "text":
        click.echo(terminal_safe(result))
    elif form == "json":
        print_json(result.to_dict())
    else:
        print_table(result.table.rename_axis("model").reset_index(), form)
        if result.note:
            tell(result.note)


def _sources(path: str) -> Iterator[Any]:
    """Yield the data again and again, although a pipe can be read only once."""
    if not is_stream(path):
        return itertools.repeat(path)
    with click.open_file(path, "rb") as pipe:
        return map(io.BytesIO, itertools.repeat(pipe.read()))
