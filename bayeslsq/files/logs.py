"""Text files that another program may still be writing."""

import codecs
import hashlib
import os
from dataclasses import dataclass, replace
from typing import Any

from bayeslsq.files.sources import is_file
from bayeslsq.overlap.sketch import LastLine

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_SAMPLE_BYTES = 4096
_LONGEST_LAST_LINE = 1 << 20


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

    def finished_lines(self) -> "Snapshot":
        """Return the file without a last line that has no line end."""
        return replace(self, size=self.whole)

    def last_line(self, row: int) -> LastLine | None:
        """Return the record of a last line with no line end, given the hash of its row."""
        return LastLine(self.size, self._hash_before(self.size), row) if self.whole < self.size else None

    def continues(self, line: LastLine) -> bool:
        """Tell whether this is the file that ended with `line`, with more written since."""
        return self.size > line.size and self._hash_before(line.size) == line.text

    def _hash_before(self, end: int) -> int:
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


def place_of(source: Any) -> int | None:
    """Return a hash of a file's full path, or None for a pipe."""
    return _short_hash(os.fsencode(os.path.realpath(source))) if is_file(source) else None


def _short_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")
