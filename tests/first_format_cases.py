"""Tables that the first saved format's release read in another way. Its fits are in data/saved_labels."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

import bayeslsq as bl


class Case(NamedTuple):
    formula: str
    route: str
    values: Any
    columns: dict | None = None


DAYS = pd.to_datetime(["2024-01-31", "2024-02-01", "2024-12-15"])
DURATIONS = [timedelta(hours=2), timedelta(hours=10), timedelta(days=2)]
GRADES = pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True)
SERIAL = "Temp, °C (S/N: 1)"
CASES = {
    "padded_doses": Case("y ~ C(g, Poly)", "csv", ["0.50", "1.00", "1.50"]),
    "months": Case("y ~ C(g)", "csv", ["01", "02", "10"]),
    "decimal_commas": Case("y ~ C(g)", "csv", ["0,5", "2,5", "10,5"]),
    "truths": Case("y ~ 0 + g", "csv", ["TRUE", "FALSE", "TRUE"]),
    "marks": Case("y ~ g", "csv", ["north", "-", "?"]),
    "midnights": Case("y ~ C(g)", "csv", [f"{day}" for day in DAYS]),
    "local_dates": Case("y ~ C(g)", "csv", DAYS.strftime("%d/%m/%Y")),
    "serial_number_as_unit": Case("y ~ g", "csv", [1.5, 2.5, 4], {"g": SERIAL}),
    "parquet_truths": Case("y ~ g", "parquet", [True, False, True]),
    "parquet_grades": Case("y ~ g", "parquet", GRADES),
    "parquet_postcodes": Case("y ~ g", "parquet", ["01234", "02000", "10115"]),
    "parquet_text_dates": Case("y ~ g", "parquet", DAYS.strftime("%Y-%m-%d")),
    "parquet_padded_text": Case("y ~ g", "parquet", [" a", "b ", "true"]),
    "parquet_durations": Case("y ~ C(g)", "parquet", DURATIONS),
    "parquet_times": Case("y ~ C(g)", "parquet", (DAYS + pd.to_timedelta([1, 2, 13], "h")).time),
    "sheet_truths": Case("y ~ g", "xlsx", [True, False, True]),
    "pandas_dates": Case("y ~ g", "pandas", DAYS),
    "pandas_zoned_labels": Case("y ~ C(g)", "pandas", DAYS.tz_localize("Europe/Paris")),
    "pandas_durations": Case("y ~ C(g)", "pandas", DURATIONS),
    "pandas_empty_label": Case("y ~ g", "pandas", ["a", "", "b"]),
    "arrow_grades": Case("y ~ g", "arrow", GRADES),
}


def source(case, part, model, folder):
    """Return the first rows (part 0) or the later ones (part 1), as they come by the case's route."""
    heading = (case.columns or {}).get("g", "g")
    values = pd.Series(case.values).iloc[[0, 1, 2, 1, 0, 2, 2]].reset_index(drop=True)
    table = pd.DataFrame({heading: values, "y": np.round(np.sin(np.arange(7) + 7 * part), 3)})
    if case.route in ("pandas", "arrow"):
        return table if case.route == "pandas" else pa.Table.from_pandas(table)
    path = folder / f"rows.{case.route}"
    {"csv": table.to_csv, "parquet": table.to_parquet, "xlsx": table.to_excel}[case.route](path, index=False)
    return bl.read(path, model)
