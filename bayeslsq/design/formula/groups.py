"""Find a formula's term however it is spelt."""

from collections.abc import Iterator, Mapping, Sequence

from bayeslsq.design.formula.statement import parse_formula


class TermGroups(Mapping[str, Sequence[str]]):
    """The coefficients of each term. A key may be written in any way that the formula could have it."""

    def __init__(self, groups: Mapping[str, Sequence[str]], terms: Sequence[tuple[str, ...]]) -> None:
        self._groups, self._labels = groups, {frozenset(term): ":".join(term) for term in terms}

    def __getitem__(self, key: str) -> Sequence[str]:
        if key in self._groups:
            return self._groups[key]
        try:
            (term,) = parse_formula(f"`the response` ~ 0 + {key}").terms
        except ValueError:  # It is not valid, or is more than one term.
            raise KeyError(key) from None
        return self._groups[self._labels[frozenset(term)]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)
