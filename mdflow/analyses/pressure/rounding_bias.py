"""Take the bias of an XTC's rounding out of the pressure and its profile.

Rounding moves each coordinate by an error of mean 0 and variance `rounding^2 / 12`. The pressure is convex in most
distances, so its mean shifts by half that variance times its Laplacian: 8 bar in water at the usual 0.001 nm. To
measure that, a frame is evaluated as it is, and then with errors `+e` and `-e` of a known variance. The mean of the
last two, less the first, keeps the second order and loses the first.

The measurement is made once for a job, on frames from all over it, and depends on nothing but the job. Every worker
makes it for itself and finds the same bits.
"""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from mdflow.analyses.base import Analysis, AnalysisSetup, Batch, ComputeFn, Need, Probe
from mdflow.analyses.pressure.tension import surface_tension
from mdflow.backends.protocol import Backend
from mdflow.io.topology.assembly import distinct_rows
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.variable import Variable
from mdflow.physics.algebra import broadcast_frames, symmetrised
from mdflow.physics.geometry.box import check_boxes, volumes
from mdflow.physics.sanity_checks.bond_limits import COARSEST_ROUNDING, shortest_bond

Evaluate: TypeAlias = Callable[[FrameIndex, Frames], dict[str, Reals]]

_GOAL, _MAX_ERROR = 0.2, 1.0
"""Standard errors of the bias's diagonal, in bar: at the first the measurement stops, and above the second it fails."""
_PROBED_ROUNDING = 0.004
"""In nm. Finer roundings are measured at this one and scaled down. Its fourth order is still below 1% of the second,
and the signal stands far above the noise of the pairs that the errors move across the cutoff."""
_MAX_TRIALS, _MAX_ATOM_TRIALS = 1024, 2_000_000
_ATOMS_IN_A_ROUND = 30_000
"""Trials are taken in rounds of about this many atoms, and of 3 to 24 frames."""
_OUTLIER = 10
"""A trial that is this many times the median one holds a clash, and says nothing about the other frames."""
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_MAX_KINDS = 4096
_TAKEN_OUT = "bias of the XTC's rounding, which has been taken out of"
_OR_KEEP = "Use a finer trajectory or, to keep the bias in the pressure, add --set pressure.rounding_correction=false"


class _Trial(NamedTuple):
    """The bias that one frame shows under one set of errors."""

    diagonal: Reals
    """Of the pressure, in bar."""
    tensors: Reals
    """(1 + kind, i, j): the whole and each kind of atom's share, times the volume, at a rounding of 1."""


class RoundingCorrection(Analysis):
    """Corrects what `[pressure]` and `[pressure_profile]` have made, and stores the correction."""

    def __init__(self, setup: AnalysisSetup, pressure: Analysis) -> None:
        super().__init__({}, setup)
        rounding, system, units = setup.frames.locations["rounding"], setup.system, setup.units
        if rounding.max() > COARSEST_ROUNDING * shortest_bond(system):
            raise InputError(
                f"{setup.frames.describe(int(rounding.argmax()))} is rounded to {rounding.max():g} nm, which bends the "
                f"molecules so much that the bias of the pressure cannot be taken out. {_OR_KEEP}"
            )
        self._pressure, self._by_slab = pressure, "pressure_profile" in setup.analyses
        self._to_pressure = units.pressure
        assert system.force_field
        self._cutoff = max(system.force_field.nonbonded.cutoff, system.force_field.nonbonded.lj_cutoff)
        self.variables = (Variable("pressure_bias", ("frame", "i", "j"), "bar", f"{_TAKEN_OUT} the pressure"),)
        if self._by_slab:
            dims = "frame", "bin", "i", "j"
            self.variables += (Variable("pressure_profile_bias", dims, "bar", f"{_TAKEN_OUT} the profile"),)
        # However many of these are used, they are spread evenly over the job.
        rounded = np.flatnonzero(rounding)
        places = (0.5 + _GOLDEN_RATIO * np.arange(_MAX_TRIALS)) % 1
        self._sample = FrameIndex(
            setup.frames.files, setup.frames.locations[rounded[(places * len(rounded)).astype(int)]]
        )
        # A frozen atom stays where the starting structure has it, which has no more digits than an XTC.
        self._mobile = ~system.dynamics.frozen if system.dynamics else np.True_
        self._kinds = _kinds_of_atom(setup) if self._by_slab else None
        self._total: Reals | None = None
        """(i, j): the bias of the pressure times the volume, at a rounding of 1."""
        self._of_kinds: Reals | None = None
        """(kind, i, j): one atom's share of that."""

    def calibrated(self, probe: Probe) -> "RoundingCorrection":
        """Return a copy that knows the bias."""
        analyses = self._pressure, *([] if self._kinds is None else [_SharesByKind(self._kinds, self._to_pressure)])
        trials = self._trials(probe, probe.load(analyses))
        mean, result = self._mean_of(trials, probe.atoms), copy.copy(self)
        result._total = mean[0]
        if self._kinds is not None:
            result._of_kinds = mean[1:] / np.bincount(self._kinds)[:, None, None]
        return result

    def _mean_of(self, trials: Iterator[_Trial], atoms: int) -> Reals:
        """Take trials until their mean is known well enough, and return that of their `tensors`."""
        in_a_round = min(max(_ATOMS_IN_A_ROUND // atoms, 3), 24)
        most, taken, error = max(_MAX_ATOM_TRIALS // atoms, 5 * in_a_round), list[_Trial](), math.inf
        while error > _GOAL and len(taken) < most and (more := list(islice(trials, in_a_round))):
            taken += more
            diagonals, tensors = map(np.array, zip(*taken, strict=True))
            sizes = np.abs(diagonals).sum(axis=1)
            sound = sizes <= _OUTLIER * np.median(sizes)
            error = diagonals[sound].std(axis=0).max() / math.sqrt(max(sound.sum() - 1, 1))
        if not taken:  # No frame has a pressure, which each will report for itself.
            return np.full((1 if self._kinds is None else int(self._kinds.max()) + 2, 3, 3), np.nan)
        # At the usual rounding, only frames that differ greatly leave such an error, which is small beside their own.
        if error > _MAX_ERROR and self._sample.locations["rounding"].max() > _PROBED_ROUNDING:
            raise InputError(
                f"{self._sample.describe(0)} is rounded so coarsely that the bias of the pressure is known only to "
                f"{error:.1f} bar after {len(taken)} trials. {_OR_KEEP}"
            )
        return tensors[sound].mean(axis=0)

    def _trials(self, probe: Probe, evaluate: Evaluate) -> Iterator[_Trial]:
        for number in range(len(self._sample)):
            one = self._sample[number : number + 1]
            with suppress(InputError):  # A damaged frame is reported when its turn comes.
                frame, rounding = probe.read(one), float(one.locations["rounding"][0])
                check_boxes(one, frame.box, self._cutoff)
                probed = max(rounding, _PROBED_ROUNDING)
                # Errors of one size and random signs have the variance of a rounding's, and give less noise.
                signs = np.random.default_rng(number).integers(0, 2, frame.positions.shape) * 2 - 1
                errors, values = probed / math.sqrt(12) * signs * self._mobile, []
                for factor in (0, 1, -1):
                    made = evaluate(one, Frames(frame.positions + factor * errors, frame.box))
                    shares = [made["shares_by_kind"][0]] if self._kinds is not None else []
                    values.append(np.concatenate([made["pressure"] * volumes(frame.box), *shares]))
                bias = ((values[1] + values[2]) / 2 - values[0]) / probed**2
                if np.isfinite(bias).all():
                    yield _Trial(bias[0].diagonal() * rounding**2 / volumes(frame.box), bias)

    def bind(self, backend: Backend) -> ComputeFn:
        assert self._total is not None, "A pipeline measures the bias before it loads its analyses."
        xp, total = backend.xp, backend.xp.asarray(self._total)
        of_atoms = None if self._of_kinds is None else xp.asarray(symmetrised(self._of_kinds)[self._kinds])

        def compute(batch: Batch) -> dict[str, Array]:
            scale, made = xp.asarray(batch.rounding.astype(float) ** 2 / volumes(batch.host_box)), batch.outputs
            bias = broadcast_frames(scale, made["pressure"]) * total
            corrected = {"pressure_bias": bias, "pressure": made["pressure"] - bias}
            corrected["surface_tension"] = surface_tension(corrected["pressure"], batch.box)
            if of_atoms is not None:
                slabs, bins = made["slab_of_atom"], made["pressure_profile"].shape[1]
                sums = backend.sum_by(xp.broadcast_to(of_atoms, (*slabs.shape, 3, 3)), slabs, bins)
                bias = sums * broadcast_frames(scale * bins, sums)
                corrected |= {"pressure_profile_bias": bias, "pressure_profile": made["pressure_profile"] - bias}
            return corrected

        return compute


class _SharesByKind(Analysis):
    """Sums the atoms' shares of the pressure, times the volume, over each kind of atom."""

    variables = (Variable("shares_by_kind", ("frame", "atom kind", "i", "j"), "bar nm^3", "shares of the pressure"),)
    requires = frozenset({Need.ATOM_SHARES})

    def __init__(self, kinds: Ints, to_pressure: float) -> None:
        self._kinds, self._to_pressure = kinds, to_pressure

    def bind(self, backend: Backend) -> ComputeFn:
        kinds, count = backend.xp.asarray(self._kinds), int(self._kinds.max()) + 1

        def compute(batch: Batch) -> dict[str, Array]:
            shares = batch.totals.atom_virial + batch.outputs["motion_shares"]
            return {"shares_by_kind": self._to_pressure * backend.sum_by(shares, kinds, count)}

        return compute


def _kinds_of_atom(setup: AnalysisSetup) -> Ints:
    """Number the atoms that have the same type, mass and charge. They get the same share of the bias."""
    field = setup.system.force_field
    assert field
    columns = np.column_stack([field.lj_types, setup.system.atoms.masses, field.charges])
    distinct, kinds = distinct_rows(columns)
    return kinds if len(distinct) <= _MAX_KINDS else distinct_rows(columns[:, :1])[1]
