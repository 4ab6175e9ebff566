"""Keep a stream's fit on disk, because the rows of a pipe cannot be read again."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bayeslsq.cli.output import rows_text, tell
from bayeslsq.cli.saving import save_fit
from bayeslsq.errors import FileError
from bayeslsq.files.fingerprints import AlreadyHeld
from bayeslsq.files.saved import SavedFit

_SECONDS_BETWEEN_SAVES = 10.0


@dataclass
class Latest:
    """The fit so far, and the last that was saved."""

    fit: SavedFit
    saved: SavedFit


@contextmanager
def keeping(start: SavedFit, path: str | None) -> Iterator[Latest]:
    """Save the latest fit every few seconds, rows or no rows, and again if the block is cut short."""
    latest = Latest(start, start)
    try:
        with _saving_regularly(latest, path), _terminating_gently():
            yield latest
    except AlreadyHeld:
        if latest.saved is not start:  # What was saved counts some rows twice.
            save_fit(start, path)
        raise
    except BaseException:
        if path and latest.fit.posterior.n > start.posterior.n:
            save_fit(latest.fit, path)
            tell(f"Saved the fit to {path}, as it was after {rows_text(latest.fit.posterior.n)}.")
        raise


@contextmanager
def _saving_regularly(latest: Latest, path: str | None) -> Iterator[None]:
    finished = threading.Event()

    def save_until_finished() -> None:
        while not finished.wait(_SECONDS_BETWEEN_SAVES):
            if (fit := latest.fit) is not latest.saved:
                try:
                    save_fit(fit, path)
                    latest.saved = fit
                except FileError as error:
                    tell(f"{error} The stream goes on, and the save will be tried again.")

    saver = threading.Thread(target=save_until_finished, daemon=True)
    saver.start()
    try:
        yield
    finally:
        finished.set()
        saver.join()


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
