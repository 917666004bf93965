"""Run the whole suite, and say what happened."""

from collections.abc import Iterable
from dataclasses import dataclass

from cvxou.verification.judge import TOL, Outcome, Solver, judge
from cvxou.verification.suite import cases


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of every case. It is true if all of them passed, and prints the failures."""

    outcomes: tuple[Outcome, ...]
    tol: float

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        total, failures = len(self.outcomes), self.failures
        penalty = self.outcomes[0].case.problem.penalty
        heading = f"{total - len(failures)} of {total} {penalty} cases passed"
        if not failures:
            worst = max(0, *(outcome.excess for outcome in self.outcomes))
            return f"{heading}. The worst objective is {worst:.1e} of the depth above the reference's."
        name, seed = failures[0].case.name, failures[0].case.seed
        options = ("" if seed == 0 else f", seed={seed}") + ("" if self.tol == TOL else f", tol={self.tol:g}")
        replay = [
            f'Replay one:  cvxou.verify(solver, "{penalty}", only=["{name}"]{options})',
            f"         or  cvxou verify MODULE:FUNCTION --penalty {penalty} --only {name}"
            + options.replace(", ", " --").replace("=", " "),
            "Each of report.failures holds .case.problem, .case.lam and the reference's .case.answer.",
        ]
        return "\n".join([f"{heading}.", "", *(f"FAILED {failure}" for failure in failures), "", *replay])


def verify(
    solver: Solver,
    penalty: str = "lasso",
    *,
    extras: Iterable[str] = (),
    only: Iterable[str] | None = None,
    tol: float = TOL,
    seed: int = 0,
) -> Report:
    """Check `solver(problem, lam)`, which returns a matrix or anything with `.coef`, against the reference.

    A case passes if the objective is within `tol` of the reference's, as a share of the problem's depth, and
    if, where the minimiser is well determined, the entries are within 10 sqrt(tol) of the largest. A solver
    that raises, or returns NaN or a wrong shape, fails that case, and the run goes on.

    Args:
        penalty: "lasso" or "slope".
        extras: Adds the cases with "weights", a "precision" or a custom Slope "sequence".
        only: Names of cases to run instead of the suite.
        seed: Another seed draws other problems of the same kinds.
    """
    suite = cases(penalty, extras=extras, only=only, seed=seed)
    return Report(tuple(judge(solver, case, tol) for case in suite), tol)
