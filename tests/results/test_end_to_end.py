"""Results of the real estimator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm
from statsmodels.tsa.api import VAR

import cvxou
from cvxou.simulation import CompoundPoisson

DRIFT = np.array([[1.0, 0, 0], [-0.8, 2.0, 0], [0, 0.5, 1.5]])
UPWARD = CompoundPoisson(1, law=lambda rng, shape: rng.exponential(size=shape))


@pytest.mark.parametrize("jumps", [None, UPWARD])
@pytest.mark.parametrize("level", [0.5, 0.9, 0.98])
def test_bands_cover_new_data_on_both_sides(jumps, level):
    path, _ = cvxou.simulate(DRIFT, 120_000, 0.1, jumps=jumps, mean=[5, 0, -5], seed=0)
    fit, new = cvxou.fit(path[:20_000], dt=0.1), path[20_000:]
    bands = fit.forecast(10, level=level, draws=10_000)
    # Three standard errors of a quantile of the fit's sample of errors, averaged over three series.
    tail = (1 - level) / 2
    allowed = 3 * np.sqrt(tail * (1 - tail) / (3 * len(fit.model.shocks)))
    expected = new
    for ahead in range(1, 11):
        expected = fit.predict(expected)
        errors = new[ahead:] - expected[:-ahead]  # their law does not depend on the start
        mean, low, high = (table.loc[ahead].to_numpy() for table in bands)
        for missed in (errors < low - mean, errors > high - mean):
            assert missed.mean() == pytest.approx(tail, abs=allowed)


@pytest.mark.parametrize(
    "columns", [[" a ", "b", "c"], [2, 0, 1], pd.MultiIndex.from_product([["a"], list("xyz")])]
)
def test_predict_takes_back_the_frame_that_was_fitted(columns):
    frame = pd.DataFrame(cvxou.simulate(DRIFT, 300, 0.1, seed=0).path, columns=columns)
    fit = cvxou.fit(frame)
    assert np.array_equal(fit.predict(frame.iloc[:, ::-1]), fit.predict(frame.to_numpy()))


def test_one_series_may_be_a_vector():
    x = cvxou.simulate([[1.0]], 300, 0.1, seed=0).path
    fit = cvxou.fit(x[:, 0])
    assert np.array_equal(fit.predict(x[:, 0]), fit.predict(x)[:, 0])
    assert fit.predict(pd.Series(x[:, 0])).equals(pd.Series(fit.predict(x[:, 0]), range(1, 302)))
    assert fit.edges().empty


def test_score_follows_uneven_times_and_each_paths_mean():
    x = cvxou.simulate(DRIFT, 2999, 0.1, seed=0).path
    frame = pd.DataFrame(x, columns=list("abc")).assign(time=np.arange(3000) / 10)
    frame = frame.sample(1500, random_state=0).sort_index()
    paths = pd.concat(
        [frame.assign(site="low"), frame.assign(site="high", a=frame["a"] + 50)], ignore_index=True
    )
    fit = cvxou.fit(paths, group="site", mean="each")
    rows, times = frame[list("abc")].to_numpy() - fit.mean + [25, 0, 0], np.diff(frame["time"])
    errors = rows[1:] - np.einsum("kij,kj->ki", expm(-fit.drift * times[:, None, None]), rows[:-1])
    wanted = 1 - np.mean(np.sum(errors**2, axis=0) / np.sum(np.diff(rows, axis=0) ** 2, axis=0))
    assert fit.score(paths, group="site") == pytest.approx(wanted, abs=1e-6)


def test_a_version_1_file_still_loads():
    fit = cvxou.load(Path(__file__).parent.parent / "fixtures" / "fit-v1.json")
    assert fit.names == ("rain", "river", "price")
    assert fit.predict([1.0, 2.0, 3.0]) == pytest.approx(
        [0.62969653565, 1.726869214855, 1.364518183323], rel=1e-10
    )
    assert "rain pushes up river" in " ".join(fit.summary().split())


def test_a_fit_with_fewer_steps_than_series_survives_saving(tmp_path):
    path, _ = cvxou.simulate(cvxou.random_drift(12, seed=0), 9, 0.1, seed=0)
    fit = cvxou.fit(path)
    fit.save(tmp_path / "fit.json")
    again = cvxou.load(tmp_path / "fit.json")
    assert np.array_equal(again.predict(path), fit.predict(path))
    assert again.summary() == fit.summary()
    assert (again.forecast().high > again.forecast().low).all(axis=None)


def test_connectedness_is_that_of_a_least_squares_autoregression():
    x = cvxou.simulate(DRIFT, 2000, 0.3, sigma=[[1, 0, 0], [0.6, 1, 0], [0, 0.4, 2]], seed=0).path
    x = x[1:] + 0.5 * x[:-1]
    peer = VAR(x).fit(4)
    shares = ((peer.ma_rep(9) @ peer.sigma_u) ** 2).sum(axis=0) / peer.sigma_u.diagonal()
    fit = cvxou.fit(x, penalty="none", jumps=False, terms=(), lags=4)
    assert fit.connectedness(10).to_numpy() == pytest.approx(shares / shares.sum(axis=1)[:, None], abs=0.003)


def test_an_array_may_keep_a_series_that_was_set_aside():
    x = cvxou.simulate(DRIFT, 500, 0.1, seed=0).path
    wide = np.c_[x[:, :2], x[:, 0] - x[:, 1], x[:, 2]]
    fit = cvxou.fit(wide)
    assert fit.names == ("x0", "x1", "x3")
    assert np.isnan(fit.predict(wide)[:, 2]).all()
    assert np.array_equal(fit.predict(wide)[:, [0, 1, 3]], fit.predict(x))
    assert fit.score(wide) == fit.score(x)
    assert fit.forecast(start=wide).high.equals(fit.forecast(start=x).high)


def test_one_bad_value_does_not_widen_the_bands():
    x = cvxou.simulate(DRIFT, 20_000, 0.1, seed=0).path
    spoiled = x.copy()
    spoiled[10_000, 0] += 200
    clean, found = (cvxou.fit(rows, dt=0.1).forecast(10, level=0.5) for rows in (x, spoiled))
    assert (found.high - found.low).to_numpy() == pytest.approx((clean.high - clean.low).to_numpy(), rel=0.1)


def test_a_new_subject_is_scored_at_its_own_level():
    rng = np.random.default_rng(0)
    paths = [
        cvxou.simulate(DRIFT, 400, 0.1, mean=10 * rng.standard_normal(3), seed=rng).path for _ in range(7)
    ]
    assert 0.03 < cvxou.fit(paths[:-1], dt=0.1, mean="each").score(paths[-1]) < 0.15


def test_subjects_beat_the_pooled_fit_and_groups_differ_where_they_do():
    rng = np.random.default_rng(0)
    scatter = 0.2 * rng.standard_normal((2, 25, 3, 3))
    drifts = DRIFT + scatter - scatter.mean(axis=1, keepdims=True)
    drifts[1, :, 0, 2] += 0.5
    a, b = (
        cvxou.fit([cvxou.simulate(own, 500, 0.2, seed=rng).path for own in group], dt=0.2) for group in drifts
    )
    own = a.subjects()["weight"].to_numpy().reshape(25, 3, 3)
    assert np.mean((own - drifts[0]) ** 2) < 0.6 * np.mean((a.drift - drifts[0]) ** 2)
    assert cvxou.compare(a, b, fdr=0.001)[["source", "target"]].to_numpy().tolist() == [["x2", "x0"]]
