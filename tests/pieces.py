"""A table in uneven pieces, and models that learn from all of it."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import bayeslsq as bl


def table(rows=900):
    rng = np.random.default_rng(0)
    x, z = np.sort(rng.uniform(1, 9, rows)), rng.normal(1e4, 3, rows)
    site = np.where(np.arange(rows) >= rows - 20, "a", rng.choice(["b", "c"], rows))
    y = 5 + x + np.sin(x) + (site == "a") + rng.normal(0, 0.3, rows)
    return pd.DataFrame(
        {"x": x, "z": z, "site": site, "k": 2 + 4 * (np.arange(rows) // 250), "y": y, "sd": 1 / x}
    )


DATA = table()


# The first part is empty, the second has one row, and only the last has the baseline level.
PARTS = [
    DATA.iloc[start:end] for start, end in [(0, 0), (0, 1), (1, 400), (400, 400), (400, 700), (700, 900)]
]


MODELS = {
    "numbers": bl.Model("y ~ x + sd"),
    "levels": bl.Model("y ~ x*site + C(k)"),
    "moments": bl.Model("log(y) ~ scale(z) + poly(x, 4) + I(center(z)**2)", weights="sd"),
    "knots": bl.Model("y ~ bs(center(x), df=6) + cr(z, df=4, constraints='center')"),
    "equation": bl.Model("y = a + b*x", dict.fromkeys("ab", bl.Normal(1, sd=2)), noise_sd=bl.HalfNormal(3)),
    "forgetting": bl.Model("y ~ center(x) + site", dynamics=bl.Forgetting(0.99)),
}


def assert_same(found, expected):
    assert (found.model.names, found.n, found.dropped) == (expected.model.names, expected.n, expected.dropped)
    assert_allclose(found.mean, expected.mean, rtol=1e-10, atol=1e-10)
    assert_allclose(found.sd, expected.sd, rtol=1e-10)


def write(folder, suffix="csv", parts=PARTS):
    for number, part in enumerate(parts, start=7):
        getattr(part, f"to_{suffix}")(folder / f"part-{number}.{suffix}", index=False)
    return str(folder / f"part-*.{suffix}")


def collection(parts=PARTS):
    return dd.from_map(lambda number: parts[number], range(len(parts)), meta=parts[0].iloc[:0])
