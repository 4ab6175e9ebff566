"""Set out the findings as a table, with the notes that explain it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayeslsq.inference.closed_form import ClosedForm
from bayeslsq.internals import prior_of, solution_of
from bayeslsq.kernels import Array
from bayeslsq.priors.scalar import Reciprocal
from bayeslsq.report.digits import beside, correlation, degrees, percent, significant
from bayeslsq.report.estimates import Estimate
from bayeslsq.report.findings import Findings
from bayeslsq.report.markup import Block, Grid, Lines

_LARGEST_MATRIX_SHOWN = 6


class _Column(NamedTuple):
    heading: str
    cells: Sequence[str]
    is_numeric: bool = False


def result_blocks(findings: Findings, concise: bool) -> list[Block]:
    """Return the table of estimates, its notes, and the correlations."""
    if not findings.parameters:
        return []
    blocks: list[Block] = [_table(findings, concise)]
    if notes := [*_uncertainty_notes(findings, concise), *_other_notes(findings)]:
        blocks.append(Lines(notes))
    names, matrix = findings.post.model.names, findings.correlations
    if matrix is not None and len(names) > 1:
        blocks.append(_correlations(names, matrix.to_numpy()))
    return blocks


def _table(findings: Findings, concise: bool) -> Grid:
    names, estimates, units, priors, _ = zip(*findings.quantities, strict=True)
    interval = f"{percent(findings.prob)} {'HDI' if findings.hdi else 'interval'}"
    columns = [
        _Column("", names),
        _Column("estimate", [estimate.stated(concise) for estimate in estimates], is_numeric=True),
        _Column("unit", units),
        _Column(interval, [estimate.interval() for estimate in estimates], is_numeric=True),
        _Column("posterior sd", [_posterior_sd(estimate) for estimate in estimates], is_numeric=True),
        _Column("prior", priors),
    ]
    shown = [column for column in columns if any(column.cells)]
    rows = zip(*([column.heading, *column.cells] for column in shown), strict=True)
    return Grid(list(rows), [column.is_numeric for column in shown])


def _posterior_sd(estimate: Estimate) -> str:
    """Return the sd where it is not the standard uncertainty."""
    return beside(estimate.sd, estimate.sd) if 0 < estimate.dof < math.inf else ""


def _uncertainty_notes(findings: Findings, concise: bool) -> Iterator[str]:
    solution, prior = solution_of(findings.post), prior_of(findings.post)
    opening = f"{'In brackets' if concise else 'After ±'} is the standard uncertainty:"
    if not isinstance(solution, ClosedForm):
        yield f"{opening} the posterior sd, averaged over sigma."
    elif solution.dof > 0:
        is_normal = solution.dof == math.inf
        meaning = "the posterior sd" if is_normal else "the Student-t's scale (the standard error)"
        yield f"{opening} {meaning}."
        if factor := max(np.nan_to_num([one.estimate.coverage_factor for one in findings.quantities])):
            yield f"Degrees of freedom: {degrees(solution.dof)}. Coverage factor: k = {factor:.2f}."
        if solution.scale and isinstance(prior.sigma, Reciprocal) and not prior.pseudo_count:
            yield f"The classical residual sd is {significant(solution.scale, 3)}."


def _other_notes(findings: Findings) -> Iterator[str]:
    if any(one.estimate.extra_digits for one in findings.parameters):
        yield "Keep all the digits of the estimates: with fewer, their rounding errors would move the curve."
    for name, estimate, *_ in findings.quantities:
        if estimate.is_median:
            is_carried = estimate.standard_uncertainty > 0
            origin = ", with an uncertainty propagated to first order" if is_carried else ""
            yield f"The estimate of {name} is its median{origin}."
    yield from (f"{one.name} = {one.expression}." for one in findings.derived if one.name != one.expression)
    if (test := findings.chi_square) and math.isfinite(test.statistic):
        yield (
            f"Chi-square: {significant(test.statistic, 3 if test.dof < 100 else 7)} on "
            f"{degrees(test.dof)} degrees of freedom (p = {significant(test.p_value, 2)})."
        )


def _correlations(names: Sequence[str], values: Array) -> Block:
    """Return the lower triangle of a small matrix, and otherwise the strongest correlation."""
    width = len(names)
    if 2 < width <= _LARGEST_MATRIX_SHOWN:
        rows = [
            [names[row], *map(correlation, values[row, :row]), *[""] * (width - 1 - row)]
            for row in range(1, width)
        ]
        return Grid([["correlation", *names[:-1]], *rows], [False] + [True] * (width - 1))
    above_diagonal = np.where(np.tri(width, dtype=bool), -1.0, np.abs(values))
    first, second = divmod(int(above_diagonal.argmax()), width)
    opening = "Correlation of" if width == 2 else "The strongest correlation is that of"
    return Lines([f"{opening} {names[first]} and {names[second]}: {correlation(values[first, second])}."])
