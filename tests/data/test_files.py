"""Files as people save them."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cvxou.data import read


def under_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.strip,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned": lambda text: text.replace(",", "   "),
    "spaces": lambda text: text.replace(",", ", "),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "decimal commas": european,
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands": lambda text: re.sub(r"(-?\d+)(\d{3}\.\d+)", r'"\1,\2"', text),
    "european thousands": lambda text: re.sub(r"(\d)(\d{3},)", r"\1.\2", european(text)),
    "minus signs": lambda text: text.replace(",-", ",\N{MINUS SIGN}"),
    "empty rows": lambda text: under_header(text, "  \n") + "\n,,\n,,,\n",
    "title": lambda text: "Prices; daily, in euros\n\n" + text,
    "padded title": lambda text: "Prices,,,\nSource,a survey,,\n,,,\n" + text,
    "details": lambda text: "Exported,2024-01-01\nRows,300\n\n" + text,
    "units": lambda text: under_header(text, re.sub(r"\w+", "(m)", text.partition("\n")[0])),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "remarks": lambda text: text.replace("\n", ',"two\nlines, here"\n'),
    "currency": lambda text: re.sub(r"(-?)(\d+\.\d+)", r"\1$\2", text),
    "euros": lambda text: re.sub(r"\d,\d+", r"\g<0> €", european(text)),
    "prose above aligned": lambda text: "Made from the files of 202401 by a bank\n" + text.replace(",", "  "),
    "a logger's details": lambda text: "TOA5,roof,CR1000,std,cpu,program,table\n" + text,
    "bare units": lambda text: under_header(text, text.partition("\n")[0].replace("a,b,c", "s,m/s,degC")),
    "inches": lambda text: text.replace("\n", ',5" pipe\n'),
}


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("way", SAVED)
def test_text_gives_the_clean_result(frame, tmp_path, way, dated):
    (tmp_path / "f.CSV").write_bytes(SAVED[way](frame.to_csv(index=dated, lineterminator="\n")).encode())
    panel = read(tmp_path / "f.CSV")
    assert panel.names == ("a", "b", "c") and panel.last_time == ("2022-02-25" if dated else "299")
    assert_array_equal(panel.table()[1], frame)


def test_other_formats(frame, tmp_path):
    frame.to_parquet(tmp_path / "f.parquet")
    (tmp_path / "f.csv.gz").write_bytes(gzip.compress(frame.to_csv().encode()))
    with pd.ExcelWriter(tmp_path / "f.xlsx") as book:
        pd.DataFrame({"About": ["prices"]}).to_excel(book, sheet_name="cover", index=False)
        frame.to_excel(book, sheet_name="prices", startrow=2, startcol=1)
    for path in tmp_path.iterdir():
        panel = read(path)
        assert (panel.names, panel.unit) == (("a", "b", "c"), "trading day")
        assert_array_equal(panel.table()[1], frame)


def test_headers_that_are_absent_or_numbers(x, tmp_path):
    path = tmp_path / "f.txt"
    for write, names in (
        (lambda: np.savetxt(path, x), ("x0", "x1", "x2")),
        (lambda: np.savetxt(path, x, delimiter=",", header="a,b,c"), ("a", "b", "c")),
        (lambda: pd.DataFrame(x, columns=[72, 6, 9]).to_csv(path, index=False), ("72", "6", "9")),
        (lambda: pd.DataFrame(x).to_csv(path), ("0", "1", "2")),
        (lambda: pd.DataFrame(x).to_csv(path, index=False), ("0", "1", "2")),
        (lambda: pd.DataFrame(x, columns=[0.5, 1, 2.5]).to_csv(path, index_label="t"), ("0.5", "1.0", "2.5")),
        (lambda: pd.DataFrame(x, columns=list("abc")).to_csv(path, sep=" ", index_label=False), tuple("abc")),
    ):
        write()
        assert read(path).names == names
        assert_array_equal(read(path).table()[1], x)


def test_the_header_is_found_among_rows_of_metadata(frame, tmp_path):
    above = "Description,first one,second one,third one\nMultiplier:,1,1,1\nCurrency:,NA,NA,NA\n"
    (tmp_path / "f.csv").write_text(above + frame.to_csv())
    panel = read(tmp_path / "f.csv")
    assert (panel.names, panel.rows) == (("a", "b", "c"), 300)
    assert "Ignored 3 lines of text above the data." in panel.notes


def test_numbers_under_the_header_are_dropped_only_on_request(frame, tmp_path):
    (tmp_path / "f.csv").write_text(under_header(frame.to_csv(), "Code:,5,5,2") + "Total,1,2,3\n")
    for skip, line in (([], 2), ([2], 303)):
        with pytest.raises(ValueError, match=rf"f.csv, line {line}, .*--skip-row {line}"):
            read(tmp_path / "f.csv", skip=skip)
    assert_array_equal(read(tmp_path / "f.csv", skip=[2, 303]).table()[1], frame)


@pytest.mark.parametrize("word", ["", " ", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "ND", ".", ":"])
def test_words_for_a_missing_value(frame, tmp_path, word):
    frame.iloc[[0, 9], 1] = np.nan
    frame.to_csv(tmp_path / "f.csv", na_rep=word)
    assert_array_equal(read(tmp_path / "f.csv").table()[1], frame)


def test_bare_separators_inside_a_file_with_no_dates_are_a_missing_row(frame, tmp_path):
    frame.iloc[9] = np.nan
    frame.to_csv(tmp_path / "f.csv", index=False)
    assert_array_equal(read(tmp_path / "f.csv").table()[1], frame)


@pytest.mark.parametrize("row", [0, 250])
@pytest.mark.parametrize("word", ["inf", "about 3", "#DIV/0!", "3%", "1,5"])
def test_a_stray_cell_is_placed(frame, tmp_path, word, row):
    frame.iloc[row, 2] = np.nan
    frame.to_csv(tmp_path / "f.tsv", na_rep=word, sep="\t")
    if word == "1,5":
        frame.to_csv(tmp_path / "f.tsv", na_rep=word)
    with pytest.raises(ValueError, match=f"f.tsv, line {row + 2}, column 'c': '{word}'"):
        read(tmp_path / "f.tsv")


def test_the_decimal_mark_is_not_guessed(tmp_path):
    (tmp_path / "f.csv").write_text("a;b\n" + "".join(f"1.2{k * k:02};3.{k**3:03}\n" for k in range(9)))
    with pytest.raises(ValueError, match="'1.200'.*--decimal"):
        read(tmp_path / "f.csv")
    assert read(tmp_path / "f.csv", decimal=".").first.tolist() == [1.2, 3]
    assert read(tmp_path / "f.csv", decimal=",").first.tolist() == [1200, 3000]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.csv", None, "No such file"),
        ("f.csv", b"", "is empty"),
        ("f.csv", b"a,b\n", "no (rows|columns) of numbers"),
        ("f.csv", b"a,b\n" + b"1.5,2.5\n" * 9 + b"1.5", "line 11 has 1 cell"),
        ("f.csv", b"a,b\n" + b"1,5,2,5\n" * 9, "line 1 has 2 names"),
        ("f.csv", "a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        *((name, b"not what it claims", "cannot read") for name in ("f.parquet", "f.xlsx", "f.npy", "f.gz")),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message) as error:
        read(tmp_path / name)
    assert name in str(error.value) and "\n" not in str(error.value)


def test_headers_of_several_rows_are_joined(frame, tmp_path):
    body = frame.assign(d=frame["a"] ** 2).to_csv(header=False)
    for header in (
        "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n",
        ",Close,,Open,\nDate,A,B,A,B\n",
    ):
        (tmp_path / "f.csv").write_text(header + body)
        for panel in (read(tmp_path / "f.csv"), read(tmp_path / "f.csv", header=[1, 2])):
            assert (panel.names, panel.rows) == (("Close A", "Close B", "Open A", "Open B"), 300)
            assert panel.clock.source == "Date"


def test_numbered_names_are_kept(x, tmp_path):
    np.savetxt(tmp_path / "f.1D", x, delimiter="\t", header="#1\t#2\t#3", comments="")
    assert read(tmp_path / "f.1D").names == ("#1", "#2", "#3")


@pytest.mark.parametrize("rows", [40, 300])
@pytest.mark.parametrize(
    "more", ["\nYearly\n{}", ",,,\nYearly,,,\n{}", "\nother,table\n1,2\n", "Source: a bank\n"]
)
def test_only_the_first_table_is_read(frame, tmp_path, more, rows):
    (tmp_path / "f.csv").write_text(frame[:rows].to_csv() + more.format(frame.to_csv()))
    panel = read(tmp_path / "f.csv")
    assert_array_equal(panel.table()[1], frame[:rows])
    assert "More follows the table" in panel.notes[-1]


@pytest.mark.parametrize("between", ["\nThe sensor was replaced\n", "\nDate,a,b,c\n"])
def test_words_among_the_rows_do_not_end_the_table(frame, tmp_path, between):
    (tmp_path / "f.csv").write_text(frame[:250].to_csv() + between + frame[250:].to_csv(header=False))
    with pytest.raises(ValueError, match="--skip-row 253"):
        read(tmp_path / "f.csv")
    assert read(tmp_path / "f.csv", skip=253).rows == 300


def test_each_guess_can_be_overridden(frame, tmp_path):
    path = tmp_path / "f.csv"
    frame.assign(tags="north;south").to_csv(path)
    assert read(path).names == ("a", "b", "c")
    assert read(path, skip=[range(2, 12), "20-29", "202-"]).rows == 180
    assert read(path, skip=1, header=False).names == ("x1", "x2", "x3")
    frame.iloc[5] = np.nan
    frame.to_csv(path, sep="~", na_rep="Refused", index=False)
    assert_array_equal(read(path, separator="~", missing="refused").table()[1], frame)


def test_comments_are_not_names(x, tmp_path):
    np.savetxt(tmp_path / "f.1D", x, header='made by some tool\nni_dimen = "300"\n>', footer="</matrix>")
    assert read(tmp_path / "f.1D").names == ("x0", "x1", "x2")
    assert_array_equal(read(tmp_path / "f.1D").table()[1], x)


def test_a_comment_with_one_word_too_few_is_no_header(x, tmp_path):
    np.savetxt(tmp_path / "f.txt", np.c_[np.arange(300) // 12, x], header="monthly mean #days")
    assert read(tmp_path / "f.txt").names == ("x1", "x2", "x3")
    pd.DataFrame(x, columns=list("abc")).to_csv(tmp_path / "f.csv", index_label="#")
    assert read(tmp_path / "f.csv").names == ("a", "b", "c")


def test_aligned_tables_with_titles_and_names_that_repeat(x, tmp_path):
    months = pd.date_range("1990", periods=300, freq="MS")
    table = pd.DataFrame(x, months.strftime("%Y%m"), ["Low", "High", "Low"]).to_string()
    (tmp_path / "f.txt").write_text(f"Value Weighted -- Monthly\n{table}\n\nEqual Weighted\n{table}")
    panel = read(tmp_path / "f.txt")
    assert (panel.names, panel.unit, panel.rows) == (("Low", "High", "Low.1"), "month", 300)


def test_blank_lines_between_equal_runs_separate_paths(x, tmp_path):
    runs = [pd.DataFrame(path).to_csv(index=False, header=False) for path in x.reshape(3, 100, 3)]
    (tmp_path / "f.csv").write_text("\n".join(["a,b,c\n", *runs]))
    assert read(tmp_path / "f.csv").path_starts.tolist() == [0, 100, 200]
    assert read(tmp_path / "f.csv", group=False).path_starts.tolist() == [0]
