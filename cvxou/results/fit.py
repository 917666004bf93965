"""The result of `cvxou.fit`. Each method is written beside the others of its topic."""

from __future__ import annotations

from os import PathLike

from cvxou.results import forecasts, inference, page, random_effects, storage, summary, tabulation
from cvxou.results.fitted import Fitted


class Fit(Fitted):
    """dX = -drift (X - mean) dt + noise, fitted. drift[i, j] < 0 means that series j pushes series i up.

    Attributes:
        names, input_names, path_names: The series, in the order of every array; the inputs; and the paths.
        drift, noise_cov, mean, half_lives, stable, reverting: What the model says of them.
        terms: The names of the terms in use, beyond the plain model.
        penalty, lam, lam_rule, gap, problem: The final convex problem, and how nearly it was solved.
        validation: The skill to expect on new data, and the path of the drift as lam falls.
        steps, unit, last, last_time, notes: What was fitted, and what was done to it.

    Example:
        >>> fit = cvxou.fit(data)
        >>> print(fit)
    """

    _repr_html_ = summary.html
    __repr__ = summary.summary
    summary = summary.summary
    report = page.report
    save = storage.save

    edges = inference.edges
    links = inference.links
    edge_scores = inference.edge_scores
    input_effects = inference.input_effects
    confint = inference.confint
    subjects = random_effects.subjects

    diagnostics = tabulation.diagnostics
    drift_table = tabulation.drift_table
    series_table = tabulation.series_table
    jump_table = tabulation.jump_table
    noise_correlation = tabulation.noise_correlation
    stationary_cov = tabulation.stationary_cov
    connectedness = tabulation.connectedness
    to_networkx = tabulation.to_networkx

    predict = forecasts.predict
    forecast = forecasts.forecast
    simulate = forecasts.simulate
    impulse_response = forecasts.impulse_response
    score = forecasts.score


def load(file: str | PathLike[str]) -> Fit:
    """Read a saved fit. The file is plain data: nothing in it is run.

    Args:
        file: What `Fit.save` wrote, in this release or an earlier one.

    Returns:
        The fit, which predicts as it did when it was saved. It has no `problem`.

    Example:
        >>> fit.save("fit.json", overwrite=True)
        >>> again = cvxou.load("fit.json")
    """
    return storage.restore(Fit, file)
