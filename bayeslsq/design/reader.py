"""Check a table and turn it into rows."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslsq.arguments import LARGEST, covariance_matrix
from bayeslsq.design.base import Design, read_vector
from bayeslsq.design.error_bars import check_error_bars
from bayeslsq.design.foreign import index_of, require_same_order
from bayeslsq.design.noise import Noise
from bayeslsq.design.rows import NewRows, Rows
from bayeslsq.design.screening import Screened
from bayeslsq.design.table import Table
from bayeslsq.design.units import DATES, differ, is_uncertainty, is_unit, split_unit, without_remarks
from bayeslsq.errors import DataError, ModelError, Remedy, UnsupportedError, listing, option, suggestion
from bayeslsq.kernels import Array

_MISSING_REMEDY = (" Correct it, or skip such rows with ", option("missing", "drop"), ".")
#: Unix seconds from 1973 to 2286. Years, serial days, 20240131 and milliseconds all lie outside.
_UNIX_SECONDS = (1e8, 1e10)


@dataclass(frozen=True)
class Reader:
    """All that decides how a table becomes rows."""

    design: Design
    noise: Noise
    aliases: Mapping[str, str]
    units: Mapping[str, str]
    drops_missing: bool
    time: str | None
    #: Columns that may have held dates without saying so, as those of a fit saved in the first format may.
    unrecorded: frozenset[str] = frozenset()

    @property
    def names(self) -> tuple[str, ...]:
        """The model's names for the columns that a fit reads."""
        return tuple(dict.fromkeys(self._value_names + ((self.time,) if self.time else ())))

    @cached_property
    def _value_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.design.inputs + self.design.outputs + self.noise.columns))

    @cached_property
    def expected_units(self) -> Mapping[str, str]:
        """The units that data must have: `units`, and the common ones in the model's headings."""
        in_headings = {}
        for name, heading in ({name: name for name in self.names} | dict(self.aliases)).items():
            unit = without_remarks(split_unit(heading)[1])
            if unit and is_unit(unit) and not is_uncertainty(heading, (*self.names, *self.aliases.values())):
                in_headings[name] = unit
        return {**in_headings, **self.units}

    @property
    def _clock(self) -> str:
        """Where the times are kept. The design may read the same column too, as plain numbers."""
        return f"{self.time} (as time)" if self.time in self._value_names else str(self.time)

    def check_aliases(self) -> None:
        """Refuse a `columns` argument that names what the model does not read."""
        for name in self.aliases:
            if name not in (*self.names, *self.design.parts, *self.noise.possible_headings):
                raise ModelError(
                    Remedy("`columns`", "--column"),
                    f" names {name!r}, but the model reads {listing(self.names)}."
                    f"{suggestion(name, self.names)} Write it as ",
                    Remedy("{name in the model: heading in the data}", "NAME=HEADING"),
                    ".",
                )

    def check_later(self, units: Mapping[str, str]) -> None:
        """Refuse later data whose `units` would relabel the rows that this reader has already given."""
        for name in (*self.names, *self.design.parts):
            unit, in_heading = units.get(name), without_remarks(split_unit(self.aliases.get(name, ""))[1])
            own = self.expected_units.get(name) or in_heading
            # The dynamics know for themselves whether their times were dates.
            may_be_dates = name in self.unrecorded or (name == self.time and name not in self._value_names)
            if not unit or (own and not differ(unit, own)) or (unit == DATES and may_be_dates):
                continue
            if unit == DATES:
                raise DataError(
                    f"These data have dates in {name!r}, but the fit was made from plain numbers there, "
                    "which may count in days. Write that column in the same way in both."
                )
            raise DataError(
                f"These data give {name!r} in {unit!r}, but nothing says that the fit's earlier data were in "
                f"{unit!r}. If they were, take the unit out of the heading, or fit them again with the "
                "unit in theirs. If they were not, convert the values."
            )

    def table(self, data: Any, y: Any = None) -> Table:
        """Return the arguments of `fit` as one table, under the model's names."""
        for name, heading in self.aliases.items():
            # A table may go by the headings or by the model's names, so no label may mean one in each.
            if self.aliases.get(heading, heading) != heading:
                raise ModelError(
                    Remedy("`columns`", "--column"),
                    f" reads {name!r} from the heading {heading!r}, which is also the model's "
                    "name for another column. Write the model with the headings, or rename that one.",
                )
        return Table(self.design.arrange(data, y, self.aliases), self.aliases)

    def screened(self, data: Any, y: Any = None, trusting: bool = False) -> Screened:
        """Return the columns that a fit reads, with bad rows refused or dropped.

        With `trusting`, the design's exposed columns are not searched for bad values, which would cost
        half as much as the fit. They then show in the triangle, and the caller must `check_trusted`.
        """
        table = self.table(data, y)
        if self.noise.possible_headings and (noise := self.noise.settled(table)) is not self.noise:
            return dataclasses.replace(self, noise=noise).screened(data, y)
        values = {name: self.column(table, name) for name in self._value_names}
        if self.time:
            values[self._clock] = table.times(self.time)
        columns = Screened(table, values)
        columns.screen(self.drops_missing, _MISSING_REMEDY, self.design.exposed if trusting else ())
        return columns

    def read(
        self, data: Any, y: Any = None, noise_cov: Any = None, trusting: bool = False
    ) -> tuple["Reader", Rows]:
        """Return the reader as these data settle it, and their rows."""
        trusting = trusting and noise_cov is None and self.noise.is_uniform and not self.drops_missing
        if trusting and self.design.is_ready(data, y):
            return self, Rows(data, y, None, y)
        columns = self.screened(data, y, trusting)
        table, reader = columns.table, self._settled(columns)
        design, offset, observed, target = reader._evaluate(columns, trusting)
        rate, log_slope = reader.design.log_rate, None
        noise, counts = (None, None) if self.noise.is_uniform else reader.noise.of_rows(columns)
        if rate:
            log_slope = -np.log(rate * observed)
            if self.noise.on_response:
                noise = (1.0 if noise is None else noise) / (rate * observed)
        root = self._noise_root(noise_cov, columns)
        times = columns.values[reader._clock] if self.time else None
        rows = Rows(
            design, target, offset, observed, noise, counts, log_slope, root, times, columns.kept, table.index
        )
        if self.time and columns.kept is not None:
            rows = rows._replace(all_times=np.broadcast_to(table.times(self.time), columns.kept.shape))
        return reader, rows

    def check_trusted(self, largest: float, data: Any, y: Any = None, noise_cov: Any = None) -> None:
        """Refuse the data if the `largest` entry of the triangles made of their rows shows a bad value."""
        if not largest <= LARGEST:
            self.read(data, y, noise_cov)  # This names the row, if one is to blame.
            if not largest < 1e140:
                raise DataError("The weighted data are too large to square. State them in larger units.")

    def read_new(self, data: Any, is_fitted: bool = False) -> NewRows:
        """Return the rows at which to predict. If the model `is_fitted`, they cannot bring new units."""
        table = self.table(data)
        optional = [name for name in self.noise.size_columns if name in table]
        columns = Screened(
            table, {name: self.column(table, name) for name in (*self.design.inputs, *optional)}
        )
        columns.screen(False, [" A prediction needs every input: correct or remove that row."])
        units = self._merged_units(columns)
        if is_fitted and units is not self.units:
            self.check_later(units)
        if optional:
            check_error_bars(self.design, self.noise, units)
        design, offset = self._predictors(columns)
        return NewRows(design, 0.0 if offset is None else offset, table.index, columns.values)

    def new_times(self, data: Any, length: int) -> Array | None:
        """Return the times of `length` new rows, or None if the model or the rows have none."""
        if not self.time or self.time not in (table := self.table(data)):
            return None
        columns = Screened(table, {self.time: table.times(self.time), "the inputs": np.zeros(length)})
        columns.screen(False, " Give every new row its time.")
        return columns.values[self.time]

    def column(self, table: Table, name: str) -> Array:
        """Return one of the columns that the model reads."""
        return read_vector(table, name) if name in self.noise.columns else self.design.read(table, name)

    def _settled(self, columns: Screened) -> "Reader":
        if self.noise.possible_headings and (noise := self.noise.settled(columns.table)) is not self.noise:
            return dataclasses.replace(self, noise=noise)._settled(columns)
        design, units = self.design.settled(columns.values), self._merged_units(columns)
        check_error_bars(design, self.noise, units)
        if design is self.design and units is self.units:
            return self
        return dataclasses.replace(self, design=design, units=units)

    def _merged_units(self, columns: Screened) -> Mapping[str, str]:
        """Return `units`, with those that the model's headings and these data add."""
        table, expected = columns.table, self.expected_units
        if not (table.units or table.dated or expected):
            return self.units
        units = dict(expected)
        for name in (*self.names, *self.design.parts):
            unit = table.units.get(self.aliases.get(name, name)) or table.units.get(name)
            own = expected.get(name)
            if name in table.dated:
                # Dates count in seconds, so they take the place of "s", and of a mere word such as "UTC".
                unit, own = DATES, own if own and own != "s" and is_unit(own) else None
            elif unit == DATES or (unit, own) == ("s", DATES):  # Only its numbers can show what they count.
                unit = None
            if differ(unit, own):
                raise DataError(
                    f"These data give {name!r} in {unit!r}, but the model or its earlier data give it in "
                    f"{own!r}. Convert the values, and the column's heading with them."
                )
            if own == DATES:
                self._require_unix_seconds(columns, name)
            if unit and not own:
                units[name] = unit
        return self.units if units == self.units else units

    def _require_unix_seconds(self, columns: Screened, name: str) -> None:
        """Refuse plain numbers where the model has dates, unless they can only be seconds since 1970."""
        values = columns.values.get(name)
        if name in self.design.parts and type(columns.table.column("x")) is not np.ndarray:
            values = columns.values["x"][:, self.design.parts.index(name)]
        if type(values) is np.ndarray and values.ndim == 1:
            outside = (values < _UNIX_SECONDS[0]) | (values > _UNIX_SECONDS[1])
            rule = f"{name!r} held dates in the model's earlier data, so it must be a date"
            columns.require(~outside, values, rule, "Convert the column to dates.")

    def _predictors(self, columns: Screened) -> tuple[Array, Any]:
        if self.design.is_verbatim:
            return self.design.predictors(columns.values, columns.length)
        with np.errstate(all="ignore"):
            design, offset = self.design.predictors(columns.values, columns.length)
        for values in (design, offset):
            if values is not None:
                columns.require_finite(values, "The right side of the model", self.design.inputs)
        return design, offset

    def _evaluate(self, columns: Screened, trusting: bool) -> tuple[Array, Any, Array, Array]:
        if self.design.is_verbatim:
            (design, offset), observed = self._predictors(columns), self.design.observed(columns.values)
            return design, offset, observed, observed if offset is None else observed - offset
        with np.errstate(all="ignore"):
            if trusting:
                design, offset = self.design.loose_predictors(columns.values, columns.length)
            else:
                design, offset = self._predictors(columns)
            observed = self.design.observed(columns.values)
            target = self._left_side(columns, observed)
            return design, offset, observed, target if offset is None else target - offset

    def _left_side(self, columns: Screened, observed: Array) -> Array:
        if self.design.response not in self.design.outputs:
            columns.require_finite(observed, "The left side of the model", self.design.outputs)
        if self.design.log_rate:
            remedy = "The model takes its logarithm. Correct or remove that row, or fit the response itself."
            columns.require(observed > 0, observed, f"{self.design.response!r} must be above zero", remedy)
            return np.log(observed) / self.design.log_rate
        return observed

    def _noise_root(self, noise_cov: Any, columns: Screened) -> Array | None:
        cov = self.noise.cov
        if cov is None:
            if noise_cov is None:
                return None
            raise UnsupportedError(
                "noise_cov states all of the noise, so it cannot join a model that states it in another "
                "way. Make the model with the first rows' covariance, as in Model(..., noise_cov=...)."
            )
        labels = self.noise.cov_index if noise_cov is None else index_of(noise_cov)
        require_same_order(labels, columns.table.index, "noise_cov")
        cov = cov if noise_cov is None else covariance_matrix(noise_cov, "noise_cov")
        length = columns.length if columns.kept is None else len(columns.kept)
        if len(cov) != length:
            raise DataError(
                f"noise_cov is {len(cov)} by {len(cov)}, but the data have {length} rows. It covers the rows "
                "of one call: pass these rows' own covariance, as in update(data, noise_cov=...)."
            )
        return np.linalg.cholesky(cov if columns.kept is None else cov[np.ix_(columns.kept, columns.kept)])
