"""The GPU's PME mesh, against a plain sum with SciPy's B-splines and NumPy's Fourier transforms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

from mdflow.backends.protocol import DeviceFrames
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.terms import TermSet
from mdflow.physics.forcefield.ewald import plan_mesh
from tests.helpers.support import SKEWED, backend_for, boxes_for, nonbonded, on_host

pytestmark = pytest.mark.gpu

ALPHA = 3.0
ALL_SUMS = ComputeFlags(virial=True, forces=True, per_atom=True)
MESHES = {
    "one butterfly along each axis": (3, (3, 16, 7)),
    "several bands and a short one": (4, (26, 67, 33)),
    "three passes": (5, (6, 5, 270)),
    "large prime factors": (4, (17, 38, 69)),
    "splines as wide as the mesh": (12, (12, 13, 30)),
    "a line too long for shared memory along x": (4, (3200, 4, 5)),
    "a line too long for shared memory along y": (4, (4, 6400, 4)),
    "a line too long for shared memory along z": (4, (4, 5, 3200)),
}


def charges_on_mesh(order, grid, frames=1, atoms=300):
    """Return a mesh and frames. Atoms lie on and just inside the cell's faces, and a third of them in one row."""
    rng = np.random.default_rng(3)
    fractions = rng.uniform(-1, 2, (frames, atoms, 3))
    fractions[:, :3] = [[0, 0, 0], [0.5, -1e-9, 0.5], [-1e-9, 0.5, -1e-9]]
    fractions[:, -atoms // 3 :, :2] = 0.99
    mesh = plan_mesh(nonbonded(pme_order=order), np.arange(atoms), rng.uniform(-1, 1, atoms), ALPHA, grid)
    return mesh, (fractions @ SKEWED).astype(np.float32).astype(float)


def on_gpu(mesh, positions, precision):
    backend = backend_for("gpu", precision)
    boxes, (frames, atoms, _) = boxes_for(positions, SKEWED), positions.shape
    resident = backend.upload(positions.astype(np.float32 if precision == "mixed" else float))
    sums = Sums.zeros(backend.xp, frames, atoms, ALL_SUMS)
    (operator,) = backend.load(TermSet(meshes=(mesh,)), atoms, ALL_SUMS)
    operator(DeviceFrames(resident, backend.upload(boxes), boxes), sums)
    return sums.map(on_host)


def plain_sum(mesh, positions):
    """Return one frame's forces, per-atom energies and per-atom virials."""
    inverse, spline = np.linalg.inv(SKEWED), BSpline.basis_element(np.arange(mesh.order + 1))
    places = (positions @ inverse * mesh.shape).T[..., None]
    points = np.floor(places).astype(int) - np.arange(mesh.order)
    weights, slopes = spline(places - points), spline(places - points, nu=1)
    x, y, z = points % np.reshape(mesh.shape, (3, 1, 1))
    under_atoms = x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]
    density = np.zeros(mesh.shape)
    np.add.at(density, under_atoms, np.einsum("a,ai,aj,ak->aijk", mesh.charges, *weights))

    nx, ny, nz = mesh.shape
    numbers = np.fft.fftfreq(nx, 1 / nx), np.fft.fftfreq(ny, 1 / ny), np.fft.rfftfreq(nz, 1 / nz)
    m = np.stack(np.meshgrid(*numbers, indexing="ij"), axis=-1) @ inverse.T
    m2, damping = (m**2).sum(axis=-1), (np.pi / ALPHA) ** 2
    m2[0, 0, 0] = np.inf
    smoothing = np.einsum("i,j,k->ijk", *np.split(mesh.deconvolution, [nx, nx + ny, nx + ny + nz // 2 + 1])[:3])
    waves = np.fft.rfftn(density) * smoothing * np.exp(-damping * m2) / (np.pi * np.linalg.det(SKEWED) * m2)

    def read(factor, splines=weights):
        field = np.fft.irfftn(waves * factor, mesh.shape, (0, 1, 2), norm="forward")
        return mesh.charges * np.einsum("aijk,ai,aj,ak->a", field[under_atoms], *splines)

    gradients = [read(1, np.where(along[:, None, None], slopes, weights)) for along in np.eye(3, dtype=bool)]
    virials = [read((i == j) - 2 * (1 / m2 + damping) * m[..., i] * m[..., j]) / 2 for i, j in np.ndindex(3, 3)]
    return -np.transpose(gradients) * mesh.shape @ inverse.T, read(1) / 2, np.transpose(virials).reshape(-1, 3, 3)


@pytest.mark.parametrize("name", MESHES)
def test_every_sum_on_meshes_of_every_kind(name, precision):
    mesh, positions = charges_on_mesh(*MESHES[name])
    found, (forces, energies, virials) = on_gpu(mesh, positions, precision), plain_sum(mesh, positions[0])
    # In double precision, the fixed-point sums round to 2e-10. A force is a difference between neighbouring points, so
    # it loses digits in proportion to their number.
    rounding = 5e-6 if precision == "mixed" else 1e-9
    for value, expected, tolerance in (
        (found.energy.sum(), energies.sum(), rounding),
        (found.virial[0], virials.sum(axis=0), rounding),
        (found.atom_energy[0], energies, rounding),
        (found.atom_virial[0], virials, rounding),
        (found.forces[0], forces, rounding * max(1, max(mesh.shape) / 20)),
    ):
        assert_allclose(value, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def test_a_frame_has_the_same_bits_in_any_stack(precision, monkeypatch):
    mesh, positions = charges_on_mesh(*MESHES["one butterfly along each axis"], frames=5)
    together = on_gpu(mesh, positions, precision)
    monkeypatch.setattr("mdflow.backends.cuda.mesh._MAX_STACK_MESHES", 2)
    for name, values in vars(on_gpu(mesh, positions, precision)).items():
        assert_array_equal(values, getattr(together, name))
