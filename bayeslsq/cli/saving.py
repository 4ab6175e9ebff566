"""Write a command's fit: guards against losing a file, locks, and checkpoints of a stream."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

import click

from bayeslsq.cli.output import rows_text, tell
from bayeslsq.errors import FileError
from bayeslsq.files.atomic import require_writable
from bayeslsq.files.paths import STDIN
from bayeslsq.files.saved import FORMAT, contents, save
from bayeslsq.internals import fit_of
from bayeslsq.overlap.ledger import AlreadyHeld
from bayeslsq.posterior import Posterior
from bayeslsq.report.destination import require_page_path, require_replaceable

if TYPE_CHECKING:
    from bayeslsq.files.ingestion import Ingestion

_SECONDS_BETWEEN_TRIES = 2
_SECONDS_BETWEEN_SAVES = 10.0


def check_outputs(inputs: Iterable[str], save: str | None, report: str | None = None) -> None:
    """Refuse, before any work, to write over an input or a file of another kind, or where that fails."""
    if save and report and os.path.realpath(save) == os.path.realpath(report):
        raise FileError("--save and --report name the same file. Give each its own.")
    read = list(filter(None, map(_status, inputs)))
    for option, path in ("--save", save), ("--report", report):
        if path is None:
            continue
        if path in ("", STDIN) or not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise FileError(f"{option} needs the name of a file in a folder that exists, not {path!r}.")
        if (old := _status(path)) and any(os.path.samestat(old, status) for status in read):
            raise FileError(f"{path!r} is an input of this command, so {option} must name another file.")
        try:
            if option == "--report":
                require_page_path(path)
            else:  # This catches `--save *.csv`, in which the first data file becomes the option's value.
                require_replaceable(path, f'"{FORMAT}"'.encode(), "a saved fit")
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


def _status(path: str) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.stat(sys.stdin.fileno() if path == STDIN else path)
    return None


class Checkpoints:
    """Saves the latest fit of an `Ingestion` to a path, if there is one. The caller holds the path's lock."""

    def __init__(self, ingestion: Ingestion, path: str | None) -> None:
        self._ingestion, self._path = ingestion, path
        self._start = self._saved = ingestion.posterior
        self._stamp = _stamp(path)

    def save(self, fit: Posterior | None = None) -> None:
        """Save now. A program that takes no lock may have written the file, and its fit is then kept too."""
        if not self._path:
            return
        if _stamp(self._path) not in (self._stamp, None):
            stem, ending = os.path.splitext(self._path)
            taken, self._path = self._path, f"{stem}-{os.getpid()}{ending}"
            tell(f"Another program has written {taken}, so this fit is saved to {self._path} instead.")
        fit = fit or self._ingestion.posterior
        save(fit, self._path)
        self._saved, self._stamp = fit, _stamp(self._path)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Save every few seconds while rows come, and again if the block is cut short."""
        try:
            with self._saving_regularly(), _terminating_gently():
                yield
        except click.exceptions.Exit:  # A check has failed under --strict.
            raise
        except AlreadyHeld:
            if self._saved is not self._start:  # What was saved counts some rows twice.
                self.save(self._start)
            raise
        except BaseException:
            fit = self._ingestion.posterior
            if self._path and (fit.n > self._start.n or self._saved is not self._start):
                self.save()
                tell(f"Saved the fit to {self._path}, as it was after {rows_text(fit.n)}.")
            raise

    @contextmanager
    def _saving_regularly(self) -> Iterator[None]:
        finished = threading.Event()

        def save_until_finished() -> None:
            while not finished.wait(_SECONDS_BETWEEN_SAVES):
                try:
                    if self._ingestion.posterior is not self._saved:
                        self.save()
                except FileError as error:
                    tell(f"{error} The stream goes on, and the save will be tried again.")

        saver = threading.Thread(target=save_until_finished, daemon=True)
        saver.start()
        try:
            yield
        finally:
            finished.set()
            saver.join()


def _stamp(path: str | None) -> tuple[int, int] | None:
    """Return what changes whenever a file is written, or None if there is no file."""
    return (status.st_ino, status.st_mtime_ns) if path and (status := _status(path)) else None


@contextmanager
def _terminating_gently() -> Iterator[None]:
    """Let a service manager or a closed terminal unwind the stack, as Ctrl-C does."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup the signal is ignored, and must stay so.
    earlier = {
        number: signal.signal(number, lambda number, frame: sys.exit(128 + number))
        for number in numbers
        if signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
