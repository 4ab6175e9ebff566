"""Find the header among titles, settings and comments, and the model's columns among its headings."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, NoReturn

from bayeslsq.design.table import columns_option
from bayeslsq.design.units import (
    DATES,
    differ,
    is_uncertainty,
    is_unit,
    split_unit,
    unbracketed,
    unit_key,
    without_remarks,
)
from bayeslsq.errors import DataError, listing, option, suggestion
from bayeslsq.files.reading.request import Request, Wanted
from bayeslsq.files.reading.row import Row, is_value

#: The header must be within this many lines of the top.
MOST_LINES_ABOVE = 2_000
#: How many rows below a header are enough to show what the others are like.
SAMPLE_ROWS = 20
_MOST_SETTINGS = 200


class Header:
    """A row that may be the header, and the rows that were seen around it. The user's own has line 0."""

    def __init__(self, row: Row, positions: Sequence[int], above: Row | None, request: Request) -> None:
        self.row, self.above, self.request = row, above, request
        #: Where it has the wanted headings.
        self.positions = positions
        self.headings = row.headings
        #: The number of columns up to the last that has a heading.
        self.width = max((place + 1 for place, heading in enumerate(self.headings) if heading), default=0)
        self.below: list[Row] = []
        #: Whether a row of values has borne it out.
        self.is_sure = False
        #: Whether each row starts with a name that has no heading, as R writes them. The header is then
        #: taken to start with an empty cell.
        self.has_row_names = False

    @property
    def is_settled(self) -> bool:
        """Whether more lines would add nothing."""
        return self.is_sure and len(self.below) >= SAMPLE_ROWS

    def add(self, row: Row) -> None:
        """Take in the next row that is not blank."""
        if not self.below and self._is_named_by_r(row):
            self.row = self.row._replace(cells=["", *self.row.cells])
            self.headings, self.width = self.row.headings, self.width + 1
            self.positions, self.has_row_names = [position + 1 for position in self.positions], True
        self.below.append(row)
        if self.fits(row) and not (self.is_sure or row.is_commented or self._may_be_setting(row)):
            self.is_sure = self.has_value(row)

    def fits(self, row: Row) -> bool:
        """Tell whether a row has a cell for each heading, and nothing beyond."""
        return len(row.cells) >= self.width and not any(row.cells[len(self.headings) :])

    def has_value(self, row: Row) -> bool:
        """Tell whether a row has a number, date or time in some wanted column."""
        return any(is_value(row.cell(position)) for position in self.positions)

    def gives_way_to(self, row: Row) -> bool:
        """Tell whether a later row may be the header, so that this one was only a title or a setting."""
        own = self.row
        if self.is_sure or not own.line or row.cells == own.cells:
            return False
        if row.is_commented and row.cells[0] != "#" and not own.is_commented:  # "#" heads row numbers.
            return False
        if not self.below and row.filled <= own.filled and _are_all_units(row):
            return False
        if self.request.wanted is not None:
            return True
        ends_settings = bool(self.below) and row.filled == own.filled <= 2
        return row.filled > own.filled or own.is_commented or ends_settings

    def _is_named_by_r(self, row: Row) -> bool:
        """Tell whether a row is one cell too long because of its name, which R quotes like the headings."""
        cells = row.cells[1:]
        is_longer = len(cells) == self.width == len(self.headings) and cells[-1] and any(map(is_value, cells))
        return bool(is_longer) and self.row.is_quoted and row.starts_with_name

    def _may_be_setting(self, row: Row) -> bool:
        # One name, or none, may also be met among settings, as in "Measure,Voltage" above "Points,5".
        is_vague = len(self.positions) < 2 or self.request.wanted is None
        is_pair = self.width > 1 and not self.has_row_names and row.filled <= 2
        return is_vague and is_pair and not is_value(row.cells[0]) and len(self.below) < _MOST_SETTINGS


def find_header(rows: Iterable[Row], request: Request) -> Header | None:
    """Return the first header that a row of values bears out, or else the first that has rows below it."""
    given = request.options.header
    candidates = [Header(Row(0, list(given)), range(len(given)), None, request)] if given else []
    previous = None
    for row in (row for row in rows if row.filled):
        is_open = not candidates or candidates[-1].gives_way_to(row)
        if is_open and (positions := _wanted_positions(row, request)) is not None:
            candidates.append(Header(row, positions, previous, request))
        elif candidates:
            candidates[-1].add(row)
            if candidates[-1].is_settled:
                break
        previous = row
    if not candidates:
        return None
    last = candidates[-1]
    return last if last.is_sure else next((header for header in candidates if header.below), last)


def refuse_headless(nearest: Header | None, request: Request) -> NoReturn:
    """Say why no line serves as the header. `nearest` is the header that a search for any columns found."""
    if nearest and request.wanted:
        try:
            match_headings(request.wanted, nearest.headings)
        except DataError as error:
            if "".join(nearest.headings).isascii():
                raise
            remedy = " If the headings look garbled, name the encoding, as in "
            raise DataError(error, remedy, option("encoding", "cp1251"), ".") from None
    names = ",".join(column.heading for column in (request.wanted or ())[:12]) or "x,y"
    raise DataError(
        f"None of the first {MOST_LINES_ABOVE:,} lines is a header that names the columns. Add one, or "
        "give the headings in the file's order, as in ",
        option("header", names),
        ".",
    )


def _are_all_units(row: Row) -> bool:
    return all(is_unit(unbracketed(cell)) for cell in row.headings if cell.strip("-"))


def _wanted_positions(row: Row, request: Request) -> list[int] | None:
    """Return where a row has the wanted headings, or None if it cannot be the header."""
    cells = row.headings
    if request.wanted is None:
        is_text = not any(map(is_value, cells)) and not row.is_rule
        return [position for position, cell in enumerate(cells) if cell] if is_text else None
    if all(is_value(cell) for cell in cells if cell):
        return None
    best = best_positions(request.wanted, cells)
    if all(best[column.name] for column in request.wanted if column.required):
        return [position for positions in best.values() for position in positions]
    return None


class Found(NamedTuple):
    """A wanted column, and where the file has it."""

    wanted: Wanted
    position: int
    heading: str
    unit: str | None


def match_headings(
    wanted: Sequence[Wanted] | None, headings: Sequence[str], units: Sequence[str] = ()
) -> list[Found]:
    """Find each wanted column, or else all that have a heading. `units` is a row of units, if any."""
    wanted = _all_columns(headings) if wanted is None else wanted
    positions, found = best_positions(wanted, headings), []
    for column in wanted:
        match positions[column.name]:
            case [position]:
                heading = headings[position]
                below = unbracketed(units[position]).strip("-–") if position < len(units) else ""
                unit = _unit(column, heading, below, is_uncertainty(heading, headings))
                found.append(Found(column, position, heading, unit))
            case [] if column.required:
                named = [heading[:60] for heading in headings if heading]
                _ask_for_heading(
                    column,
                    f"There is no column {column.heading!r}; the headings are {listing(named)}."
                    f"{suggestion(column.heading, named)} If it goes by another name, say so",
                )
            case [_, *_] as ties:
                both = " and ".join(f"{headings[at]!r} (column {at + 1})" for at in ties[:5])
                tie = f"{column.name!r} matches {both} equally well."
                _ask_for_heading(column, f"{tie} Rename one, or give the exact heading")
    return found


def best_positions(wanted: Sequence[Wanted], headings: Sequence[str]) -> dict[str, list[int]]:
    """Return the positions of the headings that fit each name best: none, one, or several that tie."""
    by_spelling: dict[tuple[str, ...] | None, list[int]] = defaultdict(list)
    for position, heading in enumerate(headings):
        for spelling in filter(None, _spellings(heading)):
            by_spelling[spelling].append(position)

    # Each name claims the headings that have its closest spelling, which has the lowest rank.
    claims: dict[int, dict[Wanted, int]] = defaultdict(dict)
    for column in (column for column in wanted if not column.is_exact):
        for rank, key in enumerate([*_spellings(column.heading), *_spellings(column.name)]):
            if key in by_spelling:
                for position in by_spelling[key]:
                    claims[position][column] = rank
                break

    # Only `columns=` may give two names one column. With both t and T in a model, the heading T is not also
    # a loose match for t, and V is a match for neither of "V (ch1)" and "V (ch2)".
    best = {column.name: by_spelling["exact", column.heading] if column.is_exact else [] for column in wanted}
    for position, ranks in sorted(claims.items()):
        for column, rank in ranks.items():
            if all(rank < ranks[rival] for rival in ranks if rival.heading != column.heading):
                best[column.name].append(position)
    return best


def _spellings(heading: str) -> list[tuple[str, ...] | None]:
    """Return keys on which two headings may agree, the closest agreement first."""
    stem, unit = split_unit(heading)
    loose = re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", stem).casefold())
    # Case tells symbols such as t and T apart, but not words.
    name = stem if len(stem) <= 2 else loose
    with_unit = [("name", name, unit_key(unit)), ("loose", loose, unit_key(unit))] if unit else [None, None]
    return [("exact", heading), *with_unit, ("name", name), ("loose", loose)]


def _all_columns(headings: Sequence[str]) -> list[Wanted]:
    """Name each column by its heading, less its unit unless the names would then collide."""
    parts = [(heading, *split_unit(heading)) for heading in headings if heading]
    uses = Counter(stem for _, stem, _ in parts)
    return [
        Wanted(stem if stem and uses[stem] == 1 and is_unit(unit or "") else heading, heading)
        for heading, stem, unit in parts
    ]


def _unit(column: Wanted, heading: str, below: str, names_column: bool) -> str | None:
    """Return a column's unit in the model's spelling, once sure that the file and the model agree."""
    # Its cells will show whether it holds dates. And a fit may have taken "(S/N 1)" for the unit of "T, °C".
    if column.unit == DATES or (not below and "," in heading and heading.endswith(f"({column.unit})")):
        return column.unit
    stated, beside = (None, None) if names_column else _units_in(column, heading, below)
    if differ(beside, below):
        raise DataError(f"The heading {heading!r} has the unit {below!r} below it. Correct one of the two.")
    for expected in (stated, without_remarks(column.unit)):
        if differ(beside or below, expected):
            raise DataError(
                f"The column {heading!r} is in {beside or below!r}, but the model or its earlier data have "
                f"{column.name!r} in {expected!r}. Convert the values, and the column's heading with them."
            )
    return column.unit or stated or beside or below or None


def _units_in(column: Wanted, heading: str, below: str) -> tuple[str | None, str | None]:
    """Return the units in the model's heading and in the file's, less what is only part of the name."""
    stated, beside = split_unit(column.heading)[1], split_unit(heading)[1]
    # Brackets that the model spells out as a name, or that have a unit below them, hold no unit themselves.
    is_spelt_out = beside == stated and (column.unit or column.name == column.heading)
    is_name = bool(beside and not is_unit(beside) and (below or is_spelt_out))
    are_remarks = not (without_remarks(stated) or without_remarks(beside))
    if (is_name or are_remarks) and differ(stated, beside):
        another = f"There is no column {column.heading!r}, and {heading!r} is another."
        _ask_for_heading(column, f"{another} If it is the one that is meant, say so")
    return (None, None) if is_name else (without_remarks(stated), without_remarks(beside))


def _ask_for_heading(column: Wanted, message: str) -> NoReturn:
    raise DataError(f"{message} with ", columns_option(column.name), ".")
