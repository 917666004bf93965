"""One score for every pair, from all the evidence on it."""

import numpy as np
from scipy.special import expit, ndtr

from cvxou.checks import Array
from cvxou.estimation.records import Evidence

SLAB = 9.0
"""The variance of a real effect's z-score, in the Bayes factors."""


def lagged_scores(evidence: Evidence) -> Array:
    """Minus the log of the posterior probability that a pair has no edge.

    The prior is learned by false discovery rate regression (Scott and others, 2015). Its log odds are
    linear in three signs of an edge: the source's other edges, the reverse edge, and a same-step link.
    """
    d = len(evidence.scores)
    off, result = ~np.eye(d, dtype=bool), np.zeros((d, d))
    if d == 1:
        return result
    start = -np.log(d / 2 + 1)
    own, link = ((z**2 * (1 - 1 / SLAB) - np.log(SLAB)) / 2 for z in (evidence.scores, evidence.link_z))
    likely = expit(own + start) * off
    hub = np.log((likely.sum(axis=0) - likely + 0.5) / (likely.sum() / d + 0.5))
    design = np.stack([np.ones(d * d - d), hub[off], likely.T[off], expit(link + start)[off]])
    own, prior = own[off], np.array([start, 0.0, 0.0, 0.0])
    coef = prior.copy()
    for _ in range(12):  # expectation-maximisation, with a standard normal prior on each coefficient
        odds = coef @ design
        share = expit(odds)
        curvature = (design * (share * (1 - share))) @ design.T + np.eye(len(coef))
        coef += np.clip(
            np.linalg.solve(curvature, design @ (expit(own + odds) - share) + prior - coef), -1, 1
        )
    result[off] = np.logaddexp(0, own + coef @ design)
    return result


def same_step_scores(evidence: Evidence) -> Array:
    """The joint z-score of the lagged effect, and of the link as far as it seems to run this way."""
    return np.hypot(evidence.link_z * ndtr(evidence.direction_z), evidence.scores)
