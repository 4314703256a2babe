"""`[pressure_profile]`: each atom's share of the pressure, summed in the atom's slab."""

from typing import Any, ClassVar

import numpy as np

from mdflow.analyses.base import Analysis, AnalysisSetup, Batch, ComputeFn, Need, SectionBuilder
from mdflow.analyses.base.section import Dataset
from mdflow.analyses.pressure import ESTIMATE_NOTE
from mdflow.backends.protocol import Backend
from mdflow.io.fingerprint import digest_integers
from mdflow.model import validators
from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.model.variable import Variable
from mdflow.physics.algebra import broadcast_frames, symmetrised
from mdflow.physics.geometry.box import volumes
from mdflow.physics.geometry.slabs import CentringGroup, Slabs

_AXES = ("x", "y", "z")
_CONTOUR_NOTE = "on the Harasima contour the lateral components are meaningful, and the normal one is not"


class PressureProfile(Analysis):
    """The pressure tensor in slabs along one axis, on the Harasima contour.

    An atom's share of the virial and of the kinetic term counts in the slab that holds the atom.
    """

    keys: ClassVar[validators.KeyTable] = {
        "axis": validators.one_of(*_AXES),
        "bins": validators.integer(1, 10_000),
        "center": validators.TEXT,
    }
    requires = frozenset({Need.ATOM_SHARES, "surface_tension", "motion_shares"})
    title = "Pressure profile"

    def __init__(self, keys: dict[str, Any], setup: AnalysisSetup) -> None:
        self.settings = {"axis": "z", "bins": 100} | keys
        long_name = f"pressure in slabs along {self.settings['axis']}; use the lateral components only"
        self.variables = (
            Variable(
                "pressure_profile", ("frame", "bin", "i", "j"), "bar", long_name, f"{_CONTOUR_NOTE}; {ESTIMATE_NOTE}"
            ),
        )
        self._centre = _select_centre(keys["center"], setup) if "center" in keys else None
        self._to_pressure = setup.units.pressure

    def identity(self) -> dict[str, Any]:
        if not (centre := self._centre):
            return self.settings
        groups = [centre.molecule_atoms] if centre.atoms is None else [centre.molecule_atoms, centre.atoms]
        return self.settings | {"center": " ".join(map(digest_integers, groups))}

    def labels(self) -> dict[Variable, Any]:
        bins = self.settings["bins"]
        origin = "the group's centre" if self._centre else "the origin"
        middles = (np.arange(bins) + 0.5) / bins - (0.5 if self._centre else 0)
        return {Variable("bin", ("bin",), "1", f"middle of the slab, as a fraction of the cell from {origin}"): middles}

    def bind(self, backend: Backend) -> ComputeFn:
        xp, bins = backend.xp, self.settings["bins"]
        slabs = Slabs(backend, _AXES.index(self.settings["axis"]), bins, self._centre)

        def compute(batch: Batch) -> dict[str, Array]:
            slab_of_atom = slabs.of_atoms(batch.positions, batch.box)
            sums = backend.sum_by(batch.totals.atom_virial + batch.outputs["motion_shares"], slab_of_atom, bins)
            scale = self._to_pressure * bins / volumes(batch.box)
            scale = xp.where(xp.isnan(batch.outputs["surface_tension"]), xp.nan, scale)
            return {"pressure_profile": symmetrised(sums) * broadcast_frames(scale, sums), "slab_of_atom": slab_of_atom}

        return compute

    @classmethod
    def report(cls, ds: Dataset, section: SectionBuilder) -> None:
        section.add_plot("profile", ds)
        section.add_note("The mean of the two lateral components.")
        section.add_comment(ds.pressure_profile)


def _select_centre(selection: str, setup: AnalysisSetup) -> CentringGroup:
    """Return the group that the key `center` selects, whose centre of mass is kept in the middle of the profile."""
    atoms = setup.select("pressure_profile.center", selection)
    masses, molecules = setup.system.atoms.masses, setup.system.atoms.molecules
    if not masses[atoms].any():
        raise InputError(f"{setup.origin}: 'pressure_profile.center': the atoms of {selection!r} have no mass")
    molecule_atoms = np.flatnonzero(np.isin(molecules, molecules[atoms]))
    if np.count_nonzero(masses[molecule_atoms]) == np.count_nonzero(masses[atoms]):
        return CentringGroup(atoms, masses[atoms])
    return CentringGroup(molecule_atoms, masses[molecule_atoms], atoms, masses[atoms] / masses[atoms].sum())
