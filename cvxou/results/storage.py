"""A fit as strict, versioned JSON: one object for each record, and nested lists for arrays."""

from __future__ import annotations

import json
import math
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

import numpy as np

from cvxou.checks import Index, Mask
from cvxou.results.files import drafts

if TYPE_CHECKING:
    from cvxou.results.fit import Fit

FORMAT = "cvxou.fit"
VERSION = 1
MAX_BYTES = 2**30

# The axes of every list in the file. Axes with the same letter have the same length.
_AXES = {
    **dict.fromkeys(["names", "reverting", "last", "centre", "velocity", "counts"], "d"),
    **dict.fromkeys(["drift", "noise_cov", "shock_cov", "estimate", "stderr"], "dd"),
    **dict.fromkeys(["jump_times", "rows", "series", "sizes"], "j"),
    **dict.fromkeys(["lams", "loss", "loss_stderr"], "l"),
    **{"shocks": "md", "path_centres": "cd", "entries": "k2", "path": "lk", "path_names": "p", "notes": "n"},
}


def save(fit: Fit, file: str | PathLike[str], overwrite: bool) -> None:
    with drafts([Path(file)], overwrite) as (draft,):
        content = {"format": FORMAT, "version": VERSION} | plain(fit)
        draft.write_text(json.dumps(content, allow_nan=False, separators=(",", ":")) + "\n", encoding="ascii")


def plain(value: Any) -> Any:
    """`value` in JSON's own types. JSON has no NaN or infinity: they become null, "inf" and "-inf"."""
    if is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in fields(value) if f.name != "problem"}
    if isinstance(value, np.ndarray | np.generic):
        whole = value.dtype.kind != "f" or np.isfinite(value).all()
        return value.tolist() if whole else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def load(kind: type[Fit], file: str | PathLike[str]) -> Fit:
    path = Path(file)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is not a saved fit: it is larger than {MAX_BYTES:,} bytes")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated, or is not a saved fit: {error}") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved fit")
    if (version := content.get("version")) != VERSION:
        newer = (
            "; it is from a newer cvxou, so upgrade" if isinstance(version, int) and version > VERSION else ""
        )
        raise ValueError(f"{path} has format version {version!r}, but only {VERSION} can be read{newer}")
    try:
        fit = _decode(kind, "fit", content | {"problem": None}, {"2": 2})
        _check(fit)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    return fit


def _decode(kind: Any, name: str, value: Any, lengths: dict[str, int]) -> Any:
    """Build what the annotation `kind` says from JSON's types. `lengths` collects the length of each axis."""
    if isinstance(kind, UnionType):
        return None if value is None else _decode(get_args(kind)[0], name, value, lengths)
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind, localns={"Problem": NoneType})
        if missing := [key for key in hints if not isinstance(value, dict) or key not in value]:
            raise ValueError(f"{name} has no {missing[0]}")
        return kind(**{key: _decode(hint, key, value[key], lengths) for key, hint in hints.items()})
    if get_origin(kind) is tuple:
        items = tuple(_decode(str, name, item, lengths) for item in _decode(list, name, value, lengths))
        _shape(name, (len(items),), lengths)
        return items
    if name in _AXES and kind not in (str, list):
        array = np.array(value, dtype=bool if kind == Mask else np.intp if kind == Index else float)
        return array.reshape(_shape(name, array.shape, lengths))
    if kind is float:
        return math.nan if value is None else float(value)
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be of type {kind.__name__}")
    return value


def _shape(name: str, shape: tuple[int, ...], lengths: dict[str, int]) -> tuple[int, ...]:
    axes = _AXES[name]
    if shape == (0,) and len(axes) == 2:  # an empty list does not show its width
        shape = (0, lengths.get(axes[1], 0))
    if len(shape) != len(axes) or any(
        lengths.setdefault(a, n) != n for a, n in zip(axes, shape, strict=True)
    ):
        raise ValueError(f"{name} has the wrong shape, {shape}")
    return shape


def _check(fit: Fit) -> None:
    model, d = fit.model, len(fit.names)
    if not (d and model.dt > 0 and all(np.isfinite(value).all() for value in vars(model).values())):
        raise ValueError("the model must have series, finite values and a positive dt")
    if len(model.path_centres) not in (0, len(fit.path_names)):
        raise ValueError("path_centres does not match path_names")
    for series in (fit.jumps.series, *([fit.validation.entries] if fit.validation else [])):
        if ((series < 0) | (series >= d)).any():
            raise ValueError("it refers to a series that it does not have")
