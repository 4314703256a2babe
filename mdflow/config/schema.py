"""The keys of a workflow, and the values that each takes."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, get_args

from mdflow.analyses import ANALYSES
from mdflow.io.topology import hoomd
from mdflow.io.topology.constraints import CHOICES
from mdflow.io.topology.tpr import BIASES
from mdflow.model import validators
from mdflow.model.errors import InputError
from mdflow.model.system import CoulombModifier, LjModifier, Method
from mdflow.model.validators import KeyTable, Validator

_BARE = re.compile(r"[A-Za-z0-9_-]+")

_MAX_NAMES = {"interactions.groups": 100_000, "interactions.against.groups": 100_000, "coordination": 10_000}

_INPUT_KEYS: KeyTable = {
    "topology": validators.PATH,
    "structure": validators.PATH,
    "parameter_files": validators.some(validators.PATH, least=1),
    "trajectory": validators.some(validators.PATH, least=1),
    "replicas": {validators.ANY_NAME: validators.some(validators.PATH, least=1)},
    "index": validators.PATH,
    "output": validators.PATH,
    "frames": {
        "start": validators.INDEX,
        "stop": validators.INDEX,
        "step": validators.STEP,
        "begin": validators.NUMBER,
        "end": validators.NUMBER,
    },
    "input": {
        "trajectory_atoms": validators.TEXT,
        "constraints": validators.one_of(*CHOICES),
        "ignore": validators.some(validators.one_of(*BIASES, hoomd.CHARGES), least=0),
        "rigid_water": validators.SWITCH,
        "use_box": validators.SWITCH,
        "check_frames": validators.SWITCH,
    },
    "nonbonded": {
        "method": validators.one_of(*get_args(Method)),
        "cutoff": validators.POSITIVE,
        "lj_cutoff": validators.POSITIVE,
        "lj_modifier": validators.one_of(*get_args(LjModifier)),
        "lj_switch": validators.NOT_NEGATIVE,
        "coulomb_modifier": validators.one_of(*get_args(CoulombModifier)),
        "dispersion_correction": validators.SWITCH,
        "ewald_alpha": validators.POSITIVE,
        "pme_grid": validators.GRID,
        "pme_order": validators.integer(4, 8),
        "epsilon_rf": validators.NOT_NEGATIVE,
        "coulomb14_scale": validators.NOT_NEGATIVE,
        "exclusions": validators.some(validators.one_of(*hoomd.GROUPS), least=0),
    },
    "parameters": hoomd.PARAMETERS,
    "store": {"atoms": validators.TEXT},
}


def workflow_keys() -> KeyTable:
    """Return all the keys of a workflow: those that describe its inputs, and a table for each analysis."""
    return {**_INPUT_KEYS, **{name: analysis.keys for name, analysis in ANALYSES.items()}}


def checked(value: Any, kind: Validator | KeyTable, key: str = "") -> Any:
    """The value in plain types. `key` is its dotted name."""
    if isinstance(kind, Validator):
        return kind.checked(key, value)
    if not isinstance(value, Mapping):
        raise InputError(f"'{key}' must be a table, [{key}] in a file or {key}={{}} in one line, not {value!r}")
    prefix = f"{key}." if key else ""
    if validators.ANY_NAME in kind:
        if len(value) > (most := _MAX_NAMES.get(key, len(value))):
            raise InputError(f"[{key}] has {len(value):,} names, and mdflow takes at most {most:,}")
        return {str(name): _named(item, kind[validators.ANY_NAME], prefix, str(name)) for name, item in value.items()}
    for name in value:
        if name not in kind:
            raise InputError(f"unknown key '{prefix}{name}'; {_advice(str(name), kind, prefix)}")
    return {name: checked(item, kind[name], prefix + name) for name, item in value.items()}


def _named(value: Any, kind: Validator | KeyTable, prefix: str, name: str) -> Any:
    """An entry whose name the user has chosen. A message spells that as TOML does."""
    if not isinstance(kind, Validator) and name in kind and not isinstance(value, Mapping):
        raise InputError(
            f"'{prefix}{name}' belongs in a table with a name of your choice, [{prefix}{validators.ANY_NAME}]"
        )
    return checked(value, kind, prefix + (name if _BARE.fullmatch(name) else f'"{name}"'))


def _advice(name: str, table: KeyTable, prefix: str) -> str:
    if prefix and name in workflow_keys():
        return f"'{name}' belongs at the top level, above the first [table]"
    for other, keys in workflow_keys().items():
        if not isinstance(keys, Validator) and name in keys:
            return f"did you mean '{other}.{name}'?"
    spelt_out = [key for key in table if name and key.startswith(name.lower())]
    if nearest := get_close_matches(name.lower(), list(table), n=1) or spelt_out:
        return f"did you mean '{prefix}{nearest[0]}'?"
    return f"the known keys are {', '.join(table)}" if table else f"[{prefix[:-1]}] takes no keys"
