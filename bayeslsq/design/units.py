"""The units in headings. They are labels, which are compared and never converted."""

import re
import unicodedata
from collections.abc import Iterable

#: The unit of a column of dates.
DATES = "s since 1970"

_SYMBOL = (
    r"[TGMkhdcmuμnpf]?(?:m|g|s|A|V|Ω|[Oo]hms?|W|Wh|Ah|VA|J|N|Nm|Pa|Hz|F|H|T|S|C|K|L|l|M|mol|eV|bar|rad|lx|B)"
    r"|° ?[CFcf]?|%|%RH|‰|[$€£¥]|USD|EUR|min|hr?|d|yr?|ft|in|lbf?|psi|atm|Torr|mmHg|rpm|pp[mb]|dB[mAV]?"
    r"|(?i:deg ?[CF]?|(?:milli)?(?:volt|amp|ampere|watt|sec|second|metre|meter|degree|minute|hour|day)s?)"
)
_POWER = rf"(?:{_SYMBOL})(?:\^?[-−]?\d)?"
_UNIT = re.compile(rf"(?:1/)?{_POWER}(?: ?[/*·. ] ?{_POWER}){{0,4}}")
#: These say which value a column holds, and nothing of its scale, as "raw" or "normalised" would. It is they
#: that are listed, and not the units, because a rare unit that went unnoticed would give a wrong number.
_REMARK = re.compile(
    r"(?:measured|observed|calculated|computed|predicted|estimated|expected|fitted|simulated|corrected"
    r"|uncorrected|adjusted|calibrated|filtered|smoothed|indicated|applied|meas|obs|calc|est|exp|experimental"
    r"|theory|theoretical|model|actual|true|nominal|set|set ?point|target|reference|ref|mean|average|avg"
    r"|median|max|maximum|minimum|net|gross|initial|final|before|after|ambient|inside|outside|indoor|outdoor"
    r"|internal|external|inlet|outlet|input|output|upper|lower|top|bottom|left|right)\.?(?: value)?"
    r"|(?:ch|channel|sensor|probe|run|trial|sample)(?: ?#?\d+| [a-z])",
    re.IGNORECASE,
)
_BRACKETED = re.compile(
    r"(?P<stem>.*?) ?(?:\((?P<round>[^()]*(?:\([^()]*\)[^()]*)?)\)|\[(?P<square>[^\[\]]*)\])"
)
#: Brackets after these hold an argument. "Abs" and "exp " more often stand for absorbance and exposure.
_FUNCTION = re.compile(
    r"(?:.*\W)?(?:(?i:ln|lg|log(?:10|2|e)?|sqrt|(?:a|arc)?(?:sin|cos|tan)h?) ?|exp|√)\([^()]*\)"
)
_TOLERANCE = re.compile(r" ?(?:±|\+/?-) ?[\d.,]+(?:[eE][-+]?\d+)? ?")
_CASED_PREFIX = re.compile(r"((?<![^\W\d])[mMpP](?=[^\W\d]))")
_FULL_WIDTH = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")
_UNCERTAINTIES = ("u", "σ", "δ", "Δ", "sd", "err")
#: The patterns above take long over a longer text.
_LONGEST_HEADING = 200


def is_unit(text: str) -> bool:
    """Tell whether text is a unit that is common enough to be known without brackets."""
    return text.upper() != "N/A" and bool(_UNIT.fullmatch(unicodedata.normalize("NFKC", text)))


def split_unit(heading: str) -> tuple[str, str | None]:
    """Split ``I (A)``, ``I[A]``, ``I / A`` or ``I, A`` into a name and what may be a unit."""
    heading = " ".join(heading.translate(_FULL_WIDTH).split())
    if len(heading) > _LONGEST_HEADING or _FUNCTION.fullmatch(heading):
        return heading, None
    if parts := _BRACKETED.fullmatch(heading):
        stem, inside = _split_bracketed(parts["stem"], parts["round"] or parts["square"] or "")
        # In "Temp, °C (S/N: 1)" the brackets hold a note, as the colon shows.
        return split_unit(stem) if ":" in (inside or "") and "," in stem else (stem, inside)
    before, *tolerance = _TOLERANCE.split(heading)
    if tolerance and before.endswith((")", "]")):  # As in "x (m) ±0.01".
        return split_unit(before)
    for stem, _, unit in (heading.rpartition(","), heading.partition("/")):
        if stem.strip() and is_unit(unit.strip()):
            return stem.strip(), unit.strip()
    return heading, None


def is_uncertainty(heading: str, headings: Iterable[str]) -> bool:
    """Tell whether the brackets name another column: beside "T (s)", "u(T)" is not in teslas."""
    stem, inside = split_unit(heading)
    return stem in _UNCERTAINTIES and any(split_unit(other)[0] == inside for other in headings)


def unbracketed(text: str) -> str:
    """Take off the brackets around a unit that stands alone."""
    stem, unit = split_unit(text)
    return text if stem else unit or ""


def without_remarks(unit: str | None) -> str | None:
    """Return "°C" for "measured, °C", and None for "measured"."""
    kept = [part for part in (unit or "").split(",") if not _REMARK.fullmatch(part.strip())]
    return ",".join(kept).strip() or None


def unit_key(unit: str) -> str:
    """Ignore spaces, case and the spelling of micro, but keep milli from mega and pico from peta."""
    pieces = _CASED_PREFIX.split("".join(unicodedata.normalize("NFKC", unit).split()))
    key = "".join(piece if place % 2 else piece.casefold() for place, piece in enumerate(pieces))
    return key.replace("μ", "u").replace("ohms", "ω").replace("ohm", "ω")


def differ(one: str | None, other: str | None) -> bool:
    """Tell whether two units are both given, and are not one unit."""
    return bool(one and other and one != other and unit_key(one) != unit_key(other))


def _split_bracketed(stem: str, inside: str) -> tuple[str, str | None]:
    unit, *after_tolerance = _TOLERANCE.split(inside)
    if after_tolerance and not unit and split_unit(stem)[1]:  # As in "x (cm) (±1 mm)".
        return split_unit(stem)
    # In "(±0.01 m)" the tolerance gives the unit, but in "(±5 %)" it is relative.
    return stem, unit.strip(" ,;") or "".join(after_tolerance).strip().removesuffix("%") or None
