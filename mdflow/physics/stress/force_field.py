"""The force field's virial by bin and by part: planned on the host, then evaluated batch by batch on a device."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.lines import Lines
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.system import Sites
from mdflow.model.terms import TermSet
from mdflow.physics.algebra import broadcast_frames
from mdflow.physics.forcefield.corrections import AnalyticCorrection
from mdflow.physics.forcefield.hamiltonian import ForceFieldEvaluator, Hamiltonian
from mdflow.physics.forcefield.slab import Wall, WallOperator
from mdflow.physics.geometry.box import volumes
from mdflow.physics.partition.summation import Summation
from mdflow.physics.stress.bonded import load_bonded_lines
from mdflow.physics.stress.contours import Contour, IrvingKirkwood, with_total
from mdflow.physics.stress.parts import COMMON_PARTS, divide_into_parts, has_interactions, without_interactions
from mdflow.physics.stress.sites import SiteLines

WHOLE = "all"
"""The only part of a profile that is not divided by term."""
_SHARES = ComputeFlags(virial=True, per_atom=True)


@dataclass(frozen=True)
class _Piece:
    """Some of a part's interactions, arranged by the way in which they reach the bins."""

    part: str
    at_atoms: Hamiltonian | None = None
    """The interactions whose virial counts at their atoms, as their per-atom shares."""
    is_mesh: bool = False
    """Whether the normal component of `at_atoms` and `corrections` is replaced by one that balances their forces."""
    corrections: tuple[AnalyticCorrection, ...] = ()
    on_lines: TermSet = field(default_factory=TermSet)
    """The pairs and the bonded terms whose virial is spread along lines."""
    walls: tuple[Wall, ...] = ()
    """The walls, whose virial is spread along the line from each atom straight to the wall."""

    @property
    def compute_flags(self) -> ComputeFlags:
        """The sums that `at_atoms` needs."""
        return _SHARES._replace(forces=self.is_mesh)


@dataclass(frozen=True)
class LocalVirial:
    """The plan for dividing a force field's virial among bins. Its arrays are on the host."""

    parts: tuple[str, ...]
    """The names of the parts, or `WHOLE` alone."""
    pieces: tuple[_Piece, ...]
    sites: tuple[Sites, ...]
    """The virtual sites as the Hamiltonian has them, or none if spreading their forces changes no bin."""
    atoms: int
    slabs: int
    """The number of slabs on the Irving-Kirkwood contour, or 0 on Harasima's."""

    @property
    def summations(self) -> tuple[Summation, ...]:
        """The loops that must have run. Those with `slabs` take frames with `slab_places`.

        On the Irving-Kirkwood contour, they also serve the job's totals with the pairs and the meshes.
        """
        summations = []
        for number, piece in enumerate(self.pieces):
            if piece.at_atoms:
                shares = piece.at_atoms.summation(piece.compute_flags)
                summations.append(shares._replace(name=f"shares {number}", in_totals=piece.is_mesh))
            if pairs := piece.on_lines.pairs:
                terms, flags = TermSet(pairs=pairs), ComputeFlags(virial=True, forces=True)
                summations.append(
                    Summation(f"lines {number}", terms, self.atoms, flags, slabs=self.slabs, in_totals=True)
                )
        return tuple(summations)

    def part_of(self, name: str) -> str:
        """Return the one of `parts` in which a part counts."""
        return WHOLE if self.parts == (WHOLE,) else name


def plan_harasima(whole: Hamiltonian) -> LocalVirial:
    """Plan the virial by part, with each atom's share in the atom's bin."""
    parts = divide_into_parts(whole)
    sites = whole.sites if whole.has_nonlinear_sites else ()
    return LocalVirial(_part_names(parts), tuple(_Piece(*item) for item in parts.items()), sites, whole.atoms, 0)


def plan_irving_kirkwood(whole: Hamiltonian, slabs: int, *, by_term: bool) -> LocalVirial:
    """Plan the virial along lines, by part or as a whole."""
    parts, nothing = divide_into_parts(whole), without_interactions(whole)
    pieces = []
    for name, own in parts.items():
        # The term of a net charge belongs to the mesh, as its wave of zero frequency.
        of_mesh = tuple(correction for correction in own.corrections if correction.term == "coulomb_recip")
        others = tuple(correction for correction in own.corrections if correction.term != "coulomb_recip")
        if own.terms.meshes:
            mesh = replace(nothing, terms=TermSet(meshes=own.terms.meshes), slab_corrections=own.slab_corrections)
            pieces.append(_Piece(name, mesh, is_mesh=True, corrections=of_mesh))
        external = replace(own, terms=TermSet(), corrections=(), slab_corrections=(), walls=())
        on_lines = replace(own.terms, meshes=()) if by_term else TermSet()
        at_atoms = external if has_interactions(external) else None
        pieces.append(_Piece(name, at_atoms, corrections=others, on_lines=on_lines, walls=own.walls))
    if not by_term:  # The GPU then takes Coulomb and Lennard-Jones in one pass.
        pieces.append(_Piece(WHOLE, on_lines=replace(whole.terms, meshes=())))
    return LocalVirial(_part_names(parts) if by_term else (WHOLE,), tuple(pieces), whole.sites, whole.atoms, slabs)


def _part_names(parts: Mapping[str, Hamiltonian]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*COMMON_PARTS, *parts]))


class LocalVirialEvaluator:
    """A `LocalVirial` on a device. Threads may share an instance."""

    def __init__(self, backend: Backend, plan: LocalVirial) -> None:
        self._pieces = [_PieceEvaluator(backend, piece, number) for number, piece in enumerate(plan.pieces)]
        self._sites = [SiteLines(backend, sites, plan.atoms) for sites in plan.sites]

    def __call__(
        self, frames: DeviceFrames, sums: Mapping[str, Sums], totals: Sums, contour: Contour
    ) -> Iterator[tuple[str, Array]]:
        """Yield the contributions to the bins, (frame, bin, i, j) in kJ/mol, each with the name of its part.

        `sums` has the results of the plan's summations, and `totals` those of the whole force field.
        """
        for piece in self._pieces:
            yield from ((piece.part, by_bin) for by_bin in piece(frames, sums, contour))
        first = 0
        for sites in self._sites:
            on_sites = totals.site_forces[:, first : first + sites.rows, :]
            yield from (("constraint", contour.of_lines(lines)) for lines in sites.lines(frames, on_sites))
            first += sites.rows


class _PieceEvaluator:
    """A `_Piece` on a device."""

    def __init__(self, backend: Backend, piece: _Piece, number: int) -> None:
        xp = self._xp = backend.xp
        self.part, self._piece, self._number = piece.part, piece, number
        self._shares = piece.at_atoms and ForceFieldEvaluator(backend, piece.at_atoms, piece.compute_flags)
        virials = sum(correction.virial_volume * correction.shares for correction in piece.corrections)
        self._corrections = xp.asarray(np.multiply.outer(virials, np.eye(3))) if piece.corrections else None
        """Each atom's share of the corrections' virial, times the volume."""
        self._lines = load_bonded_lines(backend, piece.on_lines)
        self._lines += map(backend.load_soft_lines, piece.on_lines.soft_pairs)
        self._walls = [(WallOperator(backend, wall), xp.asarray(wall.atoms)) for wall in piece.walls]
        self._up = xp.asarray([0.0, 0.0, 1.0])

    def __call__(self, frames: DeviceFrames, sums: Mapping[str, Sums], contour: Contour) -> Iterator[Array]:
        at_atoms = []
        if self._corrections is not None:
            by_bin = contour.of_atoms(self._corrections)
            at_atoms.append(by_bin / broadcast_frames(self._xp.asarray(volumes(frames.own_box)), by_bin))
        if self._shares:
            shares = self._shares.complete(frames, sums[f"shares {self._number}"])
            at_atoms.append(contour.of_atoms(shares.atom_virial))
        if not isinstance(contour, IrvingKirkwood):
            yield from at_atoms
            return
        yield from [contour.balanced(sum(at_atoms), shares.forces)] if self._piece.is_mesh else at_atoms
        if self._piece.on_lines.pairs:
            of_pairs = sums[f"lines {self._number}"]
            yield with_total(of_pairs.by_slab, of_pairs.virial)
        yield from (operator(frames, contour.places) for operator in self._lines)
        yield from (contour.of_lines(self._lines_to(wall, atoms, frames)) for wall, atoms in self._walls)

    def _lines_to(self, wall: WallOperator, atoms: Array, frames: DeviceFrames) -> Lines:
        """Return the lines from a wall's atoms straight to the wall, with the forces that they exert on it."""
        xp = self._xp
        sums = Sums.zeros(xp, len(frames.host_box), frames.positions.shape[1], ComputeFlags(forces=True))
        wall(frames, sums)
        arms = wall.distances(frames)[..., None] * (self._up if wall.wall.on_top else -self._up)
        return Lines(atoms, arms, -xp.take(sums.forces, atoms, axis=1))
