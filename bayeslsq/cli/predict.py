"""The commands `predict` and `invert`, which read a saved fit forwards and backwards."""

import csv
import io
from collections.abc import Sequence
from typing import Any

import click

import bayeslsq as bl
from bayeslsq.cli import options
from bayeslsq.cli.output import print_json, print_table, tell
from bayeslsq.cli.paths import expand
from bayeslsq.cli.spelling import pairs, read_call, single, split
from bayeslsq.cli.tables import read_whole
from bayeslsq.errors import listing
from bayeslsq.inference.marginals import Marginal
from bayeslsq.report.digits import percent
from bayeslsq.report.text import terminal_safe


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
    callback=pairs(lambda text: split(text, ",")),
    help="The values of an input, instead of DATA. Repeatable.",
)
@click.option("--noise-sd", type=float, metavar="SD", help="The sd of a new reading, if not the model's.")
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
    if at:
        spelling: Any = reading | {"decimal": ".", "encoding": "utf-8", "sheet": None, "header": None}
        new = bl.read(_as_file(at), posterior.model, inputs_only=True, **spelling)
        if len(new.columns) < len(at):
            raise bl.DataError(f"Of the names given with --at, the model reads only {listing(new.columns)}.")
    else:
        new = read_whole(expand(data), posterior.model, reading | {"inputs_only": True})
    prediction = posterior.predict(new, noise_sd=noise_sd, x_sd=x_sd or None)
    summary: Any = prediction.summary(prob)
    parts = {part: _exported(summary[part], getattr(prediction, part)) for part in summary.columns.unique(0)}
    response = posterior.model.reader.design.response
    unit = posterior.model.units.get(response)
    if "observation" not in parts:
        tell("Each reading has its own noise, so only the curve is predicted. For a reading, add --noise-sd.")
    if form == "json":
        records = {name: table.to_dict("index").values() for name, table in {"inputs": new, **parts}.items()}
        rows = [dict(zip(records, row, strict=True)) for row in zip(*records.values(), strict=True)]
        print_json({"response": response, "unit": unit, "prob": prob, "predictions": rows})
    elif form == "csv":
        print_table(
            pd.concat([new, *(table.add_prefix(f"{name}_") for name, table in parts.items())], axis=1), form
        )
    else:
        title = f"{response}, in {unit}" if unit else response
        click.echo(terminal_safe(f"Predictions of {title}. After ± is the standard uncertainty.\n"))
        stated = [_stated(name, getattr(prediction, name), prob, new.index) for name in parts]
        print_table(pd.concat([new, *stated], axis=1), form)


def _exported(table: Any, marginal: Marginal) -> Any:
    from bayeslsq.report.estimates import uncertainty_and_dof

    uncertainty, dof = uncertainty_and_dof(marginal)
    return table.assign(standard_uncertainty=uncertainty, dof=dof)


def _stated(name: str, marginal: Marginal, prob: float, index: Any) -> Any:
    import pandas as pd

    from bayeslsq.report.estimates import estimates_of

    cells = [(estimate.stated(), estimate.interval()) for estimate in estimates_of(marginal, prob, False)]
    return pd.DataFrame(cells, index, [name, f"{percent(prob)} interval"])


def _as_file(at: dict[str, list[str]]) -> io.BytesIO:
    """Write --at as CSV, so that names, units, dates and categories are read as they are in a file."""
    length = max(map(len, at.values()))
    if any(len(values) not in (1, length) or not all(values) for values in at.values()):
        raise click.UsageError("Each --at needs one value, or as many as the others have.")
    text = io.StringIO()
    columns = (values * (length // len(values)) for values in at.values())
    csv.writer(text).writerows([at, *zip(*columns, strict=True)])
    file = io.BytesIO(text.getvalue().encode(errors="replace"))
    file.name = "--at"
    return file


def _number_or_label(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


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
@click.option("--noise-sd", type=float, metavar="SD", help="The sd of a new reading, if not the model's.")
@click.option(
    "--at",
    metavar="NAME=X",
    multiple=True,
    callback=pairs(_number_or_label),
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
@options.formats()
@options.prob
def invert(path: str, readings: Sequence[float], at: dict[str, Any], form: str, **choices: Any) -> None:
    """Find the input that gave a new reading Y. Several values are repeated readings of one unknown."""
    result = bl.invert(bl.load(path), list(readings), at=at or None, **choices)
    if form == "json":
        print_json(result.to_dict())
    else:
        click.echo(terminal_safe(result))
