"""A table whose rows and columns are out of order, and its least-squares plane."""

import numpy as np
import pandas as pd

RNG = np.random.default_rng(0)


DATA = pd.DataFrame({"z": RNG.normal(size=12), "x": RNG.uniform(1, 9, 12), "one": 1.0}, RNG.permutation(12))
DATA["y"] = 5 + 0.5 * DATA.x - 0.3 * DATA.z + RNG.normal(0, 0.1, 12)


NAMES = ["one", "x", "z"]


BEST = np.linalg.lstsq(DATA[NAMES], DATA.y, rcond=None)[0]
