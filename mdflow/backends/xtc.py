"""The format of XTC's compressed coordinates, which both back ends decode. They trust nothing in the stream.

Coordinates are integers. Atoms come in groups: one in full, a flag, and then a run of small steps from atom to atom.
A set flag is followed by five bits: a new length of run, and a change of step size after it. The three integers of an
atom are the digits of one mixed-radix number, stored low byte first in a big-endian bit stream.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.model.arrays import Ints, Reals

SPARE_BYTES = 256
"""The readable bytes that must follow the last frame, since the stream's end is checked only once for each group."""

FAULTS = (
    "",
    "its precision or bounds make no sense",
    "its compressed coordinates do not fill their stated length",
    "its compressed coordinates hold too many atoms",
    "its compressed coordinates use a step size that does not exist",
    "a coordinate lies outside the frame's own bounds",
)
"""The message for each fault code that a decoder returns."""
NO_FAULT, BAD_HEADER, BAD_LENGTH, BAD_RUN, BAD_STEP, OUT_OF_BOUNDS = range(len(FAULTS))

MIN_STEP_BITS = 9

# The format's radix for small steps, by the number of bits that three of them take.
# fmt: off
RADIX = np.array([
    0, 0, 0, 0, 0, 0, 0, 0, 0, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80, 101, 128, 161, 203, 256, 322, 406, 512, 645,
    812, 1024, 1290, 1625, 2048, 2580, 3250, 4096, 5060, 6501, 8192, 10321, 13003, 16384, 20642, 26007, 32768, 41285,
    52015, 65536, 82570, 104031, 131072, 165140, 208063, 262144, 330280, 416127, 524287, 660561, 832255, 1048576,
    1321122, 1664510, 2097152, 2642245, 3329021, 4194304, 5284491, 6658042, 8388607, 10568983, 13316085, 16777216,
])
# fmt: on


class Packed(NamedTuple):
    """The compressed coordinates of some frames, on the host."""

    data: NDArray[np.uint8]
    fields: Ints
    """Each frame's header in int64, with shape (frame, 9).

    The columns are its first and last-plus-one byte in `data`, the lowest integer along each axis, the number of
    possible values along each axis, and the bits of the first small step.
    """
    units: Reals
    """The length in nm of one integer step, in float32, with shape (frame,). Zero marks an invalid header."""
