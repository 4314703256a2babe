"""The reader of HOOMD-blue topologies, which are the first frame of a GSD file.

The file holds no force-field parameters. The workflow's `[parameters]` gives them, in HOOMD-blue's own names and forms.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.io.compression import is_packed
from mdflow.io.topology.assembly import (
    NO_PAIRS,
    Labels,
    assemble,
    bonded_group,
    build_exclusions,
    checked_indices,
    default_nonbonded,
    lj_coefficients,
)
from mdflow.io.topology.constraints import build_constraints
from mdflow.io.topology.limits import check_atom_count, check_type_count
from mdflow.io.topology.options import TopologyOptions
from mdflow.io.trajectory.gsd import opened_gsd
from mdflow.model import validators
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError, error_context
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.model.system import Bonded, Dispersion, ForceField, System, Unsupported

GROUPS = {"bond": 2, "angle": 3, "dihedral": 4, "constraint": 2}
"""The number of particles in each kind of bonded group. The keys are the values of `nonbonded.exclusions`."""
CHARGES = "charges"
"""The entry of `[input] ignore` that leaves out the charges."""
_FIELDS = {
    "bond": {"k": validators.NUMBER, "r0": validators.NUMBER},
    "angle": {"k": validators.NUMBER, "t0": validators.NUMBER},
    "dihedral": {
        "k": validators.NUMBER,
        "d": validators.NUMBER,
        "n": validators.integer(0, 100),
        "phi0": validators.NUMBER,
    },
    "lj": {"epsilon": validators.NUMBER, "sigma": validators.NOT_NEGATIVE},
}
PARAMETERS: validators.KeyTable = {group: {validators.ANY_NAME: fields} for group, fields in _FIELDS.items()}
"""The schema of the workflow's `[parameters]` table."""
_USUAL_EXCLUSIONS = ("bond",)
_USUAL_CUTOFF = 2.5


def read_gsd(path: Path, options: TopologyOptions) -> System:
    """Read a GSD file's first frame as a system in reduced units."""
    from gsd.hoomd import HOOMDTrajectory

    if is_packed(path):
        raise InputError(f"{path}: is a compressed archive, which the gsd library does not read; unpack it first")
    with opened_gsd(path) as file:
        if not file.nframes:
            raise InputError(f"{path}: holds no frame")
        with error_context(path):
            _check_counts(file, path.stat().st_size)
        frame = HOOMDTrajectory(file)[0]
        frame.validate()
    with error_context(path):
        particles = frame.particles
        types = checked_indices(particles.typeid, len(particles.types), "a particle's type")
        names = np.array(particles.types, str)[types]
        masses, charges = np.array([particles.mass, particles.charge], float)
        pairs = _group_particles(frame, "constraint", 2)
        lengths = np.asarray(frame.constraints.value, float)
        field = _force_field(frame, types, charges, options) if options.force_field else None
        links = np.concatenate([_group_particles(frame, "bond", 2), pairs])
        constraints = build_constraints(pairs, lengths, masses)
        system = assemble(
            Labels(names, names), masses, charges, links, field, constraints, _unsupported(frame, options)
        )
    return replace(system, reduced_units=True)


def _check_counts(file: Any, size: int) -> None:
    """Refuse counts that are too large for the file, since the `gsd` library would allocate defaults for them all."""
    for group in ("particles", "bonds", "angles", "dihedrals", "impropers", "pairs", "constraints"):
        count = int(file.read_chunk(0, f"{group}/N").item()) if file.chunk_exists(0, f"{group}/N") else 0
        check_atom_count(count if group == "particles" else 0)
        if not 0 <= count <= size:
            raise InputError(f"is damaged or cut short: it is too small for the {count:,} {group} that it counts")


def _group_particles(frame: Any, group: str, width: int) -> Ints:
    """Return the particles of each bond, angle, dihedral or constraint, with shape (group, width)."""
    return checked_indices(getattr(frame, f"{group}s").group, frame.particles.N, f"a particle of a {group}").reshape(
        -1, width
    )


def _unsupported(frame: Any, options: TopologyOptions) -> Iterator[Unsupported]:
    features = {
        "impropers": frame.impropers.N,
        "special pairs": frame.pairs.N,
        "rigid bodies": (frame.particles.body >= 0).any(),
    }
    yield from (Unsupported(feature) for feature, present in features.items() if present)
    # HOOMD-blue has no plain Coulomb term, and a run need not have used its charges at all.
    if frame.particles.charge.any() and options.method != "pme":
        yield Unsupported("charges without PPPM (nonbonded.method = pme)", ignore=CHARGES)


def _force_field(frame: Any, types: Ints, charges: Reals, options: TopologyOptions) -> ForceField:
    parameters = options.parameters or {}
    members = {group: _group_particles(frame, group, width) for group, width in GROUPS.items()}
    excluded = _USUAL_EXCLUSIONS if options.exclusions is None else options.exclusions
    ends = [members[group][:, [0, -1]] for group in excluded]
    used, types = np.unique(types, return_inverse=True)
    check_type_count(len(used))
    return ForceField(
        charges=charges * (options.method == "pme") / math.sqrt(COULOMB_CONSTANT),  # HOOMD's Coulomb constant is 1.
        lj_types=types.astype(np.int32),
        bonded=_bonded(frame, members, parameters),
        lj_table=_lj_table([frame.particles.types[number] for number in used], parameters),
        exclusions=build_exclusions(np.concatenate([NO_PAIRS, *ends]), len(types)),
        nonbonded=default_nonbonded(
            _USUAL_CUTOFF, Dispersion(repulsion=True, virial=True, pairs="ordered", shifts=False)
        ),
    )


def _type_parameters(parameters: Mapping[str, Any], group: str, name: str) -> list[float]:
    """Return the workflow's parameters for one type, in the order of `_FIELDS`."""
    entry = {"phi0": 0.0} | parameters.get(group, {}).get(name, {})
    if lacking := [key for key in _FIELDS[group] if key not in entry]:
        line = f'{group}."{name}" = {{ {", ".join(f"{key} = ..." for key in _FIELDS[group])} }}'
        raise InputError(f"holds no parameters, and [parameters] lacks {', '.join(lacking)} in the line {line}")
    return [entry[key] for key in _FIELDS[group]]


def _interaction_parameters(listed: Any, group: str, parameters: Mapping[str, Any]) -> Reals:
    """Return the parameters of each bond, angle or dihedral, with shape (parameter, interaction)."""
    used, inverse = np.unique(
        checked_indices(listed.typeid, len(listed.types), f"a {group}'s type"), return_inverse=True
    )
    rows = [_type_parameters(parameters, group, listed.types[number]) for number in used]
    return np.reshape(rows, (-1, len(_FIELDS[group])))[inverse].T


def _bonded(frame: Any, members: dict[str, Ints], parameters: Mapping[str, Any]) -> tuple[Bonded, ...]:
    """Build the bonds, angles and dihedrals.

    HOOMD-blue's dihedral is `k/2 (1 + d cos(n phi - phi0))`, which is a periodic dihedral plus, unless d is 1 or -1, a
    constant. Where n is 0, phi0 is ignored.
    """
    k, d, n, phase = _interaction_parameters(frame.dihedrals, "dihedral", parameters)
    phase = np.where(n == 0, 0.0, phase) + np.pi * (d < 0)
    return (
        bonded_group(
            "harmonic_bond", "bond", members["bond"], *_interaction_parameters(frame.bonds, "bond", parameters)[::-1]
        ),
        bonded_group(
            "harmonic_angle",
            "angle",
            members["angle"],
            *_interaction_parameters(frame.angles, "angle", parameters)[::-1],
        ),
        bonded_group("periodic_dihedral", "dihedral", members["dihedral"], phase, k / 2 * np.abs(d), n),
        bonded_group("periodic_dihedral", "dihedral", members["dihedral"], 0, k / 4 * (1 - np.abs(d)), 0),
    )


def _lj_table(names: list[str], parameters: Mapping[str, Any]) -> Reals:
    """Return c6 and c12 for each pair of the named types, with shape (type, type, 2)."""
    values = np.empty((2, len(names), len(names)))
    for i, j in combinations_with_replacement(range(len(names)), 2):
        keys = f"{names[i]} {names[j]}", f"{names[j]} {names[i]}"
        listed = [_type_parameters(parameters, "lj", key) for key in keys if key in parameters.get("lj", {})]
        if listed[1:] not in ([], listed[:1]):
            raise InputError(f'[parameters] gives lj."{keys[0]}" and lj."{keys[1]}" different values')
        values[:, i, j] = values[:, j, i] = listed[0] if listed else _type_parameters(parameters, "lj", keys[0])
    return lj_coefficients(*values)
