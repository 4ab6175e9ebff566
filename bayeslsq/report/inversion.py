"""An inverse prediction in words."""

import math

from bayeslsq.digits import beside, degrees, percent, span, with_uncertainty
from bayeslsq.report.markup import Grid, Lines, as_text, warning
from bayeslsq.studies.inversion.inverse_prediction import Inversion


def inversion_text(result: Inversion) -> str:
    """Return what ``print`` shows of an `Inversion`."""
    name, spread, level = result.name, result.standard_uncertainty, percent(result.prob)
    source = {0: "a mean response", 1: "one new reading"}.get(
        result.readings, f"the mean of {result.readings:,} new readings at one {name}"
    )
    dof = "" if math.isnan(result.dof) else f" Degrees of freedom: {degrees(result.dof)}."
    rows = [
        [f"{level} Wald interval", span(*result.wald, spread)],
        [f"{level} Fieller set", " or ".join(_stretch(name, *ends, spread) for ends in result.fieller)],
    ]
    if posterior := result.posterior:
        sd = posterior.std()
        rows.append([f"{level} posterior interval", span(*posterior.interval(result.prob), sd)])
        rows.append(["posterior mean ± sd", with_uncertainty(posterior.mean(), sd)])
    opening = [
        f"{name} = {with_uncertainty(result.estimate, spread)} {result.unit}".rstrip(),
        f"From {source}. After ± is the standard uncertainty.{dof}",
    ]
    return as_text([Lines(opening), Grid(rows, [False, False]), *map(warning, result.warnings)])


def _stretch(name: str, lower: float, upper: float, spread: float) -> str:
    if math.isfinite(lower) and math.isfinite(upper):
        return span(lower, upper, spread)
    if math.isinf(lower) and math.isinf(upper):
        return f"any {name}"
    symbol, end = ("<=", upper) if math.isinf(lower) else (">=", lower)
    # Here the standard uncertainty means little, so it must not cost the end its digits.
    return f"{name} {symbol} {beside(end, min(spread, abs(end) / 100))}"
