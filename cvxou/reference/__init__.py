"""The oracle: the same problems in cvxpy, solved by Clarabel, with no code from the fast solvers.

`modelling` writes the likelihood and the penalties, `norms` the sorted-l1 norm, `solver` and `program`
minimise their sum, `constraints` and `constrained` do so under constraints, and `estimators` starts from a
raw path.
"""

from cvxou.reference.constrained import Verdict, check
from cvxou.reference.estimators import dantzig, lasso, mle, slope
from cvxou.reference.modelling import Formulation, from_path, model
from cvxou.reference.norms import sorted_l1
from cvxou.reference.solver import solve

__all__ = [
    "Verdict",
    "Formulation",
    "check",
    "dantzig",
    "from_path",
    "lasso",
    "mle",
    "model",
    "slope",
    "solve",
    "sorted_l1",
]
