import io
import os
import socket
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslsq as bl
from bayeslsq.bridges.dask import fit_files_on_cluster
from bayeslsq.design.formula import samples


def table(rows=900):
    rng = np.random.default_rng(0)
    x, z = np.sort(rng.uniform(1, 9, rows)), rng.normal(1e4, 3, rows)
    site = np.where(np.arange(rows) >= rows - 20, "a", rng.choice(["b", "c"], rows))
    y = 5 + x + np.sin(x) + (site == "a") + rng.normal(0, 0.3, rows)
    return pd.DataFrame(
        {"x": x, "z": z, "site": site, "k": 2 + 4 * (np.arange(rows) // 250), "y": y, "sd": 1 / x}
    )


DATA = table()
# The first part is empty, the second has one row, and only the last has the baseline level.
PARTS = [
    DATA.iloc[start:end] for start, end in [(0, 0), (0, 1), (1, 400), (400, 400), (400, 700), (700, 900)]
]
MODELS = {
    "numbers": bl.Model("y ~ x + sd"),
    "levels": bl.Model("y ~ x*site + C(k)"),
    "moments": bl.Model("log(y) ~ scale(z) + poly(x, 4) + I(center(z)**2)", weights="sd"),
    "knots": bl.Model("y ~ bs(center(x), df=6) + cr(z, df=4, constraints='center')"),
    "equation": bl.Model("y = a + b*x", dict.fromkeys("ab", bl.Normal(1, sd=2)), noise_sd=bl.HalfNormal(3)),
    "forgetting": bl.Model("y ~ center(x) + site", dynamics=bl.Forgetting(0.99)),
}


def assert_same(found, expected):
    assert (found.model.names, found.n, found.dropped) == (expected.model.names, expected.n, expected.dropped)
    assert_allclose(found.mean, expected.mean, rtol=1e-10, atol=1e-10)
    assert_allclose(found.sd, expected.sd, rtol=1e-10)


def write(folder, suffix="csv", parts=PARTS):
    for number, part in enumerate(parts, start=7):
        getattr(part, f"to_{suffix}")(folder / f"part-{number}.{suffix}", index=False)
    return str(folder / f"part-*.{suffix}")


def collection(parts=PARTS):
    return dd.from_map(lambda number: parts[number], range(len(parts)), meta=parts[0].iloc[:0])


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
    monkeypatch.setattr(samples, "MOST_VALUES", 500)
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


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_dask_table_equals_the_fit_in_memory(model):
    assert_same(model.fit(collection()), model.fit(DATA))


def test_dask_updates_an_earlier_posterior_and_counts_the_prior_once():
    model = MODELS["equation"]
    assert_same(model.fit(DATA.iloc[:400]).update(collection(PARTS[3:])), model.fit(DATA))


def test_dask_arrays_need_not_be_chunked_alike():
    X, y, model = DATA[["x", "sd", "k"]].to_numpy() ** [1, 2, 1], DATA.y.to_numpy(), bl.Model(["u", "v", "w"])
    for response in (y, da.from_array(y, chunks=333)):
        assert_same(model.fit(da.from_array(X, chunks=(37, 2)), response), model.fit(X, y))
    basis = bl.Model.from_basis(lambda x: [1, x], ["a", "b"], vectorized=True)
    assert_same(basis.fit(collection().x, collection().y), basis.fit(X[:, 0], y))
    assert_same(basis.fit(collection().x.values, collection().y.values), basis.fit(X[:, 0], y))
    with pytest.raises(bl.DataError, match="one y for each"):
        model.fit(da.from_array(X), y[1:])


def test_columns_of_one_parquet_table_serve_as_x_and_y(tmp_path):
    model, frame = bl.Model(["x", "sd", "k"]), dd.from_pandas(DATA, npartitions=12)
    frame.to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    assert_same(model.fit(stored[list(model.names)], stored.y), model.fit(DATA, DATA.y))


def test_a_basis_gets_all_of_a_dask_table_whatever_its_columns_are_called():
    model, columns = bl.Model.from_basis(lambda row: row[:2], ["a", "b"]), ["sd", "x", "y"]
    assert_same(model.fit(collection()[columns], collection().z), model.fit(DATA[columns], DATA.z))


def test_a_dask_series_serves_as_x_or_beside_an_array():
    model, frame = bl.Model(["x"]), dd.from_pandas(DATA, npartitions=3)
    for x in (frame.x, da.from_array(DATA.x.to_numpy(), chunks=300)):
        assert_same(model.fit(x, frame.y), model.fit(DATA.x, DATA.y))


@pytest.mark.parametrize("data", [dask.delayed(DATA), da.ones(3).sum(), collection().x.sum()])
def test_a_dask_object_without_rows_is_refused(data):
    with pytest.raises(bl.DataError, match="Pass a Dask DataFrame or array"):
        MODELS["numbers"].fit(data)


@pytest.fixture(scope="module")
def cluster():
    local = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=local
    ) as cluster:
        yield cluster


def test_files_on_a_cluster_equal_the_fit_in_memory(cluster, tmp_path):
    model, rows = MODELS["levels"], []
    found = fit_files_on_cluster(
        model, write(tmp_path), cluster.scheduler_address, progress=lambda path, count: rows.append(count)
    )
    assert_same(found, model.fit(DATA))
    assert rows == list(map(len, PARTS))


def test_a_cluster_refuses_a_file_that_is_a_copy_of_another(cluster, tmp_path):
    with pytest.raises(bl.DataError, match="both hold the rows"):
        fit_files_on_cluster(
            MODELS["numbers"], write(tmp_path, parts=[DATA, DATA]), cluster.scheduler_address
        )


def test_an_address_with_no_scheduler_is_an_error_that_says_so(tmp_path):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(bl.BayesLsqError, match="No Dask scheduler answers"):
            fit_files_on_cluster(MODELS["numbers"], write(tmp_path), address)


def test_a_worker_killed_mid_fit_changes_nothing(cluster, tmp_path):
    data, log, victim = DATA, tmp_path / "log", tmp_path / "victim"

    def load(number):
        with log.open("a") as file:
            print(os.getpid(), number, file=file)
        done = [line for line in log.read_text().splitlines() if line.startswith(f"{os.getpid()} ")]
        if len(done) == 4:  # By now this worker holds finished triangles, which die with it.
            try:
                os.symlink(str(os.getpid()), victim)
            except FileExistsError:
                pass
            else:
                os.kill(os.getpid(), 9)
        return data.iloc[30 * number : 30 * number + 30]

    model = bl.Model("y ~ x*site", levels={"site": ["a", "b", "c"]})
    with distributed.Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        found = model.fit(
            dd.from_delayed([dask.delayed(load)(number) for number in range(30)], meta=data.iloc[:0])
        )
    assert len(workers) == 2
    assert int(os.readlink(victim)) in workers
    assert len(log.read_text().splitlines()) > 30
    assert_same(found, model.fit(DATA))
