"""What the user knows in advance, checked and put in the form that estimation uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array, Mask
from cvxou.data import Panel
from cvxou.data.names import position

Entries = ArrayLike | Sequence[tuple[str | int, str | int]]


def pattern(names: tuple[str, ...], forbid: Entries | None, free: Entries | None) -> Array:
    forbidden, freed = _mask("forbid", forbid, names), _mask("free", free, names)
    if (forbidden & freed).any():
        target, source = np.argwhere(forbidden & freed)[0]
        raise ValueError(f"forbid and free both hold the edge from {names[source]!r} to {names[target]!r}")
    return np.where(forbidden, np.inf, np.where(freed | np.eye(len(names), dtype=bool), 0.0, 1.0))


def _mask(name: str, entries: Any, names: tuple[str, ...]) -> Mask:
    mask = np.zeros((len(names), len(names)), bool)
    if entries is None or len(entries) == 0:
        return mask
    cells = np.asarray(entries, dtype=object)
    if cells.shape == mask.shape and all(isinstance(cell, bool | np.bool_) for cell in cells[0]):
        if hasattr(entries, "reindex") and set(map(str, entries.columns)) == set(names):
            entries = entries.rename(index=str, columns=str).reindex(index=names, columns=names)
        return np.asarray(entries, dtype=bool)
    if cells.ndim != 2 or cells.shape[1] != 2 or isinstance(cells[0, 0], bool | np.bool_ | float):
        raise ValueError(
            f"{name} must be a boolean mask for the {len(names)} series fitted, or (source, target) pairs"
        )
    for source, target in cells:
        mask[position(name, target, names), position(name, source, names)] = True
    return mask


def known_noise(sigma: ArrayLike | None, size: int) -> Array | None:
    if sigma is None:
        return None
    matrix = checks.sigma_matrix(sigma, size, invertible=True)
    return matrix @ matrix.T


def increments(continuous: Any, data: Any, panel: Panel, reading: dict[str, Any]) -> Array | None:
    """The user's continuous increments, each in the row where it ends."""
    if continuous is None:
        return None
    several = len(panel.path_starts) > 1
    paths, parts = (data, continuous) if several or np.ndim(continuous) == 3 else ([data], [continuous])
    lengths = np.diff(panel.path_starts, append=panel.rows)
    aligned = not any(value is not None for value in reading.values()) and len(paths) == len(parts) == len(
        lengths
    )
    if not aligned or not all(
        np.shape(path) == (rows, len(panel.names)) and np.array_equal(np.asarray(paths[0])[0], panel.first)
        for path, rows in zip(paths, lengths, strict=True)
    ):
        raise ValueError(
            "continuous needs data that are fitted as they stand: in time order, with nothing left out"
        )
    size = len(panel.names)
    blocks = [
        checks.array("continuous", part, (rows - 1, size)) for part, rows in zip(parts, lengths, strict=True)
    ]
    return np.concatenate([piece for block in blocks for piece in (np.zeros((1, size)), block)])
