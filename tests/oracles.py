"""Textbook formulas, written densely and sharing no code with the package."""

import mpmath as mp
import numpy as np


def gaussian_posterior(X, y, noise_cov, prior_mean, prior_precision):
    """Return the mean and covariance from the normal equations."""
    weighted = X.T @ np.linalg.inv(noise_cov)
    cov = np.linalg.inv(prior_precision + weighted @ X)
    return cov @ (prior_precision @ prior_mean + weighted @ y), cov


def gain_form(X, y, mean, cov, noise_var, forgetting=1.0):
    """Yield the mean, covariance, gain, innovation and its variance of recursive least squares."""
    for x, reading in zip(X, y, strict=True):
        cov = cov / forgetting
        variance = x @ cov @ x + noise_var
        gain, innovation = cov @ x / variance, reading - x @ mean
        mean, cov = mean + gain * innovation, cov - np.outer(gain, x @ cov)
        yield mean, cov, gain, innovation, variance


#: The density of sigma itself, by the name of the package's class.
SIGMA_DENSITIES = {
    "NoneType": lambda _, s: 1 / s,
    "Flat": lambda _, s: mp.mpf(1),
    "HalfNormal": lambda p, s: 2 * mp.npdf(s, 0, p.scale),
    "HalfCauchy": lambda p, s: 2 / (mp.pi * p.scale * (1 + (s / p.scale) ** 2)),
    "HalfStudentT": lambda p, s: (
        2 * (1 + (s / p.scale) ** 2 / p.dof) ** (-(p.dof + 1) / 2) / p.scale
        / (mp.sqrt(p.dof) * mp.beta(0.5, p.dof / 2))
    ),
    "Exponential": lambda p, s: mp.exp(-s / p.mean) / p.mean,
    "LogNormal": lambda p, s: mp.npdf(mp.log(s), p.log_mean, p.log_sd) / s,
    "InverseGammaVariance": lambda p, s: (
        2 * mp.mpf(p.scale) ** p.shape / mp.gamma(p.shape) * s ** (-2 * p.shape - 1) * mp.exp(-p.scale / s**2)
    ),
}  # fmt: skip


class SigmaIntegral:
    """The posterior under independent normal priors (an infinite sd is flat), in 150-digit arithmetic.

    At each sigma it inverts the normal equations. It scans log(sigma) for peaks, sharpens each by
    golden section, and integrates by Gauss-Legendre on panels that widen away from them.
    """

    def __init__(self, X, y, means, sds, sigma_prior, repeats=1):
        with mp.workdps(150):
            X, y = np.vectorize(mp.mpf)(X), np.vectorize(mp.mpf)(y)
            self.gram, self.moment, self.squares = X.T @ X * repeats, X.T @ y * repeats, y @ y * repeats
            self.n, self.sigma_prior = len(y) * repeats, sigma_prior
            self.means = np.vectorize(mp.mpf)(means)
            self.precisions = np.array([1 / mp.mpf(sd) ** 2 for sd in sds])
            self._integrate()

    def at(self, u):
        sigma = mp.exp(u)
        pull = self.moment / sigma**2 + self.precisions * self.means
        cov, determinant = _inverse(self.gram / sigma**2 + np.diag(self.precisions))
        mean = cov @ pull
        misfit = self.squares / sigma**2 + self.precisions @ self.means**2 - pull @ mean
        density = SIGMA_DENSITIES[type(self.sigma_prior).__name__](self.sigma_prior, sigma) * sigma
        volume = mp.fprod(precision for precision in self.precisions if precision) / determinant
        log = mp.log(density) + (mp.log(volume) - misfit - self.n * mp.log(2 * mp.pi * sigma**2)) / 2
        return log, np.append(mean, sigma), np.append(cov.diagonal(), 0)

    def _edges(self):
        grid = [mp.mpf(u) for u in np.arange(-64, 64.1, 1.0)]
        logs = [self.at(u)[0] for u in grid]
        edges = set(grid)
        for i in range(1, len(grid) - 1):
            if logs[i - 1] < logs[i] >= logs[i + 1]:
                low, high = grid[i - 1], grid[i + 1]
                while True:
                    inner = low + (high - low) * 0.382, low + (high - low) * 0.618
                    values = [self.at(u)[0] for u in (low, *inner, high)]
                    if max(values) - min(values) < 0.5:
                        break
                    low, high = (low, inner[1]) if values[1] > values[2] else (inner[0], high)
                offsets = [(high - low) * k for k in (0.5, *range(1, 12), 16, 24, 48, 96)]
                edges |= {low + sign * offset for offset in offsets if offset < 3 for sign in (-1, 1)}
                edges.add(low)
        return sorted(edges)

    def _integrate(self):
        edges = self._edges()
        logs = [self.at(u)[0] for u in edges]
        peak, mode = max(zip(logs, edges, strict=True))
        heights = [log + 2 * max(u - mode, 0) - peak for log, u in zip(logs, edges, strict=True)]
        total = first = second = 0
        for i in range(len(edges) - 1):
            if (height := max(heights[i : i + 2])) < -32:
                continue
            half = (edges[i + 1] - edges[i]) / 2
            for node, weight in zip(*np.polynomial.legendre.leggauss(12 if height > -14 else 6), strict=True):
                log, mean, variance = self.at(edges[i] + half * (1 + mp.mpf(node)))
                mass = half * weight * mp.exp(log - peak)
                total, first, second = total + mass, first + mass * mean, second + mass * (variance + mean**2)
        self.mean = (first / total).astype(float)
        self.sd = np.array([float(mp.sqrt(value)) for value in second / total - (first / total) ** 2])
        self.log_evidence = float(peak + mp.log(total))


def _inverse(matrix):
    """Return the inverse and the determinant of a positive-definite matrix, by Gauss-Jordan."""
    size, determinant = len(matrix), 1
    both = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for j in range(size):
        determinant *= both[j, j]
        both[j] = both[j] / both[j, j]
        for i in range(size):
            if i != j:
                both[i] = both[i] - both[j] * both[i, j]
    return both[:, size:], determinant
