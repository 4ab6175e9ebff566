"""Read a table from text, block by block."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.errors import DataError
from bayeslsq.files.reading.blocks import Block, OpenTable, joined_lines
from bayeslsq.files.reading.cells import PADDING, quoted
from bayeslsq.files.reading.dialects import Aligned, Dialect, Separated
from bayeslsq.files.reading.footers import TAIL, Ending
from bayeslsq.files.reading.header import MOST_LINES_ABOVE, Header, find_header, refuse_headless
from bayeslsq.files.reading.request import Request
from bayeslsq.files.reading.row import Row
from bayeslsq.files.reading.table_layout import Layout

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_COMMENT = re.compile(rb'[\r\n][ \t"]*[#`]')
#: How many lines to search at first. Nearly every header is among them.
_FIRST_LINES = 40
#: How many rows a live source may send that do not bear out a header.
_LIVE_PATIENCE = 10
#: A block of fewer bytes is read sooner by the careful way.
_WORTH_ARROW = 4096
_PIECE_BYTES = 32_768


class _Guess(NamedTuple):
    """A way to cut the lines, and the header that it gives."""

    dialect: Dialect
    header: Header

    def merit(self) -> tuple[bool, ...]:
        header = self.header
        is_full = any(len(row.cells) == len(header.headings) for row in header.below[:1])
        return header.is_sure, is_full and header.width > 1, is_full, header.width > 1


def open_text(blocks: Iterator[bytes], request: Request) -> OpenTable:
    """Find the separator and the header, and return the table below them."""
    text, lines, guess = _read_to_header(blocks, request)
    if guess is None:
        if not "".join(lines).strip(PADDING):
            raise DataError("There are no data, not even a header. Check what should have written them.")
        nearest = _best_guess(lines, request._replace(wanted=None))
        if not _is_table(lines, nearest):
            raise DataError(
                f"This is not a table: it starts {quoted(''.join(lines).strip(PADDING).splitlines()[0])}. A "
                "table has a line of headings, and then a line for each row with a bare value under each "
                "heading. Convert it to CSV."
            )
        refuse_headless(nearest.header if nearest else None, request)
    dialect, header = guess
    layout = Layout(header, dialect.separator)
    if len(text) >= _WORTH_ARROW:
        for column in layout.columns:
            column.preview([row.cell(column.position) for row in layout.sample])
    # The header may span lines, so the body begins where the next row does.
    first = next((row.line for row in dialect.rows(lines, 1) if row.line > layout.start), len(lines) + 1)
    offset = sum(map(len, _first_lines(text, first - 1)))
    header_line = lines[header.row.line - 1] if header.row.line and not header.has_row_names else ""
    body = _Body(dialect.below(header_line, len(header.headings)), layout, first)
    return OpenTable(layout.columns, body.blocks(itertools.chain([text[offset:]], blocks)), body.ending)


def _read_to_header(blocks: Iterator[bytes], request: Request) -> tuple[bytes, list[str], _Guess | None]:
    """Read until more text would not change the guess. Return the text, its first lines and the guess."""
    text, lines, guess = b"", [], None
    for block in blocks:
        text += block
        for count in (_FIRST_LINES, MOST_LINES_ABOVE):
            lines = _decoded(_first_lines(text, count))
            guess = _best_guess(lines, request)
            if guess and guess.header.is_settled:
                return text, lines, guess
            if len(lines) < count:
                break
        if len(lines) == MOST_LINES_ABOVE or (request.live and _has_waited(lines, guess)):
            break
    return text, lines, guess


def _best_guess(lines: Sequence[str], request: Request) -> _Guess | None:
    """Return the dialect under which the lines are most like a table with the wanted columns."""
    text, guesses = "".join(lines), []
    dialects: list[Dialect] = [Separated(separator) for separator in "\t;,|" if separator in text]
    # A file of one column has no separator, and a control character stands in for one.
    for dialect in [*dialects, Separated("\x1f"), Aligned(wide=True), Aligned(wide=False)]:
        if header := find_header(_until_fault(dialect.rows(lines, 1)), request):
            guesses.append(_Guess(dialect, header))
            if header.is_sure and header.width > 1:
                break
    return max(guesses, key=_Guess.merit, default=None)


def _is_table(lines: Sequence[str], nearest: _Guess | None) -> bool:
    """Tell a table with other columns from JSON, markup, prose, or a log of "name: value" lines."""
    if re.match(r'\s*(?:[{<]|\[\s*[\[{"])', "".join(lines[:2]).lstrip(PADDING)):
        return False
    if nearest:
        header = nearest.header
        has_plain_names = not any(map(str.isdigit, "".join(header.headings)))
        if header.is_sure or (has_plain_names and header.width > 1 and all(map(header.fits, header.below))):
            return True
    return any(re.match(r'[\s"+.-]*\d', line) for line in lines)


def _has_waited(lines: Sequence[str], guess: _Guess | None) -> bool:
    """Tell whether a live source has shown its header, or has shown that it never will."""
    if guess:
        rows = sum(not row.is_commented for row in guess.header.below)
        return guess.header.is_sure or rows >= _LIVE_PATIENCE
    return sum(bool(re.match(r'[ "+.-]*\d', line)) for line in lines[-_LIVE_PATIENCE:]) == _LIVE_PATIENCE


class _Body:
    """The text below the header, and how far it has been read."""

    def __init__(self, dialect: Dialect, layout: Layout, line: int) -> None:
        self._dialect, self._layout, self._next_line = dialect, layout, line
        #: The lines of a row whose quote is still open, and the last text that was read.
        self._unfinished, self._tail = b"", b""

    def blocks(self, texts: Iterator[bytes]) -> Iterator[Block]:
        """Yield a block for each text that has data."""
        for text in filter(None, texts):
            self._tail = (self._tail + text[-_PIECE_BYTES:])[-_PIECE_BYTES:]
            block = self._fast(text, typed=True)
            yield from [block] if block else self._piecewise(text)
        if self._unfinished:
            raise DataError(f"A quote opens in line {self._next_line} and never closes. Close or remove it.")

    def ending(self) -> Ending:
        """Return the last rows, once all the text has been read."""
        lines = _decoded(self._tail.splitlines(keepends=True)[-TAIL:])
        return self._layout.ending(_until_fault(self._dialect.rows(lines, self._next_line - len(lines))))

    def _piecewise(self, text: bytes) -> Iterator[Block]:
        """Read only the small pieces that hold an odd line by the careful way, and yield all as one block."""
        parts: list[Block] = []
        try:
            for piece in _pieces(text):
                block = self._fast(piece, typed=False)
                parts.extend([block] if block else self._careful(piece))
        finally:  # The rows before a faulty one come before its error.
            if parts:
                columns = zip(*(part.arrays for part in parts), strict=True)
                yield Block(joined_lines(parts), [pa.concat_arrays(arrays) for arrays in columns])

    def _careful(self, text: bytes) -> Iterator[Block]:
        lines, first = (self._unfinished + text).splitlines(keepends=True), self._next_line
        self._next_line += len(lines)
        yield from self._layout.blocks(self._closed(self._dialect.rows(_decoded(lines), first)))
        self._unfinished = b"".join(lines[self._next_line - first :])

    def _closed(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Yield the rows, but go back to one whose quote is still open, to read it with the next text."""
        for row in rows:
            if row.cells:
                yield row
            else:
                self._next_line = row.line

    def _fast(self, text: bytes, typed: bool) -> Block | None:
        """Parse text at full speed, or return None if any line of it needs a closer look."""
        columns = self._layout.columns
        if self._unfinished or len(text) < _WORTH_ARROW or not columns or self._may_hide_a_row(text):
            return None
        positions = [column.position for column in columns]
        # Two names may share a column, and it stays text if either needs that.
        as_text = {column.position for column in columns if not (typed and column.is_plain)}
        arrays = self._dialect.regular(text, self._layout.row_length, positions, set(positions) - as_text)
        if arrays is None or self._has_void_row(arrays):
            return None
        lines = range(self._next_line, self._next_line + len(arrays[0]))
        self._next_line = lines.stop
        return Block(lines, arrays)

    def _may_hide_a_row(self, text: bytes) -> bool:
        """Tell whether the text has a comment, or a value beyond the last heading. Arrow would pass both."""
        if (b"#" in text or b"`" in text) and _COMMENT.search(b"\n" + text):
            return True
        if (surplus := self._layout.row_length - len(self._layout.header.headings)) > 0:
            line_end = b"\r" if b"\r" in text else b"\n"
            return text.count(self._dialect.separator.encode() * surplus + line_end) != text.count(line_end)
        return False

    def _has_void_row(self, arrays: list[pa.Array]) -> bool:
        """Tell whether some row has no value in any wanted column: a blank line, or the header once more."""
        if any(array.null_count == 0 and pa.types.is_floating(array.type) for array in arrays):
            return False
        void = []
        for array, column in zip(arrays, self._layout.columns, strict=True):
            if pa.types.is_string(array.type):
                heading = self._layout.header.row.cell(column.position)
                void.append(pc.is_in(pc.utf8_trim(array, PADDING), pa.array(["", heading])))
            else:
                void.append(array.is_null())
        return bool(functools.reduce(pc.and_, void).true_count)


def _first_lines(text: bytes, count: int) -> list[bytes]:
    return [line[0] for line in itertools.islice(_LINE.finditer(text), count)]


def _decoded(lines: list[bytes]) -> list[str]:
    return [line.decode(errors="replace") for line in lines]


def _until_fault(rows: Iterator[Row]) -> Iterator[Row]:
    """Yield the rows up to a fault, which may only mean that the dialect is the wrong one."""
    with contextlib.suppress(DataError):
        yield from rows


def _pieces(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        last_line = _LINE.match(text, start + _PIECE_BYTES)
        end = last_line.end() if last_line else len(text)
        yield text[start:end]
        start = end
