"""The keys of a model, as model files and saved fits spell them.

Saved fits must open in every later release: add to these classes, but never rename or remove a key.
"""

from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from bayeslsq.errors import ModelError, listing, suggestion

MOVE_UP = " In TOML, a key of the whole model must come before the first [table]."
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Checked = TypeVar("_Checked")


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A table in which every key must be known."""


class PriorRecord(Record):
    """The prior of the coefficient that is its key or, with `names`, of those."""

    kind: Literal["normal", "flat", "g"] = "normal"
    names: list[str] | None = None
    mean: float | list[float] | None = None
    sd: float | None = None
    var: float | None = None
    cov: list[list[float]] | None = None
    noise_scaled: bool = False
    g: float | None = None


class Tagged(Record, tag_field="kind"):
    """A table whose `kind` says which keys it has."""


class FlatRecord(Tagged, tag="flat"):
    """A constant density of sigma."""


class HalfNormalRecord(Tagged, tag="half_normal"):
    """A half-normal prior on sigma."""

    scale: float


class HalfCauchyRecord(Tagged, tag="half_cauchy"):
    """A half-Cauchy prior on sigma."""

    scale: float


class HalfStudentTRecord(Tagged, tag="half_student_t"):
    """A half-Student-t prior on sigma."""

    scale: float
    dof: float


class ExponentialRecord(Tagged, tag="exponential"):
    """An exponential prior on sigma."""

    mean: float


class LogNormalRecord(Tagged, tag="log_normal"):
    """A log-normal prior on sigma."""

    log_mean: float
    log_sd: float


class InverseGammaVarianceRecord(Tagged, tag="inverse_gamma_variance"):
    """An inverse-gamma prior on the square of sigma."""

    shape: float
    scale: float


class ForgettingRecord(Tagged, tag="forgetting"):
    """Exponential forgetting."""

    factor: float | None = None
    half_life: float | str | None = None
    time: str | None = None


class WindowRecord(Tagged, tag="window"):
    """A moving window."""

    size: float | str
    time: str | None = None


class DriftRecord(Tagged, tag="drift"):
    """A random walk of the coefficients."""

    step_sd: float | dict[str, float]
    time: str | None = None


SigmaRecord = (
    FlatRecord
    | HalfNormalRecord
    | HalfCauchyRecord
    | HalfStudentTRecord
    | ExponentialRecord
    | LogNormalRecord
    | InverseGammaVarianceRecord
)


class ModelRecord(Record):
    """A model, stated by one of `equation`, `formula`, `curve` and `names`."""

    equation: str | None = None
    formula: str | None = None
    curve: Literal["exponential", "power_law", "logarithmic", "polynomial"] | None = None
    names: list[str] | None = None
    offset: str | None = None
    degree: int | None = None
    x: str | None = None
    y: str | None = None
    priors: dict[str, Literal["flat"] | PriorRecord] = {}
    noise_sd: float | str | SigmaRecord | None = None
    log_noise_sd: float | str | SigmaRecord | None = None
    response_sd: float | str | SigmaRecord | None = None
    noise_cov: list[list[float]] | None = None
    weights: str | None = None
    counts: str | None = None
    columns: dict[str, str] = {}
    units: dict[str, str] = {}
    levels: dict[str, list[str | bool | int | float]] = {}
    missing: Literal["error", "drop"] = "error"
    dynamics: ForgettingRecord | WindowRecord | DriftRecord | None = None


def validated(value: Any, expected: type[_Checked], path: tuple[str, ...] = ()) -> _Checked:
    """Return plain data as `expected`, or raise an error that names the key at fault."""
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        problem = str(error)
    # msgspec suggests no spelling, and hides the keys of a dict, so go down to the fault.
    options = get_args(expected) if get_origin(expected) in (Union, UnionType) else (expected,)
    if isinstance(value, dict):
        for key, inner in _types_of_keys(value, options, path).items():
            validated(value[key], inner, (*path, key))
    words = [word for option in options if get_origin(option) is Literal for word in get_args(option)]
    if words and isinstance(value, str):
        raise _not_one_of(value, words, path)
    problem = problem.replace("`object", "`table").replace(" | object", " | table").replace(" | null", "")
    stray = path[1:] and path[-1] in ModelRecord.__struct_fields__
    raise ModelError(f"{_place(path)} is not valid. {problem}.{MOVE_UP if stray else ''}")


def _types_of_keys(table: dict[str, Any], options: tuple[Any, ...], path: tuple[str, ...]) -> dict[str, Any]:
    for option in options:
        if get_origin(option) is dict:
            return dict.fromkeys(table, get_args(option)[1])
    records = {
        option.__struct_config__.tag: option for option in options if hasattr(option, "__struct_config__")
    }
    if not records:
        return {}
    kind = None if None in records else str(table.get("kind", ""))
    if kind not in records:
        raise _not_one_of(kind, list(records), (*path, "kind"))
    types = {field.name: field.type for field in msgspec.structs.fields(records[kind])}
    types |= {"kind": str} if kind else {}
    for key in table:
        if key not in types:
            stray = path and key in ModelRecord.__struct_fields__
            hint = MOVE_UP if stray else suggestion(key, types) or f" The keys are {', '.join(types)}."
            raise ModelError(f"{_place(path)} has an unknown key, {key[:80]!r}.{hint}")
    return {key: types[key] for key in table}


def _not_one_of(word: str | None, words: list[str], path: tuple[str, ...]) -> ModelError:
    found = f", not {word[:80]!r}.{suggestion(word, words)}" if word else "."
    return ModelError(f"{_place(path)} must be {'one of ' * (len(words) > 1)}{listing(words)}{found}")


def _place(path: tuple[str, ...]) -> str:
    return repr(".".join(path)) if path else "The file"
