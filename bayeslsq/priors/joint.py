"""The priors of all parameters, laid out as arrays in the order of the coefficients."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from scipy.linalg import lapack

from bayeslsq.errors import ModelError, Remedy, listing, option, suggestion
from bayeslsq.kernels import Array
from bayeslsq.kernels.factor import reorder
from bayeslsq.kernels.sufficient import Statistics
from bayeslsq.priors.coefficients import Flat, GPrior, JointNormal, NoiseScaled, Normal, Prior
from bayeslsq.priors.scalar import NoisePrior

PriorKey: TypeAlias = str | tuple[str, ...]
Priors: TypeAlias = Mapping[Any, Prior] | Prior | None
#: The key of the prior for every coefficient that has none of its own.
OTHERS = "*"
_LONGEST_REST = 1e6


class Block(NamedTuple):
    """One prior and the positions of the coefficients that it covers."""

    positions: tuple[int, ...]
    prior: Prior


class Gaussian(NamedTuple):
    """A normal prior on the coefficients at `positions`, with covariance ``root @ root.T``."""

    positions: Array
    mean: Array
    root: Array
    inverse_root: Array

    def triangle(self, width: int, origin: Array | None = None) -> Array:
        """Return the rows of data, with noise of sd 1, that say the same as this prior."""
        triangle = np.zeros((width + 1, width + 1))
        triangle[np.ix_(self.positions, self.positions)] = self.inverse_root
        mean = self.mean if origin is None else self.mean - origin[self.positions]
        triangle[self.positions, width] = self.inverse_root @ mean
        return triangle


class JointPrior:
    """The prior of the coefficients and the noise together.

    Parameters
    ----------
    names : sequence of str
        The coefficients.
    priors : mapping
        As `Model` takes it.
    sigma : float or NoisePrior
        The known sd of a row of weight one, or its prior.
    groups : mapping
        Names that stand for several coefficients, such as a formula's terms.
    margin : float
        The `rounding_margin` of the model's dynamics.
    intercept : str, optional
        The coefficient whose column is constant, which a g-prior leaves flat unless it names it.

    Attributes
    ----------
    blocks : list of Block
        Every coefficient is in exactly one.
    stated : dict
        `priors`, with each labelled one put in the order of its key.
    absolute, relative : Gaussian
        The normal priors in the coefficients' own units, and those in units of the noise.
    """

    def __init__(
        self,
        names: Sequence[str],
        priors: Mapping[PriorKey, Prior],
        sigma: float | NoisePrior,
        groups: Mapping[str, Sequence[str]],
        margin: float = 0.0,
        intercept: str | None = None,
    ) -> None:
        self._margin = margin
        self.names, self.sigma, self.width = tuple(names), sigma, len(names)
        assigned = _assign(self.names, priors, groups, intercept)
        self.blocks = list(assigned.values())
        self.stated = {
            key: assigned[key].prior if key in assigned else prior for key, prior in priors.items()
        }
        self.flat = [at for block in self.blocks if isinstance(block.prior, Flat) for at in block.positions]
        self.absolute = _gather([(at, prior) for at, prior in self.blocks if isinstance(prior, _NORMAL)])
        self.relative = _gather(
            [(at, prior.prior) for at, prior in self.blocks if isinstance(prior, NoiseScaled)]
        )
        self.zellner = next((block for block in self.blocks if isinstance(block.prior, GPrior)), None)
        if self.zellner and len(self.zellner.positions) + len(self.flat) < self.width:
            raise ModelError(
                "A GPrior can be combined with Flat priors only. Give one GPrior a tuple of names as its "
                "key, and leave the other coefficients flat."
            )
        #: Whether the posterior is a normal or a Student-t, with no integral over sigma.
        self.is_closed_form = isinstance(sigma, float) or (
            sigma.conjugate is not None and not len(self.absolute.positions)
        )
        #: How many readings the rows of `triangle` count as.
        self.pseudo_count = self.width - len(self.flat)
        if not isinstance(sigma, float):
            self.pseudo_count -= len(self.absolute.positions)

    @property
    def improper(self) -> list[str]:
        """The parameters whose prior does not integrate to one."""
        noise = [] if isinstance(self.sigma, float) or self.sigma.is_proper else ["sigma"]
        return [self.names[position] for position in sorted(self.flat)] + noise

    @cached_property
    def triangle(self) -> Array:
        """The priors that can be written as rows of data, on the scale of the data's own rows."""
        triangle = self.relative.triangle(self.width)
        if isinstance(self.sigma, float):
            triangle += self.sigma * self.absolute.triangle(self.width)
        return triangle

    def error_count(self, count: Any) -> Any:
        """Return how many independent rounding errors `count` rows amount to, for judging rank.

        A triangle at rest makes the same error at every row, so its errors add up rather than cancel.
        """
        return self._margin**2 * count * np.minimum(count, _LONGEST_REST) if self._margin else count

    @cached_property
    def means(self) -> Array:
        """The mean of each coefficient's normal prior, and zero for the others."""
        means = np.zeros(self.width)
        for normal in (self.absolute, self.relative):
            means[normal.positions] = normal.mean
        return means

    def origin_for(self, triangles: Array, origin: Array | None) -> Array | None:
        """Return the origin of some data, with the prior's mean for each coefficient that it all but fixes.

        The sd of such a coefficient may be below the rounding of its distance from any other origin.
        """
        if origin is None or not self.pseudo_count:
            return origin
        fixed = np.abs(self.triangle.diagonal()) > 1e3 * np.hypot.reduce(triangles, axis=-2)
        return np.where(fixed[..., :-1], self.means, origin)

    def log_volume(self, pooled: Statistics) -> float:
        """Return the log determinant of the priors that are written as rows."""
        diagonal = np.abs(self.triangle_for(pooled).diagonal()[:-1])
        return float(np.log(diagonal[diagonal > 0]).sum())

    def triangle_for(self, pooled: Statistics) -> Array:
        """Return `triangle`, or the rows that a g-prior makes of the design, from the data's origin.

        The fields of `pooled` may have a first axis, with one entry for each of many fits.
        """
        rows, origin = self.triangle, pooled.origin
        if self.zellner:
            covered, prior = sorted(self.zellner.positions), self.zellner.prior
            assert isinstance(prior, GPrior)
            ordered, rest = reorder(pooled.triangle, np.array(self.flat + covered)), slice(len(self.flat), -1)
            g, rows = np.asarray(prior.g or np.where(pooled.count, pooled.count, 1.0)), np.zeros_like(ordered)
            rows[(..., *np.ix_(covered, covered))] = ordered[..., rest, rest] / np.sqrt(g)[..., None, None]
        if origin is not None:
            rows = np.broadcast_to(rows, pooled.triangle.shape).copy()
            rows[..., -1] = (rows[..., :-1] @ (self.means - origin)[..., None])[..., 0]
        return rows


_NORMAL = Normal | JointNormal


def checked_priors(priors: Priors) -> dict[PriorKey, Prior]:
    """Return the `priors` argument of a model as a mapping."""
    if hasattr(priors, "columns"):
        raise ModelError(
            "The second argument of Model is the priors. Pass the data to `fit`: Model(...).fit(data)."
        )
    checked: dict[Any, Any] = (
        dict(priors) if isinstance(priors, Mapping) else {} if priors is None else {OTHERS: priors}
    )
    for key, prior in checked.items():
        if not all(isinstance(name, str) for name in (key if isinstance(key, tuple) else (key,))):
            raise ModelError(f"A key of `priors` must be a name or a tuple of names, not {key!r}.")
        if not isinstance(prior, Prior):
            hint = (" It is a prior on sigma: pass it as ", option("noise_sd"), ".")
            raise ModelError(
                f"The prior for {key!r} must be Normal(mean, sd=...), Flat(), JointNormal(...), "
                f"NoiseScaled(...) or GPrior(...), not {prior!r}.",
                *(hint if isinstance(prior, NoisePrior) else ()),
            )
    return checked


def _aligned(prior: Prior, members: list[str], names: tuple[str, ...]) -> Prior:
    """Put a labelled `JointNormal` in the order of the coefficients that it covers."""
    if isinstance(prior, NoiseScaled) and isinstance(prior.prior, JointNormal):
        return NoiseScaled(cast(JointNormal, _aligned(prior.prior, members, names)))
    # Labels that are no coefficient's name say nothing of the order.
    if not isinstance(prior, JointNormal) or set(prior.labels).isdisjoint(names):
        return prior
    if sorted(prior.labels) != sorted(members):
        raise ModelError(
            f"The JointNormal for {listing(members)} is labelled {listing(prior.labels)}. Make its key "
            "and its labels agree, or pass plain arrays."
        )
    return prior.ordered(tuple(members))


def _assign(
    names: tuple[str, ...],
    priors: Mapping[PriorKey, Prior],
    groups: Mapping[str, Sequence[str]],
    intercept: str | None,
) -> dict[PriorKey, Block]:
    positions = {name: position for position, name in enumerate(names)}
    taken: set[str] = set()
    blocks = {}

    def cover(members: list[str], prior: Prior, key: PriorKey) -> None:
        for name in members:
            if name in taken:
                raise ModelError(
                    f"The coefficient {name!r} has two priors. Remove one from ",
                    Remedy("`priors`", "--prior"),
                    ".",
                )
            taken.add(name)
        prior = _aligned(prior, members, names)
        inner = prior.prior if isinstance(prior, NoiseScaled) else prior
        if isinstance(inner, JointNormal) and len(inner.mean) != len(members):
            raise ModelError(
                f"The JointNormal for {key!r} has {len(inner.mean)} means, but that key stands for "
                f"{len(members)} coefficients ({listing(members)}). Use a tuple of names as its key."
            )
        if members:
            blocks[key] = Block(tuple(positions[name] for name in members), prior)

    def expand(name: str) -> Sequence[str]:
        if name in positions:
            return [name]
        if name in groups:
            return groups[name]
        of_noise = (" Give the noise's prior as ", option("noise_sd"), ".")
        hint = of_noise if name == "sigma" else (suggestion(name, [*groups, *names]),)
        terms = f" A key may also be one of the terms {listing(groups)}." if groups else ""
        raise ModelError(
            Remedy("`priors`", "--prior"),
            f" names {name!r}, but the coefficients are {listing(names)}.",
            *hint,
            terms,
        )

    for key, prior in priors.items():
        if key != OTHERS:
            parts = (key,) if isinstance(key, str) else key
            cover([name for part in parts for name in expand(part)], prior, key)
    if isinstance(priors.get(OTHERS), GPrior):
        # Shrinking the intercept to zero would pass the response's whole level off as noise.
        if intercept and intercept not in taken:
            cover([intercept], Flat(), (OTHERS, intercept))
        if not taken:
            raise ModelError(
                "A GPrior should leave the intercept flat, and this model does not say which that is. Name "
                "it, as in ",
                Remedy(
                    f"priors={{{names[0]!r}: Flat(), '*': GPrior()}}",
                    f"--prior '{names[0]}=flat' --prior '*=GPrior()'",
                ),
                ". If there is none, key the GPrior by a tuple of all the names.",
            )
    cover([name for name in names if name not in taken], priors.get(OTHERS, Flat()), OTHERS)
    return blocks


def _gather(blocks: Sequence[tuple[tuple[int, ...], Normal | JointNormal]]) -> Gaussian:
    positions = np.array(sorted(position for covered, _ in blocks for position in covered), dtype=np.intp)
    mean, root = np.empty(len(positions)), np.zeros((len(positions), len(positions)))
    for covered, prior in blocks:
        slots = np.searchsorted(positions, covered)
        mean[slots] = prior.mean
        if isinstance(prior, Normal):
            root[slots, slots] = prior.sd
        else:
            # Cholesky in reverse order gives an upper-triangular root, whose inverse is a triangle.
            reverse = np.argsort(-slots)
            cov = np.array(prior.cov)[np.ix_(reverse, reverse)]
            root[np.ix_(slots[reverse], slots[reverse])] = np.linalg.cholesky(cov)
    return Gaussian(positions, mean, root, lapack.dtrtri(root)[0] if blocks else root)
