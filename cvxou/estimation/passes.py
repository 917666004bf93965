"""The passes over the data: raw sums first, then sums without the jumps, repeated until they settle."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data import Chunk, Panel
from cvxou.estimation.noise import noise_cov, rough_rate, unsteadiness
from cvxou.estimation.records import Jumps
from cvxou.estimation.steps import CUT, SPAN, Pilot, Steps, chunk_steps
from cvxou.estimation.sums import Regression, Sums, total
from cvxou.linalg import factor, is_diagonal

BLOCKS = 5
MAX_FILTER_PASSES = 5
LISTED_JUMPS = 10_000
SAMPLED_STEPS = 2_000


@dataclass(frozen=True)
class Plan:
    """What every pass needs to know besides its chunk."""

    origins: Array
    """The point from which x is measured: one row, or one for each path."""
    edges: Index
    """The rows at which the validation blocks begin, and then the number of rows."""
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
        return Tally(self.blocks | other.blocks | shared, sample, jumps, scores, self.scatter + other.scatter)


@dataclass(frozen=True)
class Evidence:
    """All that estimation uses of the data. The sums and the sample are of the series divided by `scale`."""

    origins: Array
    scale: Array
    raw: list[Sums]
    """One for each block, in time order."""
    clean: list[Sums]
    """The same blocks, without their jumps."""
    separate: bool
    """Whether each block is made of whole paths."""
    sample: Array
    jumps: Jumps
    inflation: Array
    """For each entry of the drift, its variance over what steady noise would give."""


def gather(panel: Panel, mean: bool | str, jumps: bool, continuous: Array | None) -> Evidence:
    """Pass over the data until the sums are free of jumps."""
    origins = panel.first[None] if mean else np.zeros((1, len(panel.names)))
    if mean == "each":
        origins = origins + panel.reduce(partial(_path_totals, panel.first), "Means").centres()
    plan = Plan(origins, _block_edges(panel), None)
    raw = panel.reduce(partial(_raw_chunk, plan), "Summing")
    if not raw.blocks or (steps := sum(block.steps for block in raw.blocks.values())) < 3:
        raise ValueError("the data have fewer than 3 steps at which all the series are present")
    spread = total(list(raw.blocks.values())).regression(True).gram.diagonal()
    if not spread.all():
        raise ValueError(
            f"series {panel.names[spread.argmin()]!r} is constant over the steps that can be fitted"
        )
    scale = np.sqrt(spread / sum(block.moments[len(spread), len(spread)] for block in raw.blocks.values()))

    plan, tally = replace(plan, increments=continuous), raw
    cut, last = CUT if jumps and continuous is None else np.inf, None
    for _ in range(MAX_FILTER_PASSES):
        blocks = [block.scaled(scale) for block in tally.blocks.values()]
        regression = total(blocks).regression(bool(mean))
        noise = noise_cov(regression, unsteadiness(blocks))
        if last is not None and _settled(*last, regression, noise):
            break
        last = regression, noise
        pilot, inverse = _pilot(regression, noise, scale, cut)
        tally = panel.reduce(
            partial(_clean_chunk, plan, pilot, inverse, max(min(steps // 4000, 8), 1)), "Filtering"
        )
    numbers = sorted(tally.blocks)
    scatter = tally.scatter
    steady = np.outer(scatter[:-1, -1], scatter[-1, :-1]) / max(scatter[-1, -1], 1)
    return Evidence(
        origins,
        scale,
        [raw.blocks[n].scaled(scale) for n in numbers],
        [tally.blocks[n].scaled(scale) for n in numbers],
        bool(np.isin(plan.edges[:-1], panel.path_starts).all()),
        raw.sample / np.concatenate([scale, [1.0], scale]),
        tally.jumps,
        np.divide(scatter[:-1, :-1], steady, out=np.ones_like(steady), where=steady > 0),
    )


def _block_edges(panel: Panel) -> Index:
    """Equal blocks of rows, moved to the nearest starts of paths if there are enough paths."""
    edges = np.linspace(0, panel.rows, BLOCKS + 1).round().astype(np.intp)
    if len(panel.path_starts) >= BLOCKS:
        whole = edges.copy()
        whole[:-1] = panel.path_starts[np.abs(panel.path_starts - edges[:-1, None]).argmin(axis=1)]
        if (np.diff(whole) > 0).all():
            return whole
    return edges


def _pilot(regression: Regression, noise: Array, scale: Array, cut: float) -> tuple[Pilot, Array]:
    """The pilot, and the map from [x, 1] to gram^-1 (x - centre), both in the data's units."""

    def on_design(matrix: Array, offset: Array | float) -> Array:
        return np.vstack([matrix / scale[:, None], offset - regression.centre @ matrix])

    slope = on_design(-rough_rate(regression).T, regression.velocity) * scale
    precision = None if is_diagonal(noise) else factor(noise).inverse() / scale / scale[:, None]
    return Pilot(slope, precision, cut), on_design(regression.gram_factor.inverse(), 0.0)


def _settled(old: Regression, old_noise: Array, new: Regression, noise: Array) -> bool:
    """Whether the last pilot was so near the new estimate that another pass would flag the same jumps."""
    change = rough_rate(new) - rough_rate(old)
    shift = new.velocity - old.velocity + rough_rate(old) @ (new.centre - old.centre)
    error = (np.sum(change @ new.gram * change, axis=1) + new.time * shift**2) / new.steps
    stale_precision = not is_diagonal(noise) and (old_noise.diagonal() > 1.1 * noise.diagonal()).any()
    return bool((error < 0.03 * noise.diagonal()).all()) and not stale_precision


def _raw_chunk(plan: Plan, chunk: Chunk) -> Tally:
    steps, size = chunk_steps(chunk, plan.origins, None), chunk.values.shape[1]
    none = np.empty(0, np.intp)
    return Tally(
        _block_sums(plan, chunk, steps),
        _every(-(-plan.rows // SAMPLED_STEPS), chunk, steps),
        Jumps(np.zeros(size, np.intp), none, none, np.empty(0)),
        np.empty(0),
        np.zeros(()),
    )


def _clean_chunk(plan: Plan, pilot: Pilot, inverse: Array, stride: int, chunk: Chunk) -> Tally:
    first, size = chunk.start - chunk.lead, chunk.values.shape[1]
    increments = None if plan.increments is None else plan.increments[first : first + len(chunk.values)]
    steps = chunk_steps(chunk, plan.origins, pilot, increments)

    design = _every(stride, chunk, steps)
    starts = design[:, : size + 1]
    residuals, leverages = np.ones((2, len(design), size + 1))
    residuals[:, :size], leverages[:, :size] = design[:, size + 1 :] - starts @ pilot.slope, starts @ inverse
    scatter = np.square(residuals).T @ np.square(leverages)
    return Tally(_block_sums(plan, chunk, steps), design[:0], *_jumps(plan, chunk, steps), scatter)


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


def _path_totals(origin: Array, chunk: Chunk) -> PathTotals:
    own = slice(chunk.lead, None)
    starts = np.roll(chunk.values, 1, axis=0)[own] - origin
    lengths = chunk.steps[own, None] * ~np.isnan(starts)
    paths, firsts = np.unique(chunk.paths[own], return_index=True)
    return PathTotals(
        paths, np.add.reduceat(np.stack([np.nan_to_num(starts) * lengths, lengths], axis=1), firsts)
    )
