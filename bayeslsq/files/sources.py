"""Where data come from: paths, patterns, standard input and open files."""

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from bayeslsq.errors import DataError, FileError

STDIN = "-"


def expand(paths: Any) -> list[Any]:
    """Return the sources that paths and patterns stand for, each of which must be there once only."""
    is_one = isinstance(paths, str | bytes) or hasattr(paths, "read") or not isinstance(paths, Iterable)
    sources = [source for path in ([paths] if is_one else paths) for source in _matches(path)]
    if not sources:
        raise FileError("There are no files to fit. Give at least one path.")
    seen = set()
    for source in filter(is_file, sources):
        if (real := os.path.realpath(source)) in seen:
            raise FileError(f"{name_of(source)} is named twice, so its rows would count twice. Name it once.")
        seen.add(real)
    return sources


def is_file(source: Any) -> bool:
    """Tell whether a source is a file or a folder, which can be opened again as a pipe cannot."""
    is_path = isinstance(source, str | os.PathLike) and source != STDIN
    return is_path and (os.path.isfile(source) or os.path.isdir(source))


def name_of(source: Any) -> str:
    """Name a source for a message."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if name in (STDIN, "<stdin>", 0):
        return "standard input"
    return os.fsdecode(name) if isinstance(name, str | os.PathLike) else "the data"


def checked_path(path: Any) -> str:
    """Return a path as text, where an open file will not do."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise FileError(f"Expected the path of a file, not a {type(path).__name__}. Give the file's name.")
    return os.fsdecode(path)


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Add to an error about a row the file or partition that holds it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{place}: ", error) from None


def _matches(path: Any) -> list[Any]:
    if hasattr(path, "read"):
        return [path]
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"Expected a path or a glob pattern, not {type(path).__name__}.")
    if path == STDIN or os.path.exists(path):
        return [path]
    if matches := glob.glob(os.path.expanduser(path), recursive=True):
        return sorted(matches, key=_in_counting_order)
    raise FileError(f"No file matches {os.fspath(path)!r}. Check the name and the folder.")


def _in_counting_order(path: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", path))]
