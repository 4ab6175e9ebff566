"""A posterior stated as a result: for a terminal, a notebook, a paper or a program."""

import contextlib
import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslsq.errors import BayesLsqError, ModelError, NotIdentifiedError, UnsupportedError, require_kind
from bayeslsq.inference.closed_form import ClosedForm
from bayeslsq.inference.marginals import NO_PROPER_POSTERIOR, probability
from bayeslsq.inference.noise_priors import Reciprocal
from bayeslsq.posterior import Posterior
from bayeslsq.report import markup, wording
from bayeslsq.report.digits import beside, correlation, degrees, percent, significant
from bayeslsq.report.estimates import Estimate, derived_estimate, parameter_estimates
from bayeslsq.report.markup import Block, Grid, Lines
from bayeslsq.report.units import units_of
from bayeslsq.studies.checks import run_checks

_LARGEST_MATRIX_SHOWN = 6
_LARGEST_MATRIX_EXPORTED = 200


def describe(
    post: Posterior,
    data: Any = None,
    prob: float = 0.95,
    *,
    derived: Mapping[str, str] | Sequence[str] = (),
    hdi: bool = False,
    concise: bool = False,
) -> "Description":
    """State a posterior's results, rounded by their uncertainty. ``print(post)`` shows the same.

    Parameters
    ----------
    post : Posterior
    data : mapping or table, optional
        The rows that were fitted. With them, an outlying row is looked for.
    prob : float
        The probability that each interval holds.
    derived : sequence or mapping of str
        Expressions to state as well, such as ``["1/R"]`` or, to name them, ``{"G": "1/R"}``.
    hdi : bool
        Whether the intervals are those of highest density, instead of equal tails.
    concise : bool
        Whether to write ``4.98(43)`` instead of ``4.98 ± 0.43``.
    """
    require_kind(post, Posterior, "describe")
    if not isinstance(derived, Mapping):
        derived = {text: text for text in ([derived] if isinstance(derived, str) else derived)}
    return Description(post, data, probability(prob), derived, hdi, concise)


class Description:
    """The results of a fit, in several formats. Get one from `describe`.

    Attributes
    ----------
    checks : list of Check
        Those that could be made, whether they passed or not.
    warnings : list of str
        What a reader must know before trusting the numbers. Empty if all is well.
    """

    def __init__(
        self, post: Posterior, data: Any, prob: float, derived: Mapping[str, str], hdi: bool, concise: bool
    ) -> None:
        self._post, self._prob, self._hdi, self._concise = post, prob, hdi, concise
        model = post.model
        self._units, self._priors = units_of(model), wording.priors_of(model) if model.names else {}
        if "sigma" in self._priors and "sigma" not in post.parameters:  # PyMC's name for the noise is kept.
            self._priors[post.parameters[-1]] = f"as sigma, {self._priors['sigma']}"
        self._parameters = parameter_estimates(post, prob, hdi) if model.names else {}
        self._derived, self._expressions = {}, dict(derived)
        for name, expression in derived.items():
            if name != expression and name in (*self._parameters, "sigma"):
                raise ModelError(f"{name!r} is a parameter of the model. Give {expression!r} another name.")
            self._derived[name] = derived_estimate(post, expression, prob, hdi)
        self.checks = run_checks(post, data) if model.names else []
        self.warnings = self._gaps() + [check.message for check in self.checks if not check.passed]

    def __str__(self) -> str:
        return markup.as_text(self._blocks())

    __repr__ = __str__

    def to_markdown(self) -> str:
        """Return the summary as Markdown."""
        return markup.as_markdown(self._blocks())

    def to_latex(self) -> str:
        """Return the summary as a LaTeX fragment, which needs no package."""
        return markup.as_latex(self._blocks())

    def to_html(self) -> str:
        """Return the summary as an HTML fragment. For a whole page, use `write_report`."""
        return markup.as_html(self._blocks())

    _repr_html_ = to_html

    def to_csv(self) -> str:
        """Return one line for each quantity, not rounded. No cell can run as a spreadsheet formula."""
        output = io.StringIO()
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(["name", *Estimate._fields[:-1], "unit", "prior"])
        for name, estimate, *labels in self._rows():
            numbers = ("" if math.isnan(number) else number for number in estimate[:-1])
            # Spreadsheets take "-inf" for a formula.
            cells = ("-Infinity" if number == -math.inf else number for number in numbers)
            writer.writerow(
                markup.spreadsheet_safe(cell) if isinstance(cell, str) else cell
                for cell in (name, *cells, *labels)
            )
        return output.getvalue()

    def to_dict(self) -> dict[str, Any]:
        """Return everything as plain data, not rounded, with None for a number that is not finite."""
        post, matrix = self._post, self._correlations()
        names, records = post.model.names, [_record(*row[1:]) for row in self._rows()]
        exported = matrix is not None and len(names) <= _LARGEST_MATRIX_EXPORTED
        return {
            "model": post.model.reader.design.text,
            "n": post.n,
            "effective_n": float(post.effective_n),
            "dropped": post.dropped,
            "prob": self._prob,
            "interval": "highest-density" if self._hdi else "equal-tailed",
            "parameters": dict(zip(self._parameters, records, strict=False)),
            "derived": dict(zip(self._derived, records[len(self._parameters) :], strict=True)),
            "correlation": matrix.to_dict() if exported else None,
            "chi_square": self._chi_square(),
            "log_evidence": self._log_evidence(),
            "checks": [check._asdict() for check in self.checks],
            "warnings": list(self.warnings),
        }

    def to_json(self) -> str:
        """Return `to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def results(self) -> list[Block]:
        """Return the table of estimates and what explains it, without the title or the warnings."""
        if not self._parameters:
            return []
        legend = self._legend()
        return [self._table(), *([Lines(legend)] if legend else []), *self._correlation_blocks()]

    def _blocks(self) -> list[Block]:
        post, model = self._post, self._post.model
        rows = f"{wording.rows_of(post.n, float(post.effective_n), post.dropped)} {wording.noise_of(model)}"
        return [
            Lines([model.reader.design.text], "title"),
            Lines(list(filter(None, [rows, wording.dynamics_of(model)]))),
            *self.results(),
            *(Lines([f"Warning: {warning}"], "warning") for warning in self.warnings),
        ]

    def _rows(self) -> list[tuple[str, Estimate, str, str]]:
        """Return the name, estimate, unit and prior of each quantity."""
        return [
            (name, estimate, self._units.get(name, ""), self._priors.get(name, ""))
            for name, estimate in (*self._parameters.items(), *self._derived.items())
        ]

    def _table(self) -> Grid:
        names, estimates, units, priors = zip(*self._rows(), strict=True)
        columns = [
            ("", names, False),
            ("estimate", [estimate.stated(self._concise) for estimate in estimates], True),
            ("unit", units, False),
            (
                f"{percent(self._prob)} {'HDI' if self._hdi else 'interval'}",
                [estimate.interval() for estimate in estimates],
                True,
            ),
            ("posterior sd", [_posterior_sd(estimate) for estimate in estimates], True),
            ("prior", priors, False),
        ]
        shown = [column for column in columns if any(column[1])]
        rows = zip(*([heading, *cells] for heading, cells, _ in shown), strict=True)
        return Grid(list(rows), [numeric for *_, numeric in shown])

    def _legend(self) -> list[str]:
        post, solution, lines = self._post, self._post.solution, []
        symbol = "In brackets" if self._concise else "After ±"
        if not isinstance(solution, ClosedForm):
            lines.append(f"{symbol} is the standard uncertainty: the posterior sd, averaged over sigma.")
        elif solution.dof > 0:
            dof = solution.dof
            meaning = (
                "the posterior sd." if dof == math.inf else "the Student-t's scale (the standard error)."
            )
            lines.append(f"{symbol} is the standard uncertainty: {meaning}")
            factor = max(np.nan_to_num([row[1].coverage_factor for row in self._rows()]))
            if factor:
                lines.append(f"Degrees of freedom: {degrees(dof)}. Coverage factor: k = {factor:.2f}.")
            prior = post.model.joint_prior
            if solution.scale and isinstance(prior.sigma, Reciprocal) and not prior.pseudo_count:
                lines.append(f"The classical residual sd is {significant(solution.scale, 3)}.")
        for name, estimate, *_ in self._rows():
            if estimate.is_median:
                carried = estimate.standard_uncertainty > 0
                origin = ", with an uncertainty propagated to first order" if carried else ""
                lines.append(f"The estimate of {name} is its median{origin}.")
        lines += [f"{name} = {text}." for name, text in self._expressions.items() if name != text]
        if (test := self._chi_square()) and test["statistic"] is not None:
            lines.append(
                f"Chi-square: {significant(test['statistic'], 3 if test['dof'] < 100 else 7)} on "
                f"{degrees(test['dof'])} degrees of freedom (p = {significant(test['p_value'], 2)})."
            )
        return lines

    def _correlation_blocks(self) -> list[Block]:
        matrix, names = self._correlations(), self._post.model.names
        if matrix is None or len(names) < 2:
            return []
        values = matrix.to_numpy()
        if 2 < len(names) <= _LARGEST_MATRIX_SHOWN:
            rows = [
                [name, *(correlation(values[row, at]) if at < row else "" for at in range(len(names) - 1))]
                for row, name in enumerate(names)
            ]
            return [Grid([["correlation", *names[:-1]], *rows[1:]], [False] + [True] * (len(names) - 1))]
        first, second = np.unravel_index((np.abs(values) - 2 * np.tri(len(names))).argmax(), values.shape)
        opening = "Correlation of" if len(names) == 2 else "The strongest correlation is that of"
        return [
            Lines([f"{opening} {names[first]} and {names[second]}: {correlation(values[first, second])}."])
        ]

    def _correlations(self) -> Any:
        if not self._parameters or len(self._post.solution.nulls):
            return None
        with np.errstate(all="ignore"):
            matrix = self._post.corr
        return matrix if np.isfinite(matrix.to_numpy()).all() else None

    def _chi_square(self) -> dict[str, Any] | None:
        with contextlib.suppress(UnsupportedError):
            if self._parameters and (test := self._post.chi_square).dof:
                return {name: _finite(value) for name, value in test._asdict().items()}
        return None

    def _log_evidence(self) -> float | None:
        with contextlib.suppress(BayesLsqError):
            return _finite(self._post.log_evidence)
        return None

    def _gaps(self) -> list[str]:
        """Say why a number is missing, or is not what it seems."""
        if not self._parameters:
            return ["This formula learns its coefficients from the first data, and has had none."]
        names = self._post.model.names
        if missing := [name for name in names if math.isnan(self._parameters[name].lower)]:
            return [str(NotIdentifiedError(missing))]
        is_proper = 0 < self._post.solution.sigma.median() < math.inf
        return [] if is_proper or not self._post.n else [NO_PROPER_POSTERIOR]


def _posterior_sd(estimate: Estimate) -> str:
    """Return the sd where it is not the standard uncertainty."""
    return beside(estimate.sd, estimate.sd) if 0 < estimate.dof < math.inf else ""


def _record(estimate: Estimate, unit: str, prior: str) -> dict[str, Any]:
    numbers = {name: _finite(value) for name, value in estimate._asdict().items() if name != "value"}
    return numbers | {"unit": unit or None, "prior": prior or None, "text": estimate.stated()}


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
