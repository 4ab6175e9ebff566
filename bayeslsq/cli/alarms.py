"""Name the readings that lie far from their forecast, and carry out --strict."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click
import numpy as np

from bayeslsq.cli.output import tell

if TYPE_CHECKING:
    from collections.abc import Iterable

    import pandas as pd

    from bayeslsq import History, Posterior

FAILED_CHECK = 1
_MOST_NAMED = 5


def alarm(
    before: Posterior, after: Posterior, frame: pd.DataFrame, place: str, history: History | None = None
) -> Any:
    """Warn of the rows of a frame that lie far from their forecast, and return the failed check or None."""
    from bayeslsq.studies.checks import Check
    from bayeslsq.studies.surprises import surprises

    scores = surprises(before, after, frame, history)
    if not (count := np.count_nonzero(scores)):
        return None
    worst = np.sort(np.argsort(-scores)[: min(count, _MOST_NAMED)])
    sizes = (f"{score:.1f}" if score < 1000 else "over 1,000" for score in scores[worst])
    lines = ", ".join(
        f"line {line} ({size} sds)" for line, size in zip(frame.index[worst], sizes, strict=True)
    )
    more = f" and {count - len(worst):,} more" if count > len(worst) else ""
    what = "A reading lies far from its" if count == 1 else "Some readings lie far from their"
    message = f"{what} forecast in {place}: {lines}{more}. Check what was measured there."
    tell(f"Warning: {message}")
    return Check("forecasts", False, message, tuple(f"line {line}" for line in frame.index[worst]))


def stop_if_failed(checks: Iterable[Any], path: str | None) -> None:
    """End a command under --strict if a check has failed."""
    if failed := list(dict.fromkeys(check.name for check in checks if not check.passed)):
        consequence = f", so nothing was saved to {path}" if path else ""
        tell(f"A check failed ({', '.join(failed)}){consequence}.")
        raise click.exceptions.Exit(FAILED_CHECK)
