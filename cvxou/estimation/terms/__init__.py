"""What real data add to the paper's model. Each module has the same parts:

    TEST        the name of its test, for the diagnostics
    check       the test, on the innovations
    propose     the state with the term added or enlarged, or None if it can do no more
    describe    a sentence for the summary, or "" if the term is not in use

They are tried in this order, and one enters at a time. A term that is missing can make a later one's test
reject, as a season makes the innovations autocorrelated, but seldom an earlier one's.
"""

from cvxou.estimation.terms import (
    correlation,
    hidden,
    levels,
    measurement,
    memory,
    season,
    shift,
    subjects,
    trend,
    volatility,
)

MODULES = {
    "levels": levels,
    "trend": trend,
    "shift": shift,
    "season": season,
    "subjects": subjects,
    "noise": measurement,
    "correlation": correlation,
    "hidden": hidden,
    "memory": memory,
    "volatility": volatility,
}

TERMS = tuple(name for name in MODULES if name not in ("levels", "correlation"))
"""Those that `terms=` governs. `mean=` governs each path's own level."""
