"""The estimator's numerical parts, each against a slow and plain calculation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad_vec
from scipy.linalg import expm, solve_discrete_are

import cvxou
from cvxou.convex.loss import Loss
from cvxou.data import Chunk
from cvxou.estimation import sparsity
from cvxou.estimation.conditional import conditional
from cvxou.estimation.discretisation import flow
from cvxou.estimation.filter import track
from cvxou.estimation.model import Model
from cvxou.estimation.spike_and_slab import posterior


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.floats(0.001, 5))
def test_the_flow_is_the_matrix_exponential_and_its_integrals(seed, length):
    drift, root = np.random.default_rng(seed).normal(size=(2, 3, 3))
    found = flow(drift, np.array([length / 3, length]), root @ root.T)
    noise = quad_vec(lambda s: (part := expm(-drift * s) @ root) @ part.T, 0, length)[0]
    assert found.transition[0] == pytest.approx(expm(-drift * length / 3), rel=1e-7, abs=1e-9)
    assert found.integral[1] == pytest.approx(
        quad_vec(lambda s: expm(-drift * s), 0, length)[0], rel=1e-6, abs=1e-9
    )
    assert found.noise[1] == pytest.approx(noise, rel=1e-6, abs=1e-9)


def test_skipping_zeros_changes_nothing(monkeypatch):
    x = cvxou.simulate(cvxou.random_drift(220, 0.002, seed=0), 600, 0.2, seed=0).path
    skipping = cvxou.fit(x, 0.2)
    monkeypatch.setattr(sparsity, "LARGE", 10**6)
    dense = cvxou.fit(x, 0.2)
    assert np.count_nonzero(dense.drift) > 220
    assert skipping.drift == pytest.approx(dense.drift, abs=1e-5)
    assert skipping.uncertainty.stderr == pytest.approx(dense.uncertainty.stderr, rel=1e-4)


@pytest.mark.parametrize("measurement", [0.0, 0.3])
def test_the_filter_is_kalmans(drift, sigma, measurement):
    """With missing cells it is exact. With measurement noise too, it keeps the steady gain for the rest."""
    rng, move = np.random.default_rng(0), expm(-0.2 * drift)
    noise, blur = flow(drift, np.array([0.2]), sigma @ sigma.T).noise[0], measurement * np.eye(4)
    rows = cvxou.simulate(drift, 299, 0.2, sigma=sigma, seed=0).path + rng.normal(
        0, measurement**0.5, (300, 4)
    )
    rows[1:][rng.random((299, 4)) < (0.03 if measurement else 0.3)] = np.nan
    state, states = rows[0], [rows[0]]
    cov = solve_discrete_are(move.T, np.eye(4), noise, blur) if measurement else noise
    for row in rows[1:]:
        seen = ~np.isnan(row)
        gain = cov[:, seen] @ np.linalg.inv((cov + blur)[np.ix_(seen, seen)])
        state = move @ state + gain @ (row - move @ state)[seen]
        cov = move @ (cov - gain @ cov[seen]) @ move.T + noise
        states.append(state)
    model = replace(Model.plain(drift, sigma @ sigma.T, np.zeros(4), 0.2), measurement_var=blur.diagonal())
    steps = np.r_[0, np.full(299, 0.2)]
    chunk = Chunk(values=rows, steps=steps, paths=np.zeros(300, int), times=steps.cumsum(), start=0, lead=0)
    assert np.abs(track(model, chunk).states - states).mean() < (0.02 if measurement else 1e-7)


def test_each_candidate_is_fitted_beside_the_chosen():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 5)), rng.normal(size=(50, 2))
    support = np.array([[1, 0, 1, 0, 0], [0, 1, 0, 0, 0]], bool)
    found = conditional(Loss(x.T @ x, -y.T @ x), support * 1.0, support, 5)
    for target, source in np.ndindex(2, 5):
        columns = sorted({source, *np.flatnonzero(support[target])})
        inverse, place = np.linalg.inv(x[:, columns].T @ x[:, columns]), columns.index(source)
        assert found.estimates[target, source, 0] == pytest.approx(
            inverse[place] @ x[:, columns].T @ y[:, target]
        )
        assert found.precisions[target, source, 0, 0] == pytest.approx(1 / inverse[place, place])


def test_the_prior_is_learned():
    rng = np.random.default_rng(0)
    real = rng.random(20_000) < 0.1
    scores = rng.normal(size=20_000) + real * rng.normal(0, 5, 20_000)
    probability, slab = posterior(scores[:, None] ** 2, np.ones((20_000, 1)))
    assert probability.mean() == pytest.approx(0.1, abs=0.015) and slab == pytest.approx(25, rel=0.15)
