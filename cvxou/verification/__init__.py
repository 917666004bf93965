"""Check anyone's Lasso or Slope solver, in any language, on a suite of named hard problems."""

from cvxou.verification.case import Case
from cvxou.verification.command import Command, export
from cvxou.verification.judge import Outcome, assert_solves
from cvxou.verification.runner import Report, verify
from cvxou.verification.suite import cases

__all__ = ["Case", "Command", "Outcome", "Report", "assert_solves", "cases", "export", "verify"]
