"""The resistor, against values from 40-digit arithmetic, and the textbook recursion."""

import numpy as np
import pytest
from known import OHM, RESISTOR
from oracles import gain_form
from pytest import approx

import bayeslsq as bl

# R, b and their sds after each row.
ESTIMATES = [
    [5.328755364807, 0.1476394849785, 1.854121959404, 0.3623954636899],
    [3.690700104493, 0.3619644723093, 1.260690958479, 0.3157317221569],
    [4.452661064426, 0.2128851540616, 0.8351520769277, 0.2560199572053],
    [4.527199354318, 0.1949959644875, 0.5842981758944, 0.2122176232375],
    [4.976925034353, 0.06966257824826, 0.4328253435324, 0.1818526471112],
]


# Their gains, the innovation and its variance.
UPDATES = [
    [3.090128755365, 0.343347639485, 0.43, 0.5825],
    [4.472309299896, -0.5851619644723, -0.3662660944206, 0.09241416309013],
    [3.4360410831, -0.672268907563, 0.2217554858934, 0.0755407523511],
    [2.421307506053, -0.5811138014528, 0.03078431372549, 0.06073529411765],
    [1.738510865693, -0.4845030281439, 0.2586844229217, 0.05097457627119],
]


STEPS = np.hstack([ESTIMATES, UPDATES])


def test_resistor_after_every_row():
    history = OHM.prior.track(RESISTOR, gain=True)
    found = [history.mean, history.sd, history.gain, history.innovation, history.innovation_sd**2]
    assert np.column_stack(found) == approx(STEPS, abs=1e-10)


def test_resistor_by_single_updates():
    post = OHM.prior
    for current, voltage, expected in zip(*RESISTOR.values(), STEPS, strict=True):
        post = post.update({"I": current, "V": voltage})
        assert [*post.mean, *post.sd] == approx(expected[:4], abs=1e-10)


def test_resistor_in_one_batch():
    post = OHM.fit(RESISTOR)
    assert [*post.mean, *post.sd] == approx(STEPS[-1, :4], abs=1e-10)
    assert (post.corr.loc["R", "b"], post.log_evidence) == approx(
        (-0.9310858570249, -0.8275709639061), abs=1e-10
    )


def test_resistor_under_other_priors():
    post = OHM.fit(RESISTOR)
    assert post.with_priors(bl.Flat()).mean.values == approx([4.97, 0.074], abs=1e-10)
    misread = post.with_priors({"R": bl.Normal(4, var=9), "b": bl.Normal(0, sd=0.2)})["R"]
    assert (misread.mean(), misread.std()) == approx((5.0384, 0.3503), abs=5e-5)


@pytest.mark.parametrize(("width", "rows"), [(1, 30), (3, 30), (6, 30), (2, 900), (9, 900)])
def test_every_step_equals_the_gain_form_recursion(width, rows):
    rng = np.random.default_rng(width)
    X, y = rng.normal(size=(rows, width)), rng.normal(size=rows)
    mean, root = rng.normal(size=width), rng.normal(size=(width, width))
    cov = root @ root.T + 0.3 * np.eye(width)
    prior = bl.Model([f"c{j}" for j in range(width)], bl.JointNormal(mean, cov), noise_sd=0.7).prior
    means, covs, gains, innovations, variances = map(
        np.array, zip(*gain_form(X, y, mean, cov, 0.49), strict=True)
    )
    full = prior.track(X, y, gain=True, cov=True)
    assert full.cov == approx(covs, abs=1e-10)
    assert full.gain.values == approx(gains, abs=1e-10)
    for history in (full, prior.track(X, y)):
        assert history.mean.values == approx(means, abs=1e-10)
        assert history.sd.values**2 == approx(covs.diagonal(axis1=1, axis2=2), abs=1e-10)
        assert history.innovation.values == approx(innovations, abs=1e-10)
        assert history.innovation_sd.values**2 == approx(variances, abs=1e-10)
