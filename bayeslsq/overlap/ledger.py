"""Decide which rows of a table a fit already holds."""

import enum
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bayeslsq.errors import DataError, option
from bayeslsq.kernels import Array
from bayeslsq.overlap.alignment import Chance, Marks, Unpacked, alignments, chance_of
from bayeslsq.overlap.likeness import Tally
from bayeslsq.sources import EDGE, RUN, Source

#: Equal rows are the same readings if chance would give them more rarely than the first figure. They are
#: further readings if it would give them more often than the second. Between the two, nobody can tell.
_TOO_RARE, _COMMON = 1e-6, 1e-3
#: Coarse readings make every table a suspect, so the work on each is capped.
_MOST_SUSPECTS, _LATEST = 20, 4
FORCE = ("To count them all, use ", option("force", True), ".")


class AlreadyHeld(DataError):
    """These rows are in the fit already, or may be."""


class Verdict(enum.Enum):
    """What some equal rows mean."""

    HELD = enum.auto()
    DOUBTFUL = enum.auto()
    EDITED = enum.auto()
    SCATTERED = enum.auto()


class Match(NamedTuple):
    """The rows from `start` to `stop` of a table, which are also in an `earlier` one."""

    start: int
    stop: int
    earlier: Source
    verdict: Verdict

    def refusal(self, name: str, table: Source) -> AlreadyHeld:
        """Return the error for a table whose rows cannot simply be skipped."""
        count, origin = self.stop - self.start, self.earlier.name
        end = "first " if not self.start else "last " if self.stop == table.rows else ""
        rows = f"{end}row" if count == 1 else f"{end}{count:,} rows"
        rows = f"the {rows} of {name}" if end else f"{rows} of {name}"
        if self.verdict is Verdict.EDITED:
            message = (
                f"{name} repeats rows that the fit had from {origin}, but some have been changed, added or "
                "removed among them. A fit cannot give rows back, so fit all the data again. "
            )
        elif self.verdict is Verdict.SCATTERED:
            message = (
                f"{name} shares more rows with those that the fit had from {origin} than chance allows, but "
                "in another order, so the new ones cannot be picked out. Give only new rows, or fit all the "
                "data again. "
            )
        elif self.verdict is Verdict.DOUBTFUL:
            message = (
                f"The fit already holds rows equal to {rows}, which it had from {origin}. They may be the "
                "same readings, or equal by chance. If they are the same, remove them. "
            )
        else:
            message = f"The fit already holds {rows}, which it had from {origin}. Give only new rows. "
        return AlreadyHeld(message, *FORCE)


class Ledger:
    """The tables in a fit, indexed so that a new one is compared with few of them."""

    def __init__(self, tables: Iterable[Source] = ()) -> None:
        self.tables: list[Source] = []
        self._places: dict[str, int] = {}
        #: For each table: its number of rows, its fingerprint, and the short hash of its first row.
        self._facts = np.empty((0, 3), np.uint64)
        #: Hashes of which a table that overlaps another must show one, each beside that other's number.
        self._probes = np.empty((0, 2), np.uint64)
        #: Likewise, a sample of each table's rows.
        self._samples = np.empty((0, 2), np.uint32)
        self.add(*tables)

    def add(self, *tables: Source) -> None:
        """Record further tables."""
        facts, probes, samples = [self._facts], [self._probes], [self._samples]
        for number, table in enumerate(tables, len(self.tables)):
            self._places[table.place or table.name] = number
            sketch = Unpacked(table)
            pairs, runs = sketch.stretches(2).hashes, sketch.stretches(RUN).hashes
            at_strides = np.frombuffer(table.runs, "<u8")
            hashes = np.concatenate([pairs[:1], pairs[-1:], runs[:: RUN // 2], runs[-1:], at_strides])
            probes.append(np.column_stack([hashes, np.full_like(hashes, number)]))
            sample = sketch.rows.hashes[:: 1 + len(sketch.rows.hashes) // 64]
            samples.append(np.column_stack([sample, np.full_like(sample, number)]))
            first_row = int.from_bytes(table.edges[:4], "little")
            facts.append(np.array([[table.rows, table.fingerprint, first_row]], np.uint64))
        self.tables += tables
        self._facts, self._probes = np.concatenate(facts), np.concatenate(probes)
        self._samples = np.concatenate(samples)

    def last_from(self, table: Source) -> int | None:
        """Return the number of the latest table that was read from the same path."""
        number = self._places.get(table.place or "", self._places.get(table.name))
        return number if number is not None and self.tables[number].is_at(table) else None

    def first_rows_in(self, hashes: Array) -> tuple[Array, Array]:
        """Return the numbers of the tables whose first row is among these, and where it first is."""
        firsts, short = self._facts[:, 2].astype(np.uint32), hashes.astype(np.uint32)
        # Looking up 16 bits in a table rules out nearly every row, much sooner than a search would.
        wanted = np.zeros(2**16, bool)
        wanted[firsts.astype(np.uint16)] = True
        likely = np.flatnonzero(wanted[short.astype(np.uint16)])
        values, first = np.unique(short[likely], return_index=True)
        numbers = np.flatnonzero(np.isin(firsts, values))
        starts, text = likely[first[values.searchsorted(firsts[numbers])]], short.tobytes()
        # Among coarse readings one row says little, so the latest tables are sought by their first run.
        for at in range(len(numbers))[-_LATEST:]:
            starts[at] = max(text.find(self.tables[numbers[at]].edges[: 4 * RUN]) // 4, starts[at])
        return numbers, starts

    def matches(self, table: Source, hashes: Array | None = None) -> list[Match]:
        """Return what a table shares with the earlier ones. The `hashes` of all its rows show more."""
        if not (self.tables and table.rows):
            return []
        later, same_path = Unpacked(table), self.last_from(table)
        wholes = list(self._whole_tables(later, hashes, same_path))
        found = [match for _, match in wholes]
        settled = {number for number, match in wholes if match.verdict is Verdict.HELD}
        neighbours = {len(self.tables) - 1} | ({same_path} if same_path is not None else set())
        for number in sorted((self._suspects(later) | neighbours) - settled):
            earlier = self.tables[number]
            found += self._equal_lines(table, earlier) if number in neighbours else []
            for start, stop, chance, equal, unequal in alignments(Unpacked(earlier), later, hashes):
                is_whole = stop - start == earlier.rows
                if is_whole and hashes is not None:
                    unequal = unequal or int(hashes[start:stop].sum()) != earlier.fingerprint
                if unequal:
                    share = 0.5 if number == same_path else 0.8
                    is_mostly_equal = equal >= max(2, min(RUN, share * (equal + unequal)))
                    verdict = Verdict.EDITED if chance.seen < _TOO_RARE and is_mostly_equal else None
                else:
                    verdict = self._verdict(chance, start, stop, table, earlier, number in neighbours)
                    # However coarse the readings, a whole table is too much to put down to chance.
                    is_piece = stop - start == table.rows > 1 and number in neighbours and not table.streamed
                    verdict = verdict or (Verdict.DOUBTFUL if is_piece or (is_whole and not start) else None)
                found += [Match(start, stop, earlier, verdict)] if verdict else []
        held = joined_spans(match for match in found if match.verdict is Verdict.HELD)
        rows = later.rows if hashes is None else Marks(np.arange(table.rows), hashes.astype(np.uint32))
        found += self._scattered(rows, held, neighbours)
        return [
            match
            for match in found
            if match.verdict is Verdict.HELD
            or not any(start <= match.start and match.stop <= stop for start, stop in held)
        ]

    def _equal_lines(self, table: Source, earlier: Source) -> Iterator[Match]:
        """Yield the overlaps that whole lines show, as timestamps do beside a steady reading."""
        first, second = (Unpacked(one._replace(edges=one.lines, runs=b"")) for one in (earlier, table))
        # Files that start alike may only number their rows alike.
        if table.lines[:4] != earlier.lines[:4] and np.isin(first.rows.hashes, second.rows.hashes).any():
            for start, stop, chance, _, unequal in alignments(first, second):
                if not unequal and (verdict := self._verdict(chance, start, stop, table, earlier, True)):
                    yield Match(start, stop, earlier, verdict)

    def _scattered(self, rows: Marks, held: list[tuple[int, int]], neighbours: set[int]) -> Iterator[Match]:
        """Yield the tables with which the rows that are not `held` share too many, in whatever order."""
        is_new = np.ones(len(rows.hashes), bool)
        for start, stop in held:
            is_new[slice(*rows.positions.searchsorted([start, stop]))] = False
        if not is_new.any():
            return
        tally = Tally(Marks(rows.positions[is_new], rows.hashes[is_new]))
        votes = np.bincount(self._samples[tally.count(self._samples[:, 0]) == 1, 1])
        for number in sorted(neighbours | set(votes.argsort()[-_LATEST:].tolist())):
            earlier, tries = self.tables[number], 1 if number in neighbours else len(self.tables)
            if len(shared := tally.shared_with(Unpacked(earlier).rows, _COMMON / tries)):
                yield Match(0, int(shared[-1]) + 1, earlier, Verdict.SCATTERED)

    def _suspects(self, later: Unpacked) -> set[int]:
        """Return the numbers of the tables that share most runs with this one, or two rows near its ends."""
        positions, pairs = later.stretches(2).unrepeated()
        near_ends = pairs[(positions < RUN) | (positions >= later.source.rows - RUN - 1)]
        shown = np.append(near_ends, later.runs.unrepeated().hashes)
        numbers, counts = np.unique(self._probes[np.isin(self._probes[:, 0], shown), 1], return_counts=True)
        return set(numbers[counts.argsort(kind="stable")[-_MOST_SUSPECTS:]].tolist())

    def _whole_tables(
        self, later: Unpacked, hashes: Array | None, same_path: int | None
    ) -> Iterator[tuple[int, Match]]:
        """Yield the earlier tables that are in this one whole, in any order, as their fingerprints show."""
        table, lengths = later.source, self._facts[:, 0].astype(np.int64)
        if hashes is None:
            numbers = np.flatnonzero((lengths == table.rows) & (self._facts[:, 1] == table.fingerprint))
            starts = np.zeros_like(numbers)
        else:
            totals = np.zeros(table.rows + 1, np.uint64)
            np.cumsum(hashes, out=totals[1:])
            within, at = self.first_rows_in(hashes)
            everyone = np.arange(len(lengths))
            numbers = np.concatenate([everyone, everyone, within])
            starts = np.concatenate([np.zeros_like(lengths), table.rows - lengths, at])
            fits = (starts >= 0) & (starts + lengths[numbers] <= table.rows)
            numbers, starts = numbers[fits], starts[fits]
            is_equal = totals[starts + lengths[numbers]] - totals[starts] == self._facts[numbers, 1]
            numbers, starts = numbers[is_equal], starts[is_equal]
        for at in np.unique(numbers, return_index=True)[1]:
            number, start = int(numbers[at]), int(starts[at])
            earlier = self.tables[number]
            stop = start + earlier.rows
            is_log = number == same_path and (not start or stop == table.rows)
            end = slice(-4, None) if start else slice(4)
            is_rewritten = earlier.lines and table.lines and earlier.lines[end] != table.lines[end]
            if is_log and not is_rewritten:  # It has grown, or is as it was.
                yield number, Match(start, stop, earlier, Verdict.HELD)
                continue
            shared = later.rows.hashes if hashes is None else hashes[start:stop][:EDGE].astype(np.uint32)
            in_order = earlier.edges.startswith(shared.tobytes())
            chance = chance_of(shared, later.rows.hashes, in_order)
            verdict = self._verdict(chance, start, stop, table, earlier, number == len(self.tables) - 1)
            if not verdict and (is_log or (not start and (stop == table.rows or not earlier.edges))):
                verdict = Verdict.DOUBTFUL
            if verdict:
                yield number, Match(start, stop, earlier, verdict)

    def _verdict(
        self, chance: Chance, start: int, stop: int, table: Source, earlier: Source, is_neighbour: bool
    ) -> Verdict | None:
        """Weigh equal rows against chance, allowing for all the places in which they were looked for."""
        longer = max(table.rows, earlier.rows)
        is_inside = (start > 0 and stop < table.rows) or (not start and stop == table.rows < earlier.rows)
        tries = (1 if is_neighbour else len(self.tables)) * (min(longer, 2 * EDGE) if is_inside else 1)
        if chance.most * tries < _TOO_RARE:
            return Verdict.HELD
        is_noticed = stop - start > 1 or (is_neighbour and (not start or stop == table.rows))
        return Verdict.DOUBTFUL if is_noticed and chance.seen * tries < _COMMON else None


def joined_spans(matches: Iterable[Match]) -> list[tuple[int, int]]:
    """Return the stretches of rows that some match covers, in order."""
    spans: list[tuple[int, int]] = []
    for start, stop in sorted(match[:2] for match in matches):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], stop)
        else:
            spans.append((start, stop))
    return spans


def refuse_shared_rows(fits: Iterable[tuple[Source, ...]]) -> None:
    """Refuse to join fits, each given by its tables, if two of them hold the same rows."""
    with_tables = list(filter(None, fits))
    if len(with_tables) > 1:
        # A table is looked for inside earlier ones only, so each must have its turn at being the later.
        _refuse_later_repeats(with_tables)
        _refuse_later_repeats(with_tables[::-1])


def _refuse_later_repeats(fits: list[tuple[Source, ...]]) -> None:
    ledger = Ledger()
    for tables in fits:
        for table in tables:
            for match in ledger.matches(table._replace(place=None)):
                count = match.stop - match.start
                is_sure = match.verdict is not Verdict.DOUBTFUL or count == table.rows == match.earlier.rows
                names = " and ".join(dict.fromkeys([match.earlier.name, table.name]))
                raise AlreadyHeld(
                    f"Two of the fits {'both hold' if is_sure else 'may both hold'} the rows of {names}, or "
                    "some of them, and a fit cannot give rows back. Update one fit with the other's files "
                    "instead, which skips the rows that it has. ",
                    *FORCE,
                )
        ledger.add(*tables)
