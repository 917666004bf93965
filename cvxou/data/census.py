"""What one pass finds out about each column: its range, its ends, and how much of it is missing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxou.checks import Array, Index


@dataclass(frozen=True)
class Census:
    count: Index
    first: Array
    last: Array
    first_row: Index
    last_row: Index
    """-1 for a column with no values."""
    ends: Array
    """(2, columns): minus the least value, and the greatest. NaN for a column with no values."""
    inner: Array
    """The same for a sample of the values that lie strictly between those two."""
    span: tuple[float, float]
    blank: int
    """Rows in which no series has a value."""
    holes: int
    first_hole: int

    def __add__(self, later: "Census") -> "Census":
        early, late = self.count > 0, later.count > 0
        return Census(
            self.count + later.count,
            np.where(early, self.first, later.first),
            np.where(late, later.last, self.last),
            np.where(early, self.first_row, later.first_row),
            np.maximum(self.last_row, later.last_row),
            np.fmax(self.ends, later.ends),
            np.fmax(self.inner, later.inner),
            (min(self.span[0], later.span[0]), max(self.span[1], later.span[1])),
            self.blank + later.blank,
            self.holes + later.holes,
            self.first_hole if self.holes else later.first_hole,
        )


def take_census(series: int, chunk: Any) -> Census:
    values, times = chunk.values[chunk.lead :], chunk.times[chunk.lead :]
    (rows, size), columns = values.shape, np.arange(values.shape[1])
    ends = extremes(values, np.minimum, np.maximum)
    count, top, bottom, blank = np.full(size, rows), np.zeros(size, np.intp), np.full(size, rows - 1), 0
    if np.isnan(ends).any():
        ends, seen = extremes(values), ~np.isnan(values)
        count, top, bottom = seen.sum(axis=0), seen.argmax(axis=0), rows - 1 - seen[::-1].argmax(axis=0)
        blank = rows - np.count_nonzero(seen[:, :series].any(axis=1))
    sample = values[:: rows // 64 + 1]
    inner = extremes(np.where((sample > -ends[0]) & (sample < ends[1]), sample, np.nan))
    holes = np.flatnonzero((chunk.steps[1:] == 0) & (chunk.paths[1:] == chunk.paths[:-1])) + 1 - chunk.lead
    places = chunk.start + top, np.where(count > 0, chunk.start + bottom, -1)
    rest = (float(times.min()), float(times.max())), int(blank), len(holes), chunk.start + holes[:1].sum()
    return Census(count, values[top, columns], values[bottom, columns], *places, ends, inner, *rest)


def extremes(values: Array, least: Any = np.fmin, greatest: Any = np.fmax) -> Array:
    """Minus each column's least value, and its greatest. NumPy is quick only along long rows, so join some."""
    size, cut = values.shape[1], len(values) // 32 * 32
    wide, rest = values[:cut].reshape(-1, 32 * size), values[cut:]
    parts = [[pick.reduce(wide).reshape(32, size), rest] if cut else [rest] for pick in (least, greatest)]
    return np.array([-least.reduce(np.concatenate(parts[0])), greatest.reduce(np.concatenate(parts[1]))])
