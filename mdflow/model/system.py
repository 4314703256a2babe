"""What a topology file holds, in mdflow's units and free of any engine's conventions.

Atom indices are 0-based, int32 and global; reals are float64.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from mdflow.model.arrays import Bools, Ints, Reals, Texts

Method: TypeAlias = Literal["pme", "reaction-field", "cutoff", "none"]
LjModifier: TypeAlias = Literal["none", "potential-shift", "potential-switch", "force-switch"]
CoulombModifier: TypeAlias = Literal["none", "potential-shift"]
Scheme: TypeAlias = Literal["leap-frog", "velocity-verlet"]
"""A leap-frog frame holds the velocities of half a step earlier, and a velocity Verlet frame its own."""
Periodicity: TypeAlias = Literal["xyz", "xy", "no", "screw"]
SiteKind: TypeAlias = Literal["linear", "2fd", "3fd", "3fad", "3out", "4fdn", "local"]

HEAVIEST_HYDROGEN = 4.2
"""In amu, after repartitioning."""
WATER_MASSES = 17.5, 22.5
"""In amu. A water molecule of any isotopes lies between these."""


@dataclass(frozen=True)
class Segments:
    """Runs of whole residues, named as MDAnalysis names them. Every array has one entry for each segment."""

    names: Texts
    chains: Texts
    molecule_types: Texts


@dataclass(frozen=True)
class Atoms:
    """Who each atom is. Every array has one entry for each atom, and a text is empty where the topology has none."""

    names: Texts
    types: Texts
    atomic_numbers: Ints
    """0 where the topology names no element."""
    masses: Reals
    charges: Reals | None
    residue_names: Texts
    residue_numbers: Ints
    """As the engine's own tools print them."""
    insertion_codes: Texts
    residues: Ints
    """Counts residues from 0 through the whole system."""
    molecules: Ints
    """Counts molecules from 0 through the whole system."""
    segments: Ints
    """Index into `System.segments`, whose long names would take hundreds of bytes for each atom."""

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class Bonded:
    """Interactions that share a key of `FORMS` and the entry of `TERMS` that they count towards."""

    form: str
    term: str
    atoms: Ints
    """(interaction, atom), along the chain of bonds."""
    parameters: Reals
    """(interaction, parameter), in the form's order."""

    def only(self, rows: Bools | np.bool_) -> "Bonded":
        return replace(self, atoms=self.atoms[rows], parameters=self.parameters[rows])


@dataclass(frozen=True)
class Cmap:
    """Corrections over two adjoining dihedrals: phi of atoms 0 to 3, and psi of atoms 1 to 4."""

    atoms: Ints
    """(interaction, 5)"""
    grid: Ints
    """(interaction,) index into `nodes`."""
    nodes: Reals
    """(grid, phi, psi, 4): V, dV/dphi, dV/dpsi and d2V/dphi dpsi, per radian. Both axes start at -pi."""


@dataclass(frozen=True)
class Restraints:
    """Springs `sum(k d^2) / 2` to the points `offset + fraction @ box`. All but `atoms` are (restraint, xyz)."""

    atoms: Ints
    k: Reals
    offset: Reals
    fraction: Reals


@dataclass(frozen=True)
class Sites:
    """Virtual sites of one kind.

    A row of `atoms` is the site, its anchor and its other parents. With a, b, c the vectors from the anchor to
    those, and p, q, s the row of `parameters`, the site lies at the anchor plus:

    - linear: p a. Rows that share a site (and its anchor) add up, so this is any weighted mean of atoms.
    - 2fd: p unit(a)
    - 3fd: q unit(a + p (b - a))
    - 3fad: p unit(a) + q unit(the part of b - a that is normal to a)
    - 3out: p a + q b + s (a x b)
    - 4fdn: s unit((p b - a) x (q c - a))
    - local: o + p unit(x) + q unit(z x x) + s unit(z), where z = x x y. The row goes on with the weights of a, b and c
      in o, in x and in y.

    Parents may be sites themselves.
    """

    kind: SiteKind
    atoms: Ints
    parameters: Reals

    def only(self, rows: Bools) -> "Sites":
        return Sites(self.kind, self.atoms[rows], self.parameters[rows])


@dataclass(frozen=True)
class Exclusions:
    """Pairs without a nonbonded interaction, as symmetric CSR. Rows ascend, and no atom lists itself."""

    offsets: Ints
    indices: Ints


@dataclass(frozen=True)
class Dispersion:
    """Which parts of the Lennard-Jones tail beyond the cutoff are added back."""

    repulsion: bool
    virial: bool
    pairs: Literal["unexcluded", "unordered", "ordered"] = "unexcluded"
    """Those that the mean is over. The last two count an atom with itself: there are N (N + 1) / 2 and N^2."""
    shifts: bool = True
    """Whether it makes up for a shift or a force switch too, as it always does for a potential switch."""


PME_ORDERS = range(3, 13)


@dataclass(frozen=True)
class Nonbonded:
    """How pairs are cut off and how the long range is treated."""

    method: Method | None
    """None where the topology states none. The cutoff is then only the one that is usual with its engine."""
    cutoff: float
    """Infinite where there is none."""
    lj_cutoff: float
    lj_modifier: LjModifier
    lj_switch: float
    """NaN where the topology has none."""
    coulomb_modifier: CoulombModifier
    dispersion: Dispersion | None
    epsilon_r: float
    """May be infinite, like `epsilon_rf`."""
    epsilon_rf: float
    ewald_rtol: float
    """erfc(alpha cutoff), which fixes alpha."""
    pme_grid: tuple[int, int, int]
    """Zeros where the topology has none."""
    pme_order: int
    pme_points: tuple[float, float, float] | None = None
    """Where the engine derives its grid from alpha: the points along each axis, divided by alpha."""
    periodic: bool = True
    usual_dispersion: Dispersion = Dispersion(repulsion=False, virial=True)
    """The engine's kind, should the correction be turned on."""
    modifier_varies: bool = False
    """Whether the format's engines have no common default for `lj_modifier`, so that the workflow must give it."""
    strict_exclusions: bool = False
    """Whether excluded pairs feel nothing at all. If not, they feel the reaction field within the cutoff, as each atom
    feels its own, and the mesh beyond it."""
    net_charge_term: bool = True
    """Whether PME includes the energy with a uniform charge that neutralises the box. OpenMM before 8.3 did not."""


@dataclass(frozen=True)
class Unsupported:
    """Physics that the topology holds and mdflow lacks."""

    feature: str
    """Named as the engine's own input names it."""
    ignore: str | None = None
    """For a bias: the entry of `[input] ignore` that leaves it out."""


@dataclass(frozen=True)
class ForceField:
    """Everything that has an energy. It is complete only if `System.unsupported` is empty."""

    charges: Reals
    lj_types: Ints
    lj_table: Reals
    """(type, type, 2): c6 and c12."""
    exclusions: Exclusions
    nonbonded: Nonbonded
    bonded: tuple[Bonded, ...] = ()
    cmap: Cmap | None = None
    restraints: Restraints | None = None
    sites: tuple[Sites, ...] = ()


@dataclass(frozen=True)
class Constraints:
    """Fixed distances, which have no energy."""

    pairs: Ints
    """(constraint, 2)"""
    lengths: Reals
    waters: Ints
    """(water, 3): O, H, H."""
    water_lengths: Reals
    """(water, 2): O-H and H-H."""
    known: bool = True
    """False where neither the topology nor the workflow states them."""


@dataclass(frozen=True)
class UnmodelledStep:
    """Something that moved the atoms otherwise than the plain scheme would, in ways that a frame does not record."""

    feature: str
    """Named as the engine's own input names it."""
    interval: int = 1
    phases: tuple[int, ...] = (0,)
    """It changes the pressure of the frames whose step, modulo `interval`, is one of these."""


@dataclass(frozen=True)
class Dynamics:
    """How the engine moved the atoms."""

    scheme: Scheme | None
    """The nearest to the engine's integrator, or None for one whose frames are not thermal, such as a minimiser."""
    integrator: str
    checked: bool
    """Whether the scheme is known to give this integrator's pressure."""
    dt: float
    temperatures: tuple[float, ...]
    """The reference temperature of each coupling group. Empty if there is none, or if it changes during the run."""
    frozen: Bools
    """(atom, xyz)"""
    unmodelled_steps: tuple[UnmodelledStep, ...] = ()
    no_fixed_temperature: str | None = None
    """The option that leaves the run without one, such as annealing, named as the engine's own input names it."""


@dataclass(frozen=True)
class System:
    """One topology."""

    atoms: Atoms
    segments: Segments
    bonds: Ints
    """(bond, 2): the chemical bonds, whether springs or constraints hold them. A pair may repeat."""
    tethers: Ints
    """(pair, 2): other springs and constraints within a molecule, such as an elastic network's."""
    force_field: ForceField | None
    constraints: Constraints
    dynamics: Dynamics | None = None
    unsupported: tuple[Unsupported, ...] = ()
    guessed: bool = False
    """Whether the file lists no bonds, so that residues stand for molecules. It may lack masses too."""
    apparent_bonds: Ints = field(default_factory=lambda: np.empty((0, 2), np.int32))
    """(bond, 2): some bonds to hydrogen that the coordinates of such a file show. They serve only to check frames."""
    reduced_units: bool = False
    """Whether all numbers are in the simulation's own units, in which Boltzmann's constant is 1."""
    alchemical: bool = False
    """Whether it is a free-energy topology, whose atoms may overlap and whose bonds may change their lengths."""
    periodicity: Periodicity = "xyz"
    """The axes along which the engine took the box as periodic."""

    @property
    def sites(self) -> tuple[Sites, ...]:
        return self.force_field.sites if self.force_field else ()

    @property
    def links(self) -> Ints:
        """What holds molecules together, and what MDAnalysis counts as bonds."""
        return np.concatenate([self.bonds, self.tethers])
