"""The files that a command reads, and the guards on those that it writes."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import click

from bayeslsq.cli.output import tell
from bayeslsq.errors import FileError
from bayeslsq.files.saved import FORMAT, SavedFit, write_fit
from bayeslsq.report.destination import require_page_path, require_replaceable

STDIN = "-"


def expand(patterns: Sequence[str]) -> list[str]:
    """Return the files that DATA names. With none, that is whatever is piped in."""
    from bayeslsq.files import chunks

    if not patterns and sys.stdin.isatty():
        raise click.UsageError("Name a data file, or pipe the data in.")
    if patterns.count(STDIN) > 1:
        raise click.UsageError("Standard input can be read only once.")
    return chunks.expand(patterns or STDIN)


def is_stream(path: str) -> bool:
    """Whether the data can be read only once, as from standard input or a named pipe."""
    return path == STDIN or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


def check_outputs(inputs: Iterable[str], outputs: dict[str, str | None]) -> None:
    """Refuse, before any work, to write over an input or over a file of another kind."""
    named = {option: path for option, path in outputs.items() if path is not None}
    if len(set(map(os.path.realpath, named.values()))) < len(named):
        raise FileError(f"{' and '.join(named)} name the same file. Give each its own.")
    read = [status for status in map(_status, inputs) if status]
    for option, path in named.items():
        if path in ("", STDIN) or not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise FileError(f"{option} needs the name of a file in a folder that exists, not {path!r}.")
        if (old := _status(path)) and any(os.path.samestat(old, status) for status in read):
            raise FileError(f"{path!r} is an input of this command, so {option} must name another file.")
        try:
            if option == "--report":
                require_page_path(path)
            else:  # This catches `--save *.csv`, in which the first data file becomes the option's value.
                require_replaceable(path, f'"{FORMAT}"'.encode(), "a saved fit")
        except FileError as error:
            raise FileError(f"{option}: {error}") from None


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Keep other commands from writing a saved fit. The system frees the lock of a process that dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{os.path.realpath(path)}.lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        tell(f"Waiting for another command to finish with {path!r}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def save_fit(fit: SavedFit, path: str | None) -> None:
    """Carry out --save, if it was given."""
    if path and not os.path.exists(path):
        write_fit(fit, path)
    elif path:
        with locked(path):  # An update that is under way would otherwise put the old fit back.
            write_fit(fit, path)


def _status(path: str) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.stat(sys.stdin.fileno() if path == STDIN else path)
    return None
