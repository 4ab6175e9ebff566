"""A mixed model as one dense least-squares problem, summed on a grid. It shares no code with the package."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import optimize, special, stats

LEVELS = (0.025, 0.5, 0.975)


def half_t(scale, dof=3):
    """Return the log density of a half-Student-t."""
    return lambda x: np.log(2) + stats.t.logpdf(x, dof, scale=scale)


def reciprocal(x):
    return -np.log(x)


@dataclass
class Mixed:
    """``y = X b + effects + noise``. The unknowns are b, and then each factor's effects level by level.

    `factors` maps a name to each row's level, the number of levels, and the columns by term. `priors` maps
    a position in b to a mean and an sd, either of which may name a hyperparameter. An sd of 0 fixes it.
    """

    y: np.ndarray
    X: np.ndarray
    factors: dict = field(default_factory=dict)
    priors: dict = field(default_factory=dict)
    noise: np.ndarray | float = 1.0
    counts: np.ndarray | float = 1.0

    def design(self):
        parts = [self.X]
        for codes, levels, terms in self.factors.values():
            columns = np.column_stack([*terms.values()])
            parts.append((np.eye(levels)[codes][:, :, None] * columns[:, None]).reshape(len(codes), -1))
        return np.hstack(parts)

    def without(self, rows, repeats=np.inf):
        counts = self.counts * np.ones(len(self.y))
        counts[rows] = np.maximum(counts[rows] - repeats, 0)
        return replace(self, counts=counts)

    def at(self, values):
        """Return the log likelihood at each node, and the mean and a covariance root of the unknowns."""
        design, sigma = self.design(), values["sigma"]
        size, counts = design.shape[1], self.counts * np.ones(len(self.y))
        centre, root = np.zeros((len(sigma), size)), np.tile(np.eye(size), (len(sigma), 1, 1))
        for j, (mean, sd) in self.priors.items():
            centre[:, j], root[:, j, j] = values.get(mean, mean), values.get(sd, sd)
        first = self.X.shape[1]
        for name, (_, levels, terms) in self.factors.items():
            correlation = np.tile(np.eye(len(terms)), (len(sigma), 1, 1))
            for (i, a), (j, b) in itertools.combinations(enumerate(terms), 2):
                correlation[:, i, j] = correlation[:, j, i] = values.get(f"cor({a},{b}|{name})", 0.0)
            sds = np.column_stack([values[f"sd({term}|{name})"] for term in terms])
            block = sds[..., None] * np.linalg.cholesky(correlation)
            for _ in range(levels):
                root[:, first : first + len(terms), first : first + len(terms)] = block
                first += len(terms)
        both = np.column_stack([design, self.y]) * (np.sqrt(counts) / self.noise)[:, None]
        both = np.linalg.qr(both, mode="r") if len(both) > size else both
        target = both[:, -1] - centre @ both[:, :-1].T
        rows = np.concatenate([both[:, :-1] @ root, target[..., None]], axis=2) / sigma[:, None, None]
        proper = [j for j in range(size) if j in self.priors or j >= self.X.shape[1]]
        unit = np.tile(np.eye(size + 1)[proper], (len(sigma), 1, 1))
        triangle = np.linalg.qr(np.concatenate([rows, unit, 0 * unit[:, :1]], axis=1), mode="r")
        pivots = np.abs(triangle.diagonal(axis1=1, axis2=2))
        logs = -np.log(pivots[:, :-1]).sum(axis=1) - pivots[:, -1] ** 2 / 2
        logs -= counts.sum() * np.log(sigma) + (counts * np.log(self.noise)).sum()
        logs -= (counts.sum() + len(proper) - size) * np.log(2 * np.pi) / 2
        root = root @ np.linalg.inv(triangle[:, :-1, :-1])
        return logs, centre + (root @ triangle[:, :-1, -1:])[..., 0], root


class Grid:
    """The posterior, by the trapezoid rule in the arcsinh of each hyperparameter's log or logit.

    `hyperparameters` maps a name to its log density, a likely value, and its bounds if it has two.
    `fixed` gives those that are known.
    """

    def __init__(self, model, hyperparameters, fixed=None, points=161, reach=26.0):
        self.model, self.hyperparameters, self.fixed = model, hyperparameters, fixed or {}
        centre = np.array([
            special.logit((guess - ends[0]) / np.ptp(ends)) if ends else np.log(guess)
            for _, guess, *ends in hyperparameters.values()
        ])  # fmt: skip
        width = np.ones(len(centre))
        for count in (min(points, 31), min(points, 31), min(points, 41), points):
            self.centre, self.width = centre, width
            self.axes = [np.linspace(-1, 1, count) * np.arcsinh(reach / own) for own in width]
            mesh = np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1).reshape(-1, len(centre))
            nodes = centre + width * np.sinh(mesh)
            self.values, logs = self._values(nodes)
            logs += np.log(width * np.cosh(mesh) * [axis[1] - axis[0] for axis in self.axes]).sum(axis=1)
            parts = [
                model.at({name: value[start : start + 2000] for name, value in self.values.items()})
                for start in range(0, len(nodes), 2000)
            ]
            likelihood, self.means, self.roots = map(np.concatenate, zip(*parts, strict=True))
            self.log_evidence = special.logsumexp(logs + likelihood)
            self.weights = np.exp(logs + likelihood - self.log_evidence)
            centre = self.weights @ nodes
            width = np.clip(np.sqrt(self.weights @ (nodes - centre) ** 2), width / 5, 1.0)

    def _values(self, nodes):
        values, logs = {name: np.full(len(nodes), value) for name, value in self.fixed.items()}, 0.0
        for (name, (density, _, *ends)), u in zip(self.hyperparameters.items(), nodes.T, strict=True):
            if ends:
                values[name] = ends[0] + np.ptp(ends) * special.expit(np.clip(u, -30, 30))
                logs += np.log(np.ptp(ends)) + special.log_expit(u) + special.log_expit(-u)
            else:
                values[name], logs = np.exp(u), logs + u
            logs += density(values[name])
        return values, logs

    def hyperparameter(self, name):
        """Return its mean, sd and quantiles. The cdf integrates the sinc series through the grid."""
        at, values = [*self.hyperparameters].index(name), self.values[name]
        axis, mean = self.axes[at], self.weights @ values
        masses = np.moveaxis(self.weights.reshape([len(axis)] * len(self.axes)), at, 0)
        masses = masses.reshape(len(axis), -1).sum(axis=1)

        def excess(t, level):
            return masses @ (0.5 + special.sici(np.pi * (t - axis) / (axis[1] - axis[0]))[0] / np.pi) - level

        roots = np.array([optimize.brentq(excess, axis[0], axis[-1], (level,)) for level in LEVELS])
        quantiles = self._values(self.centre + self.width * np.sinh(roots)[:, None])[0][name]
        return np.array([mean, np.sqrt(self.weights @ (values - mean) ** 2), *quantiles])

    def normals(self, weights, noise=0.0):
        """Return the mean and sd, at each node, of a weighted sum of the unknowns plus noise."""
        variances = ((weights @ self.roots) ** 2).sum(axis=1) + (noise * self.values["sigma"]) ** 2
        return self.means @ weights, np.sqrt(variances)

    def linear(self, weights, noise=0.0):
        """Return the mean, sd and quantiles of the same."""
        means, sds = self.normals(weights, noise)
        mean = self.weights @ means
        sd = np.sqrt(self.weights @ (sds**2 + (means - mean) ** 2))

        def excess(score, level):
            return self.weights @ special.ndtr((mean - means + score * sd) / sds) - level

        scores = [optimize.brentq(excess, -7, 7, (level,), xtol=1e-14) for level in LEVELS]
        return np.array([mean, sd, *(mean + sd * np.array(scores))])

    def cov(self, weights):
        gaps = (self.means - self.weights @ self.means)[..., None]
        spread = weights @ np.concatenate([self.roots, gaps], axis=2)
        return np.einsum("n,nik,njk->ij", self.weights, spread, spread, optimize=True)


def figures(marginal):
    """Return what `Grid.linear` does, of one of the package's marginals."""
    return np.array([marginal.mean(), marginal.std(), *(marginal.ppf(level) for level in LEVELS)])


def gap(found, expected):
    """Return the largest difference between two sets of `figures`, in sds.

    Where there is no sd, a quarter of the 95 % interval stands in. Moments that do not exist are left out.
    """
    found, expected = np.array(found, float), np.array(expected, float)
    if np.isfinite(found[1]):
        return np.abs(found - expected).max() / expected[1]
    return np.abs(found - expected)[2:].max() / (expected[4] - expected[2]) * 4
