"""Terms that depend on no position: self energies, the net charge and the dispersion tail."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdflow.backends.protocol import Backend, DeviceFrames, Operator
from mdflow.model.arrays import Reals
from mdflow.model.forms import TERMS
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.physics.geometry.box import volumes


class AnalyticCorrection(NamedTuple):
    """An energy `constant + energy_volume / V`, and an isotropic virial `virial_volume / V`."""

    term: str
    shares: Reals
    """Each atom's. They add up to 1."""
    constant: float = 0.0
    energy_volume: float = 0.0
    virial_volume: float = 0.0


def correction_operator(backend: Backend, corrections: Sequence[AnalyticCorrection], wanted: ComputeFlags) -> Operator:
    xp = backend.xp
    shares, identity = [xp.asarray(part.shares) for part in corrections if wanted.per_atom], xp.eye(3)

    def add(frames: DeviceFrames, sums: Sums) -> None:
        volume = volumes(frames.host_box)
        energies = [part.constant + part.energy_volume / volume for part in corrections]
        virials = [part.virial_volume / volume for part in corrections]
        by_term = np.zeros(sums.energy.shape)
        for part, energy in zip(corrections, energies, strict=True):
            by_term[:, TERMS.index(part.term)] += energy
        sums.energy[...] += xp.asarray(by_term)
        if wanted.virial:
            sums.virial[...] += xp.asarray(np.multiply.outer(sum(virials), np.eye(3)))
        if wanted.per_atom:
            energy, virial = (
                sum(xp.asarray(whole[:, None]) * share for whole, share in zip(wholes, shares, strict=True))
                for wholes in (energies, virials)
            )
            sums.atom_energy[...] += energy
            sums.atom_virial[...] += xp.asarray(virial)[..., None, None] * identity

    return add
