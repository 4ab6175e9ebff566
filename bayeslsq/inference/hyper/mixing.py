"""The posterior of the hyperparameters, and the Gaussians that it mixes."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.errors import ImproperError, listing
from bayeslsq.inference.hyper.conditional import (
    Combinations,
    Conditional,
    Gaussians,
    Quantities,
    Reducer,
    Terms,
    Values,
)
from bayeslsq.integration.integral import Integral
from bayeslsq.integration.rule import Rule, Target
from bayeslsq.kernels import Array
from bayeslsq.kernels.elimination import add_up, lanes_at_once
from bayeslsq.kernels.factor import pieces
from bayeslsq.priors.hyperparameters import Hyperparameter
from bayeslsq.priors.joint import JointPrior
from bayeslsq.priors.ranges import prior_hyperparameters, scatter_about_means
from bayeslsq.progress import progress

#: This far beyond the search box, in the log of an sd, the likelihood follows its tail.
_FAR = 6.0
_MOST_PROBES = 24
#: A quantity is sharp if its sd at one node is under this share of its whole sd.
_SHARP = 0.3
#: The error of a sharp quantity's quantiles, whose normals are too narrow to fill the gaps between nodes.
_ERROR_IF_SHARP = 0.005


class Ray(NamedTuple):
    """A direction in which some hyperparameters grow, two far nodes on it, and the log density's fall."""

    axes: list[int]
    nodes: Array
    decay: float


class Mixing:
    """Integrates over the hyperparameters.

    Attributes
    ----------
    hyperparameters : list of Hyperparameter
    rays : list of Ray
        A finite rule would give a finite number for a moment that does not exist, so these decide.
    tails : array
        For each hyperparameter, the order from which its moments are infinite.
    integral : Integral
    error : float
    """

    def __init__(self, prior: JointPrior, reducer: Reducer) -> None:
        self.prior, self.reducer, self.conditional = prior, reducer, Conditional(prior, reducer.pooled)
        self.hyperparameters = [
            *prior_hyperparameters(prior, reducer.pooled),
            *reducer.hyperparameters(),
            *self._noise(),
        ]
        self.names = [one.name for one in self.hyperparameters]
        self._box = np.array([one.box for one in self.hyperparameters]).T
        self._edges = np.array([1 + math.isfinite(one.prior.support[1]) for one in self.hyperparameters])
        guess = np.array([one.prior.coordinate(one.guess) for one in self.hyperparameters])
        self._guess = np.where(np.isfinite(guess), guess, self._box.mean(axis=0))
        self.rays = self._rays()
        self.tails = np.array(
            [
                min((ray.decay for ray in self.rays if axis in ray.axes), default=math.inf)
                for axis in range(len(self.names))
            ]
        )
        self._has_sharp = False
        values = [one.prior.value for one in self.hyperparameters]
        orders = np.where(self._edges == 1, (self.tails > 1) * 1.0 + (self.tails > 2), 0.0)
        self.integral = self._integrated(self.log_density, orders, values, self._features)
        self.error = max(self.integral.error, _ERROR_IF_SHARP * self._has_sharp)

    def values(self, nodes: Array) -> dict[str, Array]:
        """Return the hyperparameters at some nodes, and sigma even if it is known."""
        values = {
            one.name: one.prior.value(axis) for one, axis in zip(self.hyperparameters, nodes.T, strict=True)
        }
        return values if "sigma" in values else values | {"sigma": np.full(len(nodes), self.prior.sigma)}

    def log_density(self, nodes: Array) -> Array:
        """Return the log of the prior times the likelihood."""
        with np.errstate(all="ignore"):
            total = self._log_likelihood(nodes)
            for one, axis in zip(self.hyperparameters, nodes.T, strict=True):
                total += one.prior.log_density_at(axis)
        return np.where(total < np.inf, total, -np.inf)

    def reweighted(self, log_factor: Callable[[Array], Array]) -> Integral:
        """Integrate again, with the density multiplied by a function of the nodes."""

        def log_density(nodes: Array) -> Array:
            logs = self.log_density(nodes)
            usable = np.isfinite(logs)
            with np.errstate(all="ignore"):
                logs[usable] += log_factor(nodes[usable])
            return np.where(logs < np.inf, logs, -np.inf)

        return self._integrated(log_density, np.zeros(len(self.names)), [], lambda rule: rule.nodes[:, :0])

    def given(self, nodes: Array, quantities: Quantities) -> Iterator[tuple[slice, Values, Gaussians, Terms]]:
        """Yield, for a few nodes at a time, the coefficients and the quantities in terms of them."""
        width = self.prior.width + 1
        with progress("Working through the nodes", len(nodes)) as advance:
            for batch in pieces(len(nodes), self._batch):
                values = self.values(nodes[batch])
                gaussians = self.conditional.gaussians(values, self.reducer.at(values))
                for piece in pieces(
                    batch.stop - batch.start, lanes_at_once(quantities.cells() + width * len(quantities))
                ):
                    own = {name: value[piece] for name, value in values.items()}
                    at = slice(batch.start + piece.start, batch.start + piece.stop)
                    yield at, own, Gaussians(*(part[piece] for part in gaussians)), quantities.at(own)
                    advance(piece.stop - piece.start)

    def moments(self, nodes: Array, quantities: Quantities) -> tuple[Array, Array]:
        """Return the means and variances of the quantities at each node, both (quantities, nodes)."""
        means, variances = np.empty((2, len(quantities), len(nodes)))
        for piece, values, gaussians, terms in self.given(nodes, quantities):
            mean, loadings = terms.through(gaussians)
            means[:, piece], variances[:, piece] = mean.T, np.einsum("lik,lik->il", loadings, loadings)
            if len(terms.owners):
                variances[:, piece] += (
                    add_up(terms.loadings**2, terms.owners, len(quantities)) * values["sigma"] ** 2
                )
        return means, variances

    @property
    def _batch(self) -> int:
        """How many nodes the reducer gets at once. It can interpolate only if it sees many."""
        return min(4096, 20_000_000 // (self.prior.width + 1) ** 2 + 1)

    def _log_likelihood(self, nodes: Array) -> Array:
        result = np.empty(len(nodes))
        for batch in pieces(len(nodes), self._batch):
            values = self.values(nodes[batch])
            result[batch] = self.conditional.log_likelihood(values, self.reducer.at(values))
        return result

    def _integrated(
        self,
        log_density: Callable[[Array], Array],
        orders: Array,
        values: list[Any],
        features: Callable[[Rule], Array],
    ) -> Integral:
        start, count = self.reducer.spent(), 0

        def counted(nodes: Array) -> Array:
            nonlocal count
            count += len(nodes)
            advance(len(nodes))
            return log_density(nodes)

        def barrier(nodes: Array) -> Any:
            with np.errstate(all="ignore"):
                return np.nan_to_num(self.reducer.barrier(self.values(nodes)), nan=-np.inf)

        def spent() -> float:
            return self.reducer.spent() - start + count * self.conditional.cost

        target = Target(
            counted,
            self._box,
            self._guess,
            self._edges,
            orders,
            self.reducer.cost + self.conditional.cost,
            spent,
            barrier,
        )
        with progress(f"Integrating over {len(self.names)} hyperparameters") as advance:
            return Integral(target, self.names, values, features)

    def _noise(self) -> list[Hyperparameter]:
        prior, pooled = self.prior, self.reducer.pooled
        if isinstance(prior.sigma, float):
            return []
        # Unknown noise may also grow until it explains a conflict between the priors and the data.
        (least, likely), high = self.reducer.scatters(), scatter_about_means(prior, pooled)
        return [Hyperparameter("sigma", prior.sigma, max(least, 1e-12 * high), high, likely)]

    def _rays(self) -> list[Ray]:
        """Find how fast the density falls as each sd grows, and as all do. Refuse one that does not fall."""
        priors, unbounded = (
            [one.prior for one in self.hyperparameters],
            np.flatnonzero(self._edges == 1).tolist(),
        )
        rays = [(1, [axis]) for axis in unbounded] + [(1, unbounded)] * (len(unbounded) > 1)
        if "sigma" in self.names and priors[-1].support[0] == 0:
            rays.append((0, [len(priors) - 1]))
        nodes = np.tile(np.where(self._edges == 1, self._box[1] - 1, 0.0), (len(rays), 2, 1))
        for pair, (end, axes) in zip(nodes, rays, strict=True):
            pair[:, axes] = self._box[end, axes] + (2 * end - 1) * np.array([[_FAR], [_FAR + 1]])
        with np.errstate(all="ignore"):
            falls = -np.diff(self._log_likelihood(nodes.reshape(-1, len(priors))).reshape(-1, 2))[:, 0]
            falls = np.nan_to_num(
                np.where(np.abs(falls - falls.round()) < 0.05, falls.round(), falls), nan=np.inf
            )
        found = []
        for pair, (end, axes), fall in zip(nodes, rays, falls, strict=True):
            if (decay := fall + sum(priors[axis].tails[end] for axis in axes)) <= 0:
                raise ImproperError(self._improper(end, axes))
            found += [Ray(axes, pair, decay)] * end
        return found

    def _improper(self, end: int, axes: list[int]) -> str:
        if end:
            return (
                f"The posterior is not a proper distribution, because the data are too few to bound "
                f"{listing(self.names[axis] for axis in axes)}. Give it a proper prior, such as "
                "HalfNormal(1)."
            )
        return (
            "The posterior is not a proper distribution, because the model can fit every row exactly, so "
            f"the noise cannot be told from {listing(self.names[:-1]) or 'zero'}. That happens when each "
            "group has one row. Add rows, or state the noise sd or a proper prior on it."
        )

    def _features(self, rule: Rule) -> Array:
        """Return each coefficient's mean, variance and cdf at three points, scaled to give errors in sds."""
        from scipy.special import ndtr

        probes = np.setdiff1d(
            np.arange(self.prior.width),
            [
                *np.flatnonzero(self.conditional.nulls.any(axis=0)),
                *(at for at, _ in self.prior.pinned.values()),
            ],
        )
        probes = probes[:: len(probes) // _MOST_PROBES + 1]
        means, variances = self.moments(rule.nodes, Combinations(np.eye(self.prior.width)[probes], 0.0))
        sds, means = np.sqrt(variances), means - (means @ rule.weights)[:, None]
        within = np.exp(np.log(sds) @ rule.weights)
        widths = np.hypot(within, np.abs(means) @ rule.weights)
        smooth = within > _SHARP * widths
        self._has_sharp = not smooth.all()
        scores = (np.array([-2.0, 0.0, 2.0])[:, None, None] * widths[smooth, None] - means[smooth]) / sds[
            smooth
        ]
        density = (
            (np.exp(-(scores**2) / 2) / sds[smooth]) @ rule.weights * widths[smooth] / math.sqrt(2 * math.pi)
        )
        squares = (variances + means**2)[: len(probes) * bool((self.tails > 2).all())]
        squares /= 2 * (squares @ rule.weights)[:, None]
        return np.vstack(
            [means / widths[:, None], squares, *(ndtr(scores) / np.maximum(density, 0.02)[..., None])]
        ).T
