"""The production path. The methods only take steps; the driver here decides when to stop, on the gap."""

from cvxou.solvers.driver import solve, solve_path

__all__ = ["solve", "solve_path"]
