import decimal
import math

import numpy as np
import pytest

from bayeslsq.digits import correlation, significant, span, with_uncertainty


@pytest.mark.parametrize(
    ("value", "uncertainty", "plain", "concise"),
    [
        (4.976925, 0.432825, "4.98 ± 0.43", "4.98(43)"),
        (1.23456, 0.0996, "1.23 ± 0.10", "1.23(10)"),
        (1.23456, 0.0994, "1.235 ± 0.099", "1.235(99)"),
        (0.0996, 0.0995, "0.10 ± 0.10", "0.10(10)"),
        (9.9996, 0.012, "10.000 ± 0.012", "10.000(12)"),
        (123.456, 9.96, "123 ± 10", "123(10)"),
        (12.34, 1.25, "12.3 ± 1.3", "12.3(13)"),
        (2480.87, 131.4, "2480 ± 130", "2480(130)"),
        (-0.001, 0.43, "0.00 ± 0.43", "0.00(43)"),
        (-0.17120379, 0.0028776, "-0.1712 ± 0.0029", "-0.1712(29)"),
        (4.976925e-9, 4.32825e-10, "(4.98 ± 0.43)e-9", "4.98(43)e-9"),
        (4.976925e12, 4.32825e11, "(4.98 ± 0.43)e12", "4.98(43)e12"),
        (9.9996e11, 1.2e10, "(1.000 ± 0.012)e12", "1.000(12)e12"),
        (0.0, 1e-9, "(0.0 ± 1.0)e-9", "0.0(10)e-9"),
        (1700000003.4925, 0.105, "1700000003.49 ± 0.11", "1700000003.49(11)"),
        (1.0, 1e-9, "1.0000000000 ± 0.0000000010", "1.0000000000(10)"),
        (1e100, 1e-100, "1e100 ± 1e-100", "1e100 ± 1e-100"),
        (2.0000000000000004, 0.0, "2 ± 0", "2 ± 0"),
        (1.99, math.inf, "1.99 ± inf", "1.99 ± inf"),
    ],
)
def test_the_uncertainty_sets_the_digits(value, uncertainty, plain, concise):
    assert with_uncertainty(value, uncertainty) == plain
    assert with_uncertainty(value, uncertainty, concise=True) == concise


def test_rounding_moves_a_value_by_at_most_a_twentieth_of_its_uncertainty():
    rng = np.random.default_rng(0)
    for scale, ratio in zip(10 ** rng.uniform(-30, 30, 2000), 10 ** rng.uniform(-12, 3, 2000), strict=True):
        numbers, _, power = with_uncertainty(scale, scale * ratio).lstrip("(").partition(")e")
        value, uncertainty = (float(f"{number}e{power or 0}") for number in numbers.split(" ± "))
        assert abs(value - scale) <= 0.0505 * scale * ratio
        assert uncertainty == pytest.approx(scale * ratio, rel=0.05, abs=0)


def test_a_programs_own_decimal_context_plays_no_part():
    with decimal.localcontext(prec=2, rounding=decimal.ROUND_DOWN):
        assert with_uncertainty(4.976925, 0.00432825) == "4.9769 ± 0.0043"


def test_interval_ends_keep_their_meaning():
    assert span(4.1286, 5.8252, 0.43) == "[4.13, 5.83]"
    assert span(-math.inf, math.inf, math.inf) == "[-inf, inf]"
    assert span(0.00031, 2545.2, 0.5, skewed=True) == "[0.00031, 2545]"


def test_a_correlation_close_to_one_is_not_rounded_to_one():
    assert [correlation(value) for value in (-0.93108, 0.9999874, -1e-9)] == ["-0.931", "0.999987", "0.000"]


def test_significant_digits_avoid_needless_exponents():
    assert [significant(value, 3) for value in (12345.0, 1e-7, -0.0)] == ["12300", "1e-7", "0"]
