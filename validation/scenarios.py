"""The simulated systems that the benchmarks share."""

from dataclasses import dataclass

import numpy as np

import cvxou
from cvxou.simulation import CompoundPoisson

SCENARIOS = ("paper", "jumps", "correlated", "coarse", "wide")


@dataclass(frozen=True)
class System:
    drift: np.ndarray
    sigma: np.ndarray
    dt: float
    path: np.ndarray
    continuous: np.ndarray

    def error(self, estimate):
        """Squared Frobenius error, each row divided by its noise level."""
        return float(np.sum((estimate - self.drift) ** 2 / np.sum(self.sigma**2, axis=1)[:, None]))

    def f1(self, estimate):
        """F1 score of the off-diagonal support."""
        off = ~np.eye(len(estimate), dtype=bool)
        found, true = estimate[off] != 0, self.drift[off] != 0
        return float(2 * np.sum(found & true) / (found.sum() + true.sum()))


def system(drift, sigma, steps, rng, dt=0.01, jumps=None, method="euler"):
    path, continuous = cvxou.simulate(drift, steps, dt, sigma=sigma, jumps=jumps, method=method, seed=rng)
    return System(drift, sigma, dt, path, continuous)


def equicorrelated(d, correlation):
    return np.linalg.cholesky((1 - correlation) * np.eye(d) + correlation)


def scenario(name, seed):
    """One draw of an accuracy scenario, with exact steps. Each series adds a rate of its own."""
    rng = np.random.default_rng([seed, SCENARIOS.index(name)])
    wide = name == "wide"
    drift = (
        cvxou.random_drift(100, edges_per_row=3, seed=rng) if wide else cvxou.random_drift(20, 0.2, seed=rng)
    )
    drift += np.diag(rng.uniform(0, 3, len(drift)))
    sigma, steps, dt, jumps = {
        "paper": (np.diag(rng.uniform(0, 10, 20)), 10_000, 0.01, CompoundPoisson(5, common=True)),
        "jumps": (np.diag(rng.uniform(0.5, 2, 20)), 10_000, 0.01, CompoundPoisson(5, 3)),
        "correlated": (equicorrelated(20, 0.9), 30_000, 0.01, None),
        "coarse": (np.eye(20), 8_000, 0.25, None),
        "wide": (np.eye(100), 20_000, 0.01, CompoundPoisson(1)),
    }[name]
    return system(drift, sigma, steps, rng, dt, jumps, "exact")


def fit_system(d, rows, correlation, seed):
    """Four edges a row, and either independent noise with jumps or correlated noise without."""
    rng = np.random.default_rng([seed, d])
    drift = cvxou.random_drift(d, edges_per_row=4, seed=rng)
    jumps = None if correlation else CompoundPoisson(1)
    return system(drift, equicorrelated(d, correlation), rows - 1, rng, jumps=jumps)


def solver_sums(d, ill, seed):
    """The gram and cross of standardised series, with five edges a row and T = max(100, d)."""
    rng = np.random.default_rng([seed, d])
    drift, loadings = cvxou.random_drift(d, edges_per_row=5, seed=rng), rng.standard_normal((d, 3))
    sigma = np.linalg.cholesky(loadings @ loadings.T + 0.01 * np.eye(d)) if ill else np.eye(d)
    path = system(drift, sigma, 50 * max(100, d), rng, dt=0.02).path
    path = (path - path.mean(axis=0)) / path.std(axis=0)
    left, steps = path[:-1], len(path) - 1
    return left.T @ left / steps, np.diff(path, axis=0).T @ left / (steps * 0.02)
