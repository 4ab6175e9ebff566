"""The PyMC distributions that have an exact posterior, and the priors that they stand for."""

from collections.abc import Sequence
from typing import Any

from bayeslsq.bridges.pymc.runtime import pm
from bayeslsq.errors import UnsupportedError
from bayeslsq.priors import scalar as noise
from bayeslsq.priors.coefficients import Flat

_LIKELIHOODS = ("Normal", "MvNormal")
REAL = ("Normal", "MvNormal", "Flat")
POSITIVE = (
    "HalfNormal",
    "HalfCauchy",
    "HalfStudentT",
    "HalfFlat",
    "Exponential",
    "LogNormal",
    "InverseGamma",
    "Gamma",
)


def refusal(cause: str, remedy: str = "Use pm.sample for this model.") -> UnsupportedError:
    """Return the error for a model that has no exact posterior here."""
    return UnsupportedError(f"{cause}, so from_pymc has no exact posterior for it. {remedy}")


def untransposed(rv: Any) -> Any:
    """Return a random variable as it is drawn, before ``pymc.dims`` puts its axes in the stated order."""
    return rv.owner.inputs[0] if type(rv.owner.op).__name__ == "Transpose" else rv


def family(rv: Any) -> str:
    """Return PyMC's name for a random variable's distribution."""
    op = untransposed(rv).owner.op
    op = getattr(op, "core_op", op)
    for name in REAL + POSITIVE:
        if type(op) is getattr(pm, name).rv_type:
            return name
    return f"{type(op).__name__.removesuffix('RV')} distribution"


def check_families(model: Any) -> None:
    """Refuse a model that holds anything but the known distributions, on their whole support."""
    for potential in model.potentials:
        raise refusal(f"The model has the Potential {potential.name!r}")
    if not model.observed_RVs:
        raise refusal("The model has no observed variable", "Give the likelihood its data as `observed=`.")
    for rv in model.observed_RVs:
        stem = rv.name.removesuffix("_observed")
        if stem != rv.name and f"{stem}_unobserved" in model.named_vars:
            raise refusal(f"{stem!r} has missing values for PyMC to impute", "Leave those rows out.")
        if family(rv) not in _LIKELIHOODS:
            raise refusal(f"The observed variable {rv.name!r} has a {family(rv)}, not a Normal likelihood")
    for rv in model.free_RVs:
        if family(rv) not in REAL + POSITIVE:
            raise refusal(f"The prior of {rv.name!r} is a {family(rv)}")
    for rv in model.basic_RVs:
        transform = model.rvs_to_transforms[rv]
        # By name, because pymc.dims has a LogTransform of its own.
        if transform and (family(rv) in REAL or type(transform).__name__ != "LogTransform"):
            raise refusal(f"{rv.name!r} has a transform, which may change or restrict its values")


def noise_prior(
    name: str, kind: str, parameters: Sequence[float], power: float
) -> noise.NoisePrior | Flat | None:
    """Return the `noise_sd` for sigma as a power of a variable, or of its exponential if it is real.

    The parameters are those of PyTensor's distributions, which take a scale where PyMC takes a rate.
    """
    match kind, power, parameters:
        case "HalfNormal", 1, (0, scale):
            return noise.HalfNormal(scale)
        case "HalfCauchy", 1, (scale,):
            return noise.HalfCauchy(scale)
        case "HalfStudentT", 1, (dof, scale):
            return noise.HalfStudentT(scale, dof=dof)
        case "Exponential", 1, (mean,):
            return noise.Exponential(mean=mean)
        case "HalfFlat", 1, ():
            return Flat()
        case "Flat", _, ():
            return None
        case "LogNormal" | "Normal", _, (mean, sd):
            return noise.LogNormal(power * mean, abs(power) * sd)
        case "InverseGamma", 0.5, (shape, scale):
            return noise.InverseGammaVariance(shape, scale)
        case "Gamma", -0.5, (shape, scale):
            return noise.InverseGammaVariance(shape, 1 / scale)
    role = {1.0: "sd", 0.5: "variance", -0.5: "precision"}.get(power, f"sd to the power {1 / power:g}")
    raise refusal(
        f"{name!r} puts a {kind} prior on the noise's {role}",
        "Give the sd a HalfNormal, HalfCauchy, HalfStudentT, HalfFlat, Exponential or LogNormal prior, the "
        "variance an InverseGamma, or the precision a Gamma. Or use pm.sample.",
    )
