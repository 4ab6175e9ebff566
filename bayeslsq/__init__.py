"""Exact Bayesian least squares, from a batch or row by row, cross-checked against PyMC."""

import importlib
from typing import TYPE_CHECKING, Any

from bayeslsq.curves import exponential, logarithmic, polynomial, power_law
from bayeslsq.distributions.marginal import Marginal
from bayeslsq.errors import (
    BayesLsqError,
    DataError,
    FileError,
    ImproperError,
    IntegrationError,
    ModelError,
    NotIdentifiedError,
    UnsupportedError,
)
from bayeslsq.history import History, Path
from bayeslsq.inference.goodness import ChiSquare
from bayeslsq.likelihood import Drift, Forgetting, Window
from bayeslsq.merging import merge
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.prediction import Prediction
from bayeslsq.priors.bounded import LKJ, LogUniform, Uniform
from bayeslsq.priors.coefficients import Flat, GPrior, JointNormal, NoiseScaled, Normal, StudentT
from bayeslsq.priors.scalar import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGammaVariance,
    LogNormal,
)

if TYPE_CHECKING:
    from bayeslsq.bridges.arviz.export import to_arviz
    from bayeslsq.bridges.dask import update_from_dask as _update_from_dask  # noqa: F401
    from bayeslsq.bridges.pymc.importer import from_pymc
    from bayeslsq.bridges.pymc.twin import to_pymc
    from bayeslsq.bridges.uncertainties import to_uncertainties
    from bayeslsq.files.chunks import fit_files
    from bayeslsq.files.model_file import read_model as _read_model  # noqa: F401
    from bayeslsq.files.saved import load, save
    from bayeslsq.files.tables import read
    from bayeslsq.groups import Groups, fit_groups
    from bayeslsq.report import plots as plot
    from bayeslsq.report.description import Description, describe
    from bayeslsq.report.inversion import inversion_text as _inversion_text  # noqa: F401
    from bayeslsq.report.page import write_report
    from bayeslsq.studies.change import ChangeTest, cusum, cusum_of_squares
    from bayeslsq.studies.checks import Check
    from bayeslsq.studies.classical import classical
    from bayeslsq.studies.comparison import Comparison, compare
    from bayeslsq.studies.crosscheck import CrossCheck, crosscheck
    from bayeslsq.studies.derived.quantities import derive, probability
    from bayeslsq.studies.inversion.inverse_prediction import Inversion, invert
    from bayeslsq.studies.leave_one_out import LeaveOneOut, loo
    from bayeslsq.studies.priors.simulation import Calibration, Simulation, calibrate, simulate
    from bayeslsq.studies.priors.widths import maximize_evidence, sensitivity

__version__ = "0.1.0"

__all__ = [
    "LKJ",
    "BayesLsqError",
    "Calibration",
    "ChangeTest",
    "Check",
    "ChiSquare",
    "Comparison",
    "CrossCheck",
    "DataError",
    "Description",
    "Drift",
    "Exponential",
    "FileError",
    "Flat",
    "Forgetting",
    "GPrior",
    "Gamma",
    "Groups",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "History",
    "ImproperError",
    "IntegrationError",
    "InverseGammaVariance",
    "Inversion",
    "JointNormal",
    "LeaveOneOut",
    "LogNormal",
    "LogUniform",
    "Marginal",
    "Model",
    "ModelError",
    "NoiseScaled",
    "Normal",
    "NotIdentifiedError",
    "Path",
    "Posterior",
    "Prediction",
    "Simulation",
    "StudentT",
    "Uniform",
    "UnsupportedError",
    "Window",
    "calibrate",
    "classical",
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
#
# This is also the one way for a method to hand over to a higher layer, as printing a posterior does: its
# module says `import bayeslsq`, and looks up `bayeslsq.describe` when it is called. A function that users
# need not see is listed with an underscore before its name.
_LAZY = {
    "bridges.arviz.export": ["to_arviz"],
    "bridges.dask": ["_update_from_dask"],
    "bridges.pymc.importer": ["from_pymc"],
    "bridges.pymc.twin": ["to_pymc"],
    "bridges.uncertainties": ["to_uncertainties"],
    "files.chunks": ["fit_files"],
    "files.model_file": ["_read_model"],
    "files.saved": ["load", "save"],
    "files.tables": ["read"],
    "groups": ["Groups", "fit_groups"],
    "report.description": ["Description", "describe"],
    "report.inversion": ["_inversion_text"],
    "report.page": ["write_report"],
    "studies.change": ["ChangeTest", "cusum", "cusum_of_squares"],
    "studies.checks": ["Check"],
    "studies.classical": ["classical"],
    "studies.leave_one_out": ["LeaveOneOut", "loo"],
    "studies.comparison": ["Comparison", "compare"],
    "studies.crosscheck": ["CrossCheck", "crosscheck"],
    "studies.derived.quantities": ["derive", "probability"],
    "studies.inversion.inverse_prediction": ["Inversion", "invert"],
    "studies.priors.simulation": ["Calibration", "Simulation", "calibrate", "simulate"],
    "studies.priors.widths": ["maximize_evidence", "sensitivity"],
}
_MODULE_OF = {name: module for module, names in _LAZY.items() for name in names}

if not TYPE_CHECKING:  # Hidden, so that a type checker reports a name that is not imported above.

    def __getattr__(name: str) -> Any:
        if name == "plot":
            return importlib.import_module("bayeslsq.report.plots")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'bayeslsq' has no attribute {name!r}")
        return getattr(importlib.import_module(f"bayeslsq.{_MODULE_OF[name]}"), name.removeprefix("_"))


def __dir__() -> list[str]:
    return list(__all__)
