"""An exact process, however it was sampled."""

import numpy as np
import pytest

import cvxou


def nights(drift, rng):
    rows = np.flatnonzero(np.arange(12_000) % 24 < 8)
    return cvxou.simulate(drift, 12_000, 0.25, seed=rng).path[rows], {"time": 0.25 * rows}


def bursts(drift, rng):
    rows = np.ceil(rng.lognormal(1.5, 1.5, 4000)).astype(int).cumsum()
    return cvxou.simulate(drift, rows[-1], 0.01, seed=rng).path[rows], {"time": 0.01 * rows}


def missing(drift, rng):
    x = cvxou.simulate(drift, 4000, 0.3, seed=rng).path
    return np.where(rng.random(x.shape) < 0.4, np.nan, x), {"dt": 0.3}


def subjects(drift, rng):
    return [cvxou.simulate(drift, 100, 0.1, seed=rng).path + rng.normal(size=10) for _ in range(50)], {
        "dt": 0.1
    }


def panel(drift, rng):
    paths = cvxou.simulate(drift, 39_999, 0.3, seed=rng).path.reshape(1000, 40, 10)[:, :5]
    return paths + rng.normal(size=(1000, 1, 10)), {"dt": 0.3}


def white_column(drift, rng):
    return np.c_[cvxou.simulate(drift, 3999, 0.5, seed=rng).path, rng.normal(size=4000)], {"dt": 0.5}


@pytest.mark.parametrize("observe", [nights, bursts, missing, subjects, panel, white_column])
def test_the_network_and_its_intervals_hold(systems, observe):
    found = systems.scores(observe, seeds=4)
    assert found.false <= 0.1 and found.recall >= 0.95 and found.error < 0.14 and found.coverage >= 0.9
    assert found.fit.terms == ()


def test_one_level_for_all_paths_would_be_wrong(systems):
    assert systems.scores(subjects, mean="shared", terms=()).error > 0.4


def test_a_fast_rotation_is_on_the_principal_branch():
    drift = np.array([[0.5, -20, 0], [20, 0.5, 0], [0.8, 0, 1]])
    assert cvxou.fit(cvxou.simulate(drift, 5000, 0.1, seed=0).path, 0.1).drift == pytest.approx(
        drift, abs=0.5
    )


def test_a_series_that_is_too_fast_is_named_and_costs_the_others_nothing(drift):
    fast = drift + np.diag([6, 0, 0, 0])
    fit = cvxou.fit(cvxou.simulate(fast, 10_000, 0.5, seed=0).path, 0.5)
    low, high = fit.confint()
    assert "lower limit of the rate is known: x0." in " ".join(fit.notes)
    assert low[0, 0] < 7 and high[0, 0] == np.inf and np.isfinite(high.ravel()[1:]).all()
    assert fit.drift[1:, 1:] == pytest.approx(drift[1:, 1:], abs=0.12)


def test_missing_cells_do_not_inflate_the_noise(drift):
    x = cvxou.simulate(drift, 5000, 0.5, seed=0).path
    fit = cvxou.fit(np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.nan, x), 0.5)
    assert np.diag(fit.stationary_cov()) == pytest.approx(x.var(axis=0), rel=0.1)


def test_a_follower_of_a_random_walk_keeps_its_edge():
    x = cvxou.simulate([[0, 0, 0], [-1, 1, 0], [0, 0, 0]], 1000, 0.1, start=np.zeros(3), seed=0).path
    assert cvxou.fit(x, 0.1).edges()[["source", "target"]].to_numpy().tolist() == [["x0", "x1"]]


def test_one_row_seldom_moves_the_drift(systems):
    moved = 0
    for seed in range(100):
        x = cvxou.simulate(systems.drift(seed, 4), 200, 0.1, seed=seed).path
        whole, less = cvxou.fit(x).drift, cvxou.fit(x[:-1]).drift
        moved += np.linalg.norm(whole - less) > 0.3 * np.linalg.norm(whole)
    assert moved <= 2


@pytest.mark.parametrize("levels", [2, 5])
def test_independent_series_seen_coarsely_have_no_edges(levels):
    found = 0
    for seed in range(12):
        x = cvxou.simulate(np.eye(5), 2000, 0.02, seed=seed).path
        found += len(cvxou.fit(np.digitize(x, np.linspace(-2, 2, levels + 1)[1:-1])).edges(fdr=0.05)) > 0
    assert found <= 1
