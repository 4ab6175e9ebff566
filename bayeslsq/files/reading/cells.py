"""Some cells of one column, and errors that point to one of them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from bayeslsq.errors import DataError, option

#: Taken off both ends of every cell. Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
PADDING = " \t\r\n\0\x1a\u00a0\u3000\u200b\ufeff"
#: What a column of numbers or dates may hold for "no value", besides any cell with no letter or digit.
MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "NaT", "null", "NULL", "None")


class AmbiguityError(DataError):
    """A cell can be read in two ways, and the rows so far do not say which."""


class Cells(NamedTuple):
    """Cells, with the lines and the heading by which a user can find them."""

    array: pa.Array
    lines: Sequence[int]
    heading: str

    def holding(self, array: pa.Array) -> "Cells":
        """Return the same places with other contents."""
        return self._replace(array=array)

    def doubt(self, bad: pa.Array, fault: str, question: str, name: str, choices: Iterable[str]) -> NoReturn:
        """Raise an `AmbiguityError` that offers each value of the option which would settle it."""
        offers = [part for choice in choices for part in (" or ", option(name, choice))]
        self.refuse(bad, fault, f"{question}, with ", *offers[1:], ".", error=AmbiguityError)

    def refuse(
        self, bad: pa.Array, fault: str, *remedy: object, error: type[DataError] = DataError
    ) -> NoReturn:
        """Raise an error about the first cell for which `bad` is true."""
        row = pc.index(bad, True).as_py()
        cell = quoted(str(self.array[row].as_py()))
        raise error(
            f"In line {self.lines[row]}, column {self.heading!r} holds {cell}, which {fault}. ", *remedy
        )


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    """Tell for each cell whether all of it matches a pattern."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def quoted(cell: str) -> str:
    """Quote a cell for a message, cutting a long one short."""
    return repr(cell if len(cell) <= 60 else f"{cell[:57]}...")


def spelt(values: pa.Array, spelling: Callable[[Any], Any]) -> pa.Array:
    """Return values as text. `spelling` is called only once for each different value."""
    encoded = values.dictionary_encode()
    texts = [str(spelling(value)) for value in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)
