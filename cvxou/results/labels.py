"""Give each forecast the time that it is for, in the terms of the table that it came from."""

from typing import Any

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data.clock import Clock
from cvxou.data.rows import show


def later(index: Any, reached: Index, beyond: Index, clock: Clock | None, times: Array) -> Any:
    """The labels that lie `beyond` steps past the rows `reached` of a pandas index in time order.

    `times` are those rows' places on `clock`, if they have any. Labels that are not times stay as they are.
    """
    import pandas as pd

    if isinstance(index, pd.MultiIndex):
        *outer, inner = (index.get_level_values(level) for level in range(index.nlevels))
        return pd.MultiIndex.from_arrays([*outer, later(inner, reached, beyond, clock, times)])
    if isinstance(index, pd.PeriodIndex):
        return index[reached] + beyond
    if index.dtype.kind in "iu" and index.name is None:  # These are row numbers.
        stride = (
            index.step if isinstance(index, pd.RangeIndex) else -1 if clock and index[0] > index[-1] else 1
        )
        return index + stride * (reached + beyond - np.arange(len(index)))
    kept, ends = index[reached], beyond > 0
    if clock is not None and clock.dated and index.dtype.kind in "MO":
        stamps = clock.stamps(times[ends] + beyond[ends] * clock.dt)
        if isinstance(index, pd.DatetimeIndex):
            same = stamps.tz is not None and index.tz is not None
            stamps = stamps.tz_convert(index.tz) if same else stamps.tz_localize(None).tz_localize(index.tz)
        elif pd.to_datetime(index[:1], errors="coerce", format="mixed").isna().any():
            return index
        else:
            stamps = pd.Index([show(stamp) for stamp in stamps.tz_localize(None).to_numpy()])
        places = np.argsort(np.r_[np.flatnonzero(~ends), np.flatnonzero(ends)])
        return kept[~ends].append(stamps)[places].rename(index.name)
    if index.dtype.kind not in "iufmM" or (stride := _stride(index, clock)) is None:
        return index
    if index.dtype.kind in "iuf":
        return (kept + beyond * stride).rename(index.name)
    last = [label + int(count) * stride for label, count in zip(kept[ends], beyond[ends], strict=True)]
    labels = kept.to_series()
    labels[ends] = last
    return pd.Index(labels, name=index.name)


def _stride(index: Any, clock: Clock | None) -> Any:
    """One typical step in the terms of an index, or None if it does not show one."""
    import pandas as pd

    if clock is not None and clock.kind == "numbers" and index.dtype.kind in "iuf":
        return int(clock.typical) if index.dtype.kind != "f" and clock.typical % 1 == 0 else clock.typical
    if clock is not None and clock.kind == "durations":
        return pd.Timedelta(seconds=clock.typical)
    if index.dtype.kind in "mM" and (freq := index.freq or (len(index) > 2 and index.inferred_freq)):
        return pd.tseries.frequencies.to_offset(freq)
    gaps = (index[1:] - index[:-1]).sort_values()
    return gaps[len(gaps) // 2] if len(gaps) else 1 if index.dtype.kind in "iu" else None
