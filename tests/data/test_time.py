"""Order, steps and units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cvxou.data import read

ONE_A_ROW = np.r_[0.0, np.ones(299)]


@pytest.mark.parametrize(
    ("index", "unit"),
    [
        (pd.bdate_range("2021-01-04", periods=310).delete(range(20, 300, 28)), "trading day"),
        (pd.bdate_range("2021-01-03", periods=300, freq="C", weekmask="Sun Mon Tue Wed Thu"), "trading day"),
        (pd.bdate_range("2021-01-04", periods=300, tz="Europe/London"), "trading day"),
        (pd.date_range("2021-01-04", periods=300, tz="America/New_York"), "day"),
        (pd.date_range("2021-01-04", periods=300, freq="W-FRI"), "week"),
        (pd.date_range("1990-01-01", periods=300, freq="ME"), "month"),
        (pd.date_range("1990-01-01", periods=300, freq="BME"), "month"),
        (pd.period_range("1947Q1", periods=300, freq="Q"), "quarter"),
        (pd.date_range("1700-01-01", periods=300, freq="YS"), "year"),
        (pd.date_range("2021-03-10", periods=300, freq="h", tz="America/New_York"), "hour"),
        (pd.date_range("2021-11-01", periods=300, freq="h", tz="America/New_York"), "hour"),
        (pd.timedelta_range(0, periods=300, freq="s"), "second"),
        (pd.Index(np.arange(1700, 2000), name="year"), "step"),
    ],
)
def test_grids_count_one_step_a_row_in_either_order(x, index, unit, steps):
    frame = pd.DataFrame(x, index)
    for data in (frame, frame[::-1], frame.sample(frac=1, random_state=0)):
        panel = read(data)
        assert (panel.unit, panel.dt) == (unit, 1.0)
        assert any("put in time order" in note for note in panel.notes) == (data is not frame)
        assert_array_equal(panel.table()[1], x)
        assert_array_equal(steps(panel), ONE_A_ROW)
    assert_array_equal(steps(read(frame, dt=0.25)), ONE_A_ROW / 4)


@pytest.mark.parametrize(
    ("freq", "form"),
    [
        *(("B", form) for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d", "%m/%d/%y")),
        *(("B", form) for form in ("%d/%m/%y", "%y-%m-%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y")),
        *(("MS", form) for form in ("%m/%d/%Y", "%d/%m/%Y", "%Y-%m", "%Y%m", "%YM%m", "%b %Y", "%b-%y")),
        *(("MS", form) for form in ("%m/%Y", "%B %Y", "%Y-%b")),
        *(
            ("h", form)
            for form in ("%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%Y%m%d%H%M")
        ),
        *(("h", form) for form in ("%Y-%m-%d %I %p", "%d/%m/%Y at %H:%M", "%H:%M %d/%m/%Y", "%Y%m%dT%H")),
        ("h", "%a %b %d %H:%M:%S UTC %Y"),
        ("W-MON", "%G-W%V"),
    ],
)
def test_date_spellings(x, freq, form):
    dates = pd.date_range("1999-05-03", periods=300, freq=freq)
    panel = read(pd.DataFrame({"when": dates.strftime(form), "a": x[:, 0]}), time="when")
    assert_array_equal(panel.table()[0], dates)


def test_dates_spelled_in_numbers_or_several_columns(x):
    days, data = pd.date_range("1961-01-01", periods=300), {"a": x[:, 0]}
    hours, quarters = (
        pd.date_range("2020-01-14", periods=300, freq="h"),
        pd.date_range("1947", periods=300, freq="QS"),
    )
    for columns, dates in (
        ({"Date": days.strftime("%Y%m%d").astype(int)}, days),
        ({"Date": (days - pd.Timestamp("1899-12-30")).days}, days),
        ({"Year": days.year % 100, "Month": days.month, "Day": days.day}, days),
        ({"year": quarters.year * 1.0, "quarter": quarters.quarter * 1.0}, quarters),
        ({"period": quarters.to_period("Q").astype(str)}, quarters),
        ({"Date": hours.strftime("%d/%m/%Y"), "Time": hours.strftime("%H:%M")}, hours),
        ({"Date": hours.normalize(), "Time": hours.time}, hours),
        ({"Date": hours.strftime("%d/%m/%Y %H:%M").str.removesuffix(" 00:00")}, hours),
    ):
        panel = read(pd.DataFrame(columns | data))
        assert panel.names == ("a",)
        assert_array_equal(panel.table()[0], dates)
    named = pd.DataFrame({"y": days.year, "m": days.month, "d": days.day} | data)
    assert_array_equal(read(named, time=["y", "m", "d"]).table()[0], days)


def test_text_with_changing_offsets(x, steps):
    for freq, unit in (("B", "trading day"), ("h", "hour")):
        stamps = pd.date_range("2021-03-22", periods=300, freq=freq, tz="Europe/Berlin").astype(str)
        panel = read(pd.DataFrame(x, stamps))
        assert panel.unit == unit
        assert_array_equal(steps(panel), ONE_A_ROW)
        assert panel.labels([0]) == ["2021-03-22" if freq == "B" else "2021-03-21 23:00"]


def test_days_are_not_told_from_months_by_guesswork(x):
    frame = pd.DataFrame(x[:9], [f"0{day}/02/2024" for day in range(1, 10)])
    with pytest.raises(ValueError, match="09/02/2024.*dayfirst=True"):
        read(frame)
    assert read(frame, dayfirst=True).last_time == "2024-02-09"
    assert read(frame, dayfirst=False).last_time == "2024-09-02"


def test_uneven_times_are_used_as_given(x, steps):
    gaps = np.random.default_rng(0).exponential(size=300)
    stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(gaps.cumsum() * 5, unit="min")
    for panel, scale in (
        (read(x, time=gaps.cumsum()), 1),
        (read(pd.DataFrame(x).assign(t=gaps.cumsum())), 1),
        (read(pd.DataFrame(x, gaps.cumsum())), 1),
        (read(np.c_[gaps.cumsum(), x], time=0), 1),
        (read(x, time=stamps), 5),
    ):
        assert len(panel.names) == 3 and panel.dt == pytest.approx(scale * np.median(gaps[1:]))
        assert_allclose(steps(panel), scale * gaps * ONE_A_ROW, rtol=1e-6)
    with pytest.raises(ValueError, match="irregular"):
        read(x, time=gaps.cumsum(), dt=1)


@pytest.mark.parametrize(("origin", "dtype"), [(0, float), (1.7e9, float), (100, np.float32)])
def test_rounding_in_times_is_snapped_away(x, origin, dtype, steps):
    panel = read(x, time=(origin + 0.01 * np.arange(300)).astype(dtype))
    assert panel.dt == pytest.approx(0.01, rel=1e-5)
    assert set(steps(panel)[1:]) == {panel.dt}


def test_nanosecond_counts_keep_their_precision(x):
    assert read(x, time=1_700_000_000_000_000_000 + 7 * np.arange(300)).dt == 7


def test_rows_dropped_from_a_numbered_frame_make_longer_steps(x, steps):
    assert steps(read(pd.DataFrame(x).drop(index=[2]), dt=0.1))[:4].tolist() == [0, 0.1, 0.2, 0.1]


def test_a_hole_breaks_the_path(x, frame, steps):
    months = pd.DataFrame(x, pd.date_range("1990", periods=300, freq="MS"))
    for data in (
        frame.drop(frame.index[50:70]),
        months.drop(months.index[50]),
        pd.DataFrame(x).drop(range(50, 99)),
    ):
        panel = read(data)
        assert np.flatnonzero(steps(panel) != 1).tolist() == [0, 50] and steps(panel)[50] == 0
        assert f"1 hole in time, ending at {panel.labels([50])[0]}" in panel.notes[-1]


def test_a_dated_row_with_no_values_is_a_holiday_only_among_trading_days(x, frame, steps):
    frame.iloc[10] = np.nan
    for data in (frame, frame.asfreq("D")):
        panel = read(data)
        assert panel.unit == "trading day" and "as holidays" in " ".join(panel.notes)
        assert_array_equal(steps(panel), ONE_A_ROW[:-1])
    assert_array_equal(steps(read(frame.set_axis(pd.date_range("1990", periods=300, freq="MS")))), ONE_A_ROW)


def test_time_can_be_turned_off(frame):
    panel = read(frame[::-1].reset_index(), time=False)
    assert panel.names == ("a", "b", "c") and panel.unit == "step"
    assert_array_equal(panel.table()[1], frame[::-1])


@pytest.mark.parametrize("name", ["T", "t", "hours", "index", "time deposits"])
def test_a_series_with_a_name_like_a_time_stays_a_series(x, name):
    assert read(pd.DataFrame(x, columns=[name, "b", "c"])).names == (name, "b", "c")


def test_clocks_are_found_by_name_or_by_their_even_steps(x):
    uneven = np.random.default_rng(0).exponential(size=300).cumsum()
    for clock in ({"TimeSec": uneven}, {"zeit": (np.arange(300) / 252).round(5)}):
        panel = read(pd.DataFrame(x).assign(**clock))
        assert_array_equal(panel.table()[0], *clock.values())
        assert len(panel.names) == 3


def test_bad_times_are_named(x, frame):
    with pytest.raises(ValueError, match="2021-01-06 is repeated"):
        read(pd.concat([frame, frame.iloc[[2]]]))
    with pytest.raises(ValueError, match="row 7, column 'Date'.*no time"):
        read(frame.set_axis(frame.index.where(np.arange(300) != 7)))
    with pytest.raises(ValueError, match="row 7.*not a time"):
        read(x, time=np.where(np.arange(300) == 7, np.nan, np.arange(300)))
    with pytest.raises(ValueError, match="'soon' is not a date"):
        read(pd.DataFrame(x).assign(date="soon"))
