"""The header of a NetCDF file in the classic or the 64-bit-offset format, which says where each variable lies."""

import math
import os
from collections.abc import Callable
from io import BufferedReader
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from mdflow.io.trajectory import binary

_LONGEST = 1 << 18  # Amber's headers take 1 kB.
_OFFSET_BYTES = {b"CDF\1": 4, b"CDF\2": 8}
_UNREAD = {b"\x89HDF": "NetCDF-4 (HDF5)", b"CDF\5": "NetCDF 64-bit data (CDF-5)"}
_TYPES = dict(enumerate(map(np.dtype, ["i1", "S1", ">i2", ">i4", ">f4", ">f8"]), start=1))
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12

Attributes: TypeAlias = dict[str, str | float]
_Item = TypeVar("_Item")


class Variable(NamedTuple):
    shape: tuple[int, ...]
    """Starts with 0 if the variable has a value in each record."""
    attributes: Attributes
    type: np.dtype
    offset: int

    @property
    def size(self) -> int:
        """Its bytes in one record."""
        return math.prod(self.shape[1:]) * self.type.itemsize


class NetcdfHeader(NamedTuple):
    attributes: Attributes
    variables: dict[str, Variable]
    """Only those with a value in each record."""
    counted: int
    """The records, or a negative number. Writers that are killed leave it stale."""

    @property
    def record_bytes(self) -> int:
        return sum(_padded(variable.size) for variable in self.variables.values())


def read_header(file: BufferedReader) -> NetcdfHeader:
    head = os.pread(file.fileno(), _LONGEST, 0)
    if head[:4] in _UNREAD:
        raise binary.BadFile(
            f"is in the {_UNREAD[head[:4]]} format, which mdflow does not read; `nccopy -k 64-bit-offset` converts it"
        )
    if head[:4] not in _OFFSET_BYTES:
        raise binary.no_header(0, "NetCDF")
    try:
        return _Parser(head).contents()
    except LookupError:
        raise binary.BadFile("holds no whole frame: its NetCDF header is cut short, or damaged") from None


def _padded(size: int) -> int:
    return (size + 3) // 4 * 4


class _Parser:
    """Raises `LookupError` for whatever does not fit."""

    def __init__(self, head: bytes) -> None:
        self._head, self._at = head, 8

    def contents(self) -> NetcdfHeader:
        lengths = [length for _, length in self._list(_DIMENSIONS, self._integer)]
        attributes = dict(self._list(_ATTRIBUTES, self._value))
        variables = self._list(_VARIABLES, lambda: self._variable(lengths))
        in_records = {name: variable for name, variable in variables if variable.shape[:1] == (0,)}
        return NetcdfHeader(attributes, in_records, int.from_bytes(self._head[4:8], signed=True))

    def _variable(self, lengths: list[int]) -> Variable:
        shape = tuple(lengths[self._integer()] for _ in range(self._integer()))
        attributes, kind, _size = dict(self._list(_ATTRIBUTES, self._value)), _TYPES[self._integer()], self._integer()
        return Variable(shape, attributes, kind, self._integer(_OFFSET_BYTES[self._head[:4]]))

    def _value(self) -> str | float:
        """Text, or the first number."""
        kind, count = _TYPES[self._integer()], self._integer()
        if kind.kind == "S" or not count:
            return self._text(count)
        return float(np.frombuffer(self._take(count * kind.itemsize), kind)[0])

    def _list(self, tag: int, item: Callable[[], _Item]) -> list[tuple[str, _Item]]:
        found, count = self._integer(), self._integer()
        if count and found != tag:
            raise LookupError
        return [(self._text(self._integer()), item()) for _ in range(count)]

    def _text(self, size: int) -> str:
        return self._take(size).decode(errors="replace").strip("\0 ")

    def _integer(self, size: int = 4) -> int:
        return int.from_bytes(self._take(size))

    def _take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + _padded(size)
        if self._at > len(self._head):
            raise LookupError
        return self._head[start : start + size]
