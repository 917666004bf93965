"""Paths of dX = -drift (X - mean) dt + sigma dW + jumps, with random drifts and Lévy processes to drive them.

`simulate` draws a path and `random_drift` a drift. The jumps are a `CompoundPoisson`, `VarianceGamma`,
`NormalInverseGaussian` or `Stable` process, a sum of them, or your own `LevyProcess`.
"""

from cvxou.simulation.drifts import random_drift
from cvxou.simulation.levy import (
    CompoundPoisson,
    LevyProcess,
    LevySum,
    NormalInverseGaussian,
    Stable,
    VarianceGamma,
)
from cvxou.simulation.paths import Simulation, simulate
from cvxou.simulation.paths import empty_path as empty_path
from cvxou.simulation.schemes import covariance_root as covariance_root
from cvxou.simulation.schemes import propagate as propagate
from cvxou.simulation.seeds import Seed as Seed
from cvxou.simulation.seeds import generator as generator

__all__ = [
    "CompoundPoisson",
    "LevyProcess",
    "LevySum",
    "NormalInverseGaussian",
    "Simulation",
    "Stable",
    "VarianceGamma",
    "random_drift",
    "simulate",
]
