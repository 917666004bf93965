import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import cvxou
from cvxou.sklearn import DriftEstimator


@pytest.fixture(scope="module")
def path():
    return cvxou.simulate([[1.0, 0], [-1.5, 1]], 2000, 0.1, seed=0).path


@parametrize_with_checks([DriftEstimator()])
def test_scikit_learns_own_checks(estimator, check):
    assert check(estimator) is None


def test_it_is_cvxou_fit_with_names(path):
    frame = pd.DataFrame(path, columns=["rain", "river"])
    estimator, fit = DriftEstimator(0.1).fit(frame), cvxou.fit(path, 0.1)
    assert estimator.result_.names == ("rain", "river")
    assert estimator.drift_ == pytest.approx(fit.drift)
    assert estimator.predict(frame) == pytest.approx(fit.predict(path))
    assert estimator.score(frame) == pytest.approx(fit.score(path))


def test_no_column_is_silently_left_out(path):
    with pytest.raises(ValueError, match="x1.*constant|constant.*x1"):
        DriftEstimator(0.1).fit(np.insert(path, 1, 7.0, axis=1))


def test_a_grid_search_prefers_the_lam_that_keeps_the_edge(path):
    lam = cvxou.fit(path, 0.1).lam
    search = GridSearchCV(
        DriftEstimator(0.1), {"lam": [1e9, lam]}, cv=TimeSeriesSplit(3), error_score="raise"
    )
    assert search.fit(path).best_params_ == {"lam": lam}
    assert search.best_score_ > 0


def test_a_scorer_may_not_reward_copying_the_input(path):
    grid = {"lam": [1e9, None]}
    search = GridSearchCV(DriftEstimator(0.1), grid, scoring="r2", cv=TimeSeriesSplit(2), error_score="raise")
    with pytest.raises(ValueError, match="y must not be X"):
        search.fit(path, path)
    assert search.fit(path[:-1], path[1:]).best_params_ == {"lam": None}


def test_a_fold_with_a_constant_series_is_scored(path):
    fold = path[-200:] * [0, 1]
    assert np.isfinite(DriftEstimator(0.1).fit(path).score(fold))
