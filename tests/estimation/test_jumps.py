import numpy as np
import pytest

import cvxou
from cvxou.simulation import CompoundPoisson, VarianceGamma

DRIFT = cvxou.random_drift(8, 0.25, seed=0)
CORRELATED = np.linalg.cholesky(0.2 * np.eye(8) + 0.8)


def error(x, drift=DRIFT, **options):
    return np.sum((cvxou.fit(x, 0.01, **options).drift - drift) ** 2)


def driven(noise):
    x = np.zeros((len(noise) + 1, 8))
    x[1:] = noise
    cvxou.simulation.propagate(np.eye(8) - 0.01 * DRIFT, x)
    return x


@pytest.mark.parametrize(
    ("jumps", "sigma"),
    [
        (CompoundPoisson(5, 3), None),
        (CompoundPoisson(5, 3), CORRELATED),
        (CompoundPoisson(5, 1, common=True), None),
        (CompoundPoisson(3, 2, lambda rng, shape: rng.exponential(size=shape)), None),
        (CompoundPoisson(3, 1, lambda rng, shape: rng.standard_t(1.5, shape)), None),
        (VarianceGamma(3, 0.5), None),
    ],
    ids=["separate", "correlated", "common", "one-sided", "heavy", "variance gamma"],
)
def test_filter_is_nearly_as_good_as_knowing_the_continuous_part(jumps, sigma):
    paths = [cvxou.simulate(DRIFT, 10_000, 0.01, sigma=sigma, jumps=jumps, seed=seed) for seed in range(4)]
    filtered = sum(error(x, penalty="none") for x, _ in paths)
    allowed = 1.5 if isinstance(jumps, VarianceGamma) else 1.35  # its many small jumps cannot be seen
    assert filtered < allowed * sum(error(x, penalty="none", continuous=known) for x, known in paths)
    assert filtered < 0.3 * sum(error(x, penalty="none", jumps=False) for x, _ in paths)


def test_filter_costs_little_and_finds_nothing_without_jumps():
    paths = [cvxou.simulate(DRIFT, 10_000, 0.01, seed=seed).path for seed in range(10)]
    assert sum(map(error, paths)) < 1.05 * sum(error(x, jumps=False) for x in paths)
    assert cvxou.fit(paths[0], 0.01).jumps.counts.sum() <= 3


def test_jumps_are_listed_where_they_land(monkeypatch):
    noise = 0.1 * np.random.default_rng(0).normal(size=(5000, 8))
    noise[[100, 2047, 4999], [3, 0, 7]] += [5, -2, 3]
    found = cvxou.fit(driven(noise), 0.01).jumps
    large = np.abs(found.sizes) > 1
    assert (found.rows[large].tolist(), found.series[large].tolist()) == ([101, 2048, 5000], [3, 0, 7])
    assert found.sizes[large] == pytest.approx([5, -2, 3], abs=0.4)
    monkeypatch.setattr("cvxou.estimation.moments.LISTED_JUMPS", 2)
    capped = cvxou.fit(driven(noise), 0.01).jumps
    assert capped.rows.tolist() == [101, 5000] and np.array_equal(capped.counts, found.counts)


def test_the_mean_includes_one_sided_jumps():
    jumps = CompoundPoisson(2, 1, lambda rng, shape: rng.exponential(size=shape))
    x = cvxou.simulate(np.eye(2), 50_000, 0.01, jumps=jumps, seed=1).path
    assert cvxou.fit(x, 0.01).mean == pytest.approx([2, 2], abs=0.25)


def test_volatile_spells_are_not_jumps_and_widen_the_intervals():
    covered, jumps, large = [], 0, 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        level = np.exp(0.8 * cvxou.simulate([[1.0]], 9_999, 0.005, sigma=2**0.5, seed=rng).path)
        noise = 0.1 * level * rng.normal(size=(10_000, 8))
        fit = cvxou.fit(driven(noise), 0.01)
        large += np.sum(np.abs(noise) > 4.3 * 1.483 * np.median(np.abs(noise)))
        low, high = fit.confint(0.95)
        covered.append((low <= DRIFT) & (high >= DRIFT))
        jumps += fit.jumps.counts.sum()
    assert 0.92 <= np.mean(covered) <= 0.98
    assert jumps < large / 50  # what the same threshold takes for jumps at one fixed level


def test_stale_quotes_are_not_jumps():
    x = cvxou.simulate(DRIFT, 20_000, 0.01, seed=2).path
    fit = cvxou.fit(np.round(x * 4) / 4, 0.01)  # two thirds of the increments are zero
    assert fit.jumps.counts.sum() == 0 and fit.stable


def test_a_bad_tick_does_not_take_over():
    x = cvxou.simulate(DRIFT, 10_000, 0.01, seed=3).path
    spoilt = x.copy()
    spoilt[[3000, 7000], [2, 5]] += [500, -40]
    assert error(spoilt) < 1.2 * error(x)


@pytest.mark.parametrize("correlation", [0, 0.7])
def test_scattered_missing_cells_cost_little(correlation):
    drift = cvxou.random_drift(100, edges_per_row=3, seed=4)
    sigma = np.linalg.cholesky((1 - correlation) * np.eye(100) + correlation)
    x = cvxou.simulate(drift, 10_000, 0.01, sigma=sigma, seed=4).path
    holed = np.where(np.random.default_rng(4).random(x.shape) < 0.01, np.nan, x)
    assert error(holed, drift) < 1.25 * error(x, drift)
