"""Save a posterior as JSON, and open it again. `docs/saved-fits.md` defines the format."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from bayeslsq import __version__
from bayeslsq.design.arrays import Basis
from bayeslsq.design.equation import Equation, LogCurve
from bayeslsq.errors import BayesLsqError, FileError, ModelError, UnsupportedError, require_kind
from bayeslsq.files.atomic import write_atomically
from bayeslsq.files.fingerprints import Source
from bayeslsq.files.records import Recipe, model_from_recipe, recipe_from, record_of
from bayeslsq.files.saved_state import State, digest_from, state_of
from bayeslsq.files.schema import ModelRecord, Record, validated
from bayeslsq.files.sources import checked_path
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior

FORMAT = "bayeslsq fit"
VERSION = 2


class BasisRecord(Record):
    """All that is kept of a basis function. Its name is only a reminder, and is never looked up."""

    name: str
    vectorized: bool


class Document(Record):
    """A saved fit, less its checksum."""

    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]
    written_by: str
    model: ModelRecord
    coefficients: list[str]
    state: State
    encoding: Any = None
    basis: BasisRecord | None = None
    sources: tuple[Source, ...] = ()
    log_curve: bool = False


class SavedFit(NamedTuple):
    """A posterior, and the tables that are known to be in it."""

    posterior: Posterior
    sources: Sequence[Source] = ()


def save(post: Posterior, path: str | os.PathLike[str]) -> None:
    """Write a posterior and its model to a JSON file, from which `load` makes them again bit for bit.

    The file is replaced in one step, so a crash leaves the old one whole.

    Parameters
    ----------
    post : Posterior
        For a model pass ``model.prior``, and for a history ``history.posterior``.
    path : str or path
    """
    require_kind(post, Posterior, "save")
    write_fit(SavedFit(post), checked_path(path))


def load(path: str | os.PathLike[str], *, basis: Callable[[Any], Any] | None = None) -> Posterior:
    """Open a posterior that `save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path
    basis : callable, optional
        For a model from `Model.from_basis`, the same function again, because a file holds no code.
    """
    return read_fit(path, basis).posterior


def write_fit(fit: SavedFit, path: str | os.PathLike[str]) -> None:
    """Do what `save` does, and keep the fingerprints too."""
    model = fit.posterior.model
    design = model.reader.design
    document = Document(
        format=FORMAT,
        version=VERSION,
        written_by=f"bayeslsq {__version__}",
        model=record_of(model),
        coefficients=list(model.names),
        state=state_of(fit.posterior),
        encoding=getattr(design, "encoding", None),
        sources=tuple(fit.sources),
        log_curve=isinstance(design, LogCurve),
    )
    if isinstance(design, Basis):
        name = getattr(design.function, "__name__", type(design.function).__name__)
        document.basis = BasisRecord(name, design.vectorized)
    try:
        content = msgspec.to_builtins(document, enc_hook=_plain)
        validated(content["model"], ModelRecord)
        encoded = msgspec.json.encode(content | {"checksum": checksum(content)})
    except (TypeError, ValueError) as error:
        raise UnsupportedError(f"This fit cannot be written as JSON: {error}") from None
    write_atomically(path, msgspec.json.format(encoded, indent=2) + b"\n")


def read_fit(path: str | os.PathLike[str], basis: Callable[[Any], Any] | None = None) -> SavedFit:
    """Do what `load` does, and return the fingerprints too."""
    name = checked_path(path)
    document = _read_document(name)
    if document.basis and not callable(basis):
        raise ModelError(
            f"{name!r} was fitted with the Python function {document.basis.name!r}, and a saved fit holds no "
            "code. Pass the same function again, in Python: load(path, basis=...)."
        )
    if basis is not None and not document.basis:
        raise ModelError(f"{name!r} holds its whole model, and has no basis function. Leave `basis` out.")
    try:
        model = _model(document, basis)
        if list(model.names) != document.coefficients:
            raise FileError("Its coefficients are not those of its model.")
        digest = digest_from(document.state, model)
    except BayesLsqError as error:
        raise _damaged(name, str(error)) from None
    return SavedFit(Posterior(model, digest), document.sources)


def checksum(content: dict[str, Any]) -> str:
    """Return a hash of the values, which a change of indentation or of line endings leaves alone."""
    return hashlib.sha256(json.dumps(content, separators=(",", ":"), allow_nan=False).encode()).hexdigest()


def _read_document(name: str) -> Document:
    try:
        content = msgspec.json.decode(Path(name).read_bytes())
    except OSError as error:
        raise FileError(f"Cannot read the saved fit {name!r}: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise FileError(f"{name!r} is not a saved fit, or is damaged or cut short: {error}.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise FileError(f"{name!r} is JSON, but not a saved fit. Make one with `save`, or with --save.")
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise FileError(
            f"{name!r} is in version {version} of the format, which is newer than version {VERSION}, the "
            f"last that bayeslsq {__version__} reads. Upgrade bayeslsq."
        )
    try:
        if content.pop("checksum", None) != checksum(content):
            raise FileError(
                "Its contents do not match its checksum, so they have changed since it was saved."
            )
        return validated(content, Document)
    except (BayesLsqError, RecursionError) as error:
        raise _damaged(name, str(error)) from None


def _model(document: Document, basis: Any) -> Model:
    record = document.model
    recipe = recipe_from(record)
    design: Any
    if record.equation is not None:
        design = (LogCurve if document.log_curve else Equation)(record.equation, document.coefficients)
    elif record.formula is not None:
        from bayeslsq.design.formula import Formula

        design = Formula(record.formula, recipe.keywords.pop("levels", None), document.encoding)
    elif record.names is not None and document.basis:
        design = Basis(basis, record.names, document.basis.vectorized)
    else:
        return model_from_recipe(recipe)
    return model_from_recipe(Recipe(Model, design, **recipe.keywords))


def _plain(value: Any) -> Any:
    """Let NumPy's strings and numbers pass as names and levels."""
    if not hasattr(value, "item"):
        raise TypeError(f"{value!r} is neither text nor a number.")
    return value.item()


def _damaged(name: str, reason: str) -> FileError:
    return FileError(f"The saved fit {name!r} is damaged. {reason} Restore it from a copy, or fit again.")
