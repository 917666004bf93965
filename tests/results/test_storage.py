import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cvxou.results import load
from cvxou.results.files import drafts
from cvxou.results.storage import plain

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    return tmp_path / "fit.json"


@pytest.mark.parametrize("changes", [{}, {"uncertainty": None, "validation": None}, {"lam": np.inf}])
def test_a_loaded_fit_is_the_same_fit(fit, tmp_path, changes):
    fit = replace(fit, **changes)
    fit.save(tmp_path / "fit.json")
    json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)
    again = load(tmp_path / "fit.json")
    assert np.array_equal(again.predict(fit.last), fit.predict(fit.last))
    assert again.forecast().low.equals(fit.forecast().low)
    assert again.edges().equals(fit.edges())
    assert again.summary() == fit.summary()


@pytest.mark.parametrize("name", ["rich", "driven"])
def test_every_term_is_saved(request, name, tmp_path):
    fit = request.getfixturevalue(name)
    fit.save(tmp_path / "fit.json")
    again = load(tmp_path / "fit.json")
    assert again.forecast(30).high.equals(fit.forecast(30).high)
    assert again.summary() == fit.summary()


def test_a_validation_is_worked_out_once_and_only_when_needed(fit):
    calls = []
    lazy = replace(fit, validation=lambda: calls.append(1) or fit.validation)
    lazy.forecast()
    assert not calls
    assert lazy.validation is lazy.validation is fit.validation
    assert calls == [1]


@pytest.mark.parametrize("name", ["fit-v1", "fit-v1-paths"])
def test_a_format_1_file_opens_whole_and_predicts_as_it_did(name, tmp_path):
    """The answers are those of the release that wrote the files."""
    content = json.loads((FIXTURES / f"{name}.json").read_text())
    wanted = json.loads((FIXTURES / "fit-v1-answers.json").read_text())[name]
    first = load(FIXTURES / f"{name}.json")
    first.save(tmp_path / "again.json")
    for fit in (first, load(tmp_path / "again.json")):
        for key in ("names", "penalty", "lam", "gap", "steps", "unit", "last_time", "path_names", "notes"):
            assert plain(getattr(fit, key)) == content[key]
        for key in ("jumps", "jump_times", "validation", "reverting", "last"):
            assert plain(getattr(fit, key)) == content[key]
        assert all(plain(getattr(fit.model, key)) == value for key, value in content["model"].items())
        rows = np.array([[1.0, 2, 3], [0, -1, 5], [2, 2, 2]])
        dated = pd.DataFrame(rows, pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-09"]), fit.names)
        found = {
            "predict": fit.predict(rows),
            "predict_frame": fit.predict(dated),
            "predict_path": fit.predict(rows, path=0),
            "forecast": fit.forecast(3).mean,
            "impulse_response": fit.impulse_response(0, 2),
            "mean": fit.mean,
            "half_lives": fit.half_lives,
            "stationary_cov": fit.stationary_cov(),
            "confint": fit.confint(),
            "q_values": fit.edges()["q_value"],
        }
        for key, value in found.items():
            assert np.asarray(value) == pytest.approx(np.array(wanted[key]), rel=1e-9), key
        assert "Held-out skill" in fit.summary()
        with pytest.raises(ValueError, match="format 1"):
            fit.links()


def test_it_overwrites_only_when_told(fit, saved):
    with pytest.raises(FileExistsError, match="overwrite"):
        replace(fit, lam=9.0).save(saved)
    assert load(saved).lam == fit.lam
    replace(fit, lam=9.0).save(saved, overwrite=True)
    assert load(saved).lam == 9
    assert os.listdir(saved.parent) == ["fit.json"]


def test_an_interrupted_write_changes_nothing(saved):
    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt), drafts([saved, saved.with_name("new")], True) as hidden:
        hidden[0].write_text("half")
        raise KeyboardInterrupt
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == ["fit.json"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError), drafts([tmp_path / "a"], False) as (draft,):
        draft.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "[1, 2]", "not a saved fit"),
        (lambda text: text.replace('"version":2', '"version":3'), "newer"),
        (lambda text: text.replace('"velocity"', '"speed"'), "model has no velocity"),
        (lambda text: text.replace('"rain",', ""), "wrong shape"),
        (lambda text: text.replace('"dt":0.1', '"dt":null'), "positive dt"),
        (lambda text: text.replace('"steps":4000', '"steps":"many"'), "steps must"),
        (lambda text: text.replace('"paths":[0]', '"paths":[3]'), "recent must"),
        (lambda text: text.replace('"frequencies":[]', '"frequencies":[1]'), "baseline"),
        (lambda text: text.replace('"version":2', '"version":1'), "has no drift"),
        (lambda text: text.replace('"series":[0,0]', '"series":[0,7]'), "series that it does not have"),
    ],
)
def test_a_bad_file_is_named(saved, damage, message):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(ValueError, match=f"fit.json.*{message}"):
        load(saved)
