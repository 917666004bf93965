"""Active-set steps on the explicit Hessian, to finish what the iterative methods are slow to.

They end on the exact pattern in finitely many steps, whatever the conditioning, but each is a dense linear
solve. So they get a credit, counted in iterations of the other methods, and stop when it is spent.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from cvxou.checks import EPS, Array, Index
from cvxou.convex.loss import Loss
from cvxou.convex.penalties import Norm
from cvxou.runtime import check_stop
from cvxou.solvers.active_set import PIVOT, solve_rows
from cvxou.solvers.working_set import Iterate, WorkingSet

FIRST_CREDIT = 8
"""The iterations that even an easy solve takes."""

CALL_WORK = 4e5
"""What the Python around a step costs. Work is counted in the multiplications of a large matrix product."""

MAX_UNKNOWNS = 5000
"""The largest Hessian to form."""


def finish(loss: Loss, norm: Norm, lam: float, point: Iterate, credit: float) -> tuple[Iterate, bool]:
    """A point no worse than `point`, and whether it is the minimiser."""
    return (finish_lasso if norm.sequence is None else finish_slope)(loss, norm, lam, point, credit)


def _work(loss: Loss, unknowns: int, credit: float) -> float:
    """The work of so many iterations."""
    return credit * (CALL_WORK + unknowns * (200 + sum(loss.cross.shape)))


def _step_work(unknowns: int, cubic: float) -> float:
    return CALL_WORK + 40 * unknowns**2 + cubic * unknowns**3 if unknowns <= MAX_UNKNOWNS else np.inf


def finish_lasso(loss: Loss, norm: Norm, lam: float, point: Iterate, credit: float) -> tuple[Iterate, bool]:
    """A working set is one long row for the row solver. It grows until nothing outside should enter."""
    kept, count = None, int(np.count_nonzero(point.coef != 0))
    work = _work(loss, count, credit)
    while _step_work(count, 0.5) <= work:
        part = WorkingSet(loss, norm, lam, point, kept)
        kept, count = part.places, len(part)
        if _step_work(count, 0.5) > work:
            break
        lams, start = np.array([lam]), point.coef.take(kept)[None]
        values = solve_rows(loss.hessian(kept), part.cross[None], part.weights[None], lams, start)
        point = Iterate.at(loss, part.expand(values.ravel()))
        if not part.misses(point.gradient):
            return point, True
    return point, False


def finish_slope(loss: Loss, norm: Norm, lam: float, point: Iterate, credit: float) -> tuple[Iterate, bool]:
    """While the signs, order and ties of the weighted sizes hold, F is quadratic and Newton's step exact.

    Two clusters merge when they meet on the way. At the minimum, clusters split where the gradient asks.
    """
    assert norm.sequence is not None
    count = int(np.count_nonzero(point.coef != 0))
    steps = int(_work(loss, count, credit) / (_step_work(count, 0.1) + 300 * point.coef.size))
    if steps == 0:
        return point, False
    weights, free, coef = norm.weights_at(np.arange(point.coef.size)), norm.free, point.coef.copy()
    places = np.flatnonzero((weights > 0) & (weights < np.inf))
    places = places[np.argsort(-weights[places] * np.abs(coef.flat[places]))]
    sizes = np.append(weights[places] * np.abs(coef.flat[places]), 0)
    ends = np.flatnonzero(sizes[1:] < sizes[:-1] * (1 - 1e-14)) + 1  # of the non-zero clusters, in `places`
    levels, signs, minima = sizes[ends - 1], np.copysign(1, coef.ravel()), set()

    for _ in range(steps):
        check_stop()
        labels = ends.searchsorted(np.arange(len(places)), side="right")  # the zeros are the last cluster
        live = places[labels < len(ends)]
        moving, loadings = np.append(live, free), np.append(signs[live] / weights[live], np.ones(len(free)))
        if len(moving) > MAX_UNKNOWNS:
            break
        unknowns = np.append(labels[: len(live)], len(ends) + np.arange(len(free)))
        fold = csr_array((loadings, (unknowns, np.arange(len(moving)))), (len(ends) + len(free), len(moving)))
        slopes = np.bincount(labels, lam * norm.sequence)[: len(ends)]
        pull = -fold @ loss.gradient(coef).flat[moving] - np.append(slopes, np.zeros(len(free)))
        step = _newton(fold @ (fold @ loss.hessian(moving)).T, pull)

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

        gradient, zeros = loss.gradient(coef).ravel(), places[len(live) :]
        signs[zeros] = np.copysign(1, -gradient[zeros])
        pulls = -signs[places] * gradient[places] / weights[places]
        order = np.lexsort((-pulls, labels))
        places, splits = places[order], _splits(pulls[order], lam * norm.sequence, ends)
        # Each minimum is lower than the last, so only rounding can bring a pattern back.
        pattern = hash((labels[np.argsort(places)].tobytes(), np.sign(coef).tobytes()))
        if not splits or pattern in minima:
            return Iterate(coef, gradient.reshape(coef.shape)), True
        minima.add(pattern)
        ends = np.union1d(ends, splits)
        levels = sizes[ends - 1]
    return Iterate.at(loss, coef), False


def _newton(system: Array, pull: Array) -> Array:
    """If the system is singular, this is a long step along its null space, which a merger cuts short.

    A small ridge keeps it definite, and one round of refinement takes the ridge's bias out again.
    """
    if len(pull) == 0:
        return pull
    ridge = (PIVOT + EPS * len(pull)) * system.diagonal() + 1e-300
    system[np.diag_indices_from(system)] += ridge
    upper, step, failed = lapack.dposv(system, pull)
    return np.zeros_like(pull) if failed else step + lapack.dpotrs(upper, ridge * step)[0]


def _splits(pulls: Array, slopes: Array, ends: Index) -> list[int]:
    """In each cluster, the end of the leading entries whose pull most exceeds the penalty's."""
    starts, stops = np.append(0, ends), np.append(ends - 1, len(pulls))
    splits = []
    for start, stop in zip(starts[stops > starts], stops[stops > starts], strict=True):
        excess = np.cumsum(pulls[start:stop] - (1 + 1e-13) * slopes[start:stop])
        if excess.max() > 0:
            splits.append(start + excess.argmax() + 1)
    return splits
