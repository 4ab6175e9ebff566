"""The command `predict`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import bayeslsq as bl
from bayeslsq.cli import options
from bayeslsq.cli.data import blaming, paths_from, read_at, read_whole
from bayeslsq.cli.output import print_json, print_table, tell
from bayeslsq.cli.spelling import pairs, split
from bayeslsq.distributions.marginal import Marginal
from bayeslsq.internals import reader_of
from bayeslsq.report.digits import percent
from bayeslsq.terminal import terminal_safe

if TYPE_CHECKING:
    import pandas as pd


@click.command(
    short_help="Predict the response from a saved fit.",
    epilog=options.examples("""
        bayeslsq predict fit.json --at I=0.7,0.8
        bayeslsq predict fit.json --at water=25 --at site=north,south
        bayeslsq predict fit.json planned.csv --format csv
        """),
)
@click.argument("path", metavar="FIT.json")
@click.argument("data", nargs=-1)
@click.option(
    "--at",
    metavar="NAME=X,X,...",
    multiple=True,
    callback=pairs(split),
    help="The values of an input, instead of DATA. Repeatable.",
)
@options.new_noise_sd
@click.option("--weight", type=float, metavar="W", help="After a fit with weights, that of a new reading.")
@click.option(
    "--x-sd",
    metavar="NAME=SD",
    multiple=True,
    callback=pairs(click.FLOAT),
    help="The sd of an input that is itself uncertain. Repeatable.",
)
@options.formats("csv")
@options.prob
@options.read_options
def predict(
    path: str,
    data: Sequence[str],
    at: dict[str, list[str]],
    noise_sd: float | None,
    weight: float | None,
    x_sd: dict[str, float],
    form: str,
    prob: float,
    reading: dict[str, Any],
) -> None:
    """Predict the curve, and one new reading, at each row of DATA or at the values of --at."""
    import pandas as pd

    if data and at:
        raise click.UsageError("Give DATA or --at, but not both.")
    posterior = bl.load(path)
    model, paths = posterior.model, [] if at else paths_from(data)
    if at:
        new = read_at(at, model, reading.get("date_order"))
    else:
        new = read_whole(paths, model, reading | {"inputs_only": True})
    with blaming(paths):
        prediction = posterior.predict(new, noise_sd=noise_sd, weight=weight, x_sd=x_sd or None)
    summary: Any = prediction.summary(prob)
    marginals = {part: getattr(prediction, part) for part in summary.columns.unique(0)}
    if "observation" not in marginals:
        option = (
            "--weight" if reader_of(model).noise.weights and not reader_of(model).noise.sds else "--noise-sd"
        )
        tell(f"Each reading has its own noise, so only the curve is predicted. For a reading, add {option}.")

    response = reader_of(model).design.response
    unit = model.units.get(response)
    if form == "text":
        title = f"{response}, in {unit}" if unit else response
        click.echo(terminal_safe(f"Predictions of {title}. After ± is the standard uncertainty.\n"))
        stated = [_stated(part, marginal, prob, new.index) for part, marginal in marginals.items()]
        print_table(pd.concat([new, *stated], axis=1), form)
        return
    tables = {part: _exported(summary[part], marginal) for part, marginal in marginals.items()}
    if form == "csv":
        columns = [table.add_prefix(f"{part}_") for part, table in tables.items()]
        print_table(pd.concat([new, *columns], axis=1), form)
    else:
        records = {part: table.to_dict("index") for part, table in {"inputs": new, **tables}.items()}
        rows = [{part: records[part][line] for part in records} for line in new.index]
        print_json({"response": response, "unit": unit, "prob": prob, "predictions": rows})


def _exported(table: pd.DataFrame, marginal: Marginal) -> pd.DataFrame:
    from bayeslsq.report.estimates import uncertainty_and_dof

    uncertainty, dof = uncertainty_and_dof(marginal)
    return table.assign(standard_uncertainty=uncertainty, dof=dof)


def _stated(name: str, marginal: Marginal, prob: float, index: pd.Index) -> pd.DataFrame:
    import pandas as pd

    from bayeslsq.report.estimates import estimates_of

    cells = [(estimate.stated(), estimate.interval()) for estimate in estimates_of(marginal, prob, False)]
    return pd.DataFrame(cells, index, [name, f"{percent(prob)} interval"])
