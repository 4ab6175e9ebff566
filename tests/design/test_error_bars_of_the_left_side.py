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


@pytest.mark.parametrize(
    ("left", "noise", "unit", "is_refused"),
    [
        ("y", "dy/2", "mV", True),
        ("y", "dy/sqrt(n)", "mV", True),
        ("y", "sqrt(dy^2 + 0.01^2)", "mV", True),
        ("y/1000", "2*dy", "V", True),
        ("y**2", "2*dy", "V", True),
        ("log(y)", "dy/2", "V", True),
        ("y", "dy/2", "V", False),
        ("y", "dy/2000", "mV", False),
        ("y", "2*dy", "mA", False),
        ("y/2", "dy/2", "V", False),
        ("y/1000", "dy/1000", "V", False),
        ("1000*y", "dy/2", "mV", False),
        ("y**2", "2*y*dy", "V", False),
        ("log(y)", "dy/y", "V", False),
    ],
)
def test_a_coverage_factor_does_not_hide_the_unit_of_error_bars(left, noise, unit, is_refused):
    text = f"x,y (V),n,dy ({unit})\n0.2,0.9,2,0.01\n0.4,1.26,2,0.01\n"
    model = bl.Model(f"{left} = k*x", {"k": bl.Flat()}, noise_sd=noise)
    if is_refused:
        with pytest.raises(bl.DataError, match="error bars"):
            model.fit(bl.read(io.StringIO(text), model))
    else:
        assert model.fit(bl.read(io.StringIO(text), model)).n == 2
