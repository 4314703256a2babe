"""Check the kernels' arguments where they lie, and bring them to one device."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.model.validators import Validator
from mdflow.physics.geometry.cell import faces

_FLAT = 1e-12
"""A box's volume, relative to that of its largest entry, below which it has none."""


@contextmanager
def namespace(*arguments: Any) -> Iterator[Any]:
    """CuPy, on the GPU of the first argument that is on one, or else NumPy."""
    cupy = sys.modules.get("cupy")
    resident = next((array for array in arguments if cupy and isinstance(array, cupy.ndarray)), None)
    with np.errstate(all="ignore"), nullcontext() if resident is None else resident.device:
        yield np if resident is None else cupy


def home(xp: Any, value: Any) -> Any:
    """Small arguments are checked where they lie: on a GPU, each check would wait for the device."""
    return xp if isinstance(value, xp.ndarray) else np


def numbers(xp: Any, name: str, value: Any, kind: str = "real numbers") -> Array:
    try:
        array = xp.asarray(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of {kind}") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold {kind}, not {array.dtype}")
    return array


def positive(name: str, value: Any, *, zero: bool = False) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one number, not {value!r}") from None
    if not (0 < number < math.inf or (zero and number == 0)):
        raise InputError(f"{name} must be finite and {'not negative' if zero else 'positive'}, not {number:g}")
    return number


def of_kind(name: str, value: Any, kind: Validator) -> Any:
    """As for a workflow's key, but NumPy's and CuPy's numbers and arrays serve too."""
    return kind.checked(name, value.tolist() if hasattr(value, "tolist") else value)


def vectors(xp: Any, name: str, value: Any, like: Array = None) -> Array:
    """Float32 stays, and all else becomes float64."""
    array = numbers(xp, name, value)
    if array.ndim not in (2, 3) or array.shape[-1] != 3:
        raise InputError(f"{name} must have the shape (atom, 3) or (frame, atom, 3), not {array.shape}")
    if like is not None and array.shape != like.shape:
        raise InputError(f"{name} must have the shape of the other positions, {like.shape}, not {array.shape}")
    return xp.asarray(array, np.float32 if (array.dtype.kind, array.itemsize) == ("f", 4) else np.float64)


def integers(xp: Any, name: str, value: Any, width: int | None = None) -> Array:
    """Int64, with the shape (n,) or (n, width)."""
    array, rest = numbers(xp, name, value, "integers"), () if width is None else (width,)
    array = array.reshape(0, *rest) if array.shape == (0,) else array
    if not array.ndim or array.shape[1:] != rest:
        raise InputError(
            f"{name} must have the shape {'(n,)' if width is None else f'(n, {width})'}, not {array.shape}"
        )
    if array.dtype.kind == "f" and array.size:
        raise InputError(f"{name} must hold integers, not {array.dtype}")
    return xp.asarray(array, np.int64, "C")


def indices(xp: Any, name: str, value: Any, atoms: int, width: int | None = None, *, distinct: bool = False) -> Array:
    array = integers(xp, name, value, width)
    refuse_any(name, array, (array < 0) | (array >= atoms), f"is out of range for {atoms} atoms")
    if distinct and array.size:
        refuse_any(name, array, xp.bincount(array.ravel())[array] > 1, "is listed more than once")
    return array


def refuse_any(name: str, array: Array, wrong: Array, cause: str) -> None:
    if wrong.any():
        place = tuple(map(int, np.unravel_index(int(wrong.argmax()), wrong.shape)))
        raise InputError(f"{name}{list(place) or ''} = {array[place].tolist()} {cause}")


def boxes(xp: Any, value: Any, positions: Array, *, instead_of_zeros: float = 0.0) -> Array:
    """Float64 (3, 3), or (frame, 3, 3). A cube with the given edge stands in for a box of zeros."""
    box = numbers(xp, "box", value).astype(np.float64)
    if box.shape not in (shapes := dict.fromkeys([(3, 3), (*positions.shape[:-2], 3, 3)])):
        raise InputError(f"box must have the shape {' or '.join(map(str, shapes))}, not {box.shape}")
    size = xp.abs(box).max(axis=(-2, -1), keepdims=True)
    flat = ~(xp.abs(faces(xp, box)[1]) > _FLAT * size**3) & ((size != 0) | (not instead_of_zeros))
    if flat.any():
        frame = int(flat.argmax())
        which = f"box[{frame}]" if box.ndim == 3 else "box"
        raise InputError(f"{which} has no volume, or is not finite: {box.reshape(-1, 3, 3)[frame].tolist()}")
    return xp.where(size == 0, instead_of_zeros * xp.eye(3), box)
