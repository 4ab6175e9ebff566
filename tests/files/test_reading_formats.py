"""Workbooks and Parquet give what the same table gives as text."""

import io
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bayeslsq as bl

LINE = bl.Model("y ~ x")


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return io.BytesIO(file.getvalue())


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return io.BytesIO(file.getvalue())


def test_the_three_formats_agree():
    model = bl.Model("y ~ day + site + C(batch) + on")
    columns = {
        "day": [date(2021, 2, 9), date(2021, 9, 2), None],
        "site": ["north", "Zürich", "north"],
        "batch": [1.0, 10.0, 2.125],
        "on": [True, False, True],
        "Y (V)": [1.234, 987.0, 0.123456789012345],
    }
    text = "day,site,batch,on,Y (V)\n2021-02-09,north,1,TRUE,1.234\n2021-09-02,Zürich,10,FALSE,987\n"
    expected = bl.read(io.StringIO(text + ",north,2.125,TRUE,0.123456789012345\n"), model)
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    for file, first in ((workbook(data=rows), 2), (parquet(**columns), 1)):
        frame = bl.read(file, model)
        pd.testing.assert_frame_equal(frame, expected.set_axis(pd.RangeIndex(first, first + 3, name="line")))
        assert frame.attrs == {"units": {"day": "s since 1970", "y": "V"}}


def test_a_table_is_found_on_a_later_sheet_and_off_the_corner():
    rows = [["Run 3"], [], [None, "x", "y"], [None, "s", "m"], [None, 1.234, "2,5"], [], [None, 987, "4"]]
    frame = bl.read(workbook(notes=[["Read me"]], empty=[], data=rows), LINE)
    assert frame.to_dict("index") == {5: {"x": 1.234, "y": 2.5}, 7: {"x": 987, "y": 4}}
    assert frame.attrs["units"] == {"x": "s", "y": "m"}


def test_two_sheets_with_the_columns_need_a_choice():
    sheets = {"Monday": [["x", "y"], [1, 2]], "Tuesday": [["x", "y"], [3, 4]]}
    with pytest.raises(bl.DataError, match=r"'Monday', 'Tuesday'.*sheet='Monday'"):
        bl.read(workbook(**sheets), LINE)
    for choice in ("Tuesday", 2, "2"):
        assert bl.read(workbook(**sheets), LINE, sheet=choice)["x"].tolist() == [3]
    with pytest.raises(bl.DataError, match="Did you mean 'Tuesday'"):
        bl.read(workbook(**sheets), LINE, sheet="tusday")


def test_a_stored_number_does_not_depend_on_the_decimal_mark_of_text():
    rows = [["x", "y"], [1.234, 1], ["1,5", 2]]
    for options in ({}, {"decimal": ","}):
        assert bl.read(workbook(data=rows), LINE, **options)["x"].tolist() == [1.234, 1.5]


def test_stored_numbers_do_not_settle_the_decimal_mark_of_text():
    rows = [["x", "y"], [0.5, 1.5], ["1,234", 2.5], [-2.5e-7, 3.5]]
    with pytest.raises(bl.DataError, match=r"line 3.*'1,234'.*decimal mark"):
        bl.read(workbook(data=rows), LINE)
    for mark, number in {",": 1.234, ".": 1234}.items():
        assert bl.read(workbook(data=rows), LINE, decimal=mark)["x"].tolist() == [0.5, number, -2.5e-7]


def test_a_merged_cell_gives_its_value_to_each_row():
    table = pd.DataFrame(
        {"site": list("aaabb"), "x": [1.5, 1.5, 2, 2, 3], "run": range(5), "y": [3.0, 1, 4, 1, 5]}
    )
    file = io.BytesIO()
    table.set_index(["site", "x", "run"]).to_excel(file)
    assert len(openpyxl.load_workbook(file).active.merged_cells.ranges) == 3
    frame = bl.read(io.BytesIO(file.getvalue()), bl.Model("y ~ site + x"))
    assert frame.to_dict("list") == table.drop(columns="run").to_dict("list")


def test_a_reading_that_is_merged_over_two_rows_counts_once():
    book, file = openpyxl.load_workbook(workbook(data=[["x", "y"], [1, 2], [], [3, 4]])), io.BytesIO()
    for cells in ("A2:A3", "B2:B3"):
        book.active.merge_cells(cells)
    book.save(file)
    assert bl.read(io.BytesIO(file.getvalue()), LINE).to_dict("list") == {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    ("last", "message"),
    [(["c", "#DIV/0!", "#DIV/0!"], "line 4.*#DIV/0!"), (["Total", 4, 6], "Line 4 is marked 'Total'")],
)
def test_errors_and_totals_in_a_sheet_are_refused(last, message):
    with pytest.raises(bl.DataError, match=message):
        bl.read(workbook(data=[["run", "x", "y"], ["a", 1, 2], ["b", 3, 4], last]), LINE)


def test_unlabelled_means_in_a_sheet_are_refused():
    rows = [["x", "y"], [1, 2.1], [2, 3.9], [4, 8.2], [7 / 3, 14.2 / 3]]
    with pytest.raises(bl.DataError, match="Line 5 seems to sum up"):
        bl.read(workbook(data=rows), LINE)


def test_stored_times():
    moments = [datetime(2021, 2, 9), datetime(2021, 2, 9, 13, 5, 7)]
    assert (
        bl.read(workbook(data=[["x", "y"], *zip(moments, [1, 2], strict=True)]), LINE)["x"].tolist()
        == moments
    )
    lengths = [timedelta(hours=1.5), timedelta(hours=30, seconds=1)]
    assert (
        bl.read(workbook(data=[["x", "y"], [time(1, 30), 1], [lengths[1], 2]]), LINE)["x"].tolist() == lengths
    )
    zoned = pa.array(moments, pa.timestamp("ms", "UTC")).cast(pa.timestamp("ms", "Asia/Tokyo"))
    assert bl.read(parquet(x=zoned, y=[1, 2]), LINE)["x"].tolist() == moments
    assert bl.read(parquet(x=lengths, y=[1, 2]), LINE)["x"].tolist() == lengths


def test_parquet_types():
    frame = bl.read(
        parquet(x=pa.array(["1", "2"]).dictionary_encode(), y=[Decimal("0.3"), None], z=[[1], []]), LINE
    )
    assert frame["x"].tolist() == ["1", "2"]
    assert frame["y"].fillna(-1).tolist() == [0.3, -1]
    with pytest.raises(bl.DataError, match="'x' holds values of type list"):
        bl.read(parquet(x=[[1], [2]], y=[1, 2]), LINE)
    with pytest.raises(bl.DataError, match=r"line 2.*'OVERLOAD'"):
        bl.read(parquet(y=["0.2", "OVERLOAD", "0.4"], x=[1, 2, 3]), LINE)
