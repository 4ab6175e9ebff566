"""A small model for each kind of hyperparameter, with every prior stated and proper."""

import numpy as np
import pandas as pd

import bayeslsq as bl

_rng = np.random.default_rng(5)
N = 60
DATA = pd.DataFrame(
    {
        "x": _rng.normal(1, 1, N),
        "z": _rng.normal(size=N),
        "g": _rng.choice(list("fedcba"), N, p=[0.3, 0.3, 0.2, 0.1, 0.05, 0.05]),
        "h": _rng.choice([30, 4, 100, 7], N),
        "u": _rng.uniform(0.3, 0.9, N),
        "k": _rng.integers(1, 4, N),
    }
)
_g, _h = (pd.factorize(DATA[name])[0] for name in "gh")
DATA["y"] = (
    5
    + (0.8 + 0.4 * _rng.normal(size=6)[_g]) * DATA["x"]
    + _rng.normal(size=6)[_g]
    + 0.5 * _rng.normal(size=4)[_h]
    + 0.5 * _rng.normal(size=N)
)
WIDE, HALF = {"*": bl.Normal(1, sd=3)}, bl.HalfNormal(1)


def _model(formula, priors=(), noise_sd=HALF, **options):
    return bl.Model(formula, WIDE | dict(priors), noise_sd=noise_sd, **options)


MODELS = {
    "intercepts": _model("y ~ x + (1 | g)", {"sd(g)": HALF}),
    "slopes": _model("y ~ x + (1 + x | g)", {"sd(g)": HALF, "cor(g)": bl.LKJ(2)}),
    "three terms": _model("y ~ x + (1 + x + z | g)", {"sd(g)": HALF, "cor(g)": bl.LKJ(1.5)}),
    "bounded correlation": _model("y ~ x + (1 + x | g)", {"sd(g)": HALF, "cor(g)": bl.Uniform(-0.2, 0.9)}),
    "independent slopes": _model("y ~ x + (1 + x || g)", {"sd(g)": bl.Exponential(mean=0.7)}),
    "nested": _model("y ~ x + (1 | h/g)", {"sd(h)": HALF, "sd(h:g)": HALF}),
    "crossed": _model("y ~ x + (1 | g) + (1 + x | h)", {"sd(g)": HALF, "sd(h)": HALF}),
    "weights": _model("y ~ x + (1 | g)", {"sd(g)": bl.HalfStudentT(1, dof=4)}, weights="k"),
    "known sds": _model("y ~ x + (1 | g)", {"sd(g)": bl.HalfCauchy(1)}, noise_sd="u"),
    "log response": _model("log(y) ~ x + (1 | g)", {"sd(g)": bl.LogNormal(-1, 0.7)}),
    "learnt width": _model("y ~ x + z", {"Intercept": WIDE["*"], "*": bl.Normal(0.2, sd=HALF)}),
    "smooth": _model("y ~ s(x, k=6)", {"sd(s(x, k=6))": HALF}),
    "Student-t": _model("y ~ x + z", {"x": bl.StudentT(0, scale=0.2, dof=3)}),
    "bounded coefficients": _model("y ~ x + z", {"x": bl.Gamma(2, rate=3), "z": bl.Uniform(0, 1)}),
    "only bounded coefficients": _model("y ~ 1", {"*": bl.LogUniform(1, 20)}),
    "uniform sigma": _model("y ~ x", noise_sd=bl.Uniform(0.2, 1.5)),
    "log-uniform sigma": _model("y ~ x", {"x": bl.NoiseScaled(bl.Normal(0, sd=2))}, bl.LogUniform(0.1, 10)),
    "gamma sigma": _model("y ~ x", noise_sd=bl.Gamma(3, rate=2)),
}
