"""Adding a large line to the readings must change neither residuals nor gaps between predictions."""

import numpy as np
import pytest
from pytest import approx

import bayeslsq as bl

SLOPE = 2.0**33
X = np.arange(200.0) / 64 - 1
NOISE = np.round(np.random.default_rng(0).normal(size=200) * 64) / 2**16  # It adds to the line exactly.
NOISE_PRIORS = [None, bl.HalfNormal(0.01)]


def fitted(noise_sd, slope):
    data = {"x": X, "y": slope * (1 + X) + NOISE}
    return bl.Model("y = a + b*x", {"a": bl.Flat(), "b": bl.Flat()}, noise_sd=noise_sd).fit(data), data


@pytest.mark.parametrize("noise_sd", NOISE_PRIORS)
def test_a_prediction_whose_terms_cancel_keeps_its_digits(noise_sd):
    small, large = (fitted(noise_sd, slope)[0].predict({"x": [-1.0]}).curve for slope in (0.0, SLOPE))
    assert large.mean() == approx(small.mean(), abs=1e-5 * small.std()[0])


@pytest.mark.parametrize("noise_sd", NOISE_PRIORS)
def test_leave_one_out_scores_keep_their_digits(noise_sd):
    small, large = (bl.loo(*fitted(noise_sd, slope)) for slope in (0.0, SLOPE))
    assert large.table.values == approx(small.table.values, abs=1e-6)
    assert large.p_loo == approx(small.p_loo, abs=1e-6)
