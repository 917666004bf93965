"""The network that the default fit finds, beside Granger tests, PCMCI and VARLiNGAM, for docs/accuracy.md.

python validation/networks.py [messy] [public] [--seeds N] [--data FOLDER] [--write]

FOLDER holds the public data sets that the page lists.
"""

from multiprocessing import Pool, TimeoutError
from pathlib import Path

import messy
import numpy as np
from network_peers import PEERS, filled
from publish import command_line, publish, table
from scipy.stats import false_discovery_control
from sklearn.metrics import average_precision_score

import cvxou

FIRST_SEED = 1000

FAMILIES = {
    "netsim-single": (1, True),
    "netsim-five": (1, True),
    "netsim-pooled": (1, True),
    "feedback": (1, True),
    "finance": (3, False),
    "dream3": (1, False),
    "dream4-large": (1, False),
    "dream4-small": (1, False),
    "var3": (3, False),
    "lorenz": (1, False),
}
"""The lags that the peers are given, and whether the true influences are faster than a step."""

PATIENCE = 60
"""The seconds that a peer has for one case."""


def off_diagonal(matrix):
    return np.asarray(matrix)[~np.eye(len(matrix), dtype=bool)]


def judged(truth, scores, p_values):
    """Average precision; and the false share and the recall at a false discovery rate of 5%."""
    true, precision = off_diagonal(truth) != 0, average_precision_score
    if p_values is None:
        return precision(true, off_diagonal(scores)), np.nan, np.nan
    sure = false_discovery_control(off_diagonal(p_values)) <= 0.05
    return precision(true, off_diagonal(scores)), np.sum(sure & ~true) / max(sure.sum(), 1), sure[true].mean()


def messy_row(name, seeds):
    ours, theirs, drifts = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        drift, data, times = messy.observe(name, seed)
        fit, paths = cvxou.fit(data, **times), list(data) if data.ndim == 3 else [filled(data)]
        ours.append(judged(drift, fit.edge_scores(), fit.uncertainty.p_values))
        low, high = fit.confint(0.95)
        covered = ((low <= drift) & (drift <= high))[drift != 0].mean()
        drifts.append([np.linalg.norm(fit.drift - drift) / np.linalg.norm(drift), covered])
        if seed < FIRST_SEED + 3:
            theirs.append(
                [judged(drift, *peer(paths, 1 if name == "panel" else 2)) for peer in PEERS.values()]
            )
    (precision, false, recall), (error, coverage) = np.mean(ours, axis=0), np.mean(drifts, axis=0)
    cells = [
        f"{score:.2f}" + ("" if np.isnan(share) else f", {share:.0%}")
        for score, share, _ in np.mean(theirs, axis=0)
    ]
    return [
        name,
        f"**{precision:.2f}, {false:.0%}**",
        *cells,
        f"{recall:.0%}",
        f"{error:.2f}",
        f"{coverage:.0%}",
    ]


def in_time(peer, *arguments):
    """The peer's scores, or None if it fails or takes too long."""
    with Pool(1) as pool:
        try:
            return pool.apply_async(peer, arguments).get(PATIENCE)[0]
        except (TimeoutError, ValueError):
            return None


def public_row(folder, family):
    (lags, same_step), results = FAMILIES[family], []
    for file in sorted(folder.glob(f"networks/{family}.*.npz")):
        paths, truth = list(np.load(file)["x"].astype(float)), np.load(file)["truth"]
        found = [cvxou.fit(paths).edge_scores(same_step=same_step)]
        found += [in_time(peer, paths, lags, same_step) for peer in PEERS.values()]
        results.append([np.nan if scores is None else judged(truth, scores, None)[0] for scores in found])
    means = np.mean(results, axis=0).round(2)
    cells = ["" if np.isnan(x) else f"**{x:.2f}**" if x == np.nanmax(means) else f"{x:.2f}" for x in means]
    return [family, len(results), *cells]


def main():
    parser = command_line(__doc__)
    parser.add_argument("sections", nargs="*", default=["messy", "public"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    if "messy" in options.sections:
        header = ["System", "`fit`", *PEERS, "Recall", "Error", "Coverage"]
        publish(
            "accuracy.md", "messy", table(header, [messy_row(name, options.seeds) for name in messy.KINDS])
        )
    if "public" in options.sections and options.data:
        rows = [public_row(options.data, family) for family in FAMILIES]
        publish("accuracy.md", "networks", table(["Family", "Cases", "`fit`", *PEERS], rows))


if __name__ == "__main__":
    main()
