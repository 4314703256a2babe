"""Position restraints."""

from mdflow.backends.protocol import Backend, DeviceFrames, Operator
from mdflow.model.forms import TERMS
from mdflow.model.sums import Sums
from mdflow.model.system import Restraints
from mdflow.physics.algebra import dot, matmul, ordered_sum


def restraint_operator(backend: Backend, restraints: Restraints) -> Operator:
    """Return an operator that adds the restraints' energy, virial, forces and per-atom shares to a batch's sums."""
    xp = backend.xp
    atoms, k, offset, fraction = map(
        xp.asarray, (restraints.atoms, restraints.k, restraints.offset, restraints.fraction)
    )
    identity = xp.eye(3)

    def add(frames: DeviceFrames, sums: Sums) -> None:
        positions, box, _ = frames
        displacements = backend.nearest_image(xp.take(positions, atoms, axis=1) - (offset + matmul(fraction, box)), box)
        forces = -k * displacements
        atom_count = positions.shape[1]
        energies = dot(forces, displacements)[..., 0] / -2
        # As in GROMACS, the virial is diagonal, and measured from the part of the reference that scales with the box.
        diagonals = (displacements + offset) * forces
        sums.energy[:, TERMS.index("restraint")] += ordered_sum(energies)
        if sums.virial is not None:
            sums.virial[...] += ordered_sum(diagonals)[..., None] * identity
        if sums.forces is not None:
            sums.forces[...] += backend.sum_by(forces, atoms, atom_count)
        if sums.atom_energy is not None:
            sums.atom_energy[...] += backend.sum_by(energies, atoms, atom_count)
            sums.atom_virial[...] += backend.sum_by(diagonals, atoms, atom_count)[..., None] * identity

    return add
