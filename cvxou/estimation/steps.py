"""From a chunk of rows to its steps, with jumps and missing values replaced by what the model expects.

The kernels share these names. Row t of each array is the step that ends in row t of the chunk:

    Z  [x, 1, dx]: the step's starting point, a constant, and its increment, which is NaN if unobserved
    h  its length, or 0 if there is no step
    E  the increment that the pilot model expects, per unit of time
    R  the residual over sqrt(h)
"""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array, Index, Mask
from cvxou.data.panel import LEAD, Chunk
from cvxou.runtime import kernel

SPAN = 32
"""Steps that share one local noise level, so that a volatile spell is not taken for jumps."""

CUT = 3.5
"""A residual is replaced beyond this many noise levels. With no jumps, that costs under 1% in variance."""


@dataclass(frozen=True)
class Pilot:
    """A rough model, good enough to say what each step should have been."""

    slope: Array
    """(d + 1, d): the expected increment per unit of time is [x, 1] @ slope."""
    precision: Array | None
    """Of the noise, if it is correlated."""
    cut: float
    """CUT, or infinity to keep the jumps."""


@dataclass(frozen=True)
class Steps:
    design: Array
    """Rows [x sqrt(h), sqrt(h), dx / sqrt(h)], all zero where there is no step."""
    lengths: Array
    flags: Mask | None = None
    """Which increments were replaced. This and the rest are None if none could be."""
    residuals: Array | None = None
    """Before any was replaced, over sqrt(h); NaN if unobserved."""
    levels: Array | None = None
    """The noise level of each series in each span."""

    def replaced(self, rows: slice) -> Index:
        """For each series, the number of its increments in these rows that were replaced."""
        size = self.design.shape[1] // 2
        return np.zeros(size, np.intp) if self.flags is None else _count(self.flags[rows], self.lengths[rows])


def chunk_steps(chunk: Chunk, origins: Array, pilot: Pilot | None, increments: Array | None = None) -> Steps:
    """The steps of every row of the chunk, its lead included, measured from each path's origin."""
    rows, size = chunk.values.shape
    design, lengths = np.empty((rows, 2 * size + 1)), chunk.steps.copy()
    values = chunk.values.view()
    values.flags.writeable = False  # one array type, so the kernel compiles once
    paths = np.minimum(chunk.paths, len(origins) - 1)
    gaps = _differences(values, origins, paths, lengths, design)
    if increments is not None:
        design[:, size + 1 :] = np.where(np.isnan(design[:, size + 1 :]), np.nan, increments)
    if pilot is None and not gaps:
        _weigh(design, lengths)
        return Steps(design, lengths)

    pilot = pilot or Pilot(np.zeros((size + 1, size)), None, np.inf)
    expected = design[:, : size + 1] @ pilot.slope
    residuals, levels = np.empty((rows, size)), np.empty((-(-rows // SPAN), size))
    _noise_levels(design, lengths, expected, residuals, levels)
    flags = np.empty((rows, size), np.bool_)
    _flag(design, residuals, lengths, levels * pilot.cut, flags)
    # Replaced increments say nothing new, so the others must count for more: this keeps the pilot's own
    # error out of the next estimate.
    boost = 1 / (1 - np.minimum(_count(flags, lengths) / max(int(np.count_nonzero(lengths)), 1), 0.5))
    precision = np.empty((0, 0)) if pilot.precision is None else pilot.precision
    _replace(values, design, lengths, expected, residuals, flags, precision, boost)
    _weigh(design, lengths)
    return Steps(design, lengths, flags, residuals, levels)


@kernel
def _differences(values: Array, origins: Array, paths: Index, h: Array, Z: Array) -> bool:
    """Fill Z, carrying each series forward over short gaps. Return whether any value is missing."""
    rows, d = values.shape
    h[0], gaps = 0.0, False
    for j in range(2 * d + 1):
        Z[0, j] = 0.0
    for t in range(1, rows):
        origin, x, dx, total = origins[paths[t]], Z[t, :d], Z[t, d + 1 :], 0.0
        for j in range(d):
            x[j], dx[j] = values[t - 1, j] - origin[j], values[t, j] - values[t - 1, j]
            total += dx[j]
        Z[t, d] = 1.0
        gaps |= np.isnan(total)
    if gaps:
        absent = np.full(d, LEAD)
        for t in range(1, rows):
            starts, usable, seen = h[t] == 0, True, False
            for j in range(d):
                if np.isnan(Z[t, j]):
                    absent[j], Z[t, j] = absent[j] + 1, Z[t - 1, j]
                else:
                    absent[j] = 0
                if starts:
                    absent[j] = LEAD
                usable &= absent[j] < LEAD
                seen |= not np.isnan(Z[t, d + 1 + j])
            if not (usable and seen):
                h[t] = 0.0
    return gaps


@kernel
def _noise_levels(Z: Array, h: Array, E: Array, R: Array, levels: Array) -> None:
    """Fill R, and each span's level: a trimmed mean of |R|, or the chunk's if that is larger.

    Increments of exactly zero are stale quotes, and say nothing about the size of a move.
    """
    rows, d = R.shape
    sizes, total, count = np.empty((SPAN, d)), np.empty(d), np.empty(d)
    whole_total, whole_count = np.zeros(d), np.zeros(d)
    for span in range(len(levels)):
        first, level = span * SPAN, levels[span]
        length = min(SPAN, rows - first)
        for n in range(length):
            t = first + n
            dx, root = Z[t, d + 1 :], 1 / np.sqrt(h[t]) if h[t] > 0 else np.nan
            for j in range(d):
                R[t, j] = (dx[j] - h[t] * E[t, j]) * root
                sizes[n, j] = abs(R[t, j]) if dx[j] != 0 else np.nan
        for j in range(d):
            level[j] = np.inf
        for _ in range(4):
            for j in range(d):
                total[j] = count[j] = 0.0
            for n in range(length):
                for j in range(d):
                    kept = sizes[n, j] <= 3 * level[j]
                    total[j] += sizes[n, j] if kept else 0.0
                    count[j] += 1.0 if kept else 0.0
            for j in range(d):
                level[j] = total[j] / (0.791 * max(count[j], 1.0))  # E[|z| given |z| < 3] for a normal z
        for j in range(d):
            whole_total[j] += total[j]
            whole_count[j] += count[j]
            if count[j] < 4:
                level[j] = 0.0
    for span in range(len(levels)):
        for j in range(d):
            whole = whole_total[j] / (0.791 * whole_count[j]) if whole_total[j] > 0 else np.inf
            levels[span, j] = max(levels[span, j], whole)


@kernel
def _flag(Z: Array, R: Array, h: Array, limits: Array, flags: Mask) -> None:
    """Flag residuals that are unobserved or past their limit, and drop two kinds of step whole.

    If far more series jump at once than chance allows, the rest have most likely made smaller jumps too.
    And if a step undoes a large jump, it starts from a bad value, which would outweigh all the others.
    """
    rows, d = R.shape
    jumps, steps, calm, total = np.zeros(rows, np.intp), 0, 1, 0
    for t in range(rows):
        limit, count = limits[t // SPAN], 0
        for j in range(d):
            flags[t, j] = not abs(R[t, j]) <= limit[j]
            count += abs(R[t, j]) > limit[j]
        jumps[t] = count
        steps, calm, total = steps + (h[t] > 0), calm + (h[t] > 0 and count == 0), total + count
    rate = total / (steps + 1)
    if calm > steps / 10:  # the share of calm steps gives a Poisson rate that common jumps barely raise
        rate = min(rate, np.log((steps + 1) / calm))
    for t in range(rows):
        if jumps[t] > 1 + rate + 3.5 * np.sqrt(rate):
            h[t] = 0.0
        if jumps[t] > 0 and t + 1 < rows:
            limit, dx, following, undone = limits[t // SPAN], Z[t, d + 1 :], Z[t + 1, d + 1 :], False
            for j in range(d):
                undone |= (abs(R[t, j]) > 3 * limit[j]) & (abs(dx[j] + following[j]) < abs(dx[j]) / 4)
            if undone:
                h[t + 1] = 0.0


@kernel
def _count(flags: Mask, h: Array) -> Index:
    counts = np.zeros(flags.shape[1], np.intp)
    for t in range(len(h)):
        if h[t] > 0:
            for j in range(len(counts)):
                counts[j] += flags[t, j]
    return counts


@kernel
def _replace(
    values: Array, Z: Array, h: Array, E: Array, R: Array, flags: Mask, P: Array, boost: Array
) -> None:
    """Rebuild each increment, with a flagged residual's expectation given the others in its place.

    A missing value then follows from the one before it. The future never enters.
    """
    rows, d = R.shape
    r, pulls, listed = np.empty(d), np.empty(d), np.empty(d, np.intp)
    for t in range(rows):
        if h[t] == 0:
            continue
        root, dx, count = np.sqrt(h[t]), Z[t, d + 1 :], 0
        for j in range(d):
            r[j] = 0.0 if flags[t, j] else R[t, j]
            count += flags[t, j]
        j = 0
        for n in range(count):
            while not flags[t, j]:
                j += 1
            listed[n], j = j, j + 1
        if len(P) > 0:
            _expect(P, r, listed[:count], pulls)
        for i in listed[:count]:
            if np.isnan(values[t, i]) and t + 1 < rows:
                Z[t + 1, i] = Z[t, i] + h[t] * E[t, i] + root * r[i]
        for j in range(d):
            dx[j] = h[t] * E[t, j] + root * boost[j] * r[j]


@kernel
def _expect(P: Array, r: Array, listed: Index, pulls: Array) -> None:
    """Set the listed residuals, now zero, to their expectations given the rest: Gauss-Seidel on P r = 0."""
    for i in listed:
        pull = 0.0
        for j in range(len(r)):
            pull += P[i, j] * r[j]
        pulls[i] = pull
    for _ in range(500):
        change = 0.0
        for i in listed:
            move = -pulls[i] / P[i, i]
            r[i] += move
            change -= move * pulls[i]
            for j in listed:
                pulls[j] += P[i, j] * move
        if change < 1e-18:
            break


@kernel
def _weigh(Z: Array, h: Array) -> None:
    d = Z.shape[1] // 2
    for t in range(len(h)):
        start, dx, root = Z[t, : d + 1], Z[t, d + 1 :], np.sqrt(h[t])
        for j in range(d + 1):
            start[j] = start[j] * root if root > 0 else 0.0
        for j in range(d):
            dx[j] = dx[j] * (1 / root) if root > 0 else 0.0
