"""Long tables, subjects, counters and times in several columns; and errors whose advice works."""

import ast
import re
import shlex
from argparse import ArgumentParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cvxou.cli.reading import add_reading_options, reading_options
from cvxou.data import read

HOURS = pd.date_range("2022-10-25", periods=300, freq="h")
WEEKS = pd.date_range("2015-01-05", periods=300, freq="7D")
ROW = np.arange(300)


@pytest.fixture
def abc(x):
    return pd.DataFrame(x, columns=list("abc"))


def saved(table, folder):
    """The table as a frame and as a file."""
    table.to_csv(folder / "f.csv", index=False)
    return table, folder / "f.csv"


def following(data, option, **given):
    """Panels from taking an error's advice on this option, in Python and as the command would."""
    with pytest.raises(ValueError) as error:
        read(data, **given)
    value, flags = re.search(rf"{option}=(\[.*?\]|'.*?'|\S+) \((--.*?)\)", str(error.value)).groups()
    add_reading_options(parser := ArgumentParser())
    for options in (
        {option: ast.literal_eval(value)},
        reading_options(parser.parse_args(shlex.split(flags))),
    ):
        yield read(data, **given, **options)


@pytest.mark.parametrize(
    "columns",
    [
        {"Date": HOURS.date, "Hour": HOURS.hour},
        {"Date": HOURS.strftime("%Y%m%d").astype(int), "Time": 100 * HOURS.hour},
        {"<DATE>": HOURS.strftime("%Y%m%d").astype(int), "<TIME>": 10_000 * HOURS.hour},
        {"MESS_DATUM": HOURS.strftime("%Y%m%d%H").astype(int)},
        {"exported": "05/01/24 23:00", "when": HOURS},
        {"dteday": HOURS.strftime("%Y-%m-%d"), "hr": HOURS.hour},
        {"Date": (HOURS - pd.Timedelta("1h")).date, "Hour": (HOURS.hour - 1) % 24 + 1},
        {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H.%M.%S")},
        {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%I:%M %p")},
        {"Date": HOURS.normalize(), "Time": HOURS - HOURS.normalize()},
        {"Date": HOURS.date, "Time": HOURS.strftime("%H:00 - %H:59")},
        {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": 100 * HOURS.hour},
        {"YY": HOURS.year, "MM": HOURS.month, "DD": HOURS.day, "hh": HOURS.hour, "mm": 0},
        {"Year": HOURS.year, "DOY": HOURS.day_of_year, "Hour": HOURS.hour},
        {"when": HOURS.strftime("%m/%d/%Y %I:%M %p").str.lower()},
        {"when": HOURS.strftime("%d.%m.%Y %H:%M - ") + (HOURS + HOURS.freq).strftime("%d.%m.%Y %H:%M")},
        {"when": HOURS.strftime("%a, %d %b %Y %H:%M:%S GMT")},
        {"when": HOURS.strftime("%Y-%m-%d %H:%M:%S.000")},
        {"when": HOURS.strftime("%Y%m%dT%H%M%S")},
    ],
)
def test_ways_to_write_the_hour(abc, columns, tmp_path):
    for data in saved(pd.DataFrame(columns).join(abc), tmp_path):
        panel = read(data)
        assert panel.names == ("a", "b", "c")
        assert_array_equal(panel.table()[0], HOURS)


@pytest.mark.parametrize("shift", [0, 1])
def test_years_and_weeks_that_start_on_monday_or_sunday(abc, shift, steps):
    middles = WEEKS + pd.Timedelta(days=3 - shift)
    panel = read(abc.assign(YEAR=middles.year, WEEK=(middles.day_of_year - 1) // 7 + 1))
    assert (panel.names, panel.unit) == (("a", "b", "c"), "week") and steps(panel)[1:].all()


@pytest.mark.parametrize(("zone", "start"), [("Europe/Berlin", "2022-10-25"), ("US/Pacific", "2022-11-01")])
@pytest.mark.parametrize("freq", ["h", "15min"])
def test_an_hour_that_comes_twice(x, zone, start, freq, steps):
    stamps = pd.date_range(start, periods=900, freq=freq, tz=zone).tz_localize(None)
    frame = pd.DataFrame(np.tile(x, (3, 1)), stamps)
    for panel in (read(frame), read(frame[::-1]), read(frame, zone=zone)):
        assert set(steps(panel)[1:]) == {panel.dt}
        assert_array_equal(panel.table()[1], frame)
        assert_array_equal(panel.clock.stamps(panel.head(900).times), stamps)


def test_months_and_quarters_in_words(abc):
    months = pd.date_range("1990", periods=300, freq="MS")
    assert_array_equal(read(abc.assign(Year=months.year, Month=months.month_name())).table()[0], months)
    assert_array_equal(read(np.c_[months.year, months.month, abc], time=[0, 1]).table()[0], months)
    assert read(abc.assign(year=1950 + ROW // 4, quarter=[f"Q{k % 4 + 1}" for k in ROW])).unit == "quarter"


def test_times_of_day_that_pass_midnight(abc, steps):
    panel = read(abc.assign(time=pd.date_range("2022-01-01 22:00", periods=300, freq="min").time))
    assert_array_equal(panel.table()[1], abc)
    assert set(steps(panel)[1:]) == {1.0}


def test_seconds_since_midnight_are_not_days(abc):
    assert read(abc.assign(timestamp=34_200 + 5 * ROW)).dt == 5


@pytest.mark.parametrize("key", ["unique_id", "station"])
@pytest.mark.parametrize("by_time", [False, True])
def test_a_long_table(abc, key, by_time, tmp_path):
    long = abc.assign(ds=HOURS).melt("ds", var_name=key, value_name="y").drop(index=310)
    long["height"] = long[key].map({"a": 1.5, "b": 7.5, "c": 2.5})
    abc.iloc[10, 1] = np.nan
    for data in saved(long.sort_values("ds", kind="stable") if by_time else long, tmp_path):
        assert read(data).names == ("a", "b", "c")
        assert_array_equal(read(data).table()[1], abc)
        assert_array_equal(read(data, columns=["c"], inputs="a").head(300).values, abc[["c", "a"]])


def test_a_long_table_is_gathered_from_a_stream(abc, tmp_path, streaming):
    wide = pd.concat([abc] * 5, ignore_index=True)
    _, path = saved(wide.assign(t=np.arange(1500)).melt("t"), tmp_path)
    assert_array_equal(read(path, long="variable").table()[1], wide)


def test_a_long_table_of_subjects(abc):
    panel = read(abc.assign(subject=ROW // 100, t=ROW % 100).melt(["subject", "t"]))
    assert (panel.names, panel.path_names) == (("a", "b", "c"), ("0", "1", "2"))
    assert_array_equal(panel.table()[1], abc)


def test_a_label_that_may_name_paths_or_series_is_asked_about(abc, tmp_path):
    table = abc.assign(date=np.tile(HOURS[:100], 3), **{"the ticker": np.repeat(list("PQR"), 100)})
    for data in saved(table, tmp_path):
        for panel in following(data, "group"):
            assert (panel.names, panel.path_names) == (("a", "b", "c"), ("P", "Q", "R"))
        for panel in following(data, "long"):
            assert (panel.names[:4], panel.rows) == (("a P", "a Q", "a R", "b P"), 100)
        assert_array_equal(read(data, long=["the ticker", "b"]).table()[1].T.ravel(), abc["b"])
    for panel in following(abc[["a"]].assign(t=ROW % 100, subject=ROW // 100), "long"):
        assert panel.names == ("0", "1", "2")


@pytest.mark.parametrize(
    "columns",
    [
        {"subject": ROW // 60, "day": ROW % 60 // 6 + 1, "beep": ROW % 6 + 1},
        {"ID": ROW // 60 + 101, "dayno": ROW % 60 // 6, "beepno": ROW % 6},
        {"participant_id": ROW // 60, "date": WEEKS[ROW // 6], "n": ROW % 6},
    ],
)
def test_no_step_crosses_a_night(abc, columns, steps, tmp_path):
    for data in saved(pd.DataFrame(columns).join(abc).drop(index=2), tmp_path):
        who, *when = columns
        for panel in (read(data), read(data, group=who, time=when)):
            assert (panel.names, len(panel.path_names)) == (("a", "b", "c"), 5)
            assert steps(panel)[:6].tolist() == [0, 1, 2, 1, 1, 0] and (steps(panel) == 0).sum() == 50
        assert_array_equal(steps(read(data, group=[who, when[0]], time=when[1])), steps(panel))


def test_identifiers_and_counters_are_never_series(abc, tmp_path):
    table = abc.assign(record_id=np.random.default_rng(0).permutation(300), subject=ROW // 50)
    for data in saved(table, tmp_path):
        for panel in following(data, "group"):
            assert (panel.names, len(panel.path_names)) == (("a", "b", "c"), 6)
    for panel in following(abc.assign(pp=ROW // 50, k=ROW % 50), "group"):
        assert (panel.names, len(panel.path_names)) == (("a", "b", "c"), 6)
    assert read(abc.assign(id=ROW // 50, t=ROW % 50, age=ROW // 50 * 7 % 11 + 20.5)).names == ("a", "b", "c")
    assert len(read(table, group=False).path_names) == 1
    assert len(read(abc.assign(time=HOURS, subject=ROW // 50)).path_names) == 6
    assert len(read(abc.assign(subject=ROW // 50, trial=ROW % 50), group="subject").names) == 3


def test_the_identifiers_and_counters_of_a_diary_app(abc, tmp_path):
    rng = np.random.default_rng(0)
    table = abc.assign(connectionId=2340 + ROW // 100 * 17, sentBeepId=rng.integers(1, 900, 300).cumsum())
    table = table.assign(phase=ROW % 100 // 30, timeStamp=np.tile(rng.integers(60, 900, 100).cumsum(), 3))
    for data in saved(table, tmp_path):
        assert (read(data).names, read(data).path_names) == (("a", "b", "c"), ("2340", "2357", "2374"))


def test_a_time_that_starts_again_starts_a_path(abc):
    assert read(abc.assign(Time=ROW % 20 * 50)).path_starts.tolist() == list(range(0, 300, 20))


@pytest.mark.parametrize("seed", range(5))
def test_whole_numbers_are_series(seed):
    rng = np.random.default_rng(seed)
    slow = rng.normal(size=(300, 2)).cumsum(axis=0)
    table = {
        "date": HOURS,
        "d": rng.poisson(3, 300).cumsum(),
        "rare": rng.poisson(0.1, 300),
        "on": 1 * (slow[:, 0] > slow[:, 0].mean()),
    }
    table |= {"score": pd.qcut(slow[:, 1], 5, labels=False) + 1, "hr": rng.integers(60, 90, 300)}
    assert_array_equal(read(table).table()[1], pd.DataFrame(table).iloc[:, 1:])


@pytest.mark.parametrize(
    "labels", [["001", "003", "ctl"], ["1.1", "1.10", "01.1"], [str(2**63 + k) for k in (-1, 0, 1)]]
)
@pytest.mark.parametrize("name", ["subject", "who"])
def test_labels_are_text(abc, labels, name, tmp_path):
    for data in saved(abc.assign(t=ROW % 100, **{name: np.repeat(labels, 100)}), tmp_path):
        assert read(data, group=name if name == "who" else None).path_names == tuple(labels)


def test_a_leftover_index_never_reorders_rows(abc, tmp_path):
    for order in (ROW[::-1], np.random.default_rng(0).permutation(300)):
        abc.set_axis(order).to_csv(tmp_path / "f.csv")
        for data in (abc.set_axis(order), tmp_path / "f.csv"):
            assert_array_equal(read(data).table()[1], abc)


def test_odd_columns(abc):
    table = pd.DataFrame({"self": abc["a"].astype(str), "b": abc["b"].to_numpy().astype(">f8")})
    assert_array_equal(read(table.assign(tags=[[1, 2]] * 300)).table()[1], abc[["a", "b"]])
    with pytest.raises(ValueError, match=r"row 0, column 'tags': '\[1, 2\]' is not a finite number"):
        read(table.assign(tags=[[1, 2]] * 300), columns=["tags"])
    with pytest.raises(ValueError, match="transpose"):
        read(abc.set_axis(HOURS).T.reset_index(drop=True))


def test_advice_on_files_works(frame, tmp_path):
    path, text = tmp_path / "f.csv", frame.rename(columns={"a": "°C"}).to_csv()
    path.write_text(text, "cp1252")
    assert [panel.names[0] for panel in following(path, "encoding")] == ["°C"] * 2
    path.write_text(text, "utf-16")
    assert read(path, encoding="utf-16").names[0] == "°C"
    path.write_text(text + "2022-02-28,1,-none-,3\n", "utf-8")
    assert [panel.rows for panel in following(path, "missing")] == [301] * 2
    path.write_text(text + "Total,1,2,3\n", "utf-8")
    assert [panel.rows for panel in following(path, "skip")] == [300] * 2
    pd.concat([frame, frame[-1:]]).to_csv(path)
    assert [panel.rows for panel in following(path, "time")] == [301] * 2
    frame[:9].set_axis([f"0{day}/02/2024" for day in range(1, 10)]).to_csv(path)
    assert [panel.last_time for panel in following(path, "dayfirst")] == ["2024-02-09"] * 2
    assert [panel.dt for panel in following(np.c_[ROW / 4, frame], "time")] == [0.25] * 2


def test_fields_with_short_names_newest_first(abc):
    table = abc.assign(YY=HOURS.year, MM=HOURS.month, DD=HOURS.day, hh=HOURS.hour)
    assert_array_equal(read(table[::-1].reset_index(drop=True)).table()[0], HOURS)


def test_months_and_quarters_packed_into_one_cell(abc):
    months, quarters = (pd.date_range("1900", periods=300, freq=freq) for freq in ("MS", "QS"))
    days = pd.date_range("1999-09-01", periods=300)
    for column, dates in (
        ({"Date": months.year + months.month / 100}, months),
        ({"Date": months.strftime("%Y:%m")}, months),
        ({"Date": months.month + months.year / 10_000}, months),
        ({"Date": days.strftime("%y%m%d").astype(int)}, days),
        ({"yyyymm": 100 * months.year + months.month}, months),
        ({"yyyyq": 10 * quarters.year + quarters.quarter}, quarters),
    ):
        assert_array_equal(read(abc.assign(**column)).table()[0], dates)


def test_a_blank_row_for_the_hour_that_summer_time_skips(steps):
    local = pd.date_range("2023-03-20", periods=5600, freq="h", tz="Europe/Berlin").tz_localize(None)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5600, 2)), local)
    skipped = pd.DataFrame(np.nan, pd.DatetimeIndex(["2023-03-26 02:00"]), [0, 1])
    panel = read(pd.concat([table[:146], skipped, table[146:]]))
    assert_array_equal(panel.table()[1], table)
    assert set(steps(panel)[1:]) == {1.0}


@pytest.mark.parametrize("form", ["{0}", "{0} [YR{0}]", "{0}-12-31"])
@pytest.mark.parametrize("dtype", [float, int])
def test_time_that_runs_along_the_rows(x, form, dtype, tmp_path):
    values = np.abs(100 * x[:60]).astype(dtype) + dtype(0.5)
    labels = pd.DataFrame(
        {"Indicator": "GDP", "Country": ["Chad", "Korea, Rep.", "Peru"], "Code": list("CKP")}
    )
    table = labels.join(pd.DataFrame(values.T, columns=[form.format(year) for year in range(1960, 2020)]))
    for data in saved(table, tmp_path):
        assert read(data).names == ("Chad", "Korea, Rep.", "Peru") and read(data).last_time[:4] == "2019"
        assert_array_equal(read(data, columns=["Peru", "Chad"]).table()[1], values[:, [2, 0]])


def test_a_column_for_each_month_is_not_twelve_series(x):
    months = pd.date_range("2000", periods=12, freq="MS").strftime("%b").tolist()
    table = pd.DataFrame(x.reshape(75, 12), columns=months).assign(Year=1940 + ROW[:75])
    with pytest.raises(ValueError, match="a column for each month"):
        read(table)
    assert read(table, columns=months).names == tuple(months)


def test_runs_of_a_label_are_not_mixed_unasked(abc, tmp_path):
    table = abc.assign(Name=np.repeat(list("PQR"), 100))
    overlapping = table.assign(sent=np.tile(HOURS[:100], 3) + pd.to_timedelta(ROW, "s"))
    for data in (table, *saved(overlapping, tmp_path)):
        for panel in following(data, "group"):
            assert panel.path_names == ("P", "Q", "R")
        assert len(read(data, group=False).path_names) == 1
    assert len(read(table.assign(sent=HOURS[::-1])).path_names) == 1


def test_a_column_that_tells_rows_apart_may_be_part_of_the_time(abc):
    for panel in following(abc.assign(Jahr=1990 + ROW // 12, Monat=ROW % 12 + 1), "time"):
        assert (panel.names, panel.unit) == (("a", "b", "c"), "month")
