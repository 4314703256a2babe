"""From what the file holds to a `System`."""

from typing import cast

import numpy as np

from mdflow.io.topology.tpr.bonded import bonded
from mdflow.io.topology.tpr.dynamics import dynamics
from mdflow.io.topology.tpr.expansion import Expansion, join
from mdflow.io.topology.tpr.functions import Function
from mdflow.io.topology.tpr.inputrec import Inputrec
from mdflow.io.topology.tpr.nonbonded import nonbonded
from mdflow.io.topology.tpr.parameters import Interactions, Parameters
from mdflow.io.topology.tpr.refusals import unsupported
from mdflow.io.topology.tpr.sites import sites
from mdflow.io.topology.tpr.stream import damaged, indices, magnitudes, require
from mdflow.io.topology.tpr.topology import Topology, members
from mdflow.model.arrays import Ints, Reals
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.model.system import Cmap, Constraints, ForceField, Periodicity, Restraints, System
from mdflow.physics.constraints.solvers import water_bonds

# These generate exclusions.
_CHEMICAL_BONDS = (
    Function.BOND,
    Function.G96_BOND,
    Function.MORSE,
    Function.CUBIC_BOND,
    Function.CONNECTION,
    Function.FENE,
    Function.TABLE_BOND,
    Function.CONSTRAINT,
)
_TETHERS = (Function.HARMONIC, Function.TABLE_SPRING, Function.RESTRAINT_BOND, Function.UNCONNECTED_CONSTRAINT)


def to_system(topology: Topology, inputrec: Inputrec) -> System:
    expansion = Expansion(topology)
    lists = expansion.interactions()
    try:
        with np.errstate(over="raise", invalid="raise"):
            force_field = _force_field(topology, inputrec, expansion, lists)
    except FloatingPointError:
        raise damaged("a charge or a parameter is too large") from None
    atoms, constraints = expansion.atoms(), _constraints(lists)
    tethers = _pairs(lists, _TETHERS)
    return System(
        atoms=atoms,
        segments=expansion.segments(),
        bonds=np.concatenate([_pairs(lists, _CHEMICAL_BONDS), water_bonds(constraints)]),
        tethers=tethers[np.equal(*atoms.molecules[tethers.T])],
        force_field=force_field,
        constraints=constraints,
        dynamics=dynamics(topology, inputrec, constraints),
        unsupported=unsupported(topology, inputrec, lists),
        alchemical=inputrec.free_energy,
        periodicity=cast(Periodicity, inputrec.pbc),
    )


def _pairs(lists: dict[Function, Interactions], functions: tuple[Function, ...]) -> Ints:
    found = [lists[function].atoms for function in functions if function in lists]
    return np.concatenate([np.empty((0, 2), np.int32), *found])


def _force_field(
    topology: Topology, inputrec: Inputrec, expansion: Expansion, lists: dict[Function, Interactions]
) -> ForceField:
    settings = nonbonded(inputrec.pairs)
    charges = expansion.per_atom(lambda molecule: molecule.charges)
    cmap, restrained = lists.get(Function.CMAP), lists.get(Function.POSITION_RESTRAINT)
    return ForceField(
        charges=charges,
        lj_types=expansion.per_atom(lambda molecule: molecule.lj_types),
        lj_table=_lj_table(topology.parameters),
        exclusions=expansion.exclusions(),
        nonbonded=settings,
        bonded=bonded(lists, charges, topology.parameters.fudge_qq, COULOMB_CONSTANT / settings.epsilon_r),
        cmap=None if cmap is None else _cmap(cmap, topology.cmap_nodes),
        restraints=None if restrained is None else _restraints(restrained, topology, inputrec),
        sites=sites(lists),
    )


def _lj_table(parameters: Parameters) -> Reals:
    types = parameters.atom_types
    if Function.BUCKINGHAM in parameters.records:
        return np.zeros((types, types, 2))
    return parameters.look_up(Function.LENNARD_JONES, np.arange(types * types)).reshape(types, types, 2)


def _cmap(entries: Interactions, nodes: Reals) -> Cmap:
    grid = indices(entries.parameters[:, 0].astype(np.int64), len(nodes), "a CMAP grid")
    degrees_per_radian = 180 / np.pi
    return Cmap(entries.atoms, grid, nodes * degrees_per_radian ** np.array([0, 1, 1, 2]))


def _restraints(entries: Interactions, topology: Topology, inputrec: Inputrec) -> Restraints:
    """The stored reference is in nm, in box fractions, or in nm from a centre that is in box fractions."""
    require(Function.POSITION_RESTRAINT not in topology.intermolecular, "a position restraint lies outside molecules")
    atoms = entries.atoms.ravel()
    # A block with restraints was checked to have a whole reference, so the zeros are never picked.
    sizes = [block.copies * len(topology.types[block.type]) for block in topology.blocks]
    reference = np.concatenate(
        [
            block.reference if len(block.reference) == size else np.zeros((size, 3))
            for block, size in zip(topology.blocks, sizes, strict=True)
        ]
    )[atoms]

    offset, fraction = reference, np.zeros_like(reference)
    if inputrec.refcoord_scaling == "all":
        offset, fraction = fraction, offset
    elif inputrec.refcoord_scaling == "com":
        centres = inputrec.restraint_centres
        # Several centres belong to the groups of `comm-grps`.
        groups = members(topology.motion_removal_groups, topology.atoms)
        centre = groups[atoms] if len(centres) > 1 else np.zeros_like(atoms)
        fraction = centres[indices(centre, len(centres), "the centre of a position restraint")]
    return Restraints(atoms, entries.parameters[:, 3:6].copy(), offset, fraction)


def _constraints(lists: dict[Function, Interactions]) -> Constraints:
    def gather(*functions: Function) -> Interactions:
        empty = Interactions(np.empty((0, functions[0].atoms), np.int32), np.empty((0, 2)))
        return join([lists.get(function, empty) for function in functions])

    pairs = gather(Function.CONSTRAINT, Function.UNCONNECTED_CONSTRAINT)
    waters = gather(Function.SETTLE)
    legs, bases = magnitudes(waters.parameters, "a length of [ settles ]").T
    require(((bases > 0) & (bases < 2 * legs)).all(), "the lengths of [ settles ] make no triangle")
    return Constraints(
        pairs.atoms, magnitudes(pairs.parameters[:, 0], "a constraint's length"), waters.atoms, waters.parameters
    )
