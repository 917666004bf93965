"""Judge one answer, and recognise the right answer to the wrong problem."""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError
from cvxou.convex.problem import Problem
from cvxou.verification.case import Case
from cvxou.verification.command import Command, CommandError

Solver = Callable[..., Any]
"""Returns the solution as an array, or anything that holds one as `.coef`."""

TOL = 1e-7


@dataclass(frozen=True)
class Outcome:
    """How a solver did on one case."""

    case: Case
    fault: str
    """What was wrong and by how much. Empty for a pass."""
    excess: float = math.inf
    """Its objective less the certified answer's, as a share of the problem's depth."""
    hint: str = ""
    """How the answer relates to a right one, if it does."""
    lam_factor: float | None = None
    """The constant c, if the answer is right for c * lam."""
    error: BaseException | None = None
    """What the solver raised, with its traceback."""

    @property
    def passed(self) -> bool:
        return not self.fault

    def __str__(self) -> str:
        heading = f"{self.case.name} ({self.case.sizes})"
        return f"{heading}: {self.fault or 'passed'}" + (f"\n    {self.hint}" if self.hint else "")


def assert_solves(solver: Solver, case: Case, *, tol: float = TOL) -> None:
    """Raise AssertionError unless the solver passes this case. If the solver raised, that error is the cause.

    Args:
        solver: As in `verify`, for the form that the case has.
        case: One of `cases(...)`. Parametrise a test over them.
        tol: As in `verify`.

    Example:
        >>> import cvxou
        >>> assert_solves(cvxou.solve, cvxou.verification.cases("slope")[0])
    """
    __tracebackhide__ = True  # pytest then points at the caller
    outcome = judge(solver, case, tol)
    if not outcome.passed:
        raise AssertionError(str(outcome)) from outcome.error


def judge(solver: Solver, case: Case, tol: float) -> Outcome:
    if not callable(solver):
        raise ValueError(f"solver must be a function or a Command, not {solver!r}")
    tol, problem, arguments = checks.number("tol", tol), case.problem, _arguments(solver, case)
    try:
        result: Any = solver(*arguments)
    except CommandError as error:
        return Outcome(case, str(error))
    except (Exception, SystemExit) as error:
        return Outcome(case, f"raised {type(error).__name__}: {error}", error=error)
    try:
        coef = _matrix(case, result.coef if hasattr(result, "coef") else result)
    except ValueError as error:
        return Outcome(case, f"returned a bad {type(result).__name__}: {error}")

    with np.errstate(all="ignore"):
        fault = _fault(case, coef, case.lam, case.answer.coef, tol)
        hint, factor = _diagnose(case, coef, tol) if fault else ("", None)
        return Outcome(case, fault, _excess(problem, case.lam, coef, case.answer.coef), hint, factor)


def _arguments(solver: Solver, case: Case) -> tuple[Any, ...]:
    """Copies, so that nothing the solver does can change the question."""
    if isinstance(solver, Command):
        return (case,)
    if case.X is None:
        return deepcopy(case.problem), case.lam
    sequence = case.problem.sequence
    return deepcopy((case.X, case.y, case.lam) + (() if sequence is None else (sequence,)))


def _matrix(case: Case, answer: Any) -> Array:
    """A regression's answer may be a vector, a row, a column or, for one entry, a number."""
    if case.X is None:
        return checks.array("coef", answer, case.problem.shape)
    b = checks.array("b", answer, (None,) * checks.ndim(answer), finite=False)
    return checks.array("b", np.atleast_1d(b.squeeze()), (case.problem.size,))[None]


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
        place = f"{i}, {j}" if case.X is None else j
        return (
            f"entry [{place}] is {coef[i, j]:.6g}, not {right[i, j]:.6g}: "
            f"off by {errors.max():.1e} of the solution's size (limit {limit:.1e})"
        )
    return ""


def _diagnose(case: Case, coef: Array, tol: float) -> tuple[str, float | None]:
    """Name a slip only if undoing it gives an answer that passes."""
    for slip, undone in {"transposed": coef.T, "negated": -coef, "transposed and negated": -coef.T}.items():
        if undone.shape == coef.shape and not _fault(case, undone, case.lam, case.answer.coef, tol):
            return f"It is the right answer {slip}.", None

    # At a minimiser for c * lam, F is flat along the ray through it: <gradient, coef> + c lam P(coef) = 0.
    problem = case.problem
    factor = float(-np.sum(problem.loss.gradient(coef) * coef) / (case.lam * problem.norm.value(coef)))
    if 0 < (lam := factor * case.lam) < 0.999 * problem.lam_max:
        with suppress(NotCertifiedError):
            if not _fault(case, coef, lam, case.answer_at(lam).coef, tol):
                summed = case.X is not None and math.isclose(factor * len(case.X), 1, rel_tol=1e-3)
                why = " That is 1 / n: the squares must be averaged, not summed." if summed else ""
                return f"It is the right answer for lam times {factor:.5g}.{why}", factor
    return "", None
