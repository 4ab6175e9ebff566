"""A report as one HTML page that needs no other file."""

import datetime
import hashlib
import os
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np

import bayeslsq
from bayeslsq.errors import FileError, require_kind
from bayeslsq.files.atomic import write_atomically
from bayeslsq.posterior import Posterior
from bayeslsq.report import figures, wording
from bayeslsq.report.description import Description, describe
from bayeslsq.report.destination import require_page_path
from bayeslsq.report.markup import Grid, Lines, as_html, html_text
from bayeslsq.report.text import table_cells

File = str | os.PathLike[str]

_MOST_COMPARISONS = 40
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header>
<h1>{title}</h1>
<p><code>{model}</code></p>
{summary}
</header>
<main>
{sections}
</main>
</body>
</html>
"""


def write_report(
    post: Posterior,
    data: Any,
    path: File,
    *,
    check: Any = None,
    source: File | Sequence[File] | None = None,
    seed: int | None = None,
    prob: float = 0.95,
    title: str | None = None,
    derived: Mapping[str, str] | Sequence[str] = (),
) -> None:
    """Write a page with the results, plots, checks and assumptions, and what is needed to repeat the fit.

    Parameters
    ----------
    post : Posterior
    data : mapping or table, or None
        The rows that were fitted. Without them the page has no plot of the readings and no outlier check.
    path : str or path
        It must end in ``.html`` or ``.htm``. An earlier page is replaced, but no other file.
    check : optional
        The result of `crosscheck`.
    source : path or sequence of paths, optional
        The files that the data came from. The page gives each one's name, without its folder, and its hash.
    seed : int, optional
        The seed that the cross-check was run with, for the record.
    prob, derived
        As for `describe`.
    title : str, optional
    """
    require_kind(post, Posterior, "write_report")
    require_page_path(path)
    description, model = describe(post, data, prob, derived=derived), post.model
    files = [] if source is None else [source] if isinstance(source, str | os.PathLike) else list(source)
    provenance, warnings = (
        _provenance(post, data, files, check, seed, bool(derived)),
        list(description.warnings),
    )
    if check is not None and not check.passed:
        warnings.append(f"The cross-check did not pass. Its verdict is: {check.verdict}.")
    assumptions = wording.assumptions_of(model) if model.names else []
    sections = {
        "Results": as_html(description.results()),
        "Plots": figures.fit_figures(post, data, prob),
        "Checks": _checks(description),
        "Cross-check": "" if check is None else _crosscheck(check),
        "Assumptions": f"<ul>{''.join(f'<li>{html_text(line)}</li>' for line in assumptions)}</ul>",
        "Reproduction": _definitions({term: f"<code>{html_text(text)}</code>" for term, text in provenance}),
    }
    summary = [
        Lines([wording.rows_of(post.n, float(post.effective_n), post.dropped), wording.noise_of(model)]),
        *(Lines([f"Warning: {warning}"], "warning") for warning in warnings),
    ]
    page = _PAGE.format(
        title=html_text(title or "Bayesian least-squares fit"),
        style=resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8"),
        model=html_text(model.reader.design.text),
        summary=as_html(summary),
        sections="\n".join(
            f'<section id="{heading.lower()}">\n<h2>{heading}</h2>\n{body}\n</section>'
            for heading, body in sections.items()
            if body
        ),
    )
    write_atomically(path, page.encode())


def _checks(description: Description) -> str:
    verdicts = {True: "<b>Passed.</b>", False: '<b class="failed">Failed.</b>'}
    made = {
        check.name.capitalize(): f"{verdicts[check.passed]} {html_text(check.message)}"
        for check in description.checks
    }
    return _definitions(made) if made else "<p>No check can be made of this model with these rows.</p>"


def _crosscheck(check: Any) -> str:
    table = check.table.round({"z": 1, "r_hat": 3}).assign(ess=check.table["ess"].round(-1))
    notes = [
        "The exact result stands beside that of the sampler. z is their gap in Monte Carlo standard errors "
        "(mcse), r_hat is near 1 if the chains agree, and ess is the effective number of draws."
    ]
    if len(table) > _MOST_COMPARISONS:
        notes.append(
            f"Of {len(table):,} comparisons, the {_MOST_COMPARISONS} with the largest gaps are shown."
        )
        table = table.sort_values("z", key=abs, ascending=False).head(_MOST_COMPARISONS)
    verdict = f"<p><b>Verdict: {check.verdict}.</b> {html_text(check.reason)}</p>"
    return verdict + as_html([Grid(*table_cells(table, 4)), Lines(notes)]) + figures.crosscheck_figures(check)


def _provenance(
    post: Posterior, data: Any, files: list[File], check: Any, seed: int | None, simulates: bool
) -> list[tuple[str, str]]:
    facts = [("Model", repr(post.model))]
    for number, file in enumerate(filter(lambda file: os.fspath(file) != "-", files), start=1):
        facts.append((f"File {number}" if len(files) > 1 else "File", _file_hash(Path(file))))
    if data is not None:
        rows, digest = post.model.rows(data)[1], hashlib.sha256()
        for values in (rows.design, rows.target, rows.dense_multipliers()):
            digest.update(np.ascontiguousarray(values, "<f8").data)
        facts.append(("Rows", f"{len(rows.target):,} as fitted, SHA-256 {digest.hexdigest()}"))
    seeds = [] if seed is None and check is None else [f"{'not recorded' if seed is None else seed}"]
    seeds += ["0 for derived quantities that need draws"] * simulates
    facts.append(("Seed", "; ".join(seeds) or "none: the results use no random numbers"))
    packages = ["numpy", "scipy", "numba", "pandas", "matplotlib"] + ["pymc", "arviz"] * (check is not None)
    versions = [f"bayeslsq {bayeslsq.__version__}", f"Python {platform.python_version()}"]
    facts.append(
        ("Versions", ", ".join(versions + [f"{name} {metadata.version(name)}" for name in packages]))
    )
    return [*facts, ("Written", f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC")]


def _file_hash(file: Path) -> str:
    if file.exists() and not file.is_file():  # A pipe cannot be read a second time.
        return file.name
    try:
        with file.open("rb") as stream:
            return f"{file.name}, SHA-256 {hashlib.file_digest(stream, 'sha256').hexdigest()}"
    except OSError as error:
        raise FileError(f"Cannot read the source {str(file)!r} to hash it: {error.strerror}.") from None


def _definitions(entries: Mapping[str, str]) -> str:
    """Return a list of terms, whose definitions are HTML already."""
    return f"<dl>{''.join(f'<dt>{term}</dt><dd>{text}</dd>' for term, text in entries.items())}</dl>"
