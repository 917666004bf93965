"""The Lasso without coupling: an exact active-set method, one row of B at a time.

Each row minimises 1/2 x' G x + c' x + sum t_j |x_j|. With the signs s of the non-zero entries fixed this is a
linear system, so the cost does not depend on the conditioning of G. The kernels share these names:

    k      the number of active entries
    order  the columns of G, active ones first; all that follows is in this order
    T      rows c, w, x, s, the gradient, and sqrt(diagonal of G), where t = lam w, and s is 0 if free
    U      the first k rows of G's upper Cholesky factor, with the reciprocals of its diagonal
    y      the solution of U' y = -(c + t s) on the active entries

The minimum for the present signs is then x = U^-1 y, and the gradient there is c + U' y. Loops use unsigned
indices, because numba's check for negative ones stops them from vectorising.
"""

import numpy as np

from cvxou.checks import EPS, Array, Index
from cvxou.runtime import kernel, ordered_map

LINEAR, WEIGHT, VALUE, SIGN, GRADIENT, SPREAD = range(6)
"""The rows of T."""

OPTIMAL, PAUSED, SWAPPING = range(3)
"""Why `_enter` stopped."""

PIVOT = 1e-14
"""A column is dependent if the active ones leave less than this share of its variance."""


def solve_rows(
    gram: Array,
    cross: Array,
    weights: Array,
    lams: Array,
    start: Array | None = None,
    threads: int = 1,
    rounds: int = 10_000,
) -> Array:
    """Minimisers of 1/2 tr(B gram B') + <cross, B> + lam |weights * B|_1, stacked, for positive `lams`."""
    count, size = cross.shape
    coefs = np.zeros((len(lams), count, size))
    start = np.zeros_like(cross) if start is None else start
    share = count if threads == 1 else -(-count // (4 * threads))

    def run(first: int) -> None:
        _rows(gram, cross, weights, lams, start, coefs, first, min(first + share, count), rounds)

    list(ordered_map(run, range(0, count, share), threads))
    return coefs


@kernel
def _rows(
    G: Array, C: Array, W: Array, lams: Array, start: Array, out: Array, first: int, last: int, rounds: int
) -> None:
    d = len(G)
    U, T, order = np.empty((d, d + 8)), np.empty((6, d)), np.empty(d, np.intp)
    y, z, u, spread = np.empty(d), np.empty(d), np.empty(d), np.empty(d)
    for j in range(d):
        spread[j] = np.sqrt(G[j, j])
    for i in range(first, last):
        for j in range(d):
            order[j], T[LINEAR, j], T[WEIGHT, j], T[SPREAD, j] = j, C[i, j], W[i, j], spread[j]
        k = d - d  # a literal 0 would make numba compile each callee twice
        for j in range(d):
            if start[i, j] != 0 and _pivot(G, U, T, order, k, j, u, z):
                T[VALUE, k], T[SIGN, k] = start[i, j], np.sign(start[i, j]) * (W[i, j] > 0)
                _extend(G, U, order, k, u)
                k += 1
        for n in range(len(lams)):
            for turn in range(min(rounds, 20 * d + 20)):
                for a in range(k):
                    y[a] = -T[LINEAR, a] - lams[n] * T[WEIGHT, a] * T[SIGN, a]
                _forward(U, y, k)
                grown, status = _enter(G, U, T, order, y, k, lams[n], turn, u, z)
                k = _newton(U, T, order, y, grown, z)
                if status == OPTIMAL and k == grown:
                    break
                if status == SWAPPING:  # factor afresh, to forget the made-up pivot
                    for a in range(k):
                        _pivot(G, U, T, order, a, a, u, z)
                        _extend(G, U, order, a, u)
            for a in range(k):
                out[n, i, order[a]] = T[VALUE, a]


@kernel
def _enter(
    G: Array, U: Array, T: Array, order: Index, y: Array, k: int, lam: float, turn: int, u: Array, z: Array
) -> tuple[int, int]:
    """Activate the worst violator until none is left. Return the new k, and why it stopped.

    The gradient is that at the minimum for the signs so far, so an entry that others explain stays out.
    After a few turns only one enters at a time, which rules out a cycle. A dependent column enters alone,
    with a tiny pivot. The Newton step then runs along the null direction until another entry reaches zero.
    """
    d, before, size = len(G), k, 0.0
    gradient = T[GRADIENT]
    for j in range(np.uint64(k), np.uint64(d)):
        gradient[j] = T[LINEAR, j]
    _add_rows(U, y, k, k, 1.0, gradient)
    for a in range(k):
        size += y[a] * y[a]
    while True:
        worst = _worst(T, k, lam, np.sqrt(size), z)
        if worst < 0:
            return k, OPTIMAL
        if turn > 3 and k > before:
            return k, PAUSED
        independent = _pivot(G, U, T, order, k, worst, u, z)
        sign = -np.sign(gradient[k])
        if not independent:
            if turn == 0 or k > before:
                return k, PAUSED
            if not _swap_pays(T, k, sign, z):
                gradient[k] = 0.0
                continue
        _extend(G, U, order, k, u)
        T[VALUE, k], T[SIGN, k] = 0.0, sign * (T[WEIGHT, k] > 0)
        step = y[k] = -(gradient[k] + lam * T[WEIGHT, k] * sign) * U[k, k]
        size += step * step
        for j in range(np.uint64(k + 1), np.uint64(d)):
            gradient[j] += step * U[k, j]
        k += 1
        if not independent:
            return k, SWAPPING


@kernel
def _worst(T: Array, k: int, lam: float, size: float, excess: Array) -> int:
    """The inactive entry whose gradient passes its threshold by most, beyond rounding; or -1."""
    count, most, bits = 0, np.int64(-1), excess.view(np.int64)
    for j in range(np.uint64(k), np.uint64(len(excess))):
        count += abs(T[GRADIENT, j]) > lam * T[WEIGHT, j]
    if count == 0:
        return -1
    for j in range(np.uint64(k), np.uint64(len(excess))):
        rounding = 4 * EPS * (abs(T[LINEAR, j]) + size * T[SPREAD, j])
        excess[j] = abs(T[GRADIENT, j]) - lam * T[WEIGHT, j] - rounding
    # Positive floats order as their bits do, and a maximum of integers vectorises. The last bits hold j.
    for j in range(np.uint64(k), np.uint64(len(excess))):
        most = max(most, (bits[j] & ~0xFFFF) + np.int64(j))
    return int(most & 0xFFFF) if most > 0xFFFF else -1


@kernel
def _pivot(G: Array, U: Array, T: Array, order: Index, k: int, j: int, u: Array, z: Array) -> bool:
    """Move column j to place k, leave its part of U in `u`, and say whether it is independent.

    If it is not, `z` is the combination of active columns that it equals.
    """
    order[k], order[j] = order[j], order[k]
    for n in range(len(T)):
        T[n, k], T[n, j] = T[n, j], T[n, k]
    pivot = G[order[k], order[k]]
    least = PIVOT * pivot
    for a in range(k):
        u[a] = U[a, j]
        U[a, j] = U[a, k]
        U[a, k] = u[a]
        pivot -= u[a] * u[a]
    if pivot < 1e8 * least:  # the pivot's rounding grows with the combination
        _backward(U, u, k, z)
        for a in range(k):
            least += 8 * EPS * (z[a] * T[SPREAD, a]) ** 2
    U[k, k] = 1 / np.sqrt(max(pivot, least))
    return pivot > least


@kernel
def _extend(G: Array, U: Array, order: Index, k: int, u: Array) -> None:
    """Fill row k of U."""
    row, source, reciprocal = U[k, : len(G)], G[order[k]], U[k, k]
    for j in range(np.uint64(k + 1), np.uint64(len(G))):
        row[j] = source[np.uint64(order[j])] * reciprocal
    _add_rows(U, u, k, k + 1, -reciprocal, row)


@kernel
def _add_rows(U: Array, v: Array, k: int, first: int, scale: float, out: Array) -> None:
    """Add `scale` times v' U to `out`, from column `first` on. Four rows share each short loop."""
    for a in range(0, k - 3, 4):
        v0, v1, v2, v3 = scale * v[a], scale * v[a + 1], scale * v[a + 2], scale * v[a + 3]
        for j in range(np.uint64(first), np.uint64(len(out))):
            out[j] += v0 * U[a, j] + v1 * U[a + 1, j] + v2 * U[a + 2, j] + v3 * U[a + 3, j]
    for a in range(k - k % 4, k):
        v0 = scale * v[a]
        for j in range(np.uint64(first), np.uint64(len(out))):
            out[j] += v0 * U[a, j]


@kernel
def _swap_pays(T: Array, k: int, sign: float, z: Array) -> bool:
    """Whether dependent column k costs less penalty than the combination z that it can replace."""
    saving = 0.0
    for a in range(k):
        if (z[a] * T[SPREAD, a]) ** 2 > PIVOT * T[SPREAD, k] ** 2:
            saving += sign * z[a] * T[SIGN, a] * T[WEIGHT, a]
    return saving > T[WEIGHT, k] * (1 + 1e-12)


@kernel
def _newton(U: Array, T: Array, order: Index, y: Array, k: int, z: Array) -> int:
    """Go to the minimum for the present signs, dropping each entry that reaches zero on the way."""
    x, s = T[VALUE], T[SIGN]
    while True:
        _backward(U, y, k, z)
        length, blocker = 1.0, -1
        for a in range(k):
            if s[a] * z[a] < 0 and x[a] / (x[a] - z[a]) <= length:
                length, blocker = x[a] / (x[a] - z[a]), a
        for a in range(k):
            x[a] = z[a] if blocker < 0 else x[a] + length * (z[a] - x[a])
        if blocker < 0:
            return k
        k -= 1
        for a in range(blocker, k):
            _exchange(U, T, order, y, a)


@kernel
def _exchange(U: Array, T: Array, order: Index, y: Array, a: int) -> None:
    """Swap active entries a and a + 1, and restore the triangle with a Givens rotation."""
    order[a], order[a + 1] = order[a + 1], order[a]
    for n in range(len(T)):
        T[n, a], T[n, a + 1] = T[n, a + 1], T[n, a]
    for n in range(a):
        U[n, a], U[n, a + 1] = U[n, a + 1], U[n, a]
    old, top, bottom = 1 / U[a, a], U[a, a + 1], 1 / U[a + 1, a + 1]
    reciprocal = 1 / np.sqrt(top * top + bottom * bottom)
    cos, sin = top * reciprocal, bottom * reciprocal
    U[a, a], U[a, a + 1], U[a + 1, a + 1] = reciprocal, cos * old, 1 / (sin * old)
    for j in range(np.uint64(a + 2), np.uint64(len(order))):
        U[a, j], U[a + 1, j] = cos * U[a, j] + sin * U[a + 1, j], sin * U[a, j] - cos * U[a + 1, j]
    y[a], y[a + 1] = cos * y[a] + sin * y[a + 1], sin * y[a] - cos * y[a + 1]


@kernel
def _forward(U: Array, v: Array, k: int) -> None:
    """Overwrite v with the solution of U' z = v. Four rows share each short loop."""
    for a in range(0, k - 3, 4):
        z0 = v[a] * U[a, a]
        z1 = (v[a + 1] - z0 * U[a, a + 1]) * U[a + 1, a + 1]
        z2 = (v[a + 2] - z0 * U[a, a + 2] - z1 * U[a + 1, a + 2]) * U[a + 2, a + 2]
        z3 = (v[a + 3] - z0 * U[a, a + 3] - z1 * U[a + 1, a + 3] - z2 * U[a + 2, a + 3]) * U[a + 3, a + 3]
        v[a], v[a + 1], v[a + 2], v[a + 3] = z0, z1, z2, z3
        for b in range(np.uint64(a + 4), np.uint64(k)):
            v[b] -= z0 * U[a, b] + z1 * U[a + 1, b] + z2 * U[a + 2, b] + z3 * U[a + 3, b]
    for a in range(k - k % 4, k):
        v[a] *= U[a, a]
        for b in range(a + 1, k):
            v[b] -= v[a] * U[a, b]


@kernel
def _backward(U: Array, y: Array, k: int, z: Array) -> None:
    """Solve U z = y, in the same blocks."""
    for a in range(k - 1, k - k % 4 - 1, -1):
        z[a] = y[a]
        for b in range(a + 1, k):
            z[a] -= U[a, b] * z[b]
        z[a] *= U[a, a]
    for a in range(k - k % 4 - 4, -1, -4):
        z0, z1, z2, z3 = y[a], y[a + 1], y[a + 2], y[a + 3]
        for b in range(np.uint64(a + 4), np.uint64(k)):
            z0 -= U[a, b] * z[b]
            z1 -= U[a + 1, b] * z[b]
            z2 -= U[a + 2, b] * z[b]
            z3 -= U[a + 3, b] * z[b]
        z3 *= U[a + 3, a + 3]
        z2 = (z2 - U[a + 2, a + 3] * z3) * U[a + 2, a + 2]
        z1 = (z1 - U[a + 1, a + 3] * z3 - U[a + 1, a + 2] * z2) * U[a + 1, a + 1]
        z0 = (z0 - U[a, a + 3] * z3 - U[a, a + 2] * z2 - U[a, a + 1] * z1) * U[a, a]
        z[a], z[a + 1], z[a + 2], z[a + 3] = z0, z1, z2, z3
