"""One file of a trajectory, called a part, which is scanned only as far as its frames are needed."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from mdflow.io.signatures import expect_format
from mdflow.io.trajectory.binary import CutShort
from mdflow.io.trajectory.clock import Clock, overwritten_frames
from mdflow.io.trajectory.formats import format_of, opened
from mdflow.io.trajectory.steps import unsigned
from mdflow.model.errors import InputError, NoFramesYetError
from mdflow.model.frames import LOCATION, InputFile

FRAMES_TO_ORDER = 2
"""The number of frames that give a part's start and spacing, and so its position among the other parts."""
_LOCATION_BYTES = np.dtype((np.void, LOCATION.itemsize))


def concatenate(blocks: Sequence[NDArray[np.void]]) -> NDArray[np.void]:
    """Concatenate arrays of locations. They are copied as plain bytes, which is several times faster than by field."""
    return np.concatenate([np.empty(0, _LOCATION_BYTES), *(block.view(_LOCATION_BYTES) for block in blocks)]).view(
        LOCATION
    )


class Part:
    """One file of a trajectory, with the frames that have been found in it so far.

    `number` is its position among the files of its replica. `scan` sets `locations` and `clock`.
    """

    def __init__(self, source: InputFile, number: int, atoms: int) -> None:
        self.source = source
        self.number = number
        self.format = format_of(source.path)
        self._atoms = atoms
        self.scanned = 0
        """The number of frames found, including those that a restart inside the file replaces."""
        self.finished = False
        """Whether the scan has reached the end of the file, or an error."""
        self.fault: InputError | None = None
        """The error that ended the scan early. It is raised only if the frames after it are needed."""
        self.warning: str | None = None
        """The warning to give if the file is cut short or holds no frame."""
        self._blocks: list[NDArray[np.void]] = []
        self._scanner: Generator[NDArray[np.void], None, None] | None = None

    def scan(self, frames: float = math.inf) -> None:
        """Scan until at least `frames` frames are known in all, or the file ends.

        The file stays open until the scan reaches its end, or `close` is called.
        """
        if self._scanner is None:
            self._scanner, self._blocks, self.scanned = self._locate_frames(), [], 0
        try:
            while self.scanned < frames:
                self._blocks.append(next(self._scanner))
                self.scanned += len(self._blocks[-1])
        except StopIteration:
            self.finished = True
        except InputError as fault:
            self.finished, self.fault = True, fault
        self._blocks = [concatenate(self._blocks)]
        self._read_clock(self._blocks[0])

    def close(self) -> None:
        """Close the file. Another scan starts from its first frame."""
        if self._scanner is not None:
            self._scanner.close()
            self._scanner = None

    def _read_clock(self, locations: NDArray[np.void]) -> None:
        """Set `locations` and `clock` from the scanned frames, without those that a restart in the file replaces."""
        locations["file"] = self.number
        if self.format.gromacs:
            locations["step"] = unsigned(locations["step"])
        clock = Clock.of(locations, self.format.time_dtype)
        jumps = clock.jumps()
        restarts = overwritten_frames(clock, jumps) if self.format.gromacs and len(jumps) else []
        if restarts:
            kept = np.ones(len(locations), bool)
            for frames in (frames for restart in restarts for frames in restart):
                kept[frames.start : frames.stop] = False
            locations = locations.view(_LOCATION_BYTES)[kept].view(LOCATION)
            clock = Clock.of(locations, self.format.time_dtype)
            jumps = clock.jumps()
        self.locations, self.clock = locations, clock
        self.advances = not len(jumps) and bool(np.isfinite(clock.times).all())
        """Whether each frame is later than the one before."""
        self.replaced = [sum(map(len, restart)) for restart in restarts]
        """The number of frames that each restart inside the file replaces."""

    def _locate_frames(self) -> Generator[NDArray[np.void], None, None]:
        """Yield the locations of the file's whole frames, in blocks.

        Any part but the first may have no frame, as when its run was stopped soon after a restart.
        """
        path = self.source.path
        with expect_format(path, self.format.name), opened(self.source) as (file, file_format):
            block, problem = None, "holds no frame with positions"
            try:
                for block in file_format.locate(file, self._atoms):
                    yield block
            except CutShort as fault:
                problem = f"holds no whole frame: {fault}"
                self.warning = f"{path}: {fault}; only the frames before it are used"
            if block is None:
                if not self.number or not path.stat().st_size:
                    raise NoFramesYetError(f"{path}: {problem}")
                self.warning = f"{path}: {problem}; this part is left out"


def scanned(part: Part, frames: float = math.inf) -> Part:
    """Scan a part as `Part.scan` does, and return it closed, so that it can be sent to another process."""
    with closing(part):
        part.scan(frames)
    return part
