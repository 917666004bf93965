"""Judge one answer, and recognise the right answer to the wrong problem."""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxou import checks, reference
from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError
from cvxou.convex.problem import Problem
from cvxou.verification.suite import Case

Solver = Callable[[Problem, float], Any]
"""Returns a d x d matrix, or anything that holds one as `.coef`."""

TOL = 1e-7


@dataclass(frozen=True)
class Outcome:
    """How a solver did on one case."""

    case: Case
    fault: str
    """What was wrong and by how much. Empty for a pass."""
    excess: float = math.inf
    """Its objective less the reference's, as a share of the problem's depth."""
    hint: str = ""
    """How the answer relates to a right one, if it does."""
    lam_factor: float | None = None
    """The constant c, if the answer is right for c * lam."""

    @property
    def passed(self) -> bool:
        return not self.fault

    def __str__(self) -> str:
        heading = f"{self.case.name} (d = {self.case.problem.size})"
        return f"{heading}: {self.fault or 'passed'}" + (f"\n    {self.hint}" if self.hint else "")


def assert_solves(solver: Solver, case: Case, *, tol: float = TOL) -> None:
    """Raise AssertionError unless the solver passes this case. Parametrise a test over `cases(penalty)`."""
    __tracebackhide__ = True  # pytest then points at the caller
    outcome = judge(solver, case, tol)
    if not outcome.passed:
        raise AssertionError(str(outcome))


def judge(solver: Solver, case: Case, tol: float) -> Outcome:
    """Run the solver on a copy of the problem, so that nothing it does can change the question."""
    if not callable(solver):
        raise ValueError(f"solver must be a function of (problem, lam), not {solver!r}")
    tol, problem = checks.number("tol", tol), case.problem
    arguments = (
        problem.gram,
        problem.cross,
        problem.penalty,
        problem.precision,
        problem.weights,
        problem.sequence,
    )
    try:
        result: Any = solver(Problem(*deepcopy(arguments)), case.lam)
    except (Exception, SystemExit) as error:
        return Outcome(case, f"raised {type(error).__name__}: {error}")
    try:
        coef = checks.square("coef", result.coef if hasattr(result, "coef") else result, problem.size)
    except ValueError as error:
        return Outcome(case, f"returned a bad {type(result).__name__}: {error}")

    with np.errstate(all="ignore"):
        fault = _fault(case, coef, case.lam, case.answer.coef, tol)
        hint, factor = _diagnose(case, coef, tol) if fault else ("", None)
        return Outcome(case, fault, _excess(problem, case.lam, coef, case.answer.coef), hint, factor)


def _excess(problem: Problem, lam: float, coef: Array, right: Array) -> float:
    excess = (problem.objective(coef, lam) - problem.objective(right, lam)) / problem.depth
    return excess if math.isfinite(excess) else math.inf


def _fault(case: Case, coef: Array, lam: float, right: Array, tol: float) -> str:
    """Why `coef` is not as good as `right`, or nothing.

    An objective is flat at its minimum, so entries get the square root of the tolerance. They are measured
    against the largest right entry, or a hundredth of the data's own scale if the solution is nearly zero.
    """
    problem = case.problem
    if coef[problem.forbidden].any():
        return f"a forbidden entry is {np.abs(coef[problem.forbidden]).max():.1e}, not zero"
    if (excess := _excess(problem, lam, coef, right)) > tol + problem.floor:
        return f"the objective is too high by {excess:.1e} of the depth (limit {tol + problem.floor:.1e})"
    scale = max(np.abs(right).max(), 0.01 * np.abs(problem.cross).max() / problem.gram.max())
    errors, limit = np.abs(coef - right) / scale, 10 * math.sqrt(tol)
    if case.sharp and errors.max() > limit:
        i, j = np.unravel_index(errors.argmax(), errors.shape)
        return (
            f"entry [{i}, {j}] is {coef[i, j]:.6g}, not {right[i, j]:.6g}: "
            f"off by {errors.max():.1e} of the solution's size (limit {limit:.1e})"
        )
    return ""


def _diagnose(case: Case, coef: Array, tol: float) -> tuple[str, float | None]:
    """Name a slip only if undoing it gives an answer that passes."""
    for slip, undone in {"transposed": coef.T, "negated": -coef, "transposed and negated": -coef.T}.items():
        if not _fault(case, undone, case.lam, case.answer.coef, tol):
            return f"It is the right answer {slip}.", None

    # At a minimiser for c * lam, F is flat along the ray through it: <gradient, coef> + c lam P(coef) = 0.
    problem = case.problem
    factor = float(-np.sum(problem.loss.gradient(coef) * coef) / (case.lam * problem.norm.value(coef)))
    if 0 < (lam := factor * case.lam) < 0.999 * problem.lam_max:
        with suppress(NotCertifiedError):
            if not _fault(case, coef, lam, reference.solve(problem, lam).coef, tol):
                return f"It is the right answer for lam times {factor:.5g}.", factor
    return "", None
