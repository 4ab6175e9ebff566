"""Replace a file in one step, so that a reader or a crash finds the old one or the new one, whole."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from bayeslsq.errors import FileError


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file. One that exists keeps its permissions, and a link to it stays a link."""
    with _drafted(path, content) as draft:
        os.replace(draft, os.path.realpath(path))


def require_writable(path: str | os.PathLike[str]) -> None:
    """Try every step of a write but the last, so that one which would fail does so before any work."""
    with _drafted(path, b"\n"):
        pass


@contextlib.contextmanager
def _drafted(path: str | os.PathLike[str], content: bytes) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{target.name[:50]}.{os.urandom(6).hex()}.tmp"
    try:
        old = os.stat(path) if os.path.exists(path) else None
        if old and not (stat.S_ISREG(old.st_mode) and os.access(target, os.W_OK)):
            raise FileError(f"Cannot write {os.fspath(path)!r}: it is read-only, or not an ordinary file.")
        # The draft of a private file must be private from its first byte.
        mode = 0o600 if old else 0o666
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if old:
            # Any member may keep the group, but only an administrator the owner. Windows has neither.
            with contextlib.suppress(PermissionError, AttributeError):
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)
            draft.chmod(stat.S_IMODE(old.st_mode))
        yield draft
    except OSError as error:
        raise FileError(f"Cannot write {os.fspath(path)!r}: {error.strerror}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
