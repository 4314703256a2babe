"""Restoring the geometry of rigid waters, which the rounding of a compressed trajectory has blurred."""

from dataclasses import dataclass

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array
from mdflow.model.system import Sites, System
from mdflow.model.terms import SettleWaters
from mdflow.physics.constraints.solvers import kinds_of_water
from mdflow.physics.forcefield.sites import in_building_order, load_sites

MAX_ROUNDING_MOVE = 0.02
"""The move along an axis, in nm, from which a correction cannot be due to rounding.

Rounding to 0.01 nm, the coarsest in use, needs corrections of half this size.
"""


@dataclass(frozen=True)
class RigidWaterPlan:
    """The plan for restoring a system's rigid waters."""

    atoms: int
    """The number of atoms in the system."""
    kinds: tuple[SettleWaters, ...]
    sites: tuple[Sites, ...]
    """The virtual sites of four- and five-site waters, in the order in which they are built."""


def plan_rigid_water(system: System) -> RigidWaterPlan:
    """Collect the system's rigid waters by kind, and the virtual sites that are anchored on them."""
    waters, atoms = system.constraints.waters, len(system.atoms)
    sites = in_building_order([group.only(np.isin(group.atoms[:, 1], waters)) for group in system.sites], atoms)
    return RigidWaterPlan(atoms, kinds_of_water(waters, system.constraints.water_lengths, system.atoms.masses), sites)


class RigidWaterProjector:
    """A callable that moves each water's atoms onto its rigid geometry and rebuilds its virtual sites, on a device."""

    def __init__(self, backend: Backend, plan: RigidWaterPlan) -> None:
        self._backend = backend
        self._settlers = [backend.load_settle(kind, plan.atoms) for kind in plan.kinds]
        self._sites = [load_sites(backend, sites, plan.atoms) for sites in plan.sites]

    def __call__(self, positions: Array, box: Array) -> tuple[Array, Array]:
        """Return the restored positions, and for each frame whether some water was far from rigid.

        The positions are float64, and each atom stays in its periodic image.
        """
        xp = self._backend.xp
        restored = positions = xp.astype(positions, xp.float64)
        for settle in self._settlers:
            restored = settle(restored, restored, box, None, 1.0).positions
        deformed = ~xp.all(xp.abs(restored - positions) < MAX_ROUNDING_MOVE, axis=(1, 2))
        for sites in self._sites:
            restored = restored + self._backend.nearest_image(sites.place(restored, box) - restored, box)
        return restored, deformed
