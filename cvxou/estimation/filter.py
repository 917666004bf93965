"""One walk along a chunk under a model: the filtered states, the jumps and the innovations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cvxou.checks import Array, Index, Mask
from cvxou.data import Chunk
from cvxou.estimation import kalman
from cvxou.estimation.discretisation import step_histogram, step_lengths, typical_bin
from cvxou.estimation.kalman import CUT
from cvxou.estimation.model import Model, innovation_cov
from cvxou.estimation.sparsity import inverse, product
from cvxou.linalg import is_diagonal


@dataclass(frozen=True)
class Filtered:
    """Row t of each array is the step that ends in row t of the chunk."""

    design: Array
    """The regressors z, the baseline's basis at the start of the step, a constant, and the innovation.

    The innovation of a cell that jumped or is missing is its expectation given the others.
    """
    residuals: Array
    """The innovations with their jumps; NaN if there is no step or the cell is missing."""
    states: Array
    basis: Array
    drivers: Array
    flags: NDArray[np.int8]
    used: Mask
    """Whether the step counts in the likelihood."""
    bins: Index
    ratios: Array
    """Each step's length over that of its bin."""
    unseen: Array
    sizes: Array
    """These two are as in `kalman.run`."""


class Filter:
    """A model in standard units, discretised for each bin of step lengths.

    Args:
        scale: The data are divided by this.
        lengths: The length of each bin, rising.
        spread: For each series, the mean square of its moves' standardised residuals, which sets the limit
            for jumps. It exceeds 1 if the series often stands still. None keeps the jumps.
    """

    def __init__(self, model: Model, scale: Array, lengths: Array, spread: Array | None = None) -> None:
        self.model, self.scale, self.lengths, d = model, scale, lengths, model.size
        self.typical = typical_bin(lengths, model.dt)
        steps = model.steps(lengths, noise=True)
        self.moves = -product(steps.integral, model.coef)
        """(bins, d, p): the expected increment is this times the regressors, plus `offsets`."""
        self.offsets = steps.integral @ model.velocity
        self.covariances = innovation_cov(steps.transition, steps.noise, model.measurement_var, self.typical)
        self.precisions = inverse(self.covariances)
        self.transitions = np.eye(d) + self.moves[:, :, :d]
        if model.lags > 1:  # the last row is part of the last increment too
            self.transitions += self.moves[:, :, d : 2 * d]
        self.limits = np.full(d, np.inf) if spread is None else CUT**2 * spread
        self._rebound = np.zeros((2, d))
        if spread is None and model.outlier_shares.any():
            precisions = self.precisions[self.typical].diagonal()
            self._rebound[0] = np.sqrt(model.shock_cov.diagonal())
            self._rebound[1] = model.outlier_shares * (1 - model.measurement_var * precisions)
        weighted = product(self.precisions, self.transitions)
        self._blocks = np.empty((len(lengths), 2 * d, 2 * d))
        self._blocks[:, :d, :d] = product(self.transitions.mT, weighted)
        self._blocks[:, :d, d:] = -weighted.mT
        self._blocks[:, d:, :d], self._blocks[:, d:, d:] = -weighted, self.precisions
        drivers = model.drivers
        self._drivers = np.hstack([(drivers.loadings @ drivers.effect).T, drivers.gain, drivers.persistence])

    def deviations(self, chunk: Chunk, basis: Array | None = None) -> Array:
        """The chunk's series in standard units, less their level."""
        model = self.model
        rows = chunk.values[:, : model.size] / self.scale[: model.size]
        rows -= model.path_centres[chunk.paths] if len(model.path_centres) else model.centre
        if model.baseline.coef.size:
            rows -= model.baseline(chunk.times) if basis is None else basis @ model.baseline.coef.T
        return rows

    def __call__(self, chunk: Chunk) -> Filtered:
        model, lengths, count = self.model, self.lengths, len(chunk.steps)
        d, width = model.coef.shape
        basis = model.baseline.basis(chunk.times)
        states, own = self.deviations(chunk, basis), model.lags * d
        bins = np.sqrt(lengths[1:] * lengths[:-1]).searchsorted(chunk.steps)
        bins[chunk.steps == 0] = self.typical
        ratios = chunk.steps / lengths[bins]
        design = np.zeros((count, width + basis.shape[1] + 1 + d))
        design[1:, :d], design[1:, width : -d - 1], design[:, -d - 1] = states[:-1], basis[:-1], 1.0
        if np.isnan(states.sum()):
            np.copyto(design[1:, :d], 0.0, where=np.isnan(states[:-1]))
        if width > own:
            inputs = _carried(chunk.values[:, d:] / self.scale[d:] - model.input_centre)
            design[1:, own:width] = np.hstack([inputs[:-1], np.diff(inputs, axis=0)])

        expected = np.empty((count, d))
        for k, rows in enumerate(rows_by_bin(bins, len(lengths))):
            move = self.moves[k, :, :d]
            part = design[rows, :d] * move.diagonal() if is_diagonal(move) else design[rows, :d] @ move.T
            part += self.offsets[k]
            if width > own:
                part += design[rows, own:width] @ self.moves[k, :, own:].T
            if isinstance(rows, slice):
                expected = part
            else:
                expected[rows] = part
        if np.any((ratios != 1) & (ratios != 0)):
            expected *= ratios[:, None]
        used, flags = np.zeros(count, bool), np.zeros((count, d), np.int8)
        drivers, unseen = np.zeros((count, len(self._drivers))), np.zeros((len(lengths), 2, d, d))
        sizes = np.zeros((5, d))
        kalman.run(
            states,
            design,
            expected,
            ratios,
            bins,
            model.dt / np.maximum(chunk.steps, model.dt),
            np.ascontiguousarray(self.moves[:, :, :own].mT),
            self._blocks,
            self.covariances.diagonal(0, 1, 2).copy(),
            self.limits,
            self._rebound,
            model.measurement_var.copy(),
            np.ascontiguousarray(self._drivers),
            model.lags,
            chunk.lead,
            used,
            flags,
            drivers,
            unseen,
            sizes,
        )
        return Filtered(design, expected, states, basis, drivers, flags, used, bins, ratios, unseen, sizes)


def rows_by_bin(bins: Index, count: int) -> list[Index | slice]:
    return [slice(None)] if count == 1 else [np.flatnonzero(bins == k) for k in range(count)]


def _carried(inputs: Array) -> Array:
    """A missing input keeps its last value, or its mean before it has any."""
    latest = np.maximum.accumulate(np.where(np.isnan(inputs), 0, np.arange(len(inputs))[:, None]), axis=0)
    return np.nan_to_num(np.take_along_axis(inputs, latest, axis=0))


@dataclass(frozen=True)
class Track:
    """What the rows up to each one say, in the data's units."""

    states: Array
    """(rows, s): the state of `Model.state_space` after each row."""
    innovations: Array
    """(rows, d): each row less its forecast over its own step; NaN if it is missing or starts a path."""


def track(model: Model, chunk: Chunk) -> Track:
    """Filter new data, jumps and all, using no later row. `chunk.paths` indexes `model.path_centres`."""
    d, scale = model.size, model.scale
    lengths = step_lengths(step_histogram(chunk.steps, model.dt), model.dt)
    # One more row, which starts a path, makes the filter write out the state after the last.
    rows = np.r_[: len(chunk.steps), -1]
    values, paths, times = chunk.values[rows], chunk.paths[rows], chunk.times[rows]
    longer = Chunk(values=values, steps=np.r_[chunk.steps, 0.0], paths=paths, times=times, start=0, lead=0)
    result = Filter(model.rescaled(1 / scale), scale, lengths)(longer)
    states = result.design[1:, : model.lags * d] * np.tile(scale[:d], model.lags)
    return Track(np.hstack([states, result.drivers[:-1]]), result.residuals[:-1] * scale[:d])


def moving_average(rows: Array, decay: float) -> Array:
    """The exponentially weighted mean of the rows before each one, from a start of zero."""
    result = np.zeros(rows.shape)
    kalman.smooth(
        np.ascontiguousarray(rows, float).reshape(len(rows), -1), decay, result.reshape(len(rows), -1)
    )
    return result
