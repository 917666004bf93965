"""The certificate of a whole Lasso path with no weights or precision, in one pass over its non-zeros.

Forming each gradient as a matrix would cost more than the solve did. Here a block of rows goes through the
whole path while its part of the gram is in the cache. The pass reads only the problem and the solutions.
"""

import numpy as np

from cvxou.checks import Array, Index
from cvxou.convex.certificate import Solution, from_terms
from cvxou.convex.problem import Problem
from cvxou.runtime import bare_kernel
from cvxou.solvers.simd import LANES, add_scaled, aligned, load, store, zeros

BLOCK = 32
"""The rows, and the entries of a row, that are taken together. A block of zeros takes one look."""


def assess_path(problem: Problem, lams: Array, coefs: Array) -> list[Solution]:
    """As `assess`, for such a problem with LANES columns or more."""
    sums, duals, size = np.zeros((4, len(lams))), np.zeros(len(lams)), problem.size
    gradient = aligned(1, size + -size % BLOCK)
    gradient.fill(0.0)
    scratch = gradient, np.zeros(size + 1, np.intp), np.empty(size + 1)
    _terms(problem.gram, problem.cross, coefs, *scratch, sums, duals.view(np.int64))
    return from_terms(problem, coefs, np.array([lams, *sums, np.zeros(len(lams)), sums[1], duals]))


@bare_kernel
def _terms(
    G: Array, C: Array, coefs: Array, gradient: Array, used: Index, x: Array, sums: Array, duals: Index
) -> None:
    """`duals` takes the bits of the largest |gradient|, which order as the floats do, with NaN on top."""
    for top in range(0, len(C), BLOCK):
        for k in range(len(coefs)):
            size, slope, linear, square, most = 0.0, 0.0, 0.0, 0.0, duals[k]
            for i in range(top, min(top + BLOCK, len(C))):
                count = np.uint64(_compress(coefs[k, i], used, x))
                for block in range(0, len(G), LANES):
                    b = min(block, len(G) - LANES)  # the last block overlaps the one before
                    even, odd = load(C, i, b), zeros()
                    for n in range(np.uint64(0), count, np.uint64(2)):
                        even = add_scaled(even, x[n], load(G, used[n], b))
                        odd = add_scaled(odd, x[n + np.uint64(1)], load(G, used[n + np.uint64(1)], b))
                    store(gradient, 0, b, add_scaled(even, 1.0, odd))
                for j in range(np.uint64(gradient.size)):
                    most = max(most, np.float64(abs(gradient[0, j])).view(np.int64))
                for n in range(count):
                    column = np.uint64(used[n])
                    size += abs(x[n])
                    slope += x[n] * gradient[0, column]
                    linear += x[n] * C[i, column]
                    square += x[n] * x[n] * G[column, column]
            duals[k] = most
            for term, total in enumerate((size, slope, linear, square)):
                sums[term, k] += total


@bare_kernel
def _compress(row: Array, used: Index, x: Array) -> int:
    """Fill in the columns and values of the non-zeros, then one zero, and return their count."""
    count = 0
    for first in range(0, len(row), BLOCK):
        last, some = min(first + BLOCK, len(row)), 0
        if first + BLOCK == last:
            for j in range(BLOCK):
                some += row[np.uint64(first + j)] != 0
            if not some:
                continue
        for n in range(np.uint64(first), np.uint64(last)):
            used[np.uint64(count)], x[np.uint64(count)] = n, row[n]
            count += row[n] != 0
    x[count] = 0.0
    return count
