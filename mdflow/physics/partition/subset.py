"""Part of a system, such as a stripped trajectory holds."""

from dataclasses import replace

import numpy as np

from mdflow.model.arrays import Bools, Ints
from mdflow.model.exclusions import localize
from mdflow.model.system import Bonded, Constraints, ForceField, Sites, System


def restricted(system: System, atoms: Ints) -> System:
    """These atoms, numbered from 0, and what needs no others. Residues and molecules keep their numbers."""
    local = renumbering(atoms, len(system.atoms))
    columns = {name: column[atoms] for name, column in vars(system.atoms).items() if column is not None}
    bonds, tethers = (local[links[_present(links, local)]] for links in (system.bonds, system.tethers))
    return replace(
        system,
        atoms=replace(system.atoms, **columns),
        bonds=bonds,
        tethers=tethers,
        force_field=system.force_field and _pair_terms(system.force_field, atoms, local),
        constraints=constraints_among(system.constraints, local),
        dynamics=None,
    )


def renumbering(atoms: Ints, count: int) -> Ints:
    """For each of `count` atoms, its place in `atoms`, or -1."""
    local = np.full(count, -1, np.int32)
    local[atoms] = np.arange(len(atoms))
    return local


def constraints_among(held: Constraints, local: Ints) -> Constraints:
    pairs, waters = _present(held.pairs, local), _present(held.waters, local)
    return Constraints(
        local[held.pairs[pairs]],
        held.lengths[pairs],
        local[held.waters[waters]],
        held.water_lengths[waters],
        held.known,
    )


def _present(rows: Ints, local: Ints) -> Bools:
    return local[rows].min(axis=1) >= 0


def _pair_terms(field: ForceField, atoms: Ints, local: Ints) -> ForceField:
    """Only energies between groups can do without some atoms, so terms of more than two are left out."""

    def inside(group: Bonded) -> Bonded:
        return replace(group, atoms=local[group.atoms]).only(_present(group.atoms, local))

    def buildable(sites: Sites) -> Sites:
        lacking = sites.atoms[~_present(sites.atoms, local), 0]
        return replace(sites, atoms=local[sites.atoms]).only(~np.isin(sites.atoms[:, 0], lacking))

    return ForceField(
        charges=field.charges[atoms],
        lj_types=field.lj_types[atoms],
        lj_table=field.lj_table,
        exclusions=localize(np, field.exclusions, atoms),
        nonbonded=field.nonbonded,
        bonded=tuple(inside(group) for group in field.bonded if group.atoms.shape[1] == 2),
        sites=tuple(map(buildable, field.sites)),
    )
