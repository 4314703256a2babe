"""A `System` as an MDAnalysis Universe, on which selection strings are evaluated.

MDAnalysis takes a second to import, so it is imported only when it is needed.
"""

from typing import Any

import numpy as np

from mdflow.model.system import System


def build_universe(system: System) -> Any:
    """Build an MDAnalysis Universe, without coordinates, that has the attributes that are cheap to add."""
    from MDAnalysis import Universe

    atoms, segments = system.atoms, system.segments
    _, first, residues = np.unique(atoms.residues, return_index=True, return_inverse=True)
    universe = Universe.empty(
        len(atoms), len(first), len(segments.names), atom_resindex=residues, residue_segindex=atoms.segments[first]
    )
    attributes = {
        "ids": np.arange(len(atoms)),
        "names": atoms.names.astype(object),
        # Rounded as MDAnalysis rounds them, so that a comparison with an atom's exact mass has the same result.
        "masses": atoms.masses.astype(np.float32),
        "resnames": atoms.residue_names[first].astype(object),
        "resids": atoms.residue_numbers[first],
        "resnums": atoms.residues[first] + 1,
        "molnums": atoms.molecules[first],
        "segids": segments.names.astype(object),
    }
    if atoms.charges is not None:
        attributes["charges"] = atoms.charges.astype(np.float32)
    # Given insertion codes, MDAnalysis lists every number of a `resid` range, however wide.
    if (atoms.insertion_codes != "").any():
        attributes["icodes"] = atoms.insertion_codes[first].astype(object)
    for name, values in attributes.items():
        universe.add_TopologyAttr(name, values)
    return universe


def add_slow_attributes(universe: Any, system: System, text: str) -> None:
    """Add the attributes that `text` mentions and that are slow to add, as each takes a Python loop over the system."""
    from MDAnalysis.guesser.tables import Z2SYMB

    atoms, segments = system.atoms, system.segments
    attributes = {
        "type": lambda: atoms.types.astype(object),
        "element": lambda: [Z2SYMB.get(number, "") for number in atoms.atomic_numbers.tolist()],
        "chainID": lambda: segments.chains.astype(object)[atoms.segments],
        "moltype": lambda: segments.molecule_types.astype(object)[universe.residues.segindices],
    }
    for keyword, values in attributes.items():
        if keyword.lower() in text.lower() and not hasattr(universe.atoms[0], keyword):
            universe.add_TopologyAttr(keyword, values())
