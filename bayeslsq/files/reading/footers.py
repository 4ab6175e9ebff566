"""Find a row of statistics below a table, which would be fitted as one more reading."""

import re
from collections.abc import Collection, Sequence

from bayeslsq.errors import DataError
from bayeslsq.files.reading.numerals import MISSING
from bayeslsq.files.reading.request import quoted
from bayeslsq.files.reading.row import Row, is_value

_is_total = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|mean|average|avg\.?|summe|gesamt|mittelwert|totale|somme|合計|合计) ?:?",
    re.I,
).fullmatch
#: These may also name a sample or a site, so the word alone is not enough.
_is_statistic = re.compile(
    r"(?:(?:std?|standard)\.? ?(?:dev(?:iation)?|err(?:or)?)|std|sd|sem|variance|median|min(?:imum)?"
    r"|max(?:imum)?|slope|gradient|intercept|r\^?[2²])\.? ?:?",
    re.I,
).fullmatch
#: A sample's name, such as "5b" or "Run 6".
_is_numbered = re.compile(r"\d.*|.*\d\w?").fullmatch


def refuse_footer(rows: Sequence[Row], blanks: Collection[int], headings: Row, span: range) -> None:
    """Refuse a row whose label, by its word or by its place, is not that of a reading.

    Parameters
    ----------
    rows : sequence of Row
        The last rows of the table.
    blanks : collection of int
        The blank lines among them.
    headings : Row
    span : range
        The table's columns.
    """
    gaps = [
        at > 0 and any(rows[at - 1].line < line < row.line for line in blanks) for at, row in enumerate(rows)
    ]
    for at, row in enumerate(rows):
        place = next((place for place, cell in enumerate(row.cells) if _is_text(cell)), None)
        if place is None or (place > span.stop and is_value(row.cell(place + 1))):
            continue  # A label with a number of its own, beside the table, says nothing of this row.
        label, above = row.cells[place], [other.cell(place) for other in rows[:at]]
        # A label stands where the readings have a number, or in the margin. A remark has its own column.
        is_margin = place < span.start and not headings.cell(place)
        is_misplaced = not any(map(_is_text, above)) and (is_margin or any(map(is_value, above)))
        is_apart = at > 1 and gaps[at] and not gaps[at - 1]
        is_marked = is_apart and is_misplaced and not _is_numbered(label)
        if at >= len(rows) - 5 and sum(other.cell(place) == label for other in rows) == 1:
            # "average" may be a grade or a remark, but not in the first column, or in one of numbers.
            stands_out = place == 0 or not any(
                other.cell(place)[:1].isalpha() for other in rows if other != row
            )
            is_marked |= bool(_is_total(label)) and (stands_out or "total" in label.lower())
            is_marked |= bool(_is_statistic(label)) and (is_apart or is_misplaced)
        if is_marked:
            raise DataError(
                f"Line {row.line} is marked {quoted(label)}, so it seems to sum up the other rows. Remove "
                "it, or put '# ' before it. If it is a reading, label it as the others are."
            )


def _is_text(cell: str) -> bool:
    return cell not in MISSING and not is_value(cell) and any(map(str.isalpha, cell))
