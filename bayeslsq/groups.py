"""Fit one model to each of many groups."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslsq.design.foreign import is_dask
from bayeslsq.design.keys import group_codes, position_of
from bayeslsq.distributions.marginal import StudentT, times
from bayeslsq.distributions.transformed import Exponentiated
from bayeslsq.dynamics import Static
from bayeslsq.errors import (
    BayesLsqError,
    DataError,
    ModelError,
    UnsupportedError,
    listing,
    require_kind,
)
from bayeslsq.inference.closed_form import noise_estimate
from bayeslsq.inference.digest import Digest
from bayeslsq.inference.states import Estimates, read_states
from bayeslsq.internals import posterior_of, prior_of, reader_of, rows_of
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import reorder
from bayeslsq.kernels.grouping import group_triangles
from bayeslsq.kernels.origin import FEW_ROWS, better_origin, is_far, residuals
from bayeslsq.kernels.stacks import merge_stacks, solve_stack
from bayeslsq.labels import labelled
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.priors.coefficients import GPrior
from bayeslsq.summary import COLUMNS, describe

_LARGEST_STACK_BYTES = 4 * 10**9


class UnknownGroupError(BayesLsqError, KeyError):
    """No group has this key."""

    __str__ = BayesLsqError.__str__


def fit_groups(model: Model, data: Any, by: Any) -> "Groups":
    """Fit `model` to each group's rows apart. The groups share their priors, but no parameter.

    Parameters
    ----------
    model : Model
        A formula learns its levels and constants from all the rows, so a coefficient means the same
        in every group.
    data : mapping or table
        As for `Model.fit`, or the pair ``(x, y)``. The rows may be in any order.
    by : str, list of str or array
        The column or columns that hold each row's key, or the keys themselves.
    """
    _check(model, data)
    model, rows = rows_of(model, data, trusting=True)
    if not model.names:
        raise DataError("The data have no usable row, so the formula has no columns. Pass some rows.")
    reader, length = reader_of(model), len(rows.target) + rows.dropped
    codes, keys = group_codes(reader.table(data), by, length, reader.drops_missing)
    if (needed := 8 * len(keys) * (len(model.names) + 1) ** 2) > _LARGEST_STACK_BYTES:
        raise ModelError(
            f"{len(keys):,} groups of {len(model.names):,} coefficients need {needed / 1e9:,.0f} GB, and the "
            f"limit is {_LARGEST_STACK_BYTES / 1e9:.0f} GB. Use fewer terms, or fit some groups at a time."
        )
    dropped = np.zeros(len(keys), np.intp)
    if rows.kept is not None:
        dropped += np.bincount(codes[~rows.kept & (codes >= 0)], minlength=len(keys))
        codes = codes[rows.kept]
    if reader.drops_missing and not (keyed := codes >= 0).all():
        rows, codes = rows.take(keyed), codes[keyed]

    sizes, log_scales = np.bincount(codes, minlength=len(keys)), rows.log_scales()
    stack = group_triangles(rows.design, rows.target, rows.multipliers(), codes, sizes)
    reader.check_trusted(max(stack.max(initial=0.0), -stack.min(initial=0.0)), data)
    counts = sizes if rows.counts is None else np.bincount(codes, rows.counts, len(keys))
    log_scale = np.zeros(len(keys)) if log_scales is None else np.bincount(codes, log_scales, len(keys))
    counts = counts.astype(float)
    origins = prior_of(model).origin_for(stack, _origins(stack, sizes, counts))
    if origins is not None:
        target = residuals(rows.design, rows.target, origins[codes])
        stack = group_triangles(rows.design, target, rows.multipliers(), codes, sizes)
    return Groups(model, keys, (stack, sizes, counts, log_scale, dropped), origins, length - len(codes))


def _origins(stack: Array, sizes: Array, counts: Array) -> Array | None:
    """Return a pilot fit for each group whose offset calls for one and zeros for the rest, or else None."""
    origins, long = np.zeros((len(stack), stack.shape[1] - 1)), np.flatnonzero(sizes >= FEW_ROWS)
    solved = solve_stack(stack[long], counts[long], origins[long])
    far = is_far(solved.magnitude, solved.residual, counts[long])
    origins[long[far]] = solved.mean[far]
    for group in np.flatnonzero(np.isnan(origins).any(axis=1)):  # Its rows leave some coefficient open.
        pilot = better_origin(stack[group], counts[group], None)
        origins[group] = 0.0 if pilot is None else pilot
    return origins if far.any() else None


class Groups(Mapping[Any, Posterior]):
    """The posterior of each group, by its key. Tables have the keys in order, and NaN for what is left open.

    Attributes
    ----------
    model : Model
    dropped : int
        The number of rows skipped for a missing value or key.
    """

    def __init__(
        self, model: Model, keys: pd.Index, digests: tuple[Array, ...], origins: Array | None, dropped: int
    ) -> None:
        self._origins = origins
        self.model, self.dropped, self._keys, self._digests = model, dropped, keys, digests

    @property
    def mean(self) -> pd.DataFrame:
        """The posterior means, with a row for each group and a column for each coefficient."""
        return labelled(self._estimates.mean.copy(), self._keys.view(), self.model.names)

    @property
    def sd(self) -> pd.DataFrame:
        """The posterior sds, laid out as `mean` is, with infinity where there is none."""
        return labelled(self._estimates.sd.copy(), self._keys.view(), self.model.names)

    @property
    def n(self) -> pd.Series:
        """The number of rows in each group."""
        return pd.Series(self._digests[1], self._keys.view(), name="n", copy=True)

    @property
    def identified(self) -> pd.Series:
        """Whether each group's rows and the priors determine all its coefficients."""
        return pd.Series(~np.isnan(self._estimates.mean).any(axis=1), self._keys.view(), name="identified")

    @property
    def table(self) -> pd.DataFrame:
        """A row for each group and coefficient: the key, `parameter`, `mean`, `sd`, `n` and `identified`."""
        return self._tidy(self.model.names, {"mean": self._estimates.mean, "sd": self._estimates.sd})

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Return `table` with each `median`, `lower` and `upper`, and the parameters fitted as logarithms.

        A prior that needs the integral over sigma makes this, unlike `table`, go group by group.
        """
        names, antilogs = self.model.names, reader_of(self.model).design.antilogs
        parameters = (*names, *antilogs)
        values = np.full((len(self), len(parameters), len(COLUMNS)), np.nan)
        sources = [*((name, None) for name in names), *antilogs.values()]
        prior, known = prior_of(self.model), ~np.isnan(self._estimates.mean)
        if prior.is_closed_form:
            counts = self._digests[2]
            probes = np.zeros((len(self), prior.width))
            solved = solve_stack(self._with_priors(), counts, probes, origin=self._origins)
            noise = noise_estimate(prior, solved.residual, solved.magnitude, counts, solved.rank)
            scale, dof = (np.broadcast_to(part, len(self)) for part in noise)
            for column, (name, rate) in enumerate(sources):
                at = known[:, names.index(name)], names.index(name)
                marginal = StudentT(
                    self._estimates.mean[at], times(solved.spread[at], scale[at[0]]), dof[at[0]]
                )
                values[at[0], column] = describe(Exponentiated(marginal, rate) if rate else marginal, prob)
        else:
            usable = known[:, [names.index(name) for name, _ in sources]]
            for position in range(len(self)):
                posterior = self._posterior(position)
                for column in np.flatnonzero(usable[position]).tolist():
                    values[position, column] = describe(posterior[parameters[column]], prob)
        return self._tidy(parameters, dict(zip(COLUMNS, np.moveaxis(values, 2, 0), strict=True)))

    def __getitem__(self, key: Any) -> Posterior:
        """Return one group's posterior. With several key columns, the key is a tuple."""
        if (position := position_of(self._keys, key)) is None:
            raise UnknownGroupError(f"There is no group {key!r}. The keys begin {listing(self._keys[:5])}.")
        return self._posterior(position)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return f"<Posteriors of {reader_of(self.model).design.text!r} for {len(self):,} groups>"

    def _posterior(self, position: int) -> Posterior:
        triangle, *sums = (field[position] for field in self._digests)
        origin = None if self._origins is None else self._origins[position].copy()
        digest = Digest(triangle.copy(), *(value.item() for value in sums))
        return posterior_of(self.model, digest._replace(origin=origin))

    @cached_property
    def _estimates(self) -> Estimates:
        return read_states(self._with_priors(), self._digests[2], prior_of(self.model), origin=self._origins)[
            0
        ]

    def _with_priors(self) -> Array:
        """Return each group's triangle merged with the priors that can be written as rows."""
        prior, (stack, _, counts, *_) = prior_of(self.model), self._digests
        if not prior.pseudo_count:
            return stack
        rows = prior.triangle[None]
        if prior.zellner:  # As `JointPrior.triangle_for`, for every group at once.
            covered, zellner = prior.zellner
            assert isinstance(zellner, GPrior)
            flat, rows = len(prior.flat), np.zeros_like(stack)
            rows[:, : len(covered), covered] = reorder(stack, np.array([*prior.flat, *covered]))[
                :, flat:-1, flat:-1
            ]
            g = np.asarray(zellner.g or np.where(counts > 0, counts, 1.0))
            rows = np.linalg.qr(rows / np.sqrt(g)[..., None, None], mode="r")
        if self._origins is not None:
            rows = np.broadcast_to(rows, stack.shape).copy()
            rows[..., -1] = (rows[..., :-1] @ (prior.means - self._origins)[..., None])[..., 0]
        merge_stacks(merged := stack.copy(), rows)
        return merged

    def _tidy(self, parameters: tuple[str, ...], values: dict[str, Array]) -> pd.DataFrame:
        columns = {
            "parameter": np.tile(np.array(parameters, dtype=object), len(self)),
            **{name: part.ravel() for name, part in values.items()},
            **{str(part.name): part.to_numpy().repeat(len(parameters)) for part in (self.n, self.identified)},
        }
        # A key named like one of the results, such as "n", must not hide it.
        names = [f"{name}_key" if name in columns else name for name in self._keys.names]
        return pd.DataFrame(columns, self._keys.repeat(len(parameters))).reset_index(names=names)


def _check(model: Model, data: Any) -> None:
    require_kind(model, Model, "fit_groups")
    if not isinstance(model.dynamics, Static):
        raise UnsupportedError(
            f"With {type(model.dynamics).__name__} each group is a stream with a state of its own. Keep a "
            "posterior for each group, and update it."
        )
    if reader_of(model).noise.cov is not None:
        raise UnsupportedError(
            "noise_cov ties rows together, so they cannot be split into groups. Fit each group with its own."
        )
    if isinstance(data, Iterator) or is_dask(data):
        raise UnsupportedError(
            "fit_groups needs its table in memory. Split the data by key, and pass one part at a time."
        )
