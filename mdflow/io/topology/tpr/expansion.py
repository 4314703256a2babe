"""Expand molecule types to the whole system, with no Python loop over atoms or molecules."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdflow.io.topology.tpr.functions import Function
from mdflow.io.topology.tpr.parameters import Interactions
from mdflow.io.topology.tpr.topology import MoleculeType, Topology
from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError
from mdflow.model.system import Atoms, Exclusions, Segments


def _starts(sizes: Ints) -> Ints:
    """Return where each of some consecutive runs begins, given their sizes."""
    return np.cumsum(sizes) - sizes


def _ranges(starts: Ints, sizes: Ints) -> Ints:
    """Return the concatenation of `range(start, start + size)` for each start and size."""
    return np.repeat(starts - _starts(sizes), sizes) + np.arange(sizes.sum())


def join_interactions(parts: list[Interactions]) -> Interactions:
    """Concatenate interaction lists into C-contiguous arrays, which a selection of columns would not be."""
    return Interactions(
        np.ascontiguousarray(np.concatenate([part.atoms for part in parts])),
        np.ascontiguousarray(np.concatenate([part.parameters for part in parts])),
    )


class Expansion:
    """The layout of the copies of each molecule type among the system's atoms."""

    def __init__(self, topology: Topology):
        self._topology = topology
        blocks = topology.blocks
        sizes = np.array([len(molecule) for molecule in topology.types])
        # These three have an entry for each molecule.
        self._types = np.repeat([block.type for block in blocks], [block.copies for block in blocks])
        self._sizes = sizes[self._types]
        self._first_atoms = _starts(self._sizes).astype(np.int32)
        # Each atom's position among the atoms of all molecule types.
        self._template_atoms = _ranges(_starts(sizes)[self._types], self._sizes)

    def per_atom(self, values: Callable[[MoleculeType], NDArray[Any]]) -> NDArray[Any]:
        """Return a value for each atom of the system, given a function that returns them for one molecule type."""
        return np.concatenate([values(molecule) for molecule in self._topology.types])[self._template_atoms]

    def atoms(self) -> Atoms:
        """Return the names, masses, charges, residues and molecules of all atoms."""
        residue_counts = np.array([len(molecule.residue_names) for molecule in self._topology.types])[self._types]
        residues = self.per_atom(lambda m: m.residues) + np.repeat(_starts(residue_counts), self._sizes)
        copies = [block.copies for block in self._topology.blocks]
        segments = np.repeat(np.arange(len(copies), dtype=np.int32), copies)
        return Atoms(
            names=self.per_atom(lambda m: m.names),
            types=self.per_atom(lambda m: m.type_names),
            atomic_numbers=self.per_atom(lambda m: m.atomic_numbers),
            masses=self.per_atom(lambda m: m.masses),
            charges=self.per_atom(lambda m: m.charges),
            residue_names=self.per_atom(lambda m: m.residue_names[m.residues]),
            residue_numbers=self._residue_numbers(residue_counts),
            insertion_codes=self.per_atom(lambda m: m.insertion_codes[m.residues]),
            residues=residues.astype(np.int32),
            molecules=np.repeat(np.arange(len(self._types), dtype=np.int32), self._sizes),
            segments=np.repeat(segments, self._sizes),
        )

    def segments(self) -> Segments:
        """Return one segment for each molecule block."""
        names = [self._topology.types[block.type].name for block in self._topology.blocks]
        return Segments(
            names=np.array([f"seg_{number}_{name}" for number, name in enumerate(names)]),
            chains=np.array([name.removeprefix("Protein_chain_") for name in names]),
            molecule_types=np.array(names),
        )

    def _residue_numbers(self, residue_counts: Ints) -> Ints:
        """Return each atom's residue number, as GROMACS prints it.

        In a system of several molecules, those of a single residue are numbered on from the highest number in the
        others.
        """
        numbers = self.per_atom(lambda m: m.residue_numbers[m.residues])
        if len(self._types) == 1:
            return numbers
        chains = [molecule.residue_numbers for molecule in self._topology.types if len(molecule.residue_numbers) > 1]
        highest = max([0, *(int(chain.max()) for chain in chains)])
        single = residue_counts == 1
        renumbered = np.repeat(highest + np.cumsum(single), self._sizes)
        return np.where(np.repeat(single, self._sizes), renumbered, numbers).astype(np.int32)

    def exclusions(self) -> Exclusions:
        """Return the exclusions of the whole system."""
        pairs = [molecule.excluded for molecule in self._topology.types]
        pair_counts = np.array([len(excluded) for excluded in pairs])
        counts = pair_counts[self._types]
        if counts.sum() > np.iinfo(np.int32).max:
            raise InputError(f"the TPR has {counts.sum()} exclusions, more than mdflow can index")
        partners = np.concatenate(pairs)[:, 1][_ranges(_starts(pair_counts)[self._types], counts)]
        offsets = np.zeros(self._topology.atoms + 1, np.int32)
        offsets[1:] = np.cumsum(self.per_atom(lambda m: np.bincount(m.excluded[:, 0], minlength=len(m))))
        return Exclusions(offsets, partners + np.repeat(self._first_atoms, counts))

    def interactions(self) -> dict[Function, Interactions]:
        """Return each function type's interactions, with global atom indices.

        They are ordered by molecule type and then by copy, with the intermolecular ones last.
        """
        parts: dict[Function, list[Interactions]] = {}
        for number in np.flatnonzero(np.bincount(self._types)):
            first_atoms = self._first_atoms[self._types == number]
            for function, (atoms, parameters) in self._topology.types[number].interactions.items():
                copied = (first_atoms[:, None, None] + atoms).reshape(-1, function.atoms)
                parts.setdefault(function, []).append(Interactions(copied, np.tile(parameters, (len(first_atoms), 1))))
        for function, intermolecular in self._topology.intermolecular.items():
            parts.setdefault(function, []).append(intermolecular)
        return {function: join_interactions(parts[function]) for function in Function if function in parts}
