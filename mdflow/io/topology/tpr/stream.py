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

from mdflow.io.topology.limits import fits_float32
from mdflow.io.topology.tpr import versions
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError

T = TypeVar("T")


def damage_error(fault: str) -> InputError:
    """Return the error for a damaged TPR."""
    return InputError(f"the TPR is damaged: {fault}")


def require(condition: bool | np.bool_, fault: str) -> None:
    """Raise the error for a damaged TPR unless the condition is true."""
    if not condition:
        raise damage_error(fault)


def checked_indices(values: Ints, limit: int, what: str) -> Ints:
    """Return the values as native int32, after checking that they lie in [0, limit)."""
    require(values.size == 0 or (values.min() >= 0 and values.max() < limit), f"{what} is out of range")
    return values.astype(np.int32)


def checked_reals(values: NDArray[Any], what: str) -> Reals:
    """Return the values as native float64, after checking that they are finite and within the range of float32."""
    with np.errstate(invalid="ignore"):
        reals = values.astype(np.float64)
    require(fits_float32(reals), f"{what} is not finite, or absurd")
    return reals


def checked_magnitudes(values: ArrayLike, what: str) -> Reals:
    """Return the values as native float64, after checking that each is zero or between 1e-12 and 1e12."""
    reals = checked_reals(np.asarray(values), what)
    require(((reals == 0) | ((reals > 1e-12) & (reals < 1e12))).all(), f"{what} is negative or absurd")
    return reals


def checked_item(options: Sequence[T], number: int, what: str) -> T:
    """Return `options[number]`, after checking that the number is in range."""
    require(0 <= number < len(options), f"{what} has the unknown value {number}")
    return options[number]


@cache
def _compile(layout: str, double: bool, packed: bool) -> tuple[struct.Struct, np.dtype[np.void]]:
    """Return the `struct` format and the NumPy dtype of one record with this layout."""
    codes = {"i": "i", "l": "q", "f": "f", "d": "d", "r": "d" if double else "f"}
    codes |= {"b": "B", "h": "H"} if packed else {"b": "I", "h": "I"}
    fields = "".join(codes[kind] * int(repeat or 1) for repeat, kind in re.findall(r"(\d*)(\w)", layout))
    return struct.Struct(">" + fields), np.dtype([(f"f{n}", ">" + code) for n, code in enumerate(fields)])


class Stream:
    """A reader of consecutive fields in a TPR.

    Unless `packed`, the encoding is XDR, in which every item fills a multiple of four bytes. `double` is the precision
    of a real, and `version` is the file's version.
    """

    def __init__(self, data: bytes | memoryview, *, version: int = 0, double: bool = False, packed: bool = False):
        self.version = version
        self.double = double
        self.packed = packed
        self.position = 0
        self.section = "header"
        """The name of the part that is being read, for error messages."""
        self._data = memoryview(data)

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def read(self, layout: str) -> tuple[Any, ...]:
        """Read one record, and return its fields."""
        record, _ = _compile(layout, self.double, self.packed)
        return record.unpack(self._take(record.size))

    def skip(self, layout: str, count: int = 1) -> None:
        """Skip `count` records."""
        record, _ = _compile(layout, self.double, self.packed)
        self._take(record.size * self._checked_count(count))

    def integer(self) -> int:
        return int(self.read("i")[0])

    def flag(self) -> bool:
        (value,) = self.read("b")
        require(
            value <= 1 or self.version < versions.TRUE_IS_ONE, f"a switch in the {self.section} is neither on nor off"
        )
        return bool(value)

    def count(self, layout: str = "i") -> int:
        """Read a number of items that are still to come, and check that it does not exceed the bytes that are left."""
        return self._checked_count(self.read(layout)[0])

    def columns(self, layout: str, count: int) -> list[NDArray[Any]]:
        """Read `count` records, and return one big-endian view for each field."""
        _, dtype = _compile(layout, self.double, self.packed)
        if not dtype.names:
            return []
        records = np.frombuffer(self._take(dtype.itemsize * self._checked_count(count)), dtype)
        return [records[name] for name in dtype.names]

    def array(self, kind: str, count: int | None = None) -> NDArray[Any]:
        """Read `count` values as a big-endian view. By default, the count is read from the stream first."""
        return self.columns(kind, self.count() if count is None else count)[0]

    def vectors(self, count: int, what: str) -> Reals:
        """Read finite vectors of reals, with shape (count, xyz). `what` names them in an error message."""
        return checked_reals(self.array("r", 3 * count), what).reshape(count, 3)

    def string(self) -> str:
        if self.packed:
            text = self._take(self.count("l"))
        else:
            self.skip("i")
            length = self.count()
            text = self._take(length + -length % 4)[:length]
        return bytes(text).decode(errors="replace")

    def _checked_count(self, count: int) -> int:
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
