"""Build the wheel from the source distribution, and run the demo from a read-only copy of it outside the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import zarr

ROOT = Path(__file__).resolve().parents[1]
FRAMES = 3
TOLERANCE = 0.1
"""The allowed difference from GROMACS's potential energy, in kJ/mol, as in tests/integration/test_demo.py."""


def files_in(folder: Path) -> set[str]:
    return {str(path.relative_to(folder.parent)) for path in folder.rglob("*") if path.is_file()}


def unprivileged(command: list[object]) -> list[object]:
    """Return the command, changed so that it cannot write to read-only files even when root runs it."""
    return ["setpriv", "--bounding-set=-dac_override", *command] if os.geteuid() == 0 else command


def main(folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "build", "--quiet", "--outdir", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    sources = {name for name in files_in(ROOT / "mdflow") if "__pycache__" not in name}
    if missing := sources - set(zipfile.ZipFile(wheel).namelist()):
        sys.exit(f"the wheel lacks {', '.join(sorted(missing))}")

    site, demo = folder / "site", shutil.copytree(ROOT / "workflows" / "demo", folder / "demo")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, wheel], check=True)
    subprocess.run(["chmod", "-R", "a-w", site], check=True)
    installed, cache = files_in(site), folder / "cache"
    environment = os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    arguments = ["run", "topol.tpr", "traj.xtc", "-o", "out.zarr", "--device", "cpu", "--set", f"frames.stop={FRAMES}"]
    subprocess.run(unprivileged([site / "bin" / "mdflow", *arguments]), cwd=demo, env=environment, check=True)

    if files_in(site) != installed or not any(cache.rglob("*.nbc")):
        sys.exit("the wheel's kernels were not kept in the user's cache")
    expected = np.load(ROOT / "tests" / "data" / "gromacs" / "demo-rerun.npz")["energy"][:FRAMES].sum(axis=1)
    np.testing.assert_allclose(zarr.open_array(demo / "out.zarr" / "potential")[:], expected, rtol=0, atol=TOLERANCE)
    print(f"{wheel.name} holds all {len(sources)} files, and agrees with GROMACS")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
