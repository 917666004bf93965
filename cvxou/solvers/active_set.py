"""The Lasso without coupling: an exact active-set method, one row of B at a time.

Each row minimises 1/2 x' G x + c' x + lam sum w_j |x_j|. With the signs s of the non-zero entries fixed this
is a linear system, so the cost does not depend on the conditioning of G. The kernels share these names:

    d, k   the number of entries that may be non-zero, and of active ones
    order  their columns of G, active ones first; all that follows is in this order
    T      one row for each of the names below; s is 0 for a free entry
    U      the first k rows of G's upper Cholesky factor, with the reciprocals of its diagonal
    y      the solution of U' y = -(c + lam w s) on the active entries

The minimum for the present signs is then x = U^-1 y, and the gradient there is c + U' y. Both y and the
gradient are linear in lam, so one row, BASE + lam RATE, holds y for the active entries and the gradient for
the others. T and U end in LANES zeros. Unsigned indices spare numba's check for negative ones.
"""

import numpy as np

from cvxou.checks import EPS, Array, Index, Mask
from cvxou.runtime import bare_kernel, check_stop, ordered_map, stop_flag
from cvxou.solvers.simd import LANES, LINE, add_scaled, aligned, load, store, zeros

FIELDS = 8
LINEAR, WEIGHT, VALUE, SIGN, BASE, RATE, SPREAD, SLOT = range(FIELDS)
"""The rows of T: c, w, x, s, the two above, the root of G's diagonal, and the entry's place in the output."""

OPTIMAL, PAUSED, SWAPPING = range(3)
"""Why `_enter` stopped."""

PIVOT = 1e-14
"""A column is dependent if the active ones leave less than this share of its variance."""

BRIEF_WORK = 2e10
"""Rows times columns cubed, below which even a dense solution takes less than a second."""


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
    starts, flat = size * np.arange(count + 1), np.zeros(0) if start is None else start.ravel()
    found = solve_entries(
        gram, starts, np.arange(size), cross.ravel(), weights.ravel(), lams, flat, threads, rounds
    )
    return found.reshape(len(lams), count, size)


def solve_entries(
    gram: Array,
    starts: Index,
    columns: Index,
    cross: Array,
    weights: Array,
    lams: Array,
    start: Array,
    threads: int = 1,
    rounds: int = 10_000,
) -> Array:
    """`solve_rows` on some entries, as compressed sparse rows. `columns` repeats; `start` may be empty."""
    count, size = len(starts) - 1, int((starts[1:] - starts[:-1]).max())
    coefs = np.zeros((len(lams), len(cross)))
    if size == 0:
        return coefs
    long = count * size**2 * (size + 10 * len(lams)) > BRIEF_WORK
    share = count if threads == 1 else -(-count // (4 * threads))

    def run(first: int) -> None:
        rows = starts[first : first + share + 1]
        U, T = aligned(size, size + LANES), np.empty((FIELDS, size + LANES))
        scratch = U, T, np.empty(size, np.intp), np.empty(size), np.empty(size), np.sqrt(gram.diagonal())
        _rows(gram, rows, columns, scratch, cross, weights, lams, start, coefs, rounds, stop_flag())
        check_stop()

    list(ordered_map(run, range(0, count, share), threads, long=long))
    return coefs


@bare_kernel
def _rows(
    G: Array,
    starts: Index,
    columns: Index,
    scratch: tuple[Array, Array, Index, Array, Array, Array],
    C: Array,
    W: Array,
    lams: Array,
    start: Array,
    out: Array,
    rounds: int,
    stop: Mask,
) -> None:
    U, T, order, y, z, spread = scratch
    for i in range(len(starts) - 1):
        d = k = i - i  # a literal 0 would make numba compile each callee twice
        lap = np.uint64(starts[i] - starts[i] % len(columns))
        for n in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            end, column = np.uint64(d), np.uint64(columns[n - lap])
            order[end], T[SPREAD, end] = column, spread[column]
            T[LINEAR, end], T[WEIGHT, end], T[SLOT, end] = C[n], W[n], n
            d += W[n] < np.inf
        for row in range(FIELDS):
            store(T, row, d, zeros())
        for b in range(d if len(start) else 0):
            value = start[np.uint64(T[SLOT, b])]
            if value != 0 and not stop[0] and _pivot(G, U, T, order, k, b, y, z):
                T[VALUE, k], T[SIGN, k] = value, np.sign(value) * (T[WEIGHT, k] > 0)
                _extend(G, U, order, k, d, y)
                k += 1
        stale = True
        for step in range(len(lams)):
            for turn in range(min(rounds, 20 * d + 20)):
                if stop[0]:
                    return
                if stale:
                    for j in range(np.uint64(d)):
                        T[BASE, j], T[RATE, j] = T[LINEAR, j], 0.0
                    for a in range(k):
                        _eliminate(U, T, a, d)
                grown, status, stale = _enter(G, U, T, order, k, d, lams[step], turn, y, z, stop)
                k = _newton(U, T, order, grown, d, lams[step], y, z, stop)
                stale |= k < grown or status == SWAPPING
                if status == OPTIMAL and k == grown:
                    break
                for a in range(k if status == SWAPPING else 0):  # factor afresh, to forget the made-up pivot
                    _pivot(G, U, T, order, a, a, y, z)
                    _extend(G, U, order, a, d, y)
            for j in range(np.uint64(k)):
                out[step, np.uint64(T[SLOT, j])] = T[VALUE, j]


@bare_kernel
def _enter(
    G: Array,
    U: Array,
    T: Array,
    order: Index,
    k: int,
    d: int,
    lam: float,
    turn: int,
    u: Array,
    z: Array,
    stop: Mask,
) -> tuple[int, int, bool]:
    """Activate the worst violator until none is left. Return k, the status, and if the gradient is spoilt.

    The gradient is that at the minimum for the signs so far, so an entry that others explain stays out.
    After a few turns only one enters at a time, which rules out a cycle. A dependent column enters alone,
    with a tiny pivot. The Newton step then runs along the null direction until another entry reaches zero.
    """
    before, size, spoilt = k, 0.0, False
    for a in range(np.uint64(k)):
        size += T[BASE, a] ** 2 + (lam * T[RATE, a]) ** 2
    while True:
        worst = _worst(T, k, d, lam, np.sqrt(size))
        if worst < 0:
            return k, OPTIMAL, spoilt
        if (turn > 3 and k > before) or stop[0]:
            return k, PAUSED, spoilt
        independent = _pivot(G, U, T, order, k, worst, u, z)
        sign = -np.sign(T[BASE, k] + lam * T[RATE, k])
        if not independent:
            if turn == 0 or k > before:
                return k, PAUSED, spoilt
            if not _swap_pays(T, k, sign, z):
                T[BASE, k], T[RATE, k], spoilt = 0.0, 0.0, True
                continue
        T[VALUE, k], T[SIGN, k] = 0.0, sign * (T[WEIGHT, k] > 0)
        _extend(G, U, order, k, d, u)
        _eliminate(U, T, k, d)
        size += T[BASE, k] ** 2 + (lam * T[RATE, k]) ** 2
        k += 1
        if not independent:
            return k, SWAPPING, spoilt


@bare_kernel
def _worst(T: Array, k: int, d: int, lam: float, size: float) -> int:
    """The inactive entry whose gradient passes its threshold by most, beyond rounding; or -1."""
    most, strength, rounding = np.int64(-1), lam * (1 + 4 * EPS), 8 * EPS * size
    for j in range(np.uint64(k), np.uint64(d + (k - d) % 8)):
        excess = abs(T[BASE, j] + lam * T[RATE, j]) - strength * T[WEIGHT, j] - rounding * T[SPREAD, j]
        # Positive floats order as their bits do, and a maximum of integers vectorises. The last bits hold j.
        most = max(most, (np.float64(excess).view(np.int64) & ~0xFFFF) + np.int64(j))
    return int(most & 0xFFFF) if most > 0xFFFF else -1


@bare_kernel
def _pivot(G: Array, U: Array, T: Array, order: Index, k: int, j: int, u: Array, z: Array) -> bool:
    """Move column j to place k, leave its part of U in `u`, and say whether it is independent.

    If it is not, `z` is the combination of active columns that it equals.
    """
    order[k], order[j] = order[j], order[k]
    for n in range(FIELDS):
        T[n, k], T[n, j] = T[n, j], T[n, k]
    pivot = G[order[k], order[k]]
    least = PIVOT * pivot
    for a in range(np.uint64(k)):
        entry = u[a] = U[a, np.uint64(j)]
        U[a, np.uint64(j)], U[a, np.uint64(k)] = U[a, np.uint64(k)], entry
        pivot -= entry * entry
    if pivot < 1e8 * least:  # the pivot's rounding grows with the combination
        _backward(U, u, k, z)
        for a in range(k):
            least += 8 * EPS * (z[a] * T[SPREAD, a]) ** 2
    U[k, k] = 1 / np.sqrt(max(pivot, least))
    return pivot > least


@bare_kernel
def _extend(G: Array, U: Array, order: Index, k: int, d: int, u: Array) -> None:
    """Fill row k of U. Its blocks start on cache lines; what they write left of the diagonal is unused."""
    row, source, reciprocal, first = np.uint64(k), np.uint64(order[k]), U[k, k], (k + 1) // LINE * LINE
    store(U, k, first, zeros())
    store(U, k, d, zeros())
    for j in range(np.uint64(k + 1), np.uint64(d)):
        U[row, j] = G[source, np.uint64(order[j])]
    for b in range(first, d, LANES):
        even, odd = zeros(), zeros()
        for a in range(1, k, 2):
            even = add_scaled(even, u[np.uint64(a - 1)], load(U, a - 1, b))
            odd = add_scaled(odd, u[np.uint64(a)], load(U, a, b))
        if k % 2:
            even = add_scaled(even, u[k - 1], load(U, k - 1, b))
        rest = add_scaled(load(U, k, b), -1.0, add_scaled(even, 1.0, odd))
        store(U, k, b, add_scaled(zeros(), reciprocal, rest))
    U[k, k] = reciprocal


@bare_kernel
def _eliminate(U: Array, T: Array, k: int, d: int) -> None:
    """One step of forward substitution: turn entry k's gradient into y, and update the later ones."""
    base = T[BASE, k] = -T[BASE, k] * U[k, k]
    rate = T[RATE, k] = -(T[RATE, k] + T[WEIGHT, k] * T[SIGN, k]) * U[k, k]
    for b in range(k + 1, d, LANES):
        store(T, BASE, b, add_scaled(load(T, BASE, b), base, load(U, k, b)))
        store(T, RATE, b, add_scaled(load(T, RATE, b), rate, load(U, k, b)))


@bare_kernel
def _swap_pays(T: Array, k: int, sign: float, z: Array) -> bool:
    """Whether dependent column k costs less penalty than the combination z that it can replace."""
    saving = 0.0
    for a in range(k):
        if (z[a] * T[SPREAD, a]) ** 2 > PIVOT * T[SPREAD, k] ** 2:
            saving += sign * z[a] * T[SIGN, a] * T[WEIGHT, a]
    return saving > T[WEIGHT, k] * (1 + 1e-12)


@bare_kernel
def _newton(
    U: Array, T: Array, order: Index, k: int, d: int, lam: float, y: Array, z: Array, stop: Mask
) -> int:
    """Go to the minimum for the present signs, dropping each entry that reaches zero on the way."""
    for a in range(np.uint64(k)):
        y[a] = T[BASE, a] + lam * T[RATE, a]
    while not stop[0]:
        _backward(U, y, k, z)
        length, blocker, crossings = 1.0, -1, 0
        for a in range(np.uint64(k)):
            crossings += T[SIGN, a] * z[a] < 0
        for b in range(k if crossings else 0):
            if T[SIGN, b] * z[b] < 0 and T[VALUE, b] / (T[VALUE, b] - z[b]) <= length:
                length, blocker = T[VALUE, b] / (T[VALUE, b] - z[b]), b
        for a in range(np.uint64(k)):
            T[VALUE, a] = z[a] if blocker < 0 else T[VALUE, a] + length * (z[a] - T[VALUE, a])
        if blocker < 0:
            break
        k -= 1
        for b in range(blocker, k):
            _exchange(U, T, order, y, b, d)
    return k


@bare_kernel
def _exchange(U: Array, T: Array, order: Index, y: Array, a: int, d: int) -> None:
    """Swap active entries a and a + 1, and restore the triangle with a Givens rotation."""
    order[a], order[a + 1] = order[a + 1], order[a]
    for n in range(FIELDS):
        T[n, a], T[n, a + 1] = T[n, a + 1], T[n, a]
    for n in range(a):
        U[n, a], U[n, a + 1] = U[n, a + 1], U[n, a]
    old, top, bottom = 1 / U[a, a], U[a, a + 1], 1 / U[a + 1, a + 1]
    reciprocal = 1 / np.sqrt(top * top + bottom * bottom)
    cos, sin = top * reciprocal, bottom * reciprocal
    U[a, a], U[a, a + 1], U[a + 1, a + 1] = reciprocal, cos * old, 1 / (sin * old)
    for b in range(a + 2, d, LANES):
        upper, lower = load(U, a, b), load(U, a + 1, b)
        store(U, a, b, add_scaled(add_scaled(zeros(), cos, upper), sin, lower))
        store(U, a + 1, b, add_scaled(add_scaled(zeros(), sin, upper), -cos, lower))
    y[a], y[a + 1] = cos * y[a] + sin * y[a + 1], sin * y[a] - cos * y[a + 1]


@bare_kernel
def _backward(U: Array, y: Array, k: int, z: Array) -> None:
    """Solve U z = y, four rows to each short loop."""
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
