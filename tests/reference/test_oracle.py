import ast
import subprocess
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import cvxou
from cvxou import NotCertifiedError, Problem, certify, reference
from cvxou.reference import program

penalties = pytest.mark.parametrize("penalty", ["lasso", "slope"])


def walk(d, seed=0):
    return cvxou.simulate(cvxou.random_drift(d, seed=seed), 1000, 0.1, seed=seed).path


def test_it_shares_only_the_problem_and_the_certificate():
    allowed = {"cvxou.checks", "cvxou.convex", "cvxou.reference"}
    production = {"loss", "free_step", "unpenalised_step", "lam_max"}
    for file in Path(reference.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), file
                for alias in node.names:
                    parts = [*filter(None, getattr(node, "module", "").split(".")), *alias.name.split(".")]
                    assert parts[0] != "cvxou" or ".".join(parts[:2]) in allowed, (file, parts)
            elif isinstance(node, ast.Attribute):
                assert node.attr not in production and ast.unparse(node) != "problem.norm", (file, node.attr)


def test_it_runs_without_loading_the_production_path():
    code = (
        "import sys; from cvxou import reference; reference.slope([[1, 2], [2, 1], [0, 1]], 0.1, 0.1);"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"cvxou.solvers", "cvxou.estimation", "cvxou.data", "cvxou.paper"}.isdisjoint(loaded.split())


@pytest.mark.parametrize("share", [0.3, 0.1])
def test_zeros_and_ties_are_exact_on_a_growing_working_set(share):
    problem = reference.from_path(walk(12), 0.1, "slope")
    solution = reference.solve(problem, share * problem.lam_max)
    assert solution.gap == certify(problem, share * problem.lam_max, solution.coef).gap < 1e-13
    steps = np.diff(np.sort(np.r_[0, np.abs(solution.coef).ravel()]))
    assert (steps[np.count_nonzero(solution.coef == 0) :] == 0).any()
    assert steps[steps > 0].min() > 1e-7


@penalties
@pytest.mark.parametrize("share", [0.1, 1e-3, 1e-6])
def test_condition_1e8_is_certified_to_the_floor(penalty, share):
    rng = np.random.default_rng(0)
    root = np.linalg.qr(rng.standard_normal((7, 7)))[0] * np.geomspace(1, 1e-4, 7)
    problem = Problem(root @ root.T, rng.standard_normal((7, 7)) @ root.T, penalty)
    assert reference.solve(problem, share * problem.lam_max).gap <= problem.floor


@penalties
def test_weights_may_span_many_orders_of_magnitude(penalty):
    rng, sums = np.random.default_rng(1), reference.from_path(walk(6), 0.1)
    weights = 10 ** rng.uniform(-2, 10, (6, 6)) * (1 - np.eye(6))
    solution = reference.solve(Problem(sums.gram, sums.cross, penalty, np.eye(6) + 0.5, weights), 0.01)
    assert solution.gap < 1e-12 and 6 < np.count_nonzero(solution.coef) < 30


@penalties
def test_one_iteration_is_an_error_that_gives_the_gap(penalty, monkeypatch):
    monkeypatch.setitem(program._CLARABEL, "max_iter", 1)
    problem = reference.from_path(walk(5), 0.1, penalty)
    with pytest.raises(NotCertifiedError, match=r"gap of \d") as caught:
        reference.solve(problem, 0.05)
    best = caught.value.solution
    assert best.gap == certify(problem, 0.05, best.coef).gap > 1e-9


@pytest.mark.parametrize("name", ["lasso", "slope", "dantzig"])
def test_a_failure_of_clarabel_is_not_an_answer(name, monkeypatch):
    def fail(*_, **__):
        raise cp.SolverError

    monkeypatch.setattr(cp.Problem, "solve", fail)
    with pytest.raises(NotCertifiedError, match="gap"):
        getattr(reference, name)(walk(3), 0.1, 0.05)


@pytest.mark.parametrize(
    ("d", "options"), [(301, {}), (51, {"penalty": "slope"}), (51, {"precision": np.eye(51) + 1})]
)
def test_large_problems_are_sent_to_certify(d, options):
    with pytest.raises(ValueError, match="limit.*certify"):
        reference.solve(Problem(np.eye(d), np.eye(d), **options), 0.1)


@pytest.mark.parametrize(
    ("name", "arguments"), [("problem", (np.eye(2), 1)), ("lam", (Problem([[1]], [[1]]), -1))]
)
def test_bad_input_is_named(name, arguments):
    with pytest.raises(ValueError, match=f"^{name} "):
        reference.solve(*arguments)


@penalties
@pytest.mark.parametrize("weights", [None, np.zeros((3, 3)), [[0, 2, np.inf], [1, 0, 3], [0.5, np.inf, 0]]])
def test_the_plain_model_is_the_same_problem(penalty, weights):
    sums = reference.from_path(walk(3), 0.1, sigma=[[1, 0.5, 0], [0, 1, 0], [0.3, 0, 2]], penalise="drift")
    problem = Problem(sums.gram, sums.cross, penalty, sums.precision, weights)
    model, best = reference.model(problem), reference.solve(problem, 0.05)
    value = cp.Problem(cp.Minimize(model.likelihood + 0.05 * model.penalty)).solve(cp.CLARABEL)
    assert value == pytest.approx(best.objective, abs=1e-7)
    np.testing.assert_allclose(model.coef.value, best.coef, atol=1e-4)


def test_the_plain_model_takes_constraints():
    # Symmetry averages the 7 and the -1 before they are thresholded, and the LMI lifts the last entry.
    model = reference.model(Problem(np.eye(2), [[-9, -7], [1, 3]]))
    objective, coef = cp.Minimize(model.likelihood + model.penalty), model.coef
    cp.Problem(objective, [coef == coef.T, cp.diag(coef) >= 0]).solve(cp.CLARABEL)
    np.testing.assert_allclose(coef.value, [[8, 2], [2, 0]], atol=1e-5)
    cp.Problem(objective, [coef + coef.T >> np.eye(2)]).solve(cp.CLARABEL)
    assert np.linalg.eigvals(coef.value).real.min() > 0.49


@pytest.mark.parametrize(("penalty", "p"), [("lasso", 2000), ("slope", 1000)])
def test_a_wide_regression(penalty, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, p))
    problem = Problem.regression(X, X[:, :5].sum(axis=1) + rng.normal(size=100), penalty)
    slow, fast = (solve(problem, 0.3 * problem.lam_max) for solve in (reference.solve, cvxou.solve))
    np.testing.assert_allclose(slow.coef, fast.coef, atol=1e-6)
    assert slow.gap < 1e-12 and np.array_equal(slow.coef == 0, fast.coef == 0)
