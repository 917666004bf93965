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


@dataclass(frozen=True)
class Tally:
    """What a pass brings back from some chunks."""

    blocks: dict[int, Sums]
    sample: Array
    """Rows of the design, picked by row number. Only the raw pass takes them."""
    lengths: Array
    """A histogram of the steps' lengths."""
    jumps: Jumps
    scores: Array
    """Of the listed jumps, in noise levels."""
    scatter: Array
    """The sum of [r^2, 1] [u^2, 1]' over some steps, for residuals r and u = gram^-1 x."""

    def __add__(self, other: "Tally") -> "Tally":
        shared = {n: self.blocks[n] + other.blocks[n] for n in self.blocks.keys() & other.blocks.keys()}
        a, b = self.jumps, other.jumps
        rows, series, sizes, scores, sample = (
            np.concatenate(pair)
            for pair in (
                (a.rows, b.rows),
                (a.series, b.series),
                (a.sizes, b.sizes),
                (self.scores, other.scores),
                (self.sample, other.sample),
            )
        )
        jumps, scores = _largest(Jumps(a.counts + b.counts, rows, series, sizes), scores)
        return Tally(
            self.blocks | other.blocks | shared,
            sample,
            self.lengths + other.lengths,
            jumps,
            scores,
            self.scatter + other.scatter,
        )


def raw_tally(plan: Plan, chunk: Chunk) -> Tally:
    steps, size = chunk_steps(chunk, plan.origins, None), chunk.values.shape[1]
    none = np.empty(0, np.intp)
    return Tally(
        _block_sums(plan, chunk, steps),
        _every(-(-plan.rows // SAMPLED_STEPS), chunk, steps),
        length_histogram(steps.lengths[chunk.lead :], plan.dt),
        Jumps(np.zeros(size, np.intp), none, none, np.empty(0)),
        np.empty(0),
        np.zeros(()),
    )


def clean_tally(plan: Plan, pilot: Pilot, inverse: Array, stride: int, chunk: Chunk) -> Tally:
    first, size = chunk.start - chunk.lead, chunk.values.shape[1]
    increments = None if plan.increments is None else plan.increments[first : first + len(chunk.values)]
    steps = chunk_steps(chunk, plan.origins, pilot, increments)

    design = _every(stride, chunk, steps)
    starts = design[:, : size + 1]
    residuals, leverages = np.ones((2, len(design), size + 1))
    residuals[:, :size], leverages[:, :size] = design[:, size + 1 :] - starts @ pilot.slope, starts @ inverse
    scatter = np.square(residuals).T @ np.square(leverages)
    return Tally(
        _block_sums(plan, chunk, steps), np.empty(0), np.zeros(()), *_jumps(plan, chunk, steps), scatter
    )


def _block_sums(plan: Plan, chunk: Chunk, steps: Steps) -> dict[int, Sums]:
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


def _jumps(plan: Plan, chunk: Chunk, steps: Steps) -> tuple[Jumps, Array]:
    """The replaced residuals that noise would hardly reach once in a whole series."""
    assert steps.flags is not None and steps.residuals is not None and steps.levels is not None
    size = chunk.values.shape[1]
    rows, series = np.divmod(np.flatnonzero(steps.flags), size)
    residuals = steps.residuals[rows, series]
    scores = np.abs(residuals) / steps.levels[rows // SPAN, series]
    real = (scores > np.sqrt(2 * np.log(plan.rows))) & (rows >= chunk.lead)
    rows, series, sizes = rows[real], series[real], (residuals * np.sqrt(chunk.steps[rows]))[real]
    jumps = Jumps(np.bincount(series, minlength=size), rows + chunk.start - chunk.lead, series, sizes)
    return _largest(jumps, scores[real])


def _largest(jumps: Jumps, scores: Array) -> tuple[Jumps, Array]:
    if len(scores) <= LISTED_JUMPS:
        return jumps, scores
    kept = np.sort(np.argpartition(-scores, LISTED_JUMPS)[:LISTED_JUMPS])
    return Jumps(jumps.counts, jumps.rows[kept], jumps.series[kept], jumps.sizes[kept]), scores[kept]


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
