"""Analytic corrections, which depend on no position: self energies, the net charge term and the dispersion tail."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdflow.backends.protocol import Backend, DeviceFrames, Operator
from mdflow.model.arrays import Array, Reals
from mdflow.model.forms import TERMS
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.physics.geometry.box import volumes


class AnalyticCorrection(NamedTuple):
    """An energy `constant + energy_volume / V` and an isotropic virial `virial_volume / V`, where V is the volume."""

    term: str
    """The entry of `TERMS` that the energy counts towards."""
    shares: Reals
    """Each atom's share of the correction, as fractions that add up to 1 unless the correction is zero."""
    constant: float = 0.0
    energy_volume: float = 0.0
    virial_volume: float = 0.0


def correction_operator(
    backend: Backend, corrections: Sequence[AnalyticCorrection], compute_flags: ComputeFlags
) -> Operator:
    """Return an operator that adds the corrections to the sums of a batch."""
    xp = backend.xp
    add_shares = _share_operator(backend, corrections) if compute_flags.per_atom else None

    def add(frames: DeviceFrames, sums: Sums) -> None:
        volume = volumes(frames.own_box)
        energies = [correction.constant + correction.energy_volume / volume for correction in corrections]
        virials = [correction.virial_volume / volume for correction in corrections]
        by_term = np.zeros(sums.energy.shape)
        for correction, energy in zip(corrections, energies, strict=True):
            by_term[:, TERMS.index(correction.term)] += energy
        sums.energy[...] += xp.asarray(by_term)
        if compute_flags.virial:
            sums.virial[...] += xp.asarray(np.multiply.outer(sum(virials), np.eye(3)))
        if add_shares:
            add_shares(frames, sums)

    return add


def _share_operator(backend: Backend, corrections: Sequence[AnalyticCorrection]) -> Operator:
    """Return an operator that adds the corrections to the atoms' shares alone."""
    xp = backend.xp

    def by_atom(coefficients: list[float]) -> Array:
        """Return each atom's share of one coefficient of all the corrections, or None if they all lack it."""
        shares = (factor * correction.shares for factor, correction in zip(coefficients, corrections, strict=True))
        return xp.asarray(sum(shares)) if any(coefficients) else None

    constant = by_atom([correction.constant for correction in corrections])
    energy_volume = by_atom([correction.energy_volume for correction in corrections])
    virial_volume = by_atom([correction.virial_volume for correction in corrections])

    def add(frames: DeviceFrames, sums: Sums) -> None:
        volume = xp.asarray(volumes(frames.own_box)[:, None])
        if constant is not None:
            sums.atom_energy[...] += constant
        if energy_volume is not None:
            sums.atom_energy[...] += energy_volume / volume
        if virial_volume is not None:
            entries = xp.reshape(sums.atom_virial, (*sums.atom_energy.shape, 9), copy=False)
            entries[..., ::4] += (virial_volume / volume)[..., None]  # These are the diagonals.

    return add
