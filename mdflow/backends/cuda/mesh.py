"""The stage that launches the reciprocal sum of PME. mesh.cu lists its kernels."""

import math

import cupy
import numpy as np

from mdflow.backends.cuda.batch import COMPONENTS, WARP, Batch
from mdflow.backends.cuda.launch import struct
from mdflow.backends.cuda.source import THREADS, mesh_options
from mdflow.model.terms import MAX_DISPERSION_EXPONENT, Mesh

_STACK_BYTES, _MAX_STACK_MESHES = 256 << 20, 4096
"""The limits of a *stack*: the meshes of one launch. No result depends on its size."""
_GATHER_ROUNDS = {1: 4, COMPONENTS: 1}
"""The rounds of atoms that a block of `gather` takes, for each number of fields. More fields crowd the cache."""
_HEADROOM = 32
"""How many times the largest charge a mesh point may hold. It is scaled up if there are fewer points than atoms."""


class MeshStage:
    """The stage that spreads, transforms, solves and gathers, for one stack of meshes at a time."""

    def __init__(self, mesh: Mesh, real: type[np.floating]) -> None:
        self._real, self._term, self._count = real, mesh.term, len(mesh.atoms)
        self._sources = mesh.sources or (0, self._count)
        self._options = options = mesh_options(mesh.shape, mesh.order, real) | {"POWER": mesh.power}
        nx, ny, nz = map(int, mesh.shape)
        self._waves_shape = nx, ny, nz // 2 + 1
        self._blocks = {
            "X": math.ceil(ny * self._waves_shape[2] / options["LINES_X"]),
            "Y": math.ceil(nx * self._waves_shape[2] / options["LINES_Y"]),
            "Z": nx * math.ceil(ny / (2 * options["LINES_Z"])),
        }
        too_long = [axis for axis in "XYZ" if options[f"BYTES_{axis}"] > options["SHARED_BYTES"]]
        self._workspace_bytes = max((self._blocks[axis] * options[f"BYTES_{axis}"] for axis in too_long), default=0)

        angles = np.concatenate([-2 * np.pi * np.arange(points) / points for points in mesh.shape])
        roots = np.column_stack([np.cos(angles), np.sin(angles)])
        self._tables = (
            cupy.asarray(mesh.atoms, np.int32),
            *(cupy.asarray(table, real) for table in (mesh.charges, mesh.deconvolution, roots)),
            cupy.asarray(self._sources, np.int32),
        )
        crowding = max(1, self._count / (nx * ny * nz))
        limit = 2 ** math.ceil(math.log2(_HEADROOM * np.abs(mesh.charges).max() * crowding))
        constants = map(real, (mesh.alpha, limit, mesh.sign, MAX_DISPERSION_EXPONENT))
        self._mesh = struct(*self._tables, self._count, *constants)

    def __call__(self, batch: Batch) -> None:
        flags, mesh = batch.compute_flags, self._mesh
        kernels = batch.kernels("mesh.cu", **self._options, GROUPS=bool(batch.groups))
        fields = COMPONENTS if flags.per_atom and flags.virial else 1
        rounds = _GATHER_ROUNDS[fields]
        meshes = (len(self._sources) - 1) * batch.frames
        slots = self._sources[1]  # The first source is the longest.
        stack = self._stack_size(meshes, fields, slots)
        nx, ny, _ = self._waves_shape
        along_x, along_y, along_z = (blocks * THREADS for blocks in self._blocks.values())

        waves = cupy.empty((stack, fields, *self._waves_shape, 2), self._real)
        workspace = cupy.empty((stack, fields, self._workspace_bytes), np.uint8) if self._workspace_bytes else None
        counts, filled = cupy.zeros((stack, nx, ny), np.int32), cupy.zeros(meshes, np.int32)
        starts, atoms = cupy.empty((stack, nx, ny + 1), np.int32), cupy.empty((stack, slots), np.int32)
        ranked, sites = (cupy.empty((stack, slots, 4), self._real) for _ in range(2))
        sorted_atoms = struct(counts, filled, starts, ranked, sites, atoms, slots)

        with batch.partials(self._term, along_x) as partials:
            for first in range(0, meshes, stack):
                size = min(stack, meshes - first)
                common = batch.argument, first, mesh
                # Of the stack's sources, the first has the most atoms.
                begin, end = (self._sources[first // batch.frames + step] for step in (0, 1))
                kernels.launch("count_rows", end - begin, size, *common, sorted_atoms)
                kernels.launch("start_rows", nx * WARP, size, first, sorted_atoms)
                kernels.launch("fill_rows", end - begin, size, *common, sorted_atoms)
                kernels.launch("spread", along_z, size, mesh, sorted_atoms, waves, workspace)
                # On the way there only each mesh's first field is transformed, and on the way back all of them.
                kernels.launch("transform_y", along_y, size, mesh, waves, fields, workspace)
                kernels.launch("solve", along_x, size, *common, waves, partials, workspace)
                if flags.forces or flags.per_atom or batch.groups:
                    readers = math.ceil((self._count - begin) * self._options["LANES"] / rounds)
                    kernels.launch("transform_y", along_y, size * fields, mesh, waves, 1, workspace)
                    kernels.launch("transform_z", along_z, size * fields, mesh, waves, workspace)
                    kernels.launch("gather", readers, size, *common, sorted_atoms, waves, rounds)

    def _stack_size(self, meshes: int, fields: int, slots: int) -> int:
        """Return the meshes in a stack, such that the fewest stacks hold them all, and the last is nearly full."""
        real_bytes = self._real().itemsize
        field_bytes = 2 * real_bytes * math.prod(self._waves_shape) + self._workspace_bytes
        mesh_bytes = fields * field_bytes + slots * (8 * real_bytes + 4)
        most = min(max(_STACK_BYTES // mesh_bytes, 1), _MAX_STACK_MESHES)
        return math.ceil(meshes / math.ceil(meshes / most))
