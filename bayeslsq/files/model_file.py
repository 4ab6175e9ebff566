"""Models stated in TOML files. Nothing in them is run as code."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager

from bayeslsq.errors import FileError, ModelError, UnsupportedError
from bayeslsq.files.paths import checked_path
from bayeslsq.files.records import Recipe, model_from_recipe, recipe_from
from bayeslsq.files.schema import MOVE_UP, ModelRecord, validated
from bayeslsq.model import Model

#: The most bytes that a model file may have: room for a covariance matrix of 200 rows, written in full.
LARGEST_FILE = 1_000_000
# The time and memory that tomllib takes grow as the square of a key's length.
_DEEP_KEY = re.compile(rb"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){20}""")


def read_model(path: str | os.PathLike[str]) -> Model:
    """Return the model that a TOML file states."""
    recipe = read_recipe(path)
    with _blaming(path):
        return model_from_recipe(recipe)


def read_recipe(path: str | os.PathLike[str]) -> Recipe:
    """Return the call that makes a file's model, for a caller that has keywords to add."""
    name = checked_path(path)
    try:
        with open(path, "rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise FileError(f"Cannot read the model file {name!r}: {error.strerror}.") from None
    if len(content) > LARGEST_FILE:
        raise FileError(
            f"The model file {name!r} is over the limit of {LARGEST_FILE:,} bytes. State so large a model "
            "in Python."
        )
    if _DEEP_KEY.search(content):
        raise FileError(f"The model file {name!r} has a dotted key over 20 parts deep. No key needs over 3.")
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise FileError(f"The model file {name!r} is not TOML in UTF-8: {error}.") from None
    with _blaming(path):
        record = validated(table, ModelRecord)
        # Under [units], a stray `weights = "w"` is valid, and would be taken for a label without a word.
        stated = str([record.equation, record.formula, record.names, record.x, record.y, record.noise_sd])
        for key in record.units.keys() & ModelRecord.__struct_fields__:
            if key not in (*re.findall(r"\w+", stated), "x", "y", record.weights, record.counts):
                raise ModelError(f"{key!r} is among the units, but is not in the model.{MOVE_UP}")
        return recipe_from(record)


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (ModelError, UnsupportedError) as error:
        # A model file's keys are spelt as Python's arguments are, so that wording suits everywhere.
        raise type(error)(f"{os.fspath(path)}: {error}") from None
