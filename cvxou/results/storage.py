"""A fit as strict, versioned JSON: one object for each record, and nested lists for arrays."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import MISSING, Field, fields, is_dataclass
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from cvxou.checks import Index, Mask
from cvxou.data.clock import Clock
from cvxou.results.files import drafts
from cvxou.results.fitted import Fitted
from cvxou.results.migration import from_format_1

FORMAT = "cvxou.fit"
VERSION = 2
MAX_BYTES = 2**30

Kind = TypeVar("Kind", bound=Fitted)

# The axes of every list in the file, under the name of its record. Axes with one letter have one length.
_LISTS = {
    "fit": "names:d columns:D input_names:u path_names:P findings:F jump_times:j reverting:d last:d "
    "codes:xw notes:n",
    "model": "coef:dp centre:d velocity:d diffusion:dd shock_cov:dd shocks:md path_centres:cd "
    "measurement_var:d fast_rates:d outlier_shares:d input_centre:u input_persistence:u",
    "baseline": "coef:db frequencies:f trend:t shifts:s",
    "drivers": "loadings:dh effect:hh persistence:hh gain:hd",
    "uncertainty": "estimate:dd stderr:dd p_values:dd effect_stderr:du",
    "evidence": "scores:dd delays:dd partial_correlations:dd link_z:dd direction_z:dd",
    "path_sums": "gram:Pdd cross:Pdd variances:Pd steps:P",
    "validation": "lams:l loss:l loss_stderr:l entries:k2 path:lk",
    "jumps": "counts:d rows:j series:j sizes:j",
    "recent": "values:rw steps:r paths:r times:r",
}
_AXES = {
    (record, *item.split(":")[:1]): item.split(":")[1] for record in _LISTS for item in _LISTS[record].split()
}


def save(fit: Fitted, file: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write the fit as JSON, all at once or not at all. It holds the last rows of the data.

    Args:
        file: Where to write. `cvxou.load` reads it back.
        overwrite: Whether to replace a file that exists.

    Example:
        >>> fit.save("fit.json", overwrite=True)
    """
    with drafts([Path(file)], overwrite) as (draft,):
        content = {"format": FORMAT, "version": VERSION} | plain(fit)
        text = json.dumps(content, allow_nan=False, separators=(",", ":")) + "\n"
        if len(text) > MAX_BYTES:
            raise ValueError(f"this fit takes {len(text):,} bytes, past the {MAX_BYTES:,} that load reads")
        draft.write_text(text, encoding="ascii")


def plain(value: Any) -> Any:
    """`value` in JSON's own types. JSON has no NaN or infinity: they become null, "inf" and "-inf"."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in _saved(value)}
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


def restore(kind: type[Kind], file: str | PathLike[str]) -> Kind:
    path = Path(file)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is not a saved fit: it is larger than {MAX_BYTES:,} bytes")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated, or is not a saved fit: {error}") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved fit")
    if (version := content.get("version")) not in (1, VERSION):
        newer = "; it is from a newer cvxou, so upgrade" * (isinstance(version, int) and version > VERSION)
        raise ValueError(f"{path} has format version {version!r}, but only 1 to {VERSION} can be read{newer}")
    try:
        lengths = {"2": 2}
        fit = _decode(kind, "", "fit", from_format_1(content) if version == 1 else content, lengths)
        _check(fit, lengths)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it has no {error.args[0]}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    return fit


def _saved(record: Any) -> list[Field[Any]]:
    return [field for field in fields(record) if field.metadata.get("saved", True)]


def _decode(kind: Any, record: str, name: str, value: Any, lengths: dict[str, int]) -> Any:
    """Build what the annotation `kind` says from JSON's types. `lengths` collects the length of each axis."""
    if isinstance(kind, UnionType):
        return None if value is None else _decode(get_args(kind)[0], record, name, value, lengths)
    if isinstance(kind, type) and is_dataclass(kind):
        hints, given = get_type_hints(kind), value if isinstance(value, dict) else {}
        # Format 1 has only a part of a clock.
        keys = [f.name for f in _saved(kind) if f.name in given or kind is not Clock or f.default is MISSING]
        if missing := [key for key in keys if key not in given]:
            raise ValueError(f"{name} has no {missing[0]}")
        return kind(**{key: _decode(hints[key], name, key, given[key], lengths) for key in keys})
    if get_origin(kind) is tuple:
        items = _decode(list, "", name, value, lengths)
        _shape(record, name, (len(items),), lengths)
        return tuple(_decode(get_args(kind)[0], "", name, item, lengths) for item in items)
    if (record, name) in _AXES:
        array = np.array(value, dtype=bool if kind == Mask else np.intp if kind == Index else float)
        return array.reshape(_shape(record, name, array.shape, lengths))
    if kind is float:
        return math.nan if value is None else float(value)
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be of type {kind.__name__}")
    return value


def _shape(record: str, name: str, shape: tuple[int, ...], lengths: dict[str, int]) -> tuple[int, ...]:
    axes = _AXES[record, name]
    if shape == (0,) and len(axes) == 2:  # An empty list does not show its width.
        shape = (0, lengths.get(axes[1], 0))
    sizes = zip(axes, shape, strict=False)
    if len(shape) != len(axes) or any(lengths.setdefault(axis, size) != size for axis, size in sizes):
        raise ValueError(f"{name} has the wrong shape, {shape}")
    return shape


def _numbers(record: Any) -> Iterator[Any]:
    for field in fields(record):
        value = getattr(record, field.name)
        yield from _numbers(value) if is_dataclass(value) else [value]


def _check(fit: Fitted, n: dict[str, int]) -> None:
    model, d = fit.model, n["d"]
    if not (d and model.dt > 0 and all(np.isfinite(value).all() for value in _numbers(model))):
        raise ValueError("the model must have series, finite values and a positive dt")
    if not (fit.clock.dt > 0 and fit.clock.typical > 0 and fit.steps > 0):
        raise ValueError("the clock's step and the count of steps must be positive")
    if n["c"] not in (0, n["P"]):
        raise ValueError("path_centres does not match path_names")
    if model.lags < 1 or n["p"] != model.lags * d + 2 * n["u"]:
        raise ValueError("coef does not match the series and inputs")
    if n["t"] not in (0, 2) or n["b"] != 2 * n["f"] + n["t"] // 2 + n["s"]:
        raise ValueError("the baseline's coef does not match its terms")
    recent = fit.recent
    timed = np.isfinite(recent.times).all() and np.isfinite(recent.steps).all() and (recent.steps >= 0).all()
    if not (
        n["r"]
        and timed
        and n["w"] == d + n["u"]
        and (recent.paths >= 0).all()
        and recent.paths.max() < n["P"]
    ):
        raise ValueError("recent must hold timed rows of the fit's series, inputs and paths")
    for series in (fit.jumps.series, *([fit.validation.entries] if fit.validation else [])):
        if ((series < 0) | (series >= d)).any():
            raise ValueError("it refers to a series that it does not have")
