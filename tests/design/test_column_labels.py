"""A design matrix or a basis remembers the column labels of its first table."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeslsq as bl

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(12, 2)), columns=["u", "v"])
Y = 2 * FRAME.u + 10 * FRAME.v + RNG.normal(0, 0.1, 12)
SWAPPED = FRAME[["v", "u"]]
COEFFICIENTS = np.linalg.lstsq(FRAME, Y)[0]
CURVE = FRAME.to_numpy() @ COEFFICIENTS


def basis(x):
    return [x[0], x[1]]


MODELS = {"matrix": bl.Model(["a", "b"]), "basis": bl.Model.from_basis(basis, ["a", "b"])}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_model
def test_later_tables_are_read_by_label(model):
    post = model.fit(FRAME, Y)
    for new in (SWAPPED, pl.from_pandas(SWAPPED), SWAPPED.assign(note="z"), SWAPPED.to_dict("records")):
        assert_allclose(post.predict(new).curve.mean(), CURVE)
    for unlabelled in (FRAME.to_numpy(), pd.DataFrame(FRAME.to_numpy())):
        assert_allclose(post.predict(unlabelled).curve.mean(), CURVE)
    assert_allclose(model.fit(FRAME[:5], Y[:5]).update(SWAPPED[5:], Y[5:]).mean, COEFFICIENTS)
    assert str(bl.describe(post, (SWAPPED, Y))) == str(bl.describe(post, (FRAME.to_numpy(), Y)))
    with pytest.raises(bl.DataError, match="fitted with the columns 'u', 'v'"):
        post.predict(FRAME.rename(columns={"u": "w"}))


def test_one_labelled_row_is_read_by_label():
    post = MODELS["matrix"].fit(FRAME, Y)
    for row in (SWAPPED.iloc[0], next(SWAPPED.itertuples(index=False))):
        assert_allclose(post.predict(row).curve.mean(), CURVE[0])


@each_model
def test_the_labels_survive_dropped_rows_files_and_dask(model, tmp_path):
    gappy = pd.concat([FRAME, pd.DataFrame({"u": [np.nan], "v": 1.0}, index=[12])])
    post = model.replace(missing="drop").fit(gappy, [*Y, 0.0])
    bl.save(post, tmp_path / "fit.json")
    loaded = bl.load(tmp_path / "fit.json", basis=basis if model is MODELS["basis"] else None)
    from_dask = model.fit(dd.from_pandas(FRAME, npartitions=2), dd.from_pandas(Y, npartitions=2))
    for again in (post, loaded, pickle.loads(pickle.dumps(post)), from_dask):
        assert_allclose(again.predict(SWAPPED).curve.mean(), CURVE)


@each_model
def test_fits_merge_only_if_their_labels_agree(model):
    first = model.fit(FRAME[:5].to_numpy(), Y[:5].to_numpy())
    merged = bl.merge(first, model.fit(FRAME[5:], Y[5:]))
    assert_allclose(merged.predict(SWAPPED).curve.mean(), CURVE)
    with pytest.raises(bl.ModelError, match="same order"):
        bl.merge(merged, model.fit(SWAPPED, Y))
