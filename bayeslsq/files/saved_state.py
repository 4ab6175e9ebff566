"""What a saved fit keeps of its data. As in `schema`, a key is never renamed or removed."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from bayeslsq.dynamics import Drift
from bayeslsq.dynamics.forgetting import Fading
from bayeslsq.dynamics.window import Held
from bayeslsq.errors import FileError
from bayeslsq.files.schema import Count, Record
from bayeslsq.inference.digest import Digest
from bayeslsq.internals import likelihood_of
from bayeslsq.kernels import Array
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior

Nanoseconds = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
NotNegative = Annotated[float, Meta(ge=0)]


class ForgettingState(Record):
    """How lately each column of the triangle was informed, and when the last row came."""

    freshness: list[Annotated[float, Meta(ge=0, le=1)]]
    last_time: Nanoseconds | float | None = None


class WindowState(Record):
    """The rows in a window, oldest first."""

    design: list[list[float]]
    target: list[float]
    multipliers: list[NotNegative]
    counts: list[NotNegative]
    log_scales: list[float]
    times: list[Nanoseconds | float]


class State(Record):
    """The triangle, each row from its diagonal on, and the running sums."""

    rows: Count
    dropped: Count
    count: NotNegative
    log_scale: float
    triangle: list[list[float]]
    least_squares: list[float] | None = None
    forgetting: ForgettingState | None = None
    window: WindowState | None = None
    origin: list[float] | None = None
    last_time: Nanoseconds | float | None = None


def state_of(posterior: Posterior) -> State:
    """Return the record of a posterior's digest. A formula that has met no usable row has an empty one."""
    digest = (
        likelihood_of(posterior)
        if posterior.model.names
        else Digest.empty(0)._replace(dropped=posterior.dropped)
    )
    triangle = [row[position:].tolist() for position, row in enumerate(digest.triangle)]
    state = State(
        int(digest.rows), int(digest.dropped), float(digest.count), float(digest.log_scale), triangle
    )
    if digest.refined is not None:
        state.least_squares = digest.refined.tolist()
    if digest.origin is not None:
        state.origin = digest.origin.tolist()
    match digest.memory:
        case Fading(freshness, last_time):
            state.forgetting = ForgettingState(freshness.tolist(), last_time)
        case Held() as held:
            state.window = WindowState(
                *(getattr(held, key).tolist() for key in WindowState.__struct_fields__)
            )
        case last_time:
            state.last_time = last_time
    return state


def digest_from(state: State, model: Model) -> Digest:
    """Return the digest, once sure that it has the shapes that compiled loops will take on trust."""
    width = len(model.names)
    blank: Any = likelihood_of(model.prior).memory if width else None
    _require([len(row) for row in state.triangle] == list(range(width + 1, 0, -1)), "triangle")
    triangle = np.zeros((width + 1, width + 1))
    for position, row in enumerate(state.triangle):
        triangle[position, position:] = row
    _require(np.abs(triangle).max() < 1e140, "triangle")
    _require(isinstance(blank, Fading) == (state.forgetting is not None), "forgetting")
    _require(isinstance(blank, Held) == (state.window is not None), "window")
    timed_drift = isinstance(model.dynamics, Drift) and model.dynamics.time is not None
    _require(timed_drift or state.last_time is None, "last_time")
    _require(state.last_time is not None or not (timed_drift and state.rows), "last_time")
    memory: Any = state.last_time
    if state.forgetting:
        freshness = _vector(state.forgetting.freshness, width + 1, "freshness")
        memory = Fading(freshness, state.forgetting.last_time)
    elif state.window:
        memory = _held(state.window, blank, model.dynamics.time is not None)
    refined = None if state.least_squares is None else _vector(state.least_squares, width, "least_squares")
    return Digest(
        triangle=triangle,
        rows=state.rows,
        count=state.count,
        log_scale=state.log_scale,
        dropped=state.dropped,
        memory=memory,
        refined=refined,
        origin=None if state.origin is None else _vector(state.origin, width, "origin"),
    )


def _held(window: WindowState, blank: Held, timed: bool) -> Held:
    length, width = len(window.target), blank.design.shape[1]
    _require([len(row) for row in window.design] == [width] * length, "design")
    times = np.array(window.times) if window.times else blank.times
    _require(len(times) == (length if timed else 0) and np.can_cast(times.dtype, blank.times.dtype), "times")
    _require((times[1:] >= times[:-1]).all(), "times")
    return Held(
        design=np.array(window.design, float).reshape(length, width),
        times=times.astype(blank.times.dtype),
        target=_vector(window.target, length, "target"),
        multipliers=_vector(window.multipliers, length, "multipliers"),
        counts=_vector(window.counts, length, "counts"),
        log_scales=_vector(window.log_scales, length, "log_scales"),
    )


def _vector(values: list[float], length: int, key: str) -> Array:
    _require(len(values) == length, key)
    return np.array(values, float)


def _require(holds: Any, key: str) -> None:
    if not holds:
        raise FileError(f"Its {key!r} does not suit its model.")
