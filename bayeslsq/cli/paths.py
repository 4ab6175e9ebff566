"""The files that a command reads, and the guards on those that it writes."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import click

from bayeslsq.cli.output import tell
from bayeslsq.errors import FileError
from bayeslsq.files.saved import FORMAT, SavedFit, write_fit

STDIN = "-"
#: What is near the start of each kind of file that a command writes.
_MARKS = {"--save": f'"{FORMAT}"'.encode(), "--report": b"<!doctype html"}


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
        if not (old := _status(path)):
            continue
        if any(os.path.samestat(old, status) for status in read):
            raise FileError(f"{path!r} is an input of this command, so {option} must name another file.")
        # This catches `--save *.csv`, in which the first data file becomes the option's value.
        if not stat.S_ISREG(old.st_mode) or (old.st_size and _MARKS[option] not in _opening(path)):
            raise FileError(
                f"{path!r} exists, and is not the kind of file that {option} writes. Name another."
            )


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


def _opening(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(200).lower()
