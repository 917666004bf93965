"""What one chunk contributes to a pass, and how contributions add."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data import Chunk
from cvxou.estimation.records import Jumps
from cvxou.estimation.steps import SPAN, Pilot, Steps, chunk_steps
from cvxou.estimation.sums import Sums
from cvxou.estimation.transition import length_histogram

LISTED_JUMPS = 10_000
SAMPLED_STEPS = 2_000


@dataclass(frozen=True)
class Plan:
    """What every pass needs to know besides its chunk."""

    origins: Array
    """The point from which x is measured: one row, or one for each path."""
    edges: Index
    """The rows at which the validation blocks begin, and then the number of rows."""
    dt: float
    increments: Array | None
    """The user's continuous increments, by the row in which they end."""

    @property
    def rows(self) -> int:
        return int(self.edges[-1])


Blocks = dict[int, Sums]
"""Sums by the number of their validation block."""


@dataclass(frozen=True)
class RawTally:
    blocks: Blocks
    sample: Array
    """Rows of the design, picked by row number."""
    lengths: Array
    """A histogram of the steps' lengths."""

    def __add__(self, other: "RawTally") -> "RawTally":
        sample = np.concatenate([self.sample, other.sample])
        return RawTally(_merged(self.blocks, other.blocks), sample, self.lengths + other.lengths)


@dataclass(frozen=True)
class CleanTally:
    blocks: Blocks
    counts: Index
    """Of each series' jumps."""
    largest: Array
    """A row for each of the largest jumps: its row, series, size, and size in noise levels."""
    scatter: Array
    """The sum of [r^2, 1] [u^2, 1]' over some steps, for residuals r and u = gram^-1 x."""

    def __add__(self, other: "CleanTally") -> "CleanTally":
        blocks, largest = (
            _merged(self.blocks, other.blocks),
            _largest(np.vstack([self.largest, other.largest])),
        )
        return CleanTally(blocks, self.counts + other.counts, largest, self.scatter + other.scatter)

    def jumps(self) -> Jumps:
        rows, series, sizes, _ = self.largest.T
        return Jumps(self.counts, rows.astype(np.intp), series.astype(np.intp), sizes.copy())

    def inflation(self) -> Array:
        """For each entry of the drift, its variance over what steady noise would give."""
        steady = np.outer(self.scatter[:-1, -1], self.scatter[-1, :-1]) / max(self.scatter[-1, -1], 1)
        return np.divide(self.scatter[:-1, :-1], steady, out=np.ones_like(steady), where=steady > 0)


def raw_tally(plan: Plan, chunk: Chunk) -> RawTally:
    steps = chunk_steps(chunk, plan.origins, None)
    sample = _every(-(-plan.rows // SAMPLED_STEPS), chunk, steps)
    return RawTally(
        _block_sums(plan, chunk, steps), sample, length_histogram(steps.lengths[chunk.lead :], plan.dt)
    )


def clean_tally(plan: Plan, pilot: Pilot, inverse: Array, stride: int, chunk: Chunk) -> CleanTally:
    first, size = chunk.start - chunk.lead, chunk.values.shape[1]
    increments = None if plan.increments is None else plan.increments[first : first + len(chunk.values)]
    steps = chunk_steps(chunk, plan.origins, pilot, increments)

    design = _every(stride, chunk, steps)
    starts = design[:, : size + 1]
    residuals, leverages = np.ones((2, len(design), size + 1))
    residuals[:, :size], leverages[:, :size] = design[:, size + 1 :] - starts @ pilot.slope, starts @ inverse
    scatter = np.square(residuals).T @ np.square(leverages)
    jumps = _jumps(plan, chunk, steps)
    counts = np.bincount(jumps[:, 1].astype(np.intp), minlength=size)
    return CleanTally(_block_sums(plan, chunk, steps), counts, _largest(jumps), scatter)


def _merged(one: Blocks, other: Blocks) -> Blocks:
    return one | other | {number: one[number] + other[number] for number in one.keys() & other.keys()}


def _block_sums(plan: Plan, chunk: Chunk, steps: Steps) -> Blocks:
    edges = np.clip(plan.edges - (chunk.start - chunk.lead), chunk.lead, len(steps.lengths))
    blocks = {}
    for number in np.flatnonzero(np.diff(edges)).tolist():
        rows = slice(edges[number], edges[number + 1])
        if count := int(np.count_nonzero(steps.lengths[rows])):
            blocks[number] = Sums(steps.design[rows].T @ steps.design[rows], count, steps.replaced(rows))
    return blocks


def _every(stride: int, chunk: Chunk, steps: Steps) -> Array:
    """The design of the chunk's own steps whose row number is a multiple of `stride`."""
    rows = np.arange(chunk.lead + -chunk.start % stride, len(steps.lengths), stride)
    return steps.design[rows[steps.lengths[rows] > 0]]


def _jumps(plan: Plan, chunk: Chunk, steps: Steps) -> Array:
    """The replaced residuals that noise would hardly reach once in a whole series, as in `largest`."""
    assert steps.flags is not None and steps.residuals is not None and steps.levels is not None
    size = chunk.values.shape[1]
    rows, series = np.divmod(np.flatnonzero(steps.flags), size)
    residuals = steps.residuals[rows, series]
    scores = np.abs(residuals) / steps.levels[rows // SPAN, series]
    real = (scores > np.sqrt(2 * np.log(plan.rows))) & (rows >= chunk.lead)
    sizes = residuals * np.sqrt(chunk.steps[rows])
    return np.column_stack([rows + chunk.start - chunk.lead, series, sizes, scores])[real]


def _largest(jumps: Array) -> Array:
    if len(jumps) <= LISTED_JUMPS:
        return jumps
    return jumps[np.sort(np.argpartition(-jumps[:, 3], LISTED_JUMPS)[:LISTED_JUMPS])]


@dataclass(frozen=True)
class PathTotals:
    """For runs of rows: their path's number, and the sums of [x h, h] over the observed starts of steps."""

    paths: Index
    totals: Array

    def __add__(self, other: "PathTotals") -> "PathTotals":
        return PathTotals(
            np.concatenate([self.paths, other.paths]), np.concatenate([self.totals, other.totals])
        )

    def centres(self) -> Array:
        totals = np.zeros((self.paths.max() + 1, *self.totals.shape[1:]))
        np.add.at(totals, self.paths, self.totals)
        return totals[:, 0] / np.where(totals[:, 1] > 0, totals[:, 1], 1.0)


def path_totals(origin: Array, chunk: Chunk) -> PathTotals:
    own = slice(chunk.lead, None)
    starts = np.roll(chunk.values, 1, axis=0)[own] - origin
    lengths = chunk.steps[own, None] * ~np.isnan(starts)
    paths, firsts = np.unique(chunk.paths[own], return_index=True)
    return PathTotals(
        paths, np.add.reduceat(np.stack([np.nan_to_num(starts) * lengths, lengths], axis=1), firsts)
    )
