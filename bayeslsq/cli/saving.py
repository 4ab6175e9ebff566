"""The guards on the files that a command writes."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from bayeslsq.cli.output import tell
from bayeslsq.errors import FileError
from bayeslsq.files.saved import FORMAT, SavedFit, write_fit
from bayeslsq.files.sources import STDIN
from bayeslsq.report.destination import require_page_path, require_replaceable


def check_outputs(inputs: Iterable[str], save: str | None, report: str | None = None) -> None:
    """Refuse, before any work, to write over an input or over a file of another kind."""
    if save and report and os.path.realpath(save) == os.path.realpath(report):
        raise FileError("--save and --report name the same file. Give each its own.")
    read = list(filter(None, map(_status, inputs)))
    for option, path, check_kind in (
        ("--save", save, _require_fit_path),
        ("--report", report, require_page_path),
    ):
        if path is None:
            continue
        if path in ("", STDIN) or not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise FileError(f"{option} needs the name of a file in a folder that exists, not {path!r}.")
        if (old := _status(path)) and any(os.path.samestat(old, status) for status in read):
            raise FileError(f"{path!r} is an input of this command, so {option} must name another file.")
        try:
            check_kind(path)
        except FileError as error:
            raise FileError(f"{option}: {error}") from None


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Keep other commands from writing a saved fit. The system frees the lock of a process that dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{os.path.realpath(path)}.lock")
    try:
        held = lock.acquire(timeout=2)
    except Timeout:
        tell(f"Waiting for another command to finish with {path!r}.")
        held = lock.acquire()
    with held:
        yield


def save_fit(fit: SavedFit, path: str | None) -> None:
    """Carry out --save, if it was given."""
    if path:
        # An update that is under way would otherwise put the old fit back.
        with locked(path) if os.path.exists(path) else nullcontext():
            write_fit(fit, path)


def _require_fit_path(path: str | os.PathLike[str]) -> None:
    """Catch `--save *.csv`, in which the first data file becomes the option's value."""
    require_replaceable(os.fspath(path), f'"{FORMAT}"'.encode(), "a saved fit")


def _status(path: str) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.stat(sys.stdin.fileno() if path == STDIN else path)
    return None
