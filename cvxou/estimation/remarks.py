"""What estimation has to tell the user, in words."""

import numpy as np

from cvxou.data.names import counted, listing
from cvxou.estimation.loop import Loop, Round
from cvxou.estimation.model import Model
from cvxou.estimation.records import Finding, Uncertainty
from cvxou.estimation.sample import Check
from cvxou.estimation.terms import MODULES, TERMS


def findings(loop: Loop, latest: Round, checks: dict[str, Check]) -> tuple[Finding, ...]:
    """Each test that was made, and each term that is in use."""
    rows = []
    for name, term in MODULES.items():
        check, words = checks[name], term.describe(latest.state, loop.panel)
        left = (
            f"The innovations still show {term.TEST}, which the standard errors allow for as far as they can."
        )
        action = f"{words} {left}".strip() if check.failed else words
        if words or not np.isnan(check.p_value):
            figures = (float(check.statistic), float(check.p_value))
            used = name * bool(words and name in TERMS)
            rows.append(Finding(term.TEST, *figures, used, action, bool(check.failed)))
    return tuple(rows)


def notes(loop: Loop, latest: Round, model: Model, errors: Uncertainty | None, widening: float) -> list[str]:
    """`widening` is the factor by which the empirical null raised the standard errors."""
    names, data, lines = np.array(loop.panel.names, dtype=object), latest.newton.data, []
    if loop.request.exact and not model.exact:
        lines.append("No exact transition fits these data, so the drift is that of Euler's.")
    if model.fast.any():
        fast = listing(list(names[model.fast]))
        lines.append(f"Too fast for the step, so that only a lower limit of the rate is known: {fast}.")
    states = latest.sample.rows.states
    fifths = np.array_split(states[:: len(states) // 1000 + 1], 5)
    still = np.any([np.ptp(part, axis=0) == 0 for part in fifths if len(part) > 20], axis=0)
    still = still | (latest.sample.moments.sizes[1] < 0.01 * data.counts.sum())
    if still.any():
        lines.append(
            f"Little can be learned of series that mostly stand still: {listing(list(names[still]))}."
        )
    if outliers := int(latest.sample.moments.jumps.outliers.sum()):
        lines.append(f"Treated as missing, because the next row undid them: {counted(outliers, 'value')}.")
    if errors is None:
        lines.append(
            f"There are no standard errors: {data.steps:.0f} steps are too few for {model.size} series."
        )
    if widening > 1.5:
        lines.append(
            f"The typical pair scores {widening:.1f} times what chance allows. Since the model fails a test, "
            "the standard errors are that much wider, and only an edge that stands out can pass."
        )
    return lines
