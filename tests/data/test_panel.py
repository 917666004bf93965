"""The time axis, windows, inputs and new data."""

import json
from dataclasses import asdict, astuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from cvxou.data import Clock, read
from cvxou.data.panel import chunk_rows

ROW = np.arange(300)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("freq", ["h", "D", "B", "W-FRI", "MS", "ME", "BME", "BMS", "QE", "YS"])
def test_stamps_and_times_are_inverses_beyond_the_data(x, freq, zone):
    stamps = pd.date_range("1961-03-01", periods=290, freq=freq, tz=zone)
    panel = read(pd.DataFrame(x[:60], stamps[:60]))
    clock = Clock(**json.loads(json.dumps(asdict(panel.clock), allow_nan=False)))
    assert clock == panel.clock and clock.dated and clock.timed and panel.span == (0, 59)
    assert_array_equal(clock.times(stamps), ROW[:290])
    assert clock.stamps(ROW[:290]).equals(stamps.as_unit("us"))


def test_times_keep_the_phase(x, frame):
    assert_array_equal(read(x.reshape(3, 100, 3), dt=0.5).head(300).times, ROW % 100 / 2)
    assert_array_equal(read(x, time=10 + 2 * ROW, dt=1).head(300).times, 5 + ROW)
    assert_array_equal(read(frame.drop(frame.index[50:70])).head(300).times, np.delete(ROW, slice(50, 70)))
    assert read(frame).clock.periods == pytest.approx({"week": 5, "year": 260.8875})
    hourly = read(x, time=pd.date_range("2024", periods=300, freq="h")).clock
    assert hourly.periods == pytest.approx({"day": 24, "week": 168, "year": 8765.82})
    assert read(x).clock.periods == {}


@pytest.mark.parametrize(
    ("fitted", "new", "step"),
    [("h", "3min", 0.05), ("D", "6h", 0.25), ("B", "h", 1 / 24), ("D", "7D", 7), ("MS", "MS", 1)],
)
def test_new_data_go_on_the_clock_of_a_fit(x, fitted, new, step):
    clock = read(pd.DataFrame(x, pd.date_range("2024-01-01", periods=300, freq=fitted))).clock
    frame = pd.DataFrame(x[:20], pd.date_range("2024-04-01", periods=20, freq=new)).assign(c=1.0, d=np.nan)
    for rows in (1, 2, 20):
        chunk = read(frame[:rows], clock=clock, columns=["c", "d", "0"]).head(rows)
        assert_array_equal(chunk.values, frame[["c", "d", 0]][:rows])
        assert_allclose(chunk.steps[1:], step)
        assert_allclose(chunk.times, clock.times("2024-04-01") + step * ROW[:rows])


def test_new_data_with_other_times_or_none(x, frame):
    clock = read(frame, dt=0.5).clock
    for data in (x[:5], frame[:5].set_axis([3, 4, 6, 7, 9])):
        panel = read(data, clock=clock, columns=list("abc"))
        assert panel.names == ("a", "b", "c") and panel.head(5).steps.tolist() == [0, 0.5, 0.5, 0.5, 0.5]
    with pytest.raises(ValueError, match="are stamps, but those of these data are numbers"):
        read(x, time=ROW, clock=clock)
    table = pd.DataFrame({"zeit": ROW**1.5, "a": x[:, 0]})
    assert read(table[4:5], clock=read(table, time="zeit").clock).span == (8, 8)


WIDE = np.random.default_rng(0).normal(size=(3, 900, 400))


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 2699), st.integers(1, 2700), st.integers(0, 512), st.booleans())
def test_a_window_is_those_rows_with_any_lead(start, rows, lead, kept):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cvxou.data.panel.KEPT_CELLS", 2**30 * kept)
        panel = read(WIDE, dt=0.5)
        whole, window = panel.head(2700), panel.window(start, start + rows)
        chunks = window.reduce(lambda chunk: [chunk], "", lead)
    assert [(c.start, c.lead) for c in chunks] == [
        (k, min(k, lead)) for k in range(0, window.rows, chunk_rows(400))
    ]
    steps = np.where(np.arange(2700) == start, 0, whole.steps)
    for chunk in chunks:
        span = start + chunk.start - chunk.lead + np.arange(len(chunk.values))
        expected = whole.values[span], steps[span], whole.paths[span] - start // 900
        assert_equal((*astuple(chunk)[:3], chunk.times), (*expected, whole.times[span]))
    assert_array_equal([window.first, window.last], whole.values[[start, start + window.rows - 1]])


def test_the_ends_of_a_panel(frame):
    panel = read(frame)
    assert read(panel) is panel and panel.window(5, 10).last_time == "2021-01-15"
    assert_equal(astuple(panel.tail(2)), (frame.to_numpy()[-2:], [0, 1], [0, 0], 298, 0, [298, 299]))
    assert len(panel.tail(999).values) == len(panel.head(999).values) == 300


def test_inputs_are_the_last_columns(x, frame):
    for panel, name in (
        (read(frame, inputs="b"), "b"),
        (read(frame, columns=["a", "c"], inputs=[2]), "b"),
        (read(x, inputs=[1]), "x1"),
        (read(x[:, [0, 2]], inputs=x[:, 1].tolist()), "u0"),
        (read(frame[["a", "c"]][::-1], inputs=frame[["b"]][::-1]), "b"),
        (read(x[:, [0, 2]].reshape(3, 100, 2), inputs=x[:, [1]].reshape(3, 100, 1)), "u0"),
    ):
        assert (len(panel.names), panel.input_names) == (2, (name,))
        assert_array_equal(panel.head(300).values, x[:, [0, 2, 1]])
        assert_array_equal([*panel.table()[1], panel.last], x[[*ROW, -1]][:, [0, 2]])
    with pytest.raises(ValueError, match="has 299 for 300 rows"):
        read(x, inputs=x[1:])
