"""Position restraints."""

from mdflow.backends.protocol import Backend, DeviceFrames, Operator
from mdflow.model.forms import TERMS
from mdflow.model.sums import Sums
from mdflow.model.system import Restraints
from mdflow.physics.scatter import Scatter, dot, total


def restraint_operator(backend: Backend, restraints: Restraints) -> Operator:
    xp = backend.xp
    atoms, k, offset, fraction = map(
        xp.asarray, (restraints.atoms, restraints.k, restraints.offset, restraints.fraction)
    )
    to_atoms = Scatter(xp, restraints.atoms)
    identity = xp.eye(3)

    def add(frames: DeviceFrames, sums: Sums) -> None:
        positions, box, _ = frames
        reference = offset + sum(fraction[:, cell, None] * box[:, None, cell] for cell in range(3))
        stretch = backend.nearest_image(positions[:, atoms] - reference, box)
        forces = -k * stretch
        sums.energy[:, TERMS.index("restraint")] -= total(dot(forces, stretch))[:, 0] / 2
        if sums.virial is not None:
            # GROMACS's definition: diagonal, and measured from the part of the reference that scales with the box.
            sums.virial[...] += total((stretch + offset) * forces)[:, None] * identity
        if sums.forces is not None:
            to_atoms.add(sums.forces, forces)

    return add
