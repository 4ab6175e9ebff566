"""How often new rows are said to lie far from their forecast."""

import numpy as np
import pandas as pd
import pytest

import bayeslsq as bl
from bayeslsq.studies.surprises import surprises


@pytest.mark.parametrize("noise_sd", [None, 0.3])
def test_chance_seldom_raises_the_alarm_and_outliers_do_not_hide_each_other(noise_sd):
    rng, model, alarms = np.random.default_rng(0), bl.Model("y ~ x", noise_sd=noise_sd), 0

    def batch(count):
        x = rng.normal(size=count)
        return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.3, count)})

    for _ in range(300):
        before, rows = model.fit(batch(15)), batch(30)
        alarms += surprises(before, before.update(rows), rows).any()
    assert alarms <= 4
    rows.loc[3:12, "y"] += 10
    assert np.flatnonzero(surprises(before, before.update(rows), rows)).tolist() == list(range(3, 13))
