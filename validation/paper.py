"""Section 5 of the paper, and checks of its theory. Rewrites the tables and pictures of docs/paper.md."""

import itertools

import matplotlib
import numpy as np
from matplotlib import pyplot
from publish import publish, publish_figure, table

import cvxou
from cvxou import paper, reference
from cvxou.simulation import CompoundPoisson

DT = 0.01
PENALTIES = ("lasso", "slope")
RULES = ("loss", "ratio")
DIMENSIONS = range(10, 31, 2)
REPEATS = 10
CONSTANT = 1.0
"""c_* in the theoretical lam."""


def save(figure, name):
    publish_figure(figure, name)
    pyplot.close(figure)


class Experiment:
    """One path of section 5, with maximum likelihood and each estimator under each selection rule."""

    def __init__(self, drift, sigma, horizon, rate, rng):
        self.drift, self.sigma = drift, sigma
        jumps = CompoundPoisson(rate, common=True)
        self.x, self.continuous = cvxou.simulate(
            drift, round(horizon / DT), DT, sigma=sigma, jumps=jumps, method="euler", seed=rng
        )
        self.chosen = {
            (penalty, rule): paper.select(
                self.x, DT, penalty, sigma, self.continuous, penalise="drift", rule=rule
            )
            for penalty in PENALTIES
            for rule in RULES
        }
        self.estimates = {"mle": paper.mle(self.x, DT, sigma, self.continuous).coef}
        self.estimates |= {key: choice.solution.coef for key, choice in self.chosen.items()}

    def differences(self):
        """(largest relative difference, same zeros) of each estimate, against the reference's."""
        cut = 4 * len(self.continuous) // 5
        others = {"mle": reference.mle(self.x, DT, self.sigma, self.continuous)}
        for key, choice in self.chosen.items():
            training = (self.x[: cut + 1], DT, choice.lam, self.sigma, self.continuous[:cut])
            others[key] = getattr(reference, key[0])(*training, penalise="drift")
        for key, other in others.items():
            ours = self.estimates[key]
            yield (
                np.abs(ours - other.coef).max() / np.abs(ours).max(),
                np.array_equal(ours == 0, other.coef == 0),
            )


def label(key):
    return "Maximum likelihood" if key == "mle" else f"{key[0].title()}, {key[1]} rule"


def heat_maps():
    """Figure 5.1."""
    rng = np.random.default_rng(0)
    run = Experiment(cvxou.random_drift(15, 0.2, seed=rng), rng.uniform(0, 5, 15), 300, 10, rng)
    keys = ["mle", *itertools.product(PENALTIES, RULES)]
    panels = [("True drift", run.drift), *((label(key), run.estimates[key]) for key in keys)]
    figure, axes = pyplot.subplots(2, 3, figsize=(10, 6.2), layout="constrained")
    reach = np.abs(run.drift).max()
    for axis, (title, matrix) in zip(axes.T.flat, panels, strict=True):
        image = axis.imshow(np.ma.masked_equal(matrix, 0), cmap="coolwarm", vmin=-reach, vmax=reach)
        axis.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=axes, shrink=0.7)
    save(figure, "paper_heat_maps.png")
    return list(run.differences())


def errors_by_dimension():
    """Figures 5.2 and 5.3, and the table of selection rules."""
    figures, differences = {}, []  # for each estimator: L2 error, L1 error and non-zeros
    for d in DIMENSIONS:
        rng = np.random.default_rng(d)
        drift, sigma = cvxou.random_drift(d, 0.2, seed=rng), rng.uniform(0, 10, d)
        for repeat in range(REPEATS):
            run = Experiment(drift, sigma, 100, 5, rng)
            if repeat == 0 and d % 10 == 0:
                differences += run.differences()
            for key, estimate in (run.estimates | {"zero": 0 * drift}).items():
                error = estimate - drift
                found = np.linalg.norm(error), np.abs(error).sum(), np.count_nonzero(estimate)
                figures.setdefault(key, []).append(found)
    figures = {key: np.reshape(found, (len(DIMENSIONS), REPEATS, 3)) for key, found in figures.items()}

    figure, axes = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    for column, title in enumerate(["Figure 5.2: Frobenius error", "Figure 5.3: L1 error"]):
        for key in ["mle", *itertools.product(PENALTIES, RULES)]:
            mean, spread = (
                figures[key][..., column].mean(axis=1),
                figures[key][..., column].std(axis=1, ddof=1),
            )
            colour = "C2" if key == "mle" else f"C{PENALTIES.index(key[0])}"
            axes[column].plot(
                DIMENSIONS, mean, ":" if "ratio" in key else "-", color=colour, label=label(key)
            )
            axes[column].fill_between(
                DIMENSIONS, mean - spread, mean + spread, color=colour, alpha=0.15, lw=0
            )
        axes[column].set(title=title, xlabel="d", xticks=DIMENSIONS, ylim=0)
    axes[1].legend()
    save(figure, "paper_errors.png")

    shown = [DIMENSIONS.index(d) for d in (10, 20, 30)]
    rows = [
        ["The zero matrix" if key == "zero" else label(key)]
        + [f"{found[k, :, 0].mean():.2f} ± {found[k, :, 0].std(ddof=1):.2f}" for k in shown]
        + [f"{found[shown[1], :, 2].mean():.0f}"]
        for key, found in figures.items()
    ]
    publish(
        "paper.md",
        "paper_rules",
        table(["Estimate", "d = 10", "d = 20", "d = 30", "Non-zeros, d = 20"], rows),
    )
    return differences


def rotating_path(d, pairs, horizon, rng, sigma=None):
    """A drift of I plus antisymmetric pairs, whose stationary covariance does not depend on d or s."""
    upper = np.zeros((d, d))
    places = rng.choice(np.transpose(np.triu_indices(d, 1)), pairs, replace=False)
    upper[tuple(places.T)] = rng.choice([-0.8, 0.8], pairs)
    drift, jumps = np.eye(d) + upper - upper.T, CompoundPoisson(0.5)
    steps = round(horizon / DT)
    return drift, *cvxou.simulate(drift, steps, DT, sigma=sigma, jumps=jumps, method="euler", seed=rng)


def theoretical_errors(d, pairs, horizon, repeats):
    """Mean squared errors at (2.4) and (2.9), where kappa_max is (1 + jump variance) / 2 = 1."""
    errors, rng = [], np.random.default_rng([d, pairs, horizon])
    lams = paper.lasso_lam(horizon, d, d + 2 * pairs, 1, CONSTANT), paper.slope_lam(horizon, 1, CONSTANT)
    for _ in range(repeats):
        drift, x, continuous = rotating_path(d, pairs, horizon, rng)
        fits = [
            getattr(paper, name)(x, DT, lam, None, continuous)
            for name, lam in zip(PENALTIES, lams, strict=True)
        ]
        errors.append([np.sum((fit.coef - drift) ** 2) for fit in fits])
    return np.mean(errors, axis=0)


def rates():
    horizons = [250, 500, 1000, 2000, 4000, 8000]
    by_time = np.array([theoretical_errors(10, 10, horizon, 10) for horizon in horizons])
    shapes = [(d, round(d * share)) for d in (5, 10, 20, 40) for share in (0, 0.5, 1, 2)]
    by_shape = np.array([theoretical_errors(d, pairs, 1000, 5) for d, pairs in shapes])
    rate = np.array([(d + 2 * pairs) * np.log(np.e * d**2 / (d + 2 * pairs)) / 1000 for d, pairs in shapes])

    figure, axes = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    rows = []
    for k, name in enumerate(PENALTIES):
        axes[0].loglog(horizons, by_time[:, k], "o", label=name.title())
        axes[1].loglog(rate, by_shape[:, k], "o")
        in_time = np.polyfit(np.log(horizons), np.log(by_time[:, k]), 1)[0]
        in_rate, ratios = np.polyfit(np.log(rate), np.log(by_shape[:, k]), 1)[0], by_shape[:, k] / rate
        rows.append(
            [name.title(), f"{in_time:.2f}", f"{in_rate:.2f}", f"{ratios.min():.1f} to {ratios.max():.1f}"]
        )
    axes[0].loglog(
        horizons, by_time[-1].mean() * horizons[-1] / np.array(horizons), "k", lw=1, label="proportional"
    )
    axes[1].loglog(rate, rate * np.median(by_shape / rate[:, None]), "k", lw=1)
    axes[0].set(xlabel="T", ylabel="squared Frobenius error")
    axes[1].set(xlabel="s log(e d² / s) / T")
    axes[0].set_xticks(horizons, horizons)
    axes[1].set_xticks([0.02, 0.05, 0.2, 0.5], [0.02, 0.05, 0.2, 0.5])
    for axis in axes:
        axis.minorticks_off()
    axes[0].legend()
    save(figure, "paper_rates.png")
    header = ["Estimator", "Log-log slope in T (theory: -1)", "Slope in the rate (theory: 1)", "Error / rate"]
    publish("paper.md", "paper_rates", table(header, rows))


def lemma_slacks(penalty, rng, d=8, horizon=50):
    """Right side less left side of Lemma 2.1, for one path and several matrices A."""
    sigma, lam = np.eye(d) + rng.uniform(-0.3, 0.3, (d, d)), 10 ** rng.uniform(-2, 0)
    drift, x, continuous = rotating_path(d, d, horizon, rng, sigma)
    states, whiten = x[:-1], np.linalg.inv(sigma)
    noise = whiten @ (continuous + DT * states @ drift.T).T @ states / horizon  # (2.1)
    estimate = getattr(reference, penalty)(x, DT, lam, sigma, continuous).coef
    sequence = np.ones(d * d) if penalty == "lasso" else np.sqrt(np.log(2 * d * d / np.arange(1, d * d + 1)))

    def square(matrix):
        return np.sum((states @ (whiten @ matrix).T) ** 2) / len(states)

    def h(matrix):
        return lam * np.sort(np.abs(whiten @ matrix), axis=None)[::-1] @ sequence

    for other in (
        drift,
        0 * drift,
        1.1 * estimate,
        estimate + rng.normal(0, 0.01, (d, d)),
        rng.normal(size=(d, d)),
    ):
        right = 2 * (np.sum(noise * (whiten @ (other - estimate))) + h(other) - h(estimate)) - square(
            estimate - other
        )
        yield right - (square(estimate - drift) - square(other - drift))


def lemma():
    rows, rng = [], np.random.default_rng(0)
    for penalty in PENALTIES:
        slacks = np.array([list(lemma_slacks(penalty, rng)) for _ in range(100)])
        rows.append([penalty.title(), f"{np.sum(slacks > -1e-9)} of {slacks.size}", f"{slacks.min():.0e}"])
    publish("paper.md", "paper_lemma", table(["Estimator", "Holds to 1e-9", "Least slack"], rows))


if __name__ == "__main__":
    matplotlib.use("agg")
    sizes, same_zeros = zip(*heat_maps(), *errors_by_dimension(), strict=True)
    check = [len(sizes), f"{max(sizes):.0e}", f"{sum(same_zeros)} of {len(sizes)}"]
    publish(
        "paper.md", "paper_check", table(["Estimates", "Largest relative difference", "Same zeros"], [check])
    )
    rates()
    lemma()
