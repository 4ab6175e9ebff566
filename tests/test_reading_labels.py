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
    ],
)
def test_an_argument_or_a_tolerance_in_brackets_is_no_unit(heading, name, unit):
    units = read(f"T (s),{heading}\n1,2\n3,4\n", f"T ~ `{name}`").attrs["units"]
    assert units.get(name) == unit
