"""Results as data that strict JSON can hold."""

import math
from typing import Any


def json_ready(value: Any) -> Any:
    """Return dicts, lists and scalars, with None for a number that is not finite and text for a date."""
    if isinstance(value, dict):
        return {key: json_ready(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(inner) for inner in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
