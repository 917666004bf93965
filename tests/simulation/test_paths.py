import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm, solve_continuous_lyapunov

from cvxou.simulation import CompoundPoisson, VarianceGamma, random_drift, simulate

DRIFT = np.array([[1.0, -1.5], [0.0, 2.0]])
SIGMA = np.array([[1.0, 0.3], [0.6, 0.5]])

# Each kind of jump, with the variance that it adds to each series in a unit of time.
JUMPS = {
    "none": (None, 0.0),
    "separate": (CompoundPoisson(3, 0.5), 1.5),
    "common": (CompoundPoisson(3, 0.5, common=True), 1.5),
    "gamma": (VarianceGamma(1.2, 0.3), 1.44),
    "common gamma": (VarianceGamma(1.2, 0.3, common=True), 1.44),
}


def stationary_cov(variance, drift=DRIFT):
    return solve_continuous_lyapunov(drift, SIGMA @ SIGMA.T + variance * np.eye(2))


@pytest.mark.parametrize("kind", JUMPS)
@pytest.mark.parametrize(
    ("method", "dt", "steps"), [("exact", 1.0, 100_000), ("exact", 0.01, 10**6), ("euler", 0.01, 10**6)]
)
def test_covariances_at_lags_0_and_1(kind, method, dt, steps):
    jumps, variance = JUMPS[kind]
    x = simulate(DRIFT, steps, dt, sigma=SIGMA, jumps=jumps, method=method, seed=1).path
    wanted = stationary_cov(variance)
    tolerance = (0.02 if dt == 1 else 0.06) * wanted.max()
    assert x.T @ x / len(x) == pytest.approx(wanted, abs=tolerance)
    assert x[1:].T @ x[:-1] / steps == pytest.approx(expm(-DRIFT * dt) @ wanted, abs=tolerance)


@pytest.mark.parametrize("dt", [1.0, 1e-4])
def test_the_start_is_stationary_jumps_included(dt):
    jumps = CompoundPoisson(4, law=lambda rng, shape: np.ones(shape))
    rng = np.random.default_rng(0)
    starts = np.array(
        [simulate(DRIFT, 1, dt, sigma=SIGMA, jumps=jumps, mean=[10, 0], seed=rng).path[0] for _ in range(400)]
    )
    assert starts.mean(0) == pytest.approx([10, 0] + np.linalg.solve(DRIFT, [4, 4]), abs=0.3)
    assert starts.var(0) == pytest.approx(np.diag(stationary_cov(4)), rel=0.2)


def test_a_step_far_longer_than_the_half_life():
    jumps, variance = JUMPS["separate"]
    x = simulate(DRIFT, 10_000, 30, sigma=SIGMA, jumps=jumps, seed=0).path
    assert np.cov(x.T) == pytest.approx(stationary_cov(variance), rel=0.08)


def test_variance_gamma_has_the_stated_kurtosis():
    sizes = VarianceGamma(2.0, 0.5).increments(np.random.default_rng(0), 1.0, 400_000, 1)
    assert np.mean(sizes**2) == pytest.approx(4, rel=0.02)
    assert np.mean(sizes**4) / 16 - 3 == pytest.approx(1.5, abs=0.2)


@pytest.mark.parametrize("method", ["exact", "euler"])
@pytest.mark.parametrize("common", [False, True])
def test_continuous_is_the_increments_less_the_jumps(method, common):
    jumps = CompoundPoisson(5, 7, lambda rng, shape: np.ones(shape), common)
    path, continuous = simulate(DRIFT, 40_000, 0.01, jumps=jumps, method=method, seed=0)
    counts = (np.diff(path, axis=0) - continuous) / 7
    assert counts == pytest.approx(counts.round(), abs=1e-9)
    assert counts.sum(0) == pytest.approx([2000, 2000], rel=0.08)
    assert np.allclose(counts[:, 0], counts[:, 1]) == common


@pytest.mark.parametrize(
    ("method", "transition"), [("exact", expm(-DRIFT / 4)), ("euler", np.eye(2) - DRIFT / 4)]
)
def test_without_noise_the_path_decays_to_the_mean(method, transition):
    path = simulate(DRIFT, 3, 0.25, sigma=0, mean=[1, 2], start=[3, 5], method=method).path
    assert path[3] == pytest.approx([1, 2] + np.linalg.matrix_power(transition, 3) @ [2, 3])


def test_a_seed_fixes_the_path_and_units_only_scale_it():
    path = simulate(DRIFT, 50, 0.1, sigma=SIGMA, seed=3).path
    assert np.array_equal(path, simulate(DRIFT, 50, 0.1, sigma=SIGMA, seed=3).path)
    assert not np.array_equal(path, simulate(DRIFT, 50, 0.1, sigma=SIGMA, seed=4).path)
    assert simulate(DRIFT * 1e-7, 50, 1e6, sigma=SIGMA * 1e6, seed=3).path == pytest.approx(path * 10**9.5)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 12), st.floats(0, 1), st.floats(0.1, 3), st.integers(0, 100))
def test_random_drift_has_its_density_and_margin(d, density, margin, seed):
    drift = random_drift(d, density, margin=margin, seed=seed)
    edges = drift[~np.eye(d, dtype=bool)]
    assert np.count_nonzero(edges) == max(round(density * d * (d - 1)), density > 0 and d > 1)
    assert (np.abs(edges) <= 1).all()
    assert np.linalg.eigvals(drift).real.min() == pytest.approx(margin, abs=1e-3)


def test_two_series_have_an_edge():
    assert {np.count_nonzero(random_drift(2, seed=seed)) for seed in range(10)} == {3}
    assert np.count_nonzero(random_drift(2, 0)) == 2


def test_edges_per_row():
    assert (np.count_nonzero(random_drift(9, edges_per_row=3, seed=0), axis=1) == 4).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"drift": -DRIFT}, "drift is not stable"),
        ({"drift": -DRIFT, "start": [1, 1], "steps": 10_000}, "overflows"),
        ({"drift": np.ones((2, 3))}, "drift must be square"),
        ({"dt": 2, "method": "euler"}, "not stable at steps of dt"),
        ({"dt": 0}, "dt must"),
        ({"steps": 2.5}, "steps must"),
        ({"steps": 10**12}, "steps asks"),
        ({"sigma": np.ones(3)}, "sigma must have shape"),
        ({"mean": [0, np.nan]}, "mean must be finite"),
        ({"method": "milstein"}, "method must"),
        ({"jumps": True}, "jumps must"),
        ({"jumps": CompoundPoisson(1e12)}, "rate asks"),
        ({"jumps": CompoundPoisson(9, law=lambda rng, shape: 1.0)}, "law"),
        ({"seed": -1}, "seed must"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        simulate(**{"drift": DRIFT, "steps": 10, "dt": 0.1} | arguments)


@pytest.mark.parametrize("arguments", [{"density": 2}, {"edges_per_row": 4}, {"margin": 0}])
def test_bad_random_drift_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        random_drift(4, **arguments)
