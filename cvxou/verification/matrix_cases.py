"""Hard problems in the matrix form, most of them from simulated paths."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxou import reference
from cvxou.checks import Array
from cvxou.convex.problem import Problem
from cvxou.simulation import CompoundPoisson, random_drift, simulate
from cvxou.verification.case import Case

Random = np.random.Generator
Matrices = tuple[Array, Array]


@dataclass(frozen=True)
class MatrixRecipe:
    matrices: Callable[[Random], Matrices]
    share: float
    """lam / lam_max."""
    sharp: bool = True
    needs: dict[str, Callable[[Random, int], Any]] = field(default_factory=dict)
    """Further arguments of the Problem, each drawn for the given d."""

    rows: int | None = None
    """q, if it differs from p."""

    @property
    def extras(self) -> set[str]:
        return set(self.needs) | ({"rectangular"} if self.rows else set())

    def build(self, rng: Random, name: str, penalty: str, seed: int) -> Case:
        gram, cross = self.matrices(rng)
        if self.rows:
            cross = rng.standard_normal((self.rows, len(cross))) @ cross
        extras = {argument: draw(rng, len(gram)) for argument, draw in self.needs.items()}
        problem = Problem(gram, cross, penalty, **extras)
        return Case(name, problem, self.share * problem.lam_max, self.sharp, seed)


def _path(
    rng: Random, d: int = 5, steps: int = 2000, jumps: CompoundPoisson | None = None, units: Any = 1.0
) -> Matrices:
    """From a path with an asymmetric drift and a full sigma, whose columns are multiplied by `units`."""
    sigma = np.eye(d) + 0.5 * rng.uniform(-1, 1, (d, d)) / np.sqrt(d)
    drift = random_drift(d, 0.4, seed=rng)
    path, continuous = simulate(drift, steps, 0.05, sigma=sigma, jumps=jumps, seed=rng)
    problem = reference.from_path(path * units, 0.05, continuous=continuous * units)
    return problem.gram, problem.cross


def _spectrum(rng: Random, condition: float, d: int = 5) -> Matrices:
    """A gram with this condition number, and the noisy cross of a sparse matrix."""
    root = np.linalg.qr(rng.standard_normal((d, d)))[0] * np.geomspace(1, condition**-0.5, d)
    noise = 0.1 * rng.standard_normal((d, d))
    return root @ root.T, (noise - random_drift(d, 0.4, seed=rng) @ root) @ root.T


def _ties(rng: Random) -> Matrices:
    return np.eye(4), rng.choice([-3.0, -1.0, 0.0, 1.0, 3.0], (4, 4))


def _clusters(rng: Random) -> Matrices:
    """Entries so close in size that Slope fuses them."""
    return np.eye(4) + 0.1, rng.choice([-1, 1], (4, 4)) * rng.uniform(1, 1.2, (4, 4))


def _entry_point(_: Random) -> Matrices:
    """At half of lam_max, the Lasso's -4 is about to enter. For Slope it is the entry after that."""
    return np.eye(2), np.array([[8.0, -4.0], [4 * np.sqrt(np.log(8 / 3) / np.log(8)), 1.0]])


def _slow_clock(rng: Random) -> Matrices:
    """A change of time unit that leaves the drift's entries near 1e-7."""
    gram, cross = _path(rng)
    return gram, 1e-7 * cross


def _columns(rng: Random, mixing: list[list[int]]) -> Matrices:
    """Series that are these combinations of three others."""
    (gram, cross), mix = _path(rng, 3), np.array(mixing)
    return mix @ gram @ mix.T, mix @ cross @ mix.T


def _spread_weights(rng: Random, d: int) -> Array:
    return 10 ** rng.uniform(-1, 1, (d, d))


def _free_diagonal(_: Random, d: int) -> Array:
    return 1 - np.eye(d)


def _forbidden(rng: Random, d: int) -> Array:
    return np.where(rng.permutation(d * d).reshape(d, d) < 0.3 * d * d, np.inf, 1.0)


def _adaptive_weights(rng: Random, d: int) -> Array:
    weights = _spread_weights(rng, d) ** 2 * _forbidden(rng, d)
    np.fill_diagonal(weights, 0)
    return weights


def _precision(rng: Random, d: int) -> Array:
    root = rng.standard_normal((d, d))
    return root @ root.T / d + 0.5 * np.eye(d)


def _diagonal_precision(rng: Random, d: int) -> Array:
    return np.diag(rng.uniform(0.3, 3, d))


_COPIES = [[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1], [0, -3, 0]]
_BLANK = [[1, 0, 0], [0, 0, 0], [0, 1, 0], [0, 0, 1]]

RECIPES = {
    "path": MatrixRecipe(_path, 0.15),
    "sparse": MatrixRecipe(lambda rng: _path(rng, 10), 0.4),
    "dense": MatrixRecipe(_path, 0.003),
    "jumps": MatrixRecipe(lambda rng: _path(rng, jumps=CompoundPoisson(2, 2)), 0.1),
    "common-jumps": MatrixRecipe(lambda rng: _path(rng, jumps=CompoundPoisson(0.2, 5, common=True)), 0.1),
    "one-series": MatrixRecipe(lambda rng: _path(rng, 1), 0.3),
    "ties": MatrixRecipe(_ties, 0.25),
    "clusters": MatrixRecipe(_clusters, 0.5),
    "entry-point": MatrixRecipe(_entry_point, 0.5),
    "above-lam-max": MatrixRecipe(_path, 1.001),
    "at-lam-max": MatrixRecipe(_path, 1.0),
    "below-lam-max": MatrixRecipe(_path, 0.99),
    "tiny-units": MatrixRecipe(lambda rng: _path(rng, units=1e-6), 0.15),
    "huge-units": MatrixRecipe(lambda rng: _path(rng, units=1e6), 0.15),
    "tiny-entries": MatrixRecipe(_slow_clock, 0.15),
    "mixed-units": MatrixRecipe(lambda rng: _path(rng, units=np.geomspace(0.1, 10, 5)), 1e-3, sharp=False),
    "condition-1e4": MatrixRecipe(lambda rng: _spectrum(rng, 1e4), 1e-3, sharp=False),
    "condition-1e8": MatrixRecipe(lambda rng: _spectrum(rng, 1e8), 1e-4, sharp=False),
    "few-steps": MatrixRecipe(lambda rng: _path(rng, 6, steps=4), 0.05, sharp=False),
    "copied-columns": MatrixRecipe(lambda rng: _columns(rng, _COPIES), 0.05, sharp=False),
    "zero-column": MatrixRecipe(lambda rng: _columns(rng, _BLANK), 0.1, sharp=False),
    "large-sparse": MatrixRecipe(lambda rng: _path(rng, 40), 0.5),
    "large-jumps": MatrixRecipe(lambda rng: _path(rng, 32, jumps=CompoundPoisson(1)), 0.4),
    "one-row": MatrixRecipe(_path, 0.15, rows=1),
    "more-columns": MatrixRecipe(lambda rng: _path(rng, 8), 0.15, rows=3),
    "more-rows": MatrixRecipe(lambda rng: _path(rng, 3), 0.15, rows=7),
    "weights": MatrixRecipe(_path, 0.03, needs={"weights": _spread_weights}),
    "free-diagonal": MatrixRecipe(_path, 0.3, needs={"weights": _free_diagonal}),
    "forbidden": MatrixRecipe(_path, 0.05, needs={"weights": _forbidden}),
    "free-and-singular": MatrixRecipe(
        lambda rng: _columns(rng, _COPIES), 0.2, False, {"weights": _free_diagonal}
    ),
    "diagonal-precision": MatrixRecipe(_path, 0.1, needs={"precision": _diagonal_precision}),
    "full-precision": MatrixRecipe(_path, 0.1, needs={"precision": _precision}),
    "weights-and-precision": MatrixRecipe(
        _path, 0.01, needs={"weights": _adaptive_weights, "precision": _precision}
    ),
    "constant-sequence": MatrixRecipe(_ties, 0.25, needs={"sequence": lambda _, d: np.full(d * d, 2.0)}),
    "linear-sequence": MatrixRecipe(_path, 0.15, needs={"sequence": lambda _, d: np.arange(d * d, 0.0, -1)}),
    "sequence-with-zeros": MatrixRecipe(
        _path, 0.3, needs={"sequence": lambda _, d: 1.0 * (np.arange(d * d) < d)}
    ),
}
