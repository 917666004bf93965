"""One pass that finds what is missing, and the choice of series that keeps the most data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvxou.checks import Array, Index, Mask
from cvxou.data.chunks import LEAD, Chunk
from cvxou.data.rows import Times

ABSENT, BRIDGED, SEEN = range(3)
"""A cell is observed, or in a gap short enough for a fit to bridge, or neither."""
SAMPLE_ROWS = 8192
NEVER = np.iinfo(np.intp).max


@dataclass(frozen=True)
class Census:
    first: Array
    last: Array
    first_row: Index
    """NEVER for a series with no values."""
    last_row: Index
    last_time: Any
    """Of the last row that holds a value."""
    varies: Mask
    missing: Index
    moves: Index
    """Steps with the series observed at both ends."""
    steps: int
    """Steps that all the series can be fitted on together."""
    holes: int
    first_hole: Any
    """The time at which the first hole ends."""
    infinite: tuple[int, int] | None = None
    """Row and column of the first infinite value."""
    complete: int = 0
    """Evenly spread rows stand for the rest. This many of them have every value."""
    patterns: tuple[NDArray[np.int8], ...] = ()
    """The states of the cells in the other sampled rows."""

    def __add__(self, later: "Census") -> "Census":
        early, late = self.last_row >= 0, later.last_row >= 0
        return Census(
            np.where(early, self.first, later.first),
            np.where(late, later.last, self.last),
            np.minimum(self.first_row, later.first_row),
            np.maximum(self.last_row, later.last_row),
            later.last_time if late.any() else self.last_time,
            self.varies | later.varies | (early & late & (self.first != later.first)),
            self.missing + later.missing,
            self.moves + later.moves,
            self.steps + later.steps,
            self.holes + later.holes,
            self.first_hole if self.holes else later.first_hole,
            self.infinite or later.infinite,
            self.complete + later.complete,
            self.patterns + later.patterns,
        )


def take_census(rows: int, chunk: Chunk, times: Times | None) -> Census:
    """The census of one chunk of a table with `rows` rows."""
    start, lead, values = chunk.start, chunk.lead, chunk.values[chunk.lead :]
    count, series = values.shape
    stepped = chunk.steps > 0
    stride = -(-rows // SAMPLE_ROWS)
    sampled = slice(-start % stride, count, stride)
    complete = len(range(count)[sampled])
    infinite, patterns = None, []
    if np.isfinite(chunk.values).all():
        first, last = values[0].copy(), values[-1].copy()
        first_row, last_row = np.full(series, start), np.full(series, start + count - 1)
        steps = int(np.count_nonzero(stepped[lead:]))
        missing, moves = np.zeros(series, np.intp), np.full(series, steps)
    else:
        infinite = next(((start + int(i), int(j)) for i, j in np.argwhere(np.isinf(values))[:1]), None)
        seen = ~np.isnan(chunk.values)
        states = _states(seen, stepped)
        ready = (states != ABSENT).all(axis=1) & seen.any(axis=1)
        steps = int((stepped & ready & np.roll(ready, 1))[lead:].sum())
        moves = (stepped[:, None] & seen & np.roll(seen, 1, axis=0))[lead:].sum(axis=0)
        seen = seen[lead:]
        missing = count - seen.sum(axis=0)
        top, bottom = seen.argmax(axis=0), count - 1 - seen[::-1].argmax(axis=0)
        first, last = values[top, np.arange(series)], values[bottom, np.arange(series)]
        first_row = np.where(missing < count, start + top, NEVER)
        last_row = np.where(missing < count, start + bottom, -1)
        gappy = states[lead:][sampled][~seen[sampled].all(axis=1)]
        complete, patterns = complete - len(gappy), [gappy] * bool(len(gappy))

    varies = (first != last) & (last_row >= 0)
    if not varies.all():
        others = values[:, ~varies]
        varies[~varies] = ((others != first[~varies]) & ~np.isnan(others)).any(axis=0)
    holes, first_hole, last_time = 0, None, None
    if times is not None:
        ends = np.flatnonzero(~stepped[1:] & (chunk.paths[1:] == chunk.paths[:-1])) + 1
        ends = ends[ends >= lead]
        holes, first_hole = len(ends), times[ends[0]] if len(ends) else None
        last_time = times[max(last_row.max() - start, 0) + lead]
    counts = (missing, moves, steps, holes, first_hole, infinite, complete, tuple(patterns))
    return Census(first, last, first_row, last_row, last_time, varies, *counts)


def _states(seen: Mask, stepped: Mask) -> NDArray[np.int8]:
    """A cell is bridged if its series was seen fewer than LEAD rows before, with no break since."""
    rows = np.arange(len(seen), dtype=np.int32)
    stretch = np.maximum.accumulate(np.where(stepped, 0, rows))
    latest = np.maximum.accumulate(np.where(seen, rows[:, None], np.int32(-1)), axis=0)
    return (latest >= np.maximum(stretch, rows - LEAD + 1)[:, None]).astype(np.int8) + seen


def best_series(census: Census, allowed: Mask, rows: int, share: float) -> Mask:
    """The most series that still keep `share` of the largest number of values that can be fitted together.

    A row is fitted only if no chosen series is absent from it, so more series mean fewer rows.
    """
    if not census.patterns:
        return allowed
    states = np.concatenate([*census.patterns, np.full((1, len(allowed)), SEEN, np.int8)])
    weights = np.r_[np.ones(len(states) - 1), census.complete]
    absent, seen = states == ABSENT, states == SEEN
    density = (weights @ seen) / np.maximum(weights @ ~absent, 1)
    allowed = allowed & (density >= 0.5 * np.median(density[allowed]))  # the others are mostly holes
    lost = weights @ absent * (rows / weights.sum())
    safe = allowed & (lost < min(LEAD, rows / 4))

    # Grow nested sets, starting also from the series of a few rows in case the table has separate eras.
    pools = [allowed, *(allowed & (safe | ~row) for row in absent[:: len(absent) // 8 + 1])]
    distinct = {pool.tobytes(): pool for pool in pools}.values()
    options = [option for pool in distinct for option in _grow(safe, pool, absent, seen, weights)]
    most = max(cells for _, cells in options)
    return max((o for o in options if o[1] >= share * most), key=lambda o: (o[0].sum(), o[1]))[0]


def _grow(chosen: Mask, pool: Mask, absent: Mask, seen: Mask, weights: Array) -> list[tuple[Mask, float]]:
    """Add the series that costs the fewest rows, again and again. Gives each set with its count of values."""
    weights = weights * ~absent[:, chosen].any(axis=1)
    cost, values = weights @ absent, weights @ seen
    options = [(chosen, values[chosen].sum())]
    while (rest := pool & ~chosen).any():
        chosen = chosen.copy()
        best = np.where(rest, cost, np.inf).argmin()
        chosen[best] = True
        lost = np.flatnonzero(absent[:, best] & (weights > 0))
        cost, values = cost - weights[lost] @ absent[lost], values - weights[lost] @ seen[lost]
        weights[lost] = 0
        options.append((chosen, values[chosen].sum()))
    return options
