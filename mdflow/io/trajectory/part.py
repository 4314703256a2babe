"""One file of a trajectory is scanned only as far as its frames are needed."""

import math
from collections.abc import Generator, Sequence

import numpy as np
from numpy.typing import NDArray

from mdflow.io.signatures import expecting
from mdflow.io.trajectory.binary import CutShort
from mdflow.io.trajectory.clock import Clock, superseded
from mdflow.io.trajectory.formats import format_of, opened
from mdflow.io.trajectory.steps import unsigned
from mdflow.model.errors import InputError
from mdflow.model.frames import LOCATION, InputFile

_BYTES = np.dtype((np.void, LOCATION.itemsize))


def concatenate(blocks: Sequence[NDArray[np.void]]) -> NDArray[np.void]:
    """Join locations as plain bytes, which NumPy copies several times faster than fields."""
    return np.concatenate([np.empty(0, _BYTES), *(block.view(_BYTES) for block in blocks)]).view(LOCATION)


class Part:
    """The frames that have been found in one file so far."""

    def __init__(self, source: InputFile, number: int, atoms: int) -> None:
        self.source, self.number, self.format, self._atoms = source, number, format_of(source.path), atoms
        self.scanned = 0
        """How many frames have been found, with those that a restart inside the file replaces."""
        self.finished = False
        """Whether the scan has reached the end of the file, or a fault."""
        self.fault: InputError | None = None
        """What ended the scan early. It is raised only if the frames after it are needed."""
        self.warning: str | None = None
        """What is missing at the end of the file."""
        self._blocks: list[NDArray[np.void]] = []
        self._scan: Generator[NDArray[np.void], None, None] | None = None

    def scan(self, frames: float = math.inf) -> None:
        """Find at least so many frames in all, if there are so many. The file stays open until its end, or `close`."""
        if self._scan is None:
            self._scan, self._blocks, self.scanned = self._whole_frames(), [], 0
        try:
            while self.scanned < frames:
                self._blocks.append(next(self._scan))
                self.scanned += len(self._blocks[-1])
        except StopIteration:
            self.finished = True
        except InputError as fault:
            self.finished, self.fault = True, fault
        self._blocks = [concatenate(self._blocks)]
        self._read_clock(self._blocks[0])

    def close(self) -> None:
        """Close the file. Another scan starts from its first frame."""
        if self._scan is not None:
            self._scan.close()
            self._scan = None

    def _read_clock(self, locations: NDArray[np.void]) -> None:
        locations["file"] = self.number
        if self.format.gromacs:
            locations["step"] = unsigned(locations["step"])
        clock = Clock.of(locations, self.format.clock)
        jumps = clock.jumps()
        restarts = superseded(clock, jumps) if self.format.gromacs and len(jumps) else []
        if restarts:
            kept = np.ones(len(locations), bool)
            for frames in (frames for restart in restarts for frames in restart):
                kept[frames.start : frames.stop] = False
            locations = locations.view(_BYTES)[kept].view(LOCATION)
            clock = Clock.of(locations, self.format.clock)
            jumps = clock.jumps()
        self.locations, self.clock = locations, clock
        self.advances = not len(jumps) and bool(np.isfinite(clock.times).all())
        """Whether each frame is later than the one before."""
        self.replaced = [sum(map(len, restart)) for restart in restarts]
        """How many frames each restart inside the file replaces."""

    def _whole_frames(self) -> Generator[NDArray[np.void], None, None]:
        """Yield blocks of locations. A later part may have none, as when its run was stopped soon after a restart."""
        path = self.source.path
        with expecting(path, self.format.name), opened(path) as (file, kind):
            block, lack = None, "holds no frame with positions"
            try:
                for block in kind.locate(file, self._atoms):
                    yield block
            except CutShort as fault:
                lack = f"holds no whole frame: {fault}"
                self.warning = f"{path}: {fault}; only the frames before it are used"
            if block is None:
                if not self.number or not path.stat().st_size:
                    raise InputError(f"{path}: {lack}")
                self.warning = f"{path}: {lack}; this part is left out"
