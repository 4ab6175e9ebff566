"""Curves that are fitted to the logarithm of the response."""

import numpy as np
import pandas as pd
import pytest
from known import ROOT
from labelled_table import DATA
from pytest import approx

import bayeslsq as bl
from bayeslsq.internals import specification_of


def test_exponential():
    post = bl.exponential().fit(pd.read_csv(ROOT / "examples" / "data" / "exponential.csv"))
    assert (post["a"].median(), post["b"].median()) == approx((0.00580943068574, 4.84443568163), rel=1e-10)
    assert post["a"].interval(0.95) == approx((0.00499064, 0.00676255), abs=5e-9)
    assert post["b"].interval(0.95) == approx((4.49142914, 5.19744222), abs=5e-9)
    assert post["a"].mean() == post.summary().loc["a", "mean"] == np.inf


def test_the_log_of_zero_names_its_row():
    with pytest.raises(bl.DataError, match=r"'y' must be above zero, but is 0\.0 in row 2"):
        bl.exponential().fit({"x": [1, 2, 3], "y": [1, 0, 3]})


@pytest.mark.parametrize("keyword", ["noise_sd", "log_noise_sd"])
def test_a_log_curve_keeps_the_meaning_of_its_noise_keywords(keyword, tmp_path):
    expected = bl.exponential(**{keyword: 0.3}).fit(DATA).sd.values
    model = bl.exponential(**{keyword: 0.3})
    assert model.replace(**specification_of(model).arguments()).fit(DATA).sd.values == approx(expected)
    bl.save(bl.exponential().fit(DATA), tmp_path / "fit.json")
    assert bl.load(tmp_path / "fit.json").model.replace(**{keyword: 0.3}).fit(DATA).sd.values == approx(
        expected
    )
    assert bl.exponential().replace(**{keyword: 0.3}).fit(DATA).sd.values == approx(expected)
    assert bl.exponential(**{keyword: 9}).fit(DATA).with_priors(**{keyword: 0.3}).sd.values == approx(
        expected
    )
