"""A fit's other tables, and its network as a graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou import checks
from cvxou.results import dynamics, inference
from cvxou.results.conditioning import finite
from cvxou.results.fitted import Fitted
from cvxou.results.inference import Columns, frame

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_STEPS = 10**5
"""The longest horizon of a variance decomposition."""


def drift_table(fit: Fitted) -> DataFrame:
    """The drift, with names.

    Returns:
        A d x d frame, with targets down the rows and sources across the columns.

    Example:
        >>> fit.drift_table().round(2)
    """
    return _square(fit, fit.drift)


def series_table(fit: Fitted) -> DataFrame:
    """What the fit says of each series.

    Returns:
        Each series' `mean`, `noise` level, `own_half_life` with the others held still, whether it is seen to
        be `reverting`, and its count of `jumps`; and the size of its `measurement_noise`, if any has some.

    Example:
        >>> fit.series_table()["own_half_life"]
    """
    return frame(series_columns(fit)).set_index("series")


def jump_table(fit: Fitted) -> DataFrame:
    """The jumps in time order; on a long path, only the largest.

    Returns:
        The `time`, `series` and `size` of each.

    Example:
        >>> fit.jump_table().tail()
    """
    return frame(jump_columns(fit))


def diagnostics(fit: Fitted) -> DataFrame:
    """The tests of what the model leaves in its innovations.

    Returns:
        A row for each `test`, with failed ones first. `statistic`, `p_value` and `result` are those of the
        final model. `term` names what was added in answer to the test, and `action` says what was found and
        done.

    Example:
        >>> fit.diagnostics()[["test", "result", "term"]]
    """
    return frame(diagnostic_columns(fit))


def noise_correlation(fit: Fitted) -> DataFrame:
    """Which series move together within a step. `links` tests each pair given the rest.

    Returns:
        A d x d frame of the noise's correlations.

    Example:
        >>> fit.noise_correlation().round(2)
    """
    scale = np.sqrt(np.diag(fit.noise_cov))
    return frame(fit.noise_cov / np.outer(scale, scale), fit.names, fit.names)


def stationary_cov(fit: Fitted) -> DataFrame:
    """The long-run covariance of the series, jumps included; without seasons, trends and inputs.

    Returns:
        A d x d frame. The fit must be stable.

    Example:
        >>> fit.stationary_cov()
    """
    if not fit.stable:
        raise ValueError("the fitted drift is not stable, so there is no stationary covariance")
    return frame(fit._recursion.stationary_cov() * np.outer(fit._scale, fit._scale), fit.names, fit.names)


def connectedness(fit: Fitted, steps: int = 10, *, totals: bool = False) -> DataFrame:
    """Diebold and Yilmaz's spillover table: the generalised decomposition of each series' forecast error.

    Args:
        steps: The horizon of the forecast.
        totals: Add a column "from others", and rows "to others" and "net". Where the first two meet is the
            total spillover: the average share that comes from other series.

    Returns:
        A d x d frame of the share of each target's variance that is due to shocks in each source. Each row
        sums to 1.

    Example:
        >>> fit.connectedness(10, totals=True).loc["to others", "from others"]
    """
    if checks.count("steps", steps) > MAX_STEPS:
        raise ValueError(f"steps must be at most {MAX_STEPS:,}")
    with np.errstate(over="ignore", invalid="ignore"):
        shares = finite(fit._recursion.variance_shares(steps))
    if not totals:
        return _square(fit, shares)
    received, given = shares.sum(axis=1) - shares.diagonal(), shares.sum(axis=0) - shares.diagonal()
    cells = np.c_[np.vstack([shares, given, given - received]), np.r_[received, received.mean(), np.nan]]
    table = frame(cells, [*fit.names, "to others", "net"], [*fit.names, "from others"])
    return table.rename_axis(index="target", columns="source")


def to_networkx(fit: Fitted, fdr: float | None = None) -> Any:
    """The network as a directed graph, which `networkx.write_graphml` can write. Needs networkx.

    Args:
        fdr: Keep only the edges that pass this false discovery rate.

    Returns:
        A DiGraph with a node for each series and an edge from each source to its target. An edge's
        `strength`, which is also its `weight`, is the size of the standardised drift. Its `sign` is +1 if it
        pushes the target up and -1 if down. It also has the `drift` entry, and the other columns of `edges`.

    Example:
        >>> graph = fit.to_networkx(fdr=0.05)
    """
    try:
        import networkx
    except ImportError:
        raise ImportError("to_networkx needs networkx: install cvxou[networkx]") from None

    graph, scale = networkx.DiGraph(), dict(zip(fit.names, fit._scale.tolist(), strict=True))
    graph.add_nodes_from(series_table(fit).to_dict("index").items())
    for edge in inference.edges(fit, fdr).to_dict("records"):
        source, target, drift = edge.pop("source"), edge.pop("target"), edge.pop("weight")
        strength = abs(drift) * scale[source] / scale[target]
        edge |= {"weight": strength, "strength": strength, "sign": 1 if drift < 0 else -1, "drift": drift}
        graph.add_edge(source, target, **edge)
    for attributes in [*graph.nodes.values(), *graph.edges.values()]:  # Other tools read no "nan" or "inf".
        for key in [key for key, value in attributes.items() if isinstance(value, float)]:
            if not np.isfinite(attributes[key]):
                del attributes[key]
    return graph


def series_columns(fit: Fitted) -> Columns:
    measured = fit.model.measurement_var
    return {
        "series": np.array(fit.names, dtype=object),
        "mean": fit.mean,
        "noise": np.sqrt(np.diag(fit.noise_cov)),
        "own_half_life": dynamics.half_lives(fit.model, np.diag(fit.drift)),
        "reverting": fit.reverting,
        "jumps": fit.jumps.counts,
    } | ({"measurement_noise": np.sqrt(measured)} if measured.any() else {})


def jump_columns(fit: Fitted) -> Columns:
    return {
        "time": np.array(fit.jump_times, dtype=object),
        "series": np.array(fit.names, dtype=object)[fit.jumps.series],
        "size": fit.jumps.sizes,
    }


def diagnostic_columns(fit: Fitted) -> Columns:
    findings = sorted(fit.findings, key=lambda finding: not finding.failed)

    def column(name: str, kind: type) -> np.ndarray:
        return np.array([getattr(finding, name) for finding in findings], dtype=kind)

    untested = np.where(np.isnan(column("p_value", float)), "not tested", "passed")
    return {
        "test": column("test", object),
        "statistic": column("statistic", float),
        "p_value": column("p_value", float),
        "result": np.where(column("failed", bool), "failed", untested),
        "term": column("term", object),
        "action": column("action", object),
    }


def _square(fit: Fitted, cells: np.ndarray) -> DataFrame:
    return frame(cells, fit.names, fit.names).rename_axis(index="target", columns="source")
