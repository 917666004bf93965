"""A pass's sums as a regression of increments on regressors, one for each length of step."""

from dataclasses import dataclass, replace

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.discretisation import typical_bin
from cvxou.estimation.filter import Filter
from cvxou.estimation.model import Model
from cvxou.estimation.moments import Moments, PanelSums, path_table
from cvxou.estimation.sparsity import inverse, product
from cvxou.runtime import cached_property


@dataclass(frozen=True)
class Regression:
    """The level's columns are regressed out. Each array has the bins of step lengths as its first axis."""

    lengths: Array
    counts: Array
    dof: Array
    """The steps that are left once the level is fitted."""
    gram: Array
    cross: Array
    square: Array
    """The sums of z z', innovation z' and innovation innovation'."""
    moves: Array
    covariances: Array
    """These two are the filter's."""
    unseen: Array
    """The covariance that missing cells and jumps hid from `square`."""
    seen: Array
    """d x d: the share of a step's noise that the innovation shows."""
    catch_up: Array
    """(d,): a filtered state lags behind a steady push, so the innovation shows it this many times."""
    increment_var: Array
    """(d,): the mean square of the raw increments."""
    panel: PanelSums | None
    """If each path has its own level."""

    @property
    def steps(self) -> float:
        return float(self.dof.sum())

    @cached_property
    def seen_root(self) -> Array:
        """The square root of `seen`, to first order off the diagonal. It keeps a precision positive."""
        roots = np.sqrt(np.maximum(self.seen.diagonal(), 0.01))
        root = self.seen / (roots + roots[:, None])
        np.fill_diagonal(root, roots)
        return root

    def change(self, moves: Array) -> Array:
        """By how much these moves would lower the innovation, for each unit of z."""
        return product(self.seen * self.catch_up, moves - self.moves)

    def residual_square(self, moves: Array) -> Array:
        """The sum of innovation innovation' that these moves would leave."""
        change = self.change(moves)
        half = product(product(change, self.gram) / 2 - self.cross, change.mT)
        return self.square + half + half.mT


def regression(moments: Moments, walk: Filter, constant: bool) -> Regression:
    model, counts = walk.model, moments.counts
    (d, p), products = model.coef.shape, moments.products * (moments.volatility / counts.sum())
    level = slice(p, -d if constant else -d - 1)
    values, vectors = np.linalg.eigh(products[:, level, level])
    kept = values > 1e-9 * values[:, -1:]
    loadings = products[:, :, level] @ vectors / np.sqrt(np.where(kept, values, np.inf))[:, None, :]
    squares, columns = products.diagonal(0, 1, 2), np.arange(products.shape[1])
    products = products - loadings @ loadings.mT
    # Rounding must leave no column with less than nothing.
    products[:, columns, columns] += 1e-13 * squares
    paths = moments.panel.lengths[0].sum()
    dof = np.maximum(counts * (1 - max(paths - 1, 0) / counts.sum()) - kept.sum(axis=1), 0)

    unseen, seen = moments.unseen[:, 0], np.eye(d)
    if moments.unseen[:, 1].any():
        unseen = unseen - product(walk.transitions, moments.unseen[:, 1], walk.transitions.mT)
    if unseen.any():
        seen -= product(unseen, walk.precisions).sum(axis=0) / counts.sum()
    keeps, precisions = walk.transitions[walk.typical].diagonal(), walk.precisions[walk.typical].diagonal()
    catch_up = 1 / (1 - np.minimum(model.measurement_var * precisions * keeps**2, 0.95))
    sums = products[:, :p, :p], products[:, -d:, :p], products[:, -d:, -d:]
    return Regression(
        walk.lengths,
        counts,
        dof,
        *sums,
        walk.moves,
        walk.covariances,
        unseen,
        seen,
        catch_up,
        moments.sizes[3] / np.maximum(moments.sizes[4], 1),
        moments.panel if paths else None,
    )


def pope_bias(model: Model, data: Regression, means: int) -> Array:
    """K such that least squares errs as if the sum of innovation X' were -noise K (Pope, 1990).

    A few quantiles of the diagonal stand for the transition's eigenvalues. Each inverse is damped at
    2 / steps, past which this first-order expansion fails.
    """
    d, step = model.size, data.lengths[[typical_bin(data.lengths, model.dt)]]
    identity, damping = np.eye(d), 2 * step[0] / (data.lengths @ data.counts)
    transition = identity - product(model.steps(step, tol=1e-6).integral[0], model.coef[:, :d])

    def resolvent(value: float) -> Array:
        shifted = identity - value * transition
        return product(inverse(product(shifted, shifted.T) + damping**2 * identity), shifted)

    total = (means + 0.5) * resolvent(1.0) - resolvent(-1.0) / 2
    for group in np.array_split(np.sort(transition.diagonal()), min(d, 3)):
        total += group.sum() * resolvent(group.mean())
    return total


def _level_change(model: Model, gram: Array, cross: Array, waves: Array) -> Array:
    """(d, k): least squares of the filtered states on the basis, which is efficient for a reverting series.

    A trend or a random walk would leak into the seasons. So for those columns, each series' increments count
    too, with the weight that its own rate gives them (Prais and Winsten, 1954).
    """
    count, d = len(waves), model.size
    if not count:
        return np.linalg.lstsq(gram, cross, rcond=1e-9)[0].T.astype(float)
    weights = np.maximum(model.drift.diagonal(), 1 / gram.max()) ** -2
    grams, crosses = np.tile(gram + 1e-9 * gram.max() * np.eye(len(gram)), (d, 1, 1)), cross.T.copy()
    grams[:, :count, :count] += weights[:, None, None] * waves[:, :count]
    crosses[:, :count] += weights[:, None] * waves[:, count:].T
    return np.linalg.solve(grams, crosses[..., None])[..., 0].astype(float)


def levelled(model: Model, moments: Moments, walk: Filter, constant: bool) -> Model:
    """The model with its level and its velocity refitted."""
    (d, p), totals = model.coef.shape, np.tensordot(walk.lengths, moments.products, 1)
    level = slice(p, -d if constant else -d - 1)
    change = _level_change(model, totals[level, level], totals[level, :d], moments.waves)
    columns = model.baseline.coef.shape[1]
    model = replace(model, baseline=replace(model.baseline, coef=model.baseline.coef + change[:, :columns]))
    if len(model.path_centres):
        sums = path_table(moments.path_totals, len(model.path_centres))
        centres = model.path_centres + sums[:, :d] / np.maximum(sums[:, d:], 1)
        return replace(model, path_centres=centres, centre=centres.mean(axis=0), velocity=np.zeros(d))
    if not constant:
        return model
    # The velocity makes the expected increments add up to the observed ones, jumps and all.
    shift, sums = change[:, -1], moments.products[:, -d - 1] * (moments.volatility / moments.counts.sum())
    weights, regressors = sums[:, -d - 1], sums[:, :p].copy()
    moved = sums[:, -d:] + weights[:, None] * walk.offsets + np.einsum("bij,bj->bi", walk.moves, regressors)
    regressors[:, :d] -= sums[:, level] @ change.T
    integrals = model.steps(walk.lengths).integral
    moved += np.einsum("bij,bj->bi", integrals, regressors @ model.coef.T)
    velocity = inverse(np.tensordot(weights, integrals, 1)) @ (moved.sum(axis=0) + moments.jumps.total)
    return replace(model, centre=model.centre + shift, velocity=velocity)
