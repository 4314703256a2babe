"""Checks and conversions of the public kernels' arguments.

Throughout, `xp` is the array namespace (NumPy or CuPy), and `name` is the argument's name for error messages. A bad
argument raises `InputError`.
"""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.model.validators import Validator

_MIN_RELATIVE_VOLUME = 1e-12
"""The volume, relative to the cube of a box's largest entry, at or below which the box counts as flat."""


@contextmanager
def namespace(*arguments: Any) -> Iterator[Any]:
    """Yield CuPy, with the GPU of the first CuPy argument made current, or NumPy if there is no such argument."""
    cupy = sys.modules.get("cupy")
    on_gpu = next((array for array in arguments if cupy and isinstance(array, cupy.ndarray)), None)
    with np.errstate(all="ignore"), nullcontext() if on_gpu is None else on_gpu.device:
        yield np if on_gpu is None else cupy


def namespace_of(xp: Any, value: Any) -> Any:
    """Return the namespace of the device that already holds `value`.

    Small host arguments are checked on the host, because each check on a GPU would wait for the device.
    """
    return xp if isinstance(value, xp.ndarray) else np


def numbers(xp: Any, name: str, value: Any, kind: str = "real numbers") -> Array:
    """Return `value` as an array of integers or floats. `kind` names what is expected, for the message."""
    try:
        array = xp.asarray(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of {kind}") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold {kind}, not {array.dtype}")
    return array


def positive(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """Return `value` as a finite, positive float. With `allow_zero`, 0 is accepted too."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one number, not {value!r}") from None
    if not (0 < number < math.inf or (allow_zero and number == 0)):
        raise InputError(f"{name} must be finite and {'not negative' if allow_zero else 'positive'}, not {number:g}")
    return number


def validated(name: str, value: Any, validator: Validator) -> Any:
    """Check and convert a value as for a workflow's key, but accept NumPy's and CuPy's numbers and arrays too."""
    return validator.checked(name, value.tolist() if hasattr(value, "tolist") else value)


def vectors(xp: Any, name: str, value: Any, like: Array = None) -> Array:
    """Return an array with shape (atom, 3) or (frame, atom, 3), which must be the shape of `like` if that is given.

    Float32 stays float32, and any other type becomes float64.
    """
    array = numbers(xp, name, value)
    check_vectors_shape(name, array.shape)
    if like is not None and array.shape != like.shape:
        raise InputError(f"{name} must have the shape of the other positions, {like.shape}, not {array.shape}")
    return xp.asarray(array, np.float32 if (array.dtype.kind, array.itemsize) == ("f", 4) else np.float64)


def check_vectors_shape(name: str, shape: tuple[int, ...]) -> None:
    """Refuse a shape other than (atom, 3) or (frame, atom, 3)."""
    if len(shape) not in (2, 3) or shape[-1] != 3:
        raise InputError(f"{name} must have the shape (atom, 3) or (frame, atom, 3), not {shape}")


def integers(xp: Any, name: str, value: Any, width: int | None = None) -> Array:
    """Return an int64 array with shape (n,), or (n, width) if a width is given."""
    array = numbers(xp, name, value, "integers")
    row_shape = () if width is None else (width,)
    array = array.reshape(0, *row_shape) if array.shape == (0,) else array
    if not array.ndim or array.shape[1:] != row_shape:
        raise InputError(
            f"{name} must have the shape {'(n,)' if width is None else f'(n, {width})'}, not {array.shape}"
        )
    if array.dtype.kind == "f" and array.size:
        raise InputError(f"{name} must hold integers, not {array.dtype}")
    return xp.asarray(array, np.int64, "C")


def indices(xp: Any, name: str, value: Any, atoms: int, width: int | None = None, *, distinct: bool = False) -> Array:
    """Return `integers` that are valid indices of `atoms` atoms. With `distinct`, none may repeat."""
    array = integers(xp, name, value, width)
    refuse_any(name, array, (array < 0) | (array >= atoms), f"is out of range for {atoms} atoms")
    if distinct and array.size:
        refuse_any(name, array, xp.bincount(array.ravel())[array] > 1, "is listed more than once")
    return array


def refuse_any(name: str, array: Array, wrong: Array, cause: str) -> None:
    """Raise `InputError` that names the first element of `array` for which the mask `wrong` is true, if any."""
    if wrong.any():
        place = tuple(map(int, np.unravel_index(int(wrong.argmax()), wrong.shape)))
        raise InputError(f"{name}{list(place) or ''} = {array[place].tolist()} {cause}")


def boxes(xp: Any, value: Any, positions: Array, *, instead_of_zeros: float = 0.0) -> Array:
    """Return float64 boxes with shape (3, 3) or (frame, 3, 3), each of which is finite and has a volume.

    If `instead_of_zeros` is given, a cube with that edge replaces each box of zeros.
    """
    box = numbers(xp, "box", value).astype(np.float64)
    shapes = dict.fromkeys([(3, 3), (*positions.shape[:-2], 3, 3)])
    if box.shape not in shapes:
        raise InputError(f"box must have the shape {' or '.join(map(str, shapes))}, not {box.shape}")
    size = xp.abs(box).max(axis=(-2, -1))
    flat = ~(xp.abs(signed_volume(box)) > _MIN_RELATIVE_VOLUME * size**3) & ((size != 0) | (not instead_of_zeros))
    if flat.any():
        frame = int(flat.argmax())
        which = f"box[{frame}]" if box.ndim == 3 else "box"
        raise InputError(f"{which} has no volume, or is not finite: {box.reshape(-1, 3, 3)[frame].tolist()}")
    return xp.where((size == 0)[..., None, None], instead_of_zeros * xp.eye(3), box)


def signed_volume(box: Array) -> Array:
    """Return the determinant of each box, with shape () or (frame,). Written out, it takes a single box little time."""
    (ax, bx, cx), (ay, by, cy), (az, bz, cz) = box.T
    return ax * (by * cz - bz * cy) + ay * (bz * cx - bx * cz) + az * (bx * cy - by * cx)
