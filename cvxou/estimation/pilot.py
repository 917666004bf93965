"""A first look at the data: their scale, a model with no edges, and series that repeat the others."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack
from scipy.special import exprel, ndtri

from cvxou.checks import Array, Index
from cvxou.data import Chunk, Panel
from cvxou.estimation.discretisation import step_histogram, step_lengths
from cvxou.estimation.model import Model
from cvxou.linalg import unit_diagonal

ROWS = 1000
"""The pilot sees this many rows from each end, or more if there are many series."""


def glimpse(panel: Panel) -> tuple[Array, Array]:
    """Rows from both ends of the data, and the length of the step that ends in each."""
    count = max(ROWS, 2 * len(panel.names))
    chunks = [panel.head(2 * count)] if panel.rows <= 2 * count else [panel.head(count), panel.tail(count)]
    steps = [np.r_[0.0, chunk.steps[1:]] for chunk in chunks]
    return np.vstack([chunk.values for chunk in chunks]), np.concatenate(steps)


def dependent(rows: Array) -> Index:
    """The columns that are a constant plus a combination of earlier ones, as far as rounding can tell."""
    rows = rows[~np.isnan(rows.sum(axis=1))]
    if len(rows) < 2 * rows.shape[1] + 10:
        return np.empty(0, np.intp)
    rows = rows - rows.mean(axis=0)
    gram = unit_diagonal(rows.T @ rows)
    left = lapack.dpotrf(gram + 1e-13 * len(gram) * np.eye(len(gram)))[0].diagonal() ** 2
    return np.flatnonzero((left < 1e-10 + 1e-11 * len(gram)) & (gram.diagonal() > 0))


def pilot(panel: Panel, rows: Array, steps: Array, mean: bool, exact: bool) -> tuple[Model, Array]:
    """A model in standard units in which each series reverts on its own, and those units."""
    d, seen = len(panel.names), ~np.isnan(rows)
    origin = np.nan_to_num(rows[seen.argmax(axis=0), np.arange(rows.shape[1])])
    rows = np.where(seen, rows - origin, 0.0)
    centre = rows.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    deviations = np.sqrt(np.sum(((rows - centre) * seen) ** 2, axis=0) / np.maximum(seen.sum(axis=0), 1))

    near = (steps[1:] > 0) & (steps[1:] < 3 * panel.dt)
    pairs = (seen[1:] & seen[:-1])[near]
    moves = np.abs(np.diff(rows, axis=0)[near] * pairs) * np.sqrt(panel.dt / steps[1:][near])[:, None]
    squares = np.sum(moves**2, axis=0) / np.maximum(pairs.sum(axis=0), 1)
    # The scale is that of a median move. A stale quote is no move, and a jump hardly counts.
    ordered = np.sort(np.vstack([moves, np.zeros(len(centre))]).T.copy())
    counts = np.count_nonzero(moves, axis=0)
    scale = ordered[np.arange(len(centre)), -1 - counts // 2 + (counts == 2)] / ndtri(0.75)
    scale = np.where(
        scale > 0, scale, np.where(deviations > 0, deviations, np.where(origin != 0, abs(origin), 1))
    )
    keeps = np.clip(1 - squares / np.maximum(2 * deviations**2, 1e-300), 0.2, 1.0)
    decays = -np.log(keeps[:d]) if exact else 1 - keeps[:d]
    levels = (1 + keeps[:d]) / 2 / (exprel(-2 * decays) if exact else 1.0)
    centre = (origin + centre) / scale
    model = Model.plain(
        np.diag(decays / panel.dt), np.diag(levels / panel.dt), centre[:d] * mean, panel.dt, exact
    )
    return replace(
        model,
        coef=np.hstack([model.coef, np.zeros((d, 2 * (len(scale) - d)))]),
        shock_cov=np.diag(np.maximum(squares / scale**2, 1.0)[:d]),
        input_centre=centre[d:] * mean,
        input_persistence=np.clip(1 - squares / np.maximum(2 * deviations**2, 1e-300), 0.0, 1.0)[d:],
    ), scale


def bin_lengths(panel: Panel) -> Array:
    """The length that stands for each bin of steps. Rows without times need no pass."""
    if not panel.clock.timed:
        return np.array([panel.dt])
    return step_lengths(panel.reduce(partial(_histogram, panel.dt), "Reading times"), panel.dt)


def _histogram(typical: float, chunk: Chunk) -> Array:
    return step_histogram(chunk.steps[chunk.lead :], typical)
