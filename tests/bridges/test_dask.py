"""Dask collections and clusters give the fit of one table."""

import os
import socket

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import pytest
from pieces import DATA, MODELS, PARTS, assert_same, collection, write

import bayeslsq as bl
from bayeslsq.bridges.dask import fit_files_on_cluster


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
