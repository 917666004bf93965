"""Sheets and Parquet files keep their types, and input past a limit is refused."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

from cvxou.data import read

ROW = np.arange(300)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(0, 3000, 10),
        pd.RangeIndex(299, -1, -1),
        pd.RangeIndex(1700, 2000, name="year"),
        pd.period_range("1990-01", periods=300, freq="M"),
        pd.date_range("2021-03-20", periods=300, freq="h", tz="Europe/Rome"),
        pd.MultiIndex.from_arrays([ROW // 100, ROW % 100 / 2], names=["subject", "t"]),
    ],
)
def test_parquet_is_read_as_the_frame_that_was_saved(x, index, streamed, tmp_path, request):
    frame = pd.DataFrame(x, index, pd.MultiIndex.from_product([["p"], list("abc")]))
    frame.to_parquet(tmp_path / "f.parquet", row_group_size=70)
    if streamed:
        request.getfixturevalue("streaming")
    found, expected = read(tmp_path / "f.parquet"), read(frame)
    assert (found.names, found.clock, found.streamed) == (expected.names, expected.clock, streamed)
    assert_equal(found.table(), expected.table())


def test_partitions_and_linked_folders(x, tmp_path):
    table = pd.DataFrame(x, columns=list("abc")).assign(
        subject=np.repeat(["01", "02", "a b"], 100), t=ROW % 100
    )
    table.to_parquet(tmp_path / "all", partition_cols=["subject"])
    (tmp_path / "all" / "subject=02").rename(tmp_path / "elsewhere")
    (tmp_path / "all" / "subject=02").symlink_to(tmp_path / "elsewhere")
    assert read(tmp_path / "all").path_names == ("01", "02", "a b")
    assert_array_equal(read(tmp_path / "all").table()[1], x)


def write_book(path, sheets, hidden=()):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    del book["Sheet"]
    book.save(path)
    return path


def test_a_number_cell_is_never_parsed_as_text(tmp_path):
    rows = [[1.987 + k * k / 1000, f"2,{k**3 % 89:02}"] for k in range(20)]
    rows[5][1] = 1.234
    values = read(write_book(tmp_path / "f.xlsx", {"s": [["a", "b"], *rows]})).table()[1]
    assert_array_equal(values[[0, 2, 5]], [[1.987, 2], [rows[2][0], 2.08], [rows[5][0], 1.234]])


def test_the_visible_sheet_or_the_one_asked_for(x, tmp_path):
    hours = pd.date_range("2024-01-01", periods=50, freq="h")
    dated = [[hour.date(), hour.time(), value] for hour, value in zip(hours, x[:, 0], strict=False)]
    sheets = {"old": [["z"], *x[:9, :1].tolist()], "new": [["Date", "Time", "a"], *dated]}
    path = write_book(tmp_path / "f.xlsx", sheets, hidden=["old"])
    assert_equal(read(path).table(), (hours, x[:50, :1]))
    assert read(path, sheet="old").names == read(path, sheet=0).names == ("z",)
    with pytest.raises(ValueError, match="the sheets are old, new"):
        read(path, sheet="other")


def test_empty_rows_and_columns_are_as_in_csv(x, tmp_path):
    x[9] = np.nan
    frame = pd.DataFrame(x, columns=list("abc"))
    frame.to_csv(tmp_path / "f.tsv", sep="\t", index=False)
    frame.to_excel(tmp_path / "f.xlsx", index=False, startrow=1, startcol=1)
    for path in tmp_path.iterdir():
        assert_array_equal(read(path).table()[1], x)


def test_a_broken_style_is_an_error_that_names_the_file(x, tmp_path):
    whole = write_book(tmp_path / "whole.xlsx", {"s": x[:9].tolist()})
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(tmp_path / "f.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</fills>", b"<fill/></fills>"))
    with pytest.raises(ValueError, match="cannot read .*f.xlsx"):
        read(tmp_path / "f.xlsx")


def test_input_past_a_limit_is_refused(x, tmp_path):
    book = openpyxl.load_workbook(write_book(tmp_path / "far.xlsx", {"s": x[:9].tolist()}))
    book["s"]["XFD100000"] = 1
    book.save(tmp_path / "far.xlsx")
    (tmp_path / "line.csv.gz").write_bytes(gzip.compress(b"1" * 2**20) * 3000)
    (tmp_path / "wide.csv").write_text(("1," * 200_000 + "1\n") * 3)
    for path in tmp_path.iterdir():
        for columns in (None, [0]):
            with pytest.raises(ValueError, match="past the limit of"):
                read(path, columns=columns)


def test_text_is_streamed_by_its_unpacked_size_and_parsed_once(tmp_path, monkeypatch):
    from cvxou.data import text

    monkeypatch.setattr("cvxou.data.sources.MEMORY_BYTES", 50_000)
    monkeypatch.setattr(text, "BLOCK", 10_000)
    parsed, parse = [], text._parse
    monkeypatch.setattr(text, "_parse", lambda *given: parsed.append(given[-1][0]) or parse(*given))
    (tmp_path / "f.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1.5,2\n0.5,1\n2.5,7\n" * 10_000))
    panel = read(tmp_path / "f.csv.gz")
    assert panel.streamed and panel.table()[1].sum() == 145_000 and len(set(parsed)) == len(parsed) > 10
    (tmp_path / "f.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1.5,2\n0.5,1\n2.5,8\n" * 9_000))
    with pytest.raises(ValueError, match="changed while"):
        panel.table()
