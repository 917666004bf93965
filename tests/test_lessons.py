"""Each notebook runs, each check fails until its solution is run, and the results bear out the text."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import cvxou

FOLDER = Path(__file__).parent.parent / "docs/teaching"
LESSONS = {
    file.stem: json.loads(file.read_text(encoding="utf-8"))["cells"]
    for file in sorted(FOLDER.glob("*.ipynb"))
}


def likelihood(lesson):
    assert np.allclose(lesson.by_cvxpy, lesson.by_cvxou, atol=1e-4)
    assert np.array_equal(lesson.by_cvxou != 0, lesson.truth != 0)


def slope(lesson):
    kept = {name: np.count_nonzero(path, axis=(1, 2)) for name, path in lesson.sizes.items()}
    assert kept["slope"].mean() > kept["lasso"].mean() + 0.5
    assert np.allclose(lesson.weights, lesson.problem.sequence)
    assert np.allclose(lesson.pooled, [[2, 2], [1, 0]])
    assert lesson.bound.value == pytest.approx(17)


def jumps(lesson):
    assert lesson.by_scale[:, 0].min() > 0.8 * lesson.by_scale[0, 0]
    for raw, cut, known in (lesson.by_scale.T, lesson.by_alpha.T):
        assert raw[-1] > 3 * known[-1]
        assert known[-1] < known[0] / 2
        assert cut[-1] > 3 * known[-1]


def solver(lesson):
    assert "right answer for lam times" in str(lesson.first_report)
    assert lesson.gaps["with momentum"][-1] < 1e-9 < 1e-6 < lesson.gaps["plain"][-1]


def lam(lesson):
    assert np.count_nonzero(lesson.chosen.solution.coef) > 5
    assert np.array_equal(lesson.by_criterion(lesson.x, lesson.bic) != 0, lesson.truth != 0)
    held_out, default = lesson.scores.loc["Lasso, held-out lam"], lesson.scores.loc["fit, the default"]
    assert held_out["false edges"] > 2 > 4 * default["false edges"]
    assert default["error"] < held_out["error"]


def network(lesson):
    def arrows(fit):
        return {(edge.source, edge.target) for edge in fit.edges(fdr=0.05).itertuples()}

    assert ("co2 growth", "sea") in arrows(lesson.plain) & arrows(cvxou.fit(lesson.moved, terms=()))
    assert "season" in lesson.default.terms
    assert ("co2 growth", "sea") not in arrows(cvxou.fit(lesson.rest, terms=()))
    assert arrows(lesson.default) == {("sea", "co2 growth")}
    effects = lesson.limits.mean(axis=1)
    assert (effects[:3] < 0).all() and effects[0] < effects[3:].min()
    assert arrows(lesson.whole) == {("weather", "quick"), ("weather", "slow")}
    assert ("quick", "slow") in arrows(lesson.partial)


CLAIMS = {claims.__name__: claims for claims in (likelihood, slope, jumps, solver, lam, network)}


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_with_its_solutions(name, capsys, monkeypatch, tmp_path):
    matplotlib.use("agg")
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.close("all"))
    monkeypatch.chdir(tmp_path)
    namespace, unsolved, solved = {}, [], 0

    def run(code):
        exec(code, namespace)
        return capsys.readouterr().out

    for cell in LESSONS[name]:
        source, tags = "".join(cell["source"]), cell["metadata"].get("tags", [])
        if "check" in tags:
            assert run(source).startswith("Not yet."), source
            unsolved.append(source)
        elif "solution" in tags:
            (solution,) = re.findall(r"```python\n(.*?)```", source, re.DOTALL)
            run(solution)
            assert run(unsolved.pop()).startswith("Correct."), solution
            solved += 1
        elif cell["cell_type"] == "code":
            run(source)
    assert solved >= 3 and not unsolved
    CLAIMS[name.partition("-")[2]](SimpleNamespace(**namespace))


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_is_stored_with_its_results(name):
    """`python validation/lessons.py --write` stores them."""
    code = [cell for cell in LESSONS[name] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    for cell in code:
        pictures = sum("image/png" in output.get("data", {}) for output in cell["outputs"])
        assert pictures == "".join(cell["source"]).count("plt.show()")
        assert not any(
            out["output_type"] == "error" or out.get("name") == "stderr" for out in cell["outputs"]
        )


@pytest.mark.parametrize("name", LESSONS)
def test_a_lessons_links_lead_somewhere(name):
    text = "".join("".join(cell["source"]) for cell in LESSONS[name] if cell["cell_type"] == "markdown")
    assert [
        link for link in re.findall(r"\]\((?!\w+:)([^)#\s]+)", text) if not (FOLDER / link).exists()
    ] == []
