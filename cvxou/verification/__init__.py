"""Check anyone's `solver(problem, lam)` against the reference, on a suite of named hard problems."""

from cvxou.verification.judge import Outcome, assert_solves
from cvxou.verification.report import Report, verify
from cvxou.verification.suite import Case, cases

__all__ = ["Case", "Outcome", "Report", "assert_solves", "cases", "verify"]
