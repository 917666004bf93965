"""Answers and gaps against exact rational arithmetic, on tiny problems."""

from fractions import Fraction

import numpy as np
import pytest

import cvxou
from cvxou import Problem, certify, reference

rational = np.vectorize(Fraction, otypes=[object])


def eliminate(matrix, target):
    """Gauss-Jordan elimination on a positive definite matrix of fractions."""
    table = np.c_[matrix, target]
    for k in range(len(table)):
        table[k] /= table[k, k]
        for i in set(range(len(table))) - {k}:
            table[i] -= table[i, k] * table[k]
    return table[:, -1]


class Exact:
    """The problem on the flat entries of B, with every float read as the fraction that it is."""

    def __init__(self, problem, lam):
        precision = np.eye(len(problem.cross)) if problem.precision is None else problem.precision
        self.hessian = np.kron(rational(precision), rational(problem.gram))
        self.cross = rational(problem.cross.ravel())
        sequence = np.ones(problem.cross.size) if problem.sequence is None else problem.sequence
        self.slopes = Fraction(lam) * rational(sequence)
        self.depth = self.cross @ eliminate(self.hessian, self.cross) / 2

    def objective(self, coef):
        x = rational(np.ravel(coef))
        return x @ self.hessian @ x / 2 + self.cross @ x + self.slopes @ np.sort(np.abs(x))[::-1]

    def minimiser(self, near):
        """Solve on the signs and ties of `near`, and prove that the result is optimal."""
        near = near.ravel()
        levels = sorted(set(np.abs(near)) - {0}, reverse=True)
        basis = rational([np.sign(near) * (np.abs(near) == level) for level in levels])
        ends = np.cumsum(np.abs(basis).sum(axis=1)).astype(int)
        rates = np.array([part.sum() for part in np.split(self.slopes, ends)[:-1]])
        x = eliminate(basis @ self.hessian @ basis.T, -basis @ self.cross - rates) @ basis
        gradient = self.hessian @ x + self.cross
        assert (np.sort(np.abs(gradient))[::-1].cumsum() <= self.slopes.cumsum()).all()
        assert -gradient @ x == self.slopes @ np.sort(np.abs(x))[::-1]
        return x


def draw(seed, shape, condition, penalty, coupled=False):
    rng, (q, p) = np.random.default_rng(seed), shape
    root = np.linalg.qr(rng.standard_normal((p, p)))[0] * np.geomspace(1, condition**-0.5, p)
    cross = rng.standard_normal(shape) @ (root @ root.T if seed % 2 else root.T)
    return Problem(root @ root.T, cross, penalty, np.eye(q) + 0.5 if coupled else None)


@pytest.mark.parametrize("penalty", ["lasso", "slope"])
@pytest.mark.parametrize(("shape", "coupled"), [((1, 5), False), ((3, 3), False), ((2, 3), True)])
@pytest.mark.parametrize(("condition", "share"), [(10, 0.2), (1e8, 1e-5), (1e8, 1e-7)])
def test_both_solvers_end_on_the_exact_pattern_by_default(penalty, shape, coupled, condition, share):
    for seed in range(3):
        problem = draw(seed, shape, condition, penalty, coupled)
        lam = share * problem.lam_max
        exact, answers = Exact(problem, lam), [cvxou.solve(problem, lam), reference.solve(problem, lam)]
        for answer in answers:
            best = exact.minimiser(answer.coef)
            assert np.abs(answer.coef.ravel() - best).max() <= 1e-6 * np.abs(best).max()
            assert exact.objective(answer.coef) - exact.objective(best) <= Fraction(answer.gap) * exact.depth


@pytest.mark.parametrize("penalty", ["lasso", "slope"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3)])
@pytest.mark.parametrize("condition", [1, 1e4, 1e10])
@pytest.mark.parametrize("share", [0, 1e-9, 0.3])
def test_the_gap_is_an_upper_bound_with_no_allowance(penalty, shape, condition, share):
    for seed in range(4):
        problem = draw(seed, shape, condition, penalty)
        lam = share * problem.lam_max
        exact, answer = Exact(problem, lam), cvxou.solve(problem, lam).coef
        least = exact.objective(exact.minimiser(answer))
        for factor in (0, 0.5, 1 - 1e-6, 1, 100, -100, 1e6):
            gap = certify(problem, lam, factor * answer).gap
            assert exact.objective(factor * answer) - least <= Fraction(gap) * exact.depth
