"""Terms that depend on no position: self energies, the net charge and the dispersion tail."""

from typing import NamedTuple

import numpy as np

from mdflow.model.arrays import Reals
from mdflow.model.forms import TERMS
from mdflow.model.sums import Sums
from mdflow.physics.box import volumes


class Background(NamedTuple):
    """An energy `constant + energy_volume / V`, and an isotropic virial `virial_volume / V`."""

    term: str
    constant: float = 0.0
    energy_volume: float = 0.0
    virial_volume: float = 0.0

    def add(self, box: Reals, sums: Sums) -> None:
        """On the host, in float64."""
        volume = volumes(box)
        sums.energy[:, TERMS.index(self.term)] += self.constant + self.energy_volume / volume
        if sums.virial is not None:
            sums.virial[...] += (self.virial_volume / volume)[:, None, None] * np.eye(3)
