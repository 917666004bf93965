"""`cvxou.fit` as a scikit-learn estimator. Needs the `sklearn` extra."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

import cvxou
from cvxou.checks import Array


class DriftEstimator(BaseEstimator):
    """Learn the drift from X, one path with time down its rows. The parameters are those of `cvxou.fit`.

    There is no y: each row is the target of the row before it. Split with `TimeSeriesSplit`, and never
    shuffle. After `fit`, `result_` is the whole `cvxou.Fit`, and `drift_`, `mean_` and `lam_` are its own.

    Example:
        >>> DriftEstimator(dt=0.1).fit(data[:500]).score(data[500:])
    """

    def __init__(
        self,
        dt: float = 1.0,
        *,
        penalty: str = "adaptive",
        lam: float | None = None,
        terms: str | Sequence[str] = "auto",
        season: float | None = None,
        lags: int | None = None,
        jumps: bool = True,
        mean: bool = True,
        threads: int | None = None,
    ) -> None:
        self.dt = dt
        self.penalty = penalty
        self.lam = lam
        self.terms = terms
        self.season = season
        self.lags = lags
        self.jumps = jumps
        self.mean = mean
        self.threads = threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the path X, and return this estimator. y is not used."""
        table = self._table(X, reset=True, ensure_min_samples=2)
        if y is not None and _copies(y, table.to_numpy()):
            raise ValueError(
                "y must not be X: predict gives the next row, so a scorer such as 'r2' would reward copying "
                "the input. Leave y and scoring out, or pass X[:-1] and y = X[1:]"
            )
        # Naming the columns makes an unusable one an error, where it would otherwise be left out.
        self.result_ = cvxou.fit(table, time=False, columns=list(table), **self.get_params())
        self.drift_, self.mean_, self.lam_ = self.result_.drift, self.result_.mean, self.result_.lam
        return self

    def predict(self, X: Any) -> Array:
        """For each row of X, the expected row one step later, from the rows up to it."""
        check_is_fitted(self)
        return self.result_.predict(self._table(X, reset=False).to_numpy())

    def score(self, X: Any, y: Any = None) -> float:
        """One-step skill on the path X: 0 for a random walk, and 1 for perfect forecasts."""
        check_is_fitted(self)
        return self.result_.score(self._table(X, reset=False), dt=self.dt, time=False)

    def _table(self, X: Any, **rules: Any) -> pd.DataFrame:
        values = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", **rules)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(values.shape[1])])
        return pd.DataFrame(values, columns=names, copy=False)


def _copies(y: Any, rows: Array) -> bool:
    y = np.asarray(y)
    same_size = y.size == rows.size and y.dtype.kind in "iuf"
    return same_size and np.array_equal(y.reshape(rows.shape), rows, equal_nan=True)
