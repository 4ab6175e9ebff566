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
from bayeslsq.files.reading.columns import PADDING, Block, Column, Opened
from bayeslsq.files.reading.dialects import Aligned, Separated
from bayeslsq.files.reading.layout import TAIL, Layout, Row
from bayeslsq.files.reading.request import Request
from bayeslsq.files.reading.search import MOST_LINES_ABOVE, find_layout, refuse_headless

Dialect: TypeAlias = Separated | Aligned

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_COMMENT = re.compile(rb'[\r\n][ \t"]*[#`]')
#: How many lines to search at first. Nearly every header is among them.
_FIRST_LINES = 40
#: A block of fewer bytes is read sooner by the careful way.
_WORTH_ARROW = 4096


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
    skipped = (
        next((row.line for row in dialect.rows(lines, 1) if row.line > layout.start), len(lines) + 1) - 1
    )
    dialect.learn(lines[layout.header.line - 1] if layout.header.line else "", len(layout.headings))
    offset = sum(len(line[0]) for line in itertools.islice(_LINE.finditer(text), skipped))
    rest = itertools.chain([text[offset:]], blocks)
    return Opened(columns, _blocks(rest, skipped + 1, dialect, layout, columns))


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


def _blocks(
    texts: Iterator[bytes], line: int, dialect: Dialect, layout: Layout, columns: list[Column]
) -> Iterator[Block]:

    unfinished, tail = b"", b""
    for text in filter(None, texts):
        text = unfinished + text
        tail, unfinished = (tail + text[-(1 << 16) :])[-(1 << 16) :], b""
        if (cells := _regular(text, dialect, layout, columns)) is not None:
            yield Block(range(line, line + len(cells[0])), cells)
            line += len(cells[0])
            continue
        lines = _lines(text)
        open_rows: list[Row] = []
        yield from layout.blocks(_noting_open(dialect.rows(lines, line), open_rows), columns)
        done = open_rows[0].line - line if open_rows else len(lines)
        unfinished, line = "".join(lines[done:]).encode(), line + done
    if unfinished:
        raise DataError(f"A quote opens in line {line} and never closes. Close or remove it.")
    lines = _lines(tail)[-TAIL:]
    layout.refuse_totals(_until_fault(dialect.rows(lines, line - len(lines))))


def _noting_open(rows: Iterator[Row], open_rows: list[Row]) -> Iterator[Row]:
    for row in rows:
        if not row.cells:
            open_rows.append(row)
        yield row


def _regular(text: bytes, dialect: Dialect, layout: Layout, columns: list[Column]) -> list[pa.Array] | None:
    """Parse a block at full speed, or return None if any line of it needs a closer look."""
    has_comments = (b"#" in text or b"`" in text) and _COMMENT.search(b"\n" + text)
    if len(text) < _WORTH_ARROW or has_comments or not columns:
        return None
    if surplus := layout.row_length - len(layout.headings):
        # Arrow would not notice a value beyond the last heading.
        line_end = b"\r" if b"\r" in text else b"\n"
        if text.count(dialect.separator.encode() * surplus + line_end) != text.count(line_end):
            return None
    if (cells := dialect.regular(text, layout.row_length, columns)) is None:
        return None
    if any(array.null_count == 0 and pa.types.is_floating(array.type) for array in cells):
        return cells
    # A blank line, or the header once more, shows as a row that has no value in any wanted column.
    void = [
        pc.is_in(pc.utf8_trim(array, PADDING), pa.array(["", layout.header.cell(column.position)]))
        if pa.types.is_string(array.type)
        else array.is_null()
        for array, column in zip(cells, columns, strict=True)
    ]
    return None if functools.reduce(pc.and_, void).true_count else cells
