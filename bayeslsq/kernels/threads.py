"""Spread independent pieces of work over threads."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def thread_count() -> int:
    """Return the usable cores, or the lowest thread limit that the environment or threadpoolctl sets."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [int(value) for name in _LIMITS if (value := os.environ.get(name, "")).isdigit()]
    if "threadpoolctl" in sys.modules:  # Otherwise it cannot have set one.
        limits += [library.num_threads for library in _blas_libraries()]
    return min([cores, *filter(None, limits)])


@functools.cache
def _blas_libraries() -> Any:
    """Return threadpoolctl's handles, which take milliseconds to find."""
    return sys.modules["threadpoolctl"].ThreadpoolController().select(user_api="blas").lib_controllers


def parallel_map(function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> list[Result]:
    """Apply `function` to each piece, keeping their order. Work starts as soon as a piece is yielded.

    No thread outlives the call, so a later ``fork`` is safe.
    """
    workers = 1 if isinstance(pieces, Sized) and len(pieces) < 2 else thread_count()
    if workers == 1:
        return [function(piece) for piece in pieces]
    with ThreadPoolExecutor(workers) as pool:
        futures = []
        for piece in pieces:
            futures.append(pool.submit(function, piece))
            if not isinstance(pieces, Sized) and len(futures) > 2 * workers:
                futures[-2 * workers - 1].result()  # Pieces that are made on demand must not pile up.
        return [future.result() for future in futures]
