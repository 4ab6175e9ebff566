"""Work out the command that was meant, when an equation comes with no --prior."""

import contextlib
import io
import os
import shlex
import subprocess
from typing import Any

import click

from bayeslsq.cli.data import is_stream, paths_from
from bayeslsq.design.expression import Call, Name, descendants, names_in, to_text
from bayeslsq.design.functions import LOG_RATES
from bayeslsq.design.parser import parse_equation
from bayeslsq.errors import DataError, ModelError, listing
from bayeslsq.model import Model
from bayeslsq.priors.coefficients import Flat

#: The key under which the context keeps the arguments as they were typed.
TYPED = "bayeslsq.arguments"


def refuse_with_command(equation: str, columns: dict[str, str]) -> None:
    """Take each name that the data have no column for as a parameter, and give the command to paste."""
    context = click.get_current_context()
    if "statement" not in context.params:  # A --prior of `compare` would apply to its other models too.
        return
    left, right = parse_equation(equation)
    unknown = _not_columns(names_in(left), names_in(right), columns, context.params)
    logarithms = {
        node.arguments[0].name: to_text(node)
        for node in descendants(right)
        if isinstance(node, Call) and node.function in LOG_RATES and isinstance(node.arguments[0], Name)
    }
    if not (keys := [logarithms.get(name, name) for name in unknown]):
        return
    Model(equation, dict.fromkeys(keys, Flat()))  # If no priors would do, say why instead.
    words = ["bayeslsq", *context.meta[TYPED]]
    end = words.index("--") if "--" in words else len(words)
    words[end:end] = [word for key in keys for word in ("--prior", f"{key}=flat")]
    command = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    raise ModelError(
        f"Each parameter of an equation needs a --prior. The data have no column for {listing(unknown)}, so "
        f"those seem to be the parameters. To assume nothing of them, run:\n\n  {command}\n\n"
        f'To say what you know of one, write --prior "{keys[0]}=Normal(0, sd=10)" with your own numbers.'
    )


def _not_columns(
    responses: tuple[str, ...], names: tuple[str, ...], columns: dict[str, str], given: dict[str, Any]
) -> list[str]:
    """Return the names that the reader cannot find in the first file, beside the response."""
    from bayeslsq.files.reading.request import Options
    from bayeslsq.files.reading.stream import opened, pieces_of
    from bayeslsq.files.tables import read_chunks

    path, opening = paths_from(given["data"])[0], None
    if is_stream(path):
        with opened(path) as pipe:
            opening = next(pieces_of(pipe, live=True), b"")
        opening = opening[: opening.rfind(b"\n") + 1]
    options = {name: value for name in Options._fields if (value := given.get(name))}
    model = Model(f"`{columns.get(responses[0], responses[0])}` ~ 1")

    def look_for(*extra: str) -> None:
        source = path if opening is None else io.BytesIO(opening)
        next(read_chunks(source, model, extra=extra, **options))

    look_for()
    unknown = list(names)
    for name in names:
        with contextlib.suppress(DataError):
            look_for(columns.get(name, name))
            unknown.remove(name)
    return unknown
