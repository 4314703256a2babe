"""GROMACS's function types: their numbers, and the layout of their parameter records."""

from enum import Enum
from functools import cache

from mdflow.io.topology.tpr import versions


class Function(Enum):
    """A GROMACS function type, which is a kind of interaction, constraint or virtual site.

    A member's value is its number in the newest file version, the number of atoms in one interaction, the layout of its
    parameter record (see `stream`), and its name in a `.top` file. Where a record holds two states, state A comes
    first.
    """

    BOND = 0, 2, "4r", "[ bonds ] type 1"
    G96_BOND = 1, 2, "4r", "[ bonds ] type 2"
    MORSE = 2, 2, "6r", "[ bonds ] type 3"
    CUBIC_BOND = 3, 2, "3r", "[ bonds ] type 4 (cubic)"
    CONNECTION = 4, 2, "", "[ bonds ] type 5"
    HARMONIC = 5, 2, "4r", "[ bonds ] type 6"
    FENE = 6, 2, "2r", "[ bonds ] type 7 (FENE)"
    TABLE_BOND = 7, 2, "r i r", "[ bonds ] type 8 (tabulated)"
    TABLE_SPRING = 8, 2, "r i r", "[ bonds ] type 9 (tabulated)"
    RESTRAINT_BOND = 9, 2, "8r", "[ bonds ] type 10 (restraint potential)"
    ANGLE = 10, 3, "4r", "[ angles ] type 1"
    G96_ANGLE = 11, 3, "4r", "[ angles ] type 2"
    RESTRICTED_ANGLE = 12, 3, "4r", "[ angles ] type 10"
    LINEAR_ANGLE = 13, 3, "4r", "[ angles ] type 9 (linear)"
    BOND_BOND = 14, 3, "3r", "[ angles ] type 3 (cross bond-bond)"
    BOND_ANGLE = 15, 3, "4r", "[ angles ] type 4 (cross bond-angle)"
    UREY_BRADLEY = 16, 3, "8r", "[ angles ] type 5"
    QUARTIC_ANGLE = 17, 3, "6r", "[ angles ] type 6 (quartic)"
    TABLE_ANGLE = 18, 3, "r i r", "[ angles ] type 8 (tabulated)"
    PROPER = 19, 4, "4r i", "[ dihedrals ] type 1 or 9"
    RYCKAERT_BELLEMANS = 20, 4, "12r", "[ dihedrals ] type 3"
    RESTRICTED_DIHEDRAL = 21, 4, "4r", "[ dihedrals ] type 10 (restricted)"
    BENDING_TORSION = 22, 4, "12r", "[ dihedrals ] type 11 (combined bending-torsion)"
    FOURIER = 23, 4, "12r", "[ dihedrals ] type 5"
    IMPROPER = 24, 4, "4r", "[ dihedrals ] type 2"
    PERIODIC_IMPROPER = 25, 4, "4r i", "[ dihedrals ] type 4"
    TABLE_DIHEDRAL = 26, 4, "r i r", "[ dihedrals ] type 8 (tabulated)"
    CMAP = 27, 5, "2i", "[ cmap ]"
    BORN_12 = 28, 2, "", "implicit-solvent"
    BORN_13 = 29, 2, "", "implicit-solvent"
    BORN_14 = 30, 2, "", "implicit-solvent"
    PAIR = 33, 2, "4r", "[ pairs ] type 1"
    CHARGED_PAIR = 35, 2, "5r", "[ pairs ] type 2"
    NONBONDED_PAIR = 36, 2, "4r", "[ pairs_nb ]"
    LENNARD_JONES = 37, 2, "2r", "[ defaults ] nbfunc 1"
    BUCKINGHAM = 38, 2, "3r", "[ defaults ] nbfunc 2 (Buckingham)"
    POLARIZATION = 48, 2, "r", "[ polarization ] type 1"
    WATER_POLARIZATION = 49, 5, "6r", "[ water_polarization ]"
    THOLE = 50, 4, "3r", "[ thole_polarization ]"
    ANHARMONIC_POLARIZATION = 51, 2, "3r", "[ polarization ] type 2"
    POSITION_RESTRAINT = 52, 1, "12r", "[ position_restraints ] type 1"
    FLAT_BOTTOMED = 53, 1, "i 5r", "[ position_restraints ] type 2 (flat-bottomed)"
    DISTANCE_RESTRAINT = 54, 2, "2i 4r", "[ distance_restraints ]"
    ORIENTATION_RESTRAINT = 56, 2, "3i 3r", "[ orientation_restraints ]"
    ANGLE_RESTRAINT = 58, 4, "4r i", "[ angle_restraints ]"
    Z_ANGLE_RESTRAINT = 59, 2, "4r i", "[ angle_restraints_z ]"
    DIHEDRAL_RESTRAINT = 60, 4, "6r", "[ dihedral_restraints ]"
    CONSTRAINT = 62, 2, "2r", "[ constraints ] type 1"
    UNCONNECTED_CONSTRAINT = 63, 2, "2r", "[ constraints ] type 2"
    SETTLE = 64, 3, "2r", "[ settles ]"
    SITE_1 = 65, 2, "", "[ virtual_sites1 ]"
    SITE_2 = 66, 3, "r", "[ virtual_sites2 ] type 1"
    SITE_2FD = 67, 3, "r", "[ virtual_sites2 ] type 2"
    SITE_3 = 68, 4, "2r", "[ virtual_sites3 ] type 1"
    SITE_3FD = 69, 4, "2r", "[ virtual_sites3 ] type 2"
    SITE_3FAD = 70, 4, "2r", "[ virtual_sites3 ] type 3"
    SITE_3OUT = 71, 4, "3r", "[ virtual_sites3 ] type 4"
    SITE_4FD = 72, 5, "3r", "[ virtual_sites4 ] type 1 (4fd)"
    SITE_4FDN = 73, 5, "3r", "[ virtual_sites4 ] type 2"
    SITE_N = 74, 2, "i r", "[ virtual_sitesn ]"

    def __init__(self, number: int, atoms: int, layout: str, directive: str):
        self.number = number
        self.atoms = atoms
        self.directive = directive
        self._layout = layout

    def layout(self, version: int) -> str:
        """Return the layout of the parameter record in a file of this version."""
        until, earlier = _EARLIER_LAYOUTS.get(self, (0, ""))
        return earlier if version < until else self._layout


_EARLIER_LAYOUTS = {
    Function.RESTRICTED_ANGLE: (versions.RESTRICTED_STATE_B, "2r"),
    Function.RESTRICTED_DIHEDRAL: (versions.RESTRICTED_STATE_B, "2r"),
    Function.BENDING_TORSION: (versions.RESTRICTED_STATE_B, "6r"),
    Function.THOLE: (versions.SHORT_THOLE, "4r"),
    **dict.fromkeys((Function.BORN_12, Function.BORN_13, Function.BORN_14), (versions.NO_IMPLICIT_SOLVENT, "5r")),
}
"""For each record that has changed, the file version that changed it and the layout before that."""
_FUNCTION_COUNT = 95
"""The number of function types in the newest file version."""
_ADDED_IN = {
    65: versions.SITE_1,
    67: versions.SITE_2FD,
    76: versions.INTERNAL_PARAMETERS,
    78: versions.NEURAL_POTENTIAL,
}
"""The file version that inserted each of these numbers, shifting all higher ones."""


@cache
def numbering(version: int) -> tuple[Function | None, ...]:
    """Return the function type of each number in a file of this version, or None where it only names an energy."""
    known = {function.number: function for function in Function}
    return tuple(known.get(number) for number in range(_FUNCTION_COUNT) if version >= _ADDED_IN.get(number, 0))
