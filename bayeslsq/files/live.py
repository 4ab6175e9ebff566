"""Bring the rows of a live pipe into a fit as they arrive."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayeslsq.errors import DataError
from bayeslsq.files.ingestion import Ingestion, rows_outside, sketch_of, with_sources
from bayeslsq.files.paths import name_of
from bayeslsq.files.reading.footers import TAIL
from bayeslsq.files.tables import read_chunks
from bayeslsq.kernels import Array
from bayeslsq.overlap.ledger import Match, Verdict, joined_spans
from bayeslsq.posterior import Posterior
from bayeslsq.sources import EDGE, LastLine, Source, row_hashes


class LivePipe:
    """One pipe into an `Ingestion`, whose posterior is fit to be saved at every moment.

    A pipe may start by repeating rows that the fit holds, as ``tail -f`` does, and those are skipped.
    """

    def __init__(self, ingestion: Ingestion, source: Any) -> None:
        self._ingestion, self._source = ingestion, source
        self._table = sketch_of(source)._replace(streamed=True)
        self._start = ingestion.posterior, self._table
        self._matches: list[Match] = []
        #: The number of the line within which the pipe has ended, if it has.
        self._cut_line: int | None = None
        #: The last steps, each as the fit and the sketch before it, and its rows.
        self._recent: deque[tuple[Posterior, Source, pd.DataFrame]] = deque(maxlen=TAIL)

    def take(self) -> Iterator[pd.DataFrame]:
        """Yield the new rows after each step. After an error, the fit has the rows before the bad one."""
        ingestion = self._ingestion
        frames = self._frames()
        try:
            for frame in frames if ingestion.force or not ingestion.ledger.tables else self._unseen(frames):
                yield from self._up_to_fault(frame)
        except DataError as error:
            if error.line:
                self._take_back(error.line)
            raise
        ingestion.record(self._table, self._matches)

    def _frames(self) -> Iterator[pd.DataFrame]:
        model, options = self._ingestion.posterior.model, self._ingestion.options
        for frame in read_chunks(self._source, model, live=True, **options):
            if frame.attrs.pop("is_cut", False) and len(frame):
                self._cut_line = frame.index[-1]
            yield frame

    def _unseen(self, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield the frames without the rows at the pipe's start that the fit holds."""
        lengths = np.array([earlier.rows for earlier in self._ingestion.ledger.tables])
        table, is_repeating, skipped = self._table, True, 0
        hashes: list[Array] = []
        waiting: list[pd.DataFrame] = []
        for frame in frames:
            start, waiting = table.rows, [*waiting, frame]
            if is_repeating or start < lengths.max():
                hashes.append(row_hashes(frame))
                table = table.extended(hashes[-1])
            if is_repeating and table.rows:
                self._ingestion.take_back_cut_lines(table, np.concatenate(hashes))
                matches = self._at_start(table, hashes)
                is_repeating = any(match.stop == table.rows for match in matches)
                if is_repeating and matches[0].verdict is not Verdict.HELD:
                    continue  # The next row may settle it.
                waiting = [self._skipping(pd.concat(waiting), table, matches)]
                skipped = table.rows - len(waiting[0])
            elif start < min(table.rows, EDGE) or ((start < lengths) & (lengths <= table.rows)).any():
                # Rows that are coarse, in another order or from version 1 are known only once many have come.
                for match in self._at_start(table, hashes):
                    is_known = (
                        match.verdict in (Verdict.HELD, Verdict.SCATTERED) or match.stop == match.earlier.rows
                    )
                    if is_known and match.stop > skipped:
                        raise match.refusal(name_of(self._source), table)
            yield from waiting
            waiting = []
        if waiting:
            raise self._at_start(table, hashes)[0].refusal(name_of(self._source), table)

    def _at_start(self, table: Source, hashes: list[Array]) -> list[Match]:
        """Return the matches that cover the pipe from its first row without a gap, the doubtful first."""
        hashes[:] = [np.concatenate(hashes)]
        matches = self._ingestion.ledger.matches(table, hashes[0])
        start, stop = [*joined_spans(matches), (0, 0)][0]
        found = [match for match in matches if not start and match.stop <= stop]
        return sorted(found, key=lambda match: match.verdict is Verdict.HELD)

    def _skipping(self, frame: pd.DataFrame, table: Source, matches: list[Match]) -> pd.DataFrame:
        if matches and matches[0].verdict is not Verdict.HELD:
            raise matches[0].refusal(name_of(self._source), table)
        is_new = rows_outside(joined_spans(matches), table.rows - len(frame), len(frame))
        self._table = self._table.extended(row_hashes(frame[~is_new]))
        self._ingestion.skipped += int((~is_new).sum())
        self._matches = matches or self._matches
        return frame[is_new]

    def _up_to_fault(self, frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Absorb the rows before a bad one before its error, because a pipe will not send them again."""
        before = self._ingestion.posterior, self._table, frame
        try:
            self._absorb(frame)
        except DataError as error:
            if len(frame) < 2:
                raise
            try:
                yield from self._up_to_fault(frame.iloc[: len(frame) // 2])
                yield from self._up_to_fault(frame.iloc[len(frame) // 2 :])
            except DataError:
                raise error from None
        else:
            self._recent.append(before)
            yield frame

    def _absorb(self, frame: pd.DataFrame) -> None:
        ingestion = self._ingestion
        hashes = row_hashes(frame)
        is_cut = self._cut_line is not None and self._cut_line in frame.index
        line = LastLine.of_pipe(int(hashes[-1])) if is_cut else None
        after = ingestion.step(self._source, frame, line)
        self._table = self._table.extended(hashes)._replace(last_line=line)
        tables = (*ingestion.ledger.tables, self._table)
        ingestion.posterior = with_sources(after, tables=tuple(table for table in tables if table.rows))

    def _take_back(self, line: int) -> None:
        """Undo the rows from `line` on. A row of totals is known as one only when the pipe has ended."""
        for at, (posterior, table, frame) in enumerate(self._recent):
            if not at and len(self._recent) == TAIL and len(frame) and frame.index[0] > line:
                self._ingestion.posterior, self._table = self._start  # No later fit without that row is left.
                return
            if len(frame) and frame.index[-1] >= line:
                self._ingestion.posterior, self._table = posterior, table
                self._absorb(frame[frame.index < line])
                return
