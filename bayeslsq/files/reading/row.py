"""One line of a table, and what its cells look like."""

import re
from collections.abc import Collection
from typing import NamedTuple

from bayeslsq.files.reading import dates, headings, numerals

is_value = re.compile(f"{numerals.NUMBER}|{dates.DATE}|{dates.CLOCK}").fullmatch
_is_rule = re.compile(r"[-–=_:+ ]*").fullmatch
_is_formula_error = re.compile(r"#(?:N/A|[A-ZÄÖÜ/0_]+[!?]|NV|#+)").fullmatch


class Row(NamedTuple):
    """The cells of a line, without padding."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_commented(self) -> bool:
        return self.cells[0].startswith(("#", "```")) and not _is_formula_error(self.cells[0])

    @property
    def is_rule(self) -> bool:
        return all(map(_is_rule, self.cells))

    @property
    def headings(self) -> list[str]:
        return [" ".join(cell.split()) for cell in (self.cells[0].lstrip("#"), *self.cells[1:])]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""

    def holds_units(self, numeric: Collection[int], span: range) -> bool:
        """Tell a row of units from a row of data with words, such as OVERLOAD, in its `numeric` columns."""
        texts = {
            place: text for place, text in enumerate(self.headings) if place in span and not _is_rule(text)
        }
        bare = {place: headings.unbracketed(text) for place, text in texts.items()}
        if any(is_value(text) and texts[place] not in ("(1)", "[1]") for place, text in bare.items()):
            return False
        are_bracketed = bool(texts) and all(
            text not in (texts[place], *numerals.MISSING[1:]) for place, text in bare.items()
        )
        return are_bracketed or any(
            headings.is_unit(text) for place, text in bare.items() if place in numeric
        )
