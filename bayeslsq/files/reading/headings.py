"""Match a model's names to a file's headings, and hold the file to the model's units."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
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
from bayeslsq.errors import DataError, listing, suggestion
from bayeslsq.files.reading.request import Wanted


class Found(NamedTuple):
    """A wanted column, and where the file has it."""

    wanted: Wanted
    position: int
    heading: str
    unit: str | None


def match(wanted: Sequence[Wanted] | None, headings: Sequence[str], units: Sequence[str] = ()) -> list[Found]:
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
            case []:
                if column.required:
                    _refuse_absent(column, headings)
            case ties:
                _refuse_tie(column, headings, ties)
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
        raise DataError(
            f"There is no column {column.heading!r}, and {heading!r} is another. If it is the one that is "
            "meant, say so with ",
            columns_option(column.name),
            ".",
        )
    return (None, None) if is_name else (without_remarks(stated), without_remarks(beside))


def _refuse_absent(column: Wanted, headings: Sequence[str]) -> NoReturn:
    named = [heading[:60] for heading in headings if heading]
    raise DataError(
        f"There is no column {column.heading!r}; the headings are {listing(named)}."
        f"{suggestion(column.heading, named)} If it goes by another name, say so with ",
        columns_option(column.name),
        ".",
    )


def _refuse_tie(column: Wanted, headings: Sequence[str], positions: list[int]) -> NoReturn:
    both = " and ".join(f"{headings[position]!r} (column {position + 1})" for position in positions[:5])
    raise DataError(
        f"{column.name!r} matches {both} equally well. Rename one, or give the exact heading with ",
        columns_option(column.name),
        ".",
    )
