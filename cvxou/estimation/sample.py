"""The innovations of the first rows, in the forms that the terms' tests need."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import ndtr

from cvxou.checks import Array, Index
from cvxou.data import Panel
from cvxou.estimation.filter import rows_by_bin
from cvxou.estimation.moments import Moments, Pass, Piece
from cvxou.estimation.noise import is_correlated
from cvxou.estimation.state import State
from cvxou.runtime import cached_property

LEVEL = 0.001
"""The usual size of a test. There are about ten, so clean data gain a term in about one fit of fifty."""

CROSS_LAGS = 4
"""The lags at which the innovations of different series are compared."""


@dataclass(frozen=True)
class Check:
    """The outcome of a test, whose null hypothesis is that the model needs nothing more."""

    statistic: float = np.nan
    p_value: float = np.nan
    """NaN if the data are too few for the test."""
    level: float = LEVEL

    @property
    def rejected(self) -> bool:
        """Whether the term is called for."""
        return self.p_value < self.level

    @property
    def failed(self) -> bool:
        """Whether the model is clearly wrong."""
        return self.p_value < min(self.level, LEVEL)


@dataclass(frozen=True)
class Echo:
    """The regression of each series' innovation on its own last one and on its level."""

    slopes: Array
    errors: Array


def any_or_all(scores: Array, pooled: float) -> Check:
    """Bonferroni's one-sided test of each series' z-score, and of one that pools them."""
    return Check(max(pooled, scores.max()), min(2 * ndtr(-pooled), 2 * len(scores) * ndtr(-scores.max()), 1))


def dots(left: Array, right: Array) -> Array:
    """The sum of the products in each column, kept off zero so that it can divide."""
    return np.einsum("tj,tj->j", left, right) + np.float32(1e-30)


class Sample:
    """One pass, and the state that was fitted to it.

    Args:
        change: (bins, d, p): how the fit changed the filter's expected increment, as the innovations show it.
    """

    def __init__(self, panel: Panel, walk: Pass, moments: Moments, state: State, change: Array) -> None:
        self.panel, self.walk, self.moments, self.state, self.change = panel, walk, moments, state, change
        self.size, self.count = state.model.size, sum(int(piece.used.sum()) for piece in moments.pieces)
        self._autocorrelations: dict[int, Array] = {}

    @cached_property
    def rows(self) -> Piece:
        pieces = self.moments.pieces
        columns = ([getattr(piece, field.name) for piece in pieces] for field in fields(Piece))
        return pieces[0] if len(pieces) == 1 else Piece(*map(np.concatenate, columns))

    @property
    def brief(self) -> bool:
        """Whether the paths have levels of their own, and too few steps to show anything else that lasts."""
        return self.moments.counts.sum() < 8 * len(self.state.model.path_centres)

    @cached_property
    def ones(self) -> Array:
        """The design's constant: each step's weight, which is zero if it does not count."""
        return self.rows.design[:, -self.size - 1].copy()

    def centred(self, columns: Array) -> Array:
        """Columns of the design, less their means."""
        result = self.ones[:, None] * (self.ones @ columns / -(self.ones @ self.ones))
        result += columns
        return result

    @cached_property
    def errors(self) -> Array:
        """The innovations under the fitted state, weighted as in the design."""
        design, (count, d, p) = self.rows.design, self.change.shape
        errors = design[:, -d:].copy()
        for change, rows in zip(
            self.change.astype(np.float32), rows_by_bin(self.rows.bins, count), strict=True
        ):
            errors[rows] -= design[rows, :p] @ change.T
        return self.centred(errors)

    def shown(self) -> Array:
        """For each series, the share of the fit's change that falls on cells that were not filled in."""
        change = self.errors - self.centred(self.rows.design[:, -self.size :])
        return 1 - dots(change * self.rows.filled, change) / (dots(change, change) + 1e-6)

    def residuals(self, rows: Index | slice) -> Array:
        """Some of the innovations with their jumps, unweighted; NaN where there is none."""
        piece, ones = self.rows, self.ones[rows]
        weights = piece.ratios[rows].astype(np.float32) / np.where(ones > 0, ones, np.inf)
        return (
            piece.residuals[rows] + (self.errors[rows] - piece.design[rows, -self.size :]) * weights[:, None]
        )

    @cached_property
    def levels(self) -> Array:
        """The state at the start of each step, centred, and with a sum of squares of one."""
        levels = self.centred(self.rows.design[:, : self.size])
        levels /= np.sqrt(dots(levels, levels))
        return levels

    @cached_property
    def levels_gram(self) -> Array:
        levels = self.levels.astype(float)
        return levels.T @ levels

    @cached_property
    def innovations(self) -> Array:
        """With unit variance, and zero where a step does not count."""
        variances, rows = self.walk.filter.covariances.diagonal(0, 1, 2), self.errors
        if len(variances) > 1:
            rows = rows / np.sqrt(variances).astype(np.float32)[self.rows.bins]
        # The floor silences a series that is forecast perfectly, whose errors are only rounding.
        return rows / np.sqrt(np.maximum(dots(rows, rows) / max(self.count, 1), 1e-8))

    @cached_property
    def correlated(self) -> bool:
        return is_correlated(self.state.model.diffusion)

    @cached_property
    def white(self) -> Array:
        """The innovations without their correlations within a step, or the hidden drivers' directions."""
        walk = self.walk.filter
        loadings, variances = walk.model.drivers.loadings, walk.covariances[walk.typical].diagonal()
        if not (loadings.size or self.correlated) or self.count < 3 * self.size:
            return self.innovations
        values, vectors = np.linalg.eigh((self.innovations.T @ self.innovations).astype(float) / self.count)
        root = (vectors / np.sqrt(np.maximum(values, 1e-4))) @ vectors.T
        known = np.linalg.qr(root @ (loadings / np.sqrt(variances)[:, None]))[0]
        return self.innovations @ (root - root @ known @ known.T).astype(np.float32)

    def pairs(self, lag: int) -> tuple[float, float]:
        """The number of pairs of steps this far apart, and their innovations' expected sum of products.

        That sum is negative if each path's own mean has been removed.
        """
        used, paths = self.rows.used, self.rows.paths
        paired = used[lag:] & used[:-lag] & (paths[lag:] == paths[:-lag])
        own = len(self.walk.filter.model.path_centres)
        shares = (
            1 / np.maximum(np.bincount(paths, used) - 1, 1)[paths[lag:]] if own else 1 / max(self.count, 1)
        )
        return max(float(np.sum(used[lag:] & used[:-lag])), 1.0), -float(np.sum(paired * shares))

    def autocorrelation(self, lag: int) -> Array:
        """[later, earlier]: the z-scores of the white innovations' correlations at this lag."""
        if lag not in self._autocorrelations:
            count, expected = self.pairs(lag)
            products = (self.white[lag:].T @ self.white[:-lag]).astype(float)
            self._autocorrelations[lag] = (products - expected * np.eye(self.size)) / np.sqrt(
                count * self.clustering
            )
        return self._autocorrelations[lag]

    @cached_property
    def clustering(self) -> Array:
        """d x d: how much volatile spells raise the variance of those correlations (White, 1980)."""
        squares = np.square(self.white)
        ratios = (squares[1:].T @ squares[:-1]).astype(float) / self.pairs(1)[0]
        return np.where(ratios > 1 + 2 * np.sqrt(8 / self.count), ratios, 1.0)

    @cached_property
    def echo(self) -> Echo:
        later, earlier = self.innovations[1:], self.innovations[:-1]
        first, second = (dots(rows, self.levels[1:]) for rows in (later, earlier))
        count, expected = self.pairs(1)
        information = np.maximum(count - second**2, 1e-3 * count).astype(float)
        slopes = (dots(later, earlier) - expected - first * second) / information
        return Echo(slopes, 1 / np.sqrt(information))

    def design_effects(self, labels: Index) -> Array:
        """For each target, the cluster-robust variance of its scores over the plain one."""
        values, vectors = np.linalg.eigh(self.levels_gram)
        levels = self.levels @ (vectors / np.sqrt(np.maximum(values, 1e-6 * values[-1]))).astype(np.float32)
        cuts = np.flatnonzero(np.diff(labels)) + 1
        parts = zip(np.split(self.innovations, cuts), np.split(levels, cuts), strict=True)
        scores = np.array([rows.T @ regressors for rows, regressors in parts])
        return np.sum(scores.var(axis=0), axis=1) * len(scores) ** 2 / max(len(cuts), 1) / np.sum(levels**2)
