"""A fit built by hand from a known model, so that every answer can be worked out without the estimator."""

from dataclasses import replace

import numpy as np
import pytest

from cvxou.estimation.records import Jumps, Model, Uncertainty, Validation
from cvxou.results import Fit


@pytest.fixture(scope="session")
def fit():
    """Rain pushes the river up, and the river pushes the price down. Shocks are skewed and correlated."""
    drift = np.array([[1.0, 0, 0], [-0.8, 2.0, 0], [0, 0.5, 1.5]])
    rng = np.random.default_rng(0)
    shocks = rng.standard_normal((4000, 3)) @ [[0.3, 0.1, 0], [0, 0.2, 0.1], [0, 0, 0.4]]
    shocks[:, 0] += 3 * (rng.random(4000) < 0.03)
    shocks -= shocks.mean(axis=0)
    model = Model(
        drift=drift,
        centre=np.array([10.0, 20, 30]),
        velocity=drift @ [1.0, -1, 2],
        noise_cov=np.array([[0.9, 0.3, 0], [0.3, 0.5, 0.2], [0, 0.2, 1.7]]),
        dt=0.1,
        exact=True,
        shock_cov=shocks.T @ shocks / 4000,
        shocks=shocks,
        path_centres=np.empty((0, 3)),
    )
    return Fit(
        names=("rain", "river", "price"),
        model=model,
        penalty="adaptive",
        lam=0.25,
        gap=1e-12,
        problem=None,
        uncertainty=Uncertainty(
            drift + 0.01, np.array([[0.1, 0.1, 0.1], [0.1, 0.1, np.nan], [0.1, 0.25, 0.1]]), 50.0
        ),
        validation=Validation(
            np.array([1.0, 0.25]),
            np.array([0, -1.0]),
            np.array([0, 0.1]),
            np.array([[1, 0]]),
            np.array([[0], [-0.8]]),
            0.09,
            0.07,
        ),
        jumps=Jumps(np.array([2, 0, 0]), np.array([5, 9]), np.array([0, 0]), np.array([3.0, 3.5])),
        jump_times=("2024-01-06", "2024-01-10"),
        reverting=np.array([True, True, True]),
        steps=4000,
        unit="day",
        last=np.array([12.0, 18, 33]),
        last_time="2024-12-31",
        path_names=("0",),
        notes=("Time is in days.",),
    )


@pytest.fixture(scope="session")
def altered(fit):
    """The same fit with some fields of its model changed."""
    return lambda **changes: replace(fit, model=replace(fit.model, **changes))
