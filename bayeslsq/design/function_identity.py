"""Tell whether two Python functions are the same, even if one came back from another process."""

import dis
import functools
import pickle
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

_DEEPEST = 6


def identity_of(value: Any, depth: int = 0) -> Any:
    """Return what `value` computes with: for a function, its code and the values that it refers to."""
    if isinstance(value, functools.partial):
        value = value.func, value.args, list(value.keywords.items())
    if depth > _DEEPEST:
        return None
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, list | tuple):
        return [identity_of(item, depth) for item in value]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, identity_of(value.co_consts, depth)
    if isinstance(value, FunctionType):
        used = [value.__globals__.get(name) for name in _names(value.__code__)]
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, used, captured, value.__defaults__, value.__kwdefaults__]
        return identity_of(parts, depth + 1)
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return id(value)


def _names(code: CodeType) -> Iterator[str]:
    """Yield the global names that code loads."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
