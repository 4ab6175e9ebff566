"""A report as one HTML page that needs no other file."""

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from bayeslsq.errors import BayesLsqError, require_kind
from bayeslsq.files.atomic import write_atomically
from bayeslsq.internals import reader_of
from bayeslsq.posterior import Posterior
from bayeslsq.report import figures, wording
from bayeslsq.report.description import Description, describe
from bayeslsq.report.destination import require_page_path
from bayeslsq.report.markup import Grid, Lines, as_html, html_text, warning
from bayeslsq.report.reproduction import File, reproduction
from bayeslsq.studies.crosscheck import CrossCheck
from bayeslsq.terminal import table_cells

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
    check: CrossCheck | None = None,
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
        The rows that were fitted. Without them the page has no plot of the readings or checks of them.
    path : str or path
        It must end in ``.html`` or ``.htm``. An earlier page is replaced, but no other file.
    check : CrossCheck, optional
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
    if not isinstance(check, CrossCheck | None):
        raise BayesLsqError(f"`check` takes the result of crosscheck(model, data), not {check!r}.")
    description, model = describe(post, data, prob, derived=derived), post.model
    record = reproduction(post, data, source, seed, sampled=check is not None, derives=bool(derived))
    warnings = list(description.warnings)
    if check is not None and not check.passed:
        warnings.append(f"The cross-check did not pass. Its verdict is: {check.verdict}.")
    assumptions = wording.assumptions_of(model) if model.names else []
    sections = {
        "Results": as_html(description.results()),
        "Plots": figures.fit_figures(post, data, prob),
        "Checks": _checks(description),
        "Cross-check": "" if check is None else _crosscheck(check),
        "Assumptions": f"<ul>{''.join(f'<li>{html_text(line)}</li>' for line in assumptions)}</ul>",
        "Reproduction": _definitions({term: f"<code>{html_text(record[term])}</code>" for term in record}),
    }
    summary = [Lines([wording.rows_of(post), wording.noise_of(model)]), *map(warning, warnings)]
    page = _PAGE.format(
        title=html_text(title or "Bayesian least-squares fit"),
        style=resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8"),
        model=html_text(reader_of(model).design.text),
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
    for name, reason in description.not_checked.items():
        made[name.capitalize()] = f"Not checked: {html_text(reason)}."
    return _definitions(made) if made else ""


def _crosscheck(check: CrossCheck) -> str:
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


def _definitions(entries: Mapping[str, str]) -> str:
    """Return a list of terms, whose definitions are HTML already."""
    return f"<dl>{''.join(f'<dt>{term}</dt><dd>{text}</dd>' for term, text in entries.items())}</dl>"
