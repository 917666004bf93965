"""Pictures of a fit. Each function draws on the axes that it is given, or on new ones, and returns them.

In the network and the heat map, red means that the source pushes the target up, and blue that it pushes it
down.
"""

from cvxou.results.figures.assessment import backtest, diagnostics, rolling
from cvxou.results.figures.structure import heatmap, network, penalty_path
from cvxou.results.figures.timelines import forecast, series

__all__ = ["backtest", "diagnostics", "forecast", "heatmap", "network", "penalty_path", "rolling", "series"]
