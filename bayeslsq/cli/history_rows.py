"""Print a history piece by piece, in lines that keep one layout from the first piece to the last."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click
import msgspec
import numpy as np

from bayeslsq.cli.output import print_table
from bayeslsq.history import History, Path
from bayeslsq.terminal import one_line

if TYPE_CHECKING:
    import pandas as pd

    from bayeslsq.model import Model

_WIDTH = 12
_SCORES_IN_TEXT = ("innovation", "innovation_sd")
_SCORES = (*_SCORES_IN_TEXT, "forecast", "log_score")


class HistoryPrinter:
    """Prints one line for each row, as text, CSV or JSON, and the headings once."""

    def __init__(self, form: str, gain: bool) -> None:
        self._form, self._gain, self._started = form, gain, False

    def print(self, path: Path, frame: pd.DataFrame, model: Model) -> None:
        """Print the estimates that go with the rows of `frame`."""
        if not len(path):
            return
        labels = {"line": frame.index.tolist()}
        if time := model.dynamics.time:
            times = frame[time]
            labels["time"] = (times.astype(str) if times.dtype.kind in "mM" else times).tolist()
        estimates = {"mean": path.mean.to_numpy(), "sd": path.sd.to_numpy()}
        scores = {}
        if isinstance(path, History):
            if self._gain:
                estimates["gain"] = path.gain.to_numpy()
            kinds = _SCORES_IN_TEXT if self._form == "text" else _SCORES
            scores = {kind: getattr(path, kind).to_numpy() for kind in kinds}
        if self._form == "json":
            _print_json(labels, model.names, estimates, scores)
            return
        headings = [
            name if kind == "mean" else f"{kind}({name})" for name in model.names for kind in estimates
        ]
        numbers = np.stack(list(estimates.values()), axis=2).reshape(len(path), -1)
        printer = self._print_text if self._form == "text" else self._print_csv
        printer(labels, [*headings, *scores], np.column_stack([numbers, *scores.values()]))
        self._started = True

    def _print_csv(self, labels: dict[str, Any], headings: list[str], numbers: Any) -> None:
        import pandas as pd

        table = pd.concat([pd.DataFrame(labels), pd.DataFrame(numbers, columns=headings)], axis=1)
        print_table(table, "csv", header=not self._started)

    def _print_text(self, labels: dict[str, Any], headings: list[str], numbers: Any) -> None:
        headings = [one_line(heading) for heading in headings]
        widths = [max(_WIDTH, len(heading)) for heading in headings]
        start = "%6s %19s" if "time" in labels else "%6s"
        if not self._started:
            click.echo((start + "".join(f" %{width}s" for width in widths)) % (*labels, *headings))
        layout = start + "".join(f" %{width}.6g" for width in widths)
        click.echo("\n".join(layout % row for row in zip(*labels.values(), *numbers.T.tolist(), strict=True)))


def _print_json(
    labels: dict[str, Any], names: tuple[str, ...], estimates: dict[str, Any], scores: dict[str, Any]
) -> None:
    def records(columns: dict[str, Any]) -> list[dict[str, Any]]:
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    parameters = {
        name: records({kind: values[:, position].tolist() for kind, values in estimates.items()})
        for position, name in enumerate(names)
    }
    lines = (
        labels | {"parameters": records(parameters)} | {kind: row.tolist() for kind, row in scores.items()}
    )
    # msgspec writes null for a number that is not finite.
    click.echo(msgspec.json.Encoder().encode_lines(records(lines)), nl=False)
