"""Seeded multilevel problems, each stated for the package and for the dense oracle."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from dense_mixed import Grid, Mixed, figures, gap, half_t, reciprocal
from scipy import stats

import bayeslsq as bl

#: The group terms of each kind of problem, and the terms that they give each factor.
KINDS = {
    "intercepts": ("(1 | g)", {"g": ["Intercept"]}),
    "slopes alone": ("(0 + x | g)", {"g": ["x"]}),
    "independent slopes": ("(1 + x || g)", {"g": ["Intercept", "x"]}),
    "nested": ("(1 | g) + (1 | top)", {"g": ["Intercept"], "top": ["Intercept"]}),
    "crossed": ("(1 | g) + (1 | h)", {"g": ["Intercept"], "h": ["Intercept"]}),
    "slopes": ("(1 + x | g)", {"g": ["Intercept", "x"]}),
    "nested slopes": ("(1 + x | g) + (1 + x | top)", {"g": ["Intercept", "x"], "top": ["Intercept", "x"]}),
    "crossed slopes": ("(1 + x | g) + (1 + x | h)", {"g": ["Intercept", "x"], "h": ["Intercept", "x"]}),
    "two slopes": ("(1 + x + z | g)", {"g": ["Intercept", "x", "z"]}),
    "three factors": (
        "(1 + x | g) + (1 + x | h) + (1 + x | top)",
        {"g": ["Intercept", "x"], "h": ["Intercept", "x"], "top": ["Intercept", "x"]},
    ),
}


@dataclass
class Problem:
    """`hyperparameters` and `fixed` are as `Grid` takes them. `levels` counts those of each factor."""

    model: bl.Model
    data: pd.DataFrame
    terms: dict
    levels: dict
    dense: Mixed
    hyperparameters: dict
    fixed: dict

    def grid(self, **options):
        return Grid(self.dense, self.hyperparameters, self.fixed, **options)

    def design(self, table):
        """Return the oracle's design at other rows."""
        X, factors = _columns(table, self.terms, self.levels)
        return replace(self.dense, X=X, factors=factors).design()

    def errors(self, post, grid):
        """Return the error, in posterior sds, of each parameter and of the first effects of each factor."""
        unknowns = np.eye(grid.means.shape[1])
        found = {name: gap(figures(post[name]), grid.hyperparameter(name)) for name in self.hyperparameters}
        for name, weights in zip(["Intercept", "x"], unknowns, strict=False):
            found[name] = gap(figures(post[name]), grid.linear(weights))
        first = 2
        for factor, terms in self.terms.items():
            table = post.group_effects(factor)[["mean", "sd", "lower", "median", "upper"]].to_numpy()
            found[factor] = max(gap(table[at], grid.linear(unknowns[first + at])) for at in range(2))
            first += self.levels[factor] * len(terms)
        return found


def _columns(table, terms, levels):
    table = table.assign(Intercept=1.0)
    factors = {
        name: (table[name].to_numpy(), levels[name], {term: table[term].to_numpy() for term in own})
        for name, own in terms.items()
    }
    return table[["Intercept", "x"]].to_numpy(), factors


def problem(kind, seed, *, groups=6, rows=4, ratio=1.0, unit=1.0, centre=0.0, noise="unknown", prior=None):
    """Return a problem with about `rows` rows a group, and one in the first. The last level is never seen.

    `ratio` is the true sd of the effects over that of the noise, and `centre` is the mean of x. `noise` is
    "unknown", "known", "weights" or "counts". `prior` is None for the defaults, "normal" or "Cauchy".
    """
    rng, (formula, terms) = np.random.default_rng(seed), KINDS[kind]
    g = np.repeat(np.arange(groups), np.append(1, rng.integers(1, 2 * rows, groups - 1)))
    n, others = len(g), max(groups * 2 // 3, 2)
    data = pd.DataFrame({"g": g, "h": rng.permutation(np.arange(n) % others), "top": g // 2})
    data = data.assign(x=centre + rng.normal(size=n), z=centre + rng.normal(size=n))
    levels = {name: data[name].max() + 2 for name in terms}
    dense = Mixed(None, *_columns(data, terms, levels))
    spread = rng.uniform(0.5, 2, n) if noise in ("known", "weights") else np.ones(n)
    counts = rng.integers(1, 4, n) if noise == "counts" else np.ones(n)
    design = dense.design()
    unknowns = np.append([2.0, 1.0], ratio * rng.normal(size=design.shape[1] - 2))
    y = unit * (design @ unknowns + spread * rng.normal(size=n))
    data = data.assign(y=y, u=unit * spread, w=spread**-2, n=counts)
    dense = replace(dense, y=y, noise=unit * spread if noise == "known" else spread, counts=counts)
    options = {"known": {"noise_sd": "u"}, "weights": {"weights": "w"}, "counts": {"counts": "n"}}.get(
        noise, {}
    )
    sds, hyperparameters, priors = data.loc[data.index.repeat(counts)].std(), {}, {}
    scale = unit * max(2 * ratio, 1)
    for factor, own in terms.items():
        for term in own:
            name, density = f"sd({term}|{factor})", half_t(sds["y"] / sds.get(term, 1.0))
            if prior == "normal":
                priors[name], density = bl.HalfNormal(scale), stats.halfnorm(scale=scale).logpdf
            elif prior == "Cauchy":
                priors[name], density = bl.HalfCauchy(scale), half_t(scale, 1)
            hyperparameters[name] = (density, unit * max(ratio, 0.3))
        for a, b in itertools.combinations(own if "||" not in formula else [], 2):
            hyperparameters[f"cor({a},{b}|{factor})"] = (stats.uniform(-1, 2).logpdf, 0.0, -1, 1)
    fixed = {"sigma": 1.0} if noise == "known" else {}
    if not fixed:
        hyperparameters["sigma"] = (reciprocal, unit)
    model = bl.Model(f"y ~ x + {formula}", priors=priors, **options)
    return Problem(model, data, terms, levels, dense, hyperparameters, fixed)
