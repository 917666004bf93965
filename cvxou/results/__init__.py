"""A fitted model: read it, forecast with it, keep it."""

from cvxou.results.fit import Fit

__all__ = ["Fit"]
