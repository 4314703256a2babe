"""Make an XTC file of any length by repeating the frames of another, without decoding them."""

import itertools
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from mdflow.io.trajectory import xtc
from mdflow.io.trajectory.binary import BadFrame

HEADER = struct.Struct(">iiif")  # magic number, atoms, step, time


def read_frames(path: Path) -> Iterator[bytes]:
    """Yield the bytes of each frame of an XTC file."""
    with path.open("rb") as file:
        atoms = int.from_bytes(file.read(8)[4:])
        try:
            for header in xtc.scan(file, atoms):
                yield os.pread(file.fileno(), header.size, header.offset)
        except BadFrame as fault:
            raise ValueError(f"{path}: {fault}") from None


def write_repeated(path: Path, frames: list[bytes], count: int) -> None:
    """Write `count` frames by cycling through `frames`, and set them one step and one picosecond apart."""
    with path.open("wb") as file:
        for step, frame in zip(range(count), itertools.cycle(frames)):
            magic, atoms, _, _ = HEADER.unpack_from(frame)
            file.write(HEADER.pack(magic, atoms, step, step))
            file.write(memoryview(frame)[HEADER.size :])
        # Otherwise the kernel would still be writing the file out during the timed runs.
        file.flush()
        os.fsync(file.fileno())
