"""What a fit has to say, a section at a time."""

from __future__ import annotations

import numpy as np

from cvxou.data.names import counted, listing
from cvxou.results import inference, tabulation
from cvxou.results.fitted import Fitted
from cvxou.results.inference import FDR
from cvxou.results.wording import SHOWN, Section, cell


def summary(fit: Fitted) -> str:
    """What was found, how well it should forecast, and what was done to the data. `print(fit)` shows it.

    Returns:
        The text. Any diagnostic that the model fails comes first.

    Example:
        >>> print(fit.summary())
    """
    return "\n\n".join(section.text() for section in _sections(fit))


def html(fit: Fitted) -> str:
    """The summary as a notebook shows it."""
    parts = [section.html() for section in _sections(fit)]
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def _sections(fit: Fitted) -> list[Section]:
    parts = (failures, overview, terms, skill, edges, links, inputs, drift, series, jumps)
    return [section for part in parts if (section := part(fit))]


def failures(fit: Fitted) -> Section | None:
    failed = [finding for finding in fit.findings if finding.failed]
    title = f"Caution: the model fails {counted(len(failed), 'diagnostic')}"
    return Section(title, [f"{finding.test}: {finding.action}" for finding in failed]) if failed else None


def overview(fit: Fitted) -> Section:
    paths = f" in {len(fit.path_names):,} paths" if len(fit.path_names) > 1 else ""
    lam = "" if fit.penalty == "none" else f", lam = {fit.lam:.4g} ({fit.lam_rule})"
    sentences = [
        f"Penalty: {fit.penalty}{lam}.",
        f"Certified to a gap of {fit.gap:.1e}: that covers the last convex problem, with its weights, "
        "noise and filtered steps taken as given. It does not say that the model suits the data.",
    ]
    title = f"Drift of {len(fit.names):,} series, from {counted(fit.steps, 'step')}{paths}"
    return Section(title, [*sentences, *fit.notes])


def terms(fit: Fitted) -> Section | None:
    lines = {
        f"{finding.term or finding.test}: {finding.action}": None
        for finding in fit.findings
        if finding.action and not finding.failed
    }
    title = f"Terms: {', '.join(fit.terms) or 'none beyond the plain model'}"
    return None if fit._format_1 else Section(title, list(lines))


def skill(fit: Fitted) -> Section:
    title = "Held-out skill" if fit._format_1 else "Skill expected on new data"
    if fit.validation is None:
        return Section(title, ["Unknown: the data are too short to tell."])
    ours, diagonal = fit.validation.skill, fit.validation.diagonal_skill
    sentences = [
        f"One step ahead, this fit should remove {ours:.2%} of the squared error of a random walk, which "
        f"guesses no change. A model with no edges should remove {diagonal:.2%}."
    ]
    if max(ours, diagonal) <= 0:
        sentences.append("No model here forecasts better than a random walk.")
    elif ours <= diagonal and len(inference.chosen_edges(fit.model)[0]):
        sentences.append("The edges do not improve one-step forecasts.")
    return Section(title, sentences)


def edges(fit: Fitted) -> Section:
    table, d = inference.edge_columns(fit), len(fit.names)
    count, passing = len(table["weight"]), int(np.sum(table["q_value"] <= FDR))
    if not count:
        sentences = ["No edge was chosen."]
    elif fit.uncertainty:
        sentences = [f"{passing or 'None'} of them pass{'es' * (passing < 2)} a false discovery rate of 5%."]
    else:
        sentences = ["None can be tested, because the data do not support standard errors."]
    left_out = np.argwhere((inference.pair_q_values(fit) <= FDR) & (fit.drift == 0))
    if len(left_out):
        pairs = listing([f"{fit.names[source]} to {fit.names[target]}" for target, source in left_out], 3)
        sentences.append(f"Not chosen, but significant at a false discovery rate of 5%: {pairs}.")
    elif not count and d > 1:
        sentences = ["No series is seen to drive another from one step to the next."]
    if count:
        sentences.append(
            "The weight is drift[target, source]. A negative one means that a high source pushes "
            "the target up."
        )
    shown = ["source", "effect", "target", "weight"]
    shown += ["delay"] * bool((table["delay"] > 1).any())
    shown += ["unpenalised", "stderr", "q_value"] * bool(fit.uncertainty)
    return Section(f"Edges: {count:,} of {d * (d - 1):,}", sentences, {name: table[name] for name in shown})


def links(fit: Fitted) -> Section | None:
    table, d = inference.significant_links(fit), len(fit.names)
    if not table or d < 2:
        return None
    count = len(table.pop("p_value"))
    sentence = (
        "These pairs move together within a step, given the rest, at a false discovery rate of 5%. The "
        "weight is their partial correlation. Only a directed link is seen to run from source to target."
    )
    order = ["source", "effect", "target", "weight", "directed", "q_value"]
    title = f"Same-step links: {count:,} of {d * (d - 1) // 2:,}"
    return Section(title, [sentence] * bool(count), {name: table[name] for name in order})


def inputs(fit: Fitted) -> Section | None:
    if not fit.input_names:
        return None
    table = inference.input_columns(fit)
    shown = ["input", "effect", "target", "push", "stderr", "q_value", "same_step"]
    sentence = f"The push is the change in the target per {fit.unit}, for one more unit of the input."
    sentence += " The last column is the target's move within the step in which the input rises."
    return Section(
        f"Inputs: {listing(fit.input_names, 6)}", [sentence], {name: table[name] for name in shown}
    )


def drift(fit: Fitted) -> Section:
    title = f"Drift per {fit.unit}"
    if len(fit.names) > SHOWN:
        return Section(title, ["Too large to show; see drift_table(), or drift.csv under --out."])
    cells = np.where(fit.drift == 0, ".", fit.drift.astype(object))
    columns = {" ": np.array(fit.names, dtype=object)} | dict(zip(fit.names, cells.T, strict=True))
    return Section(title, ["Each column drives each row. A dot is an exact zero."], columns)


def series(fit: Fitted) -> Section:
    lives = fit.half_lives
    if fit.stable:
        sentences = [f"Stable: a disturbance halves in {cell(lives[0])} to {cell(lives[-1])} {fit.unit}s."]
    else:
        sentences = [
            f"Not stable: {np.isinf(lives).sum():,} of {len(lives):,} modes never decay, so the series do "
            "not settle at a mean, and long forecasts are not to be trusted."
        ]
    if flagged := [name for name, reverts in zip(fit.names, fit.reverting, strict=True) if not reverts]:
        sentences.append(f"No evidence of mean reversion in {listing(flagged, SHOWN)}.")
    table = tabulation.series_columns(fit)
    settled = fit.stable or not fit.model.velocity.any()
    table["mean"] = np.where(settled & fit.reverting, table["mean"].astype(object), "unknown")
    return Section("Series", sentences, table)


def jumps(fit: Fitted) -> Section:
    counts = fit.jumps.counts
    if not counts.any():
        return Section("Jumps: none", [])
    largest = np.argsort(-np.abs(fit.jumps.sizes) / fit._scale[fit.jumps.series])[:5]
    return Section(
        f"Jumps: {counts.sum():,} in {np.count_nonzero(counts):,} series",
        ["The largest, relative to their series' noise:"],
        {name: column[largest] for name, column in tabulation.jump_columns(fit).items()},
    )
