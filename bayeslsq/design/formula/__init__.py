"""Models stated as a formula, such as ``y ~ x + C(site)``.

formulaic parses the operators, and supplies splines and contrasts. Its evaluation is not used: that runs the
formula as Python and takes milliseconds a call. The columns have the names and order that it gives them.

A formula goes from `text` through `terms` and `compiler` to a `statement`. Data add an `encoding`, and the
two fix a `layout` of columns. `design` offers that to the rest of the package.
"""

from bayeslsq.design.formula.design import Formula
from bayeslsq.design.formula.encoding import Survey, merge_surveys

__all__ = ["Formula", "Survey", "merge_surveys"]
