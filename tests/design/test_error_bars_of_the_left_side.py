"""The unit of a column of error bars shows what they belong to."""

import io

import pytest

import bayeslsq as bl


@pytest.mark.parametrize(
    ("left", "unit", "is_refused"),
    [
        ("T**2", "s", True),
        ("T**2", "ms", True),
        ("1/T", "s", True),
        ("T/T0", "s", True),
        ("T - T0", "ms", True),
        ("T - T0", "s", False),
        ("T/n", "s", False),
        ("T**2", "s^2", False),
        ("1/T", "Hz", False),
        ("1000*T", "ms", False),
        ("T - 2*T0", "s", False),
        ("T - 4.9*n**2", "s", False),
        ("T*cos(n)", "s", False),
        ("sqrt(T**2 + T0**2)", "s", False),
    ],
)
@pytest.mark.parametrize("form", ["{} = k*L", "I({}) ~ 0 + L"])
def test_error_bars_of_a_column_are_not_taken_for_those_of_the_left_side(form, left, unit, is_refused):
    text = f"L (m),T (s),T0 (s),n,dT ({unit})\n0.2,0.9,0.1,2,0.01\n0.4,1.26,0.1,2,0.01\n"
    model = bl.Model(form.format(left), {"k": bl.Flat()} if "=" in form else None, noise_sd="dT")
    if is_refused:
        with pytest.raises(bl.DataError, match="whole left side"):
            model.fit(bl.read(io.StringIO(text), model))
    else:
        assert model.fit(bl.read(io.StringIO(text), model)).n == 2
