"""Run the whole suite, and say what happened."""

import json
import math
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cvxou import checks
from cvxou.verification.case import Case
from cvxou.verification.command import Command
from cvxou.verification.judge import TOL, Outcome, Solver, judge
from cvxou.verification.suite import cases


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of every case. It is true if all of them passed, and prints the failures."""

    outcomes: tuple[Outcome, ...]
    tol: float
    command: Command | None = None

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        total, failures, first = len(self.outcomes), self.failures, self.outcomes[0].case
        kind = first.problem.penalty + ("" if first.X is None else " regression")
        heading = f"{total - len(failures)} of {total} {kind} cases passed"
        if not failures:
            worst = max(0, *(outcome.excess for outcome in self.outcomes))
            return f"{heading}. The worst objective is {worst:.1e} of the depth above the reference's."
        lines = [f"FAILED {failure}" for failure in failures]
        return "\n".join([f"{heading}.", "", *lines, "", *self._replay(failures[0].case)])

    def _replay(self, case: Case) -> list[str]:
        settings = [("form", case.form, "matrix"), ("seed", case.seed, 0), ("tol", self.tol, TOL)]
        changed = {name: value for name, value, default in settings if value != default}
        flags = f"--penalty {case.problem.penalty} --only {case.name}"
        flags += "".join(f" --{name} {value}" for name, value in changed.items())
        if self.command is not None:
            program = f"--command {shlex.quote(self.command.line)} --timeout {self.command.timeout:g}"
            return [
                f"Replay one:  cvxou verify {program} {flags}",
                f"See its files:  cvxou verify --export case {flags}",
            ]
        keywords = "".join(f", {name}={json.dumps(value)}" for name, value in changed.items())
        holds = ".case.problem" if case.X is None else ".case.X, .case.y"
        return [
            f'Replay one:  cvxou.verify(solver, "{case.problem.penalty}", only=["{case.name}"]{keywords})',
            f"         or  cvxou verify MODULE:FUNCTION {flags}",
            f"Each of report.failures holds {holds}, .case.lam and the reference's .case.answer.",
        ]

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, ready for JSON. An excess is None where there was no usable answer."""
        first = self.outcomes[0].case
        rows = [
            {
                "name": outcome.case.name,
                "passed": outcome.passed,
                "excess": outcome.excess if math.isfinite(outcome.excess) else None,
                "fault": outcome.fault,
                "hint": outcome.hint,
                "lam_factor": outcome.lam_factor,
            }
            for outcome in self.outcomes
        ]
        suite = {"penalty": first.problem.penalty, "form": first.form, "seed": first.seed, "tol": self.tol}
        return {"passed": self.passed, **suite, "cases": rows}


def verify(
    solver: Solver,
    penalty: str = "lasso",
    *,
    form: str = "matrix",
    extras: Iterable[str] = (),
    only: Iterable[str] | None = None,
    tol: float = TOL,
    seed: int = 0,
) -> Report:
    """Check a Lasso or Slope solver against certified answers, on a suite of hard problems.

    A case passes if the objective is within `tol` of the least, as a share of the problem's depth, and if,
    where the minimiser is well determined, the entries are within 10 sqrt(tol) of the largest. A solver that
    raises, or returns NaN or a wrong shape, fails that case, and the run goes on.

    Args:
        solver: A function that returns the solution, or anything that holds it as `.coef`. For a program in
            another language, a `cvxou.verification.Command`.
        penalty: "lasso" or "slope".
        form: "matrix" calls `solver(problem, lam)`. "regression" calls `solver(X, y, lam)`, or for Slope
            `solver(X, y, lam, sequence)`, for the b that minimises |y - X b|^2 / (2n) + lam P(b).
        extras: For the matrix form, adds cases with "weights", a "precision", a custom Slope "sequence", or a
            "rectangular" solution.
        only: Names of cases to run instead of the suite.
        tol: The excess objective to allow.
        seed: Another seed draws other problems of the same kinds.

    Returns:
        A `Report`. It is true if every case passed, and prints each failure with the line that replays it.

    Example:
        >>> import cvxou
        >>> def solver(X, y, lam):
        ...     return cvxou.solve(cvxou.Problem.regression(X, y), lam)
        >>> verify(solver, "lasso", form="regression", only=["wide"]).passed
        True
    """
    suite, tol = cases(penalty, form=form, extras=extras, only=only, seed=seed), checks.number("tol", tol)
    outcomes = tuple(judge(solver, case, tol) for case in suite)
    return Report(outcomes, tol, solver if isinstance(solver, Command) else None)
