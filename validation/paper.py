"""Section 5 of the paper, heavier tails, and checks of the theory: the tables and figures of docs/paper.md.

python validation/paper.py [PART ...] [--write]
"""

from functools import partial

import matplotlib
import numpy as np
from matplotlib import pyplot
from publish import command_line, publish, publish_figure, table

import cvxou
from cvxou import paper, reference
from cvxou.simulation import CompoundPoisson, Stable

DT = 0.01
PENALTIES = ("lasso", "slope")
CONSTANT = 1.0
"""c_* in the theoretical lam."""


def section_5(x, dt, sigma, continuous, penalty, rule):
    return paper.select(x, dt, penalty, sigma, continuous, penalise="drift", rule=rule)


ESTIMATORS = {"Maximum likelihood": "mle", "Lasso": "lasso", "Slope": "slope", "Dantzig": "dantzig"}
RATIO_RULE = {
    f"{name.title()}, ratio rule": partial(section_5, penalty=name, rule="ratio") for name in PENALTIES
}
ZERO = {"The zero matrix": lambda x, *_: np.zeros((x.shape[1], x.shape[1]))}
STYLES = {
    "Maximum likelihood": "C2-",
    "Lasso": "C0-",
    "Slope": "C1-",
    "Dantzig": "C4--",
    "Lasso, ratio rule": "C0:",
    "Slope, ratio rule": "C1:",
    "cvxou.fit": "k-",
}


def heat_maps():
    """Figure 5.1."""
    rng = np.random.default_rng(0)
    drift, sigma = cvxou.random_drift(15, 0.2, seed=rng), rng.uniform(0, 5, 15)
    jumps = CompoundPoisson(10, common=True)
    x, continuous = cvxou.simulate(drift, 30_000, DT, sigma=sigma, jumps=jumps, method="euler", seed=rng)
    data = x, DT, sigma, continuous
    panels = {"True drift": drift, "Maximum likelihood": paper.mle(*data).coef}
    panels |= {name.title(): section_5(*data, name, "loss").solution.coef for name in (*PENALTIES, "dantzig")}
    panels["Lasso, ratio rule"] = section_5(*data, "lasso", "ratio").solution.coef

    figure, axes = pyplot.subplots(2, 3, figsize=(10, 6.2), layout="constrained")
    reach = np.abs(drift[~np.eye(15, dtype=bool)]).max()
    for axis, (title, matrix) in zip(axes.flat, panels.items(), strict=True):
        image = axis.imshow(np.ma.masked_equal(matrix, 0), cmap="RdBu", vmin=-reach, vmax=reach)
        axis.set(title=title, xticks=[], yticks=[], xlabel="source", ylabel="target")
    figure.colorbar(image, ax=axes, shrink=0.7, extend="both", label="drift (red: source pushes target up)")
    publish_figure(figure, "paper_heat_maps.png")


def draw(axis, label, middle, low, high):
    """One estimator's line and band, from three series with one index."""
    (line,) = axis.plot(middle, STYLES[label], label=label)
    axis.fill_between(middle.index, low, high, color=line.get_color(), alpha=0.12, lw=0)


def dimensions():
    """Figures 5.2 and 5.3, and the table of selection rules."""
    results = paper.study(estimators=ESTIMATORS | RATIO_RULE | ZERO, progress=True)
    groups = results.drop(columns="noise").groupby(["estimator", "d"])
    mean, spread = groups.mean(), groups.std()

    figure, axes = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    titles = {"l2_error": "Figure 5.2: Frobenius error", "l1_error": "Figure 5.3: L1 error"}
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        for label in ESTIMATORS | RATIO_RULE:
            middle, width = mean[column][label], spread[column][label]
            draw(axis, label, middle, middle - width, middle + width)
        axis.set(title=title, xlabel="d", xticks=results.d.unique(), ylim=0)
    axes[1].legend()
    publish_figure(figure, "paper_errors.png")

    rows = [
        [label]
        + [f"{mean.l2_error[label, d]:.2f} ± {spread.l2_error[label, d]:.2f}" for d in (10, 20, 30)]
        + [f"{mean.nonzeros[label, 20]:.0f}"]
        for label in results.estimator.unique()
    ]
    header = ["Estimate", "d = 10", "d = 20", "d = 30", "Non-zeros, d = 20"]
    publish("paper.md", "paper_rules", table(header, rows))


def agreement():
    """The reference solves the study's problems again, from the raw path."""
    pairs = []

    def solve_twice(x, dt, sigma, continuous):
        cut = 4 * len(continuous) // 5
        for name in PENALTIES:
            for rule in ("loss", "ratio"):
                chosen = section_5(x, dt, sigma, continuous, name, rule)
                training = x[: cut + 1], dt, chosen.lam, sigma, continuous[:cut]
                pairs.append(
                    (chosen.solution.coef, getattr(reference, name)(*training, penalise="drift").coef)
                )
        pairs.append([module.mle(x, dt, sigma, continuous).coef for module in (paper, reference)])
        return pairs[-1][0]

    paper.study([10, 20, 30], estimators={"both": solve_twice}, repeats=1)
    largest = max(np.abs(ours - other).max() / np.abs(ours).max() for ours, other in pairs)
    same = sum(np.array_equal(ours == 0, other == 0) for ours, other in pairs)
    row = [len(pairs), f"{largest:.0e}", f"{same} of {len(pairs)}"]
    publish(
        "paper.md", "paper_check", table(["Estimates", "Largest relative difference", "Same zeros"], [row])
    )


def tails():
    """The errors under alpha-stable jumps, when the jumps are known and when they are not."""
    noises = {alpha: Stable(alpha, scale=0.5) for alpha in (2.0, 1.8, 1.6, 1.4, 1.2, 1.0)}
    default = {"cvxou.fit": lambda x, dt, *_: cvxou.fit(x, dt, threads=1).drift}
    panels = {"Jump-free increments known": True, "Only the path seen": False}
    figure, axes = pyplot.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
    for axis, (title, known) in zip(axes, panels.items(), strict=True):
        estimators = ESTIMATORS if known else ESTIMATORS | default
        results = paper.study(10, noises, estimators, sigma_max=2, jumps_known=known, progress=True)
        quartiles = results.groupby(["estimator", "noise"]).l2_error.quantile([0.5, 0.25, 0.75])
        print(title, quartiles[:, :, 0.5].unstack().round(2), sep="\n")
        for label in estimators:
            draw(axis, label, *(quartiles[label, :, share] for share in (0.5, 0.25, 0.75)))
        axis.set(title=title, xlabel="alpha (heavier tails to the right)", xlim=(2, 1))
    axes[0].set(ylabel="Frobenius error", ylim=0)
    axes[1].legend()
    publish_figure(figure, "paper_tails.png")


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
    publish_figure(figure, "paper_rates.png")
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
    parts = {part.__name__: part for part in (heat_maps, dimensions, agreement, tails, rates, lemma)}
    parser = command_line(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    asked = parser.parse_args().parts
    if unknown := set(asked) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    matplotlib.use("agg")
    for name in asked or parts:
        parts[name]()
