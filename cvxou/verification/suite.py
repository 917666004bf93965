"""The named problems, each built around one way in which solvers go wrong."""

import zlib
from collections.abc import Iterable

import numpy as np

from cvxou import checks
from cvxou.convex.problem import PENALTIES
from cvxou.verification import matrix_cases, regression_cases
from cvxou.verification.case import Case

FORMS = ("matrix", "regression")
EXTRAS = ("weights", "precision", "sequence", "rectangular")


def cases(
    penalty: str,
    *,
    form: str = "matrix",
    extras: Iterable[str] = (),
    only: Iterable[str] | None = None,
    seed: int = 0,
) -> list[Case]:
    """The suite's cases. Each depends on its name and the seed alone, so it is the same in any company.

    Args:
        penalty: "lasso" or "slope".
        form: "matrix" for a `Problem`, or "regression" for a design X and a response y.
        extras: For the matrix form, adds cases with "weights", a "precision", a custom Slope "sequence", or a
            "rectangular" solution.
        only: Names of cases to give instead of the suite.
        seed: Another seed draws other problems of the same kinds.

    Returns:
        A list of `Case`, each with a `name`, a `problem`, a `lam` and the certified `answer`.

    Example:
        >>> [case.X.shape for case in cases("lasso", form="regression", only=["wide"])]
        [(15, 40)]
    """
    checks.choice("penalty", penalty, PENALTIES)
    seed, regression = checks.count("seed", seed, 0), checks.choice("form", form, FORMS) == "regression"
    wanted = {checks.choice("extras", extra, EXTRAS) for extra in _names(extras)}
    if regression and wanted - {"sequence"}:
        raise ValueError(
            "extras belong to the matrix form: a regression solver gets only X, y, lam and sequence"
        )
    recipes: dict[str, matrix_cases.MatrixRecipe | regression_cases.RegressionRecipe] = {
        **(regression_cases.RECIPES if regression else matrix_cases.RECIPES)
    }
    known = {name: it for name, it in recipes.items() if penalty == "slope" or "sequence" not in it.extras}
    names = [checks.choice("only", name, tuple(known)) for name in _names(only or ())]
    names = names or [name for name, recipe in known.items() if regression or wanted >= recipe.extras]
    generators = {name: np.random.default_rng([seed, zlib.crc32(name.encode())]) for name in names}
    return [known[name].build(rng, name, penalty, seed) for name, rng in generators.items()]


def _names(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names
