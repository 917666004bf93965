from types import SimpleNamespace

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


class Systems:
    """Random sparse systems, and how well the fit recovers them."""

    @staticmethod
    def drift(seed, d=10):
        """Two edges a row, of size 0.5 to 1, and uneven rates."""
        rng = np.random.default_rng(seed)
        sizes = rng.choice([-1, 1], (d, d)) * rng.uniform(0.5, 1, (d, d))
        drift = sizes * (rng.random((d, d)) < 2 / d)
        np.fill_diagonal(drift, rng.uniform(0, 1, d))
        return drift + (0.5 - np.linalg.eigvals(drift).real.min()) * np.eye(d)

    def scores(self, observe, seeds=3, d=10, **options):
        """Means over the seeds. `observe(drift, rng)` gives the data and the keywords for their times."""
        rows = []
        for seed in range(seeds):
            drift = self.drift(seed, d)
            data, times = observe(drift, np.random.default_rng(seed + 100))
            fit, sure = cvxou.fit(data, **times, **options), np.zeros((d + 1, d + 1), bool)
            for edge in fit.edges(fdr=0.05).itertuples():
                sure[int(edge.target[1:]), int(edge.source[1:])] = True
            low, high = (limit[:d, :d] for limit in fit.confint(0.95))
            true, sure = (drift != 0) & ~np.eye(d, dtype=bool), sure[:d, :d]
            rows.append(
                [
                    np.sum(sure & ~true) / max(sure.sum(), 1),
                    sure[true].mean(),
                    np.linalg.norm(fit.drift[:d, :d] - drift) / np.linalg.norm(drift),
                    np.mean(((low <= drift) & (drift <= high))[drift != 0]),
                ]
            )
        means = dict(zip(("false", "recall", "error", "coverage"), np.mean(rows, axis=0), strict=True))
        return SimpleNamespace(**means, fit=fit)


@pytest.fixture(scope="session")
def systems():
    return Systems()
