"""Subjects whose drifts differ. The fit is their common drift, and the subject is the unit of evidence."""

from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtr

from cvxou.checks import Array
from cvxou.data import Chunk, Panel
from cvxou.estimation.filter import Filter
from cvxou.estimation.moments import LEAD, centre_paths, group_sums, path_table
from cvxou.estimation.records import PathSums
from cvxou.estimation.sample import Check, Sample
from cvxou.estimation.state import State

TEST = "paths with different drifts"

MOST_VALUES = 10**7
"""Each path's own sums are kept only if paths times d squared is within this."""

_known: WeakKeyDictionary[Filter, PathSums] = WeakKeyDictionary()


def path_sums(sample: Sample) -> PathSums | None:
    """In standard units, carried to the middle of the typical step. This takes one pass."""
    count, d, walk = len(sample.panel.path_starts), sample.size, sample.walk.filter
    if count == 1 or count * d * d > MOST_VALUES:
        return None
    if walk not in _known:
        model = sample.state.model
        fitted = Filter(model, walk.scale, walk.lengths, sample.state.spread)
        totals = path_table(
            sample.panel.reduce(partial(_products, fitted), "Paths", LEAD + model.lags), count
        )
        steps, squares = totals[:, 0], totals[:, 1 : d + 1]
        gram, cross = totals[:, d + 1 :].reshape(count, 2, d, d).swapaxes(0, 1)
        # What all the paths share is the pooled fit's business, and holds their common small-sample bias.
        cross[steps > 1] -= cross[steps > 1].sum(axis=0) / max(np.sum(steps > 1), 1)
        half = model.steps(np.array([model.dt / 2])).transition[0]
        back = np.linalg.inv(half)
        variances = squares / np.maximum(steps - 1, 1)[:, None] * back.diagonal() ** 2
        _known[walk] = PathSums(
            half @ gram @ half.T, -back @ cross @ half.T, variances, steps.astype(np.intp)
        )
    return _known[walk]


def _products(walk: Filter, chunk: Chunk) -> tuple[tuple[int, Array]]:
    """For each path: its steps, its innovations' squares, and its sums of x x' dt and innovation x'."""
    result, d, own = walk(chunk), walk.model.size, slice(chunk.lead, None)
    used, paths = result.used[own], chunk.paths[own] - chunk.paths[chunk.lead]
    # Steps much longer than the typical one say little of the drift.
    used = used & (chunk.steps[own] < 3 * walk.model.dt)
    roots = np.sqrt(np.where(used, chunk.steps[own], 1.0))[:, None]
    design = (
        np.hstack([result.design[own, :d] * roots, roots, result.design[own, -d:] / roots]) * used[:, None]
    )
    steps, table = centre_paths(design, paths, used, d)[0], np.empty((paths[-1] + 1, 2, d, d))
    for path, rows in enumerate(np.split(design, np.flatnonzero(np.diff(paths)) + 1)):
        table[path, 0], table[path, 1] = rows[:, :d].T @ rows[:, :d], rows[:, -d:].T @ rows[:, :d]
    squares = group_sums(paths, design[:, -d:] ** 2)
    return ((int(chunk.paths[chunk.lead]), np.c_[steps, squares, table.reshape(len(table), -1)]),)


def _spread(sample: Sample) -> tuple[float, float, float]:
    """The design effect of the paths' scores, its standard error, and what a scatter of 1 adds to it."""
    sums = path_sums(sample)
    if sums is None or (count := np.sum(sums.steps > 1)) < 2:
        return np.nan, np.nan, np.nan
    inverse = np.linalg.pinv(sums.gram.sum(axis=0), 1e-10, hermitian=True)
    shares, squares = sums.gram @ inverse, np.vecdot(sums.cross @ inverse, sums.cross)
    # A path's own noise is the yardstick, so paths that only differ in volatility do not seem to scatter.
    expected = np.einsum("pii->p", shares)[:, None] * sums.variances
    scale = np.maximum(expected.sum(axis=0), 1e-300) * (count - 1) / count
    parts, rank = np.mean((squares - expected) / scale, axis=1), np.einsum("pii->", shares)
    overlap = np.sum(np.square(sample.innovations.T @ sample.innovations / sample.count)) / sample.size**2
    if not rank > 0:
        return np.nan, np.nan, np.nan
    effect = float(np.mean(squares.sum(axis=0) / scale))
    # Heavy tails widen the spread of the paths' parts. So does the effect itself, which is divided out.
    error = max(np.sqrt(2 * overlap / (rank * (count - 1))), parts.std() * np.sqrt(count) / max(effect, 1))
    return effect, float(error), float(np.vdot(shares, shares.mT) / rank)


def check(sample: Sample) -> Check:
    if sample.state.scatter:
        return Check()
    effect, error, _ = _spread(sample)
    # Wilson and Hilferty's cube root makes a chi-square nearly normal.
    return Check(effect, ndtr(-3 * (np.cbrt(effect) - 1) / error))


def propose(sample: Sample) -> State:
    effect, _, unit = _spread(sample)
    return replace(sample.state, design_effect=effect, scatter=(effect - 1) / unit)


def describe(state: State, panel: Panel) -> str:
    if state.design_effect == 1:
        return ""
    return (
        "The paths' drifts differ, so the fit is their average, and its standard errors are "
        f"{np.sqrt(state.design_effect):.2f} times larger."
    )
