"""The command `invert`."""

from collections.abc import Sequence
from typing import Any

import click

import bayeslsq as bl
from bayeslsq.cli import options
from bayeslsq.cli.data import read_at
from bayeslsq.cli.output import print_json
from bayeslsq.cli.spelling import pairs, read_call, single
from bayeslsq.terminal import terminal_safe


# Unknown options are let through so that a negative reading is not taken for one.
@click.command(
    short_help="Find the x that gave a reading.",
    context_settings={"ignore_unknown_options": True},
    epilog=options.examples("""
        bayeslsq invert fit.json 2.5
        bayeslsq invert fit.json 2.48 2.53 2.51 --json
        """),
)
@click.argument("path", metavar="FIT.json")
@click.argument("readings", metavar="Y...", type=float, nargs=-1, required=True)
@click.option(
    "--mean-response", is_flag=True, help="Take Y as the exact value of the curve, not as a reading."
)
@options.new_noise_sd
@click.option("--weight", type=float, metavar="W", help="After a fit with weights, that of the readings.")
@click.option(
    "--at",
    metavar="NAME=X",
    multiple=True,
    callback=pairs(lambda text: [text]),
    help="The value of another input. Repeatable.",
)
@click.option(
    "--bounds", type=(float, float), metavar="LOW HIGH", help="The range to search, if the curve turns."
)
@click.option(
    "--prior",
    metavar="PRIOR",
    callback=single(read_call),
    help="A prior on x: 'Normal(0.5, sd=0.2)', or LOW,HIGH for a uniform one.",
)
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="For a date in --at that leaves it open."
)
@options.formats()
@options.prob
def invert(
    path: str,
    readings: Sequence[float],
    at: dict[str, list[str]],
    date_order: str | None,
    form: str,
    **choices: Any,
) -> None:
    """Find the input that gave a new reading Y. Several values are repeated readings of one unknown."""
    posterior = bl.load(path)
    fixed = read_at(at, posterior.model, date_order, partial=True) if at else {}
    result = bl.invert(posterior, list(readings), at={name: fixed[name] for name in fixed}, **choices)
    if form == "json":
        print_json(result.to_dict())
    else:
        click.echo(terminal_safe(result))
