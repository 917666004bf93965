"""Section 5's simulation study."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import Solution
from cvxou.paper.formulas import mle
from cvxou.paper.holdout import SPARSE_ESTIMATORS, Selection, select
from cvxou.simulation import CompoundPoisson, LevyProcess, Seed, generator, random_drift, simulate
from cvxou.simulation.levy import check_process

if TYPE_CHECKING:
    from pandas import DataFrame

NAMES = ("mle", *SPARSE_ESTIMATORS)
LAPLACE_JUMPS = CompoundPoisson(5, common=True)


def study(
    dimensions: int | Iterable[int] = range(10, 31, 2),
    noise: LevyProcess | Mapping[Any, LevyProcess | None] | None = LAPLACE_JUMPS,
    estimators: Iterable[str] | Mapping[str, str | Callable] = NAMES,
    *,
    repeats: int = 10,
    horizon: float = 100.0,
    dt: float = 0.01,
    density: float = 0.2,
    sigma_max: float = 10.0,
    jumps_known: bool = True,
    seed: Seed = 0,
    progress: bool = False,
) -> DataFrame:
    """Run section 5's experiment. The defaults are those of Figures 5.2 and 5.3, and take minutes.

    Each dimension has one `random_drift` and one diagonal sigma. Each repeat draws a stationary path by Euler
    steps, which every estimator is given. With a whole number as the seed, a row does not depend on which
    other dimensions, noises or estimators are asked for.

    Args:
        dimensions: The numbers of series.
        noise: The jumps that join the Brownian motion: a process of `cvxou.simulation`, None for no jumps, or
            a dictionary from labels to several of these.
        estimators: Names among "mle", "lasso", "slope" and "dantzig". The last three penalise A, and take
            their lam from `select`. Or a dictionary from labels to such names and to your own functions of
            (x, dt, sigma, continuous), which return a drift, a `Solution` or a `Selection`.
        repeats: The number of paths for each dimension and noise.
        horizon: T, the length of a path in time.
        dt: The length of a step.
        density: The share of the off-diagonal entries that are not zero.
        sigma_max: Sigma's diagonal is uniform between 0 and this.
        jumps_known: Whether `continuous` is the jump-free increments, as in the paper, or None.
        seed: A whole number or a NumPy generator. None draws afresh.
        progress: Whether to show a bar on a terminal.

    Returns:
        A pandas frame with a row for each `d`, `noise`, `repeat` and `estimator`. It holds the chosen `lam`
        (NaN without a `Selection`), the Frobenius `l2_error`, the `l1_error`, the count of `nonzeros`, and
        the counts of `false_edges` and `missed_edges` off the diagonal.

    Example:
        >>> from cvxou import paper
        >>> from cvxou.simulation import Stable
        >>> table = paper.study([4, 8], Stable(1.5), ["mle", "lasso"], repeats=3)
        >>> table.pivot_table("l2_error", "d", "estimator").shape
        (2, 2)
    """
    from pandas import DataFrame
    from tqdm import tqdm

    sizes, noises, methods = _dimensions(dimensions), _noises(noise), _estimators(estimators)
    repeats, sigma_max = checks.count("repeats", repeats), checks.number("sigma_max", sigma_max)
    steps = round(checks.number("horizon", horizon) / checks.number("dt", dt))
    if steps < 2:
        raise ValueError(f"horizon must hold two steps of dt = {dt} at least, but is {horizon}")
    entropy, rows = int(generator(seed).integers(2**63)), []
    trials = list(itertools.product(sizes, noises, range(repeats)))
    for d, law, repeat in tqdm(trials, unit="path", leave=False, disable=None if progress else True):
        rng = np.random.default_rng([entropy, d, 0])
        drift, sigma = random_drift(d, density, seed=rng), rng.uniform(0, sigma_max, d)
        rng = np.random.default_rng([entropy, d, 1 + repeat])
        x, continuous = simulate(drift, steps, dt, sigma=sigma, jumps=noises[law], method="euler", seed=rng)
        for label, method in methods.items():
            trial = {"d": d, "noise": law, "repeat": repeat, "estimator": label}
            try:
                # Each gets copies, so that one that works in place cannot spoil the data of the next.
                answer = method(x.copy(), dt, sigma.copy(), continuous.copy() if jumps_known else None)
                rows.append(trial | _errors(answer, drift))
            except Exception as error:
                error.add_note(f"The study stopped at {trial}.")
                raise
    return DataFrame(rows)


def _errors(answer: Any, drift: Array) -> dict[str, Any]:
    lam, answer = (answer.lam, answer.solution) if isinstance(answer, Selection) else (np.nan, answer)
    matrix = answer.coef if isinstance(answer, Solution) else answer
    estimate = checks.square("an estimator's result", matrix, len(drift))
    found, real = (entries[~np.eye(len(drift), dtype=bool)] != 0 for entries in (estimate, drift))
    return {
        "lam": lam,
        "l2_error": np.linalg.norm(estimate - drift),
        "l1_error": np.abs(estimate - drift).sum(),
        "nonzeros": np.count_nonzero(estimate),
        "false_edges": np.count_nonzero(found & ~real),
        "missed_edges": np.count_nonzero(real & ~found),
    }


def _dimensions(dimensions: int | Iterable[int]) -> list[int]:
    listed = dimensions if isinstance(dimensions, Iterable) else [dimensions]
    sizes = list(dict.fromkeys(checks.count("dimensions", d) for d in listed))
    if not sizes:
        raise ValueError("dimensions must not be empty")
    checks.series_limit("dimensions", (max(sizes),))
    return sizes


def _noises(noise: LevyProcess | Mapping[Any, LevyProcess | None] | None) -> Mapping[Any, LevyProcess | None]:
    noises = (
        noise if isinstance(noise, Mapping) else {"none" if noise is None else type(noise).__name__: noise}
    )
    if not noises:
        raise ValueError("noise must not be empty")
    for process in noises.values():
        if process is not None:
            check_process("noise, or each value of a dictionary of them,", process)
    return noises


def _estimators(estimators: Iterable[str] | Mapping[str, str | Callable]) -> dict[str, Callable]:
    if not isinstance(estimators, Mapping):
        names = (
            [estimators]
            if isinstance(estimators, str) or not isinstance(estimators, Iterable)
            else estimators
        )
        if any(map(callable, listed := list(names))):
            raise ValueError(
                "estimators must be a dictionary, such as {'mine': function}, to hold a function"
            )
        estimators = {checks.choice("estimators", name, NAMES): name for name in listed}
    if not estimators:
        raise ValueError("estimators must not be empty")
    return {label: method if callable(method) else _named(method) for label, method in estimators.items()}


def _named(name: str) -> Callable:
    if checks.choice("estimators", name, NAMES) == "mle":
        return mle
    return lambda x, dt, sigma, continuous: select(x, dt, name, sigma, continuous, penalise="drift")
