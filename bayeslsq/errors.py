"""The errors that bayeslsq raises. Each message gives the cause and the remedy."""

import importlib
import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple

_MOST_NAMES_SHOWN = 12
_HINTS = {
    "Model": " A fit's is post.model.",
    "Posterior": " Get one from model.fit(data).",
    "History": " Get one from model.prior.track(data).",
}


class Remedy(NamedTuple):
    """A part of a message that is worded in one way for Python, and in another for the command line."""

    python: str
    command_line: str

    def __str__(self) -> str:
        return self.python


def option(name: str, value: object = None) -> Remedy:
    """Name a keyword argument that is also an option: ``missing='drop'``, or ``--missing drop``."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return Remedy(f"`{name}`", flag)
    if value is True:
        return Remedy(f"{name}=True", flag)
    typed = shlex.quote(str(value))
    return Remedy(f"{name}={value!r}", f"{flag}{'=' if typed.startswith('-') else ' '}{typed}")


class Line(int):
    """The number of the line that an error refuses, as a part of its message."""


class BayesLsqError(ValueError):
    """Base class of every error that bad input causes.

    Its arguments are the parts of its message, in order: text, a `Remedy`, or another error.
    """

    def __str__(self) -> str:
        return "".join(map(str, self.args))

    @property
    def command_line(self) -> str:
        """The message for a user of the command line, with options in place of Python's arguments."""
        return "".join(getattr(part, "command_line", str(part)) for part in self.args)

    @property
    def parts(self) -> list[object]:
        """The parts of the message, with those of an inner error in its place."""
        return [
            inner
            for part in self.args
            for inner in (part.parts if isinstance(part, BayesLsqError) else [part])
        ]

    @property
    def line(self) -> int | None:
        """The line of the data that is refused, if a part of the message is a `Line`."""
        return next((part for part in self.parts if isinstance(part, Line)), None)


class ModelError(BayesLsqError):
    """The model, a prior or an option is not valid."""


class DataError(BayesLsqError):
    """The data do not suit the model."""


class UnsupportedError(BayesLsqError):
    """The operation has no meaning for this kind of model."""


class ImproperError(BayesLsqError):
    """The result needs a distribution that integrates to one, and this one does not."""


class IntegrationError(BayesLsqError):
    """A numerical integral cannot be brought within its limit of error."""


class NotIdentifiedError(BayesLsqError):
    """The data and the prior do not determine what was asked for.

    Attributes
    ----------
    parameters : tuple of str
        The parameters that are left open.
    """

    def __init__(self, parameters: Iterable[str]) -> None:
        self.parameters = tuple(parameters)
        super().__init__(
            f"The data and priors do not determine {listing(self.parameters)}: there are too few rows, "
            "or a column is zero or a combination of others. Add rows in which the inputs vary, remove "
            "a redundant term, or give a Normal prior of realistic width."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parameters,)


class FileError(BayesLsqError):
    """A file cannot be read or written."""


class MissingExtraError(BayesLsqError, ImportError):
    """A feature needs an optional package that is not installed."""


def import_extra(module: str, extra: str) -> Any:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the optional package {error.name!r}. Install it from your copy of bayeslsq with: "
            f'pip install ".[{extra}]"'
        ) from error


def require_kind(value: object, kind: type, function: str) -> None:
    """Refuse a first argument of the wrong kind, such as a model in place of its posterior."""
    if not isinstance(value, kind):
        raise BayesLsqError(
            f"{function} takes a {kind.__name__} first, not a {type(value).__name__}."
            + _HINTS.get(kind.__name__, "")
        )


def listing(names: Iterable[object]) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    extra = len(quoted) - _MOST_NAMES_SHOWN
    return ", ".join(quoted[:_MOST_NAMES_SHOWN]) + (f" and {extra} more" if extra > 0 else "")


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" if a known name is close to `name`, and else nothing."""
    spellings = {str(candidate).casefold(): candidate for candidate in known}
    close = get_close_matches(str(name).casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""
