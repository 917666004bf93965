"""The model's time axis: where each row lies on it, and how long each step is."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxou.checks import Array
from cvxou.data.names import INDEX
from cvxou.data.rows import Times, elapsed, instants

DAY = 86400.0
YEAR = 365.2425 * DAY
UNITS = {"day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0, "millisecond": 1e-3, "microsecond": 1e-6}
GRIDS = {"day": DAY, "week": 7 * DAY, "month": YEAR / 12, "quarter": YEAR / 4, "year": YEAR}
ON_GRID = 0.8
"""Dates are on a grid if this share of their steps is one period."""


@dataclass(frozen=True)
class Clock:
    """Places the data's own times on the model's axis, and back. It is saved with a fit.

    Example:
        >>> Clock(unit="hour", kind="stamps", origin="2024-01-01", typical=3600.0).times(["2024-01-02"])
        array([24.])
    """

    dt: float = 1.0
    """The typical step, in the model's unit."""
    unit: str = "step"
    kind: str = "rows"
    """What gave the times: "rows", "numbers", "counters", "durations" or "stamps"."""
    typical: float = 1.0
    """The gap that makes a step of dt, in seconds or in the numbers given."""
    slack: float = 0.0
    """Gaps this close to the typical one are exactly one step."""
    longest: float = 1e300
    """A longer gap is a hole, which breaks the path."""
    origin: str = ""
    """The stamp at time 0."""
    grid: str = ""
    """The calendar period that each row counts as, if there is one."""
    weekdays: str = ""
    """The days on which time passes, from Monday, as in "1111100"; empty for all."""
    anchor: str = ""
    """The pandas offset that monthly stamps keep to, such as "ME" for month ends."""
    zone: str = ""
    aware: bool = True
    """Whether the data's own stamps carried the zone."""
    cycle: float = 0.0
    """The length of a day in prompts, for counters."""
    source: str = ""
    """The columns that gave the times, with a comma and a space between them."""

    @property
    def dated(self) -> bool:
        return self.kind == "stamps"

    @property
    def timed(self) -> bool:
        return self.kind != "rows"

    @property
    def periods(self) -> dict[str, float]:
        """The calendar's periods that are longer than a step, in the model's unit."""
        share = self.weekdays.count("1") / 7 or 1.0
        seconds = {"day": DAY, "week": 7 * DAY * share, "year": YEAR * share} if self.dated else {}
        return {name: size / self.typical * self.dt for name, size in seconds.items() if size > self.typical}

    def times(self, stamps: Any) -> Array:
        """The position on the axis of each stamp, duration or number."""
        if not self.dated:
            return self.positions(np.atleast_1d(stamps))
        import pandas as pd

        index = pd.Index(stamps if np.ndim(stamps) else [stamps])
        return self.positions(as_stamps(index, self.zone))

    def stamps(self, times: Any) -> Any:
        """The inverse of `times`, as a pandas index."""
        import pandas as pd

        counts = np.atleast_1d(np.asarray(times, float)) / self.dt
        if not self.timed:
            return pd.Index(counts * self.dt)
        if self.kind not in ("stamps", "durations"):
            return pd.Index(counts * self.typical)
        origin = np.datetime64(self.origin or "NaT", "us")
        whole = np.floor(counts + 1e-6).astype(np.int64)
        start: Any = origin if self.dated else np.timedelta64(0, "us")
        if self.weekdays:
            day = origin.astype("M8[D]")
            start = np.busday_offset(day, whole, "forward", self.weekdays) + (origin - day)
        elif self.anchor:
            months = origin.astype("M8[M]") + whole * round(12 * self.typical / YEAR)
            first = pd.DatetimeIndex(months.astype("M8[us]"))
            if self.anchor == "MS":
                first += pd.to_timedelta(np.minimum(first.days_in_month, pd.Timestamp(origin).day) - 1, "D")
            else:
                first += 0 * pd.tseries.frequencies.to_offset(self.anchor)
            start = first.to_numpy("M8[us]") + (origin - origin.astype("M8[D]"))
        rest = (counts - whole).round(6) if self.weekdays or self.anchor else counts
        index = pd.Index(start + np.round(rest * self.typical * 1e6).astype("m8[us]"))
        if self.zone:
            wall = self.zone if self.grid or self.weekdays else "UTC"
            index = index.tz_localize(wall, np.ones(len(index), bool), "shift_forward").tz_convert(self.zone)
        return index if self.aware else index.tz_localize(None)

    def local(self, times: Times) -> Times:
        """Instants as the wall clock showed them."""
        if self.zone in ("", "UTC"):
            return times
        import pandas as pd

        return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.zone).tz_localize(None).to_numpy()

    def positions(self, times: Times) -> Array:
        """`times`, for the reader's own arrays, in which stamps with a zone are in UTC."""
        if times.dtype.kind == "c":
            return (times.real * self.cycle + times.imag) * (self.dt / self.typical)
        if not self.dated:
            scale = self.dt / self.typical if self.timed else 1.0
            return elapsed(np.zeros_like(times), times) * scale
        origin = np.array([self.origin], "M8")
        times = self.local(times) if self.grid or self.weekdays else times
        counts = elapsed(origin, times) / self.typical
        counts = counts.round() if self.grid else counts
        if self.weekdays:
            first, days = origin.astype("M8[D]"), np.floor(counts)
            dates = first + days.astype("m8[D]")
            counts = np.busday_count(first, dates, self.weekdays) + counts - days
        return counts * self.dt

    def steps(self, times: Times) -> Array:
        """The length of the step between each two rows, or 0 across a hole."""
        gaps = elapsed(times[:-1], times[1:])
        steps = gaps * (self.dt / self.typical)
        if self.weekdays:
            between = np.diff(self.positions(times))
            steps = np.where(gaps > DAY / 2, self.dt if self.grid else np.maximum(between, steps / 7), steps)
        steps[np.abs(gaps - self.typical) <= self.slack] = self.dt
        steps[(gaps > self.longest) | (gaps <= 0)] = 0.0
        return steps

    def describe(self) -> str:
        """A sentence for the summary."""
        source = {"": "the times given", INDEX: "the index"}.get(self.source, repr(self.source))
        if not self.timed:
            if self.unit == "step":
                return "Time is counted in steps, one to a row; dt= (--dt) sets their length."
            return f"Each row is one step of {self.dt:g} {self.unit}s."
        if self.grid:
            length = f" of {self.dt:g} time units" * (self.unit == "time unit")
            return f"Time comes from {source}: each row is one {self.grid}{length}."
        unit, size = _unit(self.typical) if self.kind in ("stamps", "durations") else ("", 1.0)
        step = f"{self.typical / size:g}" + f" {unit}{'s' * (self.typical != size)}" * bool(unit)
        counted = f", counted as {self.dt:g} time units" * (self.dt != self.typical / size)
        return f"Time comes from {source}: the typical step is {step}{counted}."


def as_stamps(index: Any, zone: str) -> Times:
    """A pandas index as datetime64: in UTC if there is a zone, and otherwise as the wall clock showed it."""
    import pandas as pd

    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else pd.DatetimeIndex(index)
    if zone and index.tz is None:
        return instants(index.to_numpy(), zone)
    return (index.tz_convert(None) if zone else index.tz_localize(None)).to_numpy()


def find_clock(clock: Clock, before: Times, after: Times, dt: float | None) -> Clock:
    """`clock` with the unit and the step that fit a sample of steps, given by their two ends."""
    if clock.dated and (grid := _calendar(clock, clock.local(before), clock.local(after))):
        return replace(grid, dt=dt, unit="time unit") if dt else grid
    gaps = elapsed(before, after)
    if clock.dated:
        clock = replace(clock, origin=str(before[0]))
    elif clock.kind == "counters":
        gaps = gaps[np.isfinite(gaps)] if np.isfinite(gaps).any() else np.ones(1)
        clock = replace(clock, cycle=float(np.ptp(np.r_[before, after].imag) + gaps.min()))

    ordered = np.sort(gaps)
    typical, high = ordered[(len(gaps) - 1) // 2], ordered[int(0.95 * (len(gaps) - 1))]
    # Once dt says that the steps are regular, jitter counts as rounding too.
    slack = 0.1 * typical if dt else min(1e-4 * typical + _rounding(after), 0.05 * typical)
    same = np.abs(gaps - typical) <= slack
    if same.mean() >= 0.5:
        typical = float(f"{gaps[same].mean():.12g}")
    elif dt:
        raise ValueError(
            "dt= (--dt) sets the length of a regular step, but the times are irregular; "
            "leave dt out, or pass time=False (--time none) to count one step a row"
        )
    unit, size = "step" if typical == 1 and (gaps % 1 == 0).all() else "time unit", 1.0
    if clock.kind in ("stamps", "durations"):
        unit, size = _unit(typical)
    clock = replace(clock, typical=float(typical), slack=float(slack), longest=float(10 * high))
    return replace(clock, dt=dt or float(typical / size), unit="time unit" if dt else unit)


def adopt(fitted: Clock, own: Clock, stepped: bool, dt: float | None) -> Clock:
    """A fit's clock, for new data that have the clock `own`. It knows their step if they are `stepped`."""
    if not own.timed or not (fitted.timed or stepped):
        return Clock(dt or fitted.dt, fitted.unit)
    if not fitted.timed:  # numbers are in the unit of the fit's dt if it had one; else a step is a step
        real = dt or (own.kind == "numbers" and "step" not in (fitted.unit, own.unit))
        return replace(own, dt=own.dt if real else fitted.dt, unit=fitted.unit)
    if own.kind != fitted.kind:
        raise ValueError(
            f"the times of the fit are {fitted.kind}, but those of these data are {own.kind}; "
            "pass time=False (--time none) to count one of the fit's steps a row"
        )
    if not stepped or (fitted.grid and abs(own.typical / fitted.typical - 1) < 0.2):
        return fitted
    if fitted.grid and fitted.weekdays and own.typical % DAY == 0 and own.typical < 5 * DAY:  # a long weekend
        return fitted
    if fitted.grid:  # off the grid, the origin is an instant
        instant = fitted.zone and not fitted.weekdays
        origin = str(instants(np.array([fitted.origin], "M8"), fitted.zone)[0]) if instant else fitted.origin
        fitted = replace(fitted, grid="", anchor="", slack=0.0, origin=origin)
    return replace(fitted, longest=max(fitted.longest, own.longest))


def _unit(seconds: float) -> tuple[str, float]:
    name = next((name for name, size in UNITS.items() if seconds >= 0.9 * size), "microsecond")
    return name, UNITS[name]


def _rounding(times: Times) -> float:
    """How far rounding may have moved a gap between these times."""
    if times.dtype.kind != "f":
        return 0.0
    largest = np.abs(times).max()
    single = largest < 1e38 and (times.astype(np.float32) == times).all()
    return float(2 * np.spacing(np.float32(largest) if single else largest))


def _calendar(clock: Clock, before: Times, after: Times) -> Clock | None:
    """The clock of dates that follow a period of the calendar."""
    gaps = elapsed(before, after) / DAY
    days = np.round(gaps)
    whole = (days > 0) & (np.abs(gaps - days) <= 0.15)  # allows for a clock change or an early close
    if whole.mean() < ON_GRID:
        return None
    clock, first = replace(clock, origin=str(before[0])), before[:1].astype("M8[D]")
    start, end = (first + (elapsed(before[:1], t) / DAY).round().astype("m8[D]") for t in (before, after))
    dates = np.r_[start, end]
    use = np.bincount((dates.astype(int) + 3) % 7, minlength=7)  # day 0 was a Thursday
    weekdays = "".join("01"[int(count > 0.1 * use.max())] for count in use)
    if (days > 1).any() and weekdays.count("1") in (5, 6):
        on_grid = np.mean(whole & (np.busday_count(start, end, weekdays) == 1)) >= ON_GRID
        if on_grid:
            grid = "trading day"
            return replace(clock, unit=grid, grid=grid, typical=DAY, longest=7.5 * DAY, weekdays=weekdays)
    for grid, size in GRIDS.items():
        monthly = size > 7 * DAY
        if np.mean(whole & (np.abs(days - size / DAY) <= 4 * monthly)) >= ON_GRID:
            clock = replace(clock, unit=grid, grid=grid, typical=size, slack=0.49 * size, longest=1.49 * size)
            return replace(clock, anchor=_anchor(dates)) if monthly else clock
    return None


def _anchor(dates: Times) -> str:
    import pandas as pd

    index, offset = pd.DatetimeIndex(dates), pd.tseries.frequencies.to_offset
    shares = {name: np.mean(index + 0 * offset(name) == index) for name in ("MS", "ME", "BMS", "BME")}
    return max(shares, key=shares.__getitem__) if max(shares.values()) > 0.5 else "MS"
