"""The CPU back end behind array-api-strict's arrays, which allow nothing that the Array API standard does not."""

import array_api_strict as xp
import numpy as np

from mdflow.backends.protocol import open_backend
from mdflow.model.sums import Sums


def converted(value, kind, convert):
    """Return `value` with `convert` applied to each array of type `kind`, also inside tuples and `Sums`."""
    if isinstance(value, Sums):
        return value.map(convert)
    if isinstance(value, tuple):
        items = [converted(item, kind, convert) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return convert(value) if isinstance(value, kind) else value


def adapted(function):
    """Wrap a NumPy function to take and return strict arrays. Memory is shared, so operators still add in place."""
    kind = type(xp.empty(0))
    return lambda *arguments: converted(function(*converted(arguments, kind, np.from_dlpack)), np.ndarray, xp.asarray)


class StrictBackend:
    """The CPU back end, wrapped to take and return array-api-strict's arrays."""

    xp = xp
    batch_bytes = 1_000_000

    def __init__(self, precision):
        cpu = self._cpu = open_backend("cpu", precision)
        self.stream, self.staging, self.upload = cpu.stream, cpu.staging, xp.asarray
        self.wrap_and_cast, self.nearest_image, self.sum_by = map(
            adapted, (cpu.wrap_and_cast, cpu.nearest_image, cpu.sum_by)
        )
        self.sum_points, self.sum_lines, self.sum_interactions = map(
            adapted, (cpu.sum_points, cpu.sum_lines, cpu.sum_interactions)
        )
        self.slab_coordinates = adapted(cpu.slab_coordinates)
        self.fetch = np.from_dlpack

    def in_double_precision(self):
        return StrictBackend("double")

    def unpack_xtc(self, packed, out):
        return self._cpu.unpack_xtc(packed, np.from_dlpack(out))

    def unpack_floats(self, stored, scale, out):
        return self._cpu.unpack_floats(stored, scale, np.from_dlpack(out))

    def download(self, arrays):
        return [np.from_dlpack(array) for array in arrays]

    def load_settle(self, *arguments):
        return adapted(self._cpu.load_settle(*arguments))

    def load_bond_lines(self, *arguments):
        return adapted(self._cpu.load_bond_lines(*arguments))

    def load_soft_lines(self, *arguments):
        return adapted(self._cpu.load_soft_lines(*arguments))

    def load_shake(self, *arguments):
        return adapted(self._cpu.load_shake(*arguments))

    def load_bodies(self, *arguments, **options):
        return adapted(self._cpu.load_bodies(*arguments, **options))

    def load_weighted_sums(self, *arguments):
        return adapted(self._cpu.load_weighted_sums(*arguments))

    def load_binding(self, *arguments):
        return adapted(self._cpu.load_binding(*arguments))

    def bond_scan(self, *arguments):
        return adapted(self._cpu.bond_scan(*arguments))

    def contact_scan(self, *arguments):
        return adapted(self._cpu.contact_scan(*arguments))

    def load(self, *arguments):
        return [adapted(operator) for operator in self._cpu.load(*arguments)]
