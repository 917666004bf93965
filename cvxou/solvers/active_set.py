"""The Lasso without coupling: an exact active-set method, one row of B at a time.

Each row minimises 1/2 x' G x + c' x + sum t_j |x_j|. With the signs s of the non-zero entries fixed this is a
linear system, so the cost does not depend on the conditioning of G. The kernels share these names:

    k       the number of active entries
    active  their columns; x and s hold their values and signs in the same order, and s is 0 if free
    U       the upper Cholesky factor of G[active, active], with the reciprocals of its diagonal
    y       the solution of U' y = -(gradient + t s), so that the Newton step is U^-1 y
"""

import numpy as np

from cvxou.checks import EPS, Array, Index
from cvxou.runtime import kernel, ordered_map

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
    U, active, waiting = np.empty((d, d + 8)), np.empty(d, np.intp), np.empty(d, np.intp)
    x, s, y, u, z = np.empty(d), np.empty(d), np.empty(d), np.empty(d), np.empty(d)
    gradient, excess, spread = np.empty(d), np.empty(d), np.empty(d)
    for j in range(d):
        spread[j] = np.sqrt(G[j, j])
    for i in range(first, last):
        c, w, k = C[i], W[i], d - d  # a literal 0 would make numba compile each callee twice
        for j in range(d):
            if start[i, j] != 0 and _border(G, U, active, k, j, u, z):
                x[k], s[k] = start[i, j], np.sign(start[i, j]) * (w[j] > 0)
                k += 1
        _gradient(G, c, active, x, k, gradient)
        for n in range(len(lams)):
            lam = lams[n]
            for a in range(k):
                y[a] = -gradient[active[a]] - lam * w[active[a]] * s[a]
            _forward(U, y, k)
            for turn in range(min(rounds, 20 * d + 20)):
                # On the first turn the gradient is the last lam's: it suggests entries, and `_enter` checks.
                count = _violators(gradient, c, w, lam, spread, active, x, k, excess, waiting)
                before, k = (
                    k,
                    _enter(G, U, active, x, s, y, k, gradient, w, lam, excess, waiting, count, u, z),
                )
                if k == before and (turn > 0 or k == 0):
                    break
                k = _newton(U, active, x, s, y, k, u)
                _gradient(G, c, active, x, k, gradient)
            for a in range(k):
                out[n, i, active[a]] = x[a]


@kernel
def _gradient(G: Array, c: Array, active: Index, x: Array, k: int, out: Array) -> None:
    for j in range(len(c)):
        out[j] = c[j]
    for a in range(0, k - 3, 4):  # four rows at a time, to load and store `out` less often
        g0, g1, g2, g3 = G[active[a]], G[active[a + 1]], G[active[a + 2]], G[active[a + 3]]
        x0, x1, x2, x3 = x[a], x[a + 1], x[a + 2], x[a + 3]
        for j in range(len(c)):
            out[j] += x0 * g0[j] + x1 * g1[j] + x2 * g2[j] + x3 * g3[j]
    for a in range(k - k % 4, k):
        g0, x0 = G[active[a]], x[a]
        for j in range(len(c)):
            out[j] += x0 * g0[j]


@kernel
def _violators(
    gradient: Array,
    c: Array,
    w: Array,
    lam: float,
    spread: Array,
    active: Index,
    x: Array,
    k: int,
    excess: Array,
    waiting: Index,
) -> int:
    """List in `waiting` the zero entries whose gradient passes its threshold by more than rounding."""
    size = 0.0
    for a in range(k):
        size += abs(x[a]) * spread[active[a]]
    count = 0
    for j in range(len(c)):
        excess[j] = abs(gradient[j]) - lam * w[j] - 4 * EPS * (abs(c[j]) + size * spread[j])
        count += excess[j] > 0
    for a in range(k):
        count -= excess[active[a]] > 0
        excess[active[a]] = 0.0
    found, j = 0, 0
    while found < count:
        if excess[j] > 0:
            waiting[found], excess[found] = j, excess[j] / spread[j]
            found += 1
        j += 1
    return count


@kernel
def _enter(
    G: Array,
    U: Array,
    active: Index,
    x: Array,
    s: Array,
    y: Array,
    k: int,
    gradient: Array,
    w: Array,
    lam: float,
    excess: Array,
    waiting: Index,
    count: int,
    u: Array,
    z: Array,
) -> int:
    """Activate violators, worst first, until a few have been explained away by those before them.

    A dependent column enters alone, with a tiny pivot. The Newton step is then a long move along the null
    direction, which stops where another entry reaches zero: the two swap.
    """
    before, refused = k, 0
    while count > 0 and refused < 3:
        best = 0
        for n in range(1, count):
            if excess[n] > excess[best]:
                best = n
        j = waiting[best]
        count -= 1
        waiting[best], excess[best] = waiting[count], excess[count]
        independent, sign = _border(G, U, active, k, j, u, z), -np.sign(gradient[j])
        pull = -gradient[j] - lam * w[j] * sign
        for a in range(k):
            pull -= u[a] * y[a]
        wanted = pull * sign > 4 * EPS * abs(gradient[j])
        if wanted and (independent or (k == before and _swap_pays(G, active, s, w, k, sign, z))):
            x[k], s[k], y[k] = 0.0, sign * (w[j] > 0), pull * U[k, k]
            k += 1
            if not independent:
                break
        else:
            refused += 1
    return k


@kernel
def _swap_pays(G: Array, active: Index, s: Array, w: Array, k: int, sign: float, z: Array) -> bool:
    """Whether dependent column k costs less penalty than the combination z that it can replace."""
    j, saving = active[k], 0.0
    for a in range(k):
        if z[a] ** 2 * G[active[a], active[a]] > PIVOT * G[j, j]:
            saving += sign * z[a] * s[a] * w[active[a]]
    return saving > w[j] * (1 + 1e-12)


@kernel
def _border(G: Array, U: Array, active: Index, k: int, j: int, u: Array, z: Array) -> bool:
    """Write column j as the next of U, leave a copy in `u`, and say whether it is independent.

    If it is not, `z` is the combination of active columns that it equals.
    """
    for a in range(k):
        u[a] = G[j, active[a]]
    _forward(U, u, k)
    pivot, least = G[j, j], PIVOT * G[j, j]
    for a in range(k):
        U[a, k] = u[a]
        pivot -= u[a] * u[a]
    if pivot < 1e-6 * G[j, j]:  # the pivot's rounding grows with the combination
        _backward(U, u, k, z)
        for a in range(k):
            least += 8 * EPS * z[a] ** 2 * G[active[a], active[a]]
    active[k], U[k, k] = j, 1 / np.sqrt(max(pivot, least))
    return pivot > least


@kernel
def _newton(U: Array, active: Index, x: Array, s: Array, y: Array, k: int, step: Array) -> int:
    """Go to the minimum for the present signs, dropping each entry that reaches zero on the way."""
    while True:
        _backward(U, y, k, step)
        length, blocker = 1.0, -1
        for a in range(k):
            if s[a] * (x[a] + length * step[a]) < 0:
                length, blocker = max(-x[a] / step[a], 0.0) if step[a] != 0 else 0.0, a
        for a in range(k):
            x[a] += length * step[a]
            y[a] *= 1 - length
        if blocker < 0:
            return k
        k -= 1
        for a in range(blocker, k):
            active[a], x[a], s[a] = active[a + 1], x[a + 1], s[a + 1]
        _drop(U, y, k, blocker)


@kernel
def _drop(U: Array, y: Array, k: int, gone: int) -> None:
    """Remove a column of U, leaving k, and restore the triangle by Givens rotations."""
    for a in range(k + 1):
        if a > gone:
            U[a, a] = 1 / U[a, a]
        for b in range(np.uint64(max(a - 1, gone)), np.uint64(k)):
            U[a, b] = U[a, b + np.uint64(1)]
    for a in range(gone, k):
        reciprocal = 1 / np.sqrt(U[a, a] ** 2 + U[a + 1, a] ** 2)
        cos, sin = U[a, a] * reciprocal, U[a + 1, a] * reciprocal
        upper, lower = U[a], U[a + 1]
        for b in range(np.uint64(a + 1), np.uint64(k)):
            upper[b], lower[b] = cos * upper[b] + sin * lower[b], cos * lower[b] - sin * upper[b]
        y[a], y[a + 1] = cos * y[a] + sin * y[a + 1], cos * y[a + 1] - sin * y[a]
        U[a, a] = reciprocal


@kernel
def _forward(U: Array, v: Array, k: int) -> None:
    """Overwrite v with the solution of U' z = v. The loops are short, so four rows share each."""
    for a in range(0, k - 3, 4):
        z0 = v[a] * U[a, a]
        z1 = (v[a + 1] - z0 * U[a, a + 1]) * U[a + 1, a + 1]
        z2 = (v[a + 2] - z0 * U[a, a + 2] - z1 * U[a + 1, a + 2]) * U[a + 2, a + 2]
        z3 = (v[a + 3] - z0 * U[a, a + 3] - z1 * U[a + 1, a + 3] - z2 * U[a + 2, a + 3]) * U[a + 3, a + 3]
        v[a], v[a + 1], v[a + 2], v[a + 3] = z0, z1, z2, z3
        for b in range(np.uint64(a + 4), np.uint64(k)):  # unsigned indices let a loop vectorise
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
