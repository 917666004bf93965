"""Results of the real estimator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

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
