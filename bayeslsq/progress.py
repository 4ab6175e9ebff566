"""Show on a terminal that a long job is under way."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 2.0


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each number of nodes done. A short or piped job shows nothing."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, total=total, unit=" nodes", delay=_QUIET_SECONDS, leave=False) as bar:
        yield bar.update
