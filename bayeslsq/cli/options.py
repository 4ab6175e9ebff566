"""The options that several commands share."""

import functools
import inspect
import io
import os
import sys
import textwrap
from collections.abc import Callable
from typing import Any, TypeAlias

import click

from bayeslsq.cli.spelling import named_expressions, pairs, read_call, read_noise, single, split

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]
#: Makes an option's decorator, given the name under which its value is passed.
Maker: TypeAlias = Callable[[str], Decorator]


def _bundle(argument: str, **options: Maker) -> Decorator:
    """Return a decorator that adds options, and passes on those that were given as one dict."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def bundled(**values: Any) -> Any:
            given = {name: value for name in options if (value := values.pop(name)) not in (None, {}, ())}
            return command(**values, **{argument: given})

        decorated: Any = bundled
        for name, make in reversed(options.items()):
            decorated = make(name)(decorated)
        return decorated

    return decorate


def _option(flag: str, help: str, **settings: Any) -> Maker:
    return lambda name: click.option(flag, name, help=help, **settings)


def _one(flag: str, metavar: str, help: str, read: Callable[[str], Any] = str) -> Maker:
    return _option(flag, help, metavar=metavar, callback=single(read))


def _many(flag: str, metavar: str, help: str, read: Callable[[str], Any] = str) -> Maker:
    return _option(flag, f"{help} Repeatable.", metavar=metavar, callback=pairs(read), multiple=True)


#: Gives a command `changes`: arguments of `Model`.
model_options = _bundle(
    "changes",
    priors=_many("--prior", "NAME=PRIOR", "A prior, such as 'R=Normal(4, sd=3)' or b=flat.", read_call),
    noise_sd=_one(
        "--noise-sd",
        "SD",
        "A number, a column, an expression, or a prior such as 'HalfNormal(0.5)'.",
        read_noise,
    ),
    log_noise_sd=_one("--log-noise-sd", "SD", "For exponential and power_law: sd of log(y).", read_noise),
    response_sd=_one("--response-sd", "SD", "For an equation in log(y): the sd of y.", read_noise),
    weights=_one("--weights", "COLUMN", "Relative precisions: a column, or an expression such as 1/x^2."),
    counts=_one("--counts", "COLUMN", "How many times each row was seen: a column or an expression."),
    dynamics=_one(
        "--dynamics", "RULE", "'Forgetting(0.98)', 'Window(250)' or 'Drift(step_sd=0.01)'.", read_call
    ),
    columns=_many("--column", "NAME=HEADING", "The column that holds a name."),
    units=_many("--unit", "NAME=UNIT", "The label of a column or parameter."),
    levels=_many("--levels", "NAME=A,B,...", "A category's levels, baseline first.", split),
    missing=_option(
        "--missing", "What becomes of a row with an empty cell.", type=click.Choice(["error", "drop"])
    ),
)

#: Gives a command `reading`: options of `read`.
read_options = _bundle(
    "reading",
    decimal=_option(
        "--decimal", "The decimal mark, if the file leaves it open.", type=click.Choice([".", ","])
    ),
    date_order=_option("--date-order", "Likewise for dates.", type=click.Choice(["dmy", "mdy", "ymd"])),
    encoding=_one("--encoding", "NAME", "The text encoding, such as cp1252."),
    sheet=_one("--sheet", "NAME", "The sheet of a workbook, by name or number."),
    header=_one("--header", "A,B,...", "The headings of data that have none."),
    na=_option(
        "--na", "A marker of a missing value, such as OVLD. Repeatable.", metavar="TEXT", multiple=True
    ),
    real=_option(
        "--real",
        "A reading that looks like such a marker, or like a total. Repeatable.",
        metavar="NUMBER",
        multiple=True,
    ),
)

#: Gives a command `wording`: options of `describe`.
wording_options = _bundle(
    "wording",
    derived=_option(
        "--derive",
        "Also state a quantity, such as 1/R or G=1/R. Repeatable.",
        metavar="EXPRESSION",
        multiple=True,
        callback=named_expressions,
    ),
    hdi=_option("--hdi", "Use intervals of highest density, not of equal tails.", is_flag=True),
    concise=_option("--concise", "Write 4.98(43) for 4.98 ± 0.43.", is_flag=True),
)


def examples(commands: str) -> str:
    """Return the end of a command's help. The backspace keeps click from rewrapping it."""
    return "\b\nExamples:\n" + textwrap.indent(inspect.cleandoc(commands), "  ")


def formats(*others: str) -> Decorator:
    """Return a decorator that gives a command `form`: "text", "json" or one of `others`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        choices = click.Choice(["text", "json", *others])

        @click.option("--json", "as_json", is_flag=True, help="Print strict JSON.")
        @click.option(
            "--format", "form", type=choices, metavar="FORMAT", help=f"One of {', '.join(choices.choices)}."
        )
        @functools.wraps(command)
        def chosen(as_json: bool, form: str | None, **values: Any) -> Any:
            if as_json and form not in (None, "json"):
                raise click.UsageError("Give --json or --format, but not both.")
            form = "json" if as_json else form or "text"
            # Windows would write a file or a pipe in a code page that lacks most symbols.
            is_stated = form == "text" and "PYTHONIOENCODING" in os.environ
            if isinstance(sys.stdout, io.TextIOWrapper) and not (sys.stdout.isatty() or is_stated):
                sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
            return command(form=form, **values)

        return chosen

    return decorate


prob = click.option(
    "--prob",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    metavar="P",
    help="The probability that each interval holds (0.95).",
)
save = click.option("--save", metavar="FIT.json", help="Save the fit to this file.")
force = click.option("--force", is_flag=True, help="Count rows again even if the fit already holds them.")
replace = click.option("--replace", is_flag=True, help="Let --save replace a fit whose rows would be lost.")
strict = click.option("--strict", is_flag=True, help="If a check fails, exit with 1 and save nothing.")
new_noise_sd = click.option(
    "--noise-sd", type=float, metavar="SD", help="The sd of a new reading, if not the model's."
)
#: The formats of a description, beyond text and JSON.
description_formats = formats("markdown", "latex", "csv", "html")
