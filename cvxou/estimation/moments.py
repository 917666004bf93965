"""One pass over the data: the sums of the filter's output. Sums add, so chunks and workers are one case."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array, csr_array

from cvxou.checks import Array, Index, Mask
from cvxou.data import Chunk, Panel
from cvxou.estimation import kalman
from cvxou.estimation.filter import Filter, Filtered, moving_average, rows_by_bin
from cvxou.estimation.state import Volatility

LEAD = 64
"""Rows before a chunk, beyond the memory's, in which the filter forgets its start."""

BLOCKS = 128
"""The span of time is cut into this many blocks, whose means show trends and shifts."""

SAMPLE_VALUES = 2**19
"""The tests see this many values from the start, or ten rows for each series if that is more."""

LISTED_JUMPS = 10_000


class Additive:
    """A dataclass that adds field by field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Largest:
    """The largest jumps, in time order: rows of (row, series, size, size in noise levels)."""

    table: Array

    def __add__(self, other: "Largest") -> "Largest":
        return Largest(np.vstack([self.table, other.table])).capped()

    def capped(self) -> "Largest":
        if len(self.table) <= LISTED_JUMPS:
            return self
        return Largest(self.table[np.sort(np.argsort(-self.table[:, 3], kind="stable")[:LISTED_JUMPS])])


@dataclass(frozen=True)
class JumpSums(Additive):
    """What the raw steps hold beyond the innovations that the likelihood sees."""

    total: Array
    square: Array
    steps: int
    counts: Index
    outliers: Index
    energies: Array
    """(2, d): the summed squares of the jumps that lasted, and of those that the next row undid."""
    largest: Largest


@dataclass(frozen=True)
class PanelSums(Additive):
    """Over the paths, if each has its own level. One that crosses the end of a chunk counts as two."""

    lengths: Array
    """(3, 64): the count, the steps and the reciprocal steps of those in each half octave of length."""
    contrasts: Array
    """The outer products of [the mean increment, the mean row less the first]."""
    asymmetry: Array
    """The sum and the square of how much further from its mean a path starts than it ends."""


@dataclass(frozen=True)
class Piece:
    """A chunk's own rows, for the tests. Single precision is enough for the first three."""

    design: Array
    """As in `Filtered`, weighted as in the sums, and zero where a step does not count."""
    states: Array
    residuals: Array
    drivers: Array
    """The hidden drivers' state at the start of each step."""
    filled: Mask
    """The cells that jumped or are missing."""
    used: Mask
    bins: Index
    ratios: Array
    times: Array
    paths: Index


@dataclass(frozen=True)
class Moments(Additive):
    products: Array
    """(bins, w, w): the sum of the outer products of the weighted rows of `Filtered.design`."""
    counts: Array
    """(bins,): the steps that count."""
    unseen: Array
    sizes: Array
    """These two are as in `kalman.run`."""
    volatility: float
    """The sum of the variances by which the steps were divided."""
    panel: PanelSums
    path_totals: tuple[tuple[int, Array], ...]
    """If paths have their own levels: for each chunk, its first path and each path's sum of [state, 1]."""
    blocks: Array
    """(BLOCKS, d + 2): the sum of [state, time, 1] in each block of time."""
    waves: Array
    """The sum of the seasonal columns' increments, times [those increments, the state's], over the step."""
    jumps: JumpSums
    pieces: tuple[Piece, ...]


@dataclass(frozen=True)
class Pass:
    """The function that a pass applies to each chunk."""

    filter: Filter
    volatility: Volatility | None
    continuous: Array | None
    span: tuple[float, float]
    rows: int

    def over(self, panel: Panel) -> Moments:
        return panel.reduce(self, "Filtering", lead=LEAD + self.filter.model.lags)

    @np.errstate(over="raise", invalid="raise")
    def __call__(self, chunk: Chunk) -> Moments:
        model, result, own = self.filter.model, self.filter(chunk), slice(chunk.lead, None)
        d, bins, ratios = model.size, result.bins[own], result.ratios[own]
        design, used, states = result.design[own], result.used[own], result.states[own]
        if self.continuous is not None:
            known = self.continuous[chunk.start : chunk.start + len(design)]
            hidden = known - np.diff(chunk.values[:, :d], axis=0, prepend=np.nan)[own]
            design[:, -d:] += np.nan_to_num(hidden) / self.filter.scale[:d]
        jumps, variance = self._jumps(chunk, result), np.ones(len(design))
        if self.volatility:
            decay, weight = self.volatility.decay, self.volatility.weight
            variance = (1 + weight * moving_average(self._energy(result) - 1, decay))[own]
        design[~used] = 0.0
        if self.volatility or np.any(ratios[used] != 1):
            design *= np.sqrt(ratios / variance)[:, None]
            design[:, -d:] /= np.where(used, ratios, 1.0)[:, None]

        panel = PanelSums(np.zeros((3, 64)), np.zeros(()), np.zeros(2))
        path_totals: tuple[tuple[int, Array], ...] = ()
        if len(model.path_centres):
            paths = chunk.paths[own] - chunk.paths[chunk.lead]
            panel = self._centred(design, paths, used)
            totals = np.c_[group_sums(paths, states), np.bincount(paths)]
            path_totals = ((int(chunk.paths[chunk.lead]), totals),)

        count, times = len(self.filter.lengths), chunk.times[own]
        pieces: tuple[Piece, ...] = ()
        if (wanted := max(SAMPLE_VALUES // d, 10 * d) - chunk.start) > 0:
            rows = design, states, result.residuals[own]
            drivers, filled = np.roll(result.drivers, 1, axis=0)[own], result.flags[own] > 0
            parts: list[Any] = [part[:wanted].astype(np.float32) for part in rows]
            parts += [
                part[:wanted] for part in (drivers, filled, used, bins, ratios, times, chunk.paths[own])
            ]
            pieces = (Piece(*parts),)
        return Moments(
            np.stack([(part := design[rows]).T @ part for rows in rows_by_bin(bins, count)]),
            np.bincount(bins, used, count).astype(float),
            result.unseen,
            result.sizes,
            float(variance @ used),
            panel,
            path_totals,
            block_sums(states, times, *self.span),
            self._waves(chunk, result),
            jumps,
            pieces,
        )

    def _waves(self, chunk: Chunk, result: Filtered) -> Array:
        model = self.filter.model
        count = 2 * len(model.baseline.frequencies)
        if not count:
            return np.zeros((0, model.size))
        rows = chunk.lead + np.flatnonzero(result.used[chunk.lead :])
        moves = np.diff(np.hstack([result.basis[:, :count], result.states]), axis=0)[rows - 1]
        return (moves[:, :count].T / chunk.steps[rows]) @ moves

    def _centred(self, design: Array, paths: Index, used: Mask) -> PanelSums:
        """Remove each path's own mean from the design."""
        (d, p), rows = self.filter.model.coef.shape, np.flatnonzero(used)
        firsts = design[rows[np.flatnonzero(np.diff(paths[rows], prepend=-1))], :d]
        steps, means = centre_paths(design, paths, used, -d - 1)
        steps, means = steps[steps > 0], means[steps > 0]
        increments, drifted = means[:, -d:] + means[:, :p] @ self.filter.moves[0].T, means[:, :d] - firsts
        moved = increments * steps[:, None]
        excess = np.vecdot(moved, 2 * (steps[:, None] * drifted + moved) / (steps[:, None] + 1) - moved)
        octaves, contrasts = np.rint(2 * np.log2(steps)).astype(np.intp), np.hstack([increments, drifted])
        lengths = np.stack([np.bincount(octaves, steps**power, 64) for power in (0, 1, -1)])
        return PanelSums(
            lengths.astype(float), contrasts.T @ contrasts, np.array([excess.sum(), excess @ excess])
        )

    def _energy(self, result: Filtered) -> Array:
        """Each step's mean squared standardised residual, where a jump counts as if it were at the cut."""
        d, ratios = self.filter.model.size, np.where(result.ratios > 0, result.ratios, 1.0)
        innovations, inverses = result.design[:, -d:], 1 / self.filter.covariances.diagonal(0, 1, 2)
        weights = inverses[0] if len(inverses) == 1 else inverses[result.bins]
        total = np.einsum("...j,...j,...j->...", innovations, innovations, weights) / ratios
        flagged = np.flatnonzero(result.flags > 0)
        rows, kinds = flagged // d, result.flags.ravel()[flagged]
        total += np.bincount(rows, np.where(kinds >= kalman.MISSING, 1.0, kalman.CUT**2), len(total))
        return np.where(result.ratios > 0, total / d, 1.0)

    def _jumps(self, chunk: Chunk, result: Filtered) -> JumpSums:
        d, own = self.filter.model.size, slice(chunk.lead, None)
        flags, used, ratios = result.flags[own], result.used[own], result.ratios[own]
        rows, series = np.divmod(flagged := np.flatnonzero(flags > 0), d)
        kinds, raw, clean = flags.ravel()[flagged], result.residuals[own], result.design[own, -d:]
        outliers, squares = np.bincount(series[kinds == kalman.OUTLIER], minlength=d), raw[rows, series] ** 2
        energies = [
            np.bincount(series[kinds == k], squares[kinds == k], d) for k in (kalman.JUMP, kalman.OUTLIER)
        ]
        rows, series = rows[kinds == kalman.JUMP], series[kinds == kalman.JUMP]

        # A jump is what its cell holds beyond the innovation. A step that does not count is all jump.
        whole, single = ~used & (np.bincount(rows, minlength=len(used)) > 0), used[rows]
        rest = np.where(flags[whole] > kalman.JUMP, clean[whole], raw[whole])
        if self.continuous is not None:
            whole, rest = used, (raw - clean)[used]
        cells, roots = (rows[single], series[single]), np.sqrt(ratios)
        excess = raw[cells] - clean[cells]
        total, rest = rest.sum(axis=0) + np.bincount(cells[1], excess, d), rest / roots[whole, None]
        square = rest.T @ rest
        if len(excess):
            spikes = csr_array(
                (excess / roots[cells[0]], cells[1], cells[0].searchsorted(np.arange(len(used) + 1))),
                raw.shape,
            )
            square += (spikes.T @ spikes).toarray()

        # Among this many steps, noise alone seldom passes sqrt(2 log rows) levels.
        sizes = raw[rows, series]
        variances = self.filter.covariances[result.bins[own][rows], series, series] * ratios[rows]
        levels = np.abs(sizes) / np.sqrt(variances * self.filter.limits[series] / kalman.CUT**2)
        listed = levels > np.sqrt(2 * np.log(self.rows))
        table = np.c_[chunk.start + rows, series, sizes, levels][listed]
        counts, steps = np.bincount(series[listed], minlength=d), int(np.count_nonzero(used | whole))
        return JumpSums(total, square, steps, counts, outliers, np.array(energies), Largest(table).capped())


def group_sums(labels: Index, rows: Array, count: int | None = None) -> Array:
    """The sum of the rows that carry each label."""
    shape = (labels.max() + 1 if count is None else count, len(labels))
    return csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), shape) @ rows


def path_table(parts: tuple[tuple[int, Array], ...], count: int) -> Array:
    """Add up tables with a row for each path, each given with the number of its first path."""
    table = np.zeros((count, parts[0][1].shape[1]))
    for first, part in parts:
        table[first : first + len(part)] += part
    return table


def block_sums(rows: Array, times: Array, first: float, last: float) -> Array:
    """The sum of [row, time, 1] in each of BLOCKS equal blocks of time between `first` and `last`."""
    blocks = np.clip((times - first) * (BLOCKS / max(last - first, 1e-300)), 0, BLOCKS - 1).astype(np.intp)
    counts = np.bincount(blocks, times, BLOCKS), np.bincount(blocks, None, BLOCKS)
    return np.column_stack([group_sums(blocks, rows, BLOCKS), *counts])


def centre_paths(design: Array, paths: Index, used: Mask, constant: int) -> tuple[Array, Array]:
    """Regress each path's constant out of the other columns, in place. Return its steps and its means."""
    ones = design[:, constant].copy()
    totals = group_sums(paths, design * ones[:, None])
    means = totals / np.maximum(totals[:, [constant]], 1e-300)
    design -= ones[:, None] * means[paths]
    design[:, constant] = ones
    return np.bincount(paths, used).astype(float), means
