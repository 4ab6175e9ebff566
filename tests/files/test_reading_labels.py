"""Text in a table: footers against remarks and sample names, and units against other brackets."""

import io

import numpy as np
import pytest

import bayeslsq as bl

NUMBERED = "Trial,x,y\n1,1,2.1\n2,2,3.9\n3,3,6.2\n"
NAMED = "site,x,y\nridge,1,2.1\nvalley,2,3.9\nshore,3,6.2\n"


def read(text, formula="y ~ x", **options):
    return bl.read(io.BytesIO(text.encode()), bl.Model(formula), **options)


@pytest.mark.parametrize(
    "text",
    [
        NUMBERED + "\nStd dev,1.58,3.15\n",
        NUMBERED + "slope,1.99,0.05\n",
        NUMBERED + ",,\nÉcart type (n=3),1.58,3.15\n",
        NUMBERED + "\nStatistics,,\nSpread,1.58,3.15\n" + "more,1,1\n" * 8,
        NAMED + "\nStandard error,1.58,3.15\n",
        ",x,y\n,1,2.1\n,2,3.9\n\nStreuung,1.58,3.15\n",
    ],
)
def test_a_footer_is_refused_by_its_word_or_by_its_place(text):
    with pytest.raises(bl.DataError, match="seems to sum up"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        NUMBERED + "\n4,4,7.8\n",
        NUMBERED + "\n3b,4,7.8\n",
        NUMBERED + "\nNA,4,7.8\n",
        NUMBERED + "control,4,7.8\n",
        NUMBERED + "\nTrial,x,y\n1,4,7.8\n",
        NAMED + "\nmarsh,4,7.8\n",
        NAMED + "slope,4,7.8\n",
        "x,y,remark\n1,2.1,\n2,3.9,\n3,6.2,\n\n4,7.8,retaken\n",
        "remark,x,y\n,1,2.1\n,2,3.9\n,3,6.2\n\nretaken,4,7.8\n",
        "x,y,\n1,2.1,\n2,3.9,\n3,6.2,\n\n4,7.8,retaken\n",
    ],
)
def test_a_remark_or_a_sample_name_is_no_footer(text):
    assert list(read(text).x) == [1, 2, 3, 4]


TRIALS = "trial,y\n1,9.81\n2,9.79\n3,9.85\n4,9.80\n5,9.77\n"
STATISTICS = "Mean,9.804\nSD,0.03\nMin,9.77\nMax,9.85\nRange,0.08\nn,5\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (TRIALS + STATISTICS, 7),
        (TRIALS + "Mean =,9.804\nSD =,0.03\n", 7),
        *((f"{TRIALS}{label},9.8\n", 7) for label in ("SD =", "S.D.", "Mean (m/s2)", "Average g", "g mean")),
        (TRIALS.replace("1,9.81", "blank,9.81") + "SD,0.03\n", 7),
        ("trial,y\n1,2.1\n2,2.3\nMean,2.2\n1,4.1\n2,4.3\nMean,4.2\n1,6.0\n2,6.4\nMean,6.2\n", 4),
        ("trial,y\n1,2.1\n2,2.3\nTotal,4.4\n1,4.1\n2,4.3\nTotal,8.4\n", 4),
        ("who,y\nAl,9.81\nBo,9.79\nCy,9.85\n" + STATISTICS, 5),
        ("who,y\nAl,9.81\nBo,9.79\nCy,9.85\nMean (m/s2) =,9.82\n", 5),
        ("y,\n9.81,\n9.79,\n9.85,\n9.82,mean\n", 5),
    ],
)
def test_a_statistic_is_known_when_repeated_decorated_or_one_of_many(text, line):
    with pytest.raises(bl.DataError, match=f"Line {line} is marked"):
        read(text, "y ~ 1")


@pytest.mark.parametrize(
    "text",
    [
        "x,y,,,\n1,2.1,,Mean,SD\n2,3.9,,5.0,2.5\n3,6.2,,,\n4,7.8,,,\n",
        "x,y,,\n1,2.1,,\n2,3.9,,\n3,6.2,Mean,SD\n4,7.8,5.0,2.5\n",
        "x,y,,\n1,2.1,,\n2,3.9,,\n3,6.2,Mean,5.0\n4,7.8,SD,2.5\n",
        ",,,x,y\n,,,1,2.1\n,,,2,3.9\nMean,SD,,3,6.2\n5.0,2.5,,4,7.8\n",
        "x,y,,run,z\n1,2.1,,1,7\n2,3.9,,2,9\n3,6.2,,Mean,8\n4,7.8,,,\n",
        "x,y,remark\n1,2.1,\n2,3.9,\n3,6.2,mean of two\n4,7.8,average\n",
        "part,x,y\nfree,1,2.1\ntotal,2,3.9\nfree,3,6.2\ntotal,4,7.8\n",
        *(f"{NUMBERED}{label},4,7.8\n" for label in ("Std 1", "10 min", "Maxwell")),
        NAMED + "Total protein,4,7.8\n",
    ],
)
def test_a_statistics_word_in_a_note_or_a_name_is_no_footer(text):
    assert list(read(text).x) == [1, 2, 3, 4]


FIVE = "x,y\n1,2.1\n2,3.9\n3,6.2\n4,7.8\n5,10.1\n"
FIVE_NUMBERED = "n,x,y\n1,1,2.1\n2,2,3.9\n3,3,6.2\n4,4,7.8\n5,5,10.1\n"


@pytest.mark.parametrize(
    "text",
    [
        FIVE + "15,30.1\n",
        FIVE + "3,6.02\n",
        FIVE + "3,30.1\n",
        FIVE + "15,30.2\n",
        FIVE + "15,30.1\n3,6.02\n",
        FIVE + "\n3,6.0\n",
        (FIVE + "15,30.1\n").replace(",", ";").replace(".", ","),
        FIVE_NUMBERED + ",3,6.0\n",
        FIVE_NUMBERED + "Moyenne,3,6.0\nÉcart,1.6,3.1\n",
        FIVE_NUMBERED + ",3,6.0\n" + "checked,,\n" * 6,
        FIVE_NUMBERED + "Moyenne,3,6.0\n",
        NAMED + "marsh,4,7.8\nbog,5,10.1\nYhteensä,15,30.1\n",
        NUMBERED + "4,4,7.8\nYhteensä,10,20\n",
        "x,y\n1,2.1034871\n2,3.9120458\n3,6.2273015\n4,7.8451192\n2.5,5.0219884\n",
    ],
)
def test_totals_and_means_are_known_by_their_numbers(text):
    with pytest.raises(bl.DataError, match=r"Line [678] seems to sum up.*totals or means"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        FIVE + "15,29.5\n",
        FIVE + "3,6.0\n",
        FIVE + "3,6.1\n",
        FIVE_NUMBERED + "6,3,6.0\n",
        FIVE_NUMBERED + "\n6,3,6.0\n",
        "x,y\n1,2.1\n5,10.0\n3,5.9\n3,6.0\n",
        FIVE + "\n3,6.2\n",
        "x,y\n0,0\n1,1.23456\n2,2.46912\n3,3.70368\n",
        "x,y\n" + "".join(f"{2**power},{2**power}\n" for power in range(9)),
        "x,y\n" + "0,0\n" * 30 + "1,1\n1,1\n",
        "x,y\n" + "5,5\n" * 6 + "\n5,5\n",
    ],
)
def test_a_reading_that_is_near_the_totals_or_means_by_chance_is_kept(text):
    assert len(read(text)) == len(text.split()) - 1


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ("5 10 15 20 50 100", ".05 .10 .15 .20 .50 1.01"),
        ("0 5 10 15 30", "0 .101 .203 .304 .607"),
        ("10 20 30 40 100", ".101 .203 .304 .402 1.008"),
        ("100 200 200 500 1000", "100 200 200 500 1000"),
        ("0 10 20 30", ".1 2.1 3.9 NA"),
        ("0 10 20 30 40 50", ".1 2.1 3.9 NA 8.1 9.9"),
        ("0 1 1 2 4 8", "0 3 3 6 12 NA"),
        (".1 .2 .4 .8 1.6", "3 6 12 24 NA"),
        ("1 2 3 4 5 15", "2.1 3.9 6.2 7.8 10.1 NA"),
        ("0 2 4 6 8 10", "0.000 0.120 0.240 0.362 0.480 0.601"),
        ("1 2 3 4 5 3", "2.1 3.9 6.2 7.8 10.1 6.0"),
        ("100 200 300 400 500 300", "1.02 2.01 2.99 4.03 4.98 3.01"),
        ("1 2 3 4 2.5", "2.1 3.9 6.2 7.8 5.0"),
        ("0 100 200 500 200", "0.02 1.01 1.98 5.03 2.01"),
        ("-10 -5 0 5 10 0", "-2.01 -1.0 0 1.01 2.0 0.001"),
    ],
)
def test_a_designed_series_is_kept(x, y):
    rows = [",".join(pair) for pair in zip(x.split(), y.split(), strict=True)]
    assert len(read("\n".join(["x,y", *rows]))) == len(rows)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ("1 2 3 6", "2.1 3.9 6.2 12.2"),
        ("1 10 100 111", "5.2 13.9 104.1 123.2"),
        ("5 10 15 20 50 100", ".1 .4 .5 .6 1.7 3.3"),
        ("1.13 1.92 2.71 7.45 3.30", "2.41 3.77 5.60 15.02 6.70"),
    ],
)
def test_a_last_row_that_is_exactly_the_totals_or_means_must_be_called_real(x, y):
    rows = [",".join(pair) for pair in zip(x.split(), y.split(), strict=True)]
    text, last = "\n".join(["x,y", *rows]), float(y.split()[-1])
    with pytest.raises(bl.DataError, match=f"totals or means.*real='{last:g}'"):
        read(text)
    assert len(read(text, real=last)) == len(rows)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,who\n0,0,al\n10,1.1,al\n20,2.1,bo\n30,3.2,\n40,4.2,al\n",
        "who,x,y\nal,0,0\nal,10,1.1\nbo,20,2.1\n,30,3.2\n",
        "x,y\n0,0.0\n10,1.1\n20,2.1\n\n30,3.2\n40,4.2\n50,5.3\n",
        "x,y\n0,0.0\n10,1.1\n20,2.1\n\n30,3.2\n",
        "x,y\n0,0.0\n10,1.1\n20,2.1\n30,3.2\n40,4.2\n\n20,2.1\n0,0.0\n",
    ],
)
def test_a_gap_in_an_evenly_spaced_series_makes_no_footer(text):
    assert len(read(text)) == len(text.split()) - 1


def test_simulated_calibrations_are_kept_and_their_totals_refused():
    rng = np.random.default_rng(0)
    for x in ([0, 1, 2, 3, 4, 10], [2, 4, 6, 8, 20], [0, 25, 50, 75, 100, 50], [1, 1, 2, 4, 8, 16]):
        for digits in range(5):
            y = np.round(rng.uniform(1, 3) * np.array(x) + rng.normal(0, 10.0**-digits, len(x)), digits)
            text = "x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True))
            is_exact = abs(y[-1] - y[:-1].sum()) < 0.51 * 10.0**-digits
            assert len(read(text, real=y[-1] if is_exact else None)) == len(x)
            with pytest.raises(bl.DataError, match="totals or means"):
                read(f"{text}\n{sum(x)},{y.sum():.{digits}f}\n")


@pytest.mark.parametrize("x", [[10, 20, 30, 20], [1, 2, 3, 4, 5, 3], [0, 50, 150, 200, 100]])
def test_a_centre_point_is_kept_even_if_two_responses_equal_their_means(x):
    rng = np.random.default_rng(1)
    for _ in range(10):
        responses = np.round(np.outer(x, [2, 3]) + rng.normal(0, 0.02, (len(x), 2)), 2)
        responses[-1] = np.round(responses[:-1].mean(axis=0), 2)
        text = "x,y,z\n" + "".join(f"{a},{b},{c}\n" for a, (b, c) in zip(x, responses, strict=True))
        assert len(read(text, "y ~ x + z")) == len(x)


def test_inputs_at_which_to_predict_may_add_up():
    text = io.StringIO("x\n1\n2\n3\n4\n10\n")
    assert len(bl.read(text, bl.Model("y ~ x"), inputs_only=True)) == 5


@pytest.mark.parametrize("row", [",,,3,6.2", ",,failed,,"])
def test_what_may_be_a_reading_is_not_skipped_as_a_note(row):
    assert list(read(f"x,y,,,\n1,2.1,,,\n{row}\n").index) == [2, 3]


@pytest.mark.parametrize(
    ("heading", "name", "unit"),
    [
        ("ln(N)", "ln(N)", None),
        ("Log10 (V)", "Log10 (V)", None),
        ("sin(h)", "sin(h)", None),
        ("u(T)", "u(T)", None),
        ("u(m/s)", "u", "m/s"),
        ("Abs (AU)", "Abs", "AU"),
        ("x (±0.01 m)", "x", "m"),
        ("x [cm +/- 1 mm]", "x", "cm"),
        ("x (m) ±0.01", "x", "m"),
        ("x (cm) (±1 mm)", "x", "cm"),
        ("x (±0.01)", "x", None),
        ("x (±5 %)", "x", None),
        ("Temp (measured)", "Temp", None),
        ("Temp [Sensor 2]", "Temp", None),
        ("Temp (measured, °C)", "Temp", "°C"),
        ("Depth (fathoms)", "Depth", "fathoms"),
    ],
)
def test_an_argument_a_tolerance_or_a_remark_in_brackets_is_no_unit(heading, name, unit):
    units = read(f'T (s),"{heading}"\n1,2\n3,4\n', f"T ~ `{name}`").attrs["units"]
    assert units.get(name) == unit


def test_a_remark_is_part_of_a_heading_and_agrees_with_any_unit():
    def units(heading, **options):
        return bl.read(io.StringIO(f"x,{heading}\n1,2\n"), bl.Model("T ~ x", **options)).attrs["units"]

    assert units("Temp (measured)", columns={"T": "Temp (°C)"}) == {"T": "°C"}
    assert units("Temp (°C)", columns={"T": "Temp (measured)"}) == {"T": "°C"}
    with pytest.raises(bl.DataError, match=r"no column 'Temp \(measured\)'.*'Temp \(set\)'"):
        units("Temp (set)", columns={"T": "Temp (measured)"})
