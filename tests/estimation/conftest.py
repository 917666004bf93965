import numpy as np
import pytest

import cvxou


@pytest.fixture(scope="session")
def drift():
    """Stable, asymmetric, and with rates of its own that differ."""
    return np.array([[1.0, 0, 0, 0.8], [-0.9, 2, 0, 0], [0, 1.2, 0.7, 0], [0, 0, -0.6, 1.5]])


@pytest.fixture(scope="session")
def sigma():
    return np.array([[1.0, 0, 0, 0], [0.8, 0.6, 0, 0], [0, 1, 2, 0], [0.2, 0, 0.2, 0.4]])


@pytest.fixture(scope="session")
def path(drift, sigma):
    jumps = cvxou.simulation.CompoundPoisson(1, 2)
    rows = cvxou.simulate(drift, 20_000, 0.02, sigma=sigma, jumps=jumps, mean=[5, -3, 0, 1], seed=0).path
    rows.flags.writeable = False
    return rows
