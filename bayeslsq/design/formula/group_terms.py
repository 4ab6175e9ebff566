"""Lift group terms, such as ``(1 + x | g)``, out of a formula's outline. formulaic cannot parse their bar."""

import itertools
import re
from typing import NamedTuple

from bayeslsq.design.formula.outline import FormulaText, summands

_GROUP_TERM = re.compile(r"[ +]*\( (?P<left>[^|~]*)\| (?P<second>\| )?(?P<right>[^|]*)\) *")
_COLUMNS = re.compile(r"f\d+(?: [:/] f\d+)* ")
NOT_COLUMNS = (
    "right of a bar stands a column, or columns joined by ':' or '/', as in (1 | school/class). For crossed "
    "factors write (1 | a) + (1 | b), and compute anything else as a column of the data"
)


class GroupText(NamedTuple):
    """One group term, in the names of the outline.

    Attributes
    ----------
    effects : FormulaText
        A formula whose right side is what stands left of the bar.
    factors : list of tuple of str
        The columns of each grouping factor. ``a/b`` has two factors, ``a`` and ``a:b``.
    is_correlated : bool
        Whether the bar is single.
    """

    effects: FormulaText
    factors: list[tuple[str, ...]]
    is_correlated: bool


def split_groups(text: FormulaText) -> tuple[FormulaText, list[GroupText]]:
    """Return the formula without its group terms, and those terms."""
    if "|" not in text.outline:
        return text, []
    response, _, right = text.outline.partition("~")
    if "|" in response:
        text.refuse("a group term belongs right of the '~', as in 'y ~ x + (1 | g)'")
    parts = summands(right)
    groups = [_group(text, response, part) for part in parts if "|" in part]
    fixed = " ".join(part.strip() for part in parts if "|" not in part).removeprefix("+ ")
    return text.with_outline(f"{response}~ {fixed or 1}"), groups


def _group(text: FormulaText, response: str, summand: str) -> GroupText:
    if _depths(summand)[summand.index("|")] <= 0:
        text.refuse(
            "a bar must stand inside brackets, as in 'y ~ x + (1 + x | g)'. To fit each group apart, use "
            "fit_groups"
        )
    if summand.lstrip().startswith("-"):
        text.refuse("'-' cannot remove a group term. Leave it out or, for no intercept, write (0 + x | g)")
    found = _GROUP_TERM.fullmatch(summand)
    if not found or any(min(depths := _depths(side)) < 0 or depths[-1] for side in found.group(1, 3)):
        text.refuse(
            "a group term can only be added, and cannot be part of an interaction or of another bracket. "
            "For slopes that vary by group, write (1 + x | g)"
        )
    if not found["left"]:
        text.refuse("nothing stands left of a bar. For an intercept of each group, write (1 | g)")
    if not _COLUMNS.fullmatch(found["right"]):
        text.refuse(NOT_COLUMNS)
    nested = (tuple(re.findall(r"f\d+", part)) for part in found["right"].split("/"))
    effects = text.with_outline(f"{response}~ {found['left'].strip()}")
    effects.pitfalls = []
    return GroupText(effects, list(itertools.accumulate(nested)), not found["second"])


def _depths(outline: str) -> list[int]:
    """Return how many brackets are open before each character, and at the end."""
    return list(itertools.accumulate(((mark in "([") - (mark in ")]") for mark in outline), initial=0))
