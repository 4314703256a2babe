"""`settle` and `harmonic_dihedral`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdflow.kernels import arguments
from mdflow.kernels.frames import View
from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.model.forms import TERMS
from mdflow.model.system import Bonded
from mdflow.model.terms import SettleWaters


@dataclass(frozen=True, eq=False)
class RigidWaters:
    positions: Array
    """`new` plus the corrections, each atom in its own image."""
    velocities: Array
    """The given ones plus correction / dt, or None."""
    virial: Array
    """(3, 3) for each frame: the sum of old position (x) mass * correction / dt^2. None without dt."""


def settle(
    old: Array,
    new: Array,
    waters: Array,
    *,
    d_oh: float,
    d_hh: float,
    m_o: float,
    m_h: float,
    box: Array = None,
    velocities: Array = None,
    dt: float | None = None,
) -> RigidWaters:
    """Make waters rigid after a step, by forces along their old bonds (Miyamoto and Kollman, 1992).

    Args:
        old: The positions before the step.
        new: The positions after it. Atoms may have changed image.
        waters: (n, 3) atom indices: O, H, H. Other atoms are left as they are.
        d_oh: The O-H distance.
        d_hh: The H-H distance.
        m_o: The oxygen's mass.
        m_h: A hydrogen's mass.
        box: Needed if waters are split across it.
        velocities: To correct, which needs `dt`.
        dt: The time step.
    """
    shape = [arguments.positive(*item) for item in {"d_oh": d_oh, "d_hh": d_hh, "m_o": m_o, "m_h": m_h}.items()]
    if shape[1] >= 2 * shape[0]:
        raise InputError(f"d_hh = {shape[1]:g} must be less than twice d_oh = {shape[0]:g}")
    if velocities is not None and dt is None:
        raise InputError("velocities can be corrected only with the time step dt")
    step = 1.0 if dt is None else arguments.positive("dt", dt)
    with arguments.namespace(old, new, waters, box, velocities) as xp:
        old = arguments.vectors(xp, "old", old)
        new = arguments.vectors(xp, "new", new, old)
        given = [new] if velocities is None else [new, arguments.vectors(xp, "velocities", velocities, old)]
        waters = arguments.indices(xp, "waters", waters, old.shape[-2], 3, distinct=True)
        view = View(xp, box, old, *given)
        if old.size and waters.size:
            solve = view.backend.settler(SettleWaters(waters, *shape), old.shape[-2])

            def on_batch(box: Array, old: Array, new: Array, velocities: Array = None) -> list[Array]:
                return [array for array in solve(old, new, box, velocities, step) if array is not None]

            *solved, virial = view.map(on_batch, old, *given)
            if not xp.isfinite(virial).all():
                raise _unsolved(xp, solved[0], waters)
            results = [view.corrected(*pair) for pair in zip(solved, given, strict=True)]
        else:
            results, virial = [array.copy() for array in given], xp.zeros((*old.shape[:-2], 3, 3))
        return RigidWaters(
            positions=results[0],
            velocities=None if velocities is None else results[1],
            virial=None if dt is None else view.tensors(virial, np.float64),
        )


def _unsolved(xp: Any, positions: Array, waters: Array) -> InputError:
    failed = ~xp.isfinite(positions[..., waters, :]).all(axis=(-2, -1))
    frame, water = divmod(int(failed.argmax()), len(waters))
    return InputError(
        f"SETTLE cannot solve water {water} (atoms {waters[water].tolist()})"
        f"{f' in frame {frame}' if positions.ndim == 3 else ''}: its atoms are too far from its shape, are not "
        "finite, or lay in a line. A water that is split across the box needs `box`"
    )


@dataclass(frozen=True, eq=False)
class Dihedrals:
    energy: Array
    """One float64 for each frame."""
    forces: Array
    atom_energy: Array
    """A quarter of each dihedral's energy goes to each of its atoms."""
    atom_virial: Array
    """(3, 3) for each atom: likewise, of the sum of r_i f_j."""


def harmonic_dihedral(
    positions: Array, quads: Array, *, k: Array, sign: Array, n: Array, phi0: Array = 0.0, box: Array = None
) -> Dihedrals:
    """U = k/2 (1 + sign cos(n phi - phi0)), where phi has IUPAC's sign and is pi for trans.

    Each parameter is one number, or one for each quad.

    Args:
        positions: The atoms.
        quads: (n, 4) atom indices, along the chain of bonds.
        k: An energy.
        sign: 1 or -1.
        n: A whole number.
        phi0: In radians.
        box: Needed if molecules are split across it.
    """
    with arguments.namespace(positions, quads, k, sign, n, phi0, box) as xp:
        positions = arguments.vectors(xp, "positions", positions)
        quads = arguments.indices(xp, "quads", quads, positions.shape[-2], 4)
        repeats = (quads[:, :, None] == quads[:, None, :]).sum(axis=(1, 2)) > 4
        arguments.refuse_any("quads", quads, repeats, "names an atom twice")
        named = {"k": k, "sign": sign, "n": n, "phi0": phi0}
        k, sign, n, phi0 = (
            _parameter(arguments.home(xp, value), name, value, len(quads)) for name, value in named.items()
        )
        arguments.refuse_any("sign", sign, abs(sign) != 1, "must be 1 or -1")
        arguments.refuse_any("n", n, n % 1 != 0, "must be a whole number")
        view = View(xp, box, positions)
        if not (positions.size and quads.size):
            zeros = (xp.zeros((*positions.shape[:-1], *shape), positions.dtype) for shape in ((3,), (), (3, 3)))
            return Dihedrals(xp.zeros(positions.shape[:-2])[()], *zeros)

        phase = xp.asarray(phi0) + xp.asarray(math.pi * (sign < 0))
        columns = (xp.broadcast_to(xp.asarray(column), len(quads)) for column in (phase, k / 2, n))
        group = Bonded("periodic_dihedral", "dihedral", quads, xp.stack(list(columns), axis=1))

        def on_batch(box: Array, positions: Array) -> list[Array]:
            sums = view.backend.evaluate_bonded(group, positions, box)
            return [sums.energy[:, TERMS.index(group.term)], sums.forces, sums.atom_energy, sums.atom_virial]

        energy, forces, atom_energy, atom_virial = view.map(on_batch, positions)
        return Dihedrals(
            energy=energy,
            forces=view.vectors(forces, positions),
            atom_energy=atom_energy.astype(positions.dtype, copy=False),
            atom_virial=view.tensors(atom_virial, positions.dtype),
        )


def _parameter(xp: Any, name: str, value: Any, count: int) -> Array:
    array = arguments.numbers(xp, name, value).astype(np.float64)
    if array.shape not in ((), (count,)):
        raise InputError(f"{name} must be one number, or one for each of the {count} quads, not {array.shape}")
    arguments.refuse_any(name, array, ~xp.isfinite(array), "must be finite")
    return array
