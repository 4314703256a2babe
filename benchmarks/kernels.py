"""Time `kernels.settle` and `kernels.harmonic_dihedral` on a GPU, beside a plain copy of as many bytes.

The whole call is timed, with its argument checks. It counts as reading each input and writing each output once.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from mdflow import kernels

BOX = np.array([[10.0, 0, 0], [2, 10, 0], [-3, 1, 10]])
WATER = {"d_oh": 0.09572, "d_hh": 0.15139, "m_o": 15.9994, "m_h": 1.008}
CHAIN_ATOMS = 100
REPEATS = 9

Job = tuple[Callable[[], Any], list[cupy.ndarray]]
"""A function to time, and its large input arrays."""


def median_seconds(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(REPEATS + 1):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        call()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def random_directions(rng: Any, *shape: int) -> cupy.ndarray:
    vectors = rng.standard_normal((*shape, 3), np.float32)
    return vectors / cupy.linalg.norm(vectors, axis=-1, keepdims=True)


def scatter_in_box(rng: Any, molecules: cupy.ndarray) -> cupy.ndarray:
    """Move molecules of shape (frame, molecule, atom, xyz) to random places, and wrap their atoms into the box."""
    places = rng.random((*molecules.shape[:2], 1, 3), np.float32) @ cupy.asarray(BOX, np.float32)
    return cupy.stack([kernels.wrap(frame.reshape(-1, 3), BOX) for frame in molecules + places])


def settle_job(rng: Any, frames: int, atoms: int) -> Job:
    """Return a SETTLE call on waters that have taken a step of 2 fs at about 300 K."""
    across, axis = random_directions(rng, 2, frames, atoms // 3)
    axis = cupy.cross(across, axis)
    axis *= (WATER["d_oh"] ** 2 - WATER["d_hh"] ** 2 / 4) ** 0.5 / cupy.linalg.norm(axis, axis=-1, keepdims=True)
    across *= WATER["d_hh"] / 2
    old = scatter_in_box(rng, cupy.stack([0 * axis, axis + across, axis - across], axis=2))
    velocities, waters = rng.standard_normal(old.shape, np.float32), cupy.arange(old.shape[1]).reshape(-1, 3)
    new = old + 0.002 * velocities

    def call() -> Any:
        return kernels.settle(old, new, waters, **WATER, box=BOX, velocities=velocities, dt=0.002)

    return call, [old, new, velocities]


def dihedral_job(rng: Any, frames: int, atoms: int) -> Job:
    """Return a dihedral call on a melt of random chains, with a dihedral on every four consecutive atoms."""
    positions = scatter_in_box(
        rng, 0.15 * random_directions(rng, frames, atoms // CHAIN_ATOMS, CHAIN_ATOMS).cumsum(axis=2)
    )
    quads = cupy.arange(positions.shape[1]).reshape(-1, CHAIN_ATOMS)[:, :-3].reshape(-1, 1) + cupy.arange(4)
    return lambda: kernels.harmonic_dihedral(positions, quads, k=3.0, sign=-1, n=3, box=BOX), [positions]


def report(name: str, job: Callable[[Any, int, int], Job], frames: int, atoms: int) -> None:
    fixed = median_seconds(job(cupy.random.default_rng(1), 1, atoms)[0])
    call, inputs = job(cupy.random.default_rng(1), frames, atoms)
    size = sum(array.nbytes for array in (*inputs, *vars(call()).values()))
    taken = median_seconds(call)
    cupy.get_default_memory_pool().free_all_blocks()
    source, target = cupy.random.default_rng(0).random((2, size // 8), np.float32)
    # The driver's copy. CuPy's own `copy` reaches little more than half of its rate.
    copying = median_seconds(lambda: target.data.copy_from_device(source.data, source.nbytes))
    figures = size / 1e9, taken * 1e3, fixed * 1e3, size / taken / 1e9, size / copying / 1e9, 100 * copying / taken
    print(f"{name:18}", *(f"{figure:11.1f}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=2000, help="default: 2000")
    parser.add_argument("--atoms", type=int, default=99_000, help="default: 99000")
    arguments = parser.parse_args()
    device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{arguments.frames} frames of {arguments.atoms} atoms in float32, on {device}\n")
    print(" " * 18, *(f"{title:>11}" for title in ("GB", "ms", "1 frame ms", "GB/s", "copy GB/s", "% of copy")))
    for name, job in {"settle": settle_job, "harmonic_dihedral": dihedral_job}.items():
        report(name, job, arguments.frames, arguments.atoms)


if __name__ == "__main__":
    main()
