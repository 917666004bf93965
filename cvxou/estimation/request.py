"""What the user asks for and knows in advance, checked and put in the form that estimation uses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array, Mask
from cvxou.data import Panel
from cvxou.data.names import position

Entries = ArrayLike | Sequence[tuple[str | int, str | int]]


@dataclass(frozen=True)
class Request:
    """The options of `cvxou.fit`, checked."""

    penalty: str
    lam: float | None
    pattern: Array
    """d x d: 1 where an entry is penalised, 0 where it is free, and inf where it is forbidden."""
    mean: bool | str
    jumps: bool
    exact: bool
    terms: tuple[str, ...]
    """Those that may enter."""
    seasons: tuple[float, ...]
    lags: int | None
    """These two are imposed."""
    noise_cov: Array | None
    continuous: Array | None
    """These two are in the data's units, if the user knows them."""
    threads: int


def seasons(season: Any) -> tuple[float, ...]:
    periods = tuple(
        checks.number("season", period) for period in ([] if season is None else np.ravel(season).tolist())
    )
    if any(period < 2 for period in periods):
        raise ValueError(f"season must be a period of at least 2 steps, not {season}")
    return periods


def allowed_terms(terms: Any, known: tuple[str, ...]) -> tuple[str, ...]:
    if isinstance(terms, str):
        terms = known if terms == "auto" else [terms]
    if not isinstance(terms, Iterable):
        raise ValueError(f"terms must be 'auto' or a list of names, not {terms!r}")
    return tuple(checks.choice("terms", term, known) for term in terms)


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
    flags = all(isinstance(cell, bool | np.bool_) for cell in cells.flat)
    if (
        hasattr(entries, "reindex")
        and set(map(str, entries.columns)) == set(names)
        and cells.shape == mask.shape
    ):
        entries = entries.rename(index=str, columns=str)
        if set(entries.index) != set(names):  # its rows are then in the order of its columns
            entries = entries.set_axis(entries.columns)
        cells = entries.reindex(index=names, columns=names).to_numpy(dtype=object)
        flags = all(cell in (0, 1) for cell in cells.flat)
    elif cells.shape == mask.shape and not flags and all(cell in (0, 1) for cell in cells.flat):
        flags = len(names) != 2
        if not flags and not all(isinstance(pair, tuple) for pair in entries):
            raise ValueError(
                f"{name} could be a mask or two pairs: pass booleans, or a list of (source, target) tuples"
            )
    if flags and cells.shape == mask.shape:
        return cells.astype(bool)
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
