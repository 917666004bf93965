"""The validation scripts leave the docs alone unless they are asked."""

import runpy
import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure


@pytest.mark.parametrize("write", [False, True])
def test_the_docs_change_only_with_write(tmp_path, monkeypatch, capsys, write):
    (tmp_path / "docs").mkdir()
    (tmp_path / "validation").mkdir()
    script = shutil.copy(Path(__file__).parent.parent / "validation/publish.py", tmp_path / "validation")
    page = tmp_path / "docs/page.md"
    page.write_text("<!-- t -->\nstale\n<!-- /t -->")
    tools = runpy.run_path(script)
    monkeypatch.setattr("sys.argv", ["script", *["--write"] * write])

    assert tools["command_line"]("").parse_args().write == write
    tools["publish"]("page.md", "t", "fresh")
    tools["publish_figure"](Figure((1, 1)), "f.png")
    assert "fresh" in capsys.readouterr().out
    assert page.read_text() == f"<!-- t -->\n{'fresh' if write else 'stale'}\n<!-- /t -->"
    assert list(tmp_path.rglob("*.png")) == [tmp_path / ("docs/img" if write else "build") / "f.png"]
