"""Find the chains of proteins and nucleic acids in a topology that has no bonds, such as a GRO or PDB file."""

from dataclasses import replace

import numpy as np

from mdflow.model.arrays import Ints, Reals
from mdflow.model.system import System
from mdflow.physics.geometry.molecules import spanning_forest

_BACKBONE_LINKS = ("C", "N", 0.2), ("O3'", "P", 0.22), ("CA", "CA", 0.43), ("BB", "BB", 0.5)
"""An atom of one residue, an atom of the next, and the distance in nm below which they are neighbours in a chain.

The last two serve files with alpha carbons only, and Martini's backbone beads.
"""


def with_backbone_links(system: System, atoms: Ints, positions: Reals, box: Reals) -> System:
    """Join consecutive residues among `atoms` into one molecule wherever a frame shows that they are bonded.

    The frame is (atom, xyz), and its box is (cell, xyz) or zeros. A chain can then be mended along its length, however
    long it is and however near it comes to its own image.
    """
    names, residues, links = system.atoms.names[atoms], system.atoms.residues[atoms], []
    for name, next_name, reach in _BACKBONE_LINKS:
        starts, ends = names == name, names == next_name
        _, of_start, of_end = np.intersect1d(residues[starts] + 1, residues[ends], return_indices=True)
        pairs = np.column_stack([atoms[starts][of_start], atoms[ends][of_end]])
        vectors = positions[pairs[:, 1]] - positions[pairs[:, 0]]
        shortest = vectors - np.round(vectors @ np.linalg.pinv(box)) @ box
        links.append(pairs[np.linalg.norm(shortest, axis=1) < reach])
    # Every atom hangs on the first atom of its residue.
    _, firsts, of_atom = np.unique(residues, return_index=True, return_inverse=True)
    bonds = np.concatenate([*links, np.column_stack([atoms[firsts[of_atom]], atoms])]).astype(np.int32)
    chains = spanning_forest(bonds, len(system.atoms)).trees
    return replace(system, bonds=bonds, atoms=replace(system.atoms, molecules=chains))
