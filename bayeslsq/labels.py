"""Put names on arrays. pandas is loaded only when a result is first read."""

import functools
from typing import Any

from bayeslsq.kernels import Array


def labelled(values: Array, index: Any, columns: tuple[str, ...] | None = None) -> Any:
    """Return a Series, or with `columns` a DataFrame, that takes over `values` without a copy."""
    import pandas as pd

    if isinstance(index, tuple):
        index = _names(index).view()
    if columns is None:
        return pd.Series(values, index, copy=False)
    return pd.DataFrame(values, index, _names(columns).view(), copy=False)


@functools.lru_cache(maxsize=64)
def _names(names: tuple[str, ...]) -> Any:
    """Return an index, which costs more to make than a small fit does."""
    import pandas as pd

    return pd.Index(names, dtype=object)
