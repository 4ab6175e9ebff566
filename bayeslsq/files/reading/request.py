"""What is wanted of a file: the model's columns, and the options that settle what the file leaves open."""

import dataclasses
import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bayeslsq.errors import DataError, ModelError, listing, suggestion
from bayeslsq.model import Model

_CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd")}


class AmbiguityError(DataError):
    """A cell can be read in two ways, and the rows so far do not say which."""


class Kind(enum.Enum):
    """What a column may hold. Dates and times count as numbers."""

    NUMBERS = enum.auto()
    LABELS = enum.auto()
    EITHER = enum.auto()


class Wanted(NamedTuple):
    """A column as the model knows it. `heading` is its entry in ``columns=``, or else its name."""

    name: str
    heading: str
    unit: str | None = None
    kind: Kind = Kind.EITHER
    required: bool = True
    #: Whether it is read as numbers only because a live pipe cannot wait to see if it holds labels.
    is_presumed: bool = False


@dataclass(frozen=True)
class Options:
    """The options of `read`."""

    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: Sequence[str] | None = None

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "Options":
        """Check the options as a user gave them."""
        known = [field.name for field in dataclasses.fields(cls)]
        for name, value in given.items():
            if name not in known:
                raise ModelError(
                    f"There is no option {name!r} for reading data, only {listing(known)}."
                    f"{suggestion(name, known)}"
                )
            if value is not None and value not in _CHOICES.get(name, [value]):
                raise ModelError(f"`{name}` must be one of {listing(_CHOICES[name])}, not {value!r}.")
        if (encoding := given.get("encoding")) is not None:
            try:
                "".encode(encoding)
            except (LookupError, TypeError):
                raise ModelError(f"{encoding!r} is not an encoding. Name one such as 'cp1251'.") from None
        if (header := given.get("header")) is not None:
            names = header.split(",") if isinstance(header, str) else header
            given = given | {"header": [str(name).strip() for name in names]}
        return cls(**given)


class Request(NamedTuple):
    """`wanted` is None for all columns. A `live` source is read as it arrives, without waiting for more."""

    wanted: tuple[Wanted, ...] | None
    options: Options
    live: bool = False


def wanted_columns(model: Model, inputs_only: bool, extra: Sequence[str], live: bool) -> tuple[Wanted, ...]:
    """Return the columns to read for a model."""
    if not isinstance(model, Model):
        raise ModelError(f"`model` must be a Model, not {type(model).__name__}. A fit's is `post.model`.")
    reader, design = model.reader, model.reader.design
    required = design.inputs if inputs_only else reader.names
    if design.parts:
        required = (*design.parts, *(name for name in required if name != "x"))
    optional = [name for name in (reader.noise.sd_column, reader.noise.weights) if name and inputs_only]
    extra = [extra] if isinstance(extra, str) else extra
    # A formula's first data say which inputs are categories. One row of a pipe is too little for that.
    undecided = () if live else getattr(design, "undecided", ())

    def kind(name: str) -> Kind:
        if name in (*reader.noise.columns, reader.time):
            return Kind.NUMBERS
        if name in getattr(design, "categories", ()) or name not in required:
            return Kind.LABELS
        return Kind.EITHER if name in undecided else Kind.NUMBERS

    return tuple(
        Wanted(
            name,
            reader.aliases.get(name, name),
            model.units.get(name),
            kind(name),
            name in (*required, *extra),
            live and name in getattr(design, "undecided", ()),
        )
        for name in dict.fromkeys((*required, *optional, *extra))
    )


def option(name: str, value: str) -> str:
    """Spell an option for a message, both for Python and for the command line."""
    typed = value if value.isalnum() else repr(value)
    return f"{name}={value!r} (--{name.replace('_', '-')} {typed})"


def quoted(cell: str) -> str:
    """Quote a cell for a message, cutting a long one short."""
    return repr(cell if len(cell) <= 60 else f"{cell[:57]}...")
