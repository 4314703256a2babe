"""Make an XTC file of any length by repeating the frames of another, without decoding them."""

import itertools
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

HEADER = struct.Struct(">iiif")  # magic number, atoms, step, time
BOX_BYTES = 40  # the box, and the atom count once more
PACKING_BYTES = 32  # precision, bounds and the first small index
LENGTH_FIELD = {1995: struct.Struct(">I"), 2023: struct.Struct(">Q")}  # by magic number
MOST_ATOMS_UNPACKED = 9


def frame_size(file: BinaryIO) -> int:
    """The length in bytes of the frame that begins at the file's position."""
    magic, atoms, _, _ = HEADER.unpack(file.read(HEADER.size))
    length_field = LENGTH_FIELD[magic]
    if atoms <= MOST_ATOMS_UNPACKED:
        return HEADER.size + BOX_BYTES + 12 * atoms
    file.seek(BOX_BYTES + PACKING_BYTES, os.SEEK_CUR)
    (length,) = length_field.unpack(file.read(length_field.size))
    return HEADER.size + BOX_BYTES + PACKING_BYTES + length_field.size + length + -length % 4


def read_frames(path: Path) -> Iterator[bytes]:
    """Each frame's bytes."""
    end = path.stat().st_size
    with path.open("rb") as file:
        while (start := file.tell()) < end:
            try:
                size = frame_size(file)
            except (KeyError, struct.error):
                size = 0
            if not HEADER.size < size <= end - start:
                raise ValueError(f"{path}: no whole XTC frame at byte {start}")
            file.seek(start)
            yield file.read(size)


def write_repeated(path: Path, frames: list[bytes], count: int) -> None:
    """Write `count` frames, going round `frames`, one step and one picosecond apart."""
    with path.open("wb") as file:
        for step, frame in zip(range(count), itertools.cycle(frames)):
            magic, atoms, _, _ = HEADER.unpack_from(frame)
            file.write(HEADER.pack(magic, atoms, step, step))
            file.write(memoryview(frame)[HEADER.size :])
        # Otherwise the kernel would still be writing the file out during the timed runs.
        file.flush()
        os.fsync(file.fileno())
