"""The demo workflow against a rerun of the same frames by double-precision GROMACS."""

import numpy as np

import mdflow
from tests.helpers.support import DATA, DEMO

# In kJ/mol, set by the self terms of 1.8e5 that are part of coulomb_sr. Every water rounds alike, so float32 can
# move them by a few times its epsilon of 1.2e-7. In double, GROMACS's rational erfc leaves 4e-6.
TOLERANCE = {"mixed": 0.1, "double": 1e-4}


def test_demo_agrees_with_gromacs(device, precision, tmp_path):
    result = mdflow.run(str(DEMO / "workflow.toml"), output=tmp_path / "demo.zarr", device=device, precision=precision)

    with np.load(DATA / "gromacs" / "demo-rerun.npz") as expected:
        np.testing.assert_allclose(result.time, expected["time"])
        for term, energy in zip(expected["term"].tolist(), expected["energy"].T, strict=True):
            actual = result.energy.sel(term=term)
            np.testing.assert_allclose(actual, energy, rtol=0, atol=TOLERANCE[precision], err_msg=term)
        np.testing.assert_allclose(result.potential, expected["energy"].sum(axis=1), rtol=0, atol=TOLERANCE[precision])
    assert result.virial.shape == (50, 3, 3)
    assert np.isfinite(result.virial).all()
