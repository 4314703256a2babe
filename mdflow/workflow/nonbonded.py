"""`[nonbonded]` laid over a topology's own settings."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from mdflow.model.errors import InputError
from mdflow.model.system import Dispersion, Nonbonded
from mdflow.physics.ewald import alpha_for

_ORDERS = range(3, 13)
_MOST_MESH_POINTS = 1 << 30
_LEAST_RTOL = 1e-16


def overridden(own: Nonbonded, keys: Mapping[str, Any]) -> Nonbonded:
    """A new cutoff keeps the Ewald tolerance and the grid, and takes along a Lennard-Jones cutoff that equalled it."""
    changes = dict(keys)
    cutoff = changes.get("cutoff", own.cutoff)
    if own.lj_cutoff == own.cutoff:
        changes.setdefault("lj_cutoff", cutoff)
    if "ewald_alpha" in changes:
        changes["ewald_rtol"] = math.erfc(changes.pop("ewald_alpha") * cutoff)
    if "dispersion_correction" in changes:
        tail = own.dispersion or Dispersion(repulsion=False, virial=True)
        changes["dispersion"] = tail if changes.pop("dispersion_correction") else None
    if changes.get("epsilon_rf") == 0:
        changes["epsilon_rf"] = math.inf
    settings = replace(own, **changes)
    _check(settings)
    return settings


def _check(settings: Nonbonded) -> None:
    if not min(settings.cutoff, settings.lj_cutoff) >= 1e-3:
        raise InputError("the cutoffs must be at least 0.001 nm")
    if settings.lj_modifier.endswith("switch") and not 0 <= settings.lj_switch < settings.lj_cutoff:
        raise InputError(
            f"'nonbonded.lj_switch' ({settings.lj_switch:g}) must be below the Lennard-Jones cutoff "
            f"({settings.lj_cutoff:g})"
        )
    if settings.method != "pme":
        return
    if not any(settings.pme_grid):
        raise InputError("has no PME grid; give 'nonbonded.pme_grid'")
    if settings.pme_order not in _ORDERS:
        raise InputError(f"the PME order is {settings.pme_order}, and must be from {_ORDERS[0]} to {_ORDERS[-1]}")
    if min(settings.pme_grid) < settings.pme_order or math.prod(settings.pme_grid) > _MOST_MESH_POINTS:
        raise InputError(
            f"'nonbonded.pme_grid' is {list(settings.pme_grid)}, and must have at least {settings.pme_order} points "
            f"(the order) along each axis and at most {_MOST_MESH_POINTS} in all"
        )
    if not _LEAST_RTOL <= settings.ewald_rtol < 1:
        raise InputError(
            f"erfc(alpha cutoff) is {settings.ewald_rtol:g}, and must be from {_LEAST_RTOL:g} to below 1; "
            "see ewald-rtol and 'nonbonded.ewald_alpha'"
        )


def as_recorded(settings: Nonbonded) -> dict[str, Any]:
    """The settings in effect, as JSON. A dielectric constant of 0 stands for infinity, as in GROMACS."""
    record: dict[str, Any] = {key: 0.0 if value == math.inf else value for key, value in asdict(settings).items()}
    tail = record.pop("dispersion") or {}
    record |= {"pme_grid": list(settings.pme_grid), "dispersion_correction": bool(tail)}
    record |= {f"dispersion_{part}": included for part, included in tail.items()}
    if settings.method == "pme":
        record["ewald_alpha"] = alpha_for(settings.ewald_rtol, settings.cutoff)
    unused = [] if settings.method == "pme" else ["ewald_rtol", "pme_grid", "pme_order"]
    unused += [] if settings.method == "reaction-field" else ["epsilon_rf"]
    unused += [] if settings.lj_modifier.endswith("switch") else ["lj_switch"]
    return {key: value for key, value in record.items() if key not in unused}
