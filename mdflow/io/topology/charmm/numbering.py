"""Name the atom types that an old PSF gives as numbers. The numbers differ between releases of the force field."""

import numpy as np

from mdflow.io.topology.charmm.parameters import Mass, Parameters
from mdflow.io.topology.charmm.psf import Psf
from mdflow.model.arrays import Bools, Ints, Reals
from mdflow.model.errors import InputError

_HYDROGEN_TYPE_MASSES = 0.9, 3.1
"""The range of a hydrogen's mass in a MASS line, in amu."""
_HEAVIEST_HYDROGEN = 6.1
"""The largest mass of a hydrogen in a PSF, in amu. Repartitioning may triple the mass of a deuterium."""
_DEUTERIUM = 2.014
_RELATIVE_TOLERANCE = 1e-3
"""The largest relative difference between an atom's mass and its type's.

It admits other tables of atomic weights, but tells carbon (12.011) from a repartitioned NH nitrogen (11.991).
"""
_REMEDY = (
    "list the topology and parameter files that built the PSF, or write it with named types (WRITE PSF CARD XPLOR)"
)


def named_types(psf: Psf, parameters: Parameters) -> tuple[list[str], Ints]:
    """Return the names of the PSF's types, and each atom's index among them."""
    distinct, types = np.unique(np.strings.upper(psf.types), return_inverse=True)
    written: list[str] = distinct.tolist()
    numbers = [name for name in written if name.isdigit()]
    if all((name,) in parameters.tables["nonbonded"] for name in numbers):  # Some force fields have digits for names.
        return written, types
    lines = {number: _mass_line(number, parameters) for number in numbers}
    numbered = np.array([name in lines for name in written])[types]
    type_masses = np.array([lines[name].mass if name in lines else 0.0 for name in written])[types]
    if (wrong := numbered & ~_masses_fit(psf.masses, np.where(numbered, type_masses, psf.masses), psf.bonds)).any():
        atom = wrong.argmax()
        line = lines[written[types[atom]]]
        raise InputError(
            f"atom {atom} has type {written[types[atom]]} and mass {psf.masses[atom]:g}, but {line.location} gives "
            f"that number to {line.name}, of mass {line.mass:g}, so the files number their types differently; {_REMEDY}"
        )
    return [lines[name].name if name in lines else name for name in written], types


def _mass_line(number: str, parameters: Parameters) -> Mass:
    if number not in parameters.masses:
        automatic = parameters.masses.get("-1")
        note = f" ({automatic[0].location} has MASS -1, which leaves the number to each run)" if automatic else ""
        raise InputError(f"has the numbered type {number}, which no MASS line names{note}; {_REMEDY}")
    first, *others = parameters.masses[number]
    for other in others:
        if other.name != first.name:
            raise InputError(
                f"has the numbered type {number}, which is {first.name} on {first.location} and {other.name} on "
                f"{other.location}; {_REMEDY}"
            )
    return first


def _masses_fit(masses: Reals, type_masses: Reals, bonds: Ints) -> Bools:
    """Return whether each atom has its type's mass, allowing for heavy hydrogens, repartitioning and lone pairs."""
    hydrogen = (_HYDROGEN_TYPE_MASSES[0] < type_masses) & (type_masses < _HYDROGEN_TYPE_MASSES[1])
    pairs = np.concatenate([bonds, bonds[:, ::-1]])
    light, heavy = pairs[hydrogen[pairs[:, 0]] & (type_masses[pairs[:, 1]] >= _HYDROGEN_TYPE_MASSES[1])].T

    fit = (masses == 0) & (type_masses < _HYDROGEN_TYPE_MASSES[0])
    # A heavy atom has its own mass, or that less what its hydrogens, or deuteriums, have gained.
    for before in (masses[light], type_masses[light], _DEUTERIUM):
        transferred = np.bincount(heavy, np.maximum(masses[light] - before, 0), len(masses))
        fit |= np.abs(masses + transferred - type_masses) <= _RELATIVE_TOLERANCE * type_masses
    fit[light] = (_HYDROGEN_TYPE_MASSES[0] < masses[light]) & (masses[light] < _HEAVIEST_HYDROGEN)
    return np.asarray(fit)
