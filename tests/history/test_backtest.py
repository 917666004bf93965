import inspect

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from statsmodels.tsa.ar_model import AutoReg

import cvxou
from cvxou.history.backtesting import Autoregressions

matplotlib.use("agg")


@pytest.fixture(scope="module")
def data():
    path = cvxou.simulate([[1.0, 0], [-3, 1]], 1199, 0.3, seed=0).path
    return pd.DataFrame(path, pd.date_range("2020-01-01", periods=1200), ["rain", "$river"])


def test_an_edge_beats_both_peers_and_the_bands_cover(data):
    table = cvxou.backtest(data, 2, refits=2, origins=300)
    assert table[["series", "horizon", "forecasts"]].to_numpy().tolist() == [
        [name, horizon, 300] for name in data for horizon in (1, 2)
    ]
    assert (table["vs_random_walk"] < 1).all()
    assert table["vs_autoregression"].to_numpy()[:2] == pytest.approx(1, abs=0.03)
    assert table["vs_autoregression"][2] < 0.9
    assert table["coverage"].to_numpy() == pytest.approx(0.9, abs=0.05)
    for shown in (table, table[table["horizon"] == 1]):
        axes = cvxou.plots.backtest(shown, ax=Figure())
        axes[0].figure.draw_without_rendering()
        assert "90%" in axes[2].get_title()


def test_no_forecast_sees_its_outcome(data):
    """With one origin, the error is that of a fit to the earlier rows, whatever comes later."""
    wanted = (cvxou.fit(data[:600]).forecast(3).mean - data[600:603]).abs().to_numpy().T.ravel()
    wild = pd.concat([data[:603], 50 * data[603:]])
    for rows in (data, wild):
        assert cvxou.backtest(rows, 3, train=600, origins=1)["rmse"].to_numpy() == pytest.approx(wanted)


def test_the_peer_is_a_least_squares_autoregression(data):
    rows = data.to_numpy()[:, 1:]
    peer = Autoregressions.of(rows)
    order = int(np.count_nonzero(peer.coef)) - 1
    wanted = AutoReg(rows[:, 0], order, hold_back=len(peer.coef) - 1).fit().forecast(4)
    assert order > 1
    assert peer.forecast(rows, 4)[:, 0] == pytest.approx(wanted)


def test_missing_outcomes_and_long_gaps_do_not_count(data):
    holed = data[:100].copy()
    holed.iloc[90, 0] = np.nan
    table = cvxou.backtest(holed.drop(holed.index[95]), train=80, refits=1)
    assert list(table["forecasts"]) == [17, 18]


def test_it_takes_the_options_of_fit_by_name(data):
    assert {"penalty", "columns"} <= set(inspect.signature(cvxou.backtest).parameters)
    assert list(cvxou.backtest(data, origins=2, refits=1, columns=["rain"], penalty="none")["series"]) == [
        "rain"
    ]
    with pytest.raises(TypeError, match="backtest.*'window'"):
        cvxou.backtest(data, window=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 2000}, "leave 2,000"),
        ({"train": 5}, "at least 20"),
        ({"train": 2.5}, "train must"),
        ({"level": 9}, "level"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        cvxou.backtest(data, **options)
