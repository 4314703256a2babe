"""The parser for the header of a NetCDF file (CDF-1, CDF-2 or CDF-5), which says where each variable is stored."""

import math
import os
from collections.abc import Callable
from io import BufferedReader
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from mdflow.io.trajectory import binary

_MAX_HEADER_BYTES = 1 << 18  # Amber's headers take 1 kB.
_INTEGER_BYTES = {b"CDF\1": (4, 4), b"CDF\2": (4, 8), b"CDF\5": (8, 8)}
"""The sizes of a count and of an offset, in each variant of the format."""
_TYPES = dict(enumerate(map(np.dtype, ["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"]), 1))
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12

Attributes: TypeAlias = dict[str, str | float]
_Item = TypeVar("_Item")


class Variable(NamedTuple):
    """The description of one variable in a NetCDF header."""

    shape: tuple[int, ...]
    """The lengths of the dimensions. The first is 0 if the variable has a value in each record."""
    attributes: Attributes
    type: np.dtype
    offset: int
    """The byte offset of the variable's first value in the file."""

    @property
    def size(self) -> int:
        """The number of bytes that the variable takes in one record, without padding."""
        return math.prod(self.shape[1:]) * self.type.itemsize


class NetcdfHeader(NamedTuple):
    """The global attributes and the variables of a NetCDF file."""

    attributes: Attributes
    variables: dict[str, Variable]
    """The variables that have a value in each record, by name."""
    fixed_variables: dict[str, Variable]
    """The other variables, by name."""
    stated_frames: int
    """The number of records, or a negative number if unknown. A killed writer leaves it out of date."""

    @property
    def record_bytes(self) -> int:
        return sum(_padded(variable.size) for variable in self.variables.values())


def read_header(file: BufferedReader) -> NetcdfHeader:
    """Parse a file's NetCDF header. Raise `BadFile` if it is damaged."""
    head = os.pread(file.fileno(), _MAX_HEADER_BYTES, 0)
    if head[:4] not in _INTEGER_BYTES:
        raise binary.no_header(0, "NetCDF")
    try:
        return _Parser(head).parse()
    except LookupError:
        raise binary.BadFile("holds no whole frame: its NetCDF header is cut short, or damaged") from None


def _padded(size: int) -> int:
    return (size + 3) // 4 * 4


class _Parser:
    """A parser of the header's bytes, which raises `LookupError` if they are malformed or end too soon."""

    def __init__(self, head: bytes) -> None:
        self._head, self._position = head, 4
        self._count_bytes, self._offset_bytes = _INTEGER_BYTES[head[:4]]

    def parse(self) -> NetcdfHeader:
        records = int.from_bytes(self._take(self._count_bytes), signed=True)
        lengths = [length for _, length in self._list(_DIMENSIONS, self._integer)]
        attributes = dict(self._list(_ATTRIBUTES, self._value))
        variables = self._list(_VARIABLES, lambda: self._variable(lengths))
        in_records = {name: variable for name, variable in variables if variable.shape[:1] == (0,)}
        fixed = {name: variable for name, variable in variables if name not in in_records}
        return NetcdfHeader(attributes, in_records, fixed, records)

    def _variable(self, lengths: list[int]) -> Variable:
        shape = tuple(lengths[self._integer()] for _ in range(self._integer()))
        attributes = dict(self._list(_ATTRIBUTES, self._value))
        dtype = _TYPES[self._integer(4)]
        self._integer()  # Skip the stated size, which follows from the shape.
        return Variable(shape, attributes, dtype, self._integer(self._offset_bytes))

    def _value(self) -> str | float:
        """Read an attribute's value: its text, or the first of its numbers."""
        dtype, count = _TYPES[self._integer(4)], self._integer()
        if dtype.kind == "S" or not count:
            return self._text(count)
        return float(np.frombuffer(self._take(count * dtype.itemsize), dtype)[0])

    def _list(self, tag: int, item: Callable[[], _Item]) -> list[tuple[str, _Item]]:
        stated_tag, count = self._integer(4), self._integer()
        if count and stated_tag != tag:
            raise LookupError
        return [(self._text(self._integer()), item()) for _ in range(count)]

    def _text(self, size: int) -> str:
        return self._take(size).decode(errors="replace").strip("\0 ")

    def _integer(self, size: int = 0) -> int:
        """Read an integer of `size` bytes, or by default a count."""
        return int.from_bytes(self._take(size or self._count_bytes))

    def _take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + _padded(size)
        if self._position > len(self._head):
            raise LookupError
        return self._head[start : start + size]
