"""Work whose sums can be had at once, or added up from shares."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.sums import ComputeFlags, PartialSum, Sums
from mdflow.model.terms import TermSet


class Summation(NamedTuple):
    name: str
    terms: TermSet
    atoms: int
    wanted: ComputeFlags = ComputeFlags()
    periodic: bool = True
    """If not, a frame's box only encloses the atoms."""

    def zeros(self, xp: Any, frames: int) -> Sums:
        if self.terms.groups:
            return Sums(None, None, None, by_group=xp.zeros((frames, *self.terms.groups.shape)))
        return Sums.zeros(xp, frames, self.atoms, self.wanted)

    def pieces(self, sums: Sums, first: int = 0, atoms: Array = None) -> Iterator[PartialSum]:
        """From the sums of a share, which may know only some of the atoms."""
        for field, values in vars(sums).items():
            if values is not None:
                own = atoms if field in Sums.OF_ATOMS else None
                yield PartialSum(f"{self.name}.{field}", values, first, own, self.atoms)

    def among(self, totals: Mapping[str, Array], xp: Any, frames: int) -> Sums:
        """Its own of the totals of all pieces. The sums are new arrays."""
        sums = self.zeros(xp, frames)
        for field, values in vars(sums).items():
            if (name := f"{self.name}.{field}") in totals:
                values += xp.asarray(totals[name])
        return sums


def make_evaluator(backend: Backend, summation: Summation) -> Callable[[DeviceFrames], Sums]:
    """Threads may share the result."""
    operators = backend.load(summation.terms, summation.atoms, summation.wanted)

    def add_all(frames: DeviceFrames) -> Sums:
        sums = summation.zeros(backend.xp, len(frames.host_box))
        for operator in operators:
            operator(frames, sums)
        return sums

    return add_all
