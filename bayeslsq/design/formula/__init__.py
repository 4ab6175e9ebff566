"""Models stated as a formula, such as ``y ~ x + C(site)``.

formulaic parses the text, and supplies splines and contrasts. Its evaluation is not used: that runs the
formula as Python and takes milliseconds a call. The columns have the names and order that it gives them.
"""

from bayeslsq.design.formula.design import Formula, Survey, merge_surveys

__all__ = ["Formula", "Survey", "merge_surveys"]
