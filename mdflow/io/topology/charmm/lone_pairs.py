"""Convert CHARMM's lone pairs to virtual sites in local axes."""

import math

import numpy as np

from mdflow.io.topology.charmm.psf import LonePair
from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.system import Sites


def lone_pair_sites(pairs: list[LonePair], masses: Reals) -> tuple[tuple[Sites, ...], Ints]:
    """Return the virtual sites, and each atom's host, which is the atom itself unless it is a lone pair."""
    hosts = np.arange(len(masses))
    hosts[[pair.atom for pair in pairs]] = [pair.hosts[0] for pair in pairs]
    if (unplaced := (masses == 0) & (hosts == np.arange(len(masses)))).any():
        raise InputError(f"atom {unplaced.argmax()} has no mass, and no lone pair (!NUMLP) says where it lies")
    if not pairs:
        return (), hosts
    atoms = [[pair.atom, *pair.hosts, *[pair.hosts[0]] * (4 - len(pair.hosts))] for pair in pairs]
    parameters = np.array([_in_local_axes(pair) for pair in pairs])
    return (Sites("local", np.array(atoms, np.int32), parameters),), hosts


def _in_local_axes(pair: LonePair) -> list[float]:
    """Return the 12 parameters of a "local" site (see `Sites`): its position, then the weights of its parents."""
    distance = ANGSTROM * abs(pair.distance)
    angle, dihedral = math.radians(pair.angle), math.radians(pair.dihedral)
    if len(pair.hosts) == 2:
        # Colinear: beyond the first host, by the distance and by `angle` times the bond.
        return [-ANGSTROM * pair.distance, 0, 0, -pair.angle, 0, 0, 1, 0, 0, 0, 0, 0]
    if len(pair.hosts) != 3 or not distance:
        raise InputError(f"the lone pair at atom {pair.atom} is a centre or is fixed, which mdflow does not evaluate")
    # The angle is from the second host or, where the distance is negative, from between the second and the third.
    axis = [1.0, 0.0, 0.0] if pair.distance > 0 else [0.5, 0.5, 0.0]
    off_axis = distance * math.sin(angle)
    position = [distance * math.cos(angle), off_axis * math.cos(dihedral), -off_axis * math.sin(dihedral)]
    return [*position, 0, 0, 0, *axis, -1, 1, 0]
