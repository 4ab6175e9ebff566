"""Group terms, against columns and indicator matrices made by hand."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayeslsq as bl
from bayeslsq.design.formula import Formula
from bayeslsq.design.table import Table
from bayeslsq.internals import reader_of

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=40),
        "x": RNG.uniform(1, 2, 40),
        "a": RNG.integers(300, 305, 40),
        "b": RNG.choice(list("pqr"), 40),
        "odd name": RNG.choice(list("uv"), 40),
    }
)
X, ONE, PAIR = DATA.x, np.ones(40), DATA.a.astype(str) + ":" + DATA.b


def read(formula, data=DATA, **options):
    return reader_of(bl.Model(formula, **options)).read(data)


def labels_of(group):
    assert len(set(group.labels.tolist())) == len(group.labels)
    return group.labels[group.codes].tolist()


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(1 | a)", [("a", DATA.a, {"Intercept": ONE}, [(0,)])]),
        ("(x | a) + x", [("a", DATA.a, {"Intercept": ONE, "x": X}, [(0, 1)])]),
        ("x + (0 + x|a) - 1", [("a", DATA.a, {"x": X}, [(0,)])]),
        ("(1 + x || a)", [("a", DATA.a, {"Intercept": ONE, "x": X}, [(0,), (1,)])]),
        (
            "(1 | a) + (-1 + I(x - 1) | a)",
            [("a", DATA.a, {"Intercept": ONE, "I(x - 1)": X - 1}, [(0,), (1,)])],
        ),
        ("(0 + center(x) | b)", [("b", DATA.b, {"center(x)": X - X.mean()}, [(0,)])]),
        ("(1 | a/b)", [("a", DATA.a, {"Intercept": ONE}, [(0,)]), ("a:b", PAIR, {"Intercept": ONE}, [(0,)])]),
        ("(1 | a:b) + (0 + x | b:a)", [("a:b", PAIR, {"Intercept": ONE, "x": X}, [(0,), (1,)])]),
        ("(1 | `odd name`)", [("odd name", DATA["odd name"], {"Intercept": ONE}, [(0,)])]),
        ("a + (1 | a)", [("a", DATA.a, {"Intercept": ONE}, [(0,)])]),
        ("b + (1 | b)", [("b", DATA.b, {"Intercept": ONE}, [(0,)])]),
        (
            "(b | a)",
            [
                (
                    "a",
                    DATA.a,
                    {"Intercept": ONE, "b[T.q]": DATA.b == "q", "b[T.r]": DATA.b == "r"},
                    [(0, 1, 2)],
                )
            ],
        ),
        ("(0 + b || a)", [("a", DATA.a, {f"b[{at}]": DATA.b == at for at in "pqr"}, [(0,), (1,), (2,)])]),
    ],
)
def test_rows_of_group_terms(terms, expected):
    reader, rows = read(f"y ~ {terms}")
    design = reader.design
    restored = Formula(design.text, None, json.loads(json.dumps(design.encoding)))
    assert restored.signature == design.signature == pickle.loads(pickle.dumps(design)).signature
    repeated = {name: np.repeat(design.read(Table(DATA, {}), name)[:1], 3) for name in design.inputs}
    routes = rows.groups, reader.read_new(DATA).groups, restored.group_rows(repeated, 3)
    found = zip(design.grouping, *routes, strict=True)
    for (factor, group, new, first), (name, labels, columns, blocks) in zip(found, expected, strict=True):
        assert factor == (name, tuple(columns), tuple(blocks))
        assert labels_of(group) == labels_of(new) == labels.tolist()
        assert labels_of(first) == [labels[0]] * 3
        np.testing.assert_allclose(group.columns, np.column_stack([*columns.values()]), atol=1e-15)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x | a", "inside brackets"),
        ("x:(1 | a)", "interaction"),
        ("(1 | a):(x)", "interaction"),
        ("(1 | a)*(1 | b)", "interaction"),
        ("x - (1 | a)", "cannot remove"),
        ("(1 | a + b)", "right of a bar"),
        ("(1 | log(a))", "right of a bar"),
        ("(1 | )", "right of a bar"),
        ("(1 | a:a)", "twice"),
        ("( | a)", "nothing stands"),
        ("(0 | a)", "nothing that varies"),
        ("0 + (1 | a)", "no coefficient outside"),
        ("(1 | a) + (x | a)", "'Intercept' vary by 'a' twice"),
        ("(0 + x:a | b) + (0 + a:x | b)", "twice"),
        ("(x**2 | a)", r"I\(x\*\*2\)"),
        ("(s(x) | a)", "left of a bar"),
        ("(offset(x) | a)", "left of a bar"),
        ("(1 | a) + (0 + Intercept | b)", "two group effects"),
        ("(log(x - 1.5) | a)", "varies by 'a' has no finite value"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(bl.BayesLsqError, match=message):
        read(f"y ~ {terms}", DATA.assign(Intercept=X))


DAYS = pd.to_datetime(["2024-01-02", "2024-03-04"])


@pytest.mark.parametrize(
    ("expected", "columns"),
    [
        ([308, 7], [[308.0, 7.0], ["308", "7"], ["308.0", 7], np.array([308, 7], "u2"), pa.array([308, 7])]),
        (
            [308, 7],
            [pd.Categorical([308, 7], [7, "unused", 308]), pa.array(["308", "7"]).dictionary_encode()],
        ),
        (["0.1", "2"], [[0.1, 2.0], np.float32([0.1, 2]), ["0.1", "2.0"]]),
        (["2024-01-02", "2024-03-04"], [DAYS, DAYS.values, DAYS.date, ["2024-01-02T00:00", "2024-03-04"]]),
        (["True", "False"], [[True, False], ["TRUE", "false"]]),
        (["1.10", "1.1"], [["1.10", "1.1"]]),
        (["007", "7"], [["007", "7"]]),
        ([2**60 + 1, 2**60], [[2**60 + 1, 2**60], [str(2**60 + 1), str(2**60)]]),
        ([str(2**63), "1"], [np.array([2**63, 1], "u8")]),
        ([5, 5], [[5, "5"]]),
    ],
)
def test_a_group_has_one_label_by_every_route(expected, columns, tmp_path):
    (path := tmp_path / "data.csv").write_text("y,g\n" + "".join(f"1.5,{label}\n" for label in expected))
    for data in (bl.read(path, bl.Model("y ~ (1 | g)")), *({"y": [1, 2], "g": own} for own in columns)):
        assert labels_of(read("y ~ (1 | g)", data)[1].groups[0]) == expected


def test_joined_labels_are_unambiguous():
    data = {"y": [1, 2, 3], "a": ["p:q", "p", "p\\"], "b": ["r", "q:r", "q:r"]}
    assert len(set(labels_of(read("y ~ (1 | a:b)", data)[1].groups[0]))) == 3


@pytest.mark.parametrize(
    "column", [[1, None, 2], [1, np.nan, 2], ["1", "", "2"], pd.Categorical([1, None, 2])]
)
def test_missing_labels(column):
    data = {"y": [1, 2, 3], "g": column}
    with pytest.raises(bl.DataError, match=r"'g' is missing .* row 2"):
        read("y ~ (1 | g)", data)
    assert labels_of(read("y ~ (1 | g)", data, missing="drop")[1].groups[0]) == [1, 2]


def test_a_marker_in_a_file_is_no_group(tmp_path):
    (path := tmp_path / "data.csv").write_text("y,g\n1.5,p\n2.5,NA\n3.5,q\n")
    model = bl.Model("y ~ (1 | g)", missing="drop")
    with pytest.raises(bl.DataError, match="'NA' in line 3"):
        reader_of(model).read(bl.read(path, model))
    assert labels_of(reader_of(model).read(bl.read(path, model, na="NA"))[1].groups[0]) == ["p", "q"]


def test_the_population_needs_no_group_columns(tmp_path):
    (path := tmp_path / "new.csv").write_text("x\n1.5\n2.5\n")
    reader, _ = read(formula := "y ~ x + (b | a)")
    new = bl.read(path, bl.Model(formula), inputs_only=True)
    rows = reader.read_new(new, True, with_groups=False)
    assert rows.groups == ()
    assert rows.design.tolist() == [[1, 1.5], [1, 2.5]]
    assert reader.design.single_input({"x": 1.0, "a": 300, "b": "p"}, {}) is None
    with pytest.raises(bl.DataError, match="no column"):
        reader.read_new(new)


def test_the_signature_covers_group_terms():
    terms = ["", "+ (1 | a)", "+ (1 | b)", "+ (x | a)", "+ (x || a)"]
    assert len({repr(read(f"y ~ x {own}")[0].design.signature) for own in terms}) == len(terms)


@pytest.mark.parametrize("formula", ["y ~ (1 | a)", "y ~ x + (1 | a)"])
def test_new_rows_from_a_file_keep_their_groups(formula, tmp_path):
    DATA.to_csv(path := tmp_path / "new.csv", index=False)
    new = bl.read(path, bl.Model(formula), inputs_only=True)
    assert labels_of(read(formula)[0].read_new(new).groups[0]) == DATA.a.tolist()


def test_a_level_that_later_data_spell_another_way_is_refused():
    model, data = bl.Model("y ~ (1 | g)"), {"y": [1.0, 2, 4, 3]}
    first = model.fit(data | {"g": [7, 7, 8, 8]})
    later = data | {"g": ["007", "007", "009", "009"]}
    for join in (lambda: first.update(later), lambda: bl.merge(first, model.fit(later))):
        with pytest.raises(bl.DataError, match="'7' in some rows and '007' in others"):
            join()
    assert len(model.fit(data | {"g": ["1.1", "1.1", "1.10", "1.10"]}).group_effects()) == 2


def test_slips_in_group_names_are_told_their_remedy():
    table = {"g": list("aabbcc"), "x": [1, 2, 3, 4, 5, 6], "y": [1.0, 2.2, 2.9, 4.4, 5.0, 5.7]}
    with pytest.raises(bl.ModelError, match=r"It has 'sd\(g\)'"):
        bl.Model("y ~ x + (1 | g)", {"sd(G)": bl.HalfNormal(1)}).fit(table)
    with pytest.raises(bl.DataError, match='groups="population"'):
        bl.Model("y ~ x + (1 | g)").fit(table).predict({"x": 1})


@pytest.mark.parametrize(
    ("known", "respelt"),
    [(["007", "008", "009"], 7), (["2020-03-09", "2020-03-10", "2020-03-11"], "09/03/2020")],
)
def test_a_known_level_in_another_spelling_is_not_taken_for_a_new_one(known, respelt):
    post = bl.Model("y ~ 1 + (1 | g)").fit({"g": known * 2, "y": [1.0, 2.2, 2.9, 1.4, 2.0, 3.7]})
    with pytest.raises(bl.DataError, match=r"spell it alike|are dates"):
        post.predict({"g": [respelt]}, groups="new")
    with pytest.raises(bl.DataError, match=r"spell it alike|are dates"):
        post.update({"g": [respelt], "y": [1.0]})


def test_a_smooth_refuses_later_rows_far_beyond_the_knots_that_it_learnt():
    x = np.linspace(0, 10, 200)
    data = pd.DataFrame({"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 200)})
    post = bl.Model("y ~ s(x)").fit(data[:50]).update(data[50:55])
    for later in (data[55:], {"x": 9.0, "y": 0.4}):
        with pytest.raises(bl.DataError, match="cannot bend"):
            post.update(later)
    declared = bl.Model("y ~ s(x, lower_bound=0, upper_bound=10)").fit(data[:50]).update(data[50:])
    assert declared.predict({"x": 5.0}).curve.mean() == pytest.approx(np.sin(5), abs=0.1)
