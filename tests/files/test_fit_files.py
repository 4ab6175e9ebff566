"""Many files, read a chunk at a time, give the fit of one table."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pieces import DATA, MODELS, PARTS, assert_same, collection, table, write

import bayeslsq as bl
from bayeslsq.design.formula import transforms


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_files_equal_the_fit_in_memory(model, suffix, tmp_path):
    assert_same(bl.fit_files(model, write(tmp_path, suffix)), model.fit(DATA))


def test_progress_sees_every_row_once_in_order(tmp_path):
    seen = []
    bl.fit_files(MODELS["levels"], write(tmp_path), progress=lambda path, frame: seen.extend(frame["x"]))
    assert seen == DATA.x.tolist()


def test_a_bad_row_is_named_by_file_and_line_or_dropped(tmp_path):
    parts = [part.assign(y=part.y.mask(part.index == 402)) for part in PARTS]
    pattern, dropping = write(tmp_path, parts=parts), MODELS["moments"].replace(missing="drop")
    for model in (MODELS["numbers"], MODELS["moments"]):
        with pytest.raises(bl.DataError, match=r"part-11\.csv.*line 4"):
            bl.fit_files(model, pattern)
    with pytest.raises(bl.DataError, match=r"Partition 4.*index 402"):
        MODELS["numbers"].fit(collection(parts))
    assert_same(bl.fit_files(dropping, pattern), dropping.fit(pd.concat(parts)))
    assert_same(dropping.fit(collection(parts)), dropping.fit(pd.concat(parts)))


def test_files_that_are_absent_or_named_twice_are_refused(tmp_path):
    pattern, model = write(tmp_path), MODELS["numbers"]
    with pytest.raises(bl.FileError, match="No file matches"):
        bl.fit_files(model, [pattern, tmp_path / "*.tsv"])
    with pytest.raises(bl.FileError, match="twice"):
        bl.fit_files(model, [pattern, tmp_path / "part-9.csv"])


def test_streams_are_fitted_unless_they_would_have_to_be_read_twice():
    def streams(*parts):
        return [io.BytesIO(part.to_csv(index=False).encode()) for part in parts]

    assert_same(bl.fit_files(MODELS["levels"], streams(DATA)), MODELS["levels"].fit(DATA))
    assert_same(bl.fit_files(MODELS["numbers"], streams(*PARTS[2:])), MODELS["numbers"].fit(DATA.iloc[1:]))
    with pytest.raises(bl.DataError, match="Declare `levels`"):
        bl.fit_files(MODELS["levels"], streams(*PARTS))


def test_knots_from_too_many_values_must_be_declared(tmp_path, monkeypatch):
    monkeypatch.setattr(transforms, "MOST_VALUES", 500)
    with pytest.raises(bl.DataError, match="Declare knots"):
        bl.fit_files(MODELS["knots"], write(tmp_path))


def test_memory_does_not_grow_with_the_number_of_files(tmp_path):
    write(tmp_path, "parquet", [table(5_000 + extra) for extra in range(16)])
    peaks = []
    for count in (2, 4, 16):
        tracemalloc.start()
        bl.fit_files(bl.Model("y ~ poly(x, 2) + site"), sorted(tmp_path.iterdir())[:count])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_a_covariance_cannot_span_pieces(tmp_path):
    model = bl.Model("y ~ x", noise_cov=np.eye(3))
    with pytest.raises(bl.UnsupportedError, match="noise_cov"):
        bl.fit_files(model, write(tmp_path, parts=[DATA.iloc[:3], DATA.iloc[3:6]]))
    with pytest.raises(bl.UnsupportedError, match="noise_cov"):
        model.fit(collection([DATA.iloc[:3], DATA.iloc[3:6]]))
