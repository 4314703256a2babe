"""Notice, before any work, frames that do not fit their topology."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mdflow.io.trajectory.read import read_frames
from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex
from mdflow.model.system import Nonbonded, System
from mdflow.physics.ewald import alpha_for
from mdflow.physics.strain import LIKELY_CAUSES, Links, most_strained

_MOST_PARTS = 16
_COARSEST_MESH = 4.0
"""Spacing times alpha. Engines use about 0.4."""
_COARSEST_ROUNDING = 0.05
"""Of the shortest bond. An XTC's usual 0.001 nm is a hundredth of a bond to hydrogen."""


def strained_frames(system: System, links: Links, frames: FrameIndex) -> Iterator[str]:
    """At most one warning. A wrong order of atoms shows in all of a part's frames, so its first speaks for it."""
    starts = np.flatnonzero(np.diff(frames.locations["file"], prepend=-1))
    for start in starts[:: -(-len(starts) // _MOST_PARTS)] if len(links.atoms) else ():
        with suppress(InputError):  # Damage is reported when its turn comes.
            frame = read_frames(one := frames[start : start + 1], len(system.atoms))
            if found := most_strained(links, frame.positions[0], frame.box[0], one.locations["rounding"][0]):
                (first, second), length, rest = found
                names = " and ".join(f"{atom} {system.atoms.names[atom]}".strip() for atom in (first, second))
                yield (
                    f"{one.describe(0)} has the atoms {names} {length:.3g} nm apart, which is absurd for a bond of "
                    f"{rest:.3g} nm: {LIKELY_CAUSES}"
                )
                return


def coarse_rounding(links: Links, frames: FrameIndex) -> Iterator[str]:
    lengths, rounding = links.lengths, frames.locations["rounding"]
    if rounding.max() > _COARSEST_ROUNDING * lengths[lengths > 0].min(initial=np.inf):
        yield (
            f"{frames.describe(int(rounding.argmax()))} is rounded to {rounding.max():g} nm, which bends the molecules "
            "enough to spoil energies and forces"
        )


def coarse_mesh(settings: Nonbonded, frames: FrameIndex, box: Reals) -> Iterator[str]:
    if settings.method == "pme":
        spacing = (np.linalg.norm(box, axis=1) / settings.pme_grid).max()
        if spacing * alpha_for(settings.ewald_rtol, settings.cutoff) > _COARSEST_MESH:
            yield (
                f"{frames.describe(0)} has a box so large that the PME grid's points are {spacing:.3g} nm apart, which "
                "spoils the Coulomb energy; is the box a placeholder?"
            )
