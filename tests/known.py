"""Small inputs whose right answers are known."""

from pathlib import Path

import bayeslsq as bl

ROOT = Path(__file__).parent.parent

RESISTOR = {"I": [0.2, 0.3, 0.4, 0.5, 0.6], "V": [1.23, 1.38, 2.06, 2.47, 3.17]}
RESISTOR_PRIORS = {"R": bl.Normal(4, var=9), "b": bl.Normal(0, var=0.2)}
OHM = bl.Model("V = R*I + b", priors=RESISTOR_PRIORS, noise_sd=0.15)

#: With flat priors: intercept 0.05, slope 1.99, residual sum of squares 0.107.
LINE = {"x": [1.0, 2.0, 3.0, 4.0, 5.0], "y": [2.1, 3.9, 6.2, 7.8, 10.1]}


def line(priors=None, **options):
    return bl.Model("y = a + b*x", {"a": bl.Flat(), "b": bl.Flat(), **(priors or {})}, **options)
