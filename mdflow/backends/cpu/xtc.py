"""Unpack XTC's compressed coordinates, trusting nothing in the stream.

Coordinates are integers. Atoms come in groups: one in full, then a run of small steps from atom to atom. The three
integers of an atom are the digits of one mixed-radix number, stored low byte first in a big-endian bit stream.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.model.arrays import Ints, Reals

SPARE_BYTES = 256
"""The stream's end is checked once for each group, so this many readable bytes must follow the last frame."""

FAULTS = (
    "",
    "its precision or bounds make no sense",
    "its compressed coordinates do not fill their stated length",
    "its compressed coordinates hold too many atoms",
    "its compressed coordinates use a step size that does not exist",
    "a coordinate lies outside the frame's own bounds",
)
_SOUND, _BAD_HEADER, _BAD_LENGTH, _BAD_RUN, _BAD_STEP, _OUT_OF_BOUNDS = range(len(FAULTS))

# The format's radix for small steps, by the number of bits that three of them take.
_FEWEST_BITS = 9
# fmt: off
_RADIX = np.array([
    0, 0, 0, 0, 0, 0, 0, 0, 0, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80, 101, 128, 161, 203, 256, 322, 406, 512, 645,
    812, 1024, 1290, 1625, 2048, 2580, 3250, 4096, 5060, 6501, 8192, 10321, 13003, 16384, 20642, 26007, 32768, 41285,
    52015, 65536, 82570, 104031, 131072, 165140, 208063, 262144, 330280, 416127, 524287, 660561, 832255, 1048576,
    1321122, 1664510, 2097152, 2642245, 3329021, 4194304, 5284491, 6658042, 8388607, 10568983, 13316085, 16777216,
])
# fmt: on
_WIDEST_DIGIT = 0xFFFFFF

Bytes = NDArray[np.uint8]
Triple = tuple[int, int, int]


@intrinsic
def _swapped(context: Any, number: Any) -> Any:
    """Reverse an integer's bytes, in one instruction."""
    return number(number), lambda context, builder, signature, arguments: builder.bswap(arguments[0])


@intrinsic
def _load(context: Any, data: Any, at: Any) -> Any:
    """The eight bytes from byte `at` on, as a native integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.gep(context.make_array(data)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(address, context.get_value_type(types.int64).as_pointer()), align=1)

    return types.int64(data, at), generate


@inner
def _window(data: Bytes, at: int) -> int:
    """At least 57 bits from bit `at` on, at the top of an integer."""
    return _swapped(_load(data, at >> 3)) << (at & 7)


@inner
def _bits(data: Bytes, at: int, count: int) -> int:
    return _window(data, at) >> (64 - count) & ((1 << count) - 1)


@inner
def _number(data: Bytes, at: int, count: int) -> int:
    """Up to 56 bits that hold whole bytes, lowest first, and then the top of the number."""
    in_order, whole = _swapped(_window(data, at)), count & ~7
    return in_order & ((1 << whole) - 1) | (in_order >> whole & 0xFF) >> (8 - count + whole) << whole


@inner
def _digits(data: Bytes, at: int, count: int, radix_y: int, radix_z: int) -> Triple:
    """The three digits of a number of up to 72 bits.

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
    """The bit length of a product of three 24-bit numbers, which may not fit in 64."""
    two = sizes[0] * sizes[1]
    above = (two >> 24) * sizes[2] + ((two & _WIDEST_DIGIT) * sizes[2] >> 24)
    return 24 + _bit_length(above) if above else _bit_length(two * sizes[2])


@inner
def _unpack(data: Bytes, at: int, end: int, low: Triple, sizes: Triple, step_bits: int, unit: float, out: Reals) -> int:
    """Decode the bits from `at` to `end` into one frame."""
    apart = max(sizes) > _WIDEST_DIGIT
    widths = _bit_length(sizes[0]), _bit_length(sizes[1]), _bit_length(sizes[2])
    full_bits = widths[0] + widths[1] + widths[2] if apart else _product_bits(sizes)
    atom = run = 0
    while atom < len(out):
        if at >= end:
            return _BAD_LENGTH
        if apart:
            x = _bits(data, at, widths[0])
            y = _bits(data, at + widths[0], widths[1])
            z = _bits(data, at + widths[0] + widths[1], widths[2])
        else:
            x, y, z = _digits(data, at, full_bits, sizes[1], sizes[2])
        at += full_bits + 1
        # A set flag is followed by five bits: a new length of run, and a change of step size after it.
        flag, code = _bits(data, at - 1, 1), _bits(data, at, 5)
        run, change = code // 3 if flag else run, flag * (code % 3 - 1)
        at += 5 * flag
        if atom + run >= len(out):
            return _BAD_RUN
        if run and not _FEWEST_BITS <= step_bits < len(_RADIX):
            return _BAD_STEP
        for member in range(run + 1):
            if member:
                radix = _RADIX[step_bits]
                dx, dy, dz = _digits(data, at, step_bits, radix, radix)
                x, y, z = x + dx - radix // 2, y + dy - radix // 2, z + dz - radix // 2
                at += step_bits
            if not (0 <= x < sizes[0] and 0 <= y < sizes[1] and 0 <= z < sizes[2]):
                return _OUT_OF_BOUNDS
            # The first two atoms of a run trade places, which puts a water's oxygen between its hydrogens.
            row = np.uint64(atom + (1 - member if run and member < 2 else member))
            out[row, 0] = np.float32(x + low[0]) * unit
            out[row, 1] = np.float32(y + low[1]) * unit
            out[row, 2] = np.float32(z + low[2]) * unit
        atom += run + 1
        step_bits += change
    return _SOUND if end - 8 < at <= end else _BAD_LENGTH


@kernel
def unpack(data: Bytes, spans: Ints, fields: Ints, units: Reals, out: Reals) -> NDArray[np.int8]:
    """Decode frames into `out`, and return each one's index into `FAULTS`.

    A row of `spans` is a frame's first and last-plus-one byte within `data`. A row of `fields` is the three lowest
    integers, the three highest, and the bits of the first small step. A unit of zero marks a senseless header.
    """
    faults = np.zeros(len(out), np.int8)
    for frame in range(len(out)):
        row = fields[frame]
        sizes = row[3] - row[0] + 1, row[4] - row[1] + 1, row[5] - row[2] + 1
        if units[frame] == 0 or min(sizes) < 1 or max(sizes) >= 1 << 32:
            faults[frame] = _BAD_HEADER
        else:
            at, end = 8 * spans[frame, 0], 8 * spans[frame, 1]
            faults[frame] = _unpack(data, at, end, (row[0], row[1], row[2]), sizes, row[6], units[frame], out[frame])
    return faults
