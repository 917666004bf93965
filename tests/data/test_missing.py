"""Missing, constant and infinite values, and the choice of series."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cvxou
from cvxou.data import read
from cvxou.data.panel import LEAD


def test_missing_rows_stay_in_place_and_are_counted(x):
    x[[0, 150, 299]] = np.nan
    panel = read(x)
    assert_array_equal(panel.table()[1], x)
    assert_array_equal([panel.first, panel.last], x[[1, 298]])
    assert (panel.last_time, panel.notes[-1]) == ("298", "9 cells (1%) are missing.")


def test_scattered_cells_cost_no_series_and_no_rows():
    rng = np.random.default_rng(0)
    x = np.where(rng.random((2000, 100)) < 0.01, np.nan, rng.normal(size=(2000, 100)))
    assert_array_equal(read(pd.DataFrame(x)).table()[1], x)


def test_a_series_that_starts_a_little_late_costs_rows(frame):
    frame.iloc[:40, 0] = frame.iloc[-30:, 1] = np.nan
    panel = read(frame)
    assert_array_equal(panel.table()[1], frame[40:-30])
    assert panel.labels([0, 229]) == ["2021-03-01", panel.last_time]
    assert "the first 40 rows and the last 30 rows" in panel.notes[-1]
    assert read(frame.to_numpy()).labels([0]) == ["40"]


def test_a_series_that_starts_very_late_is_left_out_unless_asked_for(frame):
    frame.iloc[:150, 0] = np.nan
    panel = read(frame)
    assert (panel.names, panel.rows) == (("b", "c"), 300)
    assert "Left out (absent from too many rows): a." in panel.notes
    for whole in (read(frame, columns=["a", "b", "c"]), read(frame.to_numpy())):
        assert (len(whole.names), whole.rows) == (3, 150)


@pytest.mark.parametrize("absent", [slice(None), slice(10, None), np.arange(300) % 10 > 1])
def test_a_hopeless_column_is_left_out_even_of_an_array(x, absent):
    x[absent, 1] = np.nan
    panel = read(x)
    assert (panel.names, panel.rows) == (("x0", "x2"), 300) and panel.notes[-1].endswith(": x1.")


def test_a_path_that_lacks_a_series_is_left_out(x):
    paths = x.reshape(10, 30, 3)
    paths[0, :, 1] = np.nan
    panel = read(paths)
    assert panel.path_names == tuple("123456789") and panel.labels([0, 31]) == ["1: 0", "2: 1"]


spans = st.tuples(st.integers(0, 6), st.integers(1, 10)).map(lambda s: (100 * s[0], 100 * (s[0] + s[1])))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(spans, min_size=2, max_size=6))
def test_the_choice_keeps_nearly_the_most_data(spans):
    x = np.random.default_rng(0).normal(size=(1000, len(spans)))
    for column, (start, stop) in zip(x.T, spans, strict=True):
        column[:start] = column[stop:] = np.nan
    subsets = (list(c) for size in range(len(spans)) for c in combinations(range(len(spans)), size + 1))
    most = max(len(columns) * np.isfinite(x[:, columns]).all(axis=1).sum() for columns in subsets)
    panel = read(pd.DataFrame(x))
    assert (panel.rows + LEAD) * len(panel.names) >= 0.9 * most


def test_constant_columns_are_named(frame):
    frame["b"] = 1.0
    frame.iloc[5, 1] = np.nan
    assert "Left out (constant): b." in read(frame).notes
    with pytest.raises(ValueError, match=r"column x1 \(constant\)"):
        read(frame.to_numpy())
    with pytest.raises(ValueError, match=r"column b \(constant\)"):
        read(frame, columns=["a", "b"])
    frame.iloc[[100, 200], 1] = 2.0
    assert read(frame).names == ("a", "b", "c")


def test_a_column_that_varies_only_in_rows_left_out_is_constant(frame):
    frame.iloc[:25, 0], frame.iloc[20:, 1] = np.nan, 1.0
    assert read(frame).names == ("a", "c")


def test_series_that_never_meet_are_refused_if_asked_for(frame):
    frame.iloc[:200, 0] = frame.iloc[100:, 1] = np.nan
    with pytest.raises(ValueError, match="0 steps can be fitted with all the series"):
        read(frame, columns=["a", "b"])


def test_infinity_and_text_are_placed(x):
    x[117, 2] = -np.inf
    for data, place in ((x, "row 117, column 2"), (x.reshape(3, 100, 3), "path 1, row 17, column 2")):
        with pytest.raises(ValueError, match=place):
            read(data)
    frame = pd.DataFrame(x, columns=list("abc"))
    with pytest.raises(ValueError, match="row 117, column 'c': '-inf'"):
        read(frame)
    with pytest.raises(ValueError, match="row 117, column 'c': 'oops'"):
        read(frame.replace(-np.inf, "oops"))


@pytest.mark.parametrize("share", [0.4, 0.8])
def test_cells_missing_at_random_cost_nothing(share):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((500, 30)) < share, np.nan, rng.normal(size=(500, 30)))
    for data in (x, pd.DataFrame(x)):
        assert_array_equal(read(data).table()[1], x)


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("code", [-200, 9999, -99.9])
def test_a_repeated_value_far_from_the_rest_is_a_code_in_every_column(frame, code, dtype):
    blank = frame.astype(dtype)
    blank.iloc[[3, 50], 0] = blank.iloc[70, 1] = np.nan
    coded = blank.fillna(code)
    for data in (coded, coded.to_numpy()):
        assert_array_equal(read(data).table()[1], blank)
        assert f"Took {code} for missing" in read(data).notes[1]
        assert_array_equal(read(data, missing=[]).table()[1], coded)
    assert_array_equal(read(coded.to_numpy(), missing=[code]).table()[1], blank)


def test_a_code_spares_counts_that_lie_on_both_sides_of_it(x):
    x[:, 1] = np.arange(300) * 33 % 360  # wind direction, which is 99 now and then
    x[[5, 8], 0] = 99
    assert np.argwhere(np.isnan(read(x, columns=[0, 1]).table()[1])).tolist() == [[5, 0], [8, 0]]


def test_zeros_and_single_outliers_are_not_codes(x):
    x[:, 0] = np.maximum(x[:, 0] - np.median(x[:, 0]), 0)  # rain
    x[:150, 1], x[7, 2] = 0, 5000
    assert_array_equal(read(x).table()[1], x)
    x[:, 1] = 1000 + x[:, 0]  # air pressure, which is never 0
    x[[4, 9], 1] = 0
    assert np.argwhere(np.isnan(read(x).table()[1])).tolist() == [[4, 1], [9, 1]]


@pytest.mark.parametrize("codes", [[-9], [-1], [-999, -888], [-99, -77, -66], [98, 99]])
def test_the_codes_of_a_questionnaire(codes):
    rng = np.random.default_rng(0)
    scores, absent = rng.integers(1, 8, (300, 3)), rng.random((300, 3)) < 0.1
    coded = np.where(absent, rng.choice(codes, (300, 3)), scores)
    assert_array_equal(read(coded).table()[1], np.where(absent, np.nan, scores))


def test_a_negative_number_is_a_code_only_where_it_stands_out(x):
    rng = np.random.default_rng(0)
    x[:, 0] = 25 * rng.integers(-1, 4, 300)  # moves of a policy rate
    x[:, 1] = np.abs(x[:, 1])
    x[[4, 9], 1] = x[20, 2] = -1
    assert np.argwhere(np.isnan(read(x).table()[1])).tolist() == [[4, 1], [9, 1]]


def test_a_long_row_of_nines_need_not_be_repeated(x):
    x[5, 0] = -999
    assert np.argwhere(np.isnan(read(x).table()[1])).tolist() == [[5, 0]]


def test_a_code_spares_round_values_that_reach_it(x):
    pressure = (1000 + x[:, 2] - x[:, 2].mean()).round(1)
    table = np.c_[x[:, 0], pressure, np.maximum(pressure, 999)]
    table[[5, 8], :2] = 999
    assert np.argwhere(np.isnan(read(table).table()[1])).tolist() == [[5, 0], [8, 0]]


def test_a_fit_keeps_its_codes_for_new_data(tmp_path):
    x = cvxou.simulate(cvxou.random_drift(3, seed=0), 420, 0.1, seed=0).path
    x[[5, 50, 410], 1] = np.nan
    blank = pd.DataFrame(x, columns=list("abc")).assign(constant=1.0).iloc[:, ::-1]
    coded = blank.fillna(-200)
    cvxou.fit(coded[:400]).save(tmp_path / "fit.json")
    fit = cvxou.load(tmp_path / "fit.json")
    assert_array_equal(fit.predict(coded[400:]), fit.predict(blank[400:]))
    assert fit.score(coded[400:]) == fit.score(blank[400:]) != fit.score(coded[400:], missing=[])
