"""The estimators and the study of Niklas Dexheimer and Claudia Strauch, "On Lasso and Slope drift estimators
for Lévy-driven Ornstein–Uhlenbeck processes".

They are exactly as printed: no mean, no scaling and no jump filter. Equation numbers are the paper's.
`lasso`, `slope`, `mle` and `dantzig` estimate the drift, `select` chooses lam, and `study` compares them.
"""

from cvxou.paper.experiment import study
from cvxou.paper.formulas import dantzig, lasso, lasso_lam, likelihood, mle, slope, slope_lam
from cvxou.paper.holdout import Selection, select

__all__ = [
    "Selection",
    "dantzig",
    "lasso",
    "lasso_lam",
    "likelihood",
    "mle",
    "select",
    "slope",
    "slope_lam",
    "study",
]
