"""The marginals of a posterior that is mixed over sigma."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslsq.distributions.marginal import Linear, Marginal, Values, plain
from bayeslsq.inference.predictive import NewReadings, log_predictive, log_sum
from bayeslsq.inference.quadrature import Density, Rule
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import pieces
from bayeslsq.priors.scalar import HalfNormal

_CELLS_AT_ONCE = 200_000


class NormalMixture(Linear):
    """Linear combinations of the coefficients: normal at each sigma, and mixed over its posterior."""

    def __init__(
        self,
        density: Density,
        rule: Rule,
        component_means: Array,
        mean: Array,
        sd: Array,
        loading: Array,
        exposure: Array,
        extra: Any,
    ) -> None:
        self._density, self._rule, self._component_means = density, rule, component_means
        self._mean, self._sd, self._loading, self._exposure = mean, sd, loading, exposure
        self._extra = np.broadcast_to(extra, exposure.shape)
        self.shape = mean.shape
        self.tail = plain(np.where(exposure > 0, density.upper_tail[0], np.inf).reshape(self.shape))

    def mean(self) -> Values:
        return plain(self._mean.copy())

    def std(self) -> Values:
        return plain(self._sd.copy())

    def logpdf(self, x: ArrayLike) -> Values:
        gaps, rows = np.broadcast_arrays(x - self._mean, np.arange(len(self._loading)).reshape(self.shape))
        result, rule = np.empty(gaps.shape), self._rule
        for piece in pieces(gaps.size, max(1, _CELLS_AT_ONCE // rule.sigma.size)):
            at = rows.flat[piece]
            parts = self._loading[at], self._exposure[at], self._extra[at] ** 2
            readings = NewReadings(gaps.flat[piece], self._component_means[None], *parts)
            result.flat[piece] = log_predictive(self._density.spectrum, self._density.prior, rule, readings)
        return plain(result)

    def cdf(self, x: ArrayLike) -> Values:
        from scipy.special import ndtr

        weights = self._rule.weights[0]
        return self._each(x - self._mean, lambda gap, means, sds: ndtr((gap - means) / sds) @ weights)

    def ppf(self, q: ArrayLike) -> Values:
        return plain(self._mean + self._each(q, self._quantile))

    def log_generating(self, rate: float) -> Values:
        # The exponential lends weight to values of sigma far above the last node.
        density, rule = self._density, self._rule
        step = max(rule.step, 1 / 32)
        with np.errstate(divide="ignore", over="ignore"):
            beyond = np.arange(math.log(rule.sigma[0, -1]), density.span()[1][0] + 1, step)[None, 1:]
            log_weights = np.log(rule.weights[0])
            if beyond.size:
                far = density.log_change(rule.anchor, beyond)[0] - rule.log_total + math.log(step)
                log_weights = np.append(log_weights, far)
        sigma = np.append(rule.sigma, np.exp(beyond))

        def log_mean(_: Array, means: Array, sds: Array) -> Array:
            exponents = rate * means + (rate * sds) ** 2 / 2
            gentle = np.abs(exponents).max(axis=1) < 500
            excess = np.expm1(np.where(gentle[:, None], exponents, 0.0)) @ np.exp(log_weights)
            return np.where(gentle, np.log1p(excess), log_sum(exponents + log_weights))

        # Of the priors on sigma, only a half-normal can outrun exp(constant * sigma**2).
        bearable = density.prior.scale**-2 if isinstance(density.prior, HalfNormal) else 0.0
        finite = (rate**2 * self._exposure <= bearable).reshape(self.shape)
        return np.where(finite, self._each(0.0, log_mean, sigma), np.inf)

    def _each(
        self,
        arguments: ArrayLike,
        function: Callable[[Array, Array, Array], Array],
        sigma: Array | None = None,
    ) -> Values:
        """Apply `function` to a column of arguments and the centred means and sds at each node."""
        sigma = self._rule.sigma[0] if sigma is None else sigma
        (means,), (variances,) = self._density.spectrum.components(sigma[None])
        means = means - self._component_means[:, None]
        rows = np.arange(len(self._loading)).reshape(self.shape)
        values, rows = np.broadcast_arrays(np.asarray(arguments, dtype=float), rows)
        result = np.empty(values.shape)
        for piece in pieces(values.size, max(1, _CELLS_AT_ONCE // len(sigma))):
            at = rows.flat[piece] if self.shape else np.zeros(1, dtype=int)
            loading = self._loading[at]
            variance = (
                loading**2 @ variances + self._exposure[at, None] * sigma**2 + self._extra[at, None] ** 2
            )
            sds = np.sqrt(np.maximum(variance, 1e-300))
            result.flat[piece] = function(values.flat[piece][:, None], loading @ means, sds)
        return plain(result)

    def _quantile(self, q: Array, means: Array, sds: Array) -> Array:
        """Solve by Newton's method inside a bracket, always in the lower tail, where the cdf is exact."""
        from scipy.special import ndtr, ndtri

        weights, sign = self._rule.weights[0], np.where(q > 0.5, -1.0, 1.0)
        ends, inside = ndtri(q[:, 0]), (q[:, 0] > 0) & (q[:, 0] < 1)
        q = np.where(inside, np.minimum(q, 1 - q)[:, 0], 0.5)
        means, sds = np.broadcast_arrays(sign * means, sds)
        candidates = means + sds * ndtri(q)[:, None]
        unit = np.exp(np.log(sds) @ weights)
        low, high, x = candidates.min(axis=1), candidates.max(axis=1), means @ weights + unit * ndtri(q)
        x, active = np.clip(x, low, high), np.arange(len(q))
        for _ in range(200):
            here, scale, spreads = x[active], unit[active], sds[active]
            scores = (here[:, None] - means[active]) / spreads
            excess = ndtr(scores) @ weights - q[active]
            low[active] = below = np.where(excess < 0, here, low[active])
            high[active] = above = np.where(excess < 0, high[active], here)
            with np.errstate(all="ignore"):
                newton = here - excess * math.sqrt(2 * math.pi) / (
                    np.exp(-(scores**2) / 2) / spreads @ weights
                )
            # A heavy tail makes the bracket span many powers of ten, so halve it on a log-like scale.
            halfway = scale * np.sinh((np.arcsinh(below / scale) + np.arcsinh(above / scale)) / 2)
            bracketed = (newton >= below) & (newton <= above)
            x[active] = np.where(bracketed, newton, halfway)
            settled = bracketed & (np.abs(excess) <= 1e-7 * q[active])
            active = active[~settled & (above - below > 1e-15 * (scale + np.abs(here)))]
            if not len(active):
                break
        return np.where(inside, sign[:, 0] * x, ends)

    def _draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Values:
        nodes = generator.choice(self._rule.weights.size, shape, p=self._rule.weights[0])

        def draw(node: Array, means: Array, sds: Array) -> Array:
            mean, sd = (np.take_along_axis(part, node.astype(int), axis=1)[:, 0] for part in (means, sds))
            return mean + sd * generator.standard_normal(len(node))

        return self._mean + self._each(nodes, draw)


class NumericalSigma(Marginal):
    """The posterior of sigma, from its exact density and the nodes that locate its mass."""

    def __init__(self, density: Density, rule: Rule) -> None:
        self._density, self._rule, self.tail = density, rule, float(density.upper_tail[0])

    def mean(self) -> Values:
        return float(self._rule.mean[0])

    def std(self) -> Values:
        mean, mean_square = self.mean(), float(self._rule.mean_square[0])
        if mean_square == math.inf:
            return math.inf
        if mean_square > 1.001 * mean**2:
            return math.sqrt(mean_square - mean**2)
        return math.sqrt((self._rule.sigma[0] - mean) ** 2 @ self._rule.weights[0])

    def logpdf(self, x: ArrayLike) -> Values:
        x = np.asarray(x, dtype=float)
        outside = (x <= 0) | np.isinf(x)
        log = np.log(np.where(outside, 1.0, x))
        return plain(np.where(outside, -np.inf, self._log_density(log) - log))

    def cdf(self, x: ArrayLike) -> Values:
        starts, width, before = self._panels
        with np.errstate(divide="ignore"):
            log = np.log(np.maximum(x, 0.0))
        panel = np.maximum(np.searchsorted(starts, log) - 1, 0)
        return plain(
            np.minimum(before[panel] + self._mass(starts[panel], np.clip(log - starts[panel], 0, width)), 1)
        )

    def ppf(self, q: ArrayLike) -> Values:
        q = np.asarray(q, dtype=float)
        starts, width, before = self._panels
        panel = np.clip(np.searchsorted(before, q) - 1, 0, len(starts) - 1)
        start, wanted = starts[panel], q - before[panel]
        with np.errstate(divide="ignore", invalid="ignore"):
            length = width * np.clip(np.nan_to_num(wanted / (before[panel + 1] - before[panel])), 0, 1)
            for _ in range(2):
                correction = (wanted - self._mass(start, length)) / np.exp(self._log_density(start + length))
                length = np.clip(length + np.nan_to_num(correction), 0, width)
        return plain(
            np.select([(q > 0) & (q < 1), q == 0, q == 1], [np.exp(start + length), 0.0, np.inf], np.nan)
        )

    @cached_property
    def _panels(self) -> tuple[Array, float, Array]:
        """Narrow panels of ``log(sigma)``: their starts, their width, and the mass before each."""
        step = self._rule.step
        starts = (np.log(self._rule.sigma[0])[:, None] + step * np.arange(-8, 8) / 16).ravel()
        masses = self._mass(starts, np.full_like(starts, step / 16))
        return starts, step / 16, np.append(0.0, masses.cumsum())

    def _mass(self, start: Array, length: Array) -> Array:
        """Integrate the density over a short stretch, by three-point Gauss-Legendre."""
        points = start[..., None] + length[..., None] * (0.5 + math.sqrt(0.15) * np.arange(-1, 2))
        return np.asarray(np.exp(self._log_density(points)) @ np.array([5, 8, 5]) * length / 18)

    def _log_density(self, log_sigma: Array) -> Array:
        result = np.empty(np.shape(log_sigma))
        flat = np.ravel(log_sigma)
        with np.errstate(all="ignore"):
            for piece in pieces(
                flat.size, max(1, _CELLS_AT_ONCE // (self._density.spectrum.strength.size + 1))
            ):
                result.flat[piece] = self._density.log_change(self._rule.anchor, flat[None, piece])[0]
        return np.asarray(result - self._rule.log_total[0, 0])
