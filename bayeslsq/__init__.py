"""Exact Bayesian least squares, from a batch or row by row, cross-checked against PyMC."""

import importlib
from typing import Any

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
from bayeslsq.inference.noise_priors import (
    Exponential,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGammaVariance,
    LogNormal,
)
from bayeslsq.inference.priors import Flat, GPrior, JointNormal, NoiseScaled, Normal
from bayeslsq.merging import merge
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior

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
    "exponential",
    "logarithmic",
    "merge",
    "polynomial",
    "power_law",
]

# These load on first use, so that a plain fit imports neither PyMC nor Matplotlib nor any file reader.
_LAZY = {
    "crosscheck": "studies.crosscheck",
    "derive": "studies.derived",
    "describe": "report.description",
    "fit_files": "files.chunks",
    "fit_groups": "groups",
    "from_pymc": "bridges.pymc_import",
    "invert": "studies.inversion",
    "load": "files.saved",
    "probability": "studies.derived",
    "read": "files.tables",
    "save": "files.saved",
    "to_arviz": "bridges.arviz",
    "to_pymc": "bridges.pymc",
    "to_uncertainties": "bridges.uncertainties",
    "write_report": "report.page",
    "compare": "studies.comparison",
    "loo": "studies.leave_one_out",
    "calibrate": "studies.calibration",
    "sensitivity": "studies.sensitivity",
    "simulate": "studies.simulation",
    "maximize_evidence": "studies.evidence",
    "cusum": "studies.change",
    "cusum_of_squares": "studies.change",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("bayeslsq.report.plots")
    if name not in _LAZY:
        raise AttributeError(f"module 'bayeslsq' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayeslsq.{_LAZY[name]}"), name)
