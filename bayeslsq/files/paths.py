"""Where data come from: paths, patterns, standard input, and logs that are still being written."""

import codecs
import contextlib
import glob
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from bayeslsq.errors import DataError, FileError
from bayeslsq.sources import LastLine

STDIN = "-"
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_SAMPLE_BYTES = 4096
_OUTER_BYTES = 1 << 17
_LONGEST_LAST_LINE = 1 << 20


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


@dataclass(frozen=True)
class Snapshot(os.PathLike[str]):
    """The first `size` bytes of a text file, which read the same however the file grows meanwhile.

    `whole` is the number of them that are in finished lines.
    """

    path: Any
    size: int
    whole: int

    def __fspath__(self) -> str:
        return os.fsdecode(self.path)

    def last_line(self, row: int) -> LastLine | None:
        """Return the record of a last line with no line end, given the hash of its row."""
        return LastLine(self.size, self._hash_before(self.size), row) if self.whole < self.size else None

    def continues(self, line: LastLine) -> bool:
        """Tell whether this is the file that ended with `line`, with more written since."""
        return self.size > line.size and self._hash_before(line.size) == line.text

    def outer_lines(self, first: int, leading: int, trailing: int) -> list[bytes]:
        """Return some lines from line `first` on, and some last lines, that are not blank or comments."""
        with open(self.path, "rb") as file:
            head = file.read(min(self.size, _OUTER_BYTES))
            tail = file.read(self.size - file.seek(max(self.size - _OUTER_BYTES, 0)))
        # Without its zero bytes, UTF-16 splits into lines as other text does.
        heads, tails = (text.replace(b"\0", b"").splitlines() for text in (head, tail))
        top, bottom = (
            list(itertools.islice((line for line in map(bytes.strip, lines) if line[:1] not in b"#"), count))
            for lines, count in ((heads[first - 1 :], leading), (tails[::-1], trailing))
        )
        return top + bottom[::-1]

    def _hash_before(self, end: int) -> str:
        with open(self.path, "rb") as file:
            start = file.seek(max(end - _SAMPLE_BYTES, 0))
            return _short_hash(file.read(end - start))


def snapshot(source: Any) -> Any:
    """Return a text file as it is at this moment, and any other source as it was given."""
    if not is_file(source) or os.path.splitext(source)[1].lower() in COMPRESSIONS:
        return source
    try:
        with open(source, "rb") as file:
            opening, size = file.read(_SAMPLE_BYTES), file.seek(0, os.SEEK_END)
            start = file.seek(max(size - _LONGEST_LAST_LINE, 0))
            ending = file.read(size - start)
    except OSError:  # The reader knows a folder, and has the words for a file that cannot be read.
        return source
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(opening[:2], "ascii")
    if not size or (encoding == "ascii" and b"\0" in opening):
        return source
    marks = [mark.encode(encoding) for mark in "\r\n"]
    last = max(map(ending.rfind, marks))
    return Snapshot(source, size, 0 if last < 0 else start + last + len(marks[0]))


def place_of(source: Any) -> str | None:
    """Return a hash of a file's full path, or None for a pipe."""
    return _short_hash(os.fsencode(os.path.realpath(source))) if is_file(source) else None


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).digest()[:8][::-1].hex()  # Saved fits hold these, in this byte order.
