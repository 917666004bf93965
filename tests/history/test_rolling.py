import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cvxou
from cvxou.estimation.moments import Pass
from cvxou.history import windows


@pytest.fixture(scope="module")
def data():
    """Rain drives the river in the first half only."""
    first = cvxou.simulate([[1.0, 0, 0], [-1.5, 1, 0], [0, 0, 1]], 1499, 0.2, seed=0).path
    second = cvxou.simulate(np.eye(3), 1500, 0.2, start=first[-1], seed=1).path[1:]
    return pd.DataFrame(
        np.r_[first, second], pd.bdate_range("2010-01-01", periods=3000), ["rain", "_river", "$"]
    )


@pytest.fixture(scope="module")
def table(data):
    return cvxou.rolling(data, 800, 70)


def test_an_edge_fades(data, table):
    edge = table.query("source == 'rain' and target == '_river'").set_index("time")["weight"]
    assert list(edge.index) == list(data.index[799::70])
    assert edge[: data.index[1499]].to_numpy() == pytest.approx(-0.3, abs=0.07)
    assert edge[data.index[2299] :].to_numpy() == pytest.approx(0, abs=0.03)
    axis = cvxou.plots.rolling(table, most=1, ax=Figure())
    axis.figure.draw_without_rendering()
    assert [text.get_text() for text in axis.get_legend().get_texts()] == [" rain → _river"]


@pytest.mark.parametrize("options", [{}, {"penalty": "none", "lags": 2}, {"penalty": "slope", "lam": 1.0}])
def test_each_window_is_nearly_a_fit_to_its_rows(data, options):
    table = cvxou.rolling(data[1000:2100], 800, 70, terms=(), **options)
    for k, (_, rows) in enumerate(table.groupby("time")):
        fit = cvxou.fit(data[1000 + 70 * k :][:800], terms=(), **options)
        wanted = fit.drift_table().stack().loc[list(zip(rows["target"], rows["source"], strict=True))]
        assert rows["weight"].to_numpy() == pytest.approx(wanted.to_numpy(), abs=0.01)


def test_no_window_sees_a_later_row(data, table):
    wild = cvxou.rolling(pd.concat([data[:1900], 50 * data[1900:]]), 800, 70)
    early = [rows[(rows["time"] < data.index[1900]) & (rows["weight"] != 0)] for rows in (table, wild)]
    assert np.array_equal(early[0]["weight"], early[1]["weight"])


def test_a_change_of_volatility_starts_a_new_fit(data):
    rough = pd.concat([data[1600:2500], cvxou.fit(data[1600:2500]).simulate(100, seed=0)[1:] * 4])
    table = cvxou.rolling(rough, 800, 100)
    last = table[table["time"] == rough.index[-1]].query("source == target")
    assert last["weight"].to_numpy() == pytest.approx(cvxou.fit(rough[200:]).drift.diagonal(), rel=1e-6)


def test_windows_share_their_sums(data, monkeypatch):
    searches, filtered, search, walk = [], [], windows.fitted, Pass.__call__
    monkeypatch.setattr(windows, "fitted", lambda loop: searches.append(1) or search(loop))
    monkeypatch.setattr(Pass, "__call__", lambda self, c: filtered.append(len(c.steps)) or walk(self, c))
    cvxou.rolling(data[:1400], 1000, 10)
    assert len(searches) == 1
    assert sum(filtered) < 41 * 1000 / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: cvxou.rolling(data, 3001), "at most the 3,000 rows"),
        (lambda data: cvxou.rolling(data, 0.5), "window must"),
        (lambda data: cvxou.rolling(data, 100, 0), "step must"),
        (lambda data: cvxou.rolling(data, 100, penalty="ridge"), "penalty must"),
        (lambda data: cvxou.rolling([data, data], 100), "one path"),
        (lambda data: cvxou.plots.rolling(data), "result of cvxou.rolling"),
    ],
)
def test_bad_input_is_named(data, call, message):
    with pytest.raises(ValueError, match=message):
        call(data)
