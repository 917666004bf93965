import traceback
from types import SimpleNamespace

import numpy as np
import pytest

import cvxou
from cvxou import Problem, solve, verify
from cvxou.verification import assert_solves, cases
from cvxou.verification.judge import TOL, judge
from cvxou.verification.suite import EXTRAS

SUITES = {penalty: cases(penalty, extras=EXTRAS) for penalty in ("lasso", "slope")}


def changed(problem, **changes):
    names = ("gram", "cross", "penalty", "precision", "weights", "sequence")
    return Problem(**{name: getattr(problem, name) for name in names} | changes)


def descend(problem, lam, sweeps=300, stop=0.0):
    """Coordinate descent for the plain Lasso."""
    coef = np.zeros(problem.gram.shape)
    for _ in range(sweeps):
        for j in np.flatnonzero(curvature := problem.gram.diagonal()):
            pull = coef[:, j] * curvature[j] - coef @ problem.gram[j] - problem.cross[:, j]
            coef[:, j] = np.sign(pull) * np.maximum(np.abs(pull) - lam, 0) / curvature[j]
    return np.where(np.abs(coef) > stop, coef, 0)


def row_by_row(problem, lam):
    d = problem.size
    masks = [np.where(np.arange(d)[:, None] == i, np.ones(d), np.inf) for i in range(d)]
    return sum(solve(changed(problem, weights=mask, sequence=None), lam).coef for mask in masks)


def never_pools(problem, lam):
    """Gives each entry the weight of its rank in the right answer, and so splits the clusters."""
    ranks = np.argsort(np.argsort(-np.abs(solve(problem, lam).coef), axis=None)).reshape(problem.gram.shape)
    return solve(Problem(problem.gram, problem.cross, weights=problem.sequence[ranks]), lam)


def rescaled(problem, lam):
    """Standardises the columns, but leaves the penalty on the standardised entries."""
    return solve(changed(problem, weights=np.ones((problem.size, 1)) * problem.gram.diagonal() ** 0.5), lam)


def by_inverse(problem, lam):
    np.linalg.cholesky(problem.gram)
    return solve(problem, lam)


WRONG = {
    "lam off by a thousandth": ("lasso", "below-lam-max", lambda p, lam: solve(p, 0.999 * lam)),
    "stops early": ("lasso", "condition-1e4", descend),
    "drops small entries": ("lasso", "tiny-entries", lambda p, lam: descend(p, lam, stop=1e-6)),
    "rounds": ("lasso", "path", lambda p, lam: solve(p, lam).coef.round(2)),
    "adds a ridge": (
        "lasso",
        "tiny-units",
        lambda p, lam: solve(changed(p, gram=p.gram + 1e-13 * np.eye(5)), lam),
    ),
    "needs full rank": ("lasso", "zero-column", by_inverse),
    "squeezes": ("lasso", "one-series", lambda p, lam: solve(p, lam).coef.squeeze()),
    "transposes cross": ("lasso", "jumps", lambda p, lam: solve(changed(p, cross=p.cross.T), lam)),
    "frees the diagonal": (
        "lasso",
        "above-lam-max",
        lambda p, lam: solve(changed(p, weights=1 - np.eye(5)), lam),
    ),
    "standardises": ("lasso", "mixed-units", rescaled),
    "gives up near lam_max": (
        "lasso",
        "below-lam-max",
        lambda p, lam: solve(p, lam).coef * (lam < 0.98 * p.lam_max),
    ),
    "transposes weights": ("lasso", "weights", lambda p, lam: solve(changed(p, weights=p.weights.T), lam)),
    "takes inf for large": (
        "lasso",
        "forbidden",
        lambda p, lam: solve(changed(p, weights=p.weights.clip(0, 1.1)), lam),
    ),
    "ignores correlation": (
        "lasso",
        "full-precision",
        lambda p, lam: solve(changed(p, precision=np.diag(p.precision.diagonal())), lam),
    ),
    "sorts each row apart": ("slope", "path", row_by_row),
    "never pools": ("slope", "clusters", never_pools),
    "shifts the sequence": (
        "slope",
        "sparse",
        lambda p, lam: solve(changed(p, sequence=np.sqrt(np.log(200 / np.arange(2, 102)))), lam),
    ),
    "ignores the sequence": (
        "slope",
        "linear-sequence",
        lambda p, lam: solve(changed(p, sequence=None), lam),
    ),
}


@pytest.mark.parametrize("penalty", SUITES)
def test_our_solver_passes(penalty):
    report = verify(solve, penalty, extras=EXTRAS, seed=1)
    assert report.passed and report and "cases passed. The worst" in str(report)


@pytest.mark.parametrize("case", SUITES["slope"], ids=str)
def test_the_cases_drop_into_pytest(case):
    assert assert_solves(lambda problem, lam: solve(problem, lam).coef.tolist(), case) is None


@pytest.mark.parametrize("fault", WRONG)
def test_a_subtly_wrong_solver_is_caught(fault):
    penalty, name, solver = WRONG[fault]
    (case,) = (case for case in SUITES[penalty] if case.name == name)
    with pytest.raises(AssertionError, match=f"^{name} ") as caught:
        assert_solves(solver, case)
    assert ("raised" in str(caught.value)) == (fault == "needs full rank")


def test_another_minimiser_passes_where_there_are_many():
    (case,) = cases("lasso", only="copied-columns")
    outcome = judge(lambda problem, lam: descend(problem, lam, 2000), case, TOL)
    assert outcome.passed
    assert np.abs(descend(case.problem, case.lam, 2000) - case.answer.coef).max() > 0.01


def test_the_closed_form_passes_at_an_entry_point():
    assert verify(lambda *_: [[-4, 0], [0, 0]], "lasso", only=["entry-point"]).passed


@pytest.mark.parametrize("penalty", SUITES)
@pytest.mark.parametrize(
    ("slip", "hint"),
    [
        (np.transpose, "transposed."),
        (np.negative, "negated."),
        (lambda coef: -coef.T, "transposed and negated."),
    ],
)
def test_a_slip_is_named(penalty, slip, hint):
    report = verify(lambda problem, lam: slip(solve(problem, lam).coef), penalty, only=["path"])
    assert f"It is the right answer {hint}" in str(report)


@pytest.mark.parametrize("penalty", SUITES)
@pytest.mark.parametrize("factor", [0.2, 1.01, 2])
def test_a_scaled_lam_is_measured(penalty, factor):
    report = verify(
        lambda p, lam: solve(p, factor * lam), penalty, extras=EXTRAS, only=["jumps", "free-diagonal"]
    )
    assert [failure.lam_factor for failure in report.failures] == pytest.approx([factor, factor], rel=1e-5)
    assert f"lam times {factor:g}." in str(report)


def test_no_slip_is_guessed():
    (failure,) = verify(lambda p, lam: 1.1 * solve(p, lam).coef, only=["path"]).failures
    assert not failure.hint and failure.excess > 1e-4 and f"{failure.excess:.1e}" in failure.fault


@pytest.mark.parametrize(
    ("solver", "words"),
    [
        (lambda p, lam: 1 / 0, "ZeroDivisionError"),
        (lambda p, lam: exit(1), "SystemExit"),
        (lambda p, lam: np.full(p.gram.shape, np.nan), "finite"),
        (lambda p, lam: np.full(p.gram.shape, 1e300), "too high by inf"),
        (lambda p, lam: np.zeros(p.gram.size), "shape"),
        (lambda p, lam: None, "NoneType"),
        (lambda p, lam: SimpleNamespace(coef="text"), "real numbers"),
    ],
)
def test_a_broken_solver_fails_without_stopping_the_run(solver, words):
    report = verify(solver, only=["path", "ties"])
    assert not report and [words in failure.fault for failure in report.failures] == [True, True]


def test_a_solver_cannot_change_the_question():
    def vandal(problem, lam):
        problem.cross.flags.writeable = True
        problem.cross[:] = 0
        return problem.cross

    (failure,) = verify(vandal, only=["path"]).failures
    assert "objective" in failure.fault and failure.case.problem.cross.any()


def test_the_report_says_how_to_replay():
    def solver(problem, lam):
        return solve(problem, lam).coef * (1.1 if problem.size == 1 else 1)

    report = verify(solver, "lasso", seed=4, tol=1e-6)
    assert "--only one-series --seed 4 --tol 1e-06" in str(report)
    replay = next(line for line in str(report).splitlines() if line.startswith("Replay")).partition(":")[2]
    assert eval(replay, {"cvxou": cvxou, "solver": solver}).failures[0].excess == report.failures[0].excess


@pytest.mark.parametrize("extra", [None, *EXTRAS])
def test_extras_are_opt_in(extra):
    problems = [case.problem for case in cases("slope", extras=[extra] if extra else [])]
    used = {
        "weights": any(problem.weights is not None for problem in problems),
        "precision": any(problem.precision is not None for problem in problems),
        "sequence": any((p.sequence != changed(p, sequence=None).sequence).any() for p in problems),
        "rectangular": any(len(set(problem.shape)) == 2 for problem in problems),
    }
    assert used == {name: name == extra for name in EXTRAS}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("solver", 3),
        ("penalty", "ridge"),
        ("extras", ["all"]),
        ("only", ["nope"]),
        ("tol", 0),
        ("seed", -1),
        ("form", "x"),
    ],
)
def test_bad_input_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        verify(**{"solver": solve, "only": ["ties"], name: value})


def regress(X, y, lam, sequence=None):
    problem = Problem.regression(X, y, "lasso" if sequence is None else "slope", sequence=sequence)
    return solve(problem, lam).coef[0]


@pytest.mark.parametrize("penalty", SUITES)
def test_our_solver_passes_the_regressions(penalty):
    report = verify(regress, penalty, form="regression", seed=1)
    assert report.passed and sum(outcome.case.problem.size >= 1000 for outcome in report.outcomes) == 2


@pytest.mark.parametrize(
    ("penalty", "name", "solver", "words"),
    [
        ("lasso", "tall", lambda X, y, lam: regress(X, y, lam / len(X)), "That is 1 / n"),
        ("lasso", "large-wide", lambda X, y, lam: regress(X, y, 1.1 * lam), "lam times 1.1"),
        ("lasso", "uncentred", lambda X, y, lam: regress(X - X.mean(0), y, lam), "too high"),
        ("lasso", "mixed-units", lambda X, y, lam: regress(X / X.std(0), y, lam) / X.std(0), "too high"),
        ("lasso", "tall", lambda X, y, lam: np.r_[0, regress(X, y, lam)], r"shape \(10\)"),
        ("slope", "bh-sequence", lambda X, y, lam, sequence: regress(X, y, lam * sequence[0]), "too high"),
    ],
)
def test_a_wrong_regression_is_caught(penalty, name, solver, words):
    with pytest.raises(AssertionError, match=words):
        assert_solves(solver, *cases(penalty, form="regression", only=name))


def test_a_regression_solver_may_overwrite_its_data_and_return_a_column():
    def solver(X, y, lam):
        b = regress(X, y, lam)
        X[:], y[:] = 0, 0
        return b[:, None]

    (outcome,) = verify(solver, form="regression", only="tall").outcomes
    assert outcome.passed and outcome.case.X.any() and outcome.case.y.any()


def test_the_solvers_traceback_is_kept():
    def breaks(problem, lam):
        return 1 / 0

    with pytest.raises(AssertionError) as caught:
        assert_solves(breaks, SUITES["lasso"][0])
    assert "in breaks" in "".join(traceback.format_exception(caught.value))
