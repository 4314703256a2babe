"""The loops that physics hands to a back end: arrays, coefficients and the names of forms."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.system import Bonded, Exclusions


@dataclass(frozen=True)
class Coulomb:
    """U = qi qj (1/r - P(t)) and -U'/r = qi qj (1/r^3 + Q(t)), where t = 2 (r / cutoff)^2 - 1.

    Ewald screening, reaction field and plain cutoff differ only in the polynomials.
    """

    charges: Reals
    """Times the square root of the Coulomb constant."""
    polynomials: Reals
    """(2, power): P and Q, highest power first."""


@dataclass(frozen=True)
class ShiftedCoulomb:
    """U = qi qj (1 - (r / cutoff)^2)^2 / r, which falls smoothly to zero at the cutoff."""

    charges: Reals
    """Times the square root of the Coulomb constant."""


@dataclass(frozen=True)
class LennardJones:
    """U = S (c12 u12 - c6 u6), where u_n = r^-n + d^3 (a_n + b_n d) + c_n and d = max(r - switch, 0).

    S = 1 - 10 t^3 + 15 t^4 - 6 t^5, where t = fade d.
    """

    types: Ints
    table: Reals
    """(type, type, 2): c6 and c12."""
    switch: float
    fade: float
    corrections: Reals
    """(2, 3): a, b and c, for n = 6 and n = 12."""


@dataclass(frozen=True)
class StepFunction:
    """U = 1."""


@dataclass(frozen=True)
class RationalFunction:
    """U = max(0, (f - t) / (1 - t)), where f = (1 - s^n) / (1 - s^m) and s = max(r - d0, 0) / r0.

    Its forces are times r0, so that sums of them have the same range in any unit of length.

    With x = s^common, the smaller exponent is x^low and the larger x^(low + excess). Let G(k) = 1 + x + ... + x^(k-1),
    A = G(low) and C = x^low G(excess). Then U = (A - offset C) / (A + C), or 1 + gain C / A if n > m. Neither they nor
    their slopes cancel at s = 1. Beyond it, A and C are divided by the highest power of x, so that none overflows.
    """

    common: int
    low: int
    excess: int
    rising: bool
    """Whether n > m."""
    r0: float
    d0: float
    offset: float
    """t / (1 - t)"""
    gain: float
    """1 / (1 - t)"""


@dataclass(frozen=True)
class Pairs:
    """One pass over all pairs of `atoms` within the cutoff. Exclusions and potential are numbered as `atoms` is."""

    term: str | None
    """A sum that is no energy takes the place of the first term."""
    atoms: Ints
    exclusions: Exclusions
    cutoff: float
    potential: Coulomb | ShiftedCoulomb | LennardJones | StepFunction | RationalFunction
    split: int = 0
    """Unless it is 0, only the pairs between the first `split` atoms and the others. Put the larger side first."""
    stretch: Reals | None = None
    """A matrix that multiplies each pair's vector from the right, and shortens none. Forces are along the products."""

    @property
    def counting(self) -> bool:
        """Whether a pair counts once, at its nearest image, so that the cutoff may have any length."""
        return isinstance(self.potential, StepFunction | RationalFunction)

    @property
    def sides(self) -> tuple[range, ...]:
        """The first side's clusters look for neighbours among the last side's atoms."""
        count = len(self.atoms)
        return (range(self.split), range(self.split, count)) if self.split else (range(count),)


@dataclass(frozen=True)
class CmapPatches:
    """CMAP terms as bicubic patches."""

    atoms: Ints
    """(interaction, 5)"""
    grid: Ints
    coefficients: Reals
    """(grid, phi, psi, 4, 4): of u^i v^j, where u and v run from 0 to 1 across a patch."""


@dataclass(frozen=True)
class Mesh:
    """The reciprocal sum of smooth particle-mesh Ewald."""

    atoms: Ints
    charges: Reals
    """Times the square root of the Coulomb constant."""
    alpha: float
    order: int
    shape: tuple[int, int, int]
    deconvolution: Reals
    """1 / |b(k)|^2 of the B-splines, the three axes end to end."""
    sources: tuple[int, ...] = ()
    """With `Groups`: the bounds of runs of `atoms` that have one label, longest first. Each run gets a mesh of its
    own, whose potential is read at its own atoms and at all later ones."""


class Groups(NamedTuple):
    """Where pairs count in a matrix. Atoms with the same row and the same column share a *label*.

    A pair counts in the row of each atom and the column of the other: once, if that is one entry.
    """

    labels: Ints
    """(atom,)"""
    places: Ints
    """(label, 2): its row and its column, or -1 for none."""
    shape: tuple[int, int]


@dataclass(frozen=True)
class TermSet:
    """Any share of a system's interactions. The `Sums` of the shares add up to those of the whole."""

    bonded: tuple[Bonded, ...] = ()
    patches: CmapPatches | None = None
    pairs: tuple[Pairs, ...] = ()
    mesh: Mesh | None = None
    groups: Groups | None = None
    """If given, energies go to `Sums.by_group` and nowhere else, and all interactions are between two atoms."""


@dataclass(frozen=True)
class SettleWaters:
    """Rigid waters of one kind, for SETTLE. No atom is in two."""

    atoms: Array
    """(water, 3): O, H, H."""
    d_oh: float
    d_hh: float
    m_o: float
    m_h: float

    @property
    def shape(self) -> tuple[float, float, float, float, float]:
        """A hydrogen's mass and its share of the whole. Then, from the centre of mass: how far the oxygen lies along
        the axis, how far the hydrogens lie against it, and how far each lies across it."""
        share, height = self.m_h / (self.m_o + 2 * self.m_h), math.sqrt(self.d_oh**2 - self.d_hh**2 / 4)
        return self.m_h, share, 2 * share * height, (1 - 2 * share) * height, self.d_hh / 2


@dataclass(frozen=True)
class ShakeConstraints:
    """Constraints for SHAKE, sorted by group and then by colour.

    Groups share no atom, so each converges by itself. Nor do the constraints of one colour, so they are met at once.
    """

    pairs: Ints
    """(constraint, 2)"""
    lengths: Reals
    mobilities: Reals
    """(constraint, 2): the inverse masses."""
    colours: int
    starts: Ints
    """The first constraint of each (group, colour), and then their number."""
    tolerances: Reals
    """For each sweep that is allowed, the relative error in length at which to stop."""


CONTACT_BINS, CONTACT_BIN_RATIO = 32, 0.97
"""A histogram of contacts has this many bins. Each bin's lower edge is this fraction of its upper edge."""


@dataclass(frozen=True)
class ContactSample:
    """Heavy atoms of one kind of molecule, whose close contacts with each other are counted.

    Bin k of the histogram holds the pairs below `reach * CONTACT_BIN_RATIO**k` that no later bin holds.
    """

    atoms: Ints
    reach: float
    bonded_span: int
    """A pair whose atom indices differ by no more than this is left out, since it may be bonded."""


@dataclass(frozen=True)
class BondLimits:
    """Bonded pairs of atoms, with the lengths that each can have in a simulation."""

    atoms: Ints
    """(bond, 2)"""
    limits: Reals
    """(bond, 2): the shortest and the longest length."""
