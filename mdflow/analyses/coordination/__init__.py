"""`[coordination.NAME]`: any number of coordination numbers, with their gradients and their counts for each atom."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mdflow.analyses.base import Analysis, AnalysisSetup, Batch, ComputeFn, Fault, FramesFn, Need, SectionBuilder
from mdflow.analyses.base.section import DataArray as DataArray
from mdflow.analyses.base.section import Dataset
from mdflow.analyses.coordination.members import Members, locator, select_members, spreader
from mdflow.backends.images import images_to_try
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.io.fingerprint import digest
from mdflow.model import validators
from mdflow.model.arrays import Array, Reals
from mdflow.model.arrays import Bools as Bools
from mdflow.model.errors import InputError, error_context
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import REAL
from mdflow.model.variable import Variable
from mdflow.physics.geometry.box import fill_missing_boxes, periodic_box, refuse_box, unusable_box
from mdflow.physics.observables import switching
from mdflow.physics.observables.coordination import (
    NO_SELVES,
    CoordinationCounter,
    CoordinationSum,
    plan_count,
    unsearchable_box,
)
from mdflow.physics.observables.switching import Switching
from mdflow.physics.partition.summation import Summation

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_SWITCHES: dict[str, Any] = dict.fromkeys(("center1", "center2", "per_atom"), False)
_PAIRS_TO_AN_ATOM = 2000
"""So many pairs take about as long as one atom's share of a frame's whole energy, on either device."""
_MAX_FIGURES, _MAX_ROWS = 12, 200
"""The most coordination numbers that the report draws, and that it lists."""
_SPARSE = 1 / 4
"""A gradient is stored compressed if less than this share of it belongs to the groups."""
_ONE_KIND = (
    "so their coordination numbers would count different pairs; leave those frames out, or count no periodic images in "
    "any with --set input.use_box=false"
)
_LOST_BOX = f"has no box, though the first frame has one, {_ONE_KIND}"
_GAINED_BOX = f"has a box, though the first frame has none, {_ONE_KIND}"


@dataclass(frozen=True)
class _Definition:
    name: str
    settings: dict[str, Any]
    groups: tuple[Members, ...]
    count: CoordinationSum

    @property
    def pairs(self) -> int:
        first, *second = (group.points for group in self.groups)
        return first * second[0] - len(self.count.pairs.exclusions.indices) // 2 if second else math.comb(first, 2)

    @property
    def summation(self) -> Summation:
        return self.count.summation(self.name)

    @property
    def per_atom(self) -> Variable:
        described = f"coordination {self.name} of each atom of its group1"
        return Variable(f"{self.name}_per_atom", ("frame", f"{self.name}_atom"), "1", described)


class Coordination(Analysis):
    keys: ClassVar[validators.KeyTable] = {
        validators.ANY_NAME: {
            "group1": validators.TEXT,
            "group2": validators.TEXT,
            **switching.KEYS,
            **dict.fromkeys(_SWITCHES, validators.SWITCH),
        }
    }
    requires = frozenset({Need.IMAGES})
    title = "Coordination"

    def __init__(self, keys: dict[str, Any], setup: AnalysisSetup) -> None:
        if not keys:
            raise InputError(f"{setup.origin}: [coordination] defines nothing; add a table [coordination.NAME]")
        self._definitions = found = [_define(name, table, setup) for name, table in keys.items()]
        self.summations = tuple(each.summation for each in found)
        self._stored, self._in_topology = setup.stored, setup.present
        self.settings = {each.name: each.settings for each in found}
        self._counted = [each for each in found if each.count.wanted.per_atom]
        for name in (names := {each.name for each in self._counted}):
            if f"{name}_per" in names:
                raise InputError(f"{setup.origin}: the coordinations {name} and {name}_per both need {name}_per_atom")
        self.variables = (
            Variable("coordination", ("frame", "cv"), "1", "coordination number"),
            *([self._gradient(setup)] if any(each.count.wanted.forces for each in found) else []),
            *(each.per_atom for each in self._counted),
        )
        self._periodicity, self._length_unit = setup.system.periodicity, setup.units.name("nm")
        if self._periodicity == "screw":
            raise InputError(f"{setup.topology.path}: uses pbc = screw, whose images mdflow cannot count")
        self.check_boxes(setup.frames, setup.first_frame.box)
        self._boxed = bool(setup.first_frame.box.any())
        first_box = periodic_box(None, setup.first_frame.positions, setup.first_frame.box, self._periodicity)
        self._tiled = {
            each.name for each in found if images_to_try(fill_missing_boxes(first_box), each.count.pairs.cutoff).any()
        }
        every_pair = sum(each.pairs for each in found if each.name in self._tiled)
        self.extra_cost = every_pair // (_PAIRS_TO_AN_ATOM * len(setup.present))
        if setup.system.guessed and any(group.centre for each in found for group in each.groups):
            setup.warn(
                "guessed-molecules",
                f"{setup.topology.path.name}: has no bonds, so a centre's residues stand for its molecules; "
                "masses that it lacks are guessed from the names",
            )

    def _gradient(self, setup: AnalysisSetup) -> Variable:
        wanted = [each for each in self._definitions if each.count.wanted.forces]
        rows = sum(int(np.isin(group.atoms, setup.stored).sum()) for each in wanted for group in each.groups)
        sparse = rows < _SPARSE * len(self._definitions) * len(setup.stored)
        blank = tuple(place for place, each in enumerate(self._definitions) if not each.count.wanted.forces)
        return Variable(
            "coordination_gradient",
            ("frame", "cv", "atom", "xyz"),
            "1/nm",
            "gradient of the coordination number",
            "NaN for a cv whose gradient was not asked for" if blank else "",
            compressed_bytes=3 * rows * np.dtype(REAL[setup.precision]).itemsize if sparse else None,
            blank=blank,
        )

    def identity(self) -> dict[str, Any]:
        """Each has its place, since the order is that of `cv`."""
        return {
            each.name: each.settings
            | {f"group{number}": digest(group.atoms) for number, group in enumerate(each.groups, 1)}
            | {"place": place}
            | ({"centres": "gathered"} if any(group.is_gathered for group in each.groups) else {})
            | ({"pbc": self._periodicity} if self._periodicity != "xyz" else {})
            for place, each in enumerate(self._definitions)
        }

    def labels(self) -> dict[Variable, Any]:
        labels = {Variable("cv", ("cv",), "1", "name of the coordination"): np.array(list(self.settings), object)}
        for each in self._counted:
            _, dim = each.per_atom.dims
            indices = self._in_topology[each.groups[0].atoms].astype(np.int64)
            labels[Variable(dim, (dim,), "1", "index in the topology, from 0")] = indices
        return labels

    def describe(self) -> Iterator[tuple[str, list[str]]]:
        lines = []
        for each in self._definitions:
            reach = each.count.pairs.cutoff
            which = f"those within {reach:.3g} {self._length_unit}"
            if each.name in self._tiled:
                why = "for want of a tolerance or d_max" if math.isinf(reach) else "as its range is over half the box"
                which = f"all of them, {why}"
            lines.append(f"{each.name}: {each.pairs:,} pairs; it evaluates {which}")
        yield "Coordination", lines

    def check_boxes(self, index: FrameIndex, box: Reals) -> None:
        refuse_box(index, unusable_box(fill_missing_boxes(box, np.eye(3)), 0.0))
        for each in self._definitions:
            refuse_box(index, unsearchable_box(each.count, fill_missing_boxes(box)))

    def check_frames(self, frames: Frames, index: FrameIndex) -> Iterator[Fault]:
        yield Fault(frames.box.any(axis=(1, 2)) != self._boxed, _LOST_BOX if self._boxed else _GAINED_BOX)

    def bind_summation(self, backend: Backend, summation: Summation) -> FramesFn:
        (each,) = (each for each in self._definitions if each.summation.name == summation.name)
        locate, counter = locator(backend, each.groups), CoordinationCounter(backend, each.count)

        def view(batch: Batch) -> DeviceFrames:
            host_box = fill_missing_boxes(periodic_box(backend, batch.coordinates, batch.host_box, self._periodicity))
            box = backend.xp.asarray(host_box)
            return counter.view(locate(batch.coordinates, box), box, host_box)

        return view

    def bind(self, backend: Backend) -> ComputeFn:
        xp, stored = backend.xp, len(self._stored)
        loaded = [
            (
                each,
                CoordinationCounter(backend, each.count),
                spreader(backend, each.groups, self._stored) if each.count.wanted.forces else None,
            )
            for each in self._definitions
        ]

        def compute(batch: Batch) -> dict[str, Array]:
            shape, made, values, gradients = (len(batch.host_box), stored, 3), {}, [], []
            for each, counter, spread in loaded:
                counts = counter.counts(batch.sums[each.summation.name])
                values.append(counts.value)
                gradients.append(xp.astype(spread(counts.gradient), batch.real) if spread else None)
                if each.count.wanted.per_atom:
                    made[each.per_atom.name] = xp.astype(counts.per_point[:, : each.groups[0].points], batch.real)
            if any(gradient is not None for gradient in gradients):
                blank = xp.broadcast_to(xp.full((), xp.nan, dtype=batch.real), shape)
                made["coordination_gradient"] = xp.stack([blank if g is None else g for g in gradients], axis=1)
            return made | {"coordination": xp.stack(values, axis=1)}

        return compute

    @classmethod
    def report(cls, ds: Dataset, section: SectionBuilder) -> None:
        shown = section.thinned(ds.coordination.isel(cv=slice(_MAX_FIGURES)))
        section.add_series(*shown.transpose("cv", ...))
        for name in shown.cv.values:
            if f"{name}_per_atom" in ds:
                counts = ds[f"{name}_per_atom"].assign_coords(cv=name).assign_attrs(long_name="mean for each atom")
                section.add_plot("by_atom", counts, wide=False)
        section.add_means(ds.coordination.isel(cv=slice(_MAX_ROWS)))
        section.add_note("Each number is one sum over all its pairs.")
        if (count := ds.sizes["cv"]) > _MAX_FIGURES:
            section.add_note(
                f"Of {count:,}, the first {_MAX_FIGURES} are drawn and {min(count, _MAX_ROWS)} are listed."
            )


def _define(name: str, given: dict[str, Any], setup: AnalysisSetup) -> _Definition:
    keys = _SWITCHES | given
    with error_context(f"{setup.origin}: [coordination.{name}]" if _NAME.fullmatch(name) else setup.origin):
        _check(name, keys)
        function = Switching.of(keys)
    if function.n > function.m:
        setup.warn(
            "rising-switch",
            f"{setup.origin}: [coordination.{name}] has n > m, so it grows with the distance, and may overflow",
        )
    numbers = (1, 2) if "group2" in keys else (1,)
    first, *second = groups = tuple(
        select_members(f"coordination.{name}.group{k}", keys[f"group{k}"], setup, centre=keys[f"center{k}"])
        for k in numbers
    )
    selves = NO_SELVES
    if second and not (first.centre or second[0].centre):
        selves = np.column_stack(np.intersect1d(first.atoms, second[0].atoms, return_indices=True)[1:])
    others = second[0].points if second else 0
    count = plan_count(function, first.points, others, per_point=keys["per_atom"], selves=selves)
    own = {key: value for key, value in keys.items() if key not in switching.KEYS}
    return _Definition(name, own | function.settings, groups, count)


def _check(name: str, keys: dict[str, Any]) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"the coordination's name {name!r} must be a letter, and then letters, digits or underscores")
    for key in ("group1", "r0"):
        if key not in keys:
            raise InputError(f"the key '{key}' is missing")
    for key in ("center1", "center2"):
        if keys[key] and "group2" not in keys:
            raise InputError(f"'{key}' needs a 'group2'")
    if keys["center1"] and keys["per_atom"]:
        raise InputError("'per_atom' counts for the atoms of 'group1', which 'center1' replaces; swap the groups")
