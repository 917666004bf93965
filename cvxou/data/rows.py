"""Rows of values with their times and path labels, which every input becomes, and their order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvxou.checks import Array, Index

Times = NDArray[Any]
"""datetime64, timedelta64 or numbers. Integers stay integers, so that nanosecond counts lose nothing.
Counters are complex, day + prompt * 1j, because NumPy orders those by day and then by prompt."""
HOUR = np.timedelta64(1, "h")
ZONES = ("Europe/Paris", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney")
"""One zone for each common rule of summer time."""


@dataclass(frozen=True)
class Rows:
    """Values, with their times and path labels if they have any."""

    values: Any
    times: Any = None
    labels: Any = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(*(None if column is None else column[rows] for column in vars(self).values()))

    def within(self) -> NDArray[np.bool_]:
        """Whether each row after the first is in the path of the row before."""
        return np.ones(len(self) - 1, bool) if self.labels is None else self.labels[1:] == self.labels[:-1]


def join(batches: Sequence[Rows]) -> Rows:
    """The batches end to end. A single batch is not copied."""
    if len(batches) == 1:
        return batches[0]
    columns = zip(*((rows.values, rows.times, rows.labels) for rows in batches), strict=True)
    return Rows(*(None if column[0] is None else np.concatenate(column) for column in columns))


def without_codes(values: NDArray[Any], codes: Iterable[Array]) -> NDArray[Any]:
    """`values` with NaN for the codes. Each holds a number for each column, or else NaN."""
    for code in codes:  # compared in the data's own precision, since -99.9 differs in float32
        values = np.where(values == code.astype(np.result_type(values, np.float32)), np.nan, values)
    return values


def elapsed(before: Times | np.datetime64, after: Times) -> Array:
    """after - before, in seconds for stamps. For counters, a night lasts for ever."""
    gaps = after - before
    if gaps.dtype.kind == "c":
        return np.where(gaps.real == 0, gaps.imag, np.inf)
    return gaps / np.timedelta64(1, "s") if gaps.dtype.kind == "m" else gaps.astype(float)


def show(time: Any) -> str:
    """A time as people write it."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto")).replace("T", " ")
    if isinstance(time, np.timedelta64):
        return f"{time / np.timedelta64(1, 's'):.15g} s"
    if isinstance(time, np.complexfloating):
        return f"{time.real:.15g}/{time.imag:.15g}"
    return f"{time:.15g}" if isinstance(time, np.floating) else str(time)


def counts_rows(gaps: Array, tolerance: float = 1e-6, share: float = 0.9) -> Any:
    """Whether each column of differences comes from a counter or a clock: most are equal, and not 0."""
    if len(gaps) < 4:
        return np.zeros(gaps.shape[1:], bool)
    middle = np.sort(gaps, axis=0)[len(gaps) // 2]
    return np.mean(np.abs(gaps - middle) < tolerance * np.abs(middle), axis=0) >= share


def instants(wall: Times, zone: str) -> Times:
    """Local times as UTC. An hour that comes twice is the second one once the clock has gone back."""
    import pandas as pd

    if len(wall) > 1 and np.mean(wall[1:] < wall[:-1]) > 0.5:
        return instants(wall[::-1], zone)[::-1]
    rows = np.arange(len(wall))
    fall = np.maximum.accumulate(np.where(wall <= wall[rows - 1], rows, 0))
    second = (fall > 0) & (wall[fall - 1] - wall[fall] < HOUR) & (wall - wall[fall] < HOUR)
    return pd.DatetimeIndex(wall).tz_localize(zone, ~second, "shift_forward").tz_convert(None).to_numpy()


def sort(rows: Rows, zone: str | None, notes: list[str]) -> tuple[Rows, str | None]:
    """Rows by path, in order of first appearance, and then by time; and the zone that local times were in.

    `zone` is that of local times, None to find it if an hour comes twice, or empty to leave them alone.
    """
    runs = np.flatnonzero(np.r_[True, ~rows.within()])
    if rows.labels is not None and len(labels := dict.fromkeys(rows.labels[runs].tolist())) < len(runs):
        numbers = {label: k for k, label in enumerate(labels)}
        paths = np.repeat([numbers[label] for label in rows.labels[runs]], np.diff(runs, append=len(rows)))
        rows = rows[np.argsort(paths, kind="stable")]
    if rows.times is None:
        return rows, zone
    if zone is None and rows.times.dtype.kind == "M" and not _one_way(rows):
        zone = next((zone for zone in ZONES if _one_way(_in_utc(rows, zone))), None)
        if zone:
            notes.append(f"An hour comes twice, so the times are local, with the summer time of {zone}.")
    if rows.times.dtype.kind == "m" and rows.times.max() <= 24 * HOUR and not _one_way(rows):
        midnights = rows.within() & (np.diff(rows.times) < -12 * HOUR)
        days = replace(rows, times=rows.times + 24 * HOUR * np.r_[0, midnights.cumsum()])
        rows = days if _one_way(days) else rows
    rows = _in_utc(rows, zone) if zone else rows
    times, within = rows.times, rows.within()
    if (falls := (times[1:] < times[:-1])[within]).any():
        order = "newest first" if falls.all() else "out of order"
        notes.append(f"The rows were {order}, and were put in time order.")
        rows = rows[np.lexsort((times, np.r_[0, np.cumsum(~within)]))]
    return rows, zone


def _one_way(rows: Rows) -> bool:
    times, within = rows.times, rows.within()
    return bool((times[1:] > times[:-1])[within].all() or (times[1:] < times[:-1])[within].all())


def _in_utc(rows: Rows, zone: str) -> Rows:
    """With local times as UTC, and without any blank rows for the hour that summer time skips."""
    times = instants(rows.times, zone)
    same = times[1:] == times[:-1]
    skipped = (np.r_[same, False] | np.r_[False, same]) & np.isnan(rows.values).all(axis=1)
    return replace(rows, times=times)[~skipped if skipped.any() else slice(None)]


def outline(rows: Rows, source: str) -> Index:
    """The rows at which a path starts or ends. This checks the order, so that they can stand for all."""
    within = rows.within()
    if rows.times is not None:
        for row in np.flatnonzero(within & (rows.times[1:] <= rows.times[:-1]))[:1]:
            before, after = map(show, rows.times[row : row + 2])
            place = source if rows.labels is None else f"{source}, path {rows.labels[row]}"
            fault = f"rows are out of order, with {after} after {before}, which a stream must not be"
            raise ValueError(
                f"{place}: {f'the time {after} is repeated' if after == before else fault}; correct the "
                "rows, or pass group= (--group) if they hold several paths, long= (--long) if several "
                "series, zone= (--zone) if the clock went back, or time=False (--time none) to ignore it"
            )
    return np.flatnonzero(np.r_[True, ~within] | np.r_[~within, True])
