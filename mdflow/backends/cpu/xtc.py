"""The CPU's decoder of the compressed coordinates that `backends/xtc.py` describes."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.xtc import (
    BAD_HEADER,
    BAD_LENGTH,
    BAD_RUN,
    BAD_STEP,
    MIN_STEP_BITS,
    NO_FAULT,
    OUT_OF_BOUNDS,
    RADIX,
    Packed,
)
from mdflow.model.arrays import Ints, Reals

_MAX_DIGIT = 0xFFFFFF

Bytes = NDArray[np.uint8]
Triple = tuple[int, int, int]


@intrinsic
def _byte_swap(context: Any, number: Any) -> Any:
    """Reverse an integer's bytes, in one instruction."""
    return number(number), lambda context, builder, signature, arguments: builder.bswap(arguments[0])


@intrinsic
def _load(context: Any, data: Any, at: Any) -> Any:
    """Return the eight bytes from byte `at` on, as a native integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.gep(context.make_array(data)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(address, context.get_value_type(types.int64).as_pointer()), align=1)

    return types.int64(data, at), generate


@inner
def _window(data: Bytes, at: int) -> int:
    """Return at least 57 bits from bit `at` on, at the top of an integer."""
    return _byte_swap(_load(data, at >> 3)) << (at & 7)


@inner
def _bits(data: Bytes, at: int, count: int) -> int:
    """Read `count` bits from bit `at` on."""
    return _window(data, at) >> (64 - count) & ((1 << count) - 1)


@inner
def _number(data: Bytes, at: int, count: int) -> int:
    """Read a number of up to 56 bits, which is stored as whole bytes, lowest first, and then its top bits."""
    in_order, whole = _byte_swap(_window(data, at)), count & ~7
    return in_order & ((1 << whole) - 1) | (in_order >> whole & 0xFF) >> (8 - count + whole) << whole


@inner
def _digits(data: Bytes, at: int, count: int, radix_y: int, radix_z: int) -> Triple:
    """Read a number of up to 72 bits, and return its three mixed-radix digits.

    Floating-point division is exact enough below 2^53, and much faster than that of integers on many processors.
    """
    if count <= 52:
        number = _number(data, at, count)
        rest, x = int(number / radix_z), int(number / (radix_y * radix_z))
        return x, rest - x * radix_y, number - rest * radix_z
    high, carry = divmod(_number(data, at + 24, count - 24), radix_z)
    low, z = divmod(carry << 24 | _number(data, at, 24), radix_z)
    x, y = divmod((high << 24) + low, radix_y)
    return x, y, z


@inner
def _bit_length(number: int) -> int:
    length = 0
    while number >> length:
        length += 1
    return length


@inner
def _product_bits(sizes: Triple) -> int:
    """Return the bit length of a product of three 24-bit numbers, which may not fit in 64 bits."""
    two = sizes[0] * sizes[1]
    above = (two >> 24) * sizes[2] + ((two & _MAX_DIGIT) * sizes[2] >> 24)
    return 24 + _bit_length(above) if above else _bit_length(two * sizes[2])


@inner
def _unpack_frame(
    data: Bytes, at: int, end: int, low: Triple, sizes: Triple, step_bits: int, unit: float, out: Reals
) -> int:
    """Decode the bits from `at` to `end` into one frame, and return its index into `FAULTS`."""
    stored_separately = max(sizes) > _MAX_DIGIT
    widths = _bit_length(sizes[0]), _bit_length(sizes[1]), _bit_length(sizes[2])
    full_bits = widths[0] + widths[1] + widths[2] if stored_separately else _product_bits(sizes)
    atom = run = 0
    while atom < len(out):
        if at >= end:
            return BAD_LENGTH
        if stored_separately:
            x = _bits(data, at, widths[0])
            y = _bits(data, at + widths[0], widths[1])
            z = _bits(data, at + widths[0] + widths[1], widths[2])
        else:
            x, y, z = _digits(data, at, full_bits, sizes[1], sizes[2])
        at += full_bits + 1
        flag, code = _bits(data, at - 1, 1), _bits(data, at, 5)
        run, change = code // 3 if flag else run, flag * (code % 3 - 1)
        at += 5 * flag
        if atom + run >= len(out):
            return BAD_RUN
        if run and not MIN_STEP_BITS <= step_bits < len(RADIX):
            return BAD_STEP
        for member in range(run + 1):
            if member:
                radix = RADIX[step_bits]
                dx, dy, dz = _digits(data, at, step_bits, radix, radix)
                x, y, z = x + dx - radix // 2, y + dy - radix // 2, z + dz - radix // 2
                at += step_bits
            if not (0 <= x < sizes[0] and 0 <= y < sizes[1] and 0 <= z < sizes[2]):
                return OUT_OF_BOUNDS
            # The first two atoms of a run trade places, which puts a water's oxygen between its hydrogens.
            row = np.uint64(atom + (1 - member if run and member < 2 else member))
            out[row, 0] = np.float32(x + low[0]) * unit
            out[row, 1] = np.float32(y + low[1]) * unit
            out[row, 2] = np.float32(z + low[2]) * unit
        atom += run + 1
        step_bits += change
    return NO_FAULT if end - 8 < at <= end else BAD_LENGTH


@kernel
def unpack(packed: Packed, out: Reals) -> Ints:
    """Implement `Backend.unpack_xtc`."""
    faults = np.full(len(out), BAD_HEADER, np.int32)
    for frame, unit in enumerate(packed.units):
        row = packed.fields[frame]
        if unit:
            low, sizes = (row[2], row[3], row[4]), (row[5], row[6], row[7])
            faults[frame] = _unpack_frame(packed.data, 8 * row[0], 8 * row[1], low, sizes, row[8], unit, out[frame])
    return faults
