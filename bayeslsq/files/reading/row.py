"""One line of a table, and what its cells look like."""

import re
from typing import NamedTuple

from bayeslsq.files.reading import dates, numerals

#: A number, a date or a time.
VALUE = f"{numerals.NUMBER}|{dates.DATE}|{dates.CLOCK}"
is_value = re.compile(VALUE).fullmatch
is_rule = re.compile(r"[-–=_:+ ]*").fullmatch
_is_formula_error = re.compile(r"#(?:N/A|[A-ZÄÖÜ/0_]+[!?]|NV|#+)").fullmatch


class Row(NamedTuple):
    """The cells of a line, without padding."""

    line: int
    cells: list[str]
    #: Whether its first cell was in quotes.
    is_quoted: bool = False

    @property
    def filled(self) -> int:
        """How many cells are not empty."""
        return len(self.cells) - self.cells.count("")

    @property
    def is_commented(self) -> bool:
        """Whether it starts as a comment or a Markdown fence does."""
        return self.cells[0].startswith(("#", "```")) and not _is_formula_error(self.cells[0])

    @property
    def starts_with_name(self) -> bool:
        """Whether its first cell could be one of R's row names: a word or a whole number, in quotes."""
        return self.is_quoted and (self.cells[0].isdigit() or not is_value(self.cells[0]))

    @property
    def is_rule(self) -> bool:
        """Whether it is a ruled line."""
        return all(map(is_rule, self.cells))

    @property
    def headings(self) -> list[str]:
        """The cells as a header would mean them: a header may be a comment, and a heading may wrap."""
        return [" ".join(cell.split()) for cell in (self.cells[0].lstrip("#"), *self.cells[1:])]

    def cell(self, position: int) -> str:
        """Return a cell, which is empty if the row stops short of it."""
        return self.cells[position] if position < len(self.cells) else ""
