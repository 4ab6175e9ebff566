"""Match a model's names to a file's headings, and keep the units that the headings carry."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bayeslsq.errors import DataError, listing, suggestion
from bayeslsq.files.reading.request import Wanted

#: The unit of a column of dates.
DATES = "s since 1970"
_SYMBOL = (
    r"[TGMkhdcmuμnpf]?(?:m|g|s|A|V|Ω|[Oo]hms?|W|Wh|Ah|VA|J|N|Nm|Pa|Hz|F|H|T|S|C|K|L|l|M|mol|eV|bar|rad|lx|B)"
    r"|° ?[CFcf]?|%|%RH|‰|[$€£¥]|USD|EUR|min|hr?|d|yr?|ft|in|lbf?|psi|atm|Torr|mmHg|rpm|pp[mb]|dB[mAV]?"
    r"|(?i:deg ?[CF]?|(?:milli)?(?:volt|amp|ampere|watt|sec|second|metre|meter|degree|minute|hour|day)s?)"
)
_POWER = rf"(?:{_SYMBOL})(?:\^?[-−]?\d)?"
_UNIT = re.compile(rf"(?:1/)?{_POWER}(?: ?[/*·. ] ?{_POWER}){{0,4}}")
_BRACKETED = re.compile(r"(.*?) ?(?:\(([^()]*(?:\([^()]*\)[^()]*)?)\)|\[([^\[\]]*)\])")
#: Brackets after these hold an argument. "Abs" and "exp " more often stand for absorbance and exposure.
_FUNCTION = re.compile(
    r"(?:.*\W)?(?:(?i:ln|lg|log(?:10|2|e)?|sqrt|(?:a|arc)?(?:sin|cos|tan)h?) ?|exp|√)\([^()]*\)"
)
_UNCERTAINTIES = ("u", "σ", "δ", "Δ", "sd", "err")
_TOLERANCE = re.compile(r" ?(?:±|\+/?-) ?[\d.,]+(?:[eE][-+]?\d+)? ?")
_FULL_WIDTH = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")
_LONGEST_HEADING = 200


class Found(NamedTuple):
    """A wanted column, and where the file has it."""

    wanted: Wanted
    position: int
    heading: str
    unit: str | None


def is_unit(text: str) -> bool:
    """Tell whether text is a unit that is common enough to be known without brackets."""
    return text.upper() != "N/A" and bool(_UNIT.fullmatch(unicodedata.normalize("NFKC", text)))


def split_unit(heading: str) -> tuple[str, str | None]:
    """Split ``Current (A)``, ``Current[A]`` or ``Current / A`` into a name and a unit."""
    heading = " ".join(heading.translate(_FULL_WIDTH).split())
    if len(heading) <= _LONGEST_HEADING:
        if _FUNCTION.fullmatch(heading):
            return heading, None
        if parts := _BRACKETED.fullmatch(heading):
            unit, *tolerance = _TOLERANCE.split(parts[2] or parts[3] or "")
            if tolerance and not unit and split_unit(parts[1])[1]:  # As in "x (cm) (±1 mm)".
                return split_unit(parts[1])
            # In "(±0.01 m)" the tolerance gives the unit, but in "(±5 %)" it is relative.
            return parts[1], unit.strip(" ,;") or "".join(tolerance).strip().removesuffix("%") or None
        if (before := _TOLERANCE.split(heading)[0]) != heading and before.endswith((")", "]")):
            return split_unit(before)
    stem, _, unit = (part.strip() for part in heading.partition("/"))
    return (stem, unit) if stem and is_unit(unit) else (heading, None)


def unbracketed(text: str) -> str:
    """Take off the brackets around a unit that stands alone."""
    stem, unit = split_unit(text)
    return text if stem else unit or ""


def candidates(wanted: Sequence[Wanted], headings: Sequence[str]) -> dict[str, list[int]]:
    """Return the positions of the headings that fit each name best: none, one, or several that tie."""
    positions: dict[tuple[str, ...] | None, list[int]] = defaultdict(list)
    for position, heading in enumerate(headings):
        for spelling in filter(None, _spellings(heading)):
            positions[spelling].append(position)
    best = {}
    for column in wanted:
        spellings = enumerate([*_spellings(column.heading), *_spellings(column.name)])
        best[column] = next(((rank, positions[key]) for rank, key in spellings if key in positions), (0, []))
    # Only `columns=` may give two names one column. With both t and T in a model, the heading T is not also
    # a loose match for t, and V is a match for neither of "V (ch1)" and "V (ch2)".
    claims = defaultdict(list)
    for column, (rank, places) in best.items():
        for place in places:
            claims[place].append((rank, column.heading))
    return {
        column.name: [
            place
            for place in places
            if all(rank < other or heading == column.heading for other, heading in claims[place])
        ]
        for column, (rank, places) in best.items()
    }


def match(wanted: Sequence[Wanted] | None, headings: Sequence[str], units: Sequence[str] = ()) -> list[Found]:
    """Find each wanted column, or else all that have a heading. `units` is a row of units, if any."""
    wanted = _all_columns(headings) if wanted is None else wanted
    places, found = candidates(wanted, headings), []
    for column in wanted:
        if len(places[column.name]) > 1:
            both = " and ".join(
                f"{headings[place]!r} (column {place + 1})" for place in places[column.name][:5]
            )
            raise DataError(
                f"{column.name!r} matches {both} equally well. Rename one, or give the exact heading "
                f"in the model, as columns={{{column.name!r}: ...}}."
            )
        if not places[column.name] and column.required:
            named = [heading[:60] for heading in headings if heading]
            raise DataError(
                f"There is no column {column.heading!r}; the headings are {listing(named)}."
                f"{suggestion(column.heading, named)} If it goes by another name, say so in the model, as "
                f"columns={{{column.name!r}: ...}}."
            )
        for place in places[column.name]:
            below = units[place] if place < len(units) else ""
            heading = "" if _is_uncertainty(headings[place], headings) else headings[place]
            unit = _unit(column if heading else column._replace(heading=""), heading, below)
            found.append(Found(column, place, headings[place], unit))
    return found


def _is_uncertainty(heading: str, headings: Sequence[str]) -> bool:
    """Tell whether the brackets name another column: beside "T (s)", "u(T)" is not in teslas."""
    stem, inside = split_unit(heading)
    return stem in _UNCERTAINTIES and any(split_unit(other)[0] == inside for other in headings)


def _spellings(heading: str) -> list[tuple[str, ...] | None]:
    """Return keys on which two headings may agree, the closest agreement first."""
    stem, unit = split_unit(heading)
    loose = re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", stem).casefold())
    # Case tells symbols such as t and T apart, but not words.
    name = stem if len(stem) <= 2 else loose
    with_unit = [("name", name, _unit_key(unit)), ("loose", loose, _unit_key(unit))] if unit else [None, None]
    return [("exact", heading), *with_unit, ("name", name), ("loose", loose)]


def _unit_key(unit: str) -> str:
    """Ignore spaces, case and the spelling of micro, but keep milli from mega and pico from peta."""
    unit = "".join(unicodedata.normalize("NFKC", unit).split())
    pieces = re.split(r"((?<![^\W\d])[mMpP](?=[^\W\d]))", unit)
    key = "".join(piece if place % 2 else piece.casefold() for place, piece in enumerate(pieces))
    return key.replace("μ", "u").replace("ohms", "ω").replace("ohm", "ω")


def _unit(column: Wanted, heading: str, below: str) -> str | None:
    """Return a column's unit in the model's spelling, once sure that the file and the model agree."""
    if column.unit == DATES:  # Its cells will show whether it agrees.
        return DATES
    stated, beside = split_unit(column.heading)[1], split_unit(heading)[1]
    below = unbracketed(below).strip("-–")
    is_named_so = beside == stated and (column.unit or column.name == column.heading)
    if beside and not is_unit(beside) and (below or is_named_so):
        # In "Voltage (ch1)" the brackets hold part of the name.
        _require_same(column, heading, beside, stated)
        stated = beside = None
    if beside and below and _unit_key(beside) != _unit_key(below):
        raise DataError(f"The heading {heading!r} has the unit {below!r} below it. Correct one of the two.")
    for expected in (stated, column.unit):
        _require_same(column, heading, beside or below, expected)
    return column.unit or stated or beside or below or None


def _require_same(column: Wanted, heading: str, unit: str | None, expected: str | None) -> None:
    if unit and expected and _unit_key(unit) != _unit_key(expected):
        raise DataError(
            f"The column {heading!r} is in {unit!r}, but the model or its earlier data have {column.name!r} "
            f"in {expected!r}. Convert the values, and the column's heading with them."
        )


def _all_columns(headings: Sequence[str]) -> list[Wanted]:
    """Name each column by its heading, less its unit unless the names would then collide."""
    named = [heading for heading in headings if heading]
    parts = [split_unit(heading) for heading in named]
    uses = Counter(stem for stem, _ in parts)
    return [
        Wanted(stem if stem and uses[stem] == 1 and is_unit(unit or "") else heading, heading)
        for heading, (stem, unit) in zip(named, parts, strict=True)
    ]
