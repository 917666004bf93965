import numpy as np
import pytest

import cvxou
from cvxou.simulation import CompoundPoisson


@pytest.mark.parametrize(
    ("dt", "steps", "correlation", "jumps", "missing"),
    [
        (0.02, 4000, 0, None, 0),
        (0.02, 4000, 0.8, CompoundPoisson(2, 2), 0),
        (0.4, 1000, 0, None, 0),
        (0.05, 2000, 0, None, 0.05),
    ],
)
def test_intervals_cover(dt, steps, correlation, jumps, missing):
    sigma, covered = np.linalg.cholesky((1 - correlation) * np.eye(10) + correlation), []
    for seed in range(20):
        drift = cvxou.random_drift(10, seed=seed)
        x = cvxou.simulate(drift, steps, dt, sigma=sigma, jumps=jumps, seed=seed).path
        x[np.random.default_rng(seed).random(x.shape) < missing] = np.nan
        low, high = cvxou.fit(x, dt).confint(0.95)
        covered.append((low <= drift) & (drift <= high))
    assert 0.92 <= np.mean(covered) <= 0.98


def test_independent_series_give_almost_no_edges():
    rng = np.random.default_rng(0)
    fits = [
        cvxou.fit(cvxou.simulate(np.diag(rng.uniform(0.5, 3, 10)), 3000, 0.02, seed=rng).path)
        for _ in range(20)
    ]
    assert np.mean([(np.count_nonzero(fit.drift) - 10) / 90 for fit in fits]) <= 0.01
    assert np.mean([np.count_nonzero(fit.noise_cov) - 10 for fit in fits]) < 1


def test_random_walks_are_flagged_and_forecast_as_such():
    ratios, flags = [], []
    for seed in range(10):
        x = np.random.default_rng(seed).normal(size=(400, 10)).cumsum(axis=0)
        fit = cvxou.fit(x[:300])
        ratios.append(
            np.mean((fit.predict(x[299:-1]) - x[300:]) ** 2) / np.mean(np.diff(x[299:], axis=0) ** 2)
        )
        flags.append(fit.reverting)
    assert np.mean(ratios) < 1.015 and np.mean(flags) < 0.12


def test_an_explosive_series_is_reported_unstable():
    assert not cvxou.fit(
        cvxou.simulate(np.diag([-0.3, 1]), 3000, 0.01, start=[1, 0], seed=0).path, 0.01
    ).stable
