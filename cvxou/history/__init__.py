"""Fits that move along one path, each seeing only the rows up to its own time."""

from cvxou.history.backtesting import backtest

__all__ = ["backtest"]
