"""The outliers of a frequency table are those of the readings that it stands for."""

import numpy as np
import pandas as pd
import pytest

import bayeslsq as bl

COUNTED = bl.Model("y ~ x", counts="c")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def outliers(model, data):
    return next(check for check in bl.describe(model.fit(data), data).checks if check.name == "outliers")


def tallied(rng, readings):
    x = rng.integers(0, 3, readings) * 1.0
    return pd.DataFrame({"x": x, "y": np.round(x + rng.normal(size=readings))})


def table_of(readings):
    return readings.groupby(["x", "y"]).size().rename("c").reset_index()


def test_a_moderate_outlier_is_found_as_it_is_among_the_readings(rng):
    readings = tallied(rng, 3000)
    readings.loc[0] = 1.0, 8.0
    table = table_of(readings)
    found, expected = outliers(COUNTED, table), outliers(bl.Model("y ~ x"), readings)
    (row,) = table.index[table["y"] == 8]
    assert found.rows == (f"row {row + 1} (index {row})",)
    assert found.message.partition("it lies")[2] == expected.message.partition("it lies")[2]


def test_a_table_of_three_rows_is_checked():
    table = {"y": [0.0, 1.0, 50.0], "c": [500, 500, 1]}
    assert outliers(bl.Model("y ~ 1", counts="c"), table).rows == ("row 3 (index 2)",)


def test_a_wild_row_is_found_however_often_it_was_seen(rng):
    table = pd.DataFrame({"x": np.arange(20.0), "y": rng.normal(size=20), "c": 2})
    table.loc[7, ["y", "c"]] = 40.0, 10
    assert outliers(COUNTED, table).rows == ("row 8 (index 7)",)


@pytest.mark.parametrize("readings", [30, 3000])
def test_sound_tables_pass(readings, rng):
    assert sum(not outliers(COUNTED, table_of(tallied(rng, readings))).passed for _ in range(60)) <= 1
