"""A fitted model: read it, forecast with it, keep it."""

from cvxou.results.fit import Fit, Forecast, load

__all__ = ["Fit", "Forecast", "load"]
