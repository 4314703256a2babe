"""The correction of the pressure and its profile for the bias that a trajectory's rounding causes.

Rounding moves each coordinate by an error of mean 0 and variance `rounding^2 / 12`. The pressure is convex in most
distances, so its mean shifts by half that variance times its Laplacian: about 6 bar in water at XTC's usual precision
of 0.001 nm. To measure that, a trial evaluates a frame as it is, and then with errors `+e` and `-e` of a known
variance. The mean of the last two, less the first, keeps the second order and cancels the first.

The bias is measured once for a job, on its first rounded frames, so that it stays the same as the trajectory grows.
Every worker repeats the measurement and finds the same bits.
"""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from mdflow.analyses.base import Analysis, AnalysisSetup, Batch, ComputeFn, Probe
from mdflow.analyses.pressure.local import ContourFn, LocalPressure, hamiltonian_of
from mdflow.analyses.pressure.meaning import profile_variable
from mdflow.analyses.pressure.tension import surface_tension
from mdflow.backends.protocol import Backend
from mdflow.io.topology.assembly import distinct_rows
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.variable import Variable
from mdflow.physics.algebra import broadcast_frames, ordered_sum, symmetrised
from mdflow.physics.forcefield.slab import check_periodic_boxes
from mdflow.physics.geometry.box import volumes
from mdflow.physics.sanity_checks.bond_limits import COARSEST_ROUNDING, shortest_bond
from mdflow.physics.stress.contours import Harasima
from mdflow.physics.stress.force_field import plan_harasima

_EvaluateFn: TypeAlias = Callable[[FrameIndex, Frames], dict[str, Reals]]

_TARGET_ERROR, _MAX_ERROR = 0.2, 1.0
"""Standard errors of the bias's diagonal, in bar: the one at which trials stop, and the largest that is accepted."""
_MIN_TRIAL_ROUNDING = 0.004
"""The finest rounding that a trial imitates, in nm. The bias of a finer one is measured here and scaled down.

At this rounding the fourth order is still below 1% of the second, and the signal stands far above the noise of the
pairs that the errors move across the cutoff.
"""
_MAX_TRIALS, _MAX_ATOM_TRIALS = 1024, 2_000_000
"""The limits on the number of trials, and on that number times the atoms. Five rounds are allowed in any case."""
_ATOMS_PER_ROUND = 30_000
"""Trials are taken in rounds of about this many atoms, and of 3 to 24 frames."""
_OUTLIER_FACTOR = 10
"""A trial whose bias is over this many times the median holds a clash, and is left out of the mean."""
_MAX_TRIAL_FRAMES = 16
"""The most frames on which trials are made. A shorter job uses a power of two, so that growth seldom changes them."""
_MAX_KINDS = 4096
"""The limit on the kinds of atom. Beyond it, atoms are told apart by their Lennard-Jones type alone."""
_BIAS_LONG_NAME = "bias of the coordinates' rounding, which has been taken out of"
_ADVICE = "Use a finer trajectory or, to keep the bias in the pressure, add --set pressure.rounding_correction=false"


class _Trial(NamedTuple):
    """The bias that one frame shows under one set of errors."""

    diagonal: Reals
    """The diagonal of the pressure's bias at the frame's own rounding, in bar."""
    tensors: Reals
    """The bias times the volume at a rounding of 1 nm, (row, i, j): the total, then each part of each kind of atom."""


class RoundingCorrection(Analysis):
    """An analysis that subtracts the bias from the outputs of `[pressure]` and `[pressure_profile]`, and stores it."""

    provides = frozenset({"pressure", "surface_tension", "pressure_profile", "pressure_profile_terms"})
    trial_frames: FrameIndex

    def __init__(self, setup: AnalysisSetup, pressure: Analysis) -> None:
        super().__init__({}, setup)
        rounding = setup.frames.locations["rounding"]
        system = setup.system
        if rounding.max() > COARSEST_ROUNDING * shortest_bond(system):
            raise InputError(
                f"{setup.frames.describe(int(rounding.argmax()))} is rounded to {rounding.max():g} nm, which bends the "
                f"molecules so much that the bias of the pressure cannot be taken out. {_ADVICE}"
            )
        self._pressure = pressure
        self._has_profile = "pressure_profile" in setup.analyses
        self.requires = frozenset({"pressure", "pressure_profile"} if self._has_profile else {"pressure"})
        self._to_pressure = setup.units.pressure
        assert system.force_field
        self._cutoff = max(system.force_field.nonbonded.cutoff, system.force_field.nonbonded.lj_cutoff)
        self._slab = system.force_field.nonbonded.slab
        self.variables = (Variable("pressure_bias", ("frame", "i", "j"), "bar", f"{_BIAS_LONG_NAME} the pressure"),)
        if self._has_profile:
            self.variables += (profile_variable("pressure_profile_bias", f"{_BIAS_LONG_NAME} the profile", setup),)
        rounded = np.flatnonzero(rounding)[:_MAX_TRIAL_FRAMES]
        rounded = rounded[: 1 << (len(rounded).bit_length() - 1)]
        # The trials go backwards, since a large system needs only a few, and a run's start is the least typical of it.
        self.trial_frames = FrameIndex(setup.frames.files, setup.frames.locations[rounded[::-1]])
        # A frozen atom stays where the starting structure has it, which has no more digits than an XTC.
        self._mobile = ~system.dynamics.frozen if system.dynamics else np.True_
        self._shares = _SharesByKind(setup) if self._has_profile else None
        self._total_bias: Reals | None = None
        """The bias of the pressure times the volume at a rounding of 1 nm, (i, j), once it has been measured."""
        self._bias_by_kind: Reals | None = None
        """The share of `_total_bias` that one atom of each kind has, (part, kind, i, j)."""

    def calibrated(self, probe: Probe) -> "RoundingCorrection":
        """Measure the bias, and return a copy of this analysis that holds it."""
        if self._total_bias is not None:
            return self
        analyses = self._pressure, *([self._shares] if self._shares else [])
        trials = self._trials(probe, probe.load(analyses))
        mean = self._converged_mean(trials, probe.atoms)
        result = copy.copy(self)
        result._total_bias = mean[0]
        if shares := self._shares:
            result._bias_by_kind = mean[1:].reshape(*shares.shape, 3, 3) / np.bincount(shares.kinds)[:, None, None]
            if shares.by_term:  # The parts come from loops of their own, and must add up to the same bias.
                result._total_bias = symmetrised(mean[1:].sum(axis=0))
        return result

    def _converged_mean(self, trials: Iterator[_Trial], atoms: int) -> Reals:
        """Take trials until the bias is known well enough, and return the mean of their `tensors`."""
        round_size = min(max(_ATOMS_PER_ROUND // atoms, 3), 24)
        max_trials = max(_MAX_ATOM_TRIALS // atoms, 5 * round_size)
        taken: list[_Trial] = []
        error = math.inf
        while error > _TARGET_ERROR and len(taken) < max_trials and (more := list(islice(trials, round_size))):
            taken += more
            diagonals, tensors = map(np.array, zip(*taken, strict=True))
            magnitudes = np.abs(diagonals).sum(axis=1)
            inliers = magnitudes <= _OUTLIER_FACTOR * np.median(magnitudes)
            error = diagonals[inliers].std(axis=0).max() / math.sqrt(max(inliers.sum() - 1, 1))
        if not taken:  # No trial frame has a finite pressure. The job reports the cause when it evaluates them.
            return np.full((1 + (math.prod(self._shares.shape) if self._shares else 0), 3, 3), np.nan)
        # At a fine rounding, so large an error comes only from frames whose pressures differ by far more than it.
        if error > _MAX_ERROR and self.trial_frames.locations["rounding"].max() > _MIN_TRIAL_ROUNDING:
            raise InputError(
                f"{self.trial_frames.describe(0)} is rounded so coarsely that the bias of the pressure is known "
                f"only to {error:.1f} bar after {len(taken)} trials. {_ADVICE}"
            )
        return tensors[inliers].mean(axis=0)

    def _trials(self, probe: Probe, evaluate: _EvaluateFn) -> Iterator[_Trial]:
        """Yield trials on each of the frames in turn, but skip those that are damaged or have no finite pressure."""
        for number in range(_MAX_TRIALS):
            index = self.trial_frames[number % len(self.trial_frames) :][:1]
            with suppress(InputError):  # The job reports a damaged frame when it evaluates it.
                frame = probe.read(index)
                rounding = float(index.locations["rounding"][0])
                check_periodic_boxes(index, frame.box, self._cutoff, self._slab)
                trial_rounding = max(rounding, _MIN_TRIAL_ROUNDING)
                # Errors of one size and random signs have the variance of a rounding's, and give less noise.
                signs = np.random.default_rng(number).integers(0, 2, frame.positions.shape) * 2 - 1
                errors = trial_rounding / math.sqrt(12) * signs * self._mobile
                values = []
                for factor in (0, 1, -1):
                    outputs = evaluate(index, Frames(frame.positions + factor * errors, frame.box))
                    shares = [outputs["shares_by_kind"].reshape(-1, 3, 3)] if self._shares else []
                    values.append(np.concatenate([outputs["pressure"] * volumes(frame.box), *shares]))
                bias = ((values[1] + values[2]) / 2 - values[0]) / trial_rounding**2
                if np.isfinite(bias).all():
                    yield _Trial(bias[0].diagonal() * rounding**2 / volumes(frame.box), bias)

    def bind(self, backend: Backend) -> ComputeFn:
        assert self._total_bias is not None, "A pipeline measures the bias before it loads its analyses."
        xp = backend.xp
        total = xp.asarray(self._total_bias)
        atom_biases = []
        if self._shares and self._bias_by_kind is not None:
            atom_biases = [xp.asarray(of_part[self._shares.kinds]) for of_part in symmetrised(self._bias_by_kind)]

        def compute(batch: Batch) -> dict[str, Array]:
            outputs = batch.outputs
            scale = xp.asarray(batch.rounding.astype(float) ** 2 / volumes(batch.host_box))
            bias = broadcast_frames(scale, outputs["pressure"]) * total
            corrected = {"pressure_bias": bias, "pressure": outputs["pressure"] - bias}
            corrected["surface_tension"] = surface_tension(corrected["pressure"], batch.box)
            if atom_biases:
                sums = xp.stack([outputs["contour"].of_atoms(of_part) for of_part in atom_biases], axis=1)
                of_parts = sums * broadcast_frames(scale * sums.shape[2], sums)
                bias = ordered_sum(of_parts)
                corrected |= {"pressure_profile_bias": bias, "pressure_profile": outputs["pressure_profile"] - bias}
                corrected["pressure_profile_terms"] = outputs["pressure_profile_terms"] - of_parts
            return corrected

        return compute


class _SharesByKind(LocalPressure):
    """An analysis for the trials, which sums the atoms' shares of the pressure times the volume by kind of atom."""

    variables = (
        Variable("shares_by_kind", ("frame", "part", "atom kind", "i", "j"), "bar nm^3", "shares of the pressure"),
    )

    def __init__(self, setup: AnalysisSetup) -> None:
        self.kinds, self._to_pressure = _kinds_of_atom(setup), setup.units.pressure
        self.by_term = setup.tables.get("pressure_profile", {}).get("by_term", False)
        virial = plan_harasima(hamiltonian_of(setup)) if self.by_term else None
        self.requires = self._use(virial)
        self.shape = len(virial.parts) if virial else 1, int(self.kinds.max()) + 1
        """The numbers of parts and of kinds."""

    def bind_contour(self, backend: Backend) -> ContourFn:
        xp, kinds = backend.xp, backend.xp.asarray(self.kinds.astype(float))
        return lambda batch: Harasima(backend, xp.broadcast_to(kinds, batch.positions.shape[:2]), self.shape[1])

    def bind(self, backend: Backend) -> ComputeFn:
        parts_of = self.bind_parts(backend)
        return lambda batch: {"shares_by_kind": self._to_pressure * parts_of(batch)}


def _kinds_of_atom(setup: AnalysisSetup) -> Ints:
    """Return each atom's kind. Atoms of a kind have the same type, mass and charge, and equal shares of the bias."""
    field = setup.system.force_field
    assert field
    columns = np.column_stack([field.lj_types, setup.system.atoms.masses, field.charges])
    distinct, kinds = distinct_rows(columns)
    return kinds if len(distinct) <= _MAX_KINDS else distinct_rows(columns[:, :1])[1]
