"""The reader for GROMACS's TNG trajectories, which chemfiles decodes.

A file is a sequence of blocks, each with an MD5 hash. The frames come in sets, whose values are compressed together,
so a location covers the blocks of values of its whole set.

The TNG library crashes on damage, cannot open a file that is cut short, and walks through a whole file to open it. So
it is given a temporary file with one set, whose hashes have been checked.
"""

import hashlib
import math
import os
import struct
import tempfile
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mdflow.io import signatures
from mdflow.io.trajectory import binary
from mdflow.io.trajectory.adapter import Snapshot, Snapshots, adapted, library
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.io.trajectory.times import shortest_decimals
from mdflow.io.units import ANGSTROM
from mdflow.model.frames import Header, Locations

_INFO, _MOLECULES, _SET, _MAPPING = range(4)
_BOX, _POSITIONS, _VELOCITIES = range(0x10000000, 0x10000003)
_NAMES = {
    _INFO: b"GENERAL INFO",
    _MOLECULES: b"MOLECULES",
    _SET: b"TRAJECTORY FRAME SET",
    _BOX: b"BOX SHAPE",
    _POSITIONS: b"POSITIONS",
    _VELOCITIES: b"VELOCITIES",
}
"""The blocks that the library needs."""
_BLOCK_HEAD = struct.Struct("<3q16s")  # The sizes of header and content, the kind and the hash. A name follows.
_MAX_HEAD_BYTES = 1100
_SET_CONTENT = struct.Struct("<8q2d")  # First step, steps, six links to other sets, first time and time step in s.
_VALUES_HEAD = struct.Struct("<3B2q")  # The type, two flags, the values of one atom and the kind of compression.
_INFO_END = struct.Struct("<5q")  # The places of the first and last set, two strides, and the unit's power of ten.
_NO_HASH = bytes(16)
_FLOAT32, _TNG_COMPRESSION = 2, 2
_PS_PER_SECOND = 1e12
_NO_BOX_AT_STEP = "has no box at its step; `gmx trjconv` and `gmx trjcat` may drop boxes when they copy a TNG file"


class _Block(NamedTuple):
    """The kind of a block, the hash of its content, and the byte range of that content."""

    kind: int
    md5: bytes
    start: int
    end: int


class _Values(NamedTuple):
    """What a block of values says about them."""

    steps: range
    atoms: int
    rounding: float


def _blocks(file: TrajectoryFile, offset: int, end: int) -> Iterator[_Block]:
    """Yield the blocks between two bytes. Raise `EOFError` for one that does not end there."""
    while offset < end:
        head = os.pread(file.fileno(), _MAX_HEAD_BYTES, offset)
        if len(head) < _BLOCK_HEAD.size:
            raise EOFError
        head_size, size, kind, md5 = _BLOCK_HEAD.unpack_from(head)
        if not _BLOCK_HEAD.size < head_size <= _MAX_HEAD_BYTES or size < 0:
            raise ValueError("a block has no TNG header")
        if (stop := offset + head_size + size) > end:
            raise EOFError
        name = head[_BLOCK_HEAD.size : head_size - 9]
        if (kind in _NAMES or name in _NAMES.values()) and name != _NAMES.get(kind):
            raise ValueError("a block's name does not fit its kind")
        yield _Block(kind, md5, offset + head_size, stop)
        offset = stop


def _content(file: TrajectoryFile, block: _Block) -> bytes:
    content = os.pread(file.fileno(), block.end - block.start, block.start)
    if hashlib.md5(content, usedforsecurity=False).digest() != block.md5:
        raise ValueError(f"its block {_NAMES[block.kind].decode()} does not match its hash, or has none")
    return content


def _values(file: TrajectoryFile, block: _Block, steps: range) -> _Values:
    """Read the start of a block of values, in a set that spans `steps`."""
    head = os.pread(file.fileno(), 64, block.start).ljust(64, b"\0")
    dtype, _, sparse, _, codec = _VALUES_HEAD.unpack_from(head)
    if dtype != _FLOAT32:
        raise binary.BadFile("is damaged, or is a TNG file in double precision, which `gmx trjconv` turns into a TRR")
    fields = list(struct.unpack_from("<d4q" if codec else "<4q", head, _VALUES_HEAD.size))
    precision = fields.pop(0) if codec else 0
    first, stride, _, atoms = fields if sparse else (steps.start, 1, *fields[:2])
    if stride < 1 or first < steps.start:
        raise ValueError("its steps do not lie in its set of frames")
    rounding = 1 / precision if codec == _TNG_COMPRESSION and precision > 1 else 0
    return _Values(range(first, steps.stop, stride), atoms, rounding)


def _sets(file: TrajectoryFile) -> Iterator[tuple[_Block, list[_Block]]]:
    """Yield each set's own block and its blocks of values. Raise `EOFError` in place of a set that is cut short."""
    blocks: list[_Block] = []
    try:
        for block in _blocks(file, 0, os.fstat(file.fileno()).st_size):
            if block.kind == _SET and blocks:
                yield blocks[0], blocks[1:]
            if block.kind == _SET or blocks:
                blocks = [block] if block.kind == _SET else [*blocks, block]
    except EOFError:
        if {_BOX, _POSITIONS} <= {block.kind for block in blocks}:
            yield blocks[0], blocks[1:]
        raise
    if blocks:
        yield blocks[0], blocks[1:]


def _scan(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    library("chemfiles", "tng")
    if os.pread(file.fileno(), len(_NAMES[_INFO]), _BLOCK_HEAD.size) != _NAMES[_INFO]:
        raise binary.no_header(0, "TNG")
    frame = 0
    try:
        for own, blocks in _sets(file):
            if own.end - own.start != _SET_CONTENT.size or any(block.kind == _MAPPING for block in blocks):
                raise binary.BadFrame(frame, "is damaged, or is in a TNG file whose atoms change or are renumbered")
            first, count, *_, start_time, time_step = _SET_CONTENT.unpack(_content(file, own))
            steps = range(first, first + count)
            values = {block.kind: _values(file, block, steps) for block in blocks if block.kind in _NAMES}
            if not (positions := values.get(_POSITIONS)):
                continue
            if positions.atoms != atoms:
                raise binary.wrong_atom_count(frame, positions.atoms, atoms)
            (start,) = shortest_decimals(np.array([start_time * _PS_PER_SECOND]))  # GROMACS had it in float32.
            for step in positions.steps:
                if _BOX in values and step not in values[_BOX].steps:
                    raise binary.BadFrame(frame, _NO_BOX_AT_STEP)
                known = start_time >= 0 and (time_step > 0 or step == first)
                time = start + (step - first) * time_step * _PS_PER_SECOND if known else math.nan
                moving = _VELOCITIES in values and step in values[_VELOCITIES].steps
                yield Header(frame, own.end, blocks[-1].end - own.end, step, time, False, moving, positions.rounding)
                frame += 1
    except EOFError:
        raise binary.CutShort(frame) from None


def _packed(kind: int, content: bytes) -> bytes:
    """Return a block with this content and without a hash."""
    rest = _NAMES[kind] + b"\0" + struct.pack("<q", 8)  # The version of the format that this layout has.
    return _BLOCK_HEAD.pack(_BLOCK_HEAD.size + len(rest), len(content), kind, _NO_HASH) + rest + content


def _shifted(content: bytes, steps: int) -> bytes:
    """Return the content of a block of values, with its first step moved on by `steps` if it states one."""
    _, _, sparse, _, codec = _VALUES_HEAD.unpack_from(content)
    place, shifted = _VALUES_HEAD.size + (8 if codec else 0), bytearray(content)
    if sparse:
        struct.pack_into("<q", shifted, place, struct.unpack_from("<q", content, place)[0] + steps)
    return bytes(shifted)


def _file_of_set(file: TrajectoryFile, offset: int, size: int) -> tuple[bytes, range]:
    """Return a TNG file that holds only the set at this byte range, and the steps that its positions really have.

    The library finds only steps that are multiples of their stride, which those of `gmx trjconv` seldom are. So the
    steps in the new file are moved on until they are.
    """
    blocks = _blocks(file, 0, offset)
    info, molecules = _content(file, next(blocks)), _packed(_MOLECULES, _content(file, next(blocks)))
    place = len(_packed(_INFO, info)) + len(molecules)
    info = info[: -_INFO_END.size] + _INFO_END.pack(place, place, *_INFO_END.unpack(info[-_INFO_END.size :])[2:])
    first, count, *_, time, time_step = _SET_CONTENT.unpack(
        os.pread(file.fileno(), _SET_CONTENT.size, offset - _SET_CONTENT.size)
    )
    wanted = {block.kind: block for block in _blocks(file, offset, offset + size) if block.kind in _NAMES}
    steps = _values(file, wanted[_POSITIONS], range(first, first + count)).steps
    shift = -steps.start % steps.step
    own = _SET_CONTENT.pack(first + shift, count, *[-1] * 6, time, time_step)
    values = b"".join(_packed(kind, _shifted(_content(file, block), shift)) for kind, block in wanted.items())
    return _packed(_INFO, info) + molecules + _packed(_SET, own) + values, steps


def _decode(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    chemfiles = library("chemfiles", "tng")
    for (offset, size), frames in groupby(locations, lambda each: (int(each["offset"]), int(each["size"]))):
        content, steps = _file_of_set(file, offset, size)
        with tempfile.NamedTemporaryFile(suffix=".tng") as alone:
            alone.write(content)
            alone.flush()
            try:
                with chemfiles.Trajectory(alone.name) as trajectory:
                    for location in frames:
                        frame = trajectory.read_step(steps.index(int(location["step"])))
                        cell = np.append(np.multiply(frame.cell.lengths, ANGSTROM), frame.cell.angles)
                        velocities = frame.velocities * ANGSTROM if location["velocities"] else None
                        yield Snapshot(frame.positions * ANGSTROM, cell, velocities)
            except chemfiles.ChemfilesError as error:  # It is not an Exception.
                raise ValueError(error) from None


def _first_rounding(file: TrajectoryFile) -> float:
    positions = next(block for _, blocks in _sets(file) for block in blocks if block.kind == _POSITIONS)
    return _values(file, positions, range(0)).rounding


FORMAT = adapted(signatures.TNG, (".tng",), _scan, _decode, rounding=_first_rounding)
