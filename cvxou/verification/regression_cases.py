"""Hard ordinary regressions: |y - X b|^2 / (2n) + lam P(b)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import hadamard
from scipy.special import ndtri

from cvxou.checks import Array
from cvxou.convex.problem import Problem
from cvxou.verification.case import Case

Data = tuple[Array, Array]


@dataclass(frozen=True)
class RegressionRecipe:
    data: Callable[[np.random.Generator], Data]
    share: float
    """lam / lam_max."""
    sharp: bool = True
    sequence: Callable[[Array], Array] | None = None
    """Slope's sequence, from the ranks 1, ..., p."""

    @property
    def extras(self) -> set[str]:
        return set() if self.sequence is None else {"sequence"}

    def build(self, rng: np.random.Generator, name: str, penalty: str, seed: int) -> Case:
        X, y = self.data(rng)
        sequence = None if self.sequence is None else self.sequence(np.arange(1.0, X.shape[1] + 1))
        problem = Problem.regression(X, y, penalty, sequence=sequence)
        return Case(name, problem, self.share * problem.lam_max, self.sharp, seed, X, y)


def _gaussian(rng: np.random.Generator, n: int = 60, p: int = 10, correlation: float = 0.3) -> Data:
    """Columns j and k have a correlation of `correlation` ^ |j - k|, and up to eight of them drive y."""
    X, b = rng.standard_normal((n, p)), np.zeros(p)
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    used = rng.permutation(p)[: min((p + 1) // 2, 8)]
    b[used] = rng.choice([-1, 1], len(used)) * rng.uniform(0.5, 2, len(used))
    return X, X @ b + 0.5 * rng.standard_normal(n)


def _units(rng: np.random.Generator, across: Any, up: float) -> Data:
    X, y = _gaussian(rng)
    return X * across, y * up


def _uncentred(rng: np.random.Generator) -> Data:
    X, y = _gaussian(rng)
    return X + rng.uniform(-1, 1, X.shape[1]), y + 3


def _copies(rng: np.random.Generator, noise: float = 0.0) -> Data:
    X, y = _gaussian(rng, p=5)
    X = np.c_[X, X[:, :2], -3 * X[:, 2], X[:, 3] + X[:, 4]]
    return X + noise * rng.standard_normal(X.shape), y


def _zero_column(rng: np.random.Generator) -> Data:
    X, y = _gaussian(rng)
    return np.insert(X, 3, 0.0, axis=1), y


def _orthogonal(b: Any) -> Data:
    """A design with X'X = n I, on which the answer is one proximal step from b."""
    X = hadamard(16)[:, 1 : len(b) + 1].astype(float)
    return X, X @ b


def _dummies(rng: np.random.Generator) -> Data:
    """Every level of two factors has a column, so the two sets of columns have the same sum."""
    X = np.c_[np.eye(4)[np.arange(48) % 4], np.eye(3)[np.arange(48) % 3]]
    return X, X @ rng.integers(1, 5, 7) + rng.integers(-1, 2, 48)


def _benjamini_hochberg(ranks: Array) -> Array:
    return ndtri(1 - 0.1 * ranks / (2 * len(ranks)))


RECIPES = {
    "tall": RegressionRecipe(_gaussian, 0.15),
    "sparse": RegressionRecipe(lambda rng: _gaussian(rng, 200, 40), 0.3),
    "dense": RegressionRecipe(_gaussian, 0.003),
    "uncentred": RegressionRecipe(_uncentred, 0.1),
    "one-column": RegressionRecipe(lambda rng: _gaussian(rng, p=1), 0.3),
    "ties": RegressionRecipe(lambda rng: _orthogonal(rng.permutation([3, 3, -3, -3, 1, 1, -1, 0, 0])), 0.25),
    "clusters": RegressionRecipe(
        lambda rng: _orthogonal(rng.choice([-1, 1], 12) * rng.uniform(1, 1.2, 12)), 0.5
    ),
    "entry-point": RegressionRecipe(
        lambda _: _orthogonal([8, -4, 4 * np.sqrt(np.log(8 / 3) / np.log(8)), 1]), 0.5
    ),
    "above-lam-max": RegressionRecipe(_gaussian, 1.001),
    "at-lam-max": RegressionRecipe(_gaussian, 1.0),
    "below-lam-max": RegressionRecipe(_gaussian, 0.99),
    "tiny-units": RegressionRecipe(lambda rng: _units(rng, 1e-6, 1e-6), 0.15),
    "huge-units": RegressionRecipe(lambda rng: _units(rng, 1e6, 1e6), 0.15),
    "tiny-entries": RegressionRecipe(lambda rng: _units(rng, 1, 1e-7), 0.15),
    "mixed-units": RegressionRecipe(lambda rng: _units(rng, np.geomspace(0.03, 30, 10), 1), 1e-3, False),
    "correlated": RegressionRecipe(lambda rng: _gaussian(rng, 80, 20, 0.98), 0.01, False),
    "near-copies": RegressionRecipe(lambda rng: _copies(rng, 1e-3), 0.01, False),
    "copied-columns": RegressionRecipe(_copies, 0.05, False),
    "dummies": RegressionRecipe(_dummies, 0.05, False),
    "zero-column": RegressionRecipe(_zero_column, 0.1),
    "wide": RegressionRecipe(lambda rng: _gaussian(rng, 15, 40), 0.1, False),
    "saturated": RegressionRecipe(lambda rng: _gaussian(rng, 8, 40), 0.003, False),
    "large-wide": RegressionRecipe(lambda rng: _gaussian(rng, 100, 1000), 0.3, False),
    "large-correlated": RegressionRecipe(lambda rng: _gaussian(rng, 80, 1200, 0.9), 0.2, False),
    "bh-sequence": RegressionRecipe(lambda rng: _gaussian(rng, 100, 30), 0.2, sequence=_benjamini_hochberg),
    "constant-sequence": RegressionRecipe(_gaussian, 0.15, sequence=lambda ranks: 2.0 + 0 * ranks),
    "linear-sequence": RegressionRecipe(_gaussian, 0.15, sequence=lambda ranks: ranks[::-1]),
    "sequence-with-zeros": RegressionRecipe(
        _gaussian, 0.3, sequence=lambda ranks: (ranks <= 3).astype(float)
    ),
}
