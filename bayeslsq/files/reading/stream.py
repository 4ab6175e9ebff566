"""Open a source, and cut its text into blocks of whole lines."""

import codecs
import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Iterator
from typing import Any

import chardet
import pyarrow as pa

from bayeslsq.errors import FileError
from bayeslsq.files.paths import COMPRESSIONS, STDIN, Snapshot

#: The bytes that are parsed at once.
BLOCK_BYTES = 8 << 20
_LONGEST_LINE = 8 << 20
# A table has too few letters to tell one code page from another, so the others must be named.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


@contextlib.contextmanager
def opened(source: Any) -> Iterator[Any]:
    """Give a stream. One that the caller opened is left open."""
    if source is sys.stdin or (isinstance(source, str) and source == STDIN):
        yield getattr(sys.stdin, "buffer", sys.stdin)
    elif isinstance(source, Snapshot):
        with open(source, "rb") as file:
            starts = range(0, source.size, BLOCK_BYTES)
            yield (file.read(min(BLOCK_BYTES, source.size - start)) for start in starts)
    elif isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            compression = COMPRESSIONS.get(os.path.splitext(source)[1].lower())
            yield pa.CompressedInputStream(file, compression) if compression else file
    elif hasattr(source, "read") or isinstance(source, Iterator):
        yield source
    else:
        raise FileError(
            f"Data are read from a path or an open file, not from a {type(source).__name__}. A table that is "
            "in memory can go straight to `fit`."
        )


def pieces_of(stream: Any, live: bool) -> Iterator[Any]:
    """Yield a stream's bytes or text: if it is `live`, whatever has arrived."""
    if not hasattr(stream, "read") or (live and not hasattr(stream, "read1")):
        return iter(stream)
    read = functools.partial(stream.read1 if live else stream.read, BLOCK_BYTES)
    return itertools.takewhile(len, iter(read, None))


def text_blocks(first: bytes | str, rest: Iterator[Any], encoding: str | None) -> "WholeLines":
    """Yield the text as UTF-8, which Arrow parses, in blocks that end with a line."""
    pieces: Iterator[Any] = itertools.chain([first], rest)
    if isinstance(first, bytes):
        encoding = (
            encoding or chardet.detect(first, max_bytes=BLOCK_BYTES, include_encodings=_ENCODINGS)["encoding"]
        )
        if encoding in (None, "ascii", "utf-8"):
            return WholeLines(pieces)
        pieces = codecs.iterdecode(pieces, encoding, "replace")
    return WholeLines(piece.encode(errors="replace") for piece in pieces)


class WholeLines:
    """Text in blocks of whole lines. `is_cut` says that the last has come, and had no line end of its own."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self.is_cut = pieces, False

    def __iter__(self) -> Iterator[bytes]:
        unfinished, follows_return = b"", False
        for piece in self._pieces:
            # A CR LF that is cut in two is still one line end.
            start = int(follows_return and piece.startswith(b"\n"))
            follows_return = piece.endswith(b"\r")
            end = piece.rfind(b"\n") + 1
            end = max(end, piece.rfind(b"\r", end) + 1)
            if end > start:
                yield b"".join((unfinished, memoryview(piece)[start:end]))
                unfinished = b""
            unfinished += piece[end:]
            if len(unfinished) > _LONGEST_LINE:
                raise FileError(
                    "A line is longer than 8 MB, so this is not a table with one row in each line."
                )
        if unfinished:
            self.is_cut = True
            yield unfinished + b"\n"
