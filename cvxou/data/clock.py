"""How long each step is: one to a row on a calendar grid, and otherwise the time that passed."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array
from cvxou.data.rows import Times, elapsed

DAY = 86400.0
UNITS = {"day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0, "millisecond": 1e-3, "microsecond": 1e-6}
GRIDS = {"day": (1, 0), "week": (7, 0), "month": (30.5, 3), "quarter": (91.3, 4), "year": (365.25, 4)}
"""Days in a period, and how many more or fewer still count as one period."""
ON_GRID = 0.8
"""Dates are on a grid if this share of their steps is one period."""


@dataclass(frozen=True)
class Clock:
    """Turns gaps between stamps, in seconds or in the numbers given, into steps."""

    dt: float
    unit: str
    note: str
    typical: float = 1.0
    """The gap that makes a step of dt."""
    slack: float = 0.0
    """Gaps this close to the typical one are exactly one step."""
    longest: float = np.inf
    """A longer gap is a hole, which breaks the path."""
    calendar: bool = False

    def steps(self, gaps: Array) -> Array:
        """The length of each step, or 0 where none is taken."""
        others = 0.0 if self.calendar else np.where(gaps > self.longest, 0.0, gaps * (self.dt / self.typical))
        return np.where((np.abs(gaps - self.typical) <= self.slack) & (gaps > 0), self.dt, others)


def row_clock(dt: float | None) -> Clock:
    """The clock of rows that have no times."""
    if dt is None:
        return Clock(1.0, "step", "Time is counted in steps, one to a row; dt= (--dt) sets their length.")
    return Clock(dt, "time unit", f"Each row is one step of {dt:g} time units.")


def find_clock(before: Times, after: Times, dt: float | None, source: str) -> Clock:
    """The clock that fits a sample of steps, given by their two ends. `source` says where they come from."""
    gaps = elapsed(before, after)
    if before.dtype.kind == "M" and (grid := _calendar_grid(before, after)):
        period, days, slack = grid
        length = f" of {dt:g} time units" if dt else ""
        note = f"Time comes from {source}: each row is one {period}{length}."
        return Clock(dt or 1.0, "time unit" if dt else period, note, days * DAY, slack * DAY, calendar=True)

    typical, high = np.quantile(gaps, [0.5, 0.95], method="lower")
    # Once dt says that the steps are regular, jitter counts as rounding too.
    slack = 0.1 * typical if dt else min(1e-4 * typical + _rounding(after), 0.05 * typical)
    same = np.abs(gaps - typical) <= slack
    if same.mean() >= 0.5:
        typical = float(f"{gaps[same].mean():.12g}")
    elif dt:
        raise ValueError(
            f"dt= (--dt) sets the length of a regular step, but the times in {source} are irregular; "
            "leave dt out, or pass time=False (--time none) to count one step a row"
        )
    unit, size = "step" if typical == 1 and same.all() else "time unit", 1.0
    if after.dtype.kind in "mM":
        unit = next((name for name, size in UNITS.items() if typical >= 0.9 * size), "microsecond")
        size = UNITS[unit]
    note = f"Time comes from {source}: {'each' if same.all() else 'the typical'} step is {typical / size:g}"
    note += f" {unit}{'' if typical == size else 's'}" if after.dtype.kind in "mM" else ""
    if dt:
        unit, note = "time unit", f"{note}, counted as {dt:g} time units"
    return Clock(dt or float(typical / size), unit, note + ".", typical, slack, longest=10 * high)


def _rounding(times: Times) -> float:
    """How far rounding may have moved a gap between these times."""
    if times.dtype.kind != "f":
        return 0.0
    largest = np.abs(times).max()
    single = largest < 1e38 and (times.astype(np.float32) == times).all()
    return float(2 * np.spacing(np.float32(largest) if single else largest))


def _calendar_grid(before: Times, after: Times) -> tuple[str, float, float] | None:
    """The period that dates follow, if any, and the middle and half-width in days of the gaps it allows."""
    gaps = elapsed(before, after) / DAY
    days = np.round(gaps)
    whole = (days > 0) & (np.abs(gaps - days) <= 0.15)  # allows for a clock change or an early close
    if (days > 1).any():
        # Only the weekly pattern matters, not which days are the weekend, so count days from any one date.
        start, end = (np.round(elapsed(before[:1], ends) / DAY).astype("M8[D]") for ends in (before, after))
        use = np.bincount((np.concatenate([start, end]).astype(int) + 3) % 7, minlength=7)  # day 0: Thursday
        trading = use > 0.1 * use.max()
        if (
            trading.sum() in (5, 6)
            and np.mean(whole & (np.busday_count(start, end, trading) == 1)) >= ON_GRID
        ):
            return "trading day", 4.0, 3.5
    for period, (length, slack) in GRIDS.items():
        if np.mean(whole & (np.abs(days - length) <= slack)) >= ON_GRID:
            return period, length, 0.49 * length
    return None
