"""Read a table from text, block by block."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.errors import DataError
from bayeslsq.files.reading.columns import PADDING, Block, Column, Opened, joined_lines
from bayeslsq.files.reading.dialects import Aligned, Separated
from bayeslsq.files.reading.layout import TAIL, Layout
from bayeslsq.files.reading.request import Request
from bayeslsq.files.reading.row import Row
from bayeslsq.files.reading.search import MOST_LINES_ABOVE, find_layout, refuse_headless

Dialect: TypeAlias = Separated | Aligned

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_COMMENT = re.compile(rb'[\r\n][ \t"]*[#`]')
#: How many lines to search at first. Nearly every header is among them.
_FIRST_LINES = 40
#: A block of fewer bytes is read sooner by the careful way.
_WORTH_ARROW = 4096
_PIECE_BYTES = 32_768


def open_text(blocks: Iterator[bytes], request: Request) -> Opened:
    """Find the separator and the header, and return the table below them."""
    text, found = b"", None
    for block in blocks:
        text += block
        for count in (_FIRST_LINES, MOST_LINES_ABOVE):
            lines = _head(text, count)
            found = _search(lines, request)
            is_settled = bool(found and found[1].is_settled)
            if is_settled or len(lines) < count:
                break
        if is_settled or len(lines) == MOST_LINES_ABOVE or (request.live and _has_waited(lines, found)):
            break
    if not text or not (found or "".join(lines).strip(PADDING)):
        raise DataError("There are no data, not even a header. Check what should have written them.")
    if not found:
        nearest = _search(lines, request._replace(wanted=None))
        refuse_headless(nearest and nearest[1], request)
    dialect, layout = found
    columns = layout.columns(dialect.separator)
    for column in columns if len(text) >= _WORTH_ARROW else ():
        column.preview([row.cell(column.position) for row in layout.sample])
    # The header may span lines, so the rest begins where the next row does.
    later = (row.line for row in dialect.rows(lines, 1) if row.line > layout.start)
    skipped = next(later, len(lines) + 1) - 1
    dialect.learn(lines[layout.header.line - 1] if layout.header.line else "", len(layout.headings))
    offset = sum(len(line[0]) for line in itertools.islice(_LINE.finditer(text), skipped))
    rest = itertools.chain([text[offset:]], blocks)
    return Opened(columns, _Body(dialect, layout, columns, skipped + 1).blocks(rest))


def _head(text: bytes, count: int) -> list[str]:
    return [line[0].decode(errors="replace") for line in itertools.islice(_LINE.finditer(text), count)]


def _lines(text: bytes) -> list[str]:
    return [line.decode(errors="replace") for line in text.splitlines(keepends=True)]


def _search(lines: Sequence[str], request: Request) -> tuple[Dialect, Layout] | None:
    """Return the dialect under which the lines are most like a table with the wanted columns."""
    text = "".join(lines)
    dialects: list[Dialect] = [Separated(separator) for separator in "\t;,|" if separator in text]
    found: list[tuple[Dialect, Layout]] = []
    # A file of one column has no separator, and a control character stands in for one.
    for dialect in [*dialects, Separated("\x1f"), Aligned(wide=True), Aligned(wide=False)]:
        if layout := find_layout(_until_fault(dialect.rows(lines, 1)), request):
            found.append((dialect, layout))
            if layout.is_sure and layout.width > 1:
                break
    return max(found, key=lambda pair: _merit(pair[1]), default=None)


def _merit(layout: Layout) -> tuple[bool, ...]:
    is_full = any(len(row.cells) == len(layout.headings) for row in layout.below[:1])
    return layout.is_sure, is_full and layout.width > 1, is_full, layout.width > 1


def _until_fault(rows: Iterator[Row]) -> Iterator[Row]:
    """Yield the rows up to a fault, which may only mean that the dialect is the wrong one."""
    with contextlib.suppress(DataError):
        yield from rows


def _has_waited(lines: Sequence[str], found: tuple[Dialect, Layout] | None) -> bool:
    """Tell whether a live source has shown its layout, or has shown that it never will."""
    if found:
        return found[1].is_sure or sum(not row.is_commented for row in found[1].below) >= 10
    return len(lines) >= 10 and all(re.match(r'[ "+.-]*\d', line) for line in lines[-10:])


class _Body:
    """The text below the header, and how far it has been read."""

    def __init__(self, dialect: Dialect, layout: Layout, columns: list[Column], line: int) -> None:
        self._dialect, self._layout, self._columns = dialect, layout, columns
        self._line, self._unfinished = line, b""

    def blocks(self, texts: Iterator[bytes]) -> Iterator[Block]:
        """Yield a block for each text that has data."""
        tail = b""
        for text in filter(None, texts):
            tail = (tail + text[-_PIECE_BYTES:])[-_PIECE_BYTES:]
            if block := self._fast(text, typed=True):
                yield block
                continue
            # Only the small pieces that hold an odd line need take the slow way.
            parts: list[Block] = []
            try:
                for piece in _pieces(text):
                    block = self._fast(piece, typed=False)
                    parts.extend([block] if block else self._careful(piece))
            finally:
                if parts:
                    cells = zip(*(part.cells for part in parts), strict=True)
                    yield Block(joined_lines(parts), [pa.concat_arrays(arrays) for arrays in cells])
        if self._unfinished:
            raise DataError(f"A quote opens in line {self._line} and never closes. Close or remove it.")
        lines = _lines(tail)[-TAIL:]
        self._layout.refuse_totals(_until_fault(self._dialect.rows(lines, self._line - len(lines))))

    def _careful(self, text: bytes) -> Iterator[Block]:
        lines, first = _lines(self._unfinished + text), self._line
        self._line += len(lines)
        yield from self._layout.blocks(
            filter(self._is_closed, self._dialect.rows(lines, first)), self._columns
        )
        self._unfinished = "".join(lines[self._line - first :]).encode()

    def _is_closed(self, row: Row) -> bool:
        """Go back to the start of a row whose quote is still open, to read it with the next text."""
        if not row.cells:
            self._line = row.line
        return bool(row.cells)

    def _fast(self, text: bytes, typed: bool) -> Block | None:
        """Parse text at full speed, or return None if any line of it needs a closer look."""
        layout, columns = self._layout, self._columns
        if self._unfinished or len(text) < _WORTH_ARROW or not columns:
            return None
        if (b"#" in text or b"`" in text) and _COMMENT.search(b"\n" + text):
            return None
        if surplus := layout.row_length - len(layout.headings):
            # Arrow would not notice a value beyond the last heading.
            line_end = b"\r" if b"\r" in text else b"\n"
            if text.count(self._dialect.separator.encode() * surplus + line_end) != text.count(line_end):
                return None
        positions = [column.position for column in columns]
        numeric = set(positions) - {column.position for column in columns if not (typed and column.is_plain)}
        cells = self._dialect.regular(text, layout.row_length, positions, numeric)
        if cells is None or self._has_void_row(cells):
            return None
        self._line += len(cells[0])
        return Block(range(self._line - len(cells[0]), self._line), cells)

    def _has_void_row(self, cells: list[pa.Array]) -> bool:
        """Tell whether some row has no value in any wanted column: a blank line, or the header once more."""
        if any(array.null_count == 0 and pa.types.is_floating(array.type) for array in cells):
            return False
        void = [
            pc.is_in(pc.utf8_trim(array, PADDING), pa.array(["", self._layout.header.cell(column.position)]))
            if pa.types.is_string(array.type)
            else array.is_null()
            for array, column in zip(cells, self._columns, strict=True)
        ]
        return bool(functools.reduce(pc.and_, void).true_count)


def _pieces(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        last_line = _LINE.match(text, start + _PIECE_BYTES)
        end = last_line.end() if last_line else len(text)
        yield text[start:end]
        start = end
