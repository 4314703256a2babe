"""A cursor over big-endian bytes that never reads past their end.

A layout names consecutive fields, each with an optional repeat count, as in "2i r b":

    i int   l int64   r real   f float   d double   b bool or unsigned char   h unsigned short
"""

import re
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdflow.io.topology.limits import in_range
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError

T = TypeVar("T")


def damaged(fault: str) -> InputError:
    return InputError(f"the TPR is damaged: {fault}")


def require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise damaged(fault)


def indices(values: Ints, limit: int, what: str) -> Ints:
    """`values` as native int32, once all are known to lie in [0, limit)."""
    require(values.size == 0 or (values.min() >= 0 and values.max() < limit), f"{what} is out of range")
    return values.astype(np.int32)


def finite(values: NDArray[Any], what: str) -> Reals:
    """`values` as native float64, once all are known to be finite and within the range of float32."""
    with np.errstate(invalid="ignore"):
        reals = values.astype(np.float64)
    require(in_range(reals), f"{what} is not finite, or absurd")
    return reals


def magnitudes(values: ArrayLike, what: str) -> Reals:
    """`values` as native float64, once all are known to be zero, or positive and within reason."""
    reals = finite(np.asarray(values), what)
    require(((reals == 0) | ((reals > 1e-12) & (reals < 1e12))).all(), f"{what} is negative or absurd")
    return reals


def choice(options: Sequence[T], number: int, what: str) -> T:
    """The member of an enumeration."""
    require(0 <= number < len(options), f"{what} has the unknown value {number}")
    return options[number]


@cache
def _compile(layout: str, double: bool, packed: bool) -> tuple[struct.Struct, np.dtype[np.void]]:
    codes = {"i": "i", "l": "q", "f": "f", "d": "d", "r": "d" if double else "f"}
    codes |= {"b": "B", "h": "H"} if packed else {"b": "I", "h": "I"}
    fields = "".join(codes[kind] * int(repeat or 1) for repeat, kind in re.findall(r"(\d*)(\w)", layout))
    return struct.Struct(">" + fields), np.dtype([(f"f{n}", ">" + code) for n, code in enumerate(fields)])


class Stream:
    """Unless `packed`, the encoding is XDR, in which every item fills a multiple of four bytes."""

    def __init__(self, data: bytes | memoryview, *, version: int = 0, double: bool = False, packed: bool = False):
        self.version = version
        self.double = double
        self.packed = packed
        self.position = 0
        self.section = "header"
        """Where an error says that it happened."""
        self._data = memoryview(data)

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def read(self, layout: str) -> tuple[Any, ...]:
        record, _ = _compile(layout, self.double, self.packed)
        return record.unpack(self._take(record.size))

    def skip(self, layout: str, count: int = 1) -> None:
        record, _ = _compile(layout, self.double, self.packed)
        self._take(record.size * self._checked(count))

    def integer(self) -> int:
        return int(self.read("i")[0])

    def flag(self) -> bool:
        (value,) = self.read("b")
        require(value <= 1, f"a switch in the {self.section} is neither on nor off")
        return bool(value)

    def count(self, layout: str = "i") -> int:
        """A number of items that are still to come."""
        return self._checked(self.read(layout)[0])

    def columns(self, layout: str, count: int) -> list[NDArray[Any]]:
        """`count` records as one big-endian view for each field."""
        _, dtype = _compile(layout, self.double, self.packed)
        if not dtype.names:
            return []
        records = np.frombuffer(self._take(dtype.itemsize * self._checked(count)), dtype)
        return [records[name] for name in dtype.names]

    def array(self, kind: str, count: int | None = None) -> NDArray[Any]:
        """`count` values as a big-endian view. By default the count is read first."""
        return self.columns(kind, self.count() if count is None else count)[0]

    def vectors(self, count: int, what: str) -> Reals:
        return finite(self.array("r", 3 * count), what).reshape(count, 3)

    def string(self) -> str:
        if self.packed:
            text = self._take(self.count("l"))
        else:
            self.skip("i")
            length = self.count()
            text = self._take(length + -length % 4)[:length]
        return bytes(text).decode(errors="replace")

    def _checked(self, count: int) -> int:
        require(count >= 0, f"a count in the {self.section} is negative")
        self._ensure(count)
        return count

    def _ensure(self, size: int) -> None:
        if size > self.remaining:
            raise InputError(f"the TPR is cut short or damaged: it ends within the {self.section}")

    def _take(self, size: int) -> memoryview:
        self._ensure(size)
        self.position += size
        return self._data[self.position - size : self.position]
