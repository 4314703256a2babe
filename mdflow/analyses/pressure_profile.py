"""`[pressure_profile]`: the pressure tensor in slabs, on the Harasima or the Irving-Kirkwood contour."""

from typing import Any, ClassVar

import numpy as np

from mdflow.analyses.base import AnalysisSetup, Batch, ComputeFn, Need, SectionBuilder
from mdflow.analyses.base.analysis import FramesFn
from mdflow.analyses.base.section import Dataset
from mdflow.analyses.base.slabs import SLAB_DEFAULTS, SLAB_KEYS, SlabLayout
from mdflow.analyses.pressure import ESTIMATE_NOTE
from mdflow.analyses.pressure.local import ContourFn, LocalPressure, hamiltonian_of
from mdflow.analyses.pressure.meaning import HARASIMA, IRVING_KIRKWOOD, profile_variable
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model import validators
from mdflow.model.arrays import Array
from mdflow.model.variable import Variable
from mdflow.physics.algebra import broadcast_frames, ordered_sum, symmetrised
from mdflow.physics.geometry.box import volumes
from mdflow.physics.geometry.slabs import Slabs
from mdflow.physics.partition.summation import Summation
from mdflow.physics.stress.contours import Contour, Harasima, IrvingKirkwood
from mdflow.physics.stress.force_field import plan_harasima, plan_irving_kirkwood

_OPTION_DEFAULTS: dict[str, Any] = {"contour": HARASIMA, "by_term": False}


class PressureProfile(LocalPressure):
    """The pressure tensor in slabs along one axis, as a whole and perhaps by part.

    The output `contour` has the batch's `Contour`, which places further terms in the same slabs.
    """

    keys: ClassVar[validators.KeyTable] = {
        **SLAB_KEYS,
        "contour": validators.one_of(HARASIMA, IRVING_KIRKWOOD),
        "by_term": validators.BOOLEAN,
    }
    requires = frozenset({Need.VIRIAL, "surface_tension", "local_motion"})
    title = "Pressure profile"

    def __init__(self, keys: dict[str, Any], setup: AnalysisSetup) -> None:
        self.settings = SLAB_DEFAULTS | _OPTION_DEFAULTS | keys
        self._layout = SlabLayout.of("pressure_profile", self.settings, setup)
        self._to_pressure = setup.units.pressure
        self._by_term, self._on_lines = self.settings["by_term"], self.settings["contour"] == IRVING_KIRKWOOD
        virial = None
        if self._on_lines:
            virial = plan_irving_kirkwood(hamiltonian_of(setup), self._layout.count, by_term=self._by_term)
        elif self._by_term:
            virial = plan_harasima(hamiltonian_of(setup))
        self.requires |= self._use(virial)
        self.extra_cost = 2 if virial else 0

        long_name = f"pressure in slabs along {self.settings['axis']}"
        self.variables = (profile_variable("pressure_profile", long_name, setup, ESTIMATE_NOTE),)
        if self._by_term:
            terms = profile_variable("pressure_profile_terms", f"parts of the {long_name}", setup, ESTIMATE_NOTE)
            self.variables += (terms._replace(dims=("frame", "part", "bin", "i", "j")),)

    def identity(self) -> dict[str, Any]:
        """Return the settings. The options have no entry at their defaults, so that older stores still resume."""
        settings = {key: value for key, value in self.settings.items() if (key, value) not in _OPTION_DEFAULTS.items()}
        return settings | self._layout.identity()

    def labels(self) -> dict[Variable, Any]:
        labels: dict[Variable, Any] = self._layout.labels("bin")
        if self._by_term and self._virial:
            labels[Variable("part", ("part",), "1", "part of the pressure")] = np.array(self._virial.parts)
        return labels

    def bind_contour(self, backend: Backend) -> ContourFn:
        layout = self._layout
        slabs = Slabs(backend, layout.axis, layout.count, layout.centre)

        def contour_of(batch: Batch) -> Contour:
            if "contour" not in batch.outputs:
                batch.outputs["contour"] = (
                    IrvingKirkwood(backend, slabs.places(batch.positions, batch.box))
                    if self._on_lines
                    else Harasima(backend, slabs.coordinates(batch.positions, batch.box), layout.count)
                )
            return batch.outputs["contour"]

        return contour_of

    def bind_summation(self, backend: Backend, summation: Summation) -> FramesFn:
        if not summation.slabs:
            return super().bind_summation(backend, summation)
        contour_of = self.bind_contour(backend)

        def with_places(batch: Batch) -> DeviceFrames:
            contour = contour_of(batch)
            assert isinstance(contour, IrvingKirkwood)
            return batch.frames._replace(slab_places=contour.places)

        return with_places

    def bind(self, backend: Backend) -> ComputeFn:
        xp, parts_of = backend.xp, self.bind_parts(backend)

        def compute(batch: Batch) -> dict[str, Array]:
            sums = symmetrised(parts_of(batch))
            scale = self._to_pressure * self._layout.count / volumes(batch.box)
            scale = xp.where(xp.isnan(batch.outputs["surface_tension"]), xp.nan, scale)
            parts = sums * broadcast_frames(scale, sums)
            return {"pressure_profile": ordered_sum(parts), "pressure_profile_terms": parts}

        return compute

    @classmethod
    def report(cls, ds: Dataset, section: SectionBuilder) -> None:
        section.add_lateral_pressure(ds)
