"""The model: a design, priors, noise and dynamics."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from bayeslsq.design.arrays import Basis, Matrix
from bayeslsq.design.base import MOST_COEFFICIENTS, Design
from bayeslsq.design.equation import Equation, LogCurve
from bayeslsq.design.expression import names_in
from bayeslsq.design.noise import Noise
from bayeslsq.design.reader import Reader
from bayeslsq.design.rows import Rows
from bayeslsq.dynamics.base import Dynamics, Static
from bayeslsq.errors import ModelError, UnsupportedError, option, suggestion
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.joint_prior import OTHERS, JointPrior, PriorKey, Priors, checked_priors
from bayeslsq.inference.noise_priors import NoisePrior
from bayeslsq.inference.priors import Flat, Prior
from bayeslsq.labels import labelled
from bayeslsq.posterior import Posterior
from bayeslsq.streaming import Stream

NoiseSd: TypeAlias = float | str | NoisePrior | Flat | None
_CURVE_NOISE = {"noise_sd": "response_sd", "log_noise_sd": "noise_sd"}


class Model:
    """A Gaussian linear model. It never changes: fitting gives a `Posterior`.

    Parameters
    ----------
    statement : str or list of str
        An equation such as ``"V = R*I + b"``, a formula such as ``"y ~ x + C(site)"``, or the names of
        the columns of a design matrix.
    priors : mapping or prior, optional
        A prior for each coefficient, or for a tuple of them. An equation's parameters are these keys.
        Elsewhere a coefficient that is left out takes the prior under ``"*"``, which is `Flat` by
        default, and one prior alone stands for ``{"*": prior}``.
    noise_sd : float, str or prior, optional
        The sd of the noise on the left side as written: a number, a column, an expression of
        columns such as ``"sqrt(N)"``, or a prior on sigma. If left out it is unknown, with a density
        proportional to 1/sigma.
    response_sd : float, str or prior, optional
        Instead of `noise_sd` when the left side is ``log(y)``: the sd of y itself, which is carried to
        the log scale row by row.
    noise_cov : array_like, shape (n, n), optional
        Instead of `noise_sd`: the known covariance of the noise over the rows of one call.
    weights : str, optional
        Relative precisions: a column, or an expression of columns such as ``"1/x^2"``.
    counts : str, optional
        A column or an expression that says how many times each row was seen.
    columns : mapping, optional
        The column that holds each name, where the two differ.
    units : mapping, optional
        Labels for columns and parameters. They are shown and compared, never converted.
    levels : mapping, optional
        For a formula, all the levels of each category, baseline first.
    missing : {"error", "drop"}
        Whether a row with a missing value is refused, or skipped and counted.
    dynamics : Forgetting, Window or Drift, optional
        Lets the parameters change from row to row.

    Examples
    --------
    >>> model = Model("V = R*I", priors={"R": Flat()}, noise_sd=0.1)
    >>> model.fit({"I": [1, 2], "V": [5.1, 9.9]})["R"].mean()
    4.98
    """

    def __init__(
        self,
        statement: str | Sequence[str] | Design,
        priors: Priors = None,
        *,
        noise_sd: NoiseSd = None,
        response_sd: NoiseSd = None,
        noise_cov: ArrayLike | None = None,
        weights: str | None = None,
        counts: str | None = None,
        columns: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        levels: Mapping[str, Sequence[Any]] | None = None,
        missing: Literal["error", "drop"] = "error",
        dynamics: Dynamics | None = None,
    ) -> None:
        if missing not in ("error", "drop"):
            raise ModelError(f"`missing` must be 'error' or 'drop', not {missing!r}.")
        if not isinstance(dynamics, Dynamics | None):
            raise ModelError(
                option("dynamics"), f" must be Forgetting(...), Window(...) or Drift(...), not {dynamics!r}."
            )
        self._priors, self._dynamics = checked_priors(priors), dynamics or Static()
        design = _design(statement, self._priors, levels)
        noise = Noise.from_arguments(noise_sd, response_sd, noise_cov, weights, counts)
        aliases = _labels(columns, "columns")
        self._reader = Reader(
            design, noise, aliases, _labels(units, "units"), missing == "drop", self._dynamics.time
        )
        self._stated = {"noise_sd": noise_sd, "response_sd": response_sd, "noise_cov": noise.cov}
        self._check()

    @classmethod
    def from_basis(
        cls, basis: Callable[[Any], Any], names: Sequence[str], *, vectorized: bool = False, **options: Any
    ) -> Model:
        """Make the model ``y = basis(x) @ coefficients``, to be fitted as ``fit(x, y)``.

        Parameters
        ----------
        basis : callable
            Takes one row's x, and returns the value that multiplies each coefficient.
        names : sequence of str
        vectorized : bool
            Whether `basis` takes all of x at once, and returns a list of columns or an (n, p) array.
        **options
            As for `Model`.
        """
        return cls(Basis(basis, names, vectorized), **options)

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Model:
        """Read a model from a TOML file. Nothing in the file is run as code."""
        from bayeslsq.files.model_file import read_model

        return read_model(path)

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients. Those of a formula may be unknown, and so empty, until it has met data."""
        return self._reader.design.names

    @property
    def priors(self) -> Mapping[PriorKey, Prior]:
        """The priors on the coefficients, as stated."""
        return MappingProxyType(self.joint_prior.stated if self.names else self._priors)

    @property
    def units(self) -> Mapping[str, str]:
        """The unit labels, as stated or as read from a file's headings."""
        return MappingProxyType(self._reader.units)  # type: ignore[arg-type]

    @property
    def dynamics(self) -> Dynamics:
        """How the parameters change from row to row."""
        return self._dynamics

    @property
    def reader(self) -> Reader:
        """The design, the noise and the column names: all that turns a table into rows."""
        return self._reader

    @cached_property
    def joint_prior(self) -> JointPrior:
        """The priors of all parameters, laid out as arrays."""
        design = self._reader.design
        margin = self._dynamics.rounding_margin
        return JointPrior(
            design.names, self._priors, self._reader.noise.sigma, design.groups, margin, _intercept(design)
        )

    @cached_property
    def _stream(self) -> Stream:
        return Stream(self)

    @cached_property
    def prior(self) -> Posterior:
        """The posterior before any data, from which a stream starts."""
        return Posterior(self, self._dynamics.start(self.joint_prior) if self.names else Digest.empty(0))

    def fit(self, data: Any, y: ArrayLike | None = None) -> Posterior:
        """Return the posterior given `data`. This is the same as ``model.prior.update(data)``.

        Parameters
        ----------
        data : mapping or table
            A mapping of sequences or scalars, or a pandas, Polars or Arrow table. For a basis function
            or a design matrix, x. An iterator of such chunks, or a Dask collection, is read piece by piece.
        y : array_like, optional
            The response, for a basis function or a design matrix.
        """
        return self.prior.update(data, y)

    def rows(
        self, data: Any, y: Any = None, noise_cov: Any = None, trusting: bool = False
    ) -> tuple[Model, Rows]:
        """Return the model as `data` settle it (a formula's encoding, a file's units), and their rows."""
        reader, rows = self._reader.read(data, y, noise_cov, trusting)
        return self.with_reader(reader), rows

    def with_reader(self, reader: Reader) -> Model:
        """Return this model with a reader that has been settled further."""
        if reader is self._reader:
            return self
        model = copy.copy(self)
        model._reader = reader
        model._check()
        return model

    def replace(self, **changes: Any) -> Model:
        """Return a model like this one, with some of the arguments of `Model` changed.

        Giving any of `noise_sd`, `response_sd` and `noise_cov` clears the other two. For `exponential`
        and `power_law`, `noise_sd` and `log_noise_sd` mean what they do there.
        """
        arguments = self.arguments()
        # `response_sd` is a word of `Model` alone, so beside it `noise_sd` is one too.
        if (
            isinstance(changes.get("statement", self._reader.design), LogCurve)
            and "response_sd" not in changes
        ):
            changes = {_CURVE_NOISE.get(name, name): value for name, value in changes.items()}
        if (labels := self._reader.noise.cov_index) is not None:
            arguments["noise_cov"] = labelled(arguments["noise_cov"], labels, tuple(labels))
        design, levels = self._reader.design, getattr(self._reader.design, "levels", None)
        arguments["levels"] = None
        old, new = self._reader.aliases, _labels(changes.get("columns", self._reader.aliases), "columns")
        moved = {name for name in (*old, *new) if old.get(name, name) != new.get(name, name)}
        # What was learnt from other columns, or under other levels, no longer holds.
        arguments["units"] = {name: unit for name, unit in self.units.items() if name not in moved}
        if "levels" in changes or (moved and hasattr(design, "levels")):
            arguments |= {"statement": design.text, "levels": levels}
        for name in changes.keys() - arguments.keys():
            raise ModelError(f"Model has no argument {name!r} to replace.{suggestion(name, arguments)}")
        if changes.keys() & self._stated.keys():
            arguments |= dict.fromkeys(self._stated)
        return Model(**arguments | changes)

    def arguments(self) -> dict[str, Any]:
        """Return arguments with which `Model` makes this model again."""
        reader, noise = self._reader, self._reader.noise
        sds, weights, counts = (rule and str(rule) for rule in (noise.sds, noise.weights, noise.counts))
        return {
            "statement": reader.design,
            "priors": dict(self.priors),
            **{name: sds if isinstance(sd, str) else sd for name, sd in self._stated.items()},
            "weights": weights,
            "counts": counts,
            "columns": dict(reader.aliases),
            "units": dict(reader.units),
            "missing": "drop" if reader.drops_missing else "error",
            "dynamics": None if isinstance(self._dynamics, Static) else self._dynamics,
        }

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, so that a copy with another reader works it out again."""
        return {name: getattr(self, name) for name in ("_priors", "_dynamics", "_reader", "_stated")}

    def __repr__(self) -> str:
        arguments = self.arguments()
        design = arguments.pop("statement")
        text = list(design.names) if isinstance(design, Matrix) and not design.offset else design.text
        if isinstance(design, Equation):  # Its parameters are the keys of its priors, so name them all.
            covered = [
                (tuple(design.names[at] for at in block), prior) for block, prior in self.joint_prior.blocks
            ]
            arguments["priors"] = {names if names[1:] else names[0]: prior for names, prior in covered}
        arguments["levels"] = getattr(self._reader.design, "levels", None)
        if arguments["noise_cov"] is not None:
            arguments["noise_cov"] = ...
        shown = "".join(
            f", {name}={value!r}" for name, value in arguments.items() if value and value != "error"
        )
        return f"Model({text!r}{shown})"

    def _check(self) -> None:
        reader = self._reader
        design, noise = reader.design, reader.noise
        reader.check_aliases()
        if design.parts and "x" in noise.columns:
            raise ModelError(
                "For a design matrix, 'x' is the whole matrix, so the noise cannot be worked out from it. "
                "Give the weights or sds a column of their own."
            )
        if noise.on_response and not design.log_rate:
            raise ModelError(
                option("response_sd"),
                " is for a left side such as log(y). For this model use ",
                option("noise_sd"),
                f", which is the sd of the whole left side, {design.response!r}.",
            )
        if noise.cov is not None and not isinstance(self._dynamics, Static):
            raise UnsupportedError(
                "noise_cov ties rows together, so they cannot be discounted, windowed or drifted one at a "
                "time. Leave out ",
                option("dynamics"),
                ", or give each row an sd of its own.",
            )
        if len(design.names) > MOST_COEFFICIENTS:
            raise ModelError(
                f"The model has {len(design.names):,} coefficients, and the limit is {MOST_COEFFICIENTS:,}. "
                "Use fewer terms or levels."
            )
        if not noise.is_known and "sigma" in (*design.names, *design.antilogs):
            raise ModelError(
                "'sigma' is the name of the unknown noise sd. Give the coefficient another name."
            )
        if design.names:
            self._dynamics.check(self.joint_prior)


def _intercept(design: Design) -> str | None:
    if isinstance(design, Equation):
        pairs = zip(design.names, design.factors, strict=True)
        return next((name for name, factor in pairs if not names_in(factor)), None)
    return "Intercept" if "Intercept" in design.names else None


def _labels(mapping: Mapping[str, str] | None, argument: str) -> dict[str, str]:
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping) or not all(
        isinstance(text, str) for pair in mapping.items() for text in pair
    ):
        raise ModelError(f"`{argument}` must map names to strings, but is {mapping!r}.")
    return dict(mapping)


def _design(
    statement: str | Sequence[str] | Design,
    priors: Mapping[PriorKey, Prior],
    levels: Mapping[str, Any] | None,
) -> Design:
    if isinstance(statement, str) and "~" in re.sub("`[^`]*`", "", statement):
        from bayeslsq.design.formula import Formula

        return Formula(statement, levels).unambiguous()
    if levels is not None:
        raise ModelError(
            option("levels"), " declares the categories of a formula, such as 'y ~ site'. Leave it out here."
        )
    if isinstance(statement, Design):
        return statement
    if isinstance(statement, str):
        keys = [key if isinstance(key, tuple) else (key,) for key in priors if key != OTHERS]
        return Equation(statement, list(dict.fromkeys(name for key in keys for name in key)))
    if not hasattr(statement, "__iter__"):
        raise ModelError(
            f"A model is an equation, a formula or a list of names, not {statement!r}. For a function use "
            "Model.from_basis, and for a file Model.from_file."
        )
    return Matrix(statement)
