"""What the data leave open is refused, and the rest is answered."""

import numpy as np
import pytest
from known import LINE
from pytest import approx

import bayeslsq as bl

X, Y = np.array(LINE["x"]), np.array(LINE["y"])


def test_a_column_entered_twice(fit):
    data = {"x": X, "z": X, "y": Y}
    flat = fit(bl.Model("y = a*x + b*z", {"a": bl.Flat(), "b": bl.Flat()}), data)
    with pytest.raises(bl.NotIdentifiedError, match="'a', 'b'"):
        _ = flat.mean
    assert flat.predict({"x": 1, "z": 1}).curve.mean() == approx([X @ Y / (X @ X)])
    assert np.isfinite(flat.update({"x": 1.0, "z": 2.0, "y": 3.0}).mean).all()
    proper = flat.with_priors(bl.Normal(0, sd=1), noise_sd=1)
    assert [*proper.mean, *proper.sd] == approx([0.99279279] * 2 + [0.71028481] * 2, abs=5e-9)


def test_only_the_undetermined_coefficients_are_refused():
    design = np.column_stack([np.ones(5), X**2, X + 1.7e9, X])
    post = bl.Model(["one", "square", "time", "x"]).fit(design, Y)
    with pytest.raises(bl.NotIdentifiedError) as caught:
        post["x"]
    assert caught.value.parameters == ("one", "time", "x")
    assert post["square"].mean() == approx(np.polyfit(X, Y, 2)[0], abs=1e-5)
