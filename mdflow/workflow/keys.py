"""The keys of a workflow, and the values that each takes."""

import os
import sys
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias, get_args

from mdflow.analyses import ANALYSES
from mdflow.io.topology.tpr import BIASES
from mdflow.model.errors import InputError
from mdflow.model.system import CoulombModifier, LjModifier, Method


class Kind(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any]


Table: TypeAlias = Mapping[str, "Kind | Table"]


def _is_a(value: object, kind: type, low: float, high: float = sys.maxsize) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high  # type: ignore[operator]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and bool(os.fspath(value)) and "\0" not in os.fsdecode(value)


def integer(low: int, high: int) -> Kind:
    return Kind(f"a whole number from {low} to {high}", lambda value: _is_a(value, Integral, low, high), int)


def one_of(*words: str) -> Kind:
    return Kind(f"one of {', '.join(words)}", lambda value: isinstance(value, str) and value in words, str)


def optional(kind: Kind) -> Kind:
    return Kind(
        kind.description,
        lambda value: value is None or kind.accepts(value),
        lambda value: None if value is None else kind.convert(value),
    )


def some(kind: Kind, least: int) -> Kind:
    """A list, or its only item."""

    def items(value: Any) -> list[Any]:
        return list(value) if isinstance(value, list | tuple) else [value]

    return Kind(
        f"{kind.description}, or a list of them",
        lambda value: len(items(value)) >= least and all(map(kind.accepts, items(value))),
        lambda value: [kind.convert(item) for item in items(value)],
    )


PATH = Kind("a path", _is_path, os.fsdecode)
TEXT = Kind("text", lambda value: isinstance(value, str), str)
_INDEX = Kind("a whole number", lambda value: _is_a(value, Integral, -sys.maxsize), int)
_STEP = Kind("a whole number other than 0", lambda value: _INDEX.accepts(value) and value != 0, int)
_TIME = Kind("a number", lambda value: _is_a(value, Real, -sys.maxsize), float)
_POSITIVE = Kind("a positive number", lambda value: _is_a(value, Real, 0) and value > 0, float)
_NOT_NEGATIVE = Kind("a number that is not negative", lambda value: _is_a(value, Real, 0), float)
SWITCH = Kind("true or false", lambda value: isinstance(value, bool), bool)
_GRID = Kind(
    "three positive whole numbers",
    lambda value: isinstance(value, list | tuple) and len(value) == 3 and all(_is_a(n, Integral, 1) for n in value),
    lambda value: tuple(map(int, value)),
)

WORKFLOW: Table = {
    "topology": PATH,
    "trajectory": some(PATH, least=1),
    "output": PATH,
    "frames": {"start": _INDEX, "stop": _INDEX, "step": _STEP, "begin": _TIME, "end": _TIME},
    "input": {"ignore": some(one_of(*BIASES), least=0)},
    "nonbonded": {
        "method": one_of(*get_args(Method)),
        "cutoff": _POSITIVE,
        "lj_cutoff": _POSITIVE,
        "lj_modifier": one_of(*get_args(LjModifier)),
        "lj_switch": _NOT_NEGATIVE,
        "coulomb_modifier": one_of(*get_args(CoulombModifier)),
        "dispersion_correction": SWITCH,
        "ewald_alpha": _POSITIVE,
        "pme_grid": _GRID,
        "pme_order": integer(4, 8),
        "epsilon_rf": _NOT_NEGATIVE,
    },
    **{name: {} for name in ANALYSES},
}


def checked(value: Any, kind: Kind | Table, key: str = "") -> Any:
    """The value in plain types. `key` is its dotted name."""
    if isinstance(kind, Kind):
        if not kind.accepts(value):
            raise InputError(f"'{key}' must be {kind.description}, not {value!r}")
        return kind.convert(value)
    if not isinstance(value, Mapping):
        raise InputError(f"'{key}' must be a table, [{key}] in a file or {key}={{}} in one line, not {value!r}")
    prefix = f"{key}." if key else ""
    for name in value:
        if name not in kind:
            raise InputError(f"unknown key '{prefix}{name}'; {_advice(str(name), kind, prefix)}")
    return {name: checked(item, kind[name], prefix + name) for name, item in value.items()}


def _advice(name: str, table: Table, prefix: str) -> str:
    if prefix and name in WORKFLOW:
        return f"'{name}' belongs at the top level, above the first [table]"
    for other, keys in WORKFLOW.items():
        if not isinstance(keys, Kind) and name in keys:
            return f"did you mean '{other}.{name}'?"
    if nearest := get_close_matches(name.lower(), list(table), n=1):
        return f"did you mean '{prefix}{nearest[0]}'?"
    return f"the known keys are {', '.join(table)}" if table else f"[{prefix[:-1]}] takes no keys"
