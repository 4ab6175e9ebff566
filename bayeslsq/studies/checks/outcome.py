"""What a check gives."""

from typing import NamedTuple

#: The chance that one check fails when the model is right. At most six apply to one fit.
LEVEL = 0.002

TOO_FEW = "too few rows"
NO_SCATTER = "the rows fit exactly"


class Check(NamedTuple):
    """The outcome of one check.

    Attributes
    ----------
    name : str
    passed : bool
    message : str
        What was found and, after a failure, how far to trust the intervals and what to do.
    rows : tuple of str
        The rows at fault, such as "line 12".
    """

    name: str
    passed: bool
    message: str
    rows: tuple[str, ...] = ()


class NotMade(NamedTuple):
    """A check that applies to the model, but could not be made."""

    name: str
    reason: str
