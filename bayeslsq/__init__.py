"""Exact Bayesian least squares, from a batch or row by row, cross-checked against PyMC."""

import importlib
from typing import TYPE_CHECKING, Any

from bayeslsq.curves import exponential, logarithmic, polynomial, power_law
from bayeslsq.dynamics import Drift, Forgetting, Window
from bayeslsq.errors import (
    BayesLsqError,
    DataError,
    FileError,
    ImproperError,
    ModelError,
    NotIdentifiedError,
    UnsupportedError,
)
from bayeslsq.history import History
from bayeslsq.merging import merge
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.priors.coefficients import Flat, GPrior, JointNormal, NoiseScaled, Normal
from bayeslsq.priors.scalar import (
    Exponential,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGammaVariance,
    LogNormal,
)

if TYPE_CHECKING:
    from bayeslsq.bridges.arviz.export import to_arviz
    from bayeslsq.bridges.pymc.importer import from_pymc
    from bayeslsq.bridges.pymc.twin import to_pymc
    from bayeslsq.bridges.uncertainties import to_uncertainties
    from bayeslsq.files.chunks import fit_files
    from bayeslsq.files.saved import load, save
    from bayeslsq.files.tables import read
    from bayeslsq.groups import fit_groups
    from bayeslsq.report import plots as plot
    from bayeslsq.report.description import describe
    from bayeslsq.report.page import write_report
    from bayeslsq.studies.change import cusum, cusum_of_squares
    from bayeslsq.studies.comparison.leave_one_out import loo
    from bayeslsq.studies.comparison.ranking import compare
    from bayeslsq.studies.crosscheck import crosscheck
    from bayeslsq.studies.derived.probabilities import probability
    from bayeslsq.studies.derived.quantities import derive
    from bayeslsq.studies.inversion.search import invert
    from bayeslsq.studies.priors.calibration import calibrate
    from bayeslsq.studies.priors.simulation import simulate
    from bayeslsq.studies.priors.widths import maximize_evidence, sensitivity

__version__ = "0.1.0"

__all__ = [
    "BayesLsqError",
    "DataError",
    "Drift",
    "Exponential",
    "FileError",
    "Flat",
    "Forgetting",
    "GPrior",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "History",
    "ImproperError",
    "InverseGammaVariance",
    "JointNormal",
    "LogNormal",
    "Model",
    "ModelError",
    "NoiseScaled",
    "Normal",
    "NotIdentifiedError",
    "Posterior",
    "UnsupportedError",
    "Window",
    "calibrate",
    "compare",
    "crosscheck",
    "cusum",
    "cusum_of_squares",
    "derive",
    "describe",
    "exponential",
    "fit_files",
    "fit_groups",
    "from_pymc",
    "invert",
    "load",
    "logarithmic",
    "loo",
    "maximize_evidence",
    "merge",
    "plot",
    "polynomial",
    "power_law",
    "probability",
    "read",
    "save",
    "sensitivity",
    "simulate",
    "to_arviz",
    "to_pymc",
    "to_uncertainties",
    "write_report",
]

# These load on first use, so that a plain fit imports neither PyMC nor Matplotlib nor any file reader.
_LAZY = {
    "calibrate": "studies.priors.calibration",
    "compare": "studies.comparison.ranking",
    "crosscheck": "studies.crosscheck",
    "cusum": "studies.change",
    "cusum_of_squares": "studies.change",
    "derive": "studies.derived.quantities",
    "describe": "report.description",
    "fit_files": "files.chunks",
    "fit_groups": "groups",
    "from_pymc": "bridges.pymc.importer",
    "invert": "studies.inversion.search",
    "load": "files.saved",
    "loo": "studies.comparison.leave_one_out",
    "maximize_evidence": "studies.priors.widths",
    "probability": "studies.derived.probabilities",
    "read": "files.tables",
    "save": "files.saved",
    "sensitivity": "studies.priors.widths",
    "simulate": "studies.priors.simulation",
    "to_arviz": "bridges.arviz.export",
    "to_pymc": "bridges.pymc.twin",
    "to_uncertainties": "bridges.uncertainties",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("bayeslsq.report.plots")
    if name not in _LAZY:
        raise AttributeError(f"module 'bayeslsq' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayeslsq.{_LAZY[name]}"), name)


def _upward(name: str) -> Any:
    """Return a function that is not public, for a method that hands over to a higher layer."""
    module = {"read_model": "files.model_file", "update_from_dask": "bridges.dask"}[name]
    return getattr(importlib.import_module(f"bayeslsq.{module}"), name)


def __dir__() -> list[str]:
    return list(__all__)
