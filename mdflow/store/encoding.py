"""The encoding of an array's values as the files that Zarr reads: plain bytes, perhaps compressed, and a checksum.

mdflow writes these itself, because Zarr encodes for all of a process's writers on one thread. It copies each file there
to add the checksum, and holds the GIL meanwhile, which would keep a GPU waiting.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from crc32c import crc32c
from numcodecs import VLenUTF8, Zstd
from numpy.typing import NDArray
from zarr.codecs import Crc32cCodec, ZstdCodec

CHECKSUM_BYTES = 4
_ZSTD_LEVEL = 1


def codecs_for(*, compressed: bool) -> list[Any]:
    """Return the Zarr codecs that a new array declares, and that `FileLayout` follows."""
    return [ZstdCodec(level=_ZSTD_LEVEL), Crc32cCodec()] if compressed else [Crc32cCodec()]


def checksum_matches(content: bytes | None) -> bool:
    """Return whether a file exists, and ends with the checksum of the bytes before it."""
    if not content or len(content) <= CHECKSUM_BYTES:
        return False
    return crc32c(memoryview(content)[:-CHECKSUM_BYTES]) == int.from_bytes(content[-CHECKSUM_BYTES:], "little")


class FileLayout:
    """The way in which a Zarr array is cut into files along its first two dimensions, and how these are encoded."""

    def __init__(self, array: Any) -> None:
        self.name: str = array.path
        self.shape: tuple[int, ...] = array.shape
        self.file_shape: tuple[int, ...] = array.chunks
        self.dtype = np.dtype(object) if array.dtype.kind in "OT" else array.dtype.newbyteorder("<")
        self.has_checksums = any(isinstance(codec, Crc32cCodec) for codec in array.compressors)
        """Whether each file ends with a checksum. In format version 1, none does."""
        self.is_compressed = any(isinstance(codec, ZstdCodec) for codec in array.compressors)
        self._fill_value = array.fill_value

    @property
    def file_bytes(self) -> int:
        """The size of a file, unless it is compressed."""
        return math.prod(self.file_shape) * self.dtype.itemsize + CHECKSUM_BYTES * self.has_checksums

    def files(self, rows: range | None = None) -> Iterator[tuple[str, tuple[slice, ...]]]:
        """Yield the key of each file that holds some of these rows, or any, and its place in the array."""
        extents = rows or range(self.shape[0]), *map(range, self.shape[1:])
        sizes = zip(extents, self.file_shape, strict=True)
        for numbers in itertools.product(*(range(along[0] // size, along[-1] // size + 1) for along, size in sizes)):
            place = (slice(n * size, (n + 1) * size) for n, size in zip(numbers, self.file_shape, strict=True))
            yield f"{self.name}/c/{'/'.join(map(str, numbers))}", tuple(place)

    def encode(self, values: NDArray[Any], first_row: int = 0, earlier: bytes | None = None) -> list[Any]:
        """Return the buffers that make up a file which has these values, starting at its row `first_row`.

        The rest of the file is taken from its `earlier` content if that is given, and otherwise has the fill value.
        """
        if values.shape != self.file_shape:
            whole = self._decode(earlier) if earlier else np.full(self.file_shape, self._fill_value, self.dtype)
            whole[(slice(first_row, first_row + len(values)), *map(slice, values.shape[1:]))] = values
            values = whole
        values = np.ascontiguousarray(values, self.dtype).ravel()
        content = VLenUTF8().encode(values) if self.dtype.kind == "O" else values.view(np.uint8).data
        if self.is_compressed:
            content = Zstd(_ZSTD_LEVEL).encode(content)
        return [content, crc32c(content).to_bytes(CHECKSUM_BYTES, "little")] if self.has_checksums else [content]

    def _decode(self, content: bytes) -> NDArray[Any]:
        """Return the numbers in a file whose checksum matches."""
        data = memoryview(content)[:-CHECKSUM_BYTES]
        return (
            np.frombuffer(Zstd().decode(data) if self.is_compressed else data, self.dtype)
            .reshape(self.file_shape)
            .copy()
        )
