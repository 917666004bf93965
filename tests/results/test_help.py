"""help() on each result's call gives its arguments, what it returns, and an example that runs."""

import doctest
import inspect

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import cvxou

METHODS = {name: value for name, value in vars(cvxou.Fit).items() if name[0] != "_"}
FUNCTIONS = {name: getattr(cvxou, name) for name in ("backtest", "compare", "load", "rolling")}
CALLS = METHODS | FUNCTIONS | {f"plots.{name}": getattr(cvxou.plots, name) for name in cvxou.plots.__all__}


@pytest.fixture(scope="module")
def names():
    path = cvxou.simulate([[1.0, 0, 0], [-1, 1, 0], [0, 0, 1]], 899, 0.3, seed=0).path
    data = pd.DataFrame(path, pd.date_range("2020-01-01", periods=900), list("abc"))
    return {"cvxou": cvxou, "np": np, "data": data, "fit": cvxou.fit(data)}


@pytest.mark.parametrize("name", CALLS)
def test_help_is_a_manual(name, names, tmp_path, monkeypatch):
    text, signature = inspect.getdoc(CALLS[name]), inspect.signature(CALLS[name])
    for argument in list(signature.parameters.values())[name in METHODS :]:
        assert argument.kind is not argument.VAR_KEYWORD
        assert argument.name in text.partition("Args:")[2]
    assert ("Returns:" in text) == (signature.return_annotation != "None")
    assert "ndarray" not in str(signature)

    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_examples(text)
    assert examples
    exec("".join(example.source for example in examples), names.copy())
    pyplot.close("all")
