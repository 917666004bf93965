"""What a fit holds. The rest of this package is functions of it, which `Fit` gathers as its methods."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.problem import Problem
from cvxou.data import Chunk
from cvxou.data.clock import Clock
from cvxou.estimation.model import Model
from cvxou.estimation.records import Evidence, Finding, Jumps, PathSums, Uncertainty, Validation
from cvxou.results import dynamics


class OnFirstUse:
    """A field that may be given as a function of no arguments, which is called when the field is read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)[self.name] = value

    def __get__(self, instance: object, owner: type) -> Any:
        value = None if instance is None else vars(instance)[self.name]
        if callable(value):
            value = vars(instance)[self.name] = value()
        return value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fitted:
    names: tuple[str, ...]
    columns: tuple[str, ...]
    """The data's series, with any that were set aside."""
    input_names: tuple[str, ...]
    path_names: tuple[str, ...]
    model: Model
    penalty: str
    lam: float
    lam_rule: str
    """How lam was chosen."""
    gap: float
    """A proven bound on how far the final problem is from its minimum, as a share of its depth."""
    problem: Problem | None = field(default=None, metadata={"saved": False})
    """The final convex problem, in standardised units."""
    units: Array | None = field(default=None, metadata={"saved": False})
    """The problem's minimiser over these is in the data's units, with the drift as its first columns."""
    uncertainty: Uncertainty | None
    """None if the data cannot support standard errors."""
    evidence: Evidence | None
    """None for a fit that was saved in format 1."""
    findings: tuple[Finding, ...]
    path_sums: PathSums | None
    validation: Validation | None = OnFirstUse()  # type: ignore[assignment]
    """None if the data are too short to judge the fit."""
    jumps: Jumps
    jump_times: tuple[str, ...]
    reverting: Mask
    """False for a series with no evidence of mean reversion."""
    steps: int
    unit: str
    clock: Clock
    recent: Chunk
    """The last rows of the data, from which forecasts start."""
    codes: Array = field(default_factory=lambda: np.empty((0, 0)))
    """(k, series + inputs): the numbers that stood for a missing value, as they do in new data; or NaN."""
    last: Array
    """The last value of each series."""
    last_time: str
    notes: tuple[str, ...]

    @property
    def drift(self) -> Array:
        """A, as [target, source]: per unit of time, in the data's units."""
        return self.model.drift

    @property
    def noise_cov(self) -> Array:
        """Covariance per unit of time of the noise, without its jumps."""
        return self.model.noise_cov

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the terms in use, beyond the plain model."""
        return tuple(dict.fromkeys(finding.term for finding in self.findings if finding.term))

    @cached_property
    def mean(self) -> Array:
        """The level at which the series are expected to stay, as of the end of the data and without seasons.

        They return to it only if the fit is stable.
        """
        return dynamics.mean(self.model)

    @cached_property
    def half_lives(self) -> Array:
        """The time in which each mode of the system halves, shortest first; infinite if it does not decay."""
        return dynamics.mode_half_lives(self.model)

    @property
    def stable(self) -> bool:
        """Whether every deviation from the mean dies out."""
        return bool(np.isfinite(self.half_lives[-1]))

    @cached_property
    def _recursion(self) -> dynamics.Recursion:
        return dynamics.Recursion.of(self.model)

    @cached_property
    def _gram(self) -> Array:
        """The sum of state state' over the data, as the model expects it.

        A random walk varies about its own average as much as it spreads in a sixth of its steps.
        """
        return self.steps * self._recursion.state_cov(self.steps / 6)

    @property
    def _scale(self) -> Array:
        """Each series' standard unit."""
        return self.model.scale[: len(self.names)]

    @property
    def _format_1(self) -> bool:
        return self.evidence is None
