"""What a saved fit keeps of its files. As in `schema`, a key is never renamed or removed."""

from typing import Annotated

from msgspec import Meta

from bayeslsq.errors import FileError
from bayeslsq.files.saved_state import State, likelihood_from, state_of
from bayeslsq.files.schema import Count, Record
from bayeslsq.internals import likelihood_of
from bayeslsq.model import Model
from bayeslsq.overlap.last_lines import undo_of
from bayeslsq.posterior import Posterior
from bayeslsq.sources import EDGE, RUN, STRIDE, LastLine, Source, Undo

Hash = Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]


class LastLineRecord(Record):
    """A `LastLine`, and in an `UndoRecord` the state that its row alone gives."""

    size: Count
    text: Hash
    row: Hash
    state: State | None = None


class SourceRecord(Record):
    """A `Source`. Version 1 has only the first three keys."""

    name: str
    rows: Count
    fingerprint: Hash
    edges: bytes = b""
    runs: bytes = b""
    place: Hash | None = None
    streamed: bool = False
    last_line: LastLineRecord | None = None
    lines: bytes = b""
    opening: tuple[tuple[int, float], ...] = ()


class ReadingRecord(Record):
    """A `Reading`."""

    na: tuple[str, ...] = ()
    real: tuple[str, ...] = ()
    last_year: int | None = None


class UndoRecord(Record):
    """An `Undo`."""

    without: State
    lines: list[LastLineRecord]


def record_of_source(table: Source) -> SourceRecord:
    """Return the record of a table."""
    name, rows, fingerprint, edges, runs, place, streamed, line, lines, opening = table
    last = _record_of_line(line) if line else None
    return SourceRecord(name, rows, f"{fingerprint:016x}", edges, runs, place, streamed, last, lines, opening)


def source_from(record: SourceRecord) -> Source:
    """Return the table of a record."""
    edges, runs = 4 * min(record.rows, 2 * EDGE), 8 * ((record.rows - RUN) // STRIDE + 1)
    # A long table that has given back its last row knows one row fewer.
    sizes = (edges, runs), (min(edges, 8 * EDGE - 4), runs), (0, 0)
    if (len(record.edges), len(record.runs)) not in sizes or len(record.lines) not in (0, len(record.edges)):
        raise FileError("Its 'sources' do not suit their numbers of rows.")
    return Source(
        record.name,
        record.rows,
        int(record.fingerprint, 16),
        record.edges,
        record.runs,
        record.place,
        record.streamed or (not record.edges and record.name == "standard input"),
        _line_from(record.last_line) if record.last_line else None,
        record.lines,
        record.opening,
    )


def record_of_undo(posterior: Posterior) -> UndoRecord | None:
    """Return the record of how to take a fit's last lines out, if it can."""
    if not (undo := undo_of(posterior)):
        return None
    lines = [_record_of_line(line, state_of(row) if row else None) for line, row in undo.lines]
    return UndoRecord(state_of(undo.without), lines)


def undo_from(record: UndoRecord, model: Model) -> Undo:
    """Return the `Undo` of a record."""
    is_static = not likelihood_of(model.prior).is_ordered
    if not all(line.state for line in record.lines) if is_static else len(record.lines) != 1:
        raise FileError("Its 'undo' does not suit its model.")
    rows = [likelihood_from(line.state, model) if line.state else None for line in record.lines]
    lines = zip(map(_line_from, record.lines), rows, strict=True)
    return Undo(likelihood_from(record.without, model), tuple(lines))


def _record_of_line(line: LastLine, state: State | None = None) -> LastLineRecord:
    return LastLineRecord(line.size, line.text, f"{line.row:016x}", state)


def _line_from(record: LastLineRecord) -> LastLine:
    return LastLine(record.size, record.text, int(record.row, 16))
