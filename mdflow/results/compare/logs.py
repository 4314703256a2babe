"""The comparison of a store's energies with those of Amber's mdout or NAMD's log."""

import numpy as np

from mdflow.model.arrays import Ints, Reals
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.results.compare import causes
from mdflow.results.compare.energy_file import IN_PHASE_TIME, EnergyLog
from mdflow.results.compare.rounding import coordinate_rounding
from mdflow.results.compare.tolerances import Allowance, Allowances, Conditions
from mdflow.results.compare.verdicts import ENERGY_UNITS, ComparisonRow, judge, judge_other_terms
from mdflow.results.reader import StoreReader

_PRINTING_ERROR = 5e-4
"""The error in kJ/mol of a sum of a few numbers that are printed in kcal/mol with four decimals."""
_HYDROGEN_MASS, _CARBON_MASS = 1.0, 12.0
_HYDROGEN_FREQUENCY = 700.0
"""The angular frequency of a bond to hydrogen, in radians per ps."""
_TABLE_ERROR = 1e-4
"""The relative error that is allowed for interpolated or single-precision energies. It is an estimate."""


def compare_with_log(
    store: StoreReader, frames: Ints, log: EnergyLog, rounding: float | None, notes: list[str]
) -> list[ComparisonRow]:
    """Return a row for each term that the log has, and for the potential. `log` has one row for each of `frames`."""
    ours = dict(zip(store.read("term").tolist(), store.read("energy", frames).T, strict=True))
    if rounding is None:
        spacing = np.maximum(coordinate_rounding(store, frames, log, notes), log.rounding)
    else:
        spacing = np.full(len(frames), rounding)
    conditions = Conditions(
        energy=ours,
        box=store.read("box", frames),
        rounding=spacing,
        nonbonded=store.group.attrs["settings"]["nonbonded"],
        double=True,
        atoms=0,
        temperature=log.temperature,
        dt=log.dt,
    )
    rigid_hydrogens = store.group.attrs["settings"]["input"].get("constraints") in ("h-bonds", "all-bonds")
    mass = _CARBON_MASS if rigid_hydrogens else _HYDROGEN_MASS
    rows = []
    all_allowances: Allowances = []
    for terms, names in log.names.items():
        present = tuple(term for term in terms if ours[term].any())
        theirs = log.total(names)
        if present or theirs.any():
            our_sum = np.sum([ours[term] for term in terms], axis=0)
            allowances = _allowances(present if theirs.any() else (), our_sum, log, conditions, mass)
            if present and theirs.any() and not rigid_hydrogens:
                allowances.append((causes.ONE_STEP, Allowance(_change_in_phase(log, names))))
            rows.append(judge(" + ".join(present or terms), ENERGY_UNITS, our_sum, theirs, frames, allowances))
            all_allowances += allowances
    rows += judge_other_terms(log, [name for name in log.other_terms if log.total((name,)).any()], frames)
    potential = store.read("potential", frames)
    rows.append(judge("potential", ENERGY_UNITS, potential, log.columns["Potential"], frames, all_allowances))
    if "pressure" in store.group:
        notes.append(f"The pressure is not compared: mdflow does not repeat the way in which {log.engine} computes it.")
    return rows


def _change_in_phase(log: EnergyLog, names: tuple[str, ...]) -> Reals:
    """Return how far these columns may change in one step at the start of a run, for each row that is one step early.

    Bonds to hydrogen that were rigid or minimised vibrate in phase at first, so their changes add up and are not noise.
    An energy that swings through a range changes by up to that range times the angle by which the vibration advances.
    """
    swing = sum(log.early_ranges.get(name, 0.0) for name in names)
    angle = _HYDROGEN_FREQUENCY * log.dt
    return np.where(log.one_step_early & (log.steps * log.dt <= IN_PHASE_TIME), swing * angle, 0.0)


def _allowances(
    terms: tuple[str, ...], energy: Reals, log: EnergyLog, conditions: Conditions, mass: float
) -> Allowances:
    """Return the allowances for a sum of terms that both programs have. `energy` is mdflow's value of that sum.

    `mass` is that of the lightest atoms that move freely, in u.
    """
    allowances: Allowances = [(causes.ARITHMETIC, Allowance(_PRINTING_ERROR))]
    for term in terms:
        allowances += conditions.energy_allowances(term, rounding_cause=causes.ROUNDING)
        allowances.append(
            (causes.ONE_STEP, Allowance(noise=log.one_step_early * conditions.change_in_a_step(term, mass)))
        )
        if log.tabulated:
            allowances.append((causes.TABLES, Allowance(_TABLE_ERROR * conditions.magnitude((term,)))))
    if any(term.startswith("coulomb") for term in terms):
        error = abs(log.coulomb_constant / COULOMB_CONSTANT - 1) * np.abs(energy)
        allowances.append((causes.COULOMB_CONSTANT, Allowance(error)))
    if "coulomb_recip" in terms:
        allowances.append((causes.PME_MESH, Allowance(conditions.spline_error(conditions.energy["coulomb_recip"]))))
    return allowances
