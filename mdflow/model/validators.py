"""The kinds of value that a key or a flag may take."""

import os
import reprlib
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

from mdflow.model.errors import InputError

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 300


class Validator(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any]

    def checked(self, key: str, value: Any) -> Any:
        if not self.accepts(value):
            huge = _is_a(value, Real, sys.maxsize + 1, sys.float_info.max)
            found = f"{_SHORT.repr(value)}, which is too large" if huge else _SHORT.repr(value)
            raise InputError(f"'{key}' must be {self.description}, not {found}")
        return self.convert(value)


KeyTable: TypeAlias = Mapping[str, "Validator | KeyTable"]
ANY_NAME = "NAME"
"""As a table's only key, it stands for those that the user chooses."""


def _is_a(value: object, kind: type, low: float, high: float = sys.maxsize) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high  # type: ignore[operator]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and bool(os.fspath(value)) and "\0" not in os.fsdecode(value)


def integer(low: int, high: int) -> Validator:
    return Validator(f"a whole number from {low} to {high}", lambda value: _is_a(value, Integral, low, high), int)


def one_of(*words: str) -> Validator:
    return Validator(f"one of {', '.join(words)}", lambda value: isinstance(value, str) and value in words, str)


def optional(kind: Validator) -> Validator:
    return Validator(
        kind.description,
        lambda value: value is None or kind.accepts(value),
        lambda value: None if value is None else kind.convert(value),
    )


def some(kind: Validator, least: int) -> Validator:
    """A list, or its only item."""

    def items(value: Any) -> list[Any]:
        return list(value) if isinstance(value, list | tuple) else [value]

    return Validator(
        f"{kind.description}, or a list of them",
        lambda value: len(items(value)) >= least and all(map(kind.accepts, items(value))),
        lambda value: [kind.convert(item) for item in items(value)],
    )


PATH = Validator("a path", _is_path, os.fsdecode)
TEXT = Validator("text", lambda value: isinstance(value, str), str)
INDEX = Validator("a whole number", lambda value: _is_a(value, Integral, -sys.maxsize), int)
STEP = Validator("a whole number other than 0", lambda value: INDEX.accepts(value) and value != 0, int)
POSITIVE = Validator("a positive number", lambda value: _is_a(value, Real, 0) and value > 0, float)
NOT_NEGATIVE = Validator("a number that is not negative", lambda value: _is_a(value, Real, 0), float)
SWITCH = Validator("true or false", lambda value: isinstance(value, bool), bool)
NUMBER = Validator("a number", lambda value: _is_a(value, Real, -sys.maxsize), float)
GRID = Validator(
    "three positive whole numbers",
    lambda value: isinstance(value, list | tuple) and len(value) == 3 and all(_is_a(n, Integral, 1) for n in value),
    lambda value: tuple(map(int, value)),
)
