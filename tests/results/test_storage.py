import json
import os
from dataclasses import replace

import numpy as np
import pytest

from cvxou.results import load
from cvxou.results.files import drafts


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
        (lambda text: text.replace('"version":1', '"version":2'), "newer"),
        (lambda text: text.replace('"velocity"', '"speed"'), "model has no velocity"),
        (lambda text: text.replace('"rain",', ""), "wrong shape"),
        (lambda text: text.replace('"dt":0.1', '"dt":null'), "positive dt"),
        (lambda text: text.replace('"steps":4000', '"steps":"many"'), "steps must"),
        (lambda text: text.replace('"series":[0,0]', '"series":[0,7]'), "series that it does not have"),
    ],
)
def test_a_bad_file_is_named(saved, damage, message):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(ValueError, match=f"fit.json.*{message}"):
        load(saved)
