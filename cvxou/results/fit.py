"""The result of `cvxou.fit`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cvxou.checks import Array, Mask
from cvxou.estimation.records import Jumps, Model, Uncertainty, Validation

if TYPE_CHECKING:
    from cvxou.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """dX = -drift (X - mean) dt + noise, fitted. drift[i, j] < 0 means that series j pushes series i up."""

    names: tuple[str, ...]
    model: Model
    penalty: str
    lam: float
    gap: float
    problem: Problem | None
    uncertainty: Uncertainty | None
    validation: Validation | None
    jumps: Jumps
    jump_times: tuple[str, ...]
    reverting: Mask
    steps: int
    unit: str
    last: Array
    last_time: str
    path_names: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def drift(self) -> Array:
        return self.model.drift

    @property
    def noise_cov(self) -> Array:
        return self.model.noise_cov
