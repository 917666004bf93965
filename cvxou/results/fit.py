"""The result of `cvxou.fit`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cvxou import checks
from cvxou.checks import Array, Mask
from cvxou.data.names import position
from cvxou.estimation.records import Jumps, Model, Uncertainty, Validation
from cvxou.results import dynamics, inference, new_data, report, storage

if TYPE_CHECKING:
    from pandas import DataFrame

    from cvxou.convex.problem import Problem
    from cvxou.simulation import Seed

MAX_CELLS = 10**8
"""The most values in a forecast, its draws or an impulse response."""


class Forecast(NamedTuple):
    """Each table has a row for each step ahead and a column for each series."""

    mean: DataFrame
    low: DataFrame
    high: DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """dX = -drift (X - mean) dt + noise, fitted. drift[i, j] < 0 means that series j pushes series i up."""

    names: tuple[str, ...]
    model: Model
    penalty: str
    lam: float
    gap: float
    """A proven bound on how far the final problem is from its minimum, as a share of its depth."""
    problem: Problem | None
    """The final convex problem, in standardised units. It is not saved."""
    uncertainty: Uncertainty | None
    """None if the data cannot support standard errors."""
    validation: Validation | None
    """None if the data were too short to hold any out."""
    jumps: Jumps
    jump_times: tuple[str, ...]
    reverting: Mask
    """False for a series with no evidence of mean reversion."""
    steps: int
    unit: str
    last: Array
    """The last value of each series, from which forecasts start."""
    last_time: str
    path_names: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def drift(self) -> Array:
        return self.model.drift

    @property
    def noise_cov(self) -> Array:
        """Covariance per unit of time of the noise, without its jumps."""
        return self.model.noise_cov

    @cached_property
    def mean(self) -> Array:
        """The level at which the series are expected to stay. They return to it only if the fit is stable."""
        return dynamics.mean(self.model)

    @cached_property
    def half_lives(self) -> Array:
        """The time in which each mode of the system halves, shortest first; infinite if it does not decay."""
        return np.sort(dynamics.half_lives(self.model, dynamics.modes(self.model)))

    @property
    def stable(self) -> bool:
        """Whether every deviation from the mean dies out."""
        return bool(np.isfinite(self.half_lives[-1]))

    def summary(self) -> str:
        """What was found, how well it forecasts, and what was done to the data."""
        return report.text(self)

    __repr__ = summary

    def _repr_html_(self) -> str:
        return report.html(self)

    def confint(self, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper confidence limits for each entry of the drift, around the unpenalised estimate."""
        return inference.interval(self._supported(), inference.probability("level", level))

    def edges(self, fdr: float | None = None, *, level: float = 0.95) -> DataFrame:
        """The chosen edges, most significant first; or only those that pass the false discovery rate `fdr`.

        `weight` is drift[target, source]: a negative one means that a high source pushes the target up.
        The other figures describe the `unpenalised` estimate of the same entry: `low` and `high` are
        `confint(level)`, and `q_value` allows for all d (d - 1) candidate edges.
        """
        level = inference.probability("level", level)
        table = _frame(inference.edge_columns(self.names, self.model, self.uncertainty, level))
        if fdr is not None:
            self._supported()
            return table[table["q_value"] <= inference.probability("fdr", fdr)]
        return table if self.uncertainty else table.assign(note=inference.UNSUPPORTED)

    def drift_table(self) -> DataFrame:
        """The drift, with targets down the rows and sources across the columns."""
        return _frame(self.drift, self.names, self.names).rename_axis(index="target", columns="source")

    def series_table(self) -> DataFrame:
        """Each series' mean, noise level, half-life with the others held still, and count of jumps."""
        return _frame(report.series_columns(self)).set_index("series")

    def jump_table(self) -> DataFrame:
        """The jumps in time order; on a long path, only the largest."""
        return _frame(report.jump_columns(self))

    def noise_correlation(self) -> DataFrame:
        """Correlations of the noise: which series move together within a step."""
        scale = np.sqrt(np.diag(self.noise_cov))
        return _frame(self.noise_cov / np.outer(scale, scale), self.names, self.names)

    def stationary_cov(self) -> DataFrame:
        """The long-run covariance of the series, jumps included."""
        if not self.stable:
            raise ValueError("the fitted drift is not stable, so there is no stationary covariance")
        return _frame(dynamics.stationary_cov(self.model, self._step), self.names, self.names)

    def predict(self, x: Any, *, path: Any = None) -> Any:
        """For each row of `x`, the expected row one step later.

        Takes one row, an array, or a pandas or Polars frame (matched by name), and returns the same kind.
        If each path has its own mean, `path` names the one to use in place of the pooled mean.
        """
        centre = self._centre(path)
        rows, same_kind = new_data.unwrap("x", x, self.names)
        return same_kind(centre + self._step(rows - centre))

    def forecast(
        self,
        steps: int = 10,
        *,
        level: float = 0.9,
        names: Sequence[str | int] | None = None,
        start: Any = None,
        path: Any = None,
        draws: int = 2000,
        seed: Seed = 0,
    ) -> Forecast:
        """The expected rows after `start` (the end of the data by default), with bands of this coverage.

        The bands are quantiles of `draws` futures whose errors are resampled from the fit's own, so they
        include the risk of jumps. They do not include the error in the fitted drift. `names` keeps only
        those series, which saves time when there are many.
        """
        from cvxou.simulation import generator

        tail = (1 - inference.probability("level", level)) / 2
        centre, expected = self._origin(start, path)
        chosen = new_data.positions(self.names if names is None else names, self.names)
        rng, spread = generator(seed), _room("draws", draws, len(chosen))
        tables = mean, low, high = [_room("steps", steps, len(chosen)) for _ in range(3)]
        echo = np.eye(len(self.names))[chosen]  # what is left in the chosen series of a shock k steps old
        with np.errstate(over="ignore", invalid="ignore"):
            for k in range(steps):
                spread += self._shocks.through(echo).draw(rng, draws)
                expected, echo = self._step(expected), echo @ self._step.matrix
                mean[k] = (centre + expected)[chosen]
                low[k], high[k] = mean[k] + np.quantile(np.sort(spread.T), [tail, 1 - tail], axis=1)
        return Forecast(*(_by_step(table, 1, [self.names[k] for k in chosen]) for table in tables))

    def simulate(self, steps: int, *, start: Any = None, path: Any = None, seed: Seed = None) -> DataFrame:
        """One future of steps + 1 rows, from `start` (the end of the data), with resampled errors."""
        from cvxou.simulation import empty_path, generator, propagate

        centre, first = self._origin(start, path)
        rows = empty_path(checks.count("steps", steps) + 1, len(first))
        rows[0], rows[1:] = first, self._shocks.draw(generator(seed), steps) + self._step.offset
        propagate(np.ascontiguousarray(self._step.matrix), rows)
        return _by_step(rows + centre, 0, self.names)

    def impulse_response(self, source: str | int, steps: int = 20) -> DataFrame:
        """How every series is expected to move after `source` alone is raised by one of its own units."""
        rows = _room("steps", steps, len(self.names), extra=1)
        rows[0, position("source", source, self.names)] = 1
        with np.errstate(over="ignore", invalid="ignore"):
            for k in range(steps):
                rows[k + 1] = self._step.matrix @ rows[k]
        return _by_step(rows, 0, self.names)

    def score(self, data: Any, **reading: Any) -> float:
        """Skill on new data: 1 - (squared one-step error) / (a random walk's), averaged over the series.

        `data` and the keywords are read as by `cvxou.fit`.
        """
        return new_data.skill(self, self._step, data, reading)

    def save(self, file: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the fit as JSON, all at once or not at all. `cvxou.load` reads it back."""
        storage.save(self, file, overwrite)

    @cached_property
    def _step(self) -> dynamics.Transition:
        return dynamics.transition(self.model, self.model.dt)

    @cached_property
    def _shocks(self) -> dynamics.Shocks:
        return dynamics.shocks(self.model)

    def _supported(self) -> Uncertainty:
        if self.uncertainty is None:
            raise ValueError(f"this fit has {inference.UNSUPPORTED}")
        return self.uncertainty

    def _centre(self, path: Any) -> Array:
        if path is None:
            return self.model.centre
        number = position("path", path, self.path_names)
        return self.model.path_centres[number] if len(self.model.path_centres) else self.model.centre

    def _origin(self, start: Any, path: Any) -> tuple[Array, Array]:
        """The centre of a forecast, and its start as a deviation from that."""
        if start is None and path is not None:
            raise ValueError("path needs start, because the fit keeps only the end of the last path")
        if start is None and len(self.model.path_centres):
            return self.model.path_centres[-1], self.last - self.model.path_centres[-1]
        rows, _ = new_data.unwrap("start", self.last if start is None else start, self.names)
        return self._centre(path), checks.array("start", rows, (1, len(self.names)))[0] - self._centre(path)


def load(file: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. The file is plain data: nothing in it is run."""
    return storage.load(Fit, file)


def _frame(data: Any, index: Any = None, columns: Any = None) -> DataFrame:
    import pandas as pd

    return pd.DataFrame(data, index, columns, copy=True)


def _room(name: str, rows: int, series: int, extra: int = 0) -> Array:
    if checks.count(name, rows) * series > MAX_CELLS:
        raise ValueError(f"{name} times the number of series must be at most {MAX_CELLS:,}")
    return np.zeros((rows + extra, series))


def _by_step(rows: Array, first: int, names: Sequence[str]) -> DataFrame:
    if not np.isfinite(rows).all():
        raise ValueError("the fitted drift is not stable, and overflows over so many steps")
    return _frame(rows, range(first, first + len(rows)), names).rename_axis(index="step")
