"""Active-set steps on the explicit Hessian, to finish what splitting is slow to.

They end in finitely many steps whatever the scales of the weights and the series, but each is a dense linear
solve. So the driver gives them only as much time as splitting has had.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from cvxou.checks import Array, Index
from cvxou.convex.problem import Problem
from cvxou.solvers.active_set import PIVOT, solve_rows


def finish(problem: Problem, lam: float, coef: Array, iterations: int) -> Array:
    """A better matrix than `coef`, if one can be had in about the time of so many iterations of splitting."""
    unknowns = problem.cross.size if problem.sequence is None else np.count_nonzero(coef)
    steps = int(iterations * (problem.size + 40) ** 3 / (unknowns**3 / 10 + 40 * unknowns**2 + 4e5))
    if steps == 0:
        return coef
    return _lasso(problem, lam, coef) if problem.sequence is None else _slope(problem, lam, coef, steps)


def _lasso(problem: Problem, lam: float, coef: Array) -> Array:
    """All of B as one long row."""
    hessian = np.ascontiguousarray(problem.loss.hessian(np.arange(coef.size)))
    cross, weights, start = (
        matrix.reshape(1, -1) for matrix in (problem.cross, problem.filled_weights, coef)
    )
    return solve_rows(hessian, cross, weights, np.array([lam]), start).reshape(coef.shape)


def _slope(problem: Problem, lam: float, coef: Array, steps: int) -> Array:
    """While the signs, order and ties of the weighted sizes hold, F is quadratic and Newton's step exact.

    Two clusters merge when they meet on the way. At the minimum, clusters split where the gradient asks.
    """
    assert problem.sequence is not None
    places, free, coef = np.flatnonzero(problem.penalised), np.flatnonzero(problem.free), coef.copy()
    weights = problem.filled_weights.ravel()
    places = places[np.argsort(-weights[places] * np.abs(coef.flat[places]))]
    sizes = np.append(weights[places] * np.abs(coef.flat[places]), 0)
    ends = np.flatnonzero(sizes[1:] < sizes[:-1] * (1 - 1e-14)) + 1  # of the non-zero clusters, in `places`
    levels, signs = sizes[ends - 1], np.copysign(1, coef.ravel())

    for _ in range(steps):
        labels = ends.searchsorted(np.arange(len(places)), side="right")  # the zeros are the last cluster
        live = places[labels < len(ends)]
        moving, loadings = np.append(live, free), np.append(signs[live] / weights[live], np.ones(len(free)))
        unknowns = np.append(labels[: len(live)], len(ends) + np.arange(len(free)))
        fold = csr_array((loadings, (unknowns, np.arange(len(moving)))), (len(ends) + len(free), len(moving)))
        slopes = np.bincount(labels, lam * problem.sequence)[: len(ends)]
        pull = -fold @ problem.loss.gradient(coef).flat[moving] - np.append(slopes, np.zeros(len(free)))
        step = _newton(fold @ (fold @ problem.loss.hessian(moving)).T, pull)

        gaps, closing = -np.diff(levels, append=0), np.diff(step[: len(ends)], append=0)
        lengths = np.append(
            np.divide(np.maximum(gaps, 0), closing, out=np.ones_like(gaps) * 2, where=closing > 0), 1
        )
        first = lengths.argmin()
        levels = levels + lengths[first] * step[: len(ends)]
        coef.flat[free] += lengths[first] * step[len(ends) :]
        blocked = first < len(ends)
        if blocked:
            ends, levels = np.delete(ends, first), np.delete(levels, first)
        sizes = np.append(levels, 0)[ends.searchsorted(np.arange(len(places)), side="right")]
        coef.flat[places] = signs[places] * sizes / weights[places] + 0.0
        if blocked:
            continue

        gradient, zeros = problem.loss.gradient(coef).ravel(), places[len(live) :]
        signs[zeros] = np.copysign(1, -gradient[zeros])
        pulls = -signs[places] * gradient[places] / weights[places]
        order = np.lexsort((-pulls, labels))
        places, splits = places[order], _splits(pulls[order], lam * problem.sequence, ends)
        if not splits:
            break
        ends = np.union1d(ends, splits)
        levels = sizes[ends - 1]
    return coef


def _newton(system: Array, pull: Array) -> Array:
    """If the system is singular, this is a long step along its null space, which a merger cuts short."""
    if len(pull) == 0:
        return pull
    system[np.diag_indices_from(system)] += PIVOT * system.diagonal() + 1e-300
    _, step, failed = lapack.dposv(system, pull)
    return np.zeros_like(pull) if failed else step


def _splits(pulls: Array, slopes: Array, ends: Index) -> list[int]:
    """In each cluster, the end of the leading entries whose pull most exceeds the penalty's."""
    splits, starts, stops = [], np.append(0, ends), np.append(ends - 1, len(pulls))
    for start, stop in zip(starts[stops > starts], stops[stops > starts], strict=True):
        excess = np.cumsum(pulls[start:stop] - (1 + 1e-13) * slopes[start:stop])
        if excess.max() > 0:
            splits.append(start + excess.argmax() + 1)
    return splits
