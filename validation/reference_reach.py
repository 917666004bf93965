"""How large and how accurate the reference is, for the tables in docs/reference.md."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import cvxpy as cp
import numpy as np
from publish import command_line, publish, table
from scenarios import solver_sums

import cvxou
from cvxou import Problem, reference

# penalty, d, share of non-zeros, and the time allowed as a multiple of the literal model's
RUNS = [
    ("slope", 20, 0.15, 1 / 10),
    ("slope", 30, 0.15, 1 / 3),
    ("slope", 50, 0.15, 3),
    ("slope", 30, 1, 3),
    ("lasso", 200, 0.15, 1),
    ("lasso", 200, 1, 1),
]


def lam_for(problem, density):
    """The largest lam on a fine grid whose solution is this dense. The reference is given only the number."""
    if density == 1:
        return 1e-6 * problem.lam_max
    lams = problem.lam_max * np.geomspace(1, 0.01, 200)
    return next(lam for lam in lams if np.mean(cvxou.solve(problem, lam, tol=1e-4).coef != 0) >= density)


def literal(problem, lam):
    """The obvious model, with Clarabel's default settings."""
    coef = cp.Variable(problem.gram.shape)
    loss = cp.sum_squares(coef @ np.linalg.cholesky(problem.gram)) / 2 + cp.sum(
        cp.multiply(problem.cross, coef)
    )
    cp.Problem(cp.Minimize(loss + lam * cp.dotsort(cp.abs(coef), problem.sequence))).solve(cp.CLARABEL)
    return coef.value


def certified(problem, lam):
    return reference.solve(problem, lam).coef


def measure(method, problem, lam):
    start = time.perf_counter()
    coef = method(problem, lam)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, [
        f"{peak / 1e9:.2f}",
        f"{np.mean(coef != 0):.0%}",
        f"{cvxou.certify(problem, lam, coef).gap:.0e}",
    ]


def run(method, penalty, d, density):
    """Measure in a fresh process, so that the peak memory is this run's."""
    gram, cross = solver_sums(d, ill=False, seed=0)
    lam = lam_for(Problem(gram, cross, penalty), density)
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(measure, method, Problem(gram, cross, penalty), lam).result()


def reach():
    unit, figures = run(literal, "slope", 20, 0.15)
    rows = [["`cp.dotsort` model", 20, f"{unit:.1f}", "1", "", *figures]]
    for penalty, d, density, allowed in RUNS:
        seconds, figures = run(certified, penalty, d, density)
        rows.append(
            [penalty.title(), d, f"{seconds:.1f}", f"{seconds / unit:.2f}", f"{allowed:.2g}", *figures]
        )
    return table(["Solve", "d", "Seconds", "Time / t", "Target", "Peak GB", "Non-zero", "Gap"], rows)


def shapes():
    """Regressions with 20 true entries, and drifts held to signs and to A + A' >= I."""
    rng, rows = np.random.default_rng(0), []

    def add(name, problem, solve):
        start = time.perf_counter()
        gap = solve(problem, 0.15 * problem.lam_max).gap
        rows.append(
            [name, "{:,} x {:,}".format(*problem.shape), f"{time.perf_counter() - start:.2f}", f"{gap:.0e}"]
        )

    def regression(n, p, penalty):
        X = rng.standard_normal((n, p))
        return Problem.regression(X, X[:, :20].sum(axis=1) + rng.standard_normal(n), penalty)

    def stable(coef):
        identity = np.eye(coef.shape[0])
        return [coef[identity == 0] <= 0, coef + coef.T >> identity]

    add("Lasso regression, n = 200", regression(200, 2000, "lasso"), reference.solve)
    add("Slope regression, n = 200", regression(200, 1000, "slope"), reference.solve)
    for penalty, d in (("lasso", 30), ("slope", 15)):
        problem = Problem(*solver_sums(d, ill=False, seed=0), penalty)
        add(
            f"{penalty.title()} with signs and stability",
            problem,
            partial(reference.solve, constraints=stable),
        )
    problem = regression(200, 5000, "slope")
    coef = cvxou.solve(problem, 0.15 * problem.lam_max).coef

    def certify(problem, lam):
        return cvxou.certify(Problem(problem.gram, problem.cross, "slope"), lam, coef)

    add("`certify` for Slope, with its `Problem` from the gram", problem, certify)
    return table(["Solve", "q x p", "Seconds", "Gap"], rows)


def accuracy():
    rows, (gram, cross) = [], solver_sums(10, ill=False, seed=0)
    for penalty in ("lasso", "slope"):
        plain = Problem(gram, cross, penalty)
        expected = reference.solve(plain, 0.2 * plain.lam_max).coef
        scaled = [Problem(gram * unit**2, cross * unit**2, penalty) for unit in np.logspace(-7, 7, 15)]
        found = [reference.solve(problem, 0.2 * problem.lam_max) for problem in scaled]
        change = max(np.abs(it.coef - expected).max() for it in found) / np.abs(expected).max()
        zeros = sum(np.array_equal(it.coef == 0, expected == 0) for it in found)

        shares = []
        for seed in range(10):
            rng = np.random.default_rng(seed)
            root = np.linalg.qr(rng.standard_normal((10, 10)))[0] * np.geomspace(1, 1e-4, 10)
            ill = Problem(root @ root.T, rng.standard_normal((10, 10)) @ root.T, penalty)
            shares += [
                reference.solve(ill, share * ill.lam_max).gap / ill.floor for share in (0.1, 1e-3, 1e-5)
            ]
        gap = max(it.gap for it in found)
        rows.append([penalty.title(), f"{gap:.0e}", f"{change:.0e}", f"{zeros} of 15", f"{max(shares):.1g}"])
    header = [
        "Penalty",
        "Worst gap",
        "Largest relative change",
        "Same zeros",
        "Condition 1e8: worst gap / floor",
    ]
    return table(header, rows)


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    publish("reference.md", "reference_reach", reach())
    publish("reference.md", "reference_shapes", shapes())
    publish("reference.md", "reference_accuracy", accuracy())
