"""Long files in blocks, and live pipes."""

import io
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import bayeslsq as bl
from bayeslsq.files.reading import stream
from bayeslsq.files.tables import read_chunks

LINE = bl.Model("y ~ x")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 10_001)


def file_of(lines, end="\n", encoding="utf-8"):
    return io.BytesIO((end.join(lines) + end).encode(encoding))


def test_floats_are_correctly_rounded():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=3000) * 10.0 ** rng.integers(-300, 300, 3000)).tolist()
    halfway = ["9007199254740993", "1.00000000000000011102230246251565404236316680908203126", "4.9e-324"]
    cells = [*map(repr, values), *halfway]
    for separator, mark in (",", "."), (";", ","), (" ", "."):
        lines = [f"x{separator}y", *(f"{cell.replace('.', mark)}{separator}1" for cell in cells)]
        assert bl.read(file_of(lines), LINE)["x"].tolist() == list(map(float, cells))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("separator", "mark", "encoding"), [(",", ".", "utf-8"), (";", ",", "utf-16")])
def test_every_row_keeps_its_values_and_line_wherever_the_blocks_end(
    end, separator, mark, encoding, monkeypatch
):
    rng, model = np.random.default_rng(1), bl.Model("y ~ x + site")
    header = separator.join(["n", "x", "site", "y", "note"])
    others = ["", "  ", separator * 4, header, "# paused", separator.join(["#7", "1", "a", "2", ""])]
    lines, expected = ["Run 3", header], {}
    for row in range(4000):
        if rng.random() < 0.002:
            lines.append(others[rng.integers(len(others))])
        x, y, site = *rng.normal(size=2).round(4).tolist(), ["Zürich", "a b", "c,d;e"][row // 700 % 3]
        expected[len(lines) + 1] = {"x": x, "site": site, "y": y}
        cells = [
            str(row),
            str(x).replace(".", mark),
            f'"{site}"' if "," in site else site,
            str(y).replace(".", mark),
        ]
        is_split = 2000 < row < 3000
        lines += [separator.join([*cells, '"two' if is_split else "ok"]), *['lines"'] * is_split]
    chunks = list(read_chunks(file_of(lines, end, encoding), model))
    assert len(chunks) > 5
    assert pd.concat(chunks).to_dict("index") == expected
    monkeypatch.undo()
    assert bl.read(file_of(lines, end, encoding), model).to_dict("index") == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.5,OVERLOAD,", "line 2502.*'OVERLOAD'"),
        ("1,5,2,", "Line 2502 has 4 cells"),
        ('1.5,2,"\n3,4,"', "quote opens in line 2502"),
    ],
)
def test_a_fault_far_down_is_named(line, message):
    rows = ["0.25,1.5,ok"] * 2500
    with pytest.raises(bl.DataError, match=message):
        list(read_chunks(file_of(["x,y,note", *rows, line, *rows]), LINE))


def test_faults_that_a_fast_parser_would_pass():
    with pytest.raises(bl.DataError, match="Line 3002 is marked 'Sum'"):
        bl.read(file_of(["n,x,y", *["1,0.5,2"] * 3000, "Sum,1500,6000"]), LINE)
    with pytest.raises(bl.DataError, match="Line 3002 seems to sum up"):
        list(read_chunks(file_of(["x,y", *["0.5,2", "1.5,3"] * 1500, "3000,7500"]), LINE))
    with pytest.raises(bl.DataError, match="Line 3002 has 3 cells"):
        bl.read(file_of(["x,y", *["0.5,2,"] * 3000, "0,5,2"]), LINE)
    with pytest.raises(bl.DataError, match="starts with text, such as 'OVERLOAD'"):
        list(read_chunks(file_of(["x,y", *["OVERLOAD,1"] * 2000, *["0.5,1"] * 2000]), LINE))


@pytest.mark.parametrize(
    ("early", "late", "first"),
    [
        ("1,234", "0,5", 1.234),
        ("1,234", "0.5", 1234),
        ("02/09/2021", "02/13/2021", pd.Timestamp("2021-02-09")),
    ],
)
def test_a_late_row_settles_a_doubt(early, late, first):
    lines = ["x;y", *[f"{early};1"] * 3000, f"{late};2"]
    frame = pd.concat(read_chunks(file_of(lines), LINE))
    assert (frame["x"].iloc[0], list(frame.index)) == (first, list(range(2, 3003)))
    with pytest.raises(bl.DataError, match="line 2,"):
        bl.read(file_of(lines[:-1]), LINE)


def test_a_column_that_starts_empty_takes_its_type_later():
    frame = bl.read(file_of(["x,y", *[",1.5"] * 5000, "2021-02-09,2"]), LINE)
    assert (frame["x"].count(), frame["x"].iloc[-1]) == (1, pd.Timestamp("2021-02-09"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_memory_stays_far_below_the_size_of_the_file(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1 << 16)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120_000, 3)), columns=["x", "unused", "y"])
    path = tmp_path / f"long.{suffix}"
    if suffix == "csv":
        pa.csv.write_csv(pa.table(table), path)
    else:
        table.to_parquet(path, use_dictionary=False, data_page_size=1 << 14)
    next(read_chunks(path, LINE))  # So that imports are not counted.
    before, held, total = pa.total_allocated_bytes(), 0, 0.0
    tracemalloc.start()
    try:
        for chunk in read_chunks(path, LINE):
            held, total = max(held, pa.total_allocated_bytes() - before), total + chunk["y"].sum()
        held += tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == pytest.approx(table["y"].sum())
    assert held < table[["x", "y"]].to_numpy().nbytes / 2


def test_a_header_alone_gives_one_empty_chunk():
    assert [chunk.shape for chunk in read_chunks(file_of(["x,y"]), LINE)] == [(0, 2)]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_each_row_of_a_pipe_is_given_before_the_next_is_written(end):
    reading, writing = os.pipe()
    with open(reading, "rb") as incoming, ThreadPoolExecutor(1) as pool, open(writing, "wb", 0) as pipe:
        rows = read_chunks(incoming, LINE, live=True)
        pipe.write(end.join([b"Logger 2", b"X;Y", b"s;m", b""]))
        for line, (text, x) in enumerate([(b"0,5;1", 0.5), (b"1,234;2", 1.234)], 4):
            arrival = pool.submit(next, rows)
            pipe.write(text[:3])
            pipe.write(text[3:] + end)
            frame = arrival.result(timeout=10)
            assert (frame["x"].to_dict(), frame.attrs["units"]) == ({line: x}, {"x": "s", "y": "m"})


@pytest.mark.parametrize("bad", ["4,OVERLOAD", "4,5,6"])
def test_a_pipes_rows_before_a_bad_one_are_given_first(bad):
    seen = []
    with pytest.raises(bl.DataError, match="ine 5"):
        for frame in read_chunks(file_of(["x,y", "1,2", "2,3", "3,4", bad, "5,6"]), LINE, live=True):
            seen += frame["x"].tolist()
    assert seen == [1, 2, 3]


def test_an_endless_pipe_with_the_wrong_header_is_refused_soon():
    lines = iter(["a,b\n", *["1,2\n"] * 1000])
    with pytest.raises(bl.DataError, match="no column 'x'"):
        next(read_chunks(lines, LINE, live=True))
    assert len(list(lines)) > 980
