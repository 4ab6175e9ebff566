"""The two ways to cut lines into cells: at a separator, or at the gaps between aligned columns.

Each has a careful way that gives rows, and a fast way for a block in which every line is a full row.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayeslsq.errors import DataError
from bayeslsq.files.reading.cells import MISSING, PADDING, quoted
from bayeslsq.files.reading.row import Row, is_value
from bayeslsq.kernels.threads import thread_count

#: A cell of aligned text: a word, with a unit in brackets if one follows; or words with single spaces.
_WORD = re.compile(r'"[^"]*"|(?:#\s*)?\S+(?:(?<![)\]]) [(\[][^\s()\[\]]+[)\]])?')
_PHRASE = re.compile(r'"[^"]*"|\S+(?: \S+)*')


class Separated:
    """Cells with one character between them, and quotes around those that hold it."""

    def __init__(self, separator: str) -> None:
        self.separator = separator

    def below(self, header: str, width: int) -> "Separated":
        """Return the dialect of the lines below a header, on which nothing here depends."""
        return self

    def rows(self, lines: Sequence[str], first: int) -> Iterator[Row]:
        """Yield the rows, numbered from `first`. A last row whose quote is still open has no cells."""
        # Only an open quote takes in the line that is added here.
        reader, start = csv.reader([*lines, "\n"], delimiter=self.separator, skipinitialspace=True), 0
        try:
            for cells in reader:
                if start == len(lines):
                    return
                if reader.line_num > start + 1:
                    self._refuse_swallowed(lines[start + 1 : reader.line_num], first + start)
                is_open = reader.line_num > len(lines)
                cells = [] if is_open else [cell.strip(PADDING) for cell in cells] or [""]
                yield Row(first + start, cells, lines[start].startswith('"'))
                start = reader.line_num
        except csv.Error as error:
            raise DataError(
                f"Line {first + start} cannot be read: {error}. Look for an open quote."
            ) from None

    def _refuse_swallowed(self, lines: Sequence[str], line: int) -> None:
        """Refuse a quoted cell that has taken in whole rows, as one ditto mark does up to the next."""
        for text in lines:
            inside = text.partition('"')[0].split(self.separator)
            if len(inside) > 1 and 2 * sum(bool(is_value(cell.strip())) for cell in inside) >= len(inside):
                raise DataError(
                    f"A quote opens in line {line} and takes in the row {quoted(text.strip())}. Close or "
                    "remove it."
                )

    def regular(
        self, text: bytes, width: int, positions: list[int], numeric: set[int]
    ) -> list[pa.Array] | None:
        """Return some columns, the `numeric` ones as floats if possible, if each line has `width` cells."""
        has_quotes = b'"' in text
        if has_quotes and (text.count(b'"') % 2 or f'{self.separator} "'.encode() in text):
            return None
        texts, table = dict.fromkeys(map(str, positions), pa.string()), None
        if numeric:
            types = texts | dict.fromkeys(map(str, numeric), pa.float64())
            table = self._parsed(text, width, types, has_quotes)
        if table is None and (table := self._parsed(text, width, texts, has_quotes)) is None:
            return None
        # A cell that spans lines would put the line numbers out.
        if has_quotes and len(table) != text.count(b"\n" if b"\n" in text else b"\r"):
            return None
        return [table[str(position)].combine_chunks() for position in positions]

    def _parsed(self, text: bytes, width: int, types: dict[str, Any], has_quotes: bool) -> pa.Table | None:
        names, threaded = [str(place) for place in range(width)], len(text) > 1 << 20 and thread_count() > 1
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=threaded),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, ignore_empty_lines=False, newlines_in_values=has_quotes
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types, include_columns=list(types), null_values=MISSING
                ),
            )
        except pa.ArrowInvalid:
            return None


class Aligned:
    """Cells with spaces between them. If the header has `wide` gaps, one space may be part of a heading."""

    separator = " "

    def __init__(self, wide: bool, header: str = "", width: int = 0) -> None:
        self._wide, self._width = wide, width
        self._cell = _PHRASE if wide else _WORD
        self._spans = [heading.span() for heading in self._cell.finditer(header)]

    def below(self, header: str, width: int) -> "Aligned":
        """Return the dialect of the lines below a header, which places the cells of a row with gaps."""
        return Aligned(self._wide, header, width)

    def rows(self, lines: Sequence[str], first: int) -> Iterator[Row]:
        """Yield the rows, numbered from `first`."""
        for line, text in enumerate(lines, first):
            is_data = self._width and text.strip(PADDING) and not text.lstrip().startswith("```")
            # Whatever quotes its text, as R does, has no need of wide gaps.
            is_quoted = text.startswith('"')
            pattern = _WORD if is_quoted and "  " not in text else self._cell
            cells = self._placed(text, line) if is_data else pattern.findall(text)
            yield Row(line, [cell.strip(PADDING + '"') for cell in cells] or [""], is_quoted)

    def _placed(self, text: str, line: int) -> list[str]:
        """Return a cell for each heading, by the first way of cutting the line that leaves no doubt."""
        words, phrases = _WORD.findall(text), list(_PHRASE.finditer(text))
        if len(words) == self._width and all(map(is_value, words)):
            return words
        if len(phrases) == self._width:
            return [phrase[0] for phrase in phrases]
        if text.lstrip().startswith("#"):
            return words
        placed = {self._heading_over(phrase): phrase[0] for phrase in phrases}
        if None not in placed and len(placed) == len(phrases) and (len(phrases) > 1 or len(words) == 1):
            return [placed.get(position, "") for position in range(self._width)]
        if len(words) == self._width or not (self._spans or any(map(str.isdigit, text))):
            return words
        raise DataError(
            f"Line {line} has {len(words)} cells that do not line up with the {self._width} headings: "
            f"{quoted(text.strip())}. Write NA for a missing value, and put quotes around text with spaces."
        )

    def _heading_over(self, cell: re.Match[str]) -> int | None:
        """Return the position of the heading that a cell stands under, if there is just one."""
        over = [
            at for at, (start, end) in enumerate(self._spans) if start < cell.end() and cell.start() < end
        ]
        return over[0] if len(over) == 1 else None

    def regular(
        self, text: bytes, width: int, positions: list[int], numeric: set[int]
    ) -> list[pa.Array] | None:
        """Return some columns, as text, if each line has `width` numbers."""
        if text.translate(None, b"0123456789.,+-eE \t\r\n"):
            return None
        cells = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pa.array(text.splitlines(), pa.string())))
        if not pc.all(pc.equal(pc.list_value_length(cells), width)).as_py():
            return None
        return [pc.list_element(cells, position) for position in positions]


Dialect: TypeAlias = Separated | Aligned
