"""A store against GROMACS's energy file, term by term."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mdflow.model.arrays import Bools, Reals
from mdflow.model.errors import InputError
from mdflow.model.units import MOLECULAR
from mdflow.model.warnings import WarningCode
from mdflow.results.compare.alignment import Alignment, align
from mdflow.results.compare.causes import ESTIMATE, INEXACT, NET_CHARGE, TUNING
from mdflow.results.compare.edr import Edr, read_edr
from mdflow.results.compare.names import GROMACS_NAMES
from mdflow.results.compare.rounding import rounding_of
from mdflow.results.compare.tolerances import DEVIATIONS, Allowance, Allowances, Conditions
from mdflow.results.compare.verdicts import Row, judge
from mdflow.results.reader import StoreReader
from mdflow.store.warnings import stored_warnings

_ENERGY, _ANYTHING = "kJ/mol", Allowance(math.inf)
_COULOMB = "coulomb_sr", "coulomb_recip"
_INEXACT_PRESSURE: set[WarningCode] = {"unmodelled-steps", "frozen-atoms"}
"""The warnings that say that a store's pressure is not the engine's."""


@dataclass(frozen=True)
class Comparison:
    alignment: Alignment
    frames: int
    """Of the store."""
    rows: list[Row]
    notes: list[str]
    warnings: list[str]
    """The store's."""

    @property
    def agrees(self) -> bool:
        return not any(row.fault for row in self.rows)


@np.errstate(all="ignore")
def compare(
    path: Path, log: Path, *, replica: str | None = None, rounding: float | None = None, partial: bool = False
) -> Comparison:
    if rounding is not None and not 0 <= rounding <= 0.1:
        raise InputError(f"--rounding is {rounding:g}, and must be from 0 to 0.1 nm")
    store = StoreReader(path, partial=partial)
    if "energy" not in store.group:
        raise InputError(f"{path}: holds no energies; run the job with --set 'energy={{}}' into a new store")
    edr, notes = read_edr(log), list[str]()
    alignment = align(store, edr, replica)
    if edr.cut_short:
        notes.append("The .edr ends within a frame, as that of a running job does. That frame is left out.")
    frames, edr = alignment.frames, edr.only(alignment.rows)
    conditions = Conditions(
        energy={term: edr.term(term) for term in GROMACS_NAMES},
        box=store.read("box", frames),
        rounding=rounding_of(store, frames, edr, notes) if rounding is None else np.full(len(frames), rounding),
        nonbonded=store.group.attrs["settings"]["nonbonded"],
        double=edr.double,
        atoms=edr.degrees_of_freedom / 2,
        temperature=edr.temperature,
        dt=edr.dt,
    )
    rows, mesh = _energies(store, alignment, edr, conditions)
    rows += _pressures(store, alignment, edr, conditions, mesh, notes)
    return Comparison(alignment, len(store.done), rows, notes, store.group.attrs["warnings"])


def _energies(store: StoreReader, alignment: Alignment, edr: Edr, conditions: Conditions) -> tuple[list[Row], Reals]:
    """Also returns what PME tuning allows in each frame."""
    frames, theirs = alignment.frames, conditions.energy
    ours = dict(zip(store.read("term").tolist(), store.read("energy", frames).T, strict=True))
    # Rounding does not explain a term that only one side has.
    allowed = {
        term: conditions.energy_allowances(term, rounded=bool(ours[term].any() and theirs[term].any()))
        for term in theirs
        if ours[term].any() or theirs[term].any()
    }

    def total(name: str, terms: tuple[str, ...], extra: Allowances) -> Row:
        mine, other = (np.sum([side[term] for term in terms], axis=0) for side in (ours, theirs))
        return judge(name, _ENERGY, mine, other, frames, [*(each for term in terms for each in allowed[term]), *extra])

    mesh: Reals = np.zeros(len(frames))
    sums = list[Row]()
    if ours["coulomb_recip"].any() and theirs["coulomb_recip"].any():
        moved = _moved_from_mesh(ours["coulomb_recip"] - theirs["coulomb_recip"], allowed["coulomb_recip"])
        error = conditions.mesh_error(ours["coulomb_recip"], moved)
        sums = [total("coulomb_sr + coulomb_recip", _COULOMB, [(TUNING, Allowance(error))])]
        mesh = mesh if sums[0].fault else error
    unjudged = [(TUNING, Allowance(np.where(mesh > 0, math.inf, 0)))]
    rows = [*(total(term, (term,), unjudged if term in _COULOMB else []) for term in allowed), *sums]

    for name in edr.other_terms:
        row = judge(name, _ENERGY, np.zeros(len(frames)), edr.columns[name], frames, [])
        rows.append(row._replace(fault=row.fault and "is in the .edr and not in the store, whose potential lacks it"))
    everything = [*(each for causes in allowed.values() for each in causes), (TUNING, Allowance(mesh))]
    potential = store.read("potential", frames)
    return [*rows, judge("potential", _ENERGY, potential, edr.columns["Potential"], frames, everything)], mesh


def _moved_from_mesh(excess: Reals, allowances: Allowances) -> Bools:
    """Tuning only ever lengthens the cutoff, which lowers the mesh's energy."""
    bias, noise = (sum(part) for part in zip(*(allowance for _, allowance in allowances), strict=True))
    steady = excess.mean() > np.mean(bias) + DEVIATIONS * np.sqrt(np.sum(noise**2)) / len(excess)
    return steady | (excess > bias + DEVIATIONS * noise)


def _pressures(
    store: StoreReader, alignment: Alignment, edr: Edr, conditions: Conditions, mesh: Reals, notes: list[str]
) -> Iterator[Row]:
    if "Pres-XX" not in edr.columns or not edr.degrees_of_freedom or "pressure" not in store.group:
        if "virial" in store.group:
            notes.append(
                "The virial is not compared: GROMACS's includes the constraints', which need [pressure]."
                if edr.degrees_of_freedom
                else "The virial and pressure are not compared: only the .edr of a simulation has them whole."
            )
        return
    frames, moving = alignment.frames, store.read("has_velocities", alignment.frames)
    pressure, theirs = store.read("pressure", frames).reshape(-1, 9), edr.tensor("Pres")
    if not moving.all():
        scalars = (values[~moving, ::4].mean(axis=1) for values in (pressure, theirs))
        yield judge(
            "pressure (estimate)", "bar", next(scalars), next(scalars), frames[~moving], [(ESTIMATE, _ANYTHING)]
        )
    if not moving.any():
        return

    constraints = store.read("constraint_virial", frames[moving]).reshape(-1, 9)
    virial = store.read("virial", frames[moving]).reshape(-1, 9) + constraints
    logged, frames = -2 * edr.tensor("Vir")[moving], frames[moving]
    energy = {term: values[moving] for term, values in conditions.energy.items()}
    conditions = replace(conditions, energy=energy, box=conditions.box[moving])
    bar = conditions.volume / MOLECULAR.pressure
    allowed = conditions.virial_allowances(bar, constrained=bool(constraints.any()))
    # The mesh's error goes with the spacing to the power of the order, and so responds to strain that much more.
    allowed.append((TUNING, Allowance(mesh[moving] * conditions.nonbonded.get("pme_order", 0) / 3)))
    if any(warning.code in _INEXACT_PRESSURE for warning in stored_warnings(store.group.attrs)):
        allowed.append((INEXACT, _ANYTHING))
    if energy["coulomb_recip"].any() and "ewald_alpha" in conditions.nonbonded:
        allowed += _net_charge(conditions, (virial - logged)[:, ::4].mean(axis=1), allowed, notes)
    yield judge("virial + constraint_virial", _ENERGY, virial, logged, frames, allowed)
    in_bar = [(cause, Allowance(each.bias / bar, each.noise / bar)) for cause, each in allowed]
    yield judge("pressure", "bar", pressure[moving], theirs[moving], frames, in_bar)


def _net_charge(conditions: Conditions, excess: Reals, others: Allowances, notes: list[str]) -> Allowances:
    """The store does not record the charge, so this takes a whole number that explains the diagonal's excess."""
    unit = conditions.net_charge_excess()
    slack = sum(allowance.bias + DEVIATIONS * allowance.noise for _, allowance in others)
    charge = np.sqrt(np.median(excess / unit)).round()
    if (np.abs(excess) <= slack).all() or not (np.abs(excess - charge**2 * unit) <= slack).all():
        return []
    notes.append(f"The virial's diagonal differs as it would for a net charge of {charge:.0f} e, of either sign.")
    return [(NET_CHARGE, Allowance(charge**2 * np.abs(unit)))]
