"""Split a summation into tiles of pairs, chunks of whole molecules, and the mesh."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Bools, Ints
from mdflow.model.partition import FrameSplit, Partition
from mdflow.model.sums import PartialSum
from mdflow.model.terms import CmapPatches, TermSet
from mdflow.physics.partition.summation import Summation, make_evaluator
from mdflow.physics.partition.tiles import Tiler

PartitionEvaluator: TypeAlias = Callable[[DeviceFrames, Bools], Iterable[PartialSum]]
"""Takes frames, and for each whether its file has no box."""


def partitions_of(summations: Sequence[Summation], split: FrameSplit) -> list[Partition]:
    """Those of the kinds that have work."""
    works = [summation.terms for summation in summations]
    return [
        *(Partition("pairs", tile) for tile in range(split.tile_count) if any(work.pairs for work in works)),
        *(Partition("bonded", n) for n in range(split.molecule_chunks) if any(w.bonded or w.patches for w in works)),
        *([Partition("mesh")] if any(work.mesh for work in works) else []),
    ]


def molecule_chunks(molecules: Ints, count: int) -> Ints:
    """Each atom's chunk. Chunks have about as many atoms each, and one may have none."""
    sizes = np.bincount(molecules)
    return ((2 * np.cumsum(sizes) - sizes) * count // (2 * len(molecules)))[molecules]


class Partitioner:
    """A summation's shares on a device. Each is loaded when it is first asked for, by one thread at a time."""

    def __init__(self, backend: Backend, summation: Summation, split: FrameSplit, molecules: Ints) -> None:
        self._backend, self._whole, self._split, self._molecules = backend, summation, split, molecules
        self._tiler: Tiler | None = None

    def load(self, share: Partition) -> PartitionEvaluator | None:
        """None if it has no work."""
        work = self._whole.terms
        if share.kind == "mesh":
            return self._sharer(TermSet(mesh=work.mesh, groups=work.groups)) if work.mesh else None
        if share.kind == "bonded":
            return self._bonded(share.number) if work.bonded or work.patches else None
        if not work.pairs:
            return None
        if self._split.tile_count == 1:
            return self._sharer(TermSet(pairs=work.pairs, groups=work.groups))
        self._tiler = self._tiler or Tiler(self._backend, self._whole, self._split.tiles)
        return partial(self._tiler, tile=share.number)

    def _sharer(self, work: TermSet, atoms: Ints | None = None) -> PartitionEvaluator:
        """If `atoms` are given, the work knows only those."""
        xp, whole = self._backend.xp, self._whole
        chosen = None if atoms is None else xp.asarray(atoms)
        add = make_evaluator(
            self._backend, whole._replace(terms=work, atoms=whole.atoms if atoms is None else len(atoms))
        )

        def pieces(frames: DeviceFrames, boxless: Bools) -> Iterator[PartialSum]:
            if chosen is not None:
                frames = frames._replace(positions=xp.take(frames.positions, chosen, axis=1))
            return whole.pieces(add(frames), atoms=chosen)

        return pieces

    def _bonded(self, chunk: int) -> PartitionEvaluator | None:
        work, molecules = self._whole.terms, self._molecules
        chunks, used = molecule_chunks(molecules, self._split.molecule_chunks), np.zeros(len(molecules), bool)

        def own(rows: Ints) -> Bools:
            """Terms between molecules go to the first chunk."""
            within = (molecules[rows] == molecules[rows[:, :1]]).all(axis=1)
            kept = np.where(within, chunks[rows[:, 0]], 0) == chunk
            used[rows[kept]] = True
            return kept

        bonded = [group.only(kept) for group in work.bonded if (kept := own(group.atoms)).any()]
        patches = None
        if work.patches and (kept := own(work.patches.atoms)).any():
            patches = CmapPatches(work.patches.atoms[kept], work.patches.grid[kept], work.patches.coefficients)
        if not used.any():
            return None
        local = np.cumsum(used, dtype=np.int32) - 1
        share = TermSet(
            bonded=tuple(replace(group, atoms=local[group.atoms]) for group in bonded),
            patches=patches and replace(patches, atoms=local[patches.atoms]),
            groups=work.groups and work.groups._replace(labels=work.groups.labels[used]),
        )
        return self._sharer(share, np.flatnonzero(used).astype(np.int32))
