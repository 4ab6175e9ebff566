"""The guards on the files that a command writes."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from bayeslsq.cli.output import rows_text, tell
from bayeslsq.errors import FileError
from bayeslsq.files.atomic import require_writable
from bayeslsq.files.paths import STDIN
from bayeslsq.files.saved import FORMAT, contents, save
from bayeslsq.internals import fit_of
from bayeslsq.posterior import Posterior
from bayeslsq.report.destination import require_page_path, require_replaceable

_SECONDS_BETWEEN_TRIES = 2


def check_outputs(inputs: Iterable[str], save: str | None, report: str | None = None) -> None:
    """Refuse, before any work, to write over an input or a file of another kind, or where that fails."""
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
            require_writable(path)
        except FileError as error:
            raise FileError(f"{option}: ", error) from None


def require_no_loss(path: str, fit: Posterior, any_rows: bool = False) -> None:
    """Refuse to replace a saved fit by one that lacks its rows from a pipe or, with `any_rows`, has fewer."""
    try:
        rows, tables = contents(path)
    except FileError:  # There is no such fit, or nothing in it can be had.
        return
    kept = {table.fingerprint for table in fit_of(fit).sources.tables}
    is_streamed = any(table.streamed and table.fingerprint not in kept for table in tables)
    if is_streamed or (any_rows and rows > fit.n):
        origin = ", some of them from a pipe" if is_streamed else ""
        raise FileError(
            f"{path!r} is a fit of {rows_text(rows)}{origin}, which --save would lose. To go on from it, use "
            f"`bayeslsq track {path} --save {path}` or `bayeslsq update {path}`. To start again, add "
            "--replace."
        )


@contextmanager
def locked(path: str, for_stream: bool = False) -> Iterator[None]:
    """Keep other commands from writing a saved fit. The system frees the lock of a process that dies.

    Others wait for their turn. A stream may never end, so it holds a second lock that tells them not to.
    """
    from filelock import FileLock, Timeout

    lock, stream_lock = (FileLock(f"{os.path.realpath(path)}.{end}") for end in ("lock", "stream.lock"))
    is_waiting = False
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_SECONDS_BETWEEN_TRIES)
        except Timeout:
            try:
                if os.path.exists(stream_lock.lock_file):
                    stream_lock.acquire(timeout=0.5)
                    stream_lock.release()
            except Timeout:
                raise FileError(
                    f"`bayeslsq track` is saving a stream to {path!r}, so nothing else may write it. Send "
                    "these rows to that stream, or run this again when it has stopped."
                ) from None
            if not is_waiting:
                tell(f"Waiting for another command to finish with {path!r}.")
            is_waiting = True
    try:
        with stream_lock if for_stream else nullcontext():
            yield
    finally:
        lock.release()


def save_fit(fit: Posterior, path: str | None, replace: bool) -> None:
    """Carry out --save, if it was given."""
    if path:
        # An update or a stream that is under way would otherwise put its own fit back.
        is_shared = os.path.exists(path) or os.path.exists(f"{os.path.realpath(path)}.lock")
        with locked(path) if is_shared else nullcontext():
            if not replace:
                require_no_loss(path, fit)
            save(fit, path)


def _require_fit_path(path: str | os.PathLike[str]) -> None:
    """Catch `--save *.csv`, in which the first data file becomes the option's value."""
    require_replaceable(os.fspath(path), f'"{FORMAT}"'.encode(), "a saved fit")


def _status(path: str) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.stat(sys.stdin.fileno() if path == STDIN else path)
    return None
