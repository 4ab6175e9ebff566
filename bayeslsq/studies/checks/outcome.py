"""What a check gives."""

from typing import NamedTuple, TypeAlias

#: The chance that one check fails when the model is right. At most seven apply to one fit.
LEVEL = 0.002

TOO_FEW = "too few rows"
NO_SCATTER = "the rows fit exactly"
ABSORBED = "the group effects could fit every row"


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


#: Whether a check passed, its message and any rows at fault. Or, as text, why it could not be made.
Outcome: TypeAlias = tuple[bool, str] | tuple[bool, str, tuple[str, ...]] | str
