"""The first frame of a GSD file, with the parameters that the workflow gives in HOOMD-blue's own names and forms."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.io.topology.assembly import (
    NO_PAIRS,
    Labels,
    assemble,
    coefficients,
    excluding,
    indices,
    terms,
    unstated,
)
from mdflow.io.topology.constraints import as_constraints
from mdflow.io.topology.limits import check_atoms, check_types
from mdflow.io.topology.options import TopologyOptions
from mdflow.io.trajectory.gsd import opened_gsd
from mdflow.model import validators
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError, error_context
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.model.system import Bonded, Dispersion, ForceField, System, Unsupported

GROUPS = {"bond": 2, "angle": 3, "dihedral": 4, "constraint": 2}
CHARGES = "charges"
"""The entry of `[input] ignore` that leaves them out."""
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
_USUAL_EXCLUSIONS = ("bond",)
_USUAL_CUTOFF = 2.5


def read_gsd(path: Path, given: TopologyOptions) -> System:
    from gsd.hoomd import HOOMDTrajectory

    with opened_gsd(path) as file:
        if not file.nframes:
            raise InputError(f"{path}: holds no frame")
        with error_context(path):
            _check_counts(file, path.stat().st_size)
        frame = HOOMDTrajectory(file)[0]
        frame.validate()
    with error_context(path):
        particles = frame.particles
        types = indices(particles.typeid, len(particles.types), "a particle's type")
        names = np.array(particles.types, str)[types]
        masses, charges = np.array([particles.mass, particles.charge], float)
        pairs, lengths = _members(frame, "constraint", 2), np.asarray(frame.constraints.value, float)
        field = _force_field(frame, types, charges, given) if given.force_field else None
        links = np.concatenate([_members(frame, "bond", 2), pairs])
        constraints = as_constraints(pairs, lengths, masses)
        system = assemble(Labels(names, names), masses, charges, links, field, constraints, _unsupported(frame, given))
    return replace(system, reduced_units=True)


def _check_counts(file: Any, size: int) -> None:
    """The library fills what a file leaves out with defaults, however many it counts."""
    for group in ("particles", "bonds", "angles", "dihedrals", "impropers", "pairs", "constraints"):
        count = int(file.read_chunk(0, f"{group}/N").item()) if file.chunk_exists(0, f"{group}/N") else 0
        check_atoms(count if group == "particles" else 0)
        if not 0 <= count <= size:
            raise InputError(f"is damaged or cut short: it is too small for the {count:,} {group} that it counts")


def _members(frame: Any, group: str, width: int) -> Ints:
    return indices(getattr(frame, f"{group}s").group, frame.particles.N, f"a particle of a {group}").reshape(-1, width)


def _unsupported(frame: Any, given: TopologyOptions) -> Iterator[Unsupported]:
    found = {
        "impropers": frame.impropers.N,
        "special pairs": frame.pairs.N,
        "rigid bodies": (frame.particles.body >= 0).any(),
    }
    yield from (Unsupported(feature) for feature, present in found.items() if present)
    # HOOMD-blue has no plain Coulomb term, and a run need not have used its charges at all.
    if frame.particles.charge.any() and given.method != "pme":
        yield Unsupported("charges without PPPM (nonbonded.method = pme)", ignore=CHARGES)


def _force_field(frame: Any, types: Ints, charges: Reals, given: TopologyOptions) -> ForceField:
    parameters = given.parameters or {}
    members = {group: _members(frame, group, width) for group, width in GROUPS.items()}
    excluded = _USUAL_EXCLUSIONS if given.exclusions is None else given.exclusions
    ends = [members[group][:, [0, -1]] for group in excluded]
    used, types = np.unique(types, return_inverse=True)
    check_types(len(used))
    return ForceField(
        charges=charges * (given.method == "pme") / math.sqrt(COULOMB_CONSTANT),  # HOOMD-blue's constant is 1.
        lj_types=types.astype(np.int32),
        bonded=_bonded(frame, members, parameters),
        lj_table=_lj_table([frame.particles.types[number] for number in used], parameters),
        exclusions=excluding(np.concatenate([NO_PAIRS, *ends]), len(types)),
        nonbonded=unstated(_USUAL_CUTOFF, Dispersion(repulsion=True, virial=True, pairs="ordered", shifts=False)),
    )


def _values(parameters: Mapping[str, Any], group: str, name: str) -> list[float]:
    entry = {"phi0": 0.0} | parameters.get(group, {}).get(name, {})
    if lacking := [key for key in _FIELDS[group] if key not in entry]:
        line = f'{group}."{name}" = {{ {", ".join(f"{key} = ..." for key in _FIELDS[group])} }}'
        raise InputError(f"holds no parameters, and [parameters] lacks {', '.join(lacking)} in the line {line}")
    return [entry[key] for key in _FIELDS[group]]


def _by_member(listed: Any, group: str, parameters: Mapping[str, Any]) -> Reals:
    """(parameter, member)"""
    used, which = np.unique(indices(listed.typeid, len(listed.types), f"a {group}'s type"), return_inverse=True)
    rows = [_values(parameters, group, listed.types[number]) for number in used]
    return np.reshape(rows, (-1, len(_FIELDS[group])))[which].T


def _bonded(frame: Any, members: dict[str, Ints], parameters: Mapping[str, Any]) -> tuple[Bonded, ...]:
    """A dihedral is `k/2 (1 + d cos(n phi - phi0))`: a wave and, unless d is 1 or -1, a constant. n = 0 drops phi0."""
    k, d, n, phase = _by_member(frame.dihedrals, "dihedral", parameters)
    phase = np.where(n == 0, 0.0, phase) + np.pi * (d < 0)
    return (
        terms("harmonic_bond", "bond", members["bond"], *_by_member(frame.bonds, "bond", parameters)[::-1]),
        terms("harmonic_angle", "angle", members["angle"], *_by_member(frame.angles, "angle", parameters)[::-1]),
        terms("periodic_dihedral", "dihedral", members["dihedral"], phase, k / 2 * np.abs(d), n),
        terms("periodic_dihedral", "dihedral", members["dihedral"], 0, k / 4 * (1 - np.abs(d)), 0),
    )


def _lj_table(names: list[str], parameters: Mapping[str, Any]) -> Reals:
    values = np.empty((2, len(names), len(names)))
    for i, j in combinations_with_replacement(range(len(names)), 2):
        keys = f"{names[i]} {names[j]}", f"{names[j]} {names[i]}"
        listed = [_values(parameters, "lj", key) for key in keys if key in parameters.get("lj", {})]
        if listed[1:] not in ([], listed[:1]):
            raise InputError(f'[parameters] gives lj."{keys[0]}" and lj."{keys[1]}" different values')
        values[:, i, j] = values[:, j, i] = listed[0] if listed else _values(parameters, "lj", keys[0])
    return coefficients(*values)
