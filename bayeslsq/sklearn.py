"""A scikit-learn regressor. It needs the `sklearn` extra."""

from bayeslsq.errors import import_extra

import_extra("sklearn", "sklearn")

from bayeslsq.bridges.sklearn import BayesianRegressor  # noqa: E402

__all__ = ["BayesianRegressor"]
