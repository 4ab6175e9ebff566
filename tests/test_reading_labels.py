"""Text in a table: footers against remarks and sample names, and units against other brackets."""

import io

import pytest

import bayeslsq as bl

NUMBERED = "Trial,x,y\n1,1,2.1\n2,2,3.9\n3,3,6.2\n"
NAMED = "site,x,y\nridge,1,2.1\nvalley,2,3.9\nshore,3,6.2\n"


def read(text, formula="y ~ x"):
    return bl.read(io.BytesIO(text.encode()), bl.Model(formula))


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
        FIVE.replace("5,10.1", "5,10.1\n") + "3,6.0\n",
        (FIVE + "15,30.1\n").replace(",", ";").replace(".", ","),
        FIVE_NUMBERED + ",3,6.0\n",
        FIVE_NUMBERED + "Moyenne,3,6.0\nÉcart,1.6,3.1\n",
        FIVE_NUMBERED + ",3,6.0\n" + "checked,,\n" * 6,
        NAMED + "marsh,4,7.8\nYhteensä,10,20\n",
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
        FIVE + "\n3,6.2\n",
        "x,y\n0,0\n1,1.23456\n2,2.46912\n3,3.70368\n",
        "x,y\n" + "".join(f"{2**power},{2**power}\n" for power in range(9)),
        "x,y\n" + "0,0\n" * 30 + "1,1\n1,1\n",
        "x,y\n" + "5,5\n" * 6 + "\n5,5\n",
    ],
)
def test_a_reading_that_is_near_the_totals_or_means_by_chance_is_kept(text):
    assert len(read(text)) == text.count(",") - 1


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
