"""Find the features of a TPR that change the energy and that mdflow does not evaluate."""

from collections.abc import Iterable, Iterator

from mdflow.io.topology.tpr.bonded import BONDED_FUNCTIONS
from mdflow.io.topology.tpr.functions import Function
from mdflow.io.topology.tpr.inputrec import Inputrec, PairOptions
from mdflow.io.topology.tpr.nonbonded import COULOMB_MODIFIERS, LJ_MODIFIERS, METHODS
from mdflow.io.topology.tpr.sites import SITE_FUNCTIONS
from mdflow.io.topology.tpr.stream import damage_error
from mdflow.io.topology.tpr.topology import Topology
from mdflow.io.topology.tpr.tree import Tree, Value
from mdflow.model.system import Unsupported

_MODULE_BIASES = ("electric-field", "colvars", "density-guided-simulation")
_LISTED_BIASES = {
    Function.FLAT_BOTTOMED: "flat-bottomed-restraints",
    Function.DISTANCE_RESTRAINT: "distance-restraints",
    Function.DIHEDRAL_RESTRAINT: "dihedral-restraints",
    Function.ORIENTATION_RESTRAINT: "orientation-restraints",
    Function.ANGLE_RESTRAINT: "angle-restraints",
    Function.Z_ANGLE_RESTRAINT: "angle-restraints",
    Function.RESTRAINT_BOND: "restraint-bonds",
}
BIASES: tuple[str, ...] = ("pull", "awh", "rotation", "walls", *_MODULE_BIASES, *dict.fromkeys(_LISTED_BIASES.values()))
"""The biases of a TPR that `[input] ignore` can leave out, which are its values of `Unsupported.ignore`."""

_SUPPORTED = {
    *BONDED_FUNCTIONS,
    *SITE_FUNCTIONS,
    Function.CMAP,
    Function.POSITION_RESTRAINT,
    Function.CONNECTION,
    Function.CONSTRAINT,
    Function.UNCONNECTED_CONSTRAINT,
    Function.SETTLE,
}


def unsupported_features(
    topology: Topology, inputrec: Inputrec, functions: Iterable[Function]
) -> tuple[Unsupported, ...]:
    """Return the unsupported features. `functions` are the function types that have interactions in the system."""
    modules = list(_active_modules(inputrec.modules))
    features = [*_run_features(inputrec), *_pair_features(inputrec.pairs), *_topology_features(topology)]
    # The QM/MM and neural-network modules make an exclusion group too, but are reported by their own names.
    if topology.has_exclusion_group and inputrec.integrator != "mimic" and not {"qmmm-cp2k", "nnpot"} & set(modules):
        features.append("QMMM-grps (QM/MM)")
    switches = {"pull": inputrec.pull, "awh": inputrec.awh, "rotation": inputrec.rotation}
    found = (
        *(Unsupported(feature) for feature in features),
        *(Unsupported(f.directive, _LISTED_BIASES.get(f)) for f in functions if f not in _SUPPORTED),
        *(Unsupported(name, name) for name, on in switches.items() if on),
        *([Unsupported(f"walls (nwall = {inputrec.nwall})", "walls")] if inputrec.nwall else []),
        *(_unsupported_module(name) for name in modules),
    )
    return tuple(dict.fromkeys(found))


def _run_features(inputrec: Inputrec) -> Iterator[str]:
    if inputrec.free_energy:
        yield "free-energy"
    if inputrec.pbc != "xyz":
        yield f"pbc = {inputrec.pbc}"
    if inputrec.cutoff_scheme != "Verlet":
        yield f"cutoff-scheme = {inputrec.cutoff_scheme}"
    if inputrec.groups.energygrp_excl:
        yield "energygrp-excl"
    if inputrec.groups.energygrp_table:
        yield "energygrp-table"
    if inputrec.qmmm:
        yield "QMMM = yes (QM/MM)"
    if inputrec.integrator == "mimic":
        yield "integrator = mimic (QM/MM)"


def _pair_features(options: PairOptions) -> Iterator[str]:
    if options.implicit_solvent:
        yield "implicit-solvent"
    if options.coulombtype not in METHODS:
        yield f"coulombtype = {options.coulombtype}"
    if options.coulomb_modifier not in COULOMB_MODIFIERS:
        yield f"coulomb-modifier = {options.coulomb_modifier}"
    if options.vdwtype != "Cut-off":
        yield f"vdwtype = {options.vdwtype}"
    if options.vdw_modifier not in LJ_MODIFIERS:
        yield f"vdw-modifier = {options.vdw_modifier}"
    if options.coulombtype == "PME":
        if options.ewald_geometry != "3d":
            yield f"ewald-geometry = {options.ewald_geometry}"
        if options.epsilon_surface != 0:
            yield f"epsilon-surface = {options.epsilon_surface:g}"


def _topology_features(topology: Topology) -> Iterator[str]:
    if Function.BUCKINGHAM in topology.parameters.records:
        yield Function.BUCKINGHAM.directive
    elif topology.parameters.repulsion_power != 12:
        yield f"[ defaults ] repulsion power {topology.parameters.repulsion_power:g}"
    if any(block.copies and topology.types[block.type].has_shells for block in topology.blocks):
        yield "shell particles (ptype S)"


def _unsupported_module(name: str) -> Unsupported:
    if name == "qmmm-cp2k":
        return Unsupported("qmmm-cp2k (QM/MM)")
    return Unsupported(name, name if name in _MODULE_BIASES else None)


def _active_modules(modules: Tree) -> Iterator[str]:
    """Yield the names of the active modules under `applied-forces`.

    A module with settings but no `active` switch counts as active, since nothing shows that it is harmless.
    """
    for name, value in _as_tree(modules.get("applied-forces", {})).items():
        settings = _as_tree(value)
        if name == "electric-field":
            if any(_as_tree(axis).get("E0", 0) != 0 for axis in settings.values()):
                yield name
        elif settings.get("active", bool(settings)):
            yield name if name.isprintable() else repr(name)


def _as_tree(value: Value) -> Tree:
    if not isinstance(value, dict):
        raise damage_error("the settings of applied-forces are not a tree")
    return value
