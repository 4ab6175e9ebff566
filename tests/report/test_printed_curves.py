"""Coefficients copied from a summary give the curve to a tenth of its uncertainty."""

import html
import re

import numpy as np
import pytest
from known import OHM, RESISTOR

import bayeslsq as bl
from bayeslsq.digits import with_uncertainty


def thermistor(rng):
    logs = np.linspace(6.5, 10.4, 12)
    y = 1.129e-3 + 2.341e-4 * logs + 8.77e-8 * logs**3 + rng.normal(0, 1e-7, 12)
    return "y ~ log(x) + I(log(x)**3)", np.exp(logs), y, lambda x: [x**0, np.log(x), np.log(x) ** 3]


def years(rng):
    x = np.arange(1990.0, 2020)
    return "y ~ x + I(x**2)", x, rng.normal(size=30), lambda x: [x**0, x, x**2]


def timestamps(rng):
    return "y ~ x", 1.7e9 + np.arange(10.0), rng.normal(size=10), lambda x: [x**0, x]


def copied(text):
    """Return the number before each ± or bracket of a table in any format."""
    text = re.sub(r" \\times 10\^\{(-?\d+)\}", r"e\1", html.unescape(text)).replace(r"\pm", "±")
    pattern = r"(-?[\d.]+)(?: ± [\d.]+\)?|\(\d+\))(e-?\d+)?"
    return [float("".join(parts)) for parts in re.findall(pattern, text.replace("−", "-"))]


@pytest.mark.parametrize("noise_sd", [None, bl.HalfNormal(2)])
@pytest.mark.parametrize("problem", [thermistor, years, timestamps])
def test_the_printed_coefficients_give_the_curve(problem, noise_sd):
    for seed in range(8):
        formula, x, y, basis = problem(np.random.default_rng(seed))
        post = bl.Model(formula, noise_sd=noise_sd).fit({"x": x, "y": y})
        curve, result = post.predict({"x": x}).curve, bl.describe(post)
        texts = [str(result), result.to_markdown(), result.to_latex(), result.to_html()]
        texts += [str(bl.describe(post, concise=True)), str(result.to_dict()["parameters"])]
        for text in texts:
            error = np.array(copied(text)) @ basis(x) - curve.mean()
            assert (np.abs(error) <= 0.1 * getattr(curve, "scale", curve.std())).all(), text


def test_the_amplitude_of_an_exponential_gives_the_curve_as_its_logarithm_does():
    x = np.arange(2000.0, 2030)
    for seed in range(20):
        post = bl.exponential().fit(
            {"x": x, "y": np.random.default_rng(seed).lognormal(0.02 * (x - x[0]), 0.001)}
        )
        a, b = (copied(bl.describe(post).to_dict()["parameters"][name]["text"])[0] for name in "ab")
        curve = post.predict({"x": x}).curve.logarithm
        assert (np.abs(np.log(a) + b * x - curve.mean()) <= 0.1 * curve.scale).all()


def test_digits_are_added_only_where_needed_and_never_to_the_uncertainty():
    assert "4.98 ± 0.43" in str(OHM.fit(RESISTOR)) and "Keep all" not in str(OHM.fit(RESISTOR))
    assert with_uncertainty(-40.84941, 0.3656, extra=2) == "-40.8494 ± 0.37"
    assert with_uncertainty(-40.84941, 0.3656, concise=True, extra=2) == "-40.8494(3700)"
