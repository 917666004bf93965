"""Learn which series drive which: the sparse drift of a Lévy-driven Ornstein–Uhlenbeck process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from cvxou import paper, plots, reference
    from cvxou.convex.certificate import Certificate, NotCertifiedError, Solution, certify
    from cvxou.convex.problem import Problem
    from cvxou.fitting import fit
    from cvxou.history import backtest, rolling
    from cvxou.results import Fit, compare, load
    from cvxou.simulation import random_drift, simulate
    from cvxou.solvers import solve, solve_path
    from cvxou.verification import verify

__all__ = [
    "Certificate",
    "Fit",
    "NotCertifiedError",
    "Problem",
    "Solution",
    "backtest",
    "certify",
    "compare",
    "fit",
    "load",
    "paper",
    "plots",
    "random_drift",
    "reference",
    "rolling",
    "simulate",
    "solve",
    "solve_path",
    "verify",
]

# Names load on first use, so that importing the package costs nothing.
_MODULES = {"paper", "plots", "reference", "simulation", "verification"}
_HOMES = {
    "Certificate": "convex.certificate",
    "Fit": "results",
    "NotCertifiedError": "convex.certificate",
    "Problem": "convex.problem",
    "Solution": "convex.certificate",
    "certify": "convex.certificate",
    "backtest": "history",
    "compare": "results",
    "fit": "fitting",
    "load": "results",
    "random_drift": "simulation",
    "rolling": "history",
    "simulate": "simulation",
    "solve": "solvers",
    "solve_path": "solvers",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"cvxou.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'cvxou' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"cvxou.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
