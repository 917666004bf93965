"""Level shifts: times at which the series' means change for good."""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data import Chunk, Panel
from cvxou.estimation.filter import Filter
from cvxou.estimation.moments import BLOCKS, block_sums
from cvxou.estimation.sample import Check, Sample
from cvxou.estimation.state import State
from cvxou.estimation.terms.blocks import LEAST_BLOCKS, block_means, judged, wald

TEST = "level shifts"

MOST_SHIFTS = 5

MARGIN = 4
"""A shift leaves at least this many blocks on each side."""


def _candidates(sample: Sample) -> tuple[Array, Index, Array]:
    """The blocks' times, the block at which each series most seems to shift, and the statistic for that."""
    times, means = block_means(sample.moments.blocks)
    baseline, count = sample.walk.filter.model.baseline, len(times)
    slow = baseline.basis(times)[:, 2 * len(baseline.frequencies) :]
    present = np.linalg.qr(np.c_[slow, np.ones(count)])[0]
    steps = np.tri(count)[:, MARGIN : 1 - MARGIN]
    rest = steps - present @ (present.T @ steps)
    best = np.argmax((rest.T @ means) ** 2 / (np.sum(rest**2, axis=0)[:, None] + 0.1), axis=0)
    return times, best + MARGIN, wald(sample, steps[:, best])


def check(sample: Sample) -> Check:
    if np.count_nonzero(sample.moments.blocks[:, -1]) < LEAST_BLOCKS:
        return Check()
    return judged(_candidates(sample)[2])


def propose(sample: Sample) -> State | None:
    """Narrow the shift down to one step by least squares, in ever finer blocks."""
    state, (times, places, statistics) = sample.state, _candidates(sample)
    old = state.model.baseline
    place = places[statistics.argmax()]
    means = block_means(sample.moments.blocks)[1]
    if len(old.shifts) == MOST_SHIFTS:
        return None
    reach = min(place, len(times) - place, 16)
    before, after = means[place - reach : place - 1], means[place + 1 : place + reach]
    middle, size = (after.mean(axis=0) + before.mean(axis=0)) / 2, after.mean(axis=0) - before.mean(axis=0)
    direction = size / (before.var(axis=0) + after.var(axis=0) + 1e-12 * size**2 + 1e-300)
    while True:
        first, last = times[max(place - 3, 0)], times[min(place + 2, len(times) - 1)]
        function = partial(_projected, sample.walk.filter, middle, direction, first, last)
        sums = sample.panel.reduce(function, "Dating a shift")
        times, totals = block_means(sums)[0], sums[sums[:, -1] > 0, 0]
        place = int(np.argmin(totals.cumsum()[:-1])) + 1 if len(times) > 1 else 0
        if last - first <= BLOCKS * state.model.dt or len(times) < LEAST_BLOCKS:
            break
    time = (times[place - 1] + times[place]) / 2
    if np.any(np.abs(old.shifts - time) < state.model.dt):
        return None
    baseline = replace(old, coef=np.c_[old.coef, np.zeros(len(size))], shifts=np.r_[old.shifts, time])
    return replace(state, model=replace(state.model, baseline=baseline))


def _projected(
    walk: Filter, middle: Array, direction: Array, first: float, last: float, chunk: Chunk
) -> Array:
    inside = (chunk.times >= first) & (chunk.times <= last) & (np.arange(len(chunk.times)) >= chunk.lead)
    if not inside.any():
        return np.zeros((BLOCKS, 3))
    rows = np.nan_to_num(walk.deviations(chunk)[inside] - middle) @ direction
    return block_sums(rows[:, None], chunk.times[inside], first, last)


def describe(state: State, panel: Panel) -> str:
    times = np.sort(state.model.baseline.shifts) + state.model.dt / 2
    if not len(times):
        return ""
    shown = (
        panel.clock.stamps(times).astype(str) if panel.clock.dated else [f"time {time:.6g}" for time in times]
    )
    return f"The levels shift at {', '.join(shown)}."
