"""A level of its own for each path."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import chdtrc, fdtrc

from cvxou.checks import Array
from cvxou.data import Chunk, Panel
from cvxou.estimation.filter import Filter
from cvxou.estimation.moments import group_sums, path_table
from cvxou.estimation.sample import Check, Sample, any_or_all, dots
from cvxou.estimation.state import State
from cvxou.linalg import factor

TEST = "paths at different levels"

SIZE = 0.05
"""Of the test. Needless levels cost a little precision, whereas missing ones bias every rate."""


def check(sample: Sample) -> Check:
    """With a shared level, the mean of a path's earlier rows says nothing more about its next step."""
    rows, d, count = sample.rows, sample.size, len(sample.panel.path_starts)
    if count == 1 or len(sample.state.model.path_centres):
        return Check()
    if rows.paths[-1] < min(count - 1, 10):
        return _far_apart(sample)
    numbers, totals = np.arange(len(rows.paths)), rows.states.cumsum(axis=0, dtype=float) - rows.states
    starts = rows.paths.searchsorted(rows.paths)
    means = (totals - totals[starts]) / np.maximum(numbers - starts, 1)[:, None]
    means = sample.centred(means * sample.ones[:, None])
    if sample.count > 3 * d:
        means -= sample.levels @ factor(sample.levels_gram).solve(means.T @ sample.levels).T
    products = sample.innovations * means
    products /= np.sqrt(dots(products, products))
    pooled = products.sum(axis=1)
    own = any_or_all(products.sum(axis=0), pooled.sum() / np.sqrt(max(pooled @ pooled, 1e-300)))
    p_value = own.p_value
    if sample.count > 10 * d:  # a rotation can hide the effect on a series' own next step, but not on all
        whitening = factor(means.T @ means)
        squares = np.sum(whitening.whiten(sample.white.T @ means) ** 2)
        p_value = min(2 * p_value, 2 * chdtrc(d * whitening.rank, squares), 1.0)
    return Check(own.statistic, p_value, SIZE)


def _far_apart(sample: Sample) -> Check:
    """For paths too long for the sample to hold many: their means, against the sample's batch means."""
    rows, sums = sample.rows, _path_sums(sample.panel, sample.walk.filter)
    first = rows.states[rows.paths == np.bincount(rows.paths).argmax()]
    batches = np.array([part.mean(axis=0) for part in np.array_split(first, 32)])
    means = sums[:, :, 0] / np.maximum(sums[:, :, 1], 1)
    squares = np.sum(sums[:, :, 1] * (means - means.mean(axis=0)) ** 2, axis=0) / (len(means) - 1)
    ratio = np.max(squares / np.maximum(batches.var(axis=0, ddof=1) * len(first) / 32, 1e-300))
    return Check(ratio, min(sample.size * fdtrc(len(means) - 1, 31, ratio), 1))


def propose(sample: Sample) -> State:
    return own_levels(sample.state, sample.panel, sample.walk.filter)


def own_levels(state: State, panel: Panel, walk: Filter) -> State:
    sums = _path_sums(panel, walk)
    centres = walk.model.centre + sums[:, :, 0] / np.maximum(sums[:, :, 1], 1)
    return replace(
        state, model=replace(state.model, path_centres=centres, velocity=np.zeros(state.model.size))
    )


def _path_sums(panel: Panel, walk: Filter) -> Array:
    """(paths, d, 2): the sum and the count of each path's observed deviations."""
    totals = path_table(panel.reduce(partial(_totals, walk), "Averaging"), len(panel.path_starts))
    return totals.reshape(len(totals), 2, -1).mT


def _totals(walk: Filter, chunk: Chunk) -> tuple[tuple[int, Array]]:
    rows, paths = walk.deviations(chunk)[chunk.lead :], chunk.paths[chunk.lead :]
    return ((int(paths[0]), group_sums(paths - paths[0], np.hstack([np.nan_to_num(rows), ~np.isnan(rows)]))),)


def describe(state: State, panel: Panel) -> str:
    count = len(state.model.path_centres)
    return f"Each of the {count:,} paths has a level of its own." if count else ""
