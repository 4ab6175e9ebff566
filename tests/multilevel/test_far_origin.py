"""Default priors on a group's intercept mean something only near the data."""

import numpy as np
import pandas as pd
import pytest

import bayeslsq as bl


@pytest.fixture
def growth():
    rng, group, time = np.random.default_rng(0), np.repeat(np.arange(18), 10), np.tile(np.arange(10.0), 18)
    y = rng.normal(250, 25, 18)[group] + rng.normal(10, 6, 18)[group] * time + rng.normal(0, 25, 180)
    return pd.DataFrame({"y": y, "year": 2010 + time, "g": group})


@pytest.mark.parametrize("terms", ["(year | g)", "(1 + year || g)", "(1 | g) + (0 + year | g)"])
def test_slopes_on_calendar_years_are_told_to_move_the_origin(growth, terms):
    with pytest.raises(bl.DataError, match=r"\(1 \+ I\(year - 2014\) \| g\)"):
        bl.Model(f"y ~ year + {terms}").fit(growth).summary()


def test_the_remedy_finds_the_spread_that_reml_does(growth):
    post = bl.Model("y ~ year + (1 + I(year - 2014) | g)").fit(growth)
    reml = bl.classical(bl.Model("y ~ year + (year | g)").fit(growth)).loc["sd(year|g)", "estimate"]
    slopes = post["sd(I(year - 2014)|g)"]
    assert abs(slopes.median() - reml) < 0.3 * slopes.std()
