"""Turn arguments into float arrays and numbers, or raise a ValueError that names them."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Index = NDArray[np.intp]

MAX_SERIES = 2000
EPS = float(np.finfo(float).eps)


def array(name: str, value: ArrayLike, shape: tuple[int | None, ...], *, finite: bool = True) -> Array:
    """`value` as C-ordered float64, copied only if needed. None in `shape` allows any length.

    The masked entries of a masked array are NaN, never the values that lie under the mask.
    """
    parts = value if isinstance(value, list | tuple) else [value]
    masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
    try:
        if np.iscomplexobj(value):
            raise TypeError
        value = np.ma.asarray(value, dtype=float).filled(np.nan) if masked else value
        result = np.asarray(value, dtype=float, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of real numbers") from None
    if result.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, result.shape, strict=True)):
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        raise ValueError(f"{name} must have shape ({wanted}), not {result.shape}")
    if finite and not np.isfinite(result).all():
        place = ", ".join(str(i) for i in np.argwhere(~np.isfinite(result))[0])
        raise ValueError(f"{name} must be finite, but {name}[{place}] is {'masked or ' * masked}not")
    return result


def ndim(value: Any) -> int:
    """The number of axes. Ragged rows count as two, so that `array` gets to name the fault."""
    try:
        return np.ndim(value)
    except ValueError:
        return 2


def square(name: str, value: ArrayLike, size: int | None = None) -> Array:
    """A finite square matrix, of the given size if there is one."""
    result = array(name, value, (size, size))
    if result.shape[0] != result.shape[1] or result.size == 0:
        raise ValueError(f"{name} must be square and not empty, but has shape {result.shape}")
    return result


def sigma_matrix(sigma: ArrayLike | None, size: int, *, invertible: bool = False) -> Array:
    """Sigma from a matrix, its diagonal or one number. None is the identity."""
    if sigma is None or np.ndim(sigma) == 0:
        matrix = number("sigma", 1 if sigma is None else sigma, zero=True) * np.eye(size)
    else:
        matrix = (
            np.diag(array("sigma", sigma, (size,))) if np.ndim(sigma) == 1 else square("sigma", sigma, size)
        )
    largest = np.abs(matrix).max(axis=1, keepdims=True)
    if invertible and (largest.min() == 0 or np.linalg.cond(matrix / largest) * size * EPS > 1):
        raise ValueError("sigma must be invertible, but is singular")
    return matrix


def number(name: str, value: Any, *, zero: bool = False) -> float:
    """A finite number above zero, or at zero if that is allowed."""
    if isinstance(value, np.ndarray) and value.ndim == 0 and not np.ma.is_masked(value):
        value = value.item()
    if not isinstance(value, Real) or not math.isfinite(value) or value < 0 or (value == 0 and not zero):
        shown = value if isinstance(value, Real) else repr(value)
        raise ValueError(f"{name} must be a finite number {'>=' if zero else '>'} 0, not {shown}")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
    """A whole number no smaller than `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number >= {least}, not {value!r}")
    return int(value)


def choice(name: str, value: Any, options: tuple[str, ...]) -> str:
    """One of the strings in `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def series_limit(name: str, shape: tuple[int, ...]) -> None:
    """Refuse more than MAX_SERIES columns, from the shape alone."""
    if shape[-1] > MAX_SERIES:
        turned = len(shape) > 1 and shape[-2] <= MAX_SERIES
        hint = "; time runs down the rows, so its transpose may be what you meant" if turned else ""
        raise ValueError(f"{name} has {shape[-1]:,} series, past the limit of {MAX_SERIES:,}{hint}")
