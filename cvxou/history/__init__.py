"""Fits that move along one path, each seeing only the rows up to its own time."""

from cvxou.history.backtesting import backtest
from cvxou.history.windows import rolling

__all__ = ["backtest", "rolling"]
