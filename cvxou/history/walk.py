"""What a backtest and a rolling fit share: reading the data once, and showing progress."""

import inspect
import sys
from collections.abc import Collection, Iterable
from typing import Any

from cvxou.data import Panel, read
from cvxou.runtime import thread_count


def one_path(caller: str, data: Any, options: dict[str, Any]) -> tuple[Panel, dict[str, Any]]:
    """The data, read by the options that are about reading; and the options that are about the fit."""
    reading = {key: value for key, value in options.items() if key in inspect.signature(read).parameters}
    reading["threads"] = thread_count(options.get("threads"))
    panel = read(data, **reading)
    if len(panel.path_names) > 1:
        raise ValueError(
            f"{caller} follows one path through time, but the data hold {len(panel.path_names):,}"
        )
    return panel, {key: value for key, value in options.items() if key not in reading or key == "threads"}


def shown(items: Collection[Any], label: str, progress: bool) -> Iterable[Any]:
    """`items`, with a bar on a terminal or in a notebook once the work has taken a second."""
    if not (progress and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        return items
    from tqdm import tqdm

    return tqdm(items, label, leave=False, delay=1)
