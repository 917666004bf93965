"""A fitted model: read it, forecast with it, keep it.

fitted, dynamics                what a fit holds, and what its model implies
inference, tabulation           edges, links and the other tables
random_effects                  each subject's drift, and two groups compared
new_data, conditioning          from the rows that a user gives to the model's state
shocks, futures, forecasts      from that state to forecasts and their bands
summary, figures, page          words and pictures
storage, migration, files       the saved format
fit                             all of these, as the methods of `Fit`
"""

from cvxou.results.fit import Fit, load
from cvxou.results.forecasts import Forecast
from cvxou.results.random_effects import compare

__all__ = ["Fit", "Forecast", "compare", "load"]
