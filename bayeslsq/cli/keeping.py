"""Keep a stream's fit on disk, because the rows of a pipe cannot be read again."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from bayeslsq.cli.output import rows_text, tell
from bayeslsq.errors import FileError
from bayeslsq.files.saved import save
from bayeslsq.overlap.ledger import AlreadyHeld

if TYPE_CHECKING:
    from bayeslsq.files.ingestion import Ingestion
    from bayeslsq.posterior import Posterior

_SECONDS_BETWEEN_SAVES = 10.0


class Keeper:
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
    with suppress(OSError):
        status = os.stat(path or "")
        return status.st_ino, status.st_mtime_ns
    return None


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
