"""Time the solvers beside their peers, for docs/speed.md.

python validation/speed.py [paths] [regressions] [solves] [--seed N] [--write]

Each gap is recomputed in peers.py. Run it on a quiet machine; each section takes up to three minutes.
"""

from functools import partial

import numpy as np
import peers
from publish import publish, table
from scenarios import equicorrelated, solver_sums
from scipy.linalg import toeplitz
from threadpoolctl import threadpool_limits
from timing import main, show, time_table, timed

import cvxou

TOL = 1e-6
PATHS = [  # penalty, d, ill conditioned, last lam / lam_max
    ("lasso", 30, False, 0.01),
    ("lasso", 100, False, 0.01),
    ("lasso", 300, False, 0.1),
    ("lasso", 1000, False, 0.15),
    ("lasso", 100, True, 0.001),
    ("slope", 30, False, 0.03),
    ("slope", 100, False, 0.03),
    ("slope", 50, True, 0.003),
]
REGRESSIONS = [(10_000, 200, 0.001), (200, 2000, 0.02)]  # n, p, last lam / lam_max


def our_path(gram, cross, penalty, lams, threads=1, **options):
    problem = cvxou.Problem(gram, cross, penalty, **options)
    return [solution.coef for solution in cvxou.solve_path(problem, lams, TOL, threads=threads)]


def loosest(run, gap):
    """The time and gap of `run(tol)`, at the loosest tolerance whose answer is as good as ours."""
    for tol in TOL * np.array([10, 3, 1, 0.3, 0.1, 0.01, 1e-3, 1e-4]):
        seconds, coefs = timed(partial(run, tol))
        if (reached := gap(coefs)) <= TOL:
            break
    return seconds, reached


def fastest_peer(gram, cross, penalty, lams, ill):
    """The time, gap and name of the fastest peer."""
    gap = partial(peers.worst_gap, gram, cross, penalty, lams)
    if penalty == "slope":
        return *loosest(partial(peers.sortedl1_path, gram, cross, lams), gap), "sortedl1"
    runs = [(*timed(partial(peers.lars_path, gram, cross, lams)), "LARS")]
    # Descent is skipped where its first, easier half of the path already takes longer than all of LARS.
    if not ill or timed(partial(peers.descent_path, gram, cross, lams[:10], TOL), 0.1)[0] < runs[0][0]:
        runs.append((*timed(partial(peers.descent_path, gram, cross, lams, TOL)), "coordinate descent"))
    seconds, coefs, name = min(runs, key=lambda run: run[0])
    return seconds, gap(coefs), name


def paths(seed):
    rows = []
    for penalty, d, ill, last in PATHS:
        gram, cross = solver_sums(d, ill, seed)
        lams = cvxou.Problem(gram, cross, penalty).lam_max * np.geomspace(1, last, 20)
        with threadpool_limits(1):
            our_path(gram, cross, penalty, lams[:3])
            ours, coefs = timed(partial(our_path, gram, cross, penalty, lams))
            theirs, their_gap, name = fastest_peer(gram, cross, penalty, lams, ill)
        gap, kind = peers.worst_gap(gram, cross, penalty, lams, coefs), "ill" if ill else "well"
        assert gap <= 1.001 * TOL, gap
        figures = (
            show(ours),
            f"{gap:.0e}",
            name,
            show(theirs),
            f"{their_gap:.0e}",
            f"**{theirs / ours:.0f}x**",
        )
        rows.append([penalty.title(), d, kind, last, *figures])
        print(*rows[-1], flush=True)
    header = [
        "Penalty",
        "d",
        "Conditioning",
        "Last lam / lam_max",
        "cvxou",
        "Gap",
        "Peer",
        "Time",
        "Gap",
        "Speed-up",
    ]
    publish("speed.md", "paths", table(header, rows))


def our_regression(X, y, penalty, lams):
    problem = cvxou.Problem.regression(X, y, penalty)
    return [solution.coef[0] for solution in cvxou.solve_path(problem, lams, TOL, threads=1)]


def regressions(seed):
    """From the raw X and y, whose columns have a correlation of 0.5 with their neighbours."""
    rows = []
    for n, p, last in REGRESSIONS:
        rng = np.random.default_rng([seed, n, p])
        X = rng.standard_normal((n, p)) @ np.linalg.cholesky(toeplitz(0.5 ** np.arange(p))).T
        y = X[:, rng.permutation(p)[:20]] @ rng.choice([-1, 1], 20) + rng.standard_normal(n)
        columns = np.asfortranarray(X)  # the layout that the peers work in
        for penalty, rivals in peers.REGRESSIONS.items():
            lams = cvxou.Problem.regression(X, y, penalty).lam_max * np.geomspace(1, last, 20)
            gap = partial(peers.regression_gap, X, y, penalty, lams)
            with threadpool_limits(1):
                our_regression(X, y, penalty, lams)
                ours, coefs = timed(partial(our_regression, X, y, penalty, lams))
                runs = [(*loosest(partial(run, columns, y, lams), gap), name) for name, run in rivals.items()]
            theirs, their_gap, name = min(runs, key=lambda run: (run[1] > TOL, run[0]))
            assert gap(coefs) <= 1.001 * TOL, gap(coefs)
            figures = show(ours), f"{gap(coefs):.0e}", name, show(theirs), f"{their_gap:.0e}"
            rows.append([penalty.title(), f"{n:,}", f"{p:,}", last, *figures, f"**{theirs / ours:.1f}x**"])
    header = ["Penalty", "n", "p", "Last lam / lam_max", "cvxou", "Gap", "Peer", "Time", "Gap", "Speed-up"]
    publish("speed.md", "regressions", table(header, rows))


def solver_calls(d, seed):
    gram, cross = solver_sums(d, False, seed)
    rng, noise = np.random.default_rng(seed), equicorrelated(d, 0.7)
    weights, precision = rng.uniform(0.5, 2, (d, d)) * (1 - np.eye(d)), np.linalg.inv(noise @ noise.T)

    def path(penalty, cross=cross, count=20, threads=1, **options):
        lams = cvxou.Problem(gram, cross, penalty, **options).lam_max * np.geomspace(1, 0.15, 20)[-count:]
        return partial(our_path, gram, cross, penalty, lams, threads, **options)

    problem = cvxou.Problem(gram, cross)
    coef = cvxou.solve(problem, 0.15 * problem.lam_max).coef
    yield "`certify`, with its `Problem`", lambda: cvxou.certify(cvxou.Problem(gram, cross), 1, coef)
    for penalty in ("lasso", "slope"):
        name = penalty.title()
        yield f"{name}: one solve", path(penalty, count=1)
        yield f"{name}: path", path(penalty)
        yield f"{name}: path on two cores", path(penalty, threads=2)
        yield f"{name}: path with weights", path(penalty, weights=weights)
        yield f"{name}: path with a full precision", path(penalty, precision @ cross, precision=precision)


def solves(seed):
    with threadpool_limits(1):
        for _, call in solver_calls(200, seed):  # compiles every kernel
            call()
        publish("speed.md", "solves", time_table(solver_calls, seed))


if __name__ == "__main__":
    main(__doc__, paths, regressions, solves)
