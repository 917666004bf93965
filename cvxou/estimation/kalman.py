"""The kernel that walks along a chunk: a Kalman filter that sets jumps and bad values apart.

Only the cells that were missing in the last row are uncertain, beyond the steady error that measurement
noise leaves. So a step solves for those cells and for its own unknown ones, and for nothing else. Names:

    X   the rows less their level, NaN where missing; it becomes the filtered state
    W   row t is the step that ends in row t: its regressors first, and its innovation last
    E   each step's expected increment, from the regressors that W holds on entry; it becomes the raw residual
    h   each step's length over that of its bin, or 0 where there is no step
"""

import numpy as np

from cvxou.checks import Array, Index
from cvxou.runtime import kernel

JUMP, OUTLIER, MISSING, SKIPPED = 1, 2, 3, 4
"""Flags. An outlier is a jump that the next step undid. A cell is skipped if the model has memory and
the last two rows lack it, because the filter does not track the errors of the older increments."""

CUT = 3.5
"""A residual is a jump beyond this many noise levels. With no jumps, that costs under 1% in variance."""

SPIKE = 2 * CUT
"""A forecast doubts a row only beyond this many levels, where noise with heavy tails seldom reaches."""

SPAN = 32
"""The steps over which a series' local noise level is averaged, so that a volatile spell is not jumps."""


@kernel
def run(
    X: Array,
    W: Array,
    E: Array,
    h: Array,
    bins: Index,
    damping: Array,
    moves: Array,
    blocks: Array,
    variances: Array,
    limits: Array,
    rebound: Array,
    measurement: Array,
    drivers: Array,
    lags: int,
    first: int,
    used: np.ndarray,
    flags: np.ndarray,
    H: Array,
    unseen: Array,
    sizes: Array,
) -> None:
    """Filter every row, and from row `first` on add up `unseen` and `sizes`.

    Args:
        damping: What each increment is multiplied by as it enters the memory.
        moves: (bins, lags * d, d): the increment that each regressor causes.
        blocks: (bins, 2 d, 2 d): [-T, I]' precision [-T, I] for the transition T.
        variances: (bins, d): of the innovations.
        limits: (d,): a squared residual is a jump beyond this many times its variance.
        rebound: (2, d): for forecasts, each series' typical error, and the share of a spike that its state
            leaves out.
        drivers: (k, 2 d + k): the drivers' push, gain and persistence, side by side.
        used, flags, H: Filled with whether each step counts, each cell's flag, and the drivers' state.
        unseen: (bins, 2, d, d): covariances of the cells that a step could not see, at its end and start.
        sizes: (5, d): the sum and count of the squared standardised residuals that are not jumps; and the
            sums of the squared raw residuals and increments, and their count.
    """
    rows, d = X.shape
    count, last = len(drivers), W.shape[1] - d
    system, prior, cov = np.empty((2 * d + 1, 2 * d + 1)), np.empty((d, d)), np.empty((d, d))
    cells, absent = np.empty(2 * d, np.intp), np.empty(d, np.intp)
    r, pull, change, local, width = np.empty(d), np.empty(d), np.zeros(d), np.ones(d), np.empty(d)
    shift, before, unmet = np.zeros(d), np.zeros(d), np.zeros(d, np.bool_)
    noisy, doubts, jumps, age, steps, calm, total = False, 0, 0, 0, 0, 0, 0
    guarded, doubted, recent = False, np.zeros(d, np.bool_), np.ones(d)
    for j in range(d):
        noisy |= measurement[j] > 0
        guarded |= rebound[1, j] > 0
    for t in range(rows):
        x, w, e, b, ratio, flag = X[t], W[t], E[t], bins[t], h[t], flags[t]
        move, block, variance = moves[b], blocks[b], variances[b]
        if t > 0:
            state = X[t - 1]
            for j in range(d if jumps > 0 and ratio > 0 else 0):  # was the last row's jump a bad value?
                if flags[t - 1, j] == JUMP and flags[t - 2, j] != OUTLIER:
                    keeps, size = 1 + move[j, j], E[t - 1, j] - W[t - 1, last + j]
                    back = state[j] - x[j] + (keeps - 1) * size
                    spike = keeps < 0.5 and size * size > 9 * limits[j] * variance[j]
                    if spike or (keeps >= 0.5 and back * size > keeps * size * size / 2):
                        flags[t - 1, j], absent[doubts] = OUTLIER, j
                        state[j], change[j] = state[j] - size, change[j] - size * damping[t - 1]
                        for a in range(doubts):
                            prior[a, doubts] = prior[doubts, a] = cov[a, doubts] = cov[doubts, a] = 0.0
                        prior[doubts, doubts], cov[doubts, doubts] = 1 / variance[j], variance[j]
                        doubts += 1
            for j in range(d):
                r[j] = state[j] - w[j]
                w[j] = state[j]
            for j in range(d if noisy or doubts > 0 else 0):
                if r[j] != 0:
                    _add(e, move[j], r[j] * ratio)
            if lags > 1 and age > 0:
                for j in range(d, lags * d):
                    w[j] = change[j - d] if j < 2 * d else W[t - 1, j - d]
                    w[j] += shift[j - 2 * d] if 2 * d <= j < 3 * d else 0.0
                    _add(e, move[j], w[j] * ratio)
            for k in range(count):
                _add(e, drivers[k], H[t - 1, k] * min(ratio, 1.0))
        if t == 0 or ratio == 0:  # a path starts, and its missing cells have their stationary variance
            doubts = jumps = age = 0
            for j in range(d):
                before[j], unmet[j], e[j] = x[j], False, np.nan
                if np.isnan(x[j]):
                    times = 1 / min(max(1 - (1 + move[j, j]) ** 2, 0.01), 1.0)
                    x[j], flag[j], absent[doubts], unmet[j] = 0.0, MISSING, j, times > SPAN
                    for a in range(doubts):
                        prior[a, doubts] = prior[doubts, a] = cov[a, doubts] = cov[doubts, a] = 0.0
                    cov[doubts, doubts] = times * variance[j]
                    prior[doubts, doubts] = 1 / cov[doubts, doubts]
                    doubts += 1
            continue

        state, odd = X[t - 1], 0
        for j in range(d):
            width[j] = variance[j] * ratio
        for a in range(doubts):
            j = absent[a]
            for i in range(d):
                width[i] += move[j, i] * move[j, i] * cov[a, a]
            width[j] += (1 + 2 * move[j, j]) * cov[a, a]
        own = 1.0 if t >= first else 0.0
        for j in range(d):
            expected = state[j] + e[j]
            r[j] = e[j] = x[j] - expected
            square, limit = r[j] * r[j] / width[j], limits[j] * max(local[j], 1.0)
            # A stale quote says nothing about a move's size.
            plain, moved = square <= limit, x[j] != before[j]
            odd += not plain
            sizes[0, j] += square * own if plain & moved else 0.0
            sizes[1, j] += own if plain & moved else 0.0
            step = x[j] - before[j]
            sizes[2, j] += r[j] * r[j] * own if step == step else 0.0
            sizes[3, j] += step * step * own if step == step else 0.0
            sizes[4, j] += own if step == step else 0.0
            level = min(square, limit) / limits[j] * CUT**2
            local[j] += (level - local[j]) / SPAN if moved & (square >= 0) else 0.0
            before[j], pull[j], width[j] = x[j], expected, 0.0 if plain else 1.0

        unknown, jumps, gaps, age = doubts, 0, 0, age + 1
        usable = age >= lags
        for a in range(doubts):
            j = cells[a] = absent[a]
            if lags > 1 and flags[t - 1, j] == flags[t - 2, j] == MISSING and not np.isnan(x[j]):
                odd, width[j], flag[j] = odd + 1, 1.0, SKIPPED
            usable &= not (unmet[j] and not np.isnan(x[j]))
            unmet[j] &= np.isnan(x[j])
        for kind in range(2 if odd > 0 else 0):
            for j in range(d):
                if width[j] > 0 and np.isnan(x[j]) == (kind == 1):
                    flag[j], cells[unknown], r[j] = max(flag[j], JUMP + 2 * kind), d + j, 0.0
                    unknown, jumps, gaps = unknown + 1, jumps + (flag[j] == JUMP), gaps + kind
        if jumps > 1:  # far more jumps than chance allows are one event, which most likely hit the rest too
            rate = total / (steps + 1)
            # The share of calm steps gives a Poisson rate that such events barely raise.
            if calm > steps / 10:
                rate = min(rate, np.log((steps + 1) / calm))
            usable &= jumps <= 1 + rate + 3.5 * np.sqrt(rate)
        steps, calm, total = steps + 1, calm + (jumps == 0), total + jumps
        used[t] = usable = usable and gaps < d
        tally = usable and t >= first
        for a in range(doubts if tally else 0):
            for c in range(doubts):
                unseen[b, 1, absent[a], absent[c]] += cov[a, c] / ratio

        # Sweep the normal equations of the last row's errors and of this row's unknown residuals.
        for a in range(unknown):
            row = block[cells[a]]
            for c in range(unknown):
                system[a, c] = row[cells[c]] / ratio + (prior[a, c] if max(a, c) < doubts else 0.0)
            system[a, unknown] = -_dot(row[d:], r) / ratio
        kept = unknown - gaps
        for a in range(unknown):
            if a == kept:  # what remains is the precision of this row's missing cells
                for i in range(gaps):
                    for c in range(gaps):
                        prior[i, c] = system[kept + i, kept + c]
            pivot = system[a, : unknown + 1]
            inverse = 1 / max(pivot[a], 1e-14)
            pivot[a] = 1.0
            for c in range(unknown + 1):
                pivot[c] *= inverse
            for i in range(unknown):
                if i != a:
                    factor, system[i, a] = system[i, a], 0.0
                    _add(system[i, : unknown + 1], pivot, -factor)
        for a in range(doubts, unknown):
            r[cells[a] - d] = system[a, unknown]
            for c in range(doubts, unknown if tally else 0):
                unseen[b, 0, cells[a] - d, cells[c] - d] += system[a, c] / ratio
        for j in range(d):
            w[last + j], shift[j] = r[j], 0.0
        for a in range(kept, unknown):
            j = cells[a] - d
            x[j] = pull[j] + r[j]
        for a in range(doubts):
            shift[absent[a]] = system[a, unknown]
        for j in range(d if noisy else 0):  # take the measurement noise out of the row
            row = block[d + j]
            x[j] -= measurement[j] * (_dot(row[d:], r) + (_dot(row[:d], shift) if doubts else 0.0))
        for j in range(d if guarded else 0):
            square = (r[j] / rebound[0, j]) ** 2 / ratio
            doubted[j] = not doubted[j] and flag[j] == 0 and square > SPIKE**2 * max(recent[j], 1.0)
            recent[j] += (min(square, CUT**2 * max(recent[j], 1.0)) - recent[j]) / SPAN
            x[j] -= rebound[1, j] * r[j] if doubted[j] else 0.0
        for j in range(d if lags > 1 else 0):
            change[j] = (x[j] - state[j] - shift[j]) * damping[t]
        for k in range(count):
            H[t, k] = _dot(drivers[k, d : 2 * d], r) + _dot(drivers[k, 2 * d :], H[t - 1])

        doubts = gaps
        for a in range(gaps):  # the measurement noise of a missing cell is no part of the state
            j = absent[a] = cells[kept + a] - d
            gain = 1 - measurement[j] * block[d + j, d + j]
            width[a] = np.sqrt(
                max(1 - (1 - gain * gain) * variance[j] / system[kept + a, kept + a], gain * gain)
            )
        for a in range(gaps):
            for c in range(gaps):
                cov[a, c] = system[kept + a, kept + c] * width[a] * width[c]
                prior[a, c] /= width[a] * width[c]


@kernel
def _add(target: Array, source: Array, factor: float) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@kernel
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for j in range(len(right)):
        total += left[j] * right[j]
    return total


@kernel
def smooth(rows: Array, decay: float, result: Array) -> None:
    for t in range(1, len(rows)):
        for j in range(rows.shape[1]):
            result[t, j] = decay * result[t - 1, j] + (1 - decay) * rows[t - 1, j]
