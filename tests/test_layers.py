import ast
import subprocess
import sys
from pathlib import Path

import cvxou

PACKAGE = Path(cvxou.__file__).parent
ORDER = [
    *("checks", "runtime", "linalg", "convex", "reference", "solvers"),
    *(
        "simulation",
        "verification",
        "paper",
        "data",
        "estimation",
        "results",
        "fitting",
        "history",
        "plots",
        "sklearn",
    ),
    *("cli", "__main__"),
]


def imported(file):
    """The top-level modules of the package that a file imports, lazily or not."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (parts[1] for parts in names if parts[0] == "cvxou" and len(parts) > 1)


def test_imports_go_one_way():
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = {*ORDER[: ORDER.index(layer) + 1], "__version__"}
        assert set(imported(file)) <= allowed, file


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, cvxou; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "cvxou" in loaded
    assert not {"cvxpy", "numba", "pandas", "sklearn", "matplotlib", "dask"} & set(loaded)


def test_every_public_name_loads():
    assert all(getattr(cvxou, name) is not None for name in cvxou.__all__)
